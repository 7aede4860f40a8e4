//! Replacing a store on the real disk. [`Replace`] decides; this performs.

mod fingerprint;
pub mod rescue;
pub mod set_aside;
mod workspace;

use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::Connection;
use rusqlite::backup::{Backup, StepResult};
use rusqlite::config::DbConfig;
use serde::{Deserialize, Serialize};
use statekeep_core::health::Verdict;
pub use statekeep_core::health::replace::Successor;
use statekeep_core::health::replace::{Effect, Outcome, Replace, Reply};
use statekeep_core::{Action, Stored, World};
use statekeep_format::Header;

pub use self::fingerprint::Fingerprint;
pub use self::workspace::Workspace;
use crate::check::{self, Depth, Sharing};
use crate::db::{self, copy};
use crate::dialect::Dialect;
use crate::error::failed_reads::checked_reads;
use crate::error::{At, Error, ErrorKind, LastError, Result};
use crate::journal::Journal;
use crate::progress::Progress;
use crate::search;
use crate::sys::holders::{self, HolderScan};
use crate::sys::lock::FileLock;
use crate::sys::{fs, owner, paths};
use crate::traced::run;

/// The name of our record in the journal.
pub const ENTRY: &str = "replace";
const LOCK_PATIENCE: Duration = Duration::from_secs(5);

/// One replacement. It is also what the journal records.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Replacement {
    pub store: PathBuf,
    /// The home under which the old store is kept.
    pub home: PathBuf,
    /// The successor, on the store's file system; none for a quarantine.
    pub staged: Option<PathBuf>,
    /// The bytes that the decision to replace was about.
    pub basis: Fingerprint,
    /// One word, for the name of the set-aside folder.
    pub reason: String,
}

impl Stored for Replacement {
    const VERSION: u32 = 1;
}

/// What every change of a store goes by.
#[derive(Clone, Copy)]
pub struct Tools<'a> {
    pub journal: &'a Journal,
    pub dialect: &'a dyn Dialect,
    pub progress: &'a Progress,
}

/// What the caller has already made sure of.
#[derive(Clone, Copy, Debug, Default)]
pub struct Assured {
    /// The verdict on the staged database, if it was checked since it last changed.
    pub staged: Option<Verdict>,
    /// Whether a sound snapshot holds the bytes of the basis.
    pub kept: bool,
}

impl Replacement {
    /// Carries it out, and returns where the old store is now kept, if it was set aside.
    pub fn perform(&self, tools: Tools<'_>, assured: Assured) -> Result<Option<PathBuf>> {
        let (_, kept) =
            self.drive(Replace::new(self.successor(), assured.kept), tools, assured, None);
        kept
    }

    /// Goes on with one that the journal still records.
    pub fn resume(&self, tools: Tools<'_>) -> (Outcome, Result<Option<PathBuf>>) {
        let machine = Replace::resume_from_journal(self.successor());
        self.drive(machine, tools, Assured::default(), None)
    }

    fn successor(&self) -> Successor {
        if self.staged.is_some() { Successor::Staged } else { Successor::Nothing }
    }

    fn drive(
        &self,
        machine: Replace,
        tools: Tools<'_>,
        assured: Assured,
        callers_lock: Option<&FileLock>,
    ) -> (Outcome, Result<Option<PathBuf>>) {
        let (mut source, mut target) = (None, None);
        let mut shell = Shell {
            job: self,
            store: paths::real_path(&self.store),
            tools,
            assured,
            slots: Some((&mut source, &mut target)),
            backup: None,
            callers_lock,
            creation_lock: None,
            repair_lock: None,
            scan: HolderScan::default(),
            kept: None,
            error: LastError::default(),
        };
        let outcome = run(machine, &mut shell);
        let untouched = |kind, why: &str| {
            Error::new(kind, format!("{why}; it was left as it is")).at(&self.store)
        };
        let result = match outcome {
            Outcome::Replaced => Ok(shell.kept.take()),
            Outcome::Unsound => {
                Err(untouched(ErrorKind::Corrupt, "its replacement did not pass the check"))
            }
            Outcome::Held => Err(shell.scan.in_use(&self.store)),
            Outcome::Changed => Err(untouched(ErrorKind::Busy, "another process is writing to it")
                .with_hint("stop the program that uses it, then run this command again")),
            Outcome::Failed(_) => Err(shell.error.take()),
            Outcome::Unfinished(_) => {
                Err(shell.error.take().with_remedy("run `{}` to finish", Action::Fix))
            }
        };
        drop(shell);
        if let (Outcome::Replaced, Some(db)) = (outcome, target) {
            // The install is committed either way; this only spares the disk a store-sized WAL.
            let _ = db.busy_timeout(Duration::from_millis(200));
            let _ = db.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(()));
        }
        (outcome, result)
    }
}

/// Takes the lock under which a store is checked, set aside and created.
pub(crate) fn lock_creation(
    store: &Path,
    dialect: &dyn Dialect,
    patience: Duration,
    progress: &Progress,
) -> Result<FileLock> {
    FileLock::acquire(&fs::suffixed(store, dialect.creation_lock()), patience, progress)
}

/// Sets aside a store of no bytes, and its sidecars, for an opener that holds `lock_creation`.
pub fn quarantine(store: &Path, tools: Tools<'_>, held: &FileLock) -> Result<Option<PathBuf>> {
    let basis = Fingerprint::of(store, tools.progress)?;
    // A program that takes no lock may have filled it since the verdict.
    if fs::size(store)? > 0 {
        return Err(Error::new(ErrorKind::Busy, "another process is creating it").at(store));
    }
    let home = fs::parent(store).into();
    let job =
        Replacement { store: store.into(), home, staged: None, basis, reason: "quarantine".into() };
    let assured = Assured::default();
    let (_, kept) =
        job.drive(Replace::new(Successor::Nothing, assured.kept), tools, assured, Some(held));
    kept
}

struct Shell<'a> {
    job: &'a Replacement,
    store: PathBuf,
    tools: Tools<'a>,
    assured: Assured,
    /// Room for the two connections that `backup` borrows.
    slots: Option<(&'a mut Option<Connection>, &'a mut Option<Connection>)>,
    /// Holds the store's write lock from its first step.
    backup: Option<Backup<'a, 'a>>,
    /// The creation lock, if the caller holds it already.
    callers_lock: Option<&'a FileLock>,
    creation_lock: Option<FileLock>,
    repair_lock: Option<FileLock>,
    scan: HolderScan,
    kept: Option<PathBuf>,
    error: LastError,
}

impl World<Replace> for Shell<'_> {
    fn perform(&mut self, effect: Effect) -> Reply {
        self.attempt(effect)
            .unwrap_or_else(|error| Reply::Failed(self.error.keep(error.at(&self.job.store))))
    }
}

impl Shell<'_> {
    fn attempt(&mut self, effect: Effect) -> Result<Reply> {
        let (job, progress) = (self.job, self.tools.progress);
        let staged = job.staged.as_deref().unwrap_or(Path::new(""));
        progress.report("Installing", 0, 0)?;
        match effect {
            Effect::CheckStaged => {
                let check = || {
                    check::examine(
                        staged,
                        self.tools.dialect,
                        Sharing::Still,
                        Depth::Pages,
                        progress,
                    )
                    .map(|health| health.verdict)
                };
                return self.assured.staged.map_or_else(check, Ok).map(Reply::Checked);
            }
            Effect::Seize => return self.seize(),
            Effect::Compare => {
                return Ok(Reply::Compared(
                    Fingerprint::of(&self.store, progress)?.compared_with(&job.basis),
                ));
            }
            Effect::Keep if job.basis.is_of_nothing() => {}
            Effect::Keep => {
                let sidecars =
                    if self.backup.is_none() { &paths::SIDECARS[..] } else { &copy::LOGS };
                self.kept = Some(set_aside::keep(
                    &job.home,
                    &self.store,
                    &job.basis,
                    &job.reason,
                    sidecars,
                    progress,
                )?);
            }
            Effect::InstallInPlace => {
                debug_assert!(
                    self.kept.is_some() || self.assured.kept,
                    "the store has no other copy"
                );
                let backup = self
                    .backup
                    .take()
                    .ok_or_else(|| Error::new(ErrorKind::Busy, "its write lock was lost"))?;
                fs::require_space(fs::parent(&self.store), fs::size(staged)?)?;
                copy::transfer(&backup, "Installing", progress)?;
            }
            Effect::Record => {
                // The record leads to removing the old WAL, so the successor must outlive it.
                if let Some(staged) = &job.staged {
                    fs::private().open(staged).and_then(|file| file.sync_all()).at(staged)?;
                    fs::sync_dir(fs::parent(staged))?;
                }
                self.tools.journal.record(ENTRY, job)?;
            }
            Effect::RemoveSidecars => {
                debug_assert!(
                    self.tools.journal.may_hold(ENTRY),
                    "a kill now could not be recovered from"
                );
                paths::SIDECARS
                    .iter()
                    .try_for_each(|suffix| fs::remove_file(&fs::suffixed(&self.store, suffix)))?;
            }
            Effect::MoveIn => {
                owner::adopt(staged, &fs::parent(&self.store).metadata()?)?;
                fs::rename(staged, &self.store)?;
            }
            Effect::RemoveStore => fs::remove_file(&self.store)?,
            Effect::Clear => self.tools.journal.clear(ENTRY)?,
        }
        Ok(Reply::Done)
    }

    fn seize(&mut self) -> Result<Reply> {
        if self.callers_lock.is_none() {
            let Tools { dialect, progress, .. } = self.tools;
            self.repair_lock = search::lock_repairs(&self.job.store, dialect, progress)?;
            self.creation_lock = Some(lock_creation(
                &self.job.store,
                self.tools.dialect,
                LOCK_PATIENCE,
                self.tools.progress,
            )?);
        }
        if fs::exists(&self.store)? {
            db::prepare_for_writing(&self.store)?;
        }
        match checked_reads(|| self.lock_for_install()) {
            Ok(true) => return Ok(Reply::Locked),
            Err(error) if !matches!(error.kind(), ErrorKind::Corrupt | ErrorKind::NotFound) => {
                return Err(error);
            }
            _ => {}
        }
        self.scan = holders::of_store(&self.store);
        Ok(Reply::Unopenable(self.scan.holders_assuming(self.tools.journal.assume_stopped)))
    }

    /// Takes the write lock, if pages can be installed into the store at all.
    fn lock_for_install(&mut self) -> Result<bool> {
        // Read-only first: beside a bad header, a writable connection deletes the WAL.
        let size = page_size(&db::open_read_only(&self.store)?)?;
        let Some((staged, (source, target))) = self.job.staged.as_ref().zip(self.slots.take())
        else {
            return Ok(false);
        };
        let staged = db::open_immutable(staged)?;
        if page_size(&staged)? != size || !can_lock_untouched(&self.store)? {
            return Ok(false);
        }
        let store = db::open_read_write(&self.store)?;
        // If we stop short, closing must not change a byte either.
        store.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        page_size(&store)?;
        let backup = Backup::new(source.insert(staged), target.insert(store))?;
        if backup.step(0)? != StepResult::More {
            return Err(Error::new(ErrorKind::Busy, "another connection has its write lock"));
        }
        self.backup = Some(backup);
        Ok(true)
    }
}

/// SQLite corrects a header's page count as it takes the write lock. In rollback mode that starts
/// a journal, and giving the lock back would then change the file. An odd header may forbid the lock.
fn can_lock_untouched(store: &Path) -> Result<bool> {
    let image = db::Image::open(store)?;
    let Some(header) = Header::parse(&image.opening()?) else { return Ok(false) };
    Ok(header.wal || (header.page_count.is_some() && !image.is_cut()?))
}

/// Reads page 1, overlooking a broken schema or a file that is too short.
fn page_size(db: &Connection) -> Result<u32> {
    db.execute_batch("PRAGMA writable_schema = ON")?;
    copy::settle(db)?;
    Ok(db.query_row("PRAGMA page_size", [], |row| row.get(0))?)
}
