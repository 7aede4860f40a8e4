//! A SQLite store that a program can embed.

mod file;
mod gate;
mod open;
mod pending;
mod pool;
mod sync;

use std::fmt;
use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rusqlite::{Connection, Transaction};
use statekeep_core::health::open::Access;
use statekeep_core::health::writer::Refusal;

use self::file::Inside;
use self::gate::Gate;
use self::open::Link;
pub use self::open::{Application, Opened};
use self::pending::Unclaimed;
pub use self::pending::{Pending, WriteError};
use crate::dialect::Plain;
use crate::error::{At, Error, ErrorKind, Result};
use crate::progress::Progress;
use crate::search::{self, RebuiltIndex};

/// How to open a [`Store`] for writing.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StoreOptions {
    /// Whether a search index that fails its probe is rebuilt at open, which is the default, or
    /// left for [`StoreFor::heal`].
    pub heal: bool,
    /// How many queued writes may wait. The default is 1,024.
    pub queue: usize,
    /// Watches, and can cancel, healing and the waits for locks.
    pub progress: Progress,
}

impl Default for StoreOptions {
    fn default() -> Self {
        Self { heal: true, queue: 1024, progress: Progress::default() }
    }
}

/// A handle on a SQLite file of any schema. Share it between threads by reference or in an `Arc`.
///
/// All the handles on one file in a process share one write connection and one capped pool of
/// read connections. Once any of them meets structural damage, or finds the file replaced, all of
/// them refuse to read and write.
///
/// Never open the file in the same process by other means, such as `File::open` or a second copy
/// of SQLite: on Unix, closing that descriptor drops the store's locks.
///
/// ```
/// use statekeep_sqlite::Store;
///
/// # let dir = tempfile::tempdir()?;
/// let store = Store::open(dir.path().join("notes.db"), |db| {
///     Ok(db.execute_batch("CREATE TABLE IF NOT EXISTS notes(text)")?)
/// })?;
/// store.write(|db| Ok(db.execute("INSERT INTO notes VALUES ('now')", [])?))?;
/// store.queue(|db| Ok(db.execute("INSERT INTO notes VALUES ('soon')", [])?))?.wait()?;
///
/// let count: i64 =
///     store.read(|db| Ok(db.query_row("SELECT count(*) FROM notes", [], |row| row.get(0))?))?;
/// assert_eq!(count, 2);
/// store.close()?;
/// # Ok::<(), statekeep_sqlite::Error>(())
/// ```
///
/// The write connection is lent only under its lock, and cannot be taken away:
///
/// ```compile_fail
/// fn leak(store: &statekeep_sqlite::Store) {
///     let _ = store.write(|db| Ok(db));
/// }
/// ```
pub struct StoreFor<A> {
    application: PhantomData<fn() -> A>,
    path: PathBuf,
    gate: Arc<Gate<Link>>,
    is_writable: bool,
    opened: Opened,
    unclaimed: Unclaimed,
}

/// A store of an application of which nothing is known.
pub type Store = StoreFor<Plain>;

impl<A: Application> StoreFor<A> {
    /// The most read connections that a process has on one file. Further readers wait their turn.
    pub const MOST_READERS: usize = file::MOST_READERS;

    /// Opens or makes the store at `path`, in WAL mode, and commits `set_up`.
    ///
    /// `set_up` runs at every open, so it must leave a schema that is already there as it is.
    /// [`Self::opened`] says whether anything was set aside or healed. On damage this fails
    /// with [`ErrorKind::Corrupt`].
    pub fn open(
        path: impl AsRef<Path>,
        set_up: impl FnOnce(&Transaction<'_>) -> Result<()>,
    ) -> Result<Self> {
        Self::open_with(path, &StoreOptions::default(), set_up)
    }

    /// As [`Self::open`], with options.
    pub fn open_with(
        path: impl AsRef<Path>,
        options: &StoreOptions,
        set_up: impl FnOnce(&Transaction<'_>) -> Result<()>,
    ) -> Result<Self> {
        let access = if options.heal { Access::WriteAndHeal } else { Access::Write };
        Self::start(path.as_ref(), access, options, set_up)
    }

    /// Opens a store that exists, even one whose indexes are broken, and changes no byte of it.
    pub fn open_read_only(path: impl AsRef<Path>) -> Result<Self> {
        Self::start(path.as_ref(), Access::Read, &StoreOptions::default(), |_| Ok(()))
    }

    fn start(
        path: &Path,
        access: Access,
        options: &StoreOptions,
        set_up: impl FnOnce(&Transaction<'_>) -> Result<()>,
    ) -> Result<Self> {
        let path = std::path::absolute(path).at(path)?;
        let (link, opened) = open::open::<A>(&path, access, &options.progress, set_up)?;
        Ok(Self {
            application: PhantomData,
            path,
            gate: Gate::new(link, options.queue),
            is_writable: access != Access::Read,
            opened,
            unclaimed: Unclaimed::default(),
        })
    }

    /// What was found and done when this handle was opened.
    pub fn opened(&self) -> &Opened {
        &self.opened
    }

    /// Runs `work` in one read transaction, on a connection that cannot write.
    pub fn read<T>(&self, work: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        self.enter(|link| link.file.read(link.lenient, work))
    }

    /// Runs `work` in one transaction, which is committed and synced if it returns `Ok`, and
    /// rolled back if it fails or panics. It does not wait for queued writes.
    pub fn write<T, F>(&self, work: F) -> Result<T, WriteError<F>>
    where
        F: FnOnce(&Transaction<'_>) -> Result<T>,
    {
        let mut work = Some(work);
        let written = self.enter(|link| {
            self.require_writable()?;
            link.file.write(|db| run_once(&mut work, db))
        });
        written.map_err(|error| WriteError { error, work })
    }

    /// As [`Self::write`], in the background and in order.
    ///
    /// It never waits: a full queue gives the work back with [`ErrorKind::Busy`].
    pub fn queue<T, F>(&self, work: F) -> Result<Pending<T>, WriteError<F>>
    where
        T: Send + 'static,
        F: FnOnce(&Transaction<'_>) -> Result<T> + Send + 'static,
    {
        let mut work = Some(work);
        let (deliver, pending) = self.unclaimed.channel();
        let make = || -> gate::Job<Link> {
            let (mut work, path) = (work.take(), self.path.clone());
            Box::new(move |link| {
                // The work may own the last reference to this handle, whose drop must not wait.
                let _inside = Inside::enter(file::Work::Read);
                let write = AssertUnwindSafe(move || link.file.write(|db| run_once(&mut work, db)));
                deliver(catch_unwind(write).unwrap_or_else(|_| Err(pending::panicked())).at(&path));
            })
        };
        let queued = self
            .enter(|link| self.require_writable().and_then(|()| link.file.usable()))
            .and_then(|()| self.gate.enqueue(make).map_err(refused).at(&self.path));
        queued.map(|()| pending).map_err(|error| WriteError { error, work })
    }

    /// Rebuilds the search indexes that fail their probe now, while reads and writes go on.
    pub fn heal(&self, progress: &Progress) -> Result<Vec<RebuiltIndex>> {
        self.enter(|link| {
            self.require_writable().and_then(|()| link.file.usable())?;
            let health = open::probe(&self.path, A::DIALECT, progress)?;
            match (health.verdict.is_fit(), health.stale_search.as_slice()) {
                (false, _) => Err(health.refusal()),
                (true, []) => Ok(Vec::new()),
                (true, broken) => {
                    search::rebuild_store(&self.path, Some(broken), A::DIALECT, progress)
                }
            }
        })
    }
}

impl<A> StoreFor<A> {
    /// Refuses further work, waits for what was accepted, and lets go of the file.
    ///
    /// It fails if a queued write did whose [`Pending`] was dropped. Dropping the handle closes it
    /// too, but has nobody to tell that. Inside a read or write, neither waits.
    pub fn close(&self) -> Result<()> {
        self.gate.close();
        if !Inside::anything() {
            self.gate.wait();
        }
        self.unclaimed.take()
    }

    fn enter<T>(&self, work: impl FnOnce(&Link) -> Result<T>) -> Result<T> {
        self.gate.enter(work).map_err(refused).flatten().at(&self.path)
    }

    fn require_writable(&self) -> Result<()> {
        if self.is_writable { Ok(()) } else { Err(read_only()) }
    }
}

impl<A> Drop for StoreFor<A> {
    fn drop(&mut self) {
        let _ = self.close();
    }
}

impl<A> fmt::Debug for StoreFor<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Store").field("path", &self.path).finish_non_exhaustive()
    }
}

/// Takes the work only once its transaction has begun, so that until then it can be given back.
fn run_once<T>(
    work: &mut Option<impl FnOnce(&Transaction<'_>) -> Result<T>>,
    db: &Transaction<'_>,
) -> Result<T> {
    work.take().ok_or_else(|| Error::new(ErrorKind::Refused, "the write has run already"))?(db)
}

fn refused(refusal: Refusal) -> Error {
    match refusal {
        Refusal::Closed => Error::new(ErrorKind::Refused, "this handle on it is closed")
            .with_hint("open the store again"),
        Refusal::Full => Error::new(ErrorKind::Busy, "its queue of writes is full")
            .with_hint("wait for an earlier write, or write without the queue"),
    }
}

fn read_only() -> Error {
    Error::new(ErrorKind::Refused, "it was opened read-only")
        .with_hint("open it with `Store::open`")
}
