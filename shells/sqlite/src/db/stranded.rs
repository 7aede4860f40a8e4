//! Commits behind a bad frame of a WAL. SQLite ignores them, and the next writer destroys them.

use std::io::Write;
use std::path::{Path, PathBuf};

use statekeep_format::wal::Stranded;

use super::{Image, copy};
use crate::error::{At, Result};
use crate::progress::Progress;
use crate::sys::fs;
use crate::sys::paths::{backups_dir, sidecar};

const LOST: &str = "lost";
const TORN: &str = "torn";

/// What the store's WAL has behind a bad frame.
pub fn find(store: &Path) -> Result<Stranded> {
    if fs::size(&sidecar(store, "-wal"))? == 0 {
        return Ok(Stranded::default());
    }
    let first = Image::open(store)?.stranded();
    if first.commits == 0 {
        return Ok(first);
    }
    // A writer can overtake a scan, so that a frame which was not yet written looks bad.
    let second = Image::open(store)?.stranded();
    Ok(if first.offset == second.offset { second } else { Stranded::default() })
}

/// Keeps a copy of the WAL if it has such commits. The same bytes are kept only once.
pub fn keep(store: &Path) -> Result<()> {
    let stranded = find(store)?;
    if stranded.commits == 0 {
        return Ok(());
    }
    let (wal, progress) = (sidecar(store, "-wal"), &Progress::default());
    let kind = if stranded.is_loss() { LOST } else { TORN };
    let name = format!("{}{:.12}", prefix(store, kind), copy::hash(&wal, progress)?);
    let kept = folder(store).join(name);
    if fs::exists(&kept)? {
        return Ok(());
    }
    fs::create_dirs(fs::parent(store), fs::parent(&kept))?;
    fs::replace_with(&kept, |file| {
        copy::stream(&wal, "Copying", progress, |chunk| file.write_all(chunk).at(&kept)).map(drop)
    })
}

/// Keeps the WAL and starts it anew, so that the same commits are not found again.
pub fn set_aside(store: &Path) -> Result<()> {
    let db = super::open_read_write(store)?;
    db.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(())).at(store)
}

/// The copies of this store's WALs in which commits were lost.
pub fn kept(store: &Path) -> Result<Vec<PathBuf>> {
    let (mut copies, prefix) = (fs::list(&folder(store))?, prefix(store, LOST));
    copies.retain(|copy| fs::name(copy).is_some_and(|name| name.starts_with(&prefix)));
    Ok(copies)
}

fn folder(store: &Path) -> PathBuf {
    backups_dir(fs::parent(store)).join("wal")
}

fn prefix(store: &Path, kind: &str) -> String {
    format!("{}-wal.{kind}-", store.file_name().unwrap_or_default().display())
}
