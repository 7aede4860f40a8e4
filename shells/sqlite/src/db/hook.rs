//! What a program does to each connection before its schema can be used.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use rusqlite::{Connection, ffi};
use statekeep_core::health::Signal;

use super::watch::{Place, Watch};
use crate::error::{Error, ErrorKind, Result};

pub(crate) type Hook = dyn Fn(&mut Connection) -> Result<()> + Send + Sync;

/// Registers a program's functions and collations, and sets its pragmas, on a connection.
///
/// It runs on each connection that runs SQL on a store: to write, read, check, heal, repair,
/// compact, compare or rekey. Most of them cannot write, so it must not. Pragmas that shape the
/// file or its commits, such as `page_size` and `synchronous`, count only on the write connection.
///
/// Give it to a store in [`StoreOptions`](crate::StoreOptions). Anywhere else, it is a
/// [`Dialect`](crate::Dialect).
#[derive(Clone)]
pub struct OnConnect(pub(crate) Arc<Hook>);

impl OnConnect {
    /// Runs `hook` on each connection.
    pub fn new(hook: impl Fn(&mut Connection) -> Result<()> + Send + Sync + 'static) -> Self {
        Self(Arc::new(hook))
    }

    /// Runs it on a connection that is not a store's write connection, and is in no transaction.
    pub(crate) fn run_aside(&self, db: &mut Connection, watch: &Watch) -> Result<()> {
        let file = db.path().filter(|path| !path.is_empty()).map(Path::new);
        let is_wal = !file.map_or(Ok(false), super::has_rollback_journal)?;
        // Many pragmas read the schema, and a broken one is for the check to find.
        db.execute_batch("PRAGMA writable_schema = ON")?;
        watch.begin(Place::Aside { is_wal });
        let result = watch.end(self.0(db));
        db.execute_batch("PRAGMA writable_schema = RESET")?;
        result.map_err(blame_hook)
    }
}

/// A mistake of the hook's must not be taken for a sign of what is wrong with the file.
fn blame_hook(error: Error) -> Error {
    let is_about_file = error.signal().is_some_and(|signal| signal != Signal::Rejected);
    if is_about_file && error.sqlite_code() != Some(ffi::SQLITE_READONLY) {
        return error;
    }
    Error::new(ErrorKind::Refused, format!("the connection hook failed: {error}"))
        .with_hint("mend the hook; it also runs on connections that cannot write")
        .with_source(error)
}

impl fmt::Debug for OnConnect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OnConnect").finish_non_exhaustive()
    }
}
