//! A private folder for copies that are needed only for a while, and without the root's lock.

use std::path::{Path, PathBuf};
use std::time::Duration;

use tempfile::TempDir;

use super::fs;
use super::lock::FileLock;
use crate::error::{At, Result};

const PREFIX: &str = ".statekeep-reading-";
const LOCK: &str = "lock";
const TIME_TO_LOCK: Duration = Duration::from_secs(30);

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
        // A new one with nothing in it yet may be about to be locked.
        let is_filled = |dir: &PathBuf| {
            fs::list(dir).is_ok_and(|all| all.iter().any(|path| !path.ends_with(LOCK)))
        };
        let is_old = |dir: &PathBuf| {
            let changed = dir.metadata().and_then(|found| found.modified());
            changed.is_ok_and(|then| then.elapsed().is_ok_and(|age| age > TIME_TO_LOCK))
        };
        let rooms = fs::list(folder)?.into_iter().filter(is_room);
        for dir in rooms.filter(|dir| is_filled(dir) || is_old(dir)) {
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

#[cfg(all(test, unix))]
mod tests {
    use std::time::SystemTime;

    use super::*;

    #[test]
    fn an_empty_room_goes_once_it_is_old_unless_it_is_in_use() {
        let folder = tempfile::tempdir().unwrap();
        let used = Room::new(folder.path(), 0).unwrap();
        let [new, old] = ["new", "old"].map(|name| folder.path().join(format!("{PREFIX}{name}")));
        [&new, &old].into_iter().try_for_each(std::fs::create_dir).unwrap();
        for dir in [&old, used.path()] {
            let then = SystemTime::now() - 2 * TIME_TO_LOCK;
            std::fs::File::open(dir).unwrap().set_modified(then).unwrap();
        }
        Room::sweep(folder.path()).unwrap();
        assert_eq!([&new, &old, used.path()].map(Path::exists), [true, false, true]);
    }
}
