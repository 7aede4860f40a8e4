//! `manifest.json`: Hermes's fields, so that it can restore our snapshots, and one of our own.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use statekeep_core::Stored;
use statekeep_core::health::{Obstacle, Verdict};
use statekeep_core::profile::ProfileName;
use statekeep_core::restore::compare::Conversations;
use statekeep_core::restore::{InsidePath, Lineage, RunId};

use crate::{entries, files};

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
    /// How much of the home it holds.
    #[serde(default)]
    pub scope: Scope,
    /// The root that it was taken of.
    #[serde(default)]
    pub source: Option<Source>,
    /// The roots that it was restored from, each with the time up to which their snapshots are its past.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub earlier_roots: Vec<(Source, i64)>,
    /// If its profile has a deleted one's name: when it was made, in Unix milliseconds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub born_ms: Option<i64>,
    /// The profiles that this root had then.
    #[serde(default)]
    pub profiles: Vec<ProfileName>,
    /// The databases other than the store.
    #[serde(default)]
    pub databases: BTreeMap<InsidePath, Database>,
    /// What the home has besides the bytes of its files.
    #[serde(default, flatten)]
    pub tree: Tree,
    /// The bulk that it leaves out, with its size.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub bulk: BTreeMap<String, u64>,
    /// The links that lead out of the root, to what it does not hold.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub links_out: Vec<String>,
    /// The id of an earlier snapshot whose messages its store had lost to a rollback.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rolled_back_past: Option<String>,
    /// What could not be read, and why.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub unread: BTreeMap<String, Unread>,
    /// The last few messages, by which a rollback shows without its store at hand.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub last_messages: Vec<Mark>,
    /// If it undoes a restore: when the snapshot that was restored had been taken.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub restored_ms: Option<i64>,
    /// The size of each conversation, by which a loss shows without its store at hand.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub conversations: Conversations,
}

/// How much of a home a snapshot holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Scope {
    /// Only the few files that one restore changed.
    Part,
    /// The databases, settings, logins and memories that Hermes's own snapshots know of.
    #[default]
    Quick,
    /// All that makes the agent, without the bulk.
    Agent,
    /// The bulk too.
    Everything,
}

/// A root on a machine.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Source {
    /// The machine's name.
    pub host: String,
    /// The root's folder.
    pub root: String,
    /// A random word that tells apart two machines of one name.
    pub id: Option<String>,
}

impl Source {
    /// The root `root` on `host`.
    pub fn new(host: String, root: String, id: Option<String>) -> Self {
        Self { host, root, id }
    }

    /// Whether both go by the same names.
    pub fn is_named_like(&self, other: &Self) -> bool {
        (&self.host, &self.root) == (&other.host, &other.root)
    }
}

/// `HOST:ROOT#ID`, with the start of the id.
impl std::fmt::Display for Source {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}#{:.8}", self.host, self.root, self.id.as_deref().unwrap_or_default())
    }
}

/// Why a file could not be read.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Unread {
    /// What stood in the way.
    pub cause: Obstacle,
    /// The same in words.
    pub why: String,
}

impl Unread {
    /// For this cause, with these words.
    pub fn new(cause: Obstacle, why: String) -> Self {
        Self { cause, why }
    }
}

/// What a check found in a copy of a database.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Database {
    /// Its verdict.
    pub verdict: Verdict,
    /// How many rows each table has.
    pub rows: BTreeMap<String, u64>,
}

/// Modes, links and folders, and the bulk that goes to a repository without being copied first.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tree {
    /// The Unix permissions of each file and folder.
    pub modes: BTreeMap<InsidePath, u32>,
    /// Every folder, the empty ones too.
    pub folders: BTreeSet<InsidePath>,
    /// Where each link leads.
    pub links: BTreeMap<InsidePath, String>,
    /// The size of each file of the bulk, and when it was changed, in Unix milliseconds.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub loose: BTreeMap<InsidePath, (u64, i64)>,
}

/// A message's id, its session and its time.
pub type Mark = (i64, String, f64);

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
    /// How many of the messages have any text.
    #[serde(default)]
    pub with_text: u64,
}

impl Counts {
    /// Whether there is any history.
    pub fn has_rows(self) -> bool {
        self.sessions > 0 || self.messages > 0
    }

    /// At most how many of these messages a `later` state of the store lacks, unless it was rolled
    /// back and has since passed this one. Each id that was given out in between is one message.
    pub fn may_lack(self, later: Self) -> u64 {
        let Ok(added) = u64::try_from(later.sequence.saturating_sub(self.sequence)) else {
            return self.messages;
        };
        let deleted = self.messages.saturating_add(added).saturating_sub(later.messages);
        deleted.max(self.with_text.saturating_sub(later.with_text)).min(self.messages)
    }
}

impl Manifest {
    /// Files that did not exist, and that restoring this snapshot therefore takes away.
    pub fn absent(&self) -> &[InsidePath] {
        self.statekeep.as_ref().map_or(&[], |record| &record.absent)
    }

    /// How much of the home it holds.
    pub fn scope(&self) -> Scope {
        self.statekeep.as_ref().map_or(Scope::Quick, |record| record.scope)
    }

    /// Its modes, links and folders, if we took it.
    pub fn tree(&self) -> Option<&Tree> {
        self.statekeep.as_ref().map(|record| &record.tree)
    }

    /// Whether it has this file as a database. Older manifests leave that to the name.
    pub fn is_database(&self, file: &InsidePath) -> bool {
        match self.statekeep.as_ref().filter(|record| record.source.is_some()) {
            Some(record) => file.as_str() == files::STORE || record.databases.contains_key(file),
            None => file.as_str().ends_with(".db"),
        }
    }

    /// Forgets every file, link and folder that is not `wanted`.
    pub fn retain(&mut self, wanted: impl Fn(&InsidePath) -> bool) {
        self.files.retain(|path, _| wanted(path));
        let Some(record) = &mut self.statekeep else { return };
        let Tree { modes, folders, links, loose } = &mut record.tree;
        record.blake3.retain(|path, _| wanted(path));
        record.absent.retain(&wanted);
        if self.files.keys().all(|path| path.as_str() != files::STORE) {
            record.conversations.clear();
        }
        modes.retain(|path, _| wanted(path));
        folders.retain(&wanted);
        links.retain(|path, _| wanted(path));
        loose.retain(|path, _| wanted(path));
    }

    /// Whether both hold the same, but for logs and the like.
    pub fn holds_the_same_as(&self, other: &Self) -> bool {
        let lasting = |manifest: &Self| {
            let mut manifest = manifest.clone();
            manifest.retain(|path| !entries::is_passing_file(path.as_str()));
            manifest.statekeep.map(|it| (it.blake3, it.tree, it.profiles, it.scope, it.profile))
        };
        lasting(self) == lasting(other)
    }

    /// A file that it names and that is not among a profile's own.
    pub fn forbidden_file(&self) -> Option<&InsidePath> {
        let others = self.tree().into_iter();
        let others =
            others.flat_map(|it| it.links.keys().chain(&it.folders).chain(it.loose.keys()));
        let is_below_a_link = |path: &str| {
            let mut above =
                path.match_indices('/').map(|(end, _)| path[..end].to_owned().try_into());
            let is_link =
                |path: InsidePath| self.tree().is_some_and(|it| it.links.contains_key(&path));
            above.any(|path| path.is_ok_and(is_link))
        };
        self.files.keys().chain(self.absent()).chain(others).find(|path| {
            let top = path.as_str().split('/').next().unwrap_or_default();
            FORBIDDEN.iter().any(|name| top.trim_end_matches(['.', ' ']).eq_ignore_ascii_case(name))
                || is_below_a_link(path.as_str())
        })
    }
}
