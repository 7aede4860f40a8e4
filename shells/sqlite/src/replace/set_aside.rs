//! Where replaced stores are kept: whole, with their sidecars under their own names, and a receipt.

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use statekeep_core::Stored;

use super::Fingerprint;
use crate::db::copy;
use crate::error::{ErrorKind, Result};
use crate::progress::Progress;
use crate::sys::draft::Draft;
use crate::sys::fs;
use crate::sys::paths::backups_dir;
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
/// Of its sidecars it takes those with these suffixes. Reading a `-shm` would drop this process's
/// locks on it.
pub fn keep(
    home: &Path,
    store: &Path,
    basis: &Fingerprint,
    reason: &str,
    sidecars: &[&str],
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
    let draft = Draft::at(all.join(".partial"));
    draft.begin_folder(home)?;
    let file = store.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let now = Timestamp::now();
    draft.attempt(|| {
        fs::require_space(draft.path(), copy::footprint(store)?)?;
        for suffix in [""].into_iter().chain(sidecars.iter().copied()) {
            let from = fs::suffixed(store, suffix);
            if fs::exists(&from)? {
                copy::bytes(&from, &draft.path().join(format!("{file}{suffix}")), progress)?;
            }
        }
        let receipt = Receipt {
            file: file.clone(),
            reason: reason.into(),
            created: now.as_second(),
            blake3: basis.clone(),
        };
        versioned::write(&draft.path().join(RECEIPT), &receipt)?;
        let dir = fs::unused_name(&all, &format!("{}-{reason}", now.strftime("%Y%m%d-%H%M%S")))?;
        draft.publish(&dir).map(|()| dir.join(&file))
    })
}
