//! The result of a check.

use std::path::{Path, PathBuf};

use serde::{Serialize, Serializer};
use statekeep_core::Action;
use statekeep_core::health::repair::{Diagnosis, Rung};
use statekeep_core::health::{Damage, Evidence, Obstacle, Verdict};
use statekeep_core::profile::ProfileName;

use super::Proof;
use super::findings::Findings;
use crate::error::advice::Advice;
use crate::error::{Error, ErrorKind};
use crate::sys::holders::{Holder, HolderScan, LEAVE_RUNNING};

/// The state of one store.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Health {
    /// The file that was checked.
    pub path: PathBuf,
    /// The verdict. In JSON it is the two fields `verdict` and `cause`.
    #[serde(flatten, serialize_with = "verdict_fields")]
    pub verdict: Verdict,
    /// The names of the damaged tables, indexes and parts of the file.
    pub damaged: Vec<String>,
    /// The processes that have it open.
    pub holders: Vec<Holder>,
    /// What was found, a line for each thing.
    pub details: Vec<String>,
    /// What is worth knowing and is not damage.
    pub warnings: Vec<String>,
    /// The tables of which only the pages were checked, since they need a function, collation,
    /// tokenizer or module that only their program has. A warning says which.
    pub not_checked: Vec<String>,
    /// Whether it is empty although a snapshot or its own WAL shows that it had history.
    pub history_lost: bool,
    /// How many commits lie behind a damaged frame of its WAL, where SQLite ignores them.
    pub lost_commits: u32,
    /// The version of SQLite that judged it. Versions can disagree about a search index.
    pub sqlite_version: &'static str,
    /// Whose store it is, if the caller knows.
    #[doc(hidden)]
    #[serde(skip)]
    pub profile: Option<ProfileName>,
    /// Whether a holder has a file or a WAL that was deleted, so that its writes end with it.
    #[doc(hidden)]
    #[serde(skip)]
    pub is_displaced: bool,
    #[serde(skip)]
    topics: Vec<Topic>,
    #[serde(skip)]
    pub(crate) stale_search: Vec<String>,
    #[serde(skip)]
    bad_pages: bool,
    #[serde(skip)]
    pub(crate) cleared: Proof,
}

/// What a warning is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Topic {
    /// A half-built search index lies beside the store's own.
    UnfinishedRebuild,
    /// A WAL has, or had, commits behind a bad frame.
    Wal,
    /// A search index works, and is not quite as its rows are.
    SearchDrift,
    /// A table needs something that only its program has.
    NotChecked,
    /// Some text looks damaged, and may be as its program wrote it.
    Text,
}

/// Writes a verdict as `verdict` and `cause`, for use with `#[serde(flatten)]`.
pub(crate) fn verdict_fields<S: Serializer>(verdict: &Verdict, out: S) -> Result<S::Ok, S::Error> {
    out.collect_map([("verdict", Some(verdict.name())), ("cause", verdict.cause())])
}

impl Health {
    pub(super) fn new(path: &Path, mut findings: Findings, scan: HolderScan) -> Self {
        let (file, obstacle, damage) = (findings.file, findings.obstacle, findings.damage());
        findings.objects.sort_by_key(|(damage, _)| std::cmp::Reverse(*damage));
        let mut damaged = Vec::new();
        for (_, object) in findings.objects {
            if !damaged.contains(&object) {
                damaged.push(object);
            }
        }
        let (topics, warnings) = findings.warnings.into_iter().unzip();
        Self {
            path: path.into(),
            verdict: Evidence { file, holders: scan.holders(), obstacle, damage }.verdict(),
            damaged,
            holders: scan.seen,
            details: findings.details,
            warnings,
            not_checked: findings.not_checked,
            topics,
            profile: None,
            is_displaced: scan.displaced,
            history_lost: false,
            lost_commits: if findings.stranded.is_loss() { findings.stranded.commits } else { 0 },
            sqlite_version: rusqlite::version(),
            stale_search: findings.stale_search,
            bad_pages: findings.bad_pages,
            cleared: findings.cleared,
        }
    }

    /// What an earlier check of bytes that cannot change found.
    #[doc(hidden)]
    pub fn recorded(path: &Path, verdict: Verdict) -> Self {
        Self { verdict, ..Self::new(path, Findings::default(), HolderScan::default()) }
    }

    /// Whether there is damage or loss. A busy store has neither, as far as anyone knows.
    pub fn is_trouble(&self) -> bool {
        self.verdict.is_trouble(self.history_lost) || self.lost_commits > 0
    }

    /// Whether the search indexes may be rebuilt: nothing but search indexes or text is wrong.
    pub fn allows_reindex(&self) -> bool {
        self.diagnosis().allows_reindex()
    }

    /// The first thing that a repair would try, if this check was deep.
    pub fn first_repair(&self) -> Option<Rung> {
        self.diagnosis().next_rung(None)
    }

    /// The next step, if one is needed.
    pub fn next_step(&self) -> Option<Advice> {
        let advice = match self.sentence()? {
            (_, Some((sentence, action))) => Advice::new(sentence, action),
            (words, None) => words.into(),
        };
        Some(advice.aimed_at(self.profile.as_ref(), Some(&self.path)))
    }

    /// [`Self::next_step`], in words that do not say which store is meant.
    pub fn advice(&self) -> Option<&'static str> {
        self.sentence().map(|(words, _)| words)
    }

    fn sentence(&self) -> Option<(&'static str, Option<(&'static str, Action)>)> {
        Some(match self.verdict {
            _ if self.is_displaced => (
                "leave the holder running, and save its writes with `statekeep doctor --fix`",
                Some((LEAVE_RUNNING, Action::Fix)),
            ),
            Verdict::Busy(Obstacle::NeedsRecovery) => (
                "run `statekeep db repair`; nothing is damaged",
                Some(("run `{}`; nothing is damaged", Action::Repair)),
            ),
            Verdict::Busy(Obstacle::Permission) => (
                "give the store, its -wal and -shm and their folder to the home's owner; do not delete the -wal",
                None,
            ),
            Verdict::Busy(Obstacle::Io) => {
                ("check the disk, the mount and the free memory, then try again", None)
            }
            Verdict::Busy(_) => ("wait for the holder or stop it, then try again", None),
            Verdict::Corrupt(Damage::Text) if self.stale_search.is_empty() => {
                ("the store is usable; correct or delete what is named", None)
            }
            Verdict::Empty(_) if self.history_lost => (
                "run `statekeep snapshot list`, and restore the newest good one",
                Some(("run `{}`, and restore the newest good one", Action::ListSnapshots)),
            ),
            _ if self.is_trouble() => {
                ("run `statekeep db repair`", Some(("run `{}`", Action::Repair)))
            }
            _ => return None,
        })
    }

    /// Each of [`Self::warnings`], with what it is about.
    #[doc(hidden)]
    pub fn warnings_by_topic(&self) -> impl Iterator<Item = (Topic, &String)> {
        self.topics.iter().copied().zip(&self.warnings)
    }

    pub(crate) fn diagnosis(&self) -> Diagnosis {
        Diagnosis {
            verdict: self.verdict,
            named_as_store: self.path.extension().is_some_and(|end| {
                ["db", "sqlite", "sqlite3"].iter().any(|known| end.eq_ignore_ascii_case(known))
            }),
            search_rebuildable: !self.stale_search.is_empty() && !self.bad_pages,
        }
    }

    /// The error of an operation that this verdict rules out.
    #[doc(hidden)]
    pub fn refusal(&self) -> Error {
        let kind = match self.verdict {
            Verdict::Busy(_) => ErrorKind::Busy,
            _ if self.is_trouble() => ErrorKind::Corrupt,
            _ => ErrorKind::NotFound,
        };
        let mut message = format!("it is {}", self.verdict);
        if kind == ErrorKind::Busy && !self.holders.is_empty() {
            message += &format!(
                ", held by {}",
                HolderScan { seen: self.holders.clone(), ..HolderScan::default() }
            );
        }
        let error = Error::new(kind, message).at(&self.path).of_profile(self.profile.clone());
        match self.next_step() {
            Some(advice) => error.with_advice(advice),
            None => error,
        }
    }
}
