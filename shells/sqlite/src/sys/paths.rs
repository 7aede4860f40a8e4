//! Where the files lie that belong with a store.

use std::path::{Path, PathBuf};

use super::fs;

/// What SQLite adds to a store's name for the files that belong with it.
pub const SIDECARS: [&str; 3] = ["-wal", "-journal", "-shm"];

/// The path beside which SQLite keeps the sidecars: that of the file itself, not of a link to it.
pub fn real_path(path: &Path) -> PathBuf {
    let through_link = || Some(fs::parent(path).join(path.read_link().ok()?));
    let in_real_folder = || Some(fs::resolve(fs::parent(path)).ok()?.join(path.file_name()?));
    fs::resolve(path).ok().or_else(through_link).or_else(in_real_folder).unwrap_or(path.into())
}

/// Where SQLite keeps the store's sidecar with this suffix.
pub(crate) fn sidecar(store: &Path, suffix: &str) -> PathBuf {
    fs::suffixed(&real_path(store), suffix)
}

/// The folder of everything that we keep for a home.
pub fn backups_dir(home: &Path) -> PathBuf {
    home.join("backups").join("statekeep")
}
