//! A private folder for copies that are needed only for a while, and without the root's lock.

use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::fs;
use super::lock::FileLock;
use crate::error::{At, Result};

const PREFIX: &str = ".statekeep-reading-";
const LOCK: &str = "lock";

/// It goes when it is dropped, or if its process is killed, at the next [`Room::sweep`].
#[derive(Debug)]
pub struct Room {
    _in_use: Option<FileLock>,
    dir: TempDir,
}

impl Room {
    /// Makes one in `folder`, if that has space for `size` bytes.
    pub fn new(folder: &Path, size: u64) -> Result<Self> {
        fs::require_space(folder, size)?;
        let dir = tempfile::Builder::new().prefix(PREFIX).tempdir_in(folder).at(folder)?;
        fs::set_mode(dir.path(), 0o700)?;
        super::owner::adopt_from_parent(dir.path()).at(folder)?;
        Ok(Self { _in_use: FileLock::try_acquire(&dir.path().join(LOCK))?, dir })
    }

    /// Removes those in `folder` that nobody uses.
    pub fn sweep(folder: &Path) -> Result<()> {
        let is_room = |dir: &PathBuf| fs::name(dir).is_some_and(|name| name.starts_with(PREFIX));
        // One with nothing in it yet may be about to be locked.
        let is_filled = |dir: &PathBuf| {
            fs::list(dir).is_ok_and(|all| all.iter().any(|path| !path.ends_with(LOCK)))
        };
        for dir in fs::list(folder)?.into_iter().filter(is_room).filter(is_filled) {
            if let Ok(Some(_abandoned)) = FileLock::try_acquire(&dir.join(LOCK)) {
                let _ = fs::remove_tree(&dir);
            }
        }
        Ok(())
    }

    pub fn path(&self) -> &Path {
        self.dir.path()
    }

    /// Leaves it for a later sweep.
    pub fn keep(&mut self) {
        self.dir.disable_cleanup(true);
    }
}
