//! The lock of a root, and its record of unfinished operations.
//!
//! An operation records its intent, does steps that can be repeated, and clears the record.
//! Whoever next takes the lock and finds a record knows that its writer died.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::sys::fs;
use crate::sys::lock::FileLock;
use crate::versioned::{self, Stored};
use crate::{Result, Root};

pub(crate) const PATIENCE: Duration = Duration::from_secs(10);

/// The right to change a root. Only one exists at a time, across all processes.
#[derive(Debug)]
pub(crate) struct Journal {
    dir: PathBuf,
    _lock: FileLock,
}

impl Journal {
    /// Takes the root's lock, or fails as busy. It is not reentrant: pass the value down.
    pub(crate) fn lock(root: &Root) -> Result<Self> {
        let dir = journal_dir(root);
        fs::create_dirs(root.dir(), &dir)?;
        let lock = FileLock::acquire(&root.own_dir().join("lock"), PATIENCE, root.progress())?;
        Ok(Self { dir, _lock: lock })
    }

    /// Durably records an intent under `name`, replacing any earlier one of that name.
    pub(crate) fn record<T: Stored + Serialize>(&self, name: &str, intent: &T) -> Result<()> {
        versioned::write(&entry(&self.dir, name), intent)
    }

    /// The intent recorded under `name`, if it was never cleared.
    pub(crate) fn pending<T: Stored + DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        versioned::read(&entry(&self.dir, name))
    }

    /// Whether an intent is recorded under `name`. One that cannot be looked for counts.
    pub(crate) fn may_hold(&self, name: &str) -> bool {
        fs::exists(&entry(&self.dir, name)).unwrap_or(true)
    }

    /// Durably forgets the intent under `name`, if there is one.
    pub(crate) fn clear(&self, name: &str) -> Result<()> {
        fs::remove_file(&entry(&self.dir, name))
    }

    /// As [`Self::pending`], without the lock: the operation may still be running.
    pub(crate) fn peek<T: Stored + DeserializeOwned>(root: &Root, name: &str) -> Result<Option<T>> {
        versioned::read(&entry(&journal_dir(root), name))
    }

    /// The names of all recorded intents, without the lock.
    pub(crate) fn names(root: &Root) -> Result<Vec<String>> {
        let files = fs::list(&journal_dir(root))?;
        let name = |path: &PathBuf| Some(fs::name(path)?.strip_suffix(".json")?.to_owned());
        Ok(files.iter().filter_map(name).collect())
    }
}

fn journal_dir(root: &Root) -> PathBuf {
    root.own_dir().join("journal")
}

fn entry(dir: &Path, name: &str) -> PathBuf {
    dir.join(format!("{name}.json"))
}
