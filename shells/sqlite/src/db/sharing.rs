//! Reading a store in rollback-journal mode, where every reader keeps its writers out.
//!
//! A long read runs on the store itself for as long as nobody wants to write. Once somebody does, it
//! is broken off and done again on a private copy, which is made in slices between their commits.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use rusqlite::Connection;
use statekeep_format::{Header, header};

use super::{RawFile, copy};
use crate::error::failed_reads::checked_reads;
use crate::error::{At, Error, ErrorKind, Result};
use crate::progress::Progress;
use crate::sys::room::Room;
use crate::sys::{fs, paths};

/// How often a read looks for a writer, and so about how long that one waits.
const LOOK: Duration = Duration::from_millis(250);
/// How long a writer is kept waiting while a copy catches up.
const LONGEST_WAIT: Duration = Duration::from_millis(3500);
const CATCH_UPS: usize = 3;
const SLICE: u64 = 1 << 20;

/// Whether a reader of the store keeps its writers out.
pub fn has_rollback_journal(path: &Path) -> Result<bool> {
    let mut opening = [0; header::LENGTH];
    if fs::size(path)? > 0 {
        RawFile::open(path)?.read_at(0, &mut opening)?;
    }
    Ok(Header::parse(&opening).is_some_and(|header| !header.wal))
}

/// Runs `read` on the store, or if a writer has to wait for that, on a copy of it. `read` must stop
/// when the progress that it is given is cancelled, and close its connections.
pub fn giving_way<T>(
    path: &Path,
    progress: &Progress,
    mut read: impl FnMut(&Path, &Progress) -> Result<T>,
) -> Result<T> {
    if !has_rollback_journal(path)? {
        return read(path, progress);
    }
    let (watched, file) = (progress.with_own_switch(), RawFile::open(path)?);
    let (reading, ended) = mpsc::channel::<()>();
    let result = std::thread::scope(|scope| {
        let watched = &watched;
        std::thread::Builder::new().spawn_scoped(scope, move || {
            while ended.recv_timeout(LOOK) == Err(RecvTimeoutError::Timeout) {
                if progress.check().is_err() || file.has_writer().unwrap_or(true) {
                    return watched.cancel();
                }
            }
        })?;
        let _reading = reading;
        read(path, watched)
    });
    progress.check()?;
    if result.is_ok() || watched.check().is_ok() {
        return result;
    }
    on_a_copy(path, progress, |copy| read(copy, progress))
}

/// Runs `read` on a private copy of the store. An error names the store.
pub fn on_a_copy<T>(
    path: &Path,
    progress: &Progress,
    read: impl FnOnce(&Path) -> Result<T>,
) -> Result<T> {
    let room = room_for_copy_of(path)?;
    let copy = room.path().join("copy.db");
    copy::consistent(path, &copy, progress)?;
    read(&copy).map_err(|error| error.moved(&copy, path))
}

/// Beside the store if it can be: the system's temporary folder may be memory.
fn room_for_copy_of(store: &Path) -> Result<Room> {
    let (store, temporary) = (paths::real_path(store), std::env::temp_dir());
    let size = copy::footprint(&store)?;
    let make = |folder: &Path, size| Room::sweep(folder).and_then(|()| Room::new(folder, size));
    // The store must keep room to grow.
    make(fs::parent(&store), size + size / 4).or_else(|_| make(&temporary, size)).map_err(|error| {
        let why = "reading it would keep its writers out, and there is no room for a copy";
        Error::new(ErrorKind::Busy, why)
            .with_hint("stop the program that uses it, free some space, or set TMPDIR")
            .with_source(error)
            .at(&store)
    })
}

/// Copies a store as of one commit. `reader` holds its read lock, and lets each writer pass.
pub(super) fn copy_in_slices(
    reader: &Connection,
    from: &Path,
    to: &Path,
    progress: &Progress,
) -> Result<String> {
    let (file, mut copy) = (RawFile::open(from)?, fs::create_file(to)?);
    let let_writer_pass = || {
        reader.execute_batch("COMMIT")?;
        file.let_writer_pass()?;
        reader.execute_batch("BEGIN")?;
        checked_reads(|| copy::settle(reader)).at(from)
    };
    let (mut hasher, mut slice, mut is_stale) = (blake3::Hasher::new(), Vec::new(), false);
    let (size, mut since) = (file.size()?, Instant::now());
    for offset in (0..size).step_by(SLICE as usize) {
        if since.elapsed() > LOOK && file.has_writer()? {
            let_writer_pass()?;
            (is_stale, since) = (true, Instant::now());
        }
        slice.resize((size - offset).min(SLICE) as usize, 0);
        file.read_at(offset, &mut slice)?;
        hasher.update(&slice);
        copy.write_all(&slice).at(to)?;
        progress.report("Copying", offset, size)?;
    }
    for _ in 0..CATCH_UPS {
        if is_stale {
            let_writer_pass()?;
        }
        if !is_stale || catch_up(&file, &mut copy, progress).at(to)? {
            reader.execute_batch("COMMIT")?;
            copy.sync_all().at(to)?;
            return if is_stale {
                copy::hash(to, progress)
            } else {
                Ok(hasher.finalize().to_string())
            };
        }
    }
    let why = "it is in rollback-journal mode, and too large and busy to copy without locking its writers out";
    Err(Error::new(ErrorKind::Busy, why)
        .with_hint("try again when it is idle, or stop the program that uses it")
        .at(from))
}

/// Writes again the slices that have changed. False if a writer has waited too long for that.
fn catch_up(file: &RawFile, copy: &mut File, progress: &Progress) -> Result<bool> {
    let (size, mut waiting_since) = (file.size()?, None);
    let (mut wanted, mut had) = (Vec::new(), Vec::new());
    copy.set_len(size)?;
    for offset in (0..size).step_by(SLICE as usize) {
        if waiting_since.is_none() && file.has_writer()? {
            waiting_since = Some(Instant::now());
        }
        if waiting_since.is_some_and(|since| since.elapsed() > LONGEST_WAIT) {
            return Ok(false);
        }
        wanted.resize((size - offset).min(SLICE) as usize, 0);
        had.resize(wanted.len(), 0);
        file.read_at(offset, &mut wanted)?;
        copy.seek(SeekFrom::Start(offset))?;
        copy.read_exact(&mut had)?;
        if had != wanted {
            copy.seek(SeekFrom::Start(offset))?;
            copy.write_all(&wanted)?;
        }
        progress.report("Catching up", offset, size)?;
    }
    Ok(true)
}

#[cfg(test)]
mod tests {
    use std::path::PathBuf;

    use super::*;
    use crate::db;

    /// A store of several slices, and a writer that waits as long as it must.
    fn store(dir: &Path) -> (PathBuf, Connection) {
        let path = dir.join("notes.db");
        let writer = Connection::open(&path).unwrap();
        writer.busy_timeout(Duration::from_secs(60)).unwrap();
        let sql =
            "CREATE TABLE notes(text); INSERT INTO notes VALUES ('first'), (zeroblob(3000000))";
        writer.execute_batch(sql).unwrap();
        (path, writer)
    }

    fn first_note(path: &Path) -> String {
        db::open_read_only(path)
            .unwrap()
            .query_row("SELECT text FROM notes", [], |row| row.get(0))
            .unwrap()
    }

    #[test]
    fn a_read_that_would_not_end_gives_way_to_a_writer_and_is_done_on_a_copy() {
        let dir = tempfile::tempdir().unwrap();
        let (path, writer) = store(dir.path());
        let mut writer = Some(writer);
        let note = std::thread::scope(|scope| {
            giving_way(&path, &Progress::default(), |file, progress| {
                let Some(writer) = writer.take() else {
                    return Ok((file != path, first_note(file)));
                };
                let reader = db::open_read_only(file)?;
                reader.execute_batch("BEGIN; SELECT * FROM sqlite_master")?;
                scope.spawn(move || {
                    writer.execute("UPDATE notes SET text = 'second' WHERE rowid = 1", [])
                });
                loop {
                    progress.check()?;
                    std::thread::yield_now();
                }
            })
        });
        assert_eq!(note.unwrap(), (true, "second".into()));
        assert_eq!(fs::list(dir.path()).unwrap(), [path]);
    }

    #[test]
    fn a_copy_lets_a_writer_pass_and_then_has_its_commit() {
        let dir = tempfile::tempdir().unwrap();
        let ((path, writer), copy) = (store(dir.path()), dir.path().join("copy"));
        let writer = std::sync::Mutex::new(Some(writer));
        // Once the first slice is copied, which has the row.
        let progress = Progress::new(move |_| {
            if let Some(writer) = writer.lock().unwrap().take() {
                writer
                    .execute_batch("BEGIN; UPDATE notes SET text = 'second' WHERE rowid = 1")
                    .unwrap();
                std::thread::spawn(move || writer.execute_batch("COMMIT"));
                std::thread::sleep(LOOK * 2);
            }
        });
        let hash = copy::consistent(&path, &copy, &progress).unwrap();
        assert_eq!(
            (first_note(&copy), hash),
            ("second".into(), copy::hash(&path, &progress).unwrap())
        );
    }
}
