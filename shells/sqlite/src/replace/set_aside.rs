//! Where replaced stores are kept: whole, with their sidecars under their own names, and a receipt.

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use statekeep_core::Stored;

use super::Fingerprint;
use crate::db::copy;
use crate::error::{ErrorKind, Result};
use crate::progress::Progress;
use crate::sys::fs;
use crate::sys::paths::{self, backups_dir};
use crate::versioned;

const RECEIPT: &str = "receipt.json";

/// What a set-aside folder holds, and why.
#[derive(Debug, Serialize, Deserialize)]
pub struct Receipt {
    /// The name of the store's file in this folder.
    pub file: String,
    pub reason: String,
    /// When, in Unix seconds.
    pub created: i64,
    pub blake3: Fingerprint,
}

impl Stored for Receipt {
    const VERSION: u32 = 1;
}

/// Every set-aside folder of a home that has a receipt, oldest first. One that cannot be read just
/// now, or is of a newer format, is an error.
pub fn list(home: &Path) -> Result<Vec<(PathBuf, Receipt)>> {
    let folders = fs::list(&backups_dir(home).join("set-aside"))?.into_iter();
    let finished = folders.filter(|dir| fs::name(dir).is_some_and(|name| !name.starts_with('.')));
    let read = |dir: PathBuf| match versioned::read(&dir.join(RECEIPT)) {
        Ok(receipt) => Some(Ok((dir, receipt?))),
        Err(error) if error.kind() == ErrorKind::Invalid => None,
        Err(error) => Some(Err(error)),
    };
    finished.filter_map(read).collect()
}

/// Keeps a store or any other file, and returns the path of the kept file. The same bytes are kept only once.
///
/// The `-shm` is taken only if `alone`: reading it would drop this process's locks on it.
pub fn keep(
    home: &Path,
    store: &Path,
    basis: &Fingerprint,
    reason: &str,
    alone: bool,
    progress: &Progress,
) -> Result<PathBuf> {
    // Without the list, the same bytes are at worst kept twice.
    for (dir, receipt) in list(home).unwrap_or_default() {
        let kept = dir.join(&receipt.file);
        if receipt.blake3 == *basis && Fingerprint::of(&kept, progress)? == *basis {
            return Ok(kept);
        }
    }
    let all = backups_dir(home).join("set-aside");
    let partial = all.join(".partial");
    fs::remove_tree(&partial)?;
    fs::create_dirs(home, &partial)?;
    let file = store.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let now = Timestamp::now();
    let fill = || {
        fs::require_space(&partial, copy::footprint(store)?)?;
        for suffix in
            [""].into_iter().chain(paths::SIDECARS).filter(|suffix| alone || *suffix != "-shm")
        {
            let from = fs::suffixed(store, suffix);
            if fs::exists(&from)? {
                copy::bytes(&from, &partial.join(format!("{file}{suffix}")), progress)?;
            }
        }
        let receipt = Receipt {
            file: file.clone(),
            reason: reason.into(),
            created: now.as_second(),
            blake3: basis.clone(),
        };
        versioned::write(&partial.join(RECEIPT), &receipt)?;
        let dir = fs::unused_name(&all, &format!("{}-{reason}", now.strftime("%Y%m%d-%H%M%S")))?;
        fs::rename(&partial, &dir).map(|()| dir.join(&file))
    };
    fill().inspect_err(|_| drop(fs::remove_tree(&partial)))
}
