//! What all the handles on one file share: its connections, and what is known of it.

use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak};
use std::time::{Duration, Instant};

use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags, Transaction, TransactionBehavior, ffi};
use statekeep_core::health::Signal;
use statekeep_core::health::writer::Usability;

use super::pool::Pool;
use crate::db;
use crate::error::failed_reads::checked_reads;
use crate::error::{At, Error, ErrorKind, Result};
use crate::sys::owner::{FileId, file_id};
use crate::sys::{fs, paths};

const PATIENCE: Duration = Duration::from_secs(20);

pub(super) const MOST_READERS: usize = 8;

static OPEN_FILES: Mutex<Vec<(FileId, Weak<SharedFile>)>> = Mutex::new(Vec::new());

thread_local! {
    /// How many reads and writes this thread is inside, and whether one is a write.
    static INSIDE: Cell<(u32, bool)> = const { Cell::new((0, false)) };
}

/// Marks this thread as running a caller's closure, in which some waits would never end.
pub(super) struct Inside((u32, bool));

/// What a closure may do.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Work {
    Read,
    Write,
}

impl Inside {
    pub(super) fn enter(work: Work) -> Self {
        let (depth, writing) = INSIDE.get();
        Self(INSIDE.replace((depth + 1, writing || work == Work::Write)))
    }

    pub(super) fn anything() -> bool {
        INSIDE.get().0 > 0
    }

    pub(super) fn refuse_within_a_write() -> Result<()> {
        if INSIDE.get().1 {
            return Err(Error::new(ErrorKind::Refused, "a write cannot wait for another write")
                .with_hint("use the transaction that the outer write was given"));
        }
        Ok(())
    }
}

impl Drop for Inside {
    fn drop(&mut self) {
        INSIDE.set(self.0);
    }
}

pub(super) struct SharedFile {
    id: FileId,
    /// Resolved, since the sidecars are beside the file itself.
    path: PathBuf,
    wal: OnceLock<FileId>,
    usability: Mutex<Usability>,
    /// A probe has a connection of its own, so probes take turns.
    pub(super) probing: Mutex<()>,
    // Closed before the writer: only a connection that can write folds the WAL back in.
    readers: Pool<Connection>,
    writer: Mutex<Option<Connection>>,
}

/// A panic in a caller's closure rolls its transaction back, so a poisoned lock guards sound data.
pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl SharedFile {
    /// The one value for the file at `path`, however that is spelled.
    pub(super) fn at(path: &Path) -> Result<Arc<Self>> {
        let (id, path) = (file_id(path).at(path)?, paths::real_path(path));
        let mut files = lock(&OPEN_FILES);
        files.retain(|(_, file)| file.strong_count() > 0);
        let mut same = files.iter().filter(|(other, _)| *other == id);
        Ok(same.find_map(|(_, file)| file.upgrade()).unwrap_or_else(|| {
            let file = Arc::new(Self {
                id,
                path,
                wal: OnceLock::new(),
                usability: Mutex::default(),
                probing: Mutex::default(),
                readers: Pool::new(MOST_READERS),
                writer: Mutex::default(),
            });
            files.push((id, Arc::downgrade(&file)));
            file
        }))
    }

    /// Opens the write connection, unless another handle has.
    pub(super) fn connect_writer(&self) -> Result<()> {
        let mut writer = lock(&self.writer);
        if writer.is_none() {
            db::prepare_for_writing(&self.path)?;
            let db = db::connect(&self.path, OpenFlags::SQLITE_OPEN_READ_WRITE, "")?;
            db.busy_timeout(PATIENCE)?;
            db.execute_batch(db::FULL_SYNC)?;
            enter_wal_mode(&db)?;
            db.execute_batch("PRAGMA synchronous = EXTRA; PRAGMA foreign_keys = ON")?;
            db::copy::settle(&db)?;
            if let Some(wal) = fs::if_present(file_id(&fs::suffixed(&self.path, "-wal")))? {
                self.wal.get_or_init(|| wal);
            }
            *writer = Some(db);
        }
        Ok(())
    }

    /// Runs `work` in one read transaction. `lenient` overlooks broken entries in the schema.
    pub(super) fn read<T>(
        &self,
        lenient: bool,
        work: impl FnOnce(&Connection) -> Result<T>,
    ) -> Result<T> {
        let mut loan = (self.readers.lend(PATIENCE))
            .ok_or_else(|| Error::new(ErrorKind::Busy, "all of its read connections are in use"))?;
        self.usable()?;
        let db = loan.get_or_open(|| db::open_read_only(&self.path))?;
        if lenient {
            db.execute_batch("PRAGMA writable_schema = ON")?;
        }
        let transaction = self.noting_damage(db.transaction().map_err(Error::from))?;
        let result = self.run(&transaction, Work::Read, || work(&transaction));
        self.usable().and(result)
    }

    /// Runs `work` in one write transaction, and commits it if it succeeds.
    pub(super) fn write<T>(&self, work: impl FnOnce(&Transaction<'_>) -> Result<T>) -> Result<T> {
        Inside::refuse_within_a_write()?;
        let mut writer = lock(&self.writer);
        self.usable()?;
        let db = writer.as_mut().ok_or_else(super::read_only)?;
        let begun = db.transaction_with_behavior(TransactionBehavior::Immediate);
        let transaction = self.noting_damage(begun.map_err(Error::from))?;
        let value = self.run(&transaction, Work::Write, || work(&transaction))?;
        self.usable()?;
        self.noting_damage(transaction.commit().map_err(Error::from))?;
        // A commit into a file that has just gone is no commit.
        self.usable().map(|()| value)
    }

    /// Fails if the file is known to be damaged, or is not at its path any more.
    pub(super) fn usable(&self) -> Result<()> {
        let is_at = |path: &Path, id: &FileId| {
            Ok::<_, Error>(fs::if_present(file_id(path))?.as_ref() == Some(id))
        };
        let wal_is_there = (self.wal.get())
            .map_or(Ok(true), |wal| is_at(&fs::suffixed(&self.path, "-wal"), wal))?;
        let seen = match wal_is_there && is_at(&self.path, &self.id)? {
            false => Usability::Displaced,
            true if fs::size(&self.path)? == 0 => Usability::Damaged,
            true => Usability::Usable,
        };
        let mut usability = lock(&self.usability);
        *usability = seen.max(*usability);
        match *usability {
            Usability::Usable => Ok(()),
            Usability::Displaced => {
                Err(Error::new(ErrorKind::Refused, "it was replaced or removed while it was open")
                    .with_hint("close every handle on it, then open it again"))
            }
            Usability::Damaged => Err(Error::new(
                ErrorKind::Corrupt,
                "the store is corrupt, so it is closed to reads and writes",
            )),
        }
    }

    /// Notes damage that `result` shows, for every handle.
    pub(super) fn noting_damage<T>(&self, result: Result<T>) -> Result<T> {
        result.inspect_err(|error| error.signal().into_iter().for_each(|it| self.note(it)))
    }

    pub(super) fn note(&self, signal: Signal) {
        let mut usability = lock(&self.usability);
        *usability = usability.after(signal);
    }

    fn run<T>(&self, db: &Connection, kind: Work, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let _inside = Inside::enter(kind);
        let mut last_code = ffi::SQLITE_OK;
        let result = checked_reads(|| {
            let result = work();
            // SAFETY: the connection is open, and only this thread is using it.
            last_code = unsafe { ffi::sqlite3_extended_errcode(db.handle()) };
            Ok(result)
        });
        let result = result.inspect_err(|_| {
            // It may have read only a part of the schema.
            let _ = db.execute_batch("PRAGMA writable_schema = RESET");
        })?;
        // The closure may have turned the failure of its last statement into "not found".
        self.note(Signal::from_sqlite(last_code));
        self.noting_damage(result)
    }
}

impl Drop for SharedFile {
    fn drop(&mut self) {
        // Closing must not write to a damaged file, nor remove a WAL that is now another's.
        if let (Err(_), Some(db)) = (self.usable(), &*lock(&self.writer)) {
            let _ = db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true);
        }
    }
}

/// SQLite does not always wait for the lock that this takes.
fn enter_wal_mode(db: &Connection) -> Result<()> {
    let started = Instant::now();
    loop {
        match db::set_journal_mode(db, "WAL") {
            Err(error) if error.kind() == ErrorKind::Busy && started.elapsed() < PATIENCE => {
                std::thread::sleep(Duration::from_millis(5));
            }
            other => return other,
        }
    }
}
