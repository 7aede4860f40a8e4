//! Opening a store on the real disk. [`Open`] decides; this performs.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rusqlite::{OpenFlags, Transaction};
use statekeep_core::World;
use statekeep_core::health::open::{Access, Effect, Locks, Open, Outcome, Reply};
use statekeep_core::health::{Damage, Signal, Verdict};

use super::file::SharedFile;
use super::hooks::Hooked;
use super::inside::Inside;
use super::line::Gathers;
use super::migrate::{Migrated, Migrations};
use super::sync::lock;
use crate::check::{self, Depth, Health, Sharing};
use crate::db;
use crate::dialect::{Dialect, Plain};
use crate::error::{At, Error, ErrorKind, LastError, Result};
use crate::journal::Journal;
use crate::progress::Progress;
use crate::repair::{self, recovery};
use crate::replace::{self, Tools};
use crate::search::{self, RebuiltIndex};
use crate::snapshot::Snapshots;
use crate::sys::lock::FileLock;
use crate::sys::{fs, owner, paths};
use crate::traced::run;

/// Long, since many openers may be in line.
const LOCK_PATIENCE: Duration = Duration::from_secs(20);

/// What a [`StoreFor`](super::StoreFor) needs to know of the program whose file it opens.
pub trait Application {
    /// What its files should hold.
    const DIALECT: &'static dyn Dialect;

    /// Makes the folder that a store is to lie in, and those above it.
    fn make_folder(dir: &Path) -> Result<()> {
        fs::create_dirs(dir.ancestors().last().unwrap_or(dir), dir)
    }

    /// Takes the lock under which `store` may be set aside.
    #[doc(hidden)]
    fn lock(store: &Path, progress: &Progress) -> Result<Journal> {
        recovery::lock_folder(store, Self::DIALECT, progress)
    }
}

impl Application for Plain {
    const DIALECT: &'static dyn Dialect = &Self;
}

/// What opening a [`Store`](crate::Store) found and did.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Opened {
    /// Where the file is kept that was found cut to nothing, with its sidecars.
    pub set_aside: Option<PathBuf>,
    /// The search indexes that were rebuilt.
    pub healed: Vec<RebuiltIndex>,
    /// The search indexes that failed their probe and were left as they are.
    pub broken_indexes: Vec<String>,
    /// The migration, if there was one.
    pub migrated: Option<Migrated>,
}

/// One handle's view of a file.
#[derive(Clone)]
pub(super) struct Link {
    pub(super) file: Arc<SharedFile>,
    /// Whether the schema has broken entries, which readers must overlook.
    pub(super) lenient: bool,
}

pub(super) fn open<A: Application>(
    path: &Path,
    access: Access,
    dialect: &Hooked,
    progress: &Progress,
    migrations: Option<&Migrations<'_>>,
    set_up: impl FnOnce(&Transaction<'_>) -> Result<()>,
) -> Result<(Link, Opened)> {
    if access != Access::Read {
        Inside::refuse_within_a_write()?;
    }
    let mut shell = Shell {
        path,
        dialect,
        migrations,
        make_folder: A::make_folder,
        lock_root: A::lock,
        access,
        progress,
        set_up: Some(set_up),
        health: None,
        link: None,
        opened: Opened::default(),
        error: LastError::default(),
        creation_lock: None,
        root_lock: None,
    };
    match (run(Open::new(access), &mut shell), shell.link.take(), shell.health.take()) {
        (Outcome::Opened, Some(link), _) => Ok((link, shell.opened)),
        (Outcome::Unfit(verdict), _, Some(mut health)) => {
            health.verdict = verdict;
            if let (Verdict::Corrupt(damage), Ok(file)) = (verdict, SharedFile::at(path))
                && damage.is_structural()
            {
                file.condition.note(Signal::Malformed);
            }
            Err(health.refusal())
        }
        _ => Err(shell.error.take()),
    }
}

/// Checks a store in constant time, in turn with this process's other probes of it.
pub(super) fn probe(path: &Path, dialect: &dyn Dialect, progress: &Progress) -> Result<Health> {
    // Not of an empty file: it may be removed, and its identity given to another.
    let file = SharedFile::at(path).ok().filter(|_| fs::size(path).is_ok_and(|size| size > 0));
    let _turn = file.as_ref().map(|file| lock(&file.probing));
    check::examine(path, dialect, Sharing::Opening, Depth::Probe, progress)
}

struct Shell<'a, F> {
    path: &'a Path,
    dialect: &'a Hooked,
    migrations: Option<&'a Migrations<'a>>,
    make_folder: fn(&Path) -> Result<()>,
    lock_root: fn(&Path, &Progress) -> Result<Journal>,
    access: Access,
    progress: &'a Progress,
    set_up: Option<F>,
    health: Option<Health>,
    link: Option<Link>,
    opened: Opened,
    error: LastError,
    creation_lock: Option<FileLock>,
    root_lock: Option<Journal>,
}

impl<F: FnOnce(&Transaction<'_>) -> Result<()>> World<Open> for Shell<'_, F> {
    fn perform(&mut self, effect: Effect) -> Reply {
        self.attempt(effect)
            .unwrap_or_else(|error| Reply::Failed(self.error.keep(error.at(self.path))))
    }
}

impl<F: FnOnce(&Transaction<'_>) -> Result<()>> Shell<'_, F> {
    fn attempt(&mut self, effect: Effect) -> Result<Reply> {
        let (path, dialect, progress) = (self.path, self.dialect, self.progress);
        match effect {
            Effect::EnterHome => (self.make_folder)(fs::parent(path))?,
            Effect::Probe => {
                let health = self.health.insert(probe(path, dialect, progress)?);
                self.opened.broken_indexes = health.stale_search.clone();
                let has_wal = fs::size(&paths::sidecar(path, "-wal"))? > 0;
                return Ok(Reply::Probed { verdict: health.verdict, has_wal });
            }
            Effect::Lock(locks) => {
                (self.creation_lock, self.root_lock) = (None, None);
                if locks == Locks::RootAndCreation {
                    self.root_lock = Some((self.lock_root)(path, progress)?);
                }
                self.creation_lock =
                    Some(replace::lock_creation(path, dialect, LOCK_PATIENCE, progress)?);
            }
            Effect::Recover => repair::recover(path, dialect, progress)?,
            Effect::Quarantine => {
                let (journal, held) = (self.root_lock.as_ref())
                    .zip(self.creation_lock.as_ref())
                    .ok_or_else(|| Error::new(ErrorKind::Busy, "its lock was lost"))?;
                self.opened.set_aside =
                    replace::quarantine(path, Tools { journal, dialect, progress }, held)?;
            }
            Effect::Heal => {
                if let Some(migrations) = self.migrations {
                    migrations.admit(&db::open_read_only(path)?)?;
                }
                let broken = std::mem::take(&mut self.opened.broken_indexes);
                self.opened.healed = search::rebuild_store(path, Some(&broken), dialect, progress)?;
            }
            Effect::Connect => self.connect()?,
            Effect::Create => {
                // SQLite makes the file: closing a descriptor of ours would cost others their locks.
                let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE;
                let _holder = db::connect(path, flags, "")?;
                fs::set_mode(path, 0o600)?;
                owner::adopt_from_parent(path)?;
                fs::sync_dir(fs::parent(path))?;
                self.connect()?;
            }
            Effect::SetUp => self.set_up()?,
        }
        Ok(Reply::Done)
    }

    fn set_up(&mut self) -> Result<()> {
        let Some((link, set_up)) = self.link.as_ref().zip(self.set_up.take()) else {
            return Ok(());
        };
        let Some(migrations) = self.migrations else {
            return link
                .file
                .line
                .alone(|writer| writer.add(set_up).and_then(|()| writer.commit()));
        };
        let snapshots = Snapshots::of(self.path)
            .with_dialect(self.dialect.clone())
            .with_progress(self.progress.clone());
        self.opened.migrated = (link.file.line)
            .alone(|writer| writer.lend(|db, watch| migrations.run(db, watch, &snapshots)))?;
        Ok(())
    }

    fn connect(&mut self) -> Result<()> {
        let file = SharedFile::at(self.path)?;
        let verdict = self.health.as_ref().map(|health| health.verdict);
        let lenient = verdict == Some(Verdict::Corrupt(Damage::Schema));
        self.dialect.on_connect().into_iter().for_each(|hook| file.hooks.add(hook));
        match self.access {
            // The connection stays in the pool, and so keeps the file's identity from being reused.
            Access::Read => file.read(lenient, |_| Ok(())),
            _ => file.line.alone(|writer| writer.connect(&file.hooks)),
        }
        .at(self.path)?;
        self.link = Some(Link { file, lenient });
        Ok(())
    }
}
