//! A hidden folder beside a store, for copies that are being worked on.

use std::path::{Path, PathBuf};

use super::ENTRY;
use crate::error::Result;
use crate::journal::Journal;
use crate::sys::{fs, paths};

/// It is on the store's file system, so a file in it can be renamed over the store. There is one
/// for each purpose, under the root's lock, so whatever a kill leaves is removed by the next run.
#[derive(Debug)]
pub struct Workspace<'a> {
    dir: PathBuf,
    journal: &'a Journal,
}

impl<'a> Workspace<'a> {
    pub fn beside(store: &Path, purpose: &str, journal: &'a Journal) -> Result<Self> {
        let all = Self::parent(store);
        let dir = all.join(purpose);
        fs::remove_tree(&dir)?;
        fs::create_dirs(fs::parent(&all), &dir)?;
        Ok(Self { dir, journal })
    }

    /// The folder of all workspaces beside `store`.
    pub fn parent(store: &Path) -> PathBuf {
        fs::parent(&paths::real_path(store)).join(".statekeep-work")
    }

    /// Removes what killed runs left beside `store`.
    pub fn sweep(store: &Path) -> Result<()> {
        fs::remove_tree(&Self::parent(store))
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.dir.join(name)
    }
}

impl Drop for Workspace<'_> {
    fn drop(&mut self) {
        // An unfinished replacement still needs its successor.
        if !self.journal.may_hold(ENTRY) {
            let _ = fs::remove_tree(&self.dir);
            let _ = std::fs::remove_dir(fs::parent(&self.dir));
        }
    }
}
