//! A SQLite store that a program can embed.

mod background;
mod care;
mod condition;
mod file;
mod gate;
mod hooks;
mod inside;
mod line;
mod migrate;
mod open;
mod open_files;
mod options;
mod pending;
mod pool;
mod sync;
mod write_error;
mod writer;

use std::fmt;
use std::marker::PhantomData;
use std::panic::AssertUnwindSafe;
use std::path::Path;
use std::sync::Arc;

use rusqlite::{Connection, Transaction};
use statekeep_core::health::open::Access;
use statekeep_core::health::writer::Refusal;

use self::gate::Gate;
use self::hooks::Hooked;
use self::inside::Inside;
pub use self::migrate::{Migrated, Migrations};
use self::open::Link;
pub use self::open::{Application, Opened};
pub use self::options::StoreOptions;
pub use self::pending::Pending;
use self::pending::Unclaimed;
pub use self::write_error::WriteError;
use self::writer::Writer;
use crate::db::watch::Place;
use crate::dialect::Plain;
use crate::error::{At, Error, ErrorKind, Result};

/// For `prepare_cached`, on each connection. A few are our own.
const CACHED_STATEMENTS: usize = 64;

/// A handle on a SQLite file of any schema. Share it between threads by reference or in an `Arc`.
///
/// All the handles on one file in a process share one write connection and one capped pool of
/// read connections. Once any of them meets structural damage, or finds the file replaced, all of
/// them refuse to read and write.
///
/// Writes that wait at the same time share one commit, each in its own savepoint. None is answered
/// before that commit is durable, so a closure must not wait for the answer to an earlier write.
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
    path: Arc<Path>,
    // It is only ever read.
    dialect: AssertUnwindSafe<Hooked>,
    gate: Arc<Gate<Link, line::Job<Writer>>>,
    /// Reads in the background have their own, so as not to wait behind writes.
    reads: Arc<Gate<Link, background::Read>>,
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
        Self::start(path.as_ref(), Self::writing(options), options, None, set_up)
    }

    /// As [`Self::open_with`], and brings the schema up to date by `migrations`.
    ///
    /// If that fails or is killed, the store stays as it was. One that has had more steps than
    /// these is refused with [`ErrorKind::TooNew`].
    pub fn open_migrated(
        path: impl AsRef<Path>,
        options: &StoreOptions,
        migrations: &Migrations<'_>,
    ) -> Result<Self> {
        Self::start(path.as_ref(), Self::writing(options), options, Some(migrations), |_| Ok(()))
    }

    /// Opens a store that exists, even one whose indexes are broken, and changes no byte of it.
    pub fn open_read_only(path: impl AsRef<Path>) -> Result<Self> {
        Self::open_read_only_with(path, &StoreOptions::default())
    }

    /// As [`Self::open_read_only`], with options.
    pub fn open_read_only_with(path: impl AsRef<Path>, options: &StoreOptions) -> Result<Self> {
        Self::start(path.as_ref(), Access::Read, options, None, |_| Ok(()))
    }

    fn writing(options: &StoreOptions) -> Access {
        if options.heal { Access::WriteAndHeal } else { Access::Write }
    }

    fn start(
        path: &Path,
        access: Access,
        options: &StoreOptions,
        migrations: Option<&Migrations<'_>>,
        set_up: impl FnOnce(&Transaction<'_>) -> Result<()>,
    ) -> Result<Self> {
        let path = std::path::absolute(path).at(path)?;
        let dialect = Hooked(A::DIALECT, options.on_connect.clone());
        let (link, opened) =
            open::open::<A>(&path, access, &dialect, &options.progress, migrations, set_up)?;
        Ok(Self {
            application: PhantomData,
            path: path.into(),
            dialect: AssertUnwindSafe(dialect),
            reads: Gate::new(link.clone(), 0, Self::MOST_READERS, background::serve_reads),
            gate: Gate::new(link, options.queue, 1, background::serve_writes),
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

    /// As [`Self::read`], for a closure with an error type of its own.
    pub fn read_as<T, E: From<Error>>(
        &self,
        work: impl FnOnce(&Connection) -> Result<T, E>,
    ) -> Result<T, E> {
        self.read(|db| Ok(work(db)))?
    }

    /// Runs `work` as one transaction, which is committed and synced if it returns `Ok`, and
    /// rolled back if it fails or panics. It does not wait for the queue to empty.
    pub fn transaction<T>(&self, work: impl FnOnce(&Transaction<'_>) -> Result<T>) -> Result<T> {
        self.enter(|link| {
            self.require_writable().and_then(|()| Inside::refuse_within_a_write())?;
            link.file.line.write(|writer| writer.add(work))
        })
    }

    /// As [`Self::transaction`], for a closure with an error type of its own.
    pub fn transaction_as<T, E: From<Error>>(
        &self,
        work: impl FnOnce(&Transaction<'_>) -> Result<T, E>,
    ) -> Result<T, E> {
        const OWN: ErrorKind = ErrorKind::Cancelled;
        let mut own = None;
        let result = self.transaction(|db| {
            work(db).map_err(|error| {
                own = Some(error);
                Error::new(OWN, "the closure failed")
            })
        });
        // A read that failed under the closure outweighs what the closure made of it.
        result.map_err(|error| own.filter(|_| error.kind() == OWN).unwrap_or_else(|| error.into()))
    }

    /// As [`Self::transaction`], and gives the work back if it was refused before it began.
    pub fn write<T, F>(&self, work: F) -> Result<T, WriteError<F>>
    where
        F: FnOnce(&Transaction<'_>) -> Result<T>,
    {
        let mut work = Some(work);
        let written = self.transaction(|db| run_once(&mut work, db));
        written.map_err(|error| WriteError { error, work })
    }

    /// Lends the write connection with no transaction open: for `VACUUM`, a checkpoint, or a crate
    /// that begins its own. Other writes wait meanwhile.
    ///
    /// What `work` has committed stays, even if it then fails.
    pub fn outside_transaction<T>(
        &self,
        work: impl FnOnce(&mut Connection) -> Result<T>,
    ) -> Result<T> {
        self.enter(|link| {
            self.require_writable().and_then(|()| Inside::refuse_within_a_write())?;
            link.file.line.alone(|writer| {
                writer.lend(|db, watch| {
                    watch.begin(Place::Outside);
                    work(db)
                })
            })
        })
    }
}

impl<A> StoreFor<A> {
    /// Refuses further work, waits for what was accepted, and lets go of the file.
    ///
    /// It fails if a queued write did whose [`Pending`] was dropped. Dropping the handle closes it
    /// too, but has nobody to tell that. Inside a read or write, neither waits.
    pub fn close(&self) -> Result<()> {
        self.refuse_more();
        if !Inside::anything() {
            self.reads.wait();
            self.gate.wait();
        }
        self.unclaimed.take()
    }

    fn refuse_more(&self) {
        self.gate.close();
        self.reads.close();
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
