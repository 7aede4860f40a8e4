//! Remembering that a read failed, since SQLite may not pass that on.
//!
//! Its checks print a page that they could not read as a finding, FTS5 calls it corrupt, and with
//! `writable_schema` a schema that was read in part counts as whole. So the VFS notes
//! each failure here. A statement reads on the thread that runs it, so the notes are per thread.

use std::cell::Cell;

use crate::error::{Error, Result};

thread_local! {
    /// Whether a read has failed inside the innermost [`checked_reads`].
    static IN_SCOPE: Cell<bool> = const { Cell::new(false) };
    /// Whether one has failed that no error has yet been blamed on.
    static UNREPORTED: Cell<bool> = const { Cell::new(false) };
}

pub fn note() {
    IN_SCOPE.set(true);
    UNREPORTED.set(true);
}

/// Whether one has failed on this thread that no [`checked_reads`] has yet seen.
pub(crate) fn has_failed() -> bool {
    IN_SCOPE.get()
}

/// Whether a failed read may be behind the error that SQLite has just given.
pub(crate) fn take_failed_read() -> bool {
    UNREPORTED.take()
}

/// Runs `work`, and disbelieves its result if a read failed meanwhile on this thread.
pub fn checked_reads<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    let outer = IN_SCOPE.take();
    UNREPORTED.set(false);
    let result = work();
    if !IN_SCOPE.replace(outer) {
        return result;
    }
    UNREPORTED.set(false);
    let failure = Error::failed_read();
    let Err(source) = result else { return Err(failure) };
    Err(source.path().into_iter().fold(failure, Error::at).with_source(source))
}
