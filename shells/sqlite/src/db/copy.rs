//! Copying and hashing databases that may be in use.

use std::io::Write;
use std::path::Path;

use rusqlite::Connection;
use rusqlite::backup::{Backup, StepResult};
use statekeep_core::health::{Obstacle, Signal};

use statekeep_format::wal;

use super::{Image, RawFile, sharing};
use crate::error::failed_reads::checked_reads;
use crate::error::{At, Error, ErrorKind, Result};
use crate::progress::Progress;
use crate::sys::draft::Draft;
use crate::sys::{fs, holders, parallel, paths};

/// The sidecars that hold data. A `-shm` is rebuilt from them.
pub const LOGS: [&str; 2] = ["-wal", "-journal"];

const CHUNK: u64 = 1 << 20;
/// From this size on, reading and hashing get a thread of their own.
const LARGE: u64 = 16 << 20;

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
        self.write(Source::File(RawFile::open(from)?), to, progress)
    }

    fn write(self, source: Source, to: &Path, progress: &Progress) -> Result<String> {
        let mut copy = fs::create_file(to)?;
        let hash = source.stream("Copying", progress, |chunk| copy.write_all(chunk).at(to))?;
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
        Ok(_reader) if let Some(hash) = through_wal(life, from, to, progress)? => return Ok(hash),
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

/// Copies the file with its WAL's pages laid over it, which is three times as fast as SQLite's own
/// backup. `None` if the WAL is damaged, or was begun anew meanwhile.
///
/// A read transaction must have begun. No checkpoint passes its commit, so a copy of the WAL that is
/// made now has every page that changes in the file from here on.
fn through_wal(life: Life, from: &Path, to: &Path, progress: &Progress) -> Result<Option<String>> {
    let (wal, frames) = (paths::sidecar(from, "-wal"), Draft::at(fs::suffixed(to, "-wal")));
    let header = || {
        let mut header = [0; wal::HEADER_LENGTH];
        RawFile::open(&wal)?.read_at(0, &mut header).map(|()| header)
    };
    let before = header()?;
    Life::Passing.bytes(&wal, frames.path(), progress)?;
    let image = Image::with_wal(from, frames.path())?;
    let is_whole = header()? == before && image.stranded().commits == 0;
    let hash =
        is_whole.then(|| Box::new(image)).map(|it| life.write(Source::Image(it), to, progress));
    frames.discard().and(hash.transpose())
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
    sink: impl FnMut(&[u8]) -> Result<()>,
) -> Result<String> {
    Source::File(RawFile::open(path)?).stream(task, progress, sink)
}

enum Source {
    File(RawFile),
    Image(Box<Image>),
}

impl Source {
    /// Returns the hash of all that `sink` was given.
    fn stream(
        self,
        task: &str,
        progress: &Progress,
        mut sink: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<String> {
        let size = match &self {
            Self::File(file) => file.size()?,
            Self::Image(image) => image.size(),
        };
        let mut hasher = blake3::Hasher::new();
        let running = &mut hasher;
        let mut chunks = (0..size).step_by(CHUNK as usize).map(move |offset| {
            let mut chunk = vec![0; (size - offset).min(CHUNK) as usize];
            match &self {
                Self::File(file) => file.read_at(offset, &mut chunk),
                Self::Image(image) => image.read_at(offset, &mut chunk),
            }?;
            running.update(&chunk);
            Ok((offset, chunk))
        });
        let take = |read: Result<(u64, Vec<u8>)>| {
            let (offset, chunk) = read?;
            sink(&chunk)?;
            progress.report(task, offset, size)
        };
        if size < LARGE { chunks.try_for_each(take) } else { parallel::ahead(chunks, take) }?;
        Ok(hasher.finalize().to_string())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicBool, Ordering};

    use super::*;

    #[test]
    fn a_copy_beside_a_writer_that_checkpoints_is_of_one_commit() {
        let dir = tempfile::tempdir().unwrap();
        let (path, is_over) = (dir.path().join("notes.db"), &AtomicBool::new(false));
        let writer = Connection::open(&path).unwrap();
        let set_up =
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF; PRAGMA wal_autocheckpoint = 50;
            CREATE TABLE notes(round, filler);
            WITH n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n WHERE i < 6000)
            INSERT INTO notes SELECT 0, zeroblob(3000) FROM n";
        writer.execute_batch(set_up).unwrap();
        let copies = std::thread::scope(|scope| {
            scope.spawn(move || {
                while !is_over.load(Ordering::Relaxed) {
                    writer
                        .execute("UPDATE notes SET round = round + 1 WHERE rowid % 500 = 0", [])
                        .unwrap();
                    std::thread::sleep(std::time::Duration::from_millis(1));
                }
            });
            let copies = Vec::from_iter((0..8).map(|number| {
                let to = dir.path().join(format!("copy-{number}"));
                Life::Passing.consistent(&path, &to, &Progress::default()).map(|hash| (to, hash))
            }));
            is_over.store(true, Ordering::Relaxed);
            copies
        });
        for (copy, recorded) in copies.into_iter().map(Result::unwrap) {
            assert_eq!(hash(&copy, &Progress::default()).unwrap(), recorded);
            let sql = "SELECT count(DISTINCT round), count(*) FROM notes WHERE rowid % 500 = 0";
            let db = crate::db::open_immutable(&copy).unwrap();
            assert_eq!(db.query_row(sql, [], |row| Ok((row.get(0)?, row.get(1)?))), Ok((1, 12)));
        }
    }
}
