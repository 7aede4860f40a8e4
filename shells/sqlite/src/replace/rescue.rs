//! Keeping what a process has written to a store or a WAL that was deleted under it.

use std::fs::File;
use std::io::{Read, copy};
use std::path::{Path, PathBuf};

use statekeep_format::wal::HEADER_LENGTH;

use super::{Fingerprint, Tools, Workspace, set_aside};
use crate::db::copy::{self as copies, Life};
use crate::error::{At, Error, ErrorKind, Result};
use crate::sys::{fs, holders, paths};

/// What the receipt of such a copy says.
pub const REASON: &str = "rescue";

/// Sets aside, under `home`, a copy of `store` as its holder sees it. The store is only read.
pub fn keep(
    home: &Path,
    store: &Path,
    Tools { journal, progress, .. }: Tools<'_>,
) -> Result<PathBuf> {
    let [deleted_store, deleted_wal] = holders::of_store(store).deleted;
    let workspace = Workspace::beside(store, "rescue", journal)?;
    let kept = workspace.file(fs::name(store).unwrap_or("store.db"));
    let wal = deleted_wal.unwrap_or_else(|| paths::sidecar(store, "-wal"));
    let header = || {
        let mut header = Vec::new();
        let read =
            File::open(&wal).and_then(|it| it.take(HEADER_LENGTH as u64).read_to_end(&mut header));
        fs::if_present(read).map(|_| header).at(&wal)
    };
    let copy_whole = |from: &Path, to: &Path| {
        copy(&mut File::open(from).at(from)?, &mut fs::create_file(to)?).map(drop).at(to)
    };
    // The file first: whatever a checkpoint changes in it meanwhile is then in the WAL's copy.
    let before = header()?;
    match deleted_store {
        Some(deleted) => copy_whole(&deleted, &kept)?,
        None => drop(Life::Passing.bytes(store, &kept, progress)?),
    }
    if !before.is_empty() {
        copy_whole(&wal, &fs::suffixed(&kept, "-wal"))?;
    }
    if header()? != before {
        let error = Error::new(ErrorKind::Busy, "its WAL was begun anew while it was being copied");
        return Err(error.at(store).with_hint("run this command again"));
    }
    set_aside::keep(
        home,
        &kept,
        &Fingerprint::of(&kept, progress)?,
        REASON,
        &copies::LOGS,
        progress,
    )
}
