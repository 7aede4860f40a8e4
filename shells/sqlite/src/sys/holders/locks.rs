//! Asking the system who has locked a store. It answers for processes that `/proc` does not show,
//! such as those of another container.

use std::fs::Metadata;
use std::os::fd::{BorrowedFd, RawFd};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rusqlite::{Connection, ErrorCode, OpenFlags};
use rustix::process::{Flock, FlockOffsetType, FlockType, fcntl_getlk};

/// The bytes that SQLite locks. In WAL mode a connection keeps some for as long as it is open.
const LOCKED_BYTES: (u64, u64) = (1 << 30, 512);

/// Whether another process has a lock on the store. It fails if the disk does.
pub(super) fn is_locked(store: &Path) -> rusqlite::Result<bool> {
    let Some(wanted) = store.metadata().ok().filter(|found| found.is_file() && found.len() > 0)
    else {
        return Ok(false);
    };
    // A descriptor of our own would cost this process its locks when it was closed, so SQLite's is used.
    match Connection::open_with_flags(store, OpenFlags::SQLITE_OPEN_READ_ONLY) {
        Ok(_open) => Ok(ask(&wanted) == Some(true)),
        Err(error) if error.sqlite_error_code() == Some(ErrorCode::CannotOpen) => Ok(false),
        Err(error) => Err(error),
    }
}

fn ask(wanted: &Metadata) -> Option<bool> {
    let is_store = |link: &Path| {
        link.metadata().is_ok_and(|it| (it.dev(), it.ino()) == (wanted.dev(), wanted.ino()))
    };
    let mut links = std::fs::read_dir("/proc/self/fd").ok()?.flatten().map(|entry| entry.path());
    let number: RawFd = links.find(|link| is_store(link))?.file_name()?.to_str()?.parse().ok()?;
    let (start, length) = LOCKED_BYTES;
    let wish = Flock {
        start,
        length,
        pid: None,
        typ: FlockType::WriteLock,
        offset_type: FlockOffsetType::Set,
    };
    // SAFETY: the number is not -1, and the call only asks. If another thread has closed that
    // descriptor meanwhile, it fails or answers for another file, and changes nothing.
    let held = fcntl_getlk(unsafe { BorrowedFd::borrow_raw(number) }, &wish).ok()?;
    Some(held.is_some())
}
