//! Reading a store's bytes without costing this process its locks.
//!
//! On POSIX, closing any descriptor of a file drops all of the process's locks on it. SQLite knows
//! this and puts off closing its own descriptors until no connection has a lock, so we borrow one.

use std::ffi::c_int;
use std::path::{Path, PathBuf};
use std::ptr;
use std::time::{Duration, Instant};

use rusqlite::{Connection, OpenFlags, ffi};

use crate::error::{At, Error, Result};

/// SQLite's file layer is written for reads of at most one page.
const LARGEST_READ: usize = 65_536;

/// A file open for raw reads. It takes no lock and never touches the WAL.
#[derive(Debug)]
pub struct RawFile {
    /// Never runs a statement; it is only the owner of the descriptor.
    db: Connection,
    path: PathBuf,
}

impl RawFile {
    pub fn open(path: &Path) -> Result<Self> {
        Ok(Self {
            db: super::connect(path, OpenFlags::SQLITE_OPEN_READ_ONLY, "")?,
            path: path.into(),
        })
    }

    pub(super) fn reopen(&self) -> Result<Self> {
        Self::open(&self.path)
    }

    pub fn size(&self) -> Result<u64> {
        // SQLite reports a file of one byte as empty, so ask the system.
        Ok(self.path.metadata().at(&self.path)?.len())
    }

    /// Whether a writer has begun, in rollback-journal mode, and so needs every reader to end.
    pub(crate) fn has_writer(&self) -> Result<bool> {
        let (file, methods) = self.file()?;
        let mut is_locked = 0;
        // SAFETY: `file` is valid as [`Self::file`] says, and the method writes one integer.
        match methods.xCheckReservedLock.map(|check| unsafe { check(file, &raw mut is_locked) }) {
            Some(ffi::SQLITE_OK) => Ok(is_locked != 0),
            code => Err(self.error(code.unwrap_or(ffi::SQLITE_IOERR))),
        }
    }

    /// Waits a moment for such a writer to finish.
    pub(crate) fn let_writer_pass(&self) -> Result<()> {
        let started = Instant::now();
        while self.has_writer()? && started.elapsed() < Duration::from_secs(2) {
            std::thread::sleep(Duration::from_millis(5));
        }
        Ok(())
    }

    /// SQLite's file and its methods, which stay valid until the connection closes.
    fn file(&self) -> Result<(*mut ffi::sqlite3_file, &ffi::sqlite3_io_methods)> {
        let mut file: *mut ffi::sqlite3_file = ptr::null_mut();
        // SAFETY: the connection is open, and this opcode writes one `sqlite3_file` pointer. Null
        // is checked before each dereference.
        let methods = unsafe {
            let (op, out) = (ffi::SQLITE_FCNTL_FILE_POINTER, (&raw mut file).cast());
            ffi::sqlite3_file_control(self.db.handle(), c"main".as_ptr(), op, out);
            file.as_ref().and_then(|file| file.pMethods.as_ref())
        };
        Ok((file, methods.ok_or_else(|| self.error(ffi::SQLITE_CANTOPEN))?))
    }

    /// Fills `buffer` from `offset`. What lies past the end of the file reads as zeros.
    pub fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        let (file, methods) = self.file()?;
        let read = methods.xRead.ok_or_else(|| self.error(ffi::SQLITE_CANTOPEN))?;
        for (chunk, at) in buffer.chunks_mut(LARGEST_READ).zip((offset..).step_by(LARGEST_READ)) {
            let at = i64::try_from(at).map_err(|_| self.error(ffi::SQLITE_IOERR_SEEK))?;
            // SAFETY: `file` is valid as above, and `chunk` is writable for the length given.
            let code = unsafe { read(file, chunk.as_mut_ptr().cast(), chunk.len() as c_int, at) };
            if code != ffi::SQLITE_OK && code != ffi::SQLITE_IOERR_SHORT_READ {
                return Err(self.error(code));
            }
        }
        Ok(())
    }

    fn error(&self, code: c_int) -> Error {
        Error::from(rusqlite::Error::SqliteFailure(ffi::Error::new(code), None)).at(&self.path)
    }
}
