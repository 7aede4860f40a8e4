//! Making a folder or a store under a hidden name, so that it appears whole or not at all.

use std::path::{Path, PathBuf};

use super::{fs, paths};
use crate::error::{At, Result};

/// Something that is not finished. Its name is fixed, so the next run removes what a kill leaves.
#[derive(Debug)]
pub struct Draft(PathBuf);

impl Draft {
    pub fn at(hidden: PathBuf) -> Self {
        Self(hidden)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Makes it an empty folder, with any that are missing between `base` and it.
    pub fn begin_folder(&self, base: &Path) -> Result<()> {
        self.discard()?;
        fs::create_dirs(base, &self.0)
    }

    /// Runs `work`, which is to publish it, and discards it if that fails.
    pub fn attempt<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        work().inspect_err(|_| drop(self.discard()))
    }

    /// Gives it its real name, durably. The files in a folder must have been synced.
    pub fn publish(&self, name: &Path) -> Result<()> {
        if self.0.metadata().at(&self.0)?.is_file() {
            fs::private().open(&self.0).and_then(|file| file.sync_all()).at(name)?;
        }
        fs::rename(&self.0, name)
    }

    /// Removes it, and any sidecars.
    pub fn discard(&self) -> Result<()> {
        if fs::metadata(&self.0)?.is_some_and(|found| found.is_dir()) {
            return fs::remove_tree(&self.0);
        }
        let mut suffixes = [""].into_iter().chain(paths::SIDECARS);
        suffixes.try_for_each(|suffix| fs::remove_file(&fs::suffixed(&self.0, suffix)))
    }
}
