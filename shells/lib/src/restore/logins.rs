//! Keeping the live logins through a restore. [`Logins`] decides.

use std::path::Path;
use std::time::Duration;

use statekeep_hermes::logins::{LOCK, Logins};
use statekeep_sqlite::sys::lock::FileLock;
use statekeep_sqlite::sys::{fs, paths};
use statekeep_sqlite::{Progress, Result};

const LOCK_PATIENCE: Duration = Duration::from_secs(15);

pub(super) fn compare(live: &Path, old: Option<&Path>) -> Result<Logins> {
    let read = |path| fs::read_if_ours(path, fs::JSON_LIMIT).map(Option::unwrap_or_default);
    let (live, old) = (read(live)?, old.map(read).transpose()?.unwrap_or_default());
    Ok(Logins::of(&String::from_utf8_lossy(&live), &String::from_utf8_lossy(&old)))
}

/// Keeps Hermes from renewing a login. A profile's file may be a link to the root's.
pub(super) fn lock(live: &Path, progress: &Progress) -> Result<FileLock> {
    FileLock::acquire(&paths::real_path(live).with_file_name(LOCK), LOCK_PATIENCE, progress)
}
