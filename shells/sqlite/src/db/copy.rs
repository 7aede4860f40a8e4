//! Copying and hashing databases that may be in use.

use std::io::Write;
use std::path::Path;

use rusqlite::Connection;
use rusqlite::backup::{Backup, StepResult};
use statekeep_core::health::{Obstacle, Signal};

use super::{Image, RawFile, sharing};
use crate::error::failed_reads::checked_reads;
use crate::error::{At, Error, ErrorKind, Result};
use crate::progress::Progress;
use crate::sys::{fs, holders, paths};

/// The sidecars that hold data. A `-shm` is rebuilt from them.
pub const LOGS: [&str; 2] = ["-wal", "-journal"];

const CHUNK: u64 = 1 << 20;

/// The BLAKE3 hash of any file, in hex.
pub fn hash(path: &Path, progress: &Progress) -> Result<String> {
    stream(path, "Hashing", progress, |_| Ok(()))
}

/// How long a copy is needed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Life {
    /// It must survive a power cut.
    Lasting,
    /// Only while this process lives, so it need not reach the disk.
    Passing,
}

impl Life {
    /// As [`bytes`].
    pub fn bytes(self, from: &Path, to: &Path, progress: &Progress) -> Result<String> {
        let mut copy = fs::create_file(to)?;
        let hash = stream(from, "Copying", progress, |chunk| copy.write_all(chunk).at(to))?;
        if self == Self::Lasting {
            copy.sync_all().at(to)?;
        }
        Ok(hash)
    }

    /// As [`consistent`].
    pub fn consistent(self, from: &Path, to: &Path, progress: &Progress) -> Result<String> {
        as_of_one_moment(self, from, to, progress)
    }
}

/// Copies any file's bytes to a new file, durably, and returns their hash.
pub fn bytes(from: &Path, to: &Path, progress: &Progress) -> Result<String> {
    Life::Lasting.bytes(from, to, progress)
}

/// Copies a store and its logs byte for byte, whatever state they are in.
pub(crate) fn with_logs(from: &Path, to: &Path, progress: &Progress) -> Result<()> {
    let from = paths::real_path(from);
    bytes(&from, to, progress)?;
    for suffix in LOGS {
        let log = fs::suffixed(&from, suffix);
        if fs::size(&log)? > 0 {
            bytes(&log, &fs::suffixed(to, suffix), progress)?;
        }
    }
    Ok(())
}

/// The bytes that a store and its logs take.
pub fn footprint(path: &Path) -> Result<u64> {
    let path = paths::real_path(path);
    ["", LOGS[0], LOGS[1]].iter().map(|suffix| fs::size(&fs::suffixed(&path, suffix))).sum()
}

/// Copies a database as of one moment, beside any writer, into one file, and returns its hash.
///
/// What SQLite cannot open, or would fill up with zeros, is copied byte for byte, with its logs.
pub fn consistent(from: &Path, to: &Path, progress: &Progress) -> Result<String> {
    Life::Lasting.consistent(from, to, progress)
}

fn as_of_one_moment(life: Life, from: &Path, to: &Path, progress: &Progress) -> Result<String> {
    holders::refuse_displaced(from)?;
    let reading = checked_reads(|| {
        let db = super::open_read_only(from)?;
        db.execute_batch("BEGIN")?;
        settle(&db)?;
        Ok(db)
    });
    let wal = paths::sidecar(from, "-wal");
    match reading {
        Ok(reader) if fs::size(&wal)? == 0 && sharing::has_rollback_journal(from)? => {
            return sharing::copy_in_slices(&reader, from, to, progress);
        }
        // A reader that began on an empty WAL holds back every checkpoint, so the file stands still.
        Ok(_reader) if fs::size(&wal)? == 0 => return life.bytes(from, to, progress),
        Ok(_reader) if Image::open(from)?.is_cut()? => with_logs(from, to, progress)?,
        Ok(reader) => {
            let mut copy = super::create(to)?;
            copy.execute_batch("PRAGMA journal_mode = OFF").at(to)?;
            if life == Life::Passing {
                copy.execute_batch("PRAGMA synchronous = OFF").at(to)?;
            }
            transfer(&Backup::new(&reader, &mut copy).at(to)?, "Copying", progress).at(to)?;
        }
        Err(error) if error.signal() == Some(Signal::Obstructed(Obstacle::NeedsRecovery)) => {
            with_logs(from, to, progress)?;
            settle(&super::open_private(to)?).at(to)?;
        }
        Err(error) if error.kind() == ErrorKind::Corrupt => with_logs(from, to, progress)?,
        Err(error) => return Err(error.at(from)),
    }
    hash(to, progress)
}

/// Reads a page, which makes SQLite roll back a hot journal.
pub fn settle(db: &Connection) -> Result<()> {
    Ok(db.query_row("PRAGMA schema_version", [], |_| Ok(()))?)
}

/// Runs a backup to its end. Its source must be private or inside a read transaction, or every
/// outside commit would start it again.
pub(crate) fn transfer(backup: &Backup<'_, '_>, task: &str, progress: &Progress) -> Result<()> {
    loop {
        match backup.step(2048)? {
            StepResult::Done => return Ok(()),
            StepResult::More => {}
            _ => return Err(Error::new(ErrorKind::Busy, "it is locked by another connection")),
        }
        let pages = backup.progress();
        let (left, all) = (pages.remaining.unsigned_abs(), pages.pagecount.unsigned_abs());
        progress.report(task, all.saturating_sub(left).into(), all.into())?;
    }
}

pub(super) fn stream(
    path: &Path,
    task: &str,
    progress: &Progress,
    mut sink: impl FnMut(&[u8]) -> Result<()>,
) -> Result<String> {
    let file = RawFile::open(path)?;
    let size = file.size()?;
    let mut hasher = blake3::Hasher::new();
    let mut buffer = vec![0; size.min(CHUNK) as usize];
    for offset in (0..size).step_by(CHUNK as usize) {
        let chunk = &mut buffer[..(size - offset).min(CHUNK) as usize];
        file.read_at(offset, chunk)?;
        hasher.update(chunk);
        sink(chunk)?;
        progress.report(task, offset, size)?;
    }
    Ok(hasher.finalize().to_string())
}
