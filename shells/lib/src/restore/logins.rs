//! Keeping the live logins through a restore. [`Logins`] decides.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use statekeep_hermes::logins::{self, LOCK, Logins};
use statekeep_sqlite::sys::lock::FileLock;
use statekeep_sqlite::sys::{fs, paths};
use statekeep_sqlite::{Progress, Result};

const LARGEST: u64 = 1 << 20;
const LOCK_PATIENCE: Duration = Duration::from_secs(15);

pub(super) fn compare(live: &Path, old: Option<&Path>) -> Result<Logins> {
    let read = |path| fs::read_if_ours(path, fs::JSON_LIMIT).map(Option::unwrap_or_default);
    let (live, old) = (read(live)?, old.map(read).transpose()?.unwrap_or_default());
    Ok(Logins::of(&String::from_utf8_lossy(&live), &String::from_utf8_lossy(&old)))
}

/// The refresh tokens in a file.
pub(super) fn grants(file: &Path) -> Result<BTreeSet<String>> {
    let bytes = fs::read_if_ours(file, LARGEST)?.unwrap_or_default();
    Ok(logins::grants(&String::from_utf8_lossy(&bytes)))
}

/// Keeps Hermes from renewing a login. A profile's file may be a link to the root's.
pub(super) fn lock(live: &Path, progress: &Progress) -> Result<FileLock> {
    FileLock::acquire(&paths::real_path(live).with_file_name(LOCK), LOCK_PATIENCE, progress)
}
