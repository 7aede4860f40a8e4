//! Keeping the live logins through a restore. [`Logins`] decides.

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

pub(super) fn has_grant(file: &Path) -> Result<bool> {
    let is_json = file.extension().is_some_and(|end| end == "json");
    let bytes = is_json.then(|| fs::read_if_ours(file, LARGEST)).transpose()?.flatten();
    Ok(logins::has_grant(&String::from_utf8_lossy(&bytes.unwrap_or_default())))
}

/// Keeps Hermes from renewing a login. A profile's file may be a link to the root's.
pub(super) fn lock(live: &Path, progress: &Progress) -> Result<FileLock> {
    FileLock::acquire(&paths::real_path(live).with_file_name(LOCK), LOCK_PATIENCE, progress)
}
