//! `manifest.json`: Hermes's fields, so that it can restore our snapshots, and one of our own.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};
use statekeep_core::restore::{InsidePath, Lineage, RunId};

use super::Counts;
use crate::error::At;
use crate::sys::fs;
use crate::{Error, ErrorKind, ProfileName, Result, Verdict, versioned};

pub(super) const FILE: &str = "manifest.json";
/// Folders of a home that are not its own state: other homes, and the copies that keep it safe.
const FORBIDDEN: [&str; 5] =
    ["profiles", "backups", "state-snapshots", ".statekeep", ".statekeep-work"];

/// Why a snapshot was taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Origin {
    /// Someone asked for it.
    Backup,
    /// An update was about to run.
    Guard,
    /// It undoes a restore.
    Restore,
    /// It undoes a merge.
    Merge,
    /// Hermes took it.
    Hermes,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Manifest {
    #[serde(default)]
    pub(crate) id: String,
    /// `YYYYMMDD-HHMMSS`, in UTC.
    #[serde(default)]
    pub(crate) timestamp: String,
    pub(crate) label: Option<String>,
    #[serde(default)]
    pub(crate) file_count: usize,
    #[serde(default)]
    pub(crate) total_size: u64,
    pub(crate) files: BTreeMap<InsidePath, u64>,
    pub(crate) statekeep: Option<Record>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Record {
    pub(crate) profile: ProfileName,
    pub(crate) created_ms: i64,
    pub(crate) origin: Origin,
    pub(crate) run: Option<RunId>,
    pub(crate) verdict: Verdict,
    pub(crate) counts: Counts,
    pub(crate) blake3: BTreeMap<InsidePath, String>,
    /// Files that did not exist, and that restoring this snapshot therefore takes away.
    pub(crate) absent: Vec<InsidePath>,
    /// If it undoes a restore: the store that was restored, against this one's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) restored: Option<Lineage>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) left_out: Vec<String>,
    /// The commits that lay behind a damaged frame of a WAL, and that it therefore lacks.
    #[serde(default)]
    pub(crate) lost_commits: u32,
}

impl versioned::Stored for Manifest {
    const VERSION: u32 = 1;
}

/// Fails at once if a manifest of these files would be too large to read.
pub(super) fn require_room<'a>(files: impl Iterator<Item = &'a InsidePath>) -> Result<()> {
    // Each is named twice, with its size and its hash.
    let (count, bytes) = files.fold((0, 0), |(count, bytes), file| {
        (count + 1, bytes + 2 * file.as_str().len() as u64 + 100)
    });
    if bytes <= fs::JSON_LIMIT {
        return Ok(());
    }
    let message = format!("it has {count} state files, more than one snapshot's manifest can list");
    Err(Error::new(ErrorKind::Invalid, message)
        .with_hint("move what is not state out of memories/, pairing/ and kanban/boards/"))
}

impl Manifest {
    pub(super) fn read(dir: &Path) -> Result<Self> {
        let path = dir.join(FILE);
        let text = fs::read_text(&path, fs::JSON_LIMIT)?.ok_or_else(|| {
            Error::new(ErrorKind::NotFound, format!("it has no {FILE}, so it is not a snapshot"))
                .at(dir)
        })?;
        Self::parse(&text).at(&path)
    }

    pub(crate) fn parse(text: &str) -> Result<Self> {
        let manifest: Self = versioned::parse(text).map_err(|error| match error.kind() {
            ErrorKind::Invalid => {
                error.with_hint("use another snapshot; `statekeep snapshot list` shows them")
            }
            _ => error,
        })?;
        let is_forbidden = |path: &&InsidePath| {
            let top =
                path.as_str().split('/').next().unwrap_or_default().trim_end_matches(['.', ' ']);
            FORBIDDEN.iter().any(|name| top.eq_ignore_ascii_case(name))
        };
        if let Some(path) = manifest.files.keys().chain(manifest.absent()).find(is_forbidden) {
            return Err(Error::new(
                ErrorKind::Invalid,
                format!("{path} is not among a profile's own files"),
            ));
        }
        Ok(manifest)
    }

    pub(crate) fn absent(&self) -> &[InsidePath] {
        self.statekeep.as_ref().map_or(&[], |record| &record.absent)
    }
}
