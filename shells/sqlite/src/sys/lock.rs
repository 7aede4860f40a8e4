//! Lock files, of the kind that `flock` makes. A file that is left behind is not a lock.

use std::fs::File;
use std::path::Path;
use std::time::{Duration, Instant};

use fs4::{FileExt, TryLockError};

use super::{fs, holders, owner};
use crate::error::{At, Error, ErrorKind, Result};
use crate::progress::Progress;

/// An exclusive lock, held until dropped.
#[derive(Debug)]
pub struct FileLock(File);

impl FileLock {
    /// Waits up to `patience` for the lock, then fails as busy, naming the holder.
    pub fn acquire(path: &Path, patience: Duration, progress: &Progress) -> Result<Self> {
        let started = Instant::now();
        loop {
            if let Some(lock) = Self::try_acquire(path)? {
                return Ok(lock);
            }
            if started.elapsed() >= patience {
                let message = format!("it is locked by {}", holders::of_file(path));
                return Err(Error::new(ErrorKind::Busy, message).at(path));
            }
            progress.check()?;
            std::thread::sleep(Duration::from_millis(5));
        }
    }

    /// Takes the lock if it is free. The file's folder must exist.
    pub(crate) fn try_acquire(path: &Path) -> Result<Option<Self>> {
        let is_new = !fs::exists(path)?;
        let file = fs::private().create(true).truncate(false).open(path).at(path)?;
        if is_new {
            owner::adopt_from_parent(path).at(path)?;
        }
        match FileExt::try_lock(&file) {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Ok(None),
            Err(TryLockError::Error(error)) => return Err(error).at(path),
        }
        let lock = Self(file);
        // Another program may unlink a lock file that it thinks is stale; a lock on that one excludes nobody.
        Ok(lock.is_still_at(path)?.then_some(lock))
    }

    #[cfg(unix)]
    fn is_still_at(&self, path: &Path) -> Result<bool> {
        use std::os::unix::fs::MetadataExt;

        let ours = self.0.metadata().at(path)?;
        Ok(fs::metadata(path)?.is_some_and(|at| (at.dev(), at.ino()) == (ours.dev(), ours.ino())))
    }

    #[cfg(not(unix))]
    fn is_still_at(&self, path: &Path) -> Result<bool> {
        fs::exists(path)
    }
}

impl Drop for FileLock {
    fn drop(&mut self) {
        // Closing is not enough while a child that is being spawned shares the descriptor.
        let _ = FileExt::unlock(&self.0);
    }
}
