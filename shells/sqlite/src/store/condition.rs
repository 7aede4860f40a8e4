//! What is known of an open file: whether it is sound, and still at its path.

use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};

use rusqlite::{Connection, ffi};
use statekeep_core::health::Signal;
use statekeep_core::health::writer::Usability;

use super::inside::{Inside, Work};
use super::sync::lock;
use crate::error::failed_reads::checked_reads;
use crate::error::{Error, ErrorKind, Result};
use crate::sys::fs;
use crate::sys::owner::{FileId, file_id, id_and_size};

pub(super) struct Condition {
    id: FileId,
    /// Resolved, since the sidecars are beside the file itself.
    path: PathBuf,
    wal: OnceLock<(PathBuf, FileId)>,
    usability: Mutex<Usability>,
}

impl Condition {
    pub(super) fn new(id: FileId, path: PathBuf) -> Self {
        Self { id, path, wal: OnceLock::new(), usability: Mutex::default() }
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    /// From now on, the WAL that is there must stay.
    pub(super) fn expect_wal(&self) -> Result<()> {
        let wal = fs::suffixed(&self.path, "-wal");
        if let Some(id) = fs::if_present(file_id(&wal))? {
            self.wal.get_or_init(|| (wal, id));
        }
        Ok(())
    }

    /// Fails if the file is known to be damaged, or it or its WAL is not at its path any more.
    pub(super) fn look(&self) -> Result<()> {
        if let Some((wal, id)) = self.wal.get()
            && fs::if_present(id_and_size(wal))?.is_none_or(|(found, _)| found != *id)
        {
            self.worsen(Usability::Displaced);
        }
        match fs::if_present(id_and_size(&self.path))? {
            Some((id, 0)) if id == self.id => self.worsen(Usability::Damaged),
            Some((id, _)) if id == self.id => {}
            _ => self.worsen(Usability::Displaced),
        }
        self.recall()
    }

    /// As [`Self::look`], by what has been seen already.
    pub(super) fn recall(&self) -> Result<()> {
        match *lock(&self.usability) {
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

    fn worsen(&self, seen: Usability) {
        let mut usability = lock(&self.usability);
        *usability = seen.max(*usability);
    }

    /// Notes damage that `result` shows, for every handle.
    pub(super) fn noting_damage<T>(&self, result: Result<T, impl Into<Error>>) -> Result<T> {
        let result = result.map_err(Into::into);
        result.inspect_err(|error| error.signal().into_iter().for_each(|it| self.note(it)))
    }

    pub(super) fn note(&self, signal: Signal) {
        self.worsen(Usability::Usable.after(signal));
    }

    /// Runs a caller's closure, and notes the damage that it meets.
    pub(super) fn run<D: Deref<Target = Connection>, T>(
        &self,
        mut db: D,
        kind: Work,
        work: impl FnOnce(&mut D) -> Result<T>,
    ) -> Result<T> {
        let _inside = Inside::enter(kind);
        let mut last_code = ffi::SQLITE_OK;
        let result = checked_reads(|| {
            let result = work(&mut db);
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
