//! Ways of opening SQLite files that harm neither them nor their other users.

pub mod copy;
pub(crate) mod hook;
mod image;
mod long_path;
mod orphans;
pub mod patience;
mod raw;
mod schema;
mod sharing;
pub(crate) mod stand_ins;
pub mod stranded;
mod vfs;
pub(crate) mod watch;

use std::fmt::Write;
use std::path::Path;
use std::time::Duration;

use rusqlite::config::DbConfig;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, OpenFlags, Row};
use statekeep_core::Holders;

use crate::error::failed_reads::{checked_reads, take_failed_read};
use crate::error::{At, Error, ErrorKind, Result};
use crate::sys::paths::{SIDECARS, real_path};
use crate::sys::{fs, holders};
pub use image::{Image, ImagePages};
pub(crate) use orphans::Orphans;
pub use patience::within_patience;
pub use raw::RawFile;
pub use schema::{columns, has_table, schema, schema_version};
pub(crate) use schema::{declare, exchange_pages};
pub use sharing::{giving_way, has_rollback_journal, on_a_copy};

/// An older SQLite passes over the search indexes when it checks a file.
const OLDEST_SQLITE: i32 = 3_045_003;

const READ_PATIENCE: Duration = Duration::from_secs(2);
const WRITE_PATIENCE: Duration = Duration::from_secs(5);

/// On macOS a plain sync leaves the data in the drive's cache. Elsewhere these do nothing.
pub(crate) const FULL_SYNC: &str = "PRAGMA fullfsync = ON; PRAGMA checkpoint_fullfsync = ON";

/// Opens a store that may be in use, so that no byte of it or its WAL changes.
pub fn open_read_only(path: &Path) -> Result<Connection> {
    refuse_zero_length(path)?;
    let db = connect(path, OpenFlags::SQLITE_OPEN_READ_ONLY, "")?;
    db.busy_timeout(READ_PATIENCE).at(path)?;
    // A reader of a WAL store must make sidecars, which it cannot on a read-only mount. With none
    // there, nobody is writing and the file alone is the whole store.
    let first_read = db.query_row("PRAGMA schema_version", [], |_| Ok(()));
    if take_failed_read() {
        return Err(Error::failed_read().at(path));
    }
    let unwritable = [rusqlite::ErrorCode::ReadOnly, rusqlite::ErrorCode::CannotOpen];
    match first_read.as_ref().err().and_then(|error| error.sqlite_error_code()) {
        Some(code) if unwritable.contains(&code) && !has_log(path)? => open_immutable(path),
        Some(rusqlite::ErrorCode::DatabaseBusy) => first_read.map(|()| db).at(path),
        _ => Ok(db),
    }
}

/// Opens a file that nobody writes, such as a snapshot's. It ignores any WAL, and makes none.
pub(crate) fn open_immutable(path: &Path) -> Result<Connection> {
    connect(path, OpenFlags::SQLITE_OPEN_READ_ONLY, "?immutable=1")
}

/// Opens a file that we did not make: as immutable if it stands alone, so as to leave no sidecars.
pub fn open_source(path: &Path) -> Result<Connection> {
    refuse_zero_length(path)?;
    if has_log(path)? { open_read_only(path) } else { open_immutable(path) }
}

/// Opens an existing store for writing. Foreign keys are off: we move rows, and must not cascade.
pub fn open_read_write(path: &Path) -> Result<Connection> {
    refuse_zero_length(path)?;
    prepare_for_writing(path)?;
    let shared = has_log(path)? && holders::of_store(path).holders() != Holders::None;
    let db = connect(path, OpenFlags::SQLITE_OPEN_READ_WRITE, "")?;
    db.busy_timeout(WRITE_PATIENCE).at(path)?;
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_FKEY, false).at(path)?;
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true).at(path)?;
    // In rollback mode a commit is the removal of the journal, which only EXTRA makes durable.
    // That pragma reads the schema, which may be broken.
    let durable =
        "PRAGMA writable_schema = ON; PRAGMA synchronous = EXTRA; PRAGMA writable_schema = RESET";
    checked_reads(|| Ok(db.execute_batch(durable)?)).at(path)?;
    db.execute_batch(FULL_SYNC).at(path)?;
    // A holder that has lost its locks would make us think ourselves last, and delete its WAL.
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, shared).at(path)?;
    Ok(db)
}

/// Makes sure that a connection which can write to the store destroys nothing by being there.
pub(crate) fn prepare_for_writing(path: &Path) -> Result<()> {
    refuse_odd_files(path)?;
    holders::refuse_displaced(path)?;
    stranded::keep(path)
}

/// Opens a file that only we know of. Closing it folds any WAL back in.
pub fn open_private(path: &Path) -> Result<Connection> {
    let db = connect(path, OpenFlags::SQLITE_OPEN_READ_WRITE, "")?;
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_FKEY, false).at(path)?;
    db.execute_batch(FULL_SYNC).at(path)?;
    Ok(db)
}

/// An empty database in memory, to which files can be attached.
pub fn open_in_memory() -> Result<Connection> {
    Ok(Connection::open_in_memory_with_flags_and_vfs(OpenFlags::default(), vfs::name())?)
}

/// Makes a new database that is private and owned like its folder.
pub fn create(path: &Path) -> Result<Connection> {
    drop(fs::create_file(path)?);
    open_private(path)
}

/// Changes the journal mode. The change is committed, and can fail, after the pragma's one row.
pub fn set_journal_mode(db: &Connection, mode: &str) -> Result<()> {
    let mut pragma = db.prepare(&format!("PRAGMA journal_mode = {mode}"))?;
    let mut rows = pragma.query([])?;
    while rows.next()?.is_some() {}
    Ok(())
}

/// Whether the file begins as a database does. It may be in use.
pub fn has_header(path: &Path) -> Result<bool> {
    let mut opening = [0; 16];
    RawFile::open(path)?.read_at(0, &mut opening)?;
    Ok(opening == *b"SQLite format 3\0")
}

/// Whether a WAL or a rollback journal lies beside the store.
pub fn has_log(path: &Path) -> Result<bool> {
    refuse_odd_files(path)?;
    let path = real_path(path);
    Ok(fs::exists(&fs::suffixed(&path, "-wal"))? || fs::exists(&fs::suffixed(&path, "-journal"))?)
}

/// Fails if the store or a sidecar is there and is no regular file. Opening a pipe would never end.
pub(crate) fn refuse_odd_files(store: &Path) -> Result<()> {
    let real = real_path(store);
    refuse_odd_file(store)?;
    SIDECARS.iter().try_for_each(|suffix| refuse_odd_file(&fs::suffixed(&real, suffix)))
}

fn refuse_odd_file(path: &Path) -> Result<()> {
    if fs::metadata(path)?.is_some_and(|found| !found.is_file()) {
        return Err(Error::new(ErrorKind::Invalid, "it is not a regular file")
            .with_hint("move it out of the way, then try again")
            .at(path));
    }
    Ok(())
}

/// Beside a file of no bytes even a read-only open deletes the WAL, which may be all that is left.
fn refuse_zero_length(path: &Path) -> Result<()> {
    refuse_odd_files(path)?;
    // SQLite counts a file of one byte as empty too.
    if path.metadata().at(path)?.len() <= 1 {
        return Err(Error::new(ErrorKind::Corrupt, "the file is empty").at(path));
    }
    Ok(())
}

/// Connects without reading a page.
pub fn connect(path: &Path, flags: OpenFlags, query: &str) -> Result<Connection> {
    if rusqlite::version_number() < OLDEST_SQLITE {
        let message = format!("this needs SQLite 3.45.3 or later, and has {}", rusqlite::version());
        return Err(
            Error::new(ErrorKind::Refused, message).with_hint("build with the feature `bundled`")
        );
    }
    refuse_odd_file(path)?;
    let flags = flags | OpenFlags::SQLITE_OPEN_URI | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    Connection::open_with_flags_and_vfs(uri(path)? + query, flags, vfs::name()).map_err(|error| {
        let can_shorten = cfg!(any(target_os = "linux", target_os = "android", windows));
        if !can_shorten && real_path(path).as_os_str().len() > long_path::LONGEST {
            let message = format!("SQLite opens no path of over {} bytes", long_path::LONGEST);
            let error = Error::new(ErrorKind::Invalid, message);
            return error.with_hint("move it to a shorter path").at(path);
        }
        // SQLite says only "cannot open". If that is true of us too, the system says why; if the
        // system lets us in, the descriptor must stay open, or our other connections lose their locks.
        match std::fs::File::open(path) {
            Err(cause) => Error::from(cause).at(path),
            Ok(file) => {
                if cfg!(unix) {
                    std::mem::forget(file);
                }
                Error::from(error).at(path)
            }
        }
    })
}

/// A `file:` URI in which no character of the path has a meaning of its own.
pub fn uri(path: &Path) -> Result<String> {
    let absolute = std::path::absolute(path).at(path)?;
    let mut uri = String::from("file:");
    for &byte in absolute.as_os_str().as_encoded_bytes() {
        if byte.is_ascii_alphanumeric() || b"._-".contains(&byte) {
            uri.push(byte.into());
        } else {
            let _ = write!(uri, "%{byte:02X}");
        }
    }
    Ok(uri)
}

/// A column as text, whatever bytes it holds; `None` for NULL.
pub fn lossy_text(row: &Row<'_>, index: usize) -> rusqlite::Result<Option<String>> {
    Ok(match row.get_ref(index)? {
        ValueRef::Null => None,
        ValueRef::Integer(number) => Some(number.to_string()),
        ValueRef::Real(number) => Some(number.to_string()),
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => {
            Some(String::from_utf8_lossy(bytes).into())
        }
    })
}
