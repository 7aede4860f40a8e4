//! One thing that is wrong with a home, and what to do about it.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use serde::Serialize;
use statekeep_core::profile::ProfileName;
use statekeep_sqlite::Advice;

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
    /// Whether this run put it right, or accepted it.
    pub fixed: bool,
    /// Whether things may be as their user wants them. [`DoctorOptions::accept`](super::DoctorOptions::accept) then ends it.
    pub may_be_meant: bool,
    /// [`Self::next`], in a form that a program can act on.
    #[serde(skip)]
    pub advice: Advice,
}

impl Finding {
    pub(crate) fn new(
        kind: &'static str,
        severity: Severity,
        profile: &ProfileName,
        path: &Path,
        message: impl Display,
        advice: impl Into<Advice>,
    ) -> Self {
        let (profile, path, message) = (profile.clone(), path.into(), message.to_string());
        let (next, advice) = (String::new(), advice.into());
        Self {
            kind,
            severity,
            profile,
            path,
            message,
            next,
            fixed: false,
            may_be_meant: false,
            advice: Advice::default(),
        }
        .advised(advice)
    }

    pub(crate) fn advised(self, advice: Advice) -> Self {
        let advice = advice.aimed_at(Some(&self.profile), None);
        Self { next: advice.to_string(), advice, ..self }
    }
}
