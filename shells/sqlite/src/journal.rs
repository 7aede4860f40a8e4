//! The lock of a root, which is a folder of stores, and its record of unfinished operations.
//!
//! An operation records its intent, does steps that can be repeated, and clears the record.
//! Whoever next takes the lock and finds a record knows that its writer died.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use statekeep_core::Stored;

use crate::error::Result;
use crate::progress::Progress;
use crate::sys::fs;
use crate::sys::lock::FileLock;
use crate::versioned;

pub const PATIENCE: Duration = Duration::from_secs(10);

/// The right to change a root. Only one exists at a time, across all processes.
#[derive(Debug)]
pub struct Journal {
    root: PathBuf,
    /// Whether the caller vouches that nobody has a store open where that cannot be seen.
    pub assume_stopped: bool,
    _lock: FileLock,
}

impl Journal {
    /// Takes the lock of the folder `root`, or fails as busy. It is not reentrant: pass the value down.
    pub fn lock(root: &Path, progress: &Progress) -> Result<Self> {
        fs::create_dirs(root, &journal_dir(root))?;
        let lock = FileLock::acquire(&own_dir(root).join("lock"), PATIENCE, progress)?;
        Ok(Self { root: root.into(), assume_stopped: false, _lock: lock })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Durably records an intent under `name`, replacing any earlier one of that name.
    pub fn record<T: Stored + Serialize>(&self, name: &str, intent: &T) -> Result<()> {
        versioned::write(&entry(&self.root, name), intent)
    }

    /// The intent recorded under `name`, if it was never cleared.
    pub fn pending<T: Stored + DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        versioned::read(&entry(&self.root, name))
    }

    /// Whether an intent is recorded under `name`. One that cannot be looked for counts.
    pub fn may_hold(&self, name: &str) -> bool {
        fs::exists(&entry(&self.root, name)).unwrap_or(true)
    }

    /// Durably forgets the intent under `name`, if there is one.
    pub fn clear(&self, name: &str) -> Result<()> {
        fs::remove_file(&entry(&self.root, name))
    }

    /// As [`Self::pending`], without the lock: the operation may still be running.
    pub fn peek<T: Stored + DeserializeOwned>(root: &Path, name: &str) -> Result<Option<T>> {
        versioned::read(&entry(root, name))
    }

    /// The names of all recorded intents, without the lock.
    pub fn names(root: &Path) -> Result<Vec<String>> {
        let files = fs::list(&journal_dir(root))?;
        let name = |path: &PathBuf| Some(fs::name(path)?.strip_suffix(".json")?.to_owned());
        Ok(files.iter().filter_map(name).collect())
    }
}

/// Where a root's lock and records live.
pub fn own_dir(root: &Path) -> PathBuf {
    root.join(".statekeep")
}

fn journal_dir(root: &Path) -> PathBuf {
    own_dir(root).join("journal")
}

fn entry(root: &Path, name: &str) -> PathBuf {
    journal_dir(root).join(format!("{name}.json"))
}
