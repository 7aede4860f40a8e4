//! One thing that is wrong with a home, and what to do about it.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use serde::Serialize;
use statekeep_core::profile::ProfileName;

/// How much a [`Finding`] matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Severity {
    /// Worth knowing; nothing is broken.
    Warning,
    /// Could not be examined just now.
    Busy,
    /// Damage, loss or unfinished work.
    Problem,
}

/// One thing that is wrong.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// A stable word for programs, such as `dangling-alias`.
    pub kind: &'static str,
    /// How much it matters.
    pub severity: Severity,
    /// The profile that it concerns, which need not be live.
    pub profile: ProfileName,
    /// The file or folder that it concerns.
    pub path: PathBuf,
    /// What is wrong, in a sentence.
    pub message: String,
    /// The command or step that puts it right.
    pub next: String,
    /// Whether this run put it right.
    pub fixed: bool,
}

impl Finding {
    pub(crate) fn new(
        kind: &'static str,
        severity: Severity,
        profile: &ProfileName,
        path: &Path,
        message: impl Display,
        next: impl Display,
    ) -> Self {
        let (message, next) = (message.to_string(), next.to_string());
        Self {
            kind,
            severity,
            profile: profile.clone(),
            path: path.into(),
            message,
            next,
            fixed: false,
        }
    }
}
