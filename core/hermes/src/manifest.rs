//! `manifest.json`: Hermes's fields, so that it can restore our snapshots, and one of our own.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use statekeep_core::Stored;
use statekeep_core::health::Verdict;
use statekeep_core::profile::ProfileName;
use statekeep_core::restore::{InsidePath, Lineage, RunId};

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

/// A snapshot's list of its files.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Manifest {
    /// Its folder's name.
    #[serde(default)]
    pub id: String,
    /// `YYYYMMDD-HHMMSS`, in UTC.
    #[serde(default)]
    pub timestamp: String,
    /// What its maker called it.
    pub label: Option<String>,
    /// How many files it holds.
    #[serde(default)]
    pub file_count: usize,
    /// The bytes in them.
    #[serde(default)]
    pub total_size: u64,
    /// The size of each.
    pub files: BTreeMap<InsidePath, u64>,
    /// What we add, if we took it.
    pub statekeep: Option<Record>,
}

/// Our own part of a manifest.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    /// The name that its profile had.
    pub profile: ProfileName,
    /// When it was taken, in Unix milliseconds.
    pub created_ms: i64,
    /// Why.
    pub origin: Origin,
    /// Its stamp, if a guard took it.
    pub run: Option<RunId>,
    /// The verdict on its store.
    pub verdict: Verdict,
    /// How much history that holds.
    pub counts: Counts,
    /// The hash of each file.
    pub blake3: BTreeMap<InsidePath, String>,
    /// Files that did not exist, and that restoring this snapshot therefore takes away.
    pub absent: Vec<InsidePath>,
    /// If it undoes a restore: the store that was restored, against this one's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub restored: Option<Lineage>,
    /// Files that it lacks because of their names.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub left_out: Vec<String>,
    /// The commits that lay behind a damaged frame of a WAL, and that it therefore lacks.
    #[serde(default)]
    pub lost_commits: u32,
}

impl Stored for Manifest {
    const VERSION: u32 = 1;
}

/// How much history a store holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Counts {
    /// How many sessions.
    pub sessions: u64,
    /// How many messages, inactive ones included.
    pub messages: u64,
    /// The time of the message with the highest id, in Unix seconds.
    pub last_message_at: Option<f64>,
    /// The last message id that was given out.
    pub sequence: i64,
    /// The store's `runtime_epoch`, in releases of Hermes that keep one.
    pub runtime_epoch: Option<i64>,
}

impl Counts {
    /// Whether there is any history.
    pub fn has_rows(self) -> bool {
        self.sessions > 0 || self.messages > 0
    }
}

impl Manifest {
    /// Files that did not exist, and that restoring this snapshot therefore takes away.
    pub fn absent(&self) -> &[InsidePath] {
        self.statekeep.as_ref().map_or(&[], |record| &record.absent)
    }

    /// A file that it names and that is not among a profile's own.
    pub fn forbidden_file(&self) -> Option<&InsidePath> {
        self.files.keys().chain(self.absent()).find(|path| {
            let top = path.as_str().split('/').next().unwrap_or_default();
            FORBIDDEN.iter().any(|name| top.trim_end_matches(['.', ' ']).eq_ignore_ascii_case(name))
        })
    }
}
