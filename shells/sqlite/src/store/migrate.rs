//! Migrating a store on the real disk. [`Migrate`] decides; this performs.

use std::fmt;

use rusqlite::config::DbConfig::SQLITE_DBCONFIG_ENABLE_FKEY as FOREIGN_KEYS;
use rusqlite::{Connection, Transaction, TransactionBehavior, ffi};
use statekeep_core::World;
use statekeep_core::health::migrate::{Effect, Migrate, Outcome, Reply};

use crate::db::Orphans;
use crate::db::watch::{Place, Watch, rolled_back};
use crate::error::{Error, ErrorKind, LastError, Result};
use crate::snapshot::{Occasion, Snapshot, Snapshots};
use crate::traced;

type Step<'a> = Box<dyn Fn(&Transaction<'_>) -> Result<()> + Send + Sync + 'a>;

/// The steps that lead from an empty file to a program's schema. Only ever add to their end.
///
/// A store's version is its `user_version`, which counts the steps that it has had. Those that it
/// lacks run in one transaction, behind a snapshot. Foreign keys are off, so `DROP TABLE` deletes no
/// child row and nothing cascades; if a table ends with more orphans, all is rolled back.
/// A step's own `BEGIN`, `COMMIT` and `PRAGMA foreign_keys` do nothing.
#[derive(Default)]
pub struct Migrations<'a>(Vec<Step<'a>>);

impl<'a> Migrations<'a> {
    /// No steps yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a step that runs these statements.
    pub fn sql(self, statements: &'a str) -> Self {
        self.step(move |db| Ok(db.execute_batch(statements)?))
    }

    /// Adds a step that runs code.
    pub fn step(
        mut self,
        step: impl Fn(&Transaction<'_>) -> Result<()> + Send + Sync + 'a,
    ) -> Self {
        self.0.push(Box::new(step));
        self
    }

    /// The version of a store that has had them all.
    pub fn version(&self) -> u32 {
        self.0.len() as u32
    }

    /// Fails if the store is a newer program's.
    pub(super) fn admit(&self, db: &Connection) -> Result<()> {
        let found = version_of(db)?;
        if found > self.version() { Err(self.too_new(found)) } else { Ok(()) }
    }

    fn too_new(&self, found: u32) -> Error {
        let known = self.version();
        let message = format!("it has version {found}, and this program knows up to {known}");
        Error::new(ErrorKind::TooNew, message).with_hint("use the newer program that wrote it")
    }

    pub(super) fn run(
        &self,
        db: &Connection,
        watch: &Watch,
        snapshots: &Snapshots,
    ) -> Result<Option<Migrated>> {
        let had_keys = db.db_config(FOREIGN_KEYS)?;
        let (transaction, snapshot, orphans, error) = Default::default();
        let mut shell =
            Shell { steps: self, db, watch, snapshots, transaction, snapshot, orphans, error };
        let outcome = traced::run(Migrate::new(self.version()), &mut shell);
        db.set_db_config(FOREIGN_KEYS, had_keys)?;
        let error = match outcome {
            Outcome::Current => return Ok(None),
            Outcome::Migrated(from) => {
                return Ok(Some(Migrated { from, to: self.version(), snapshot: shell.snapshot }));
            }
            Outcome::TooNew(found) => return Err(self.too_new(found)),
            Outcome::Orphaned(count) => {
                let message = format!("{count} rows would have lost the rows that they refer to");
                Error::of_code(ffi::SQLITE_CONSTRAINT_FOREIGNKEY, message)
                    .with_hint("have a step delete or mend them: nothing cascades in a migration")
            }
            _ => shell.error.take(),
        };
        Err(error.followed_by("it was not migrated"))
    }
}

impl fmt::Debug for Migrations<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Migrations").field("version", &self.version()).finish()
    }
}

/// What a migration did.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Migrated {
    /// The version that the store had.
    pub from: u32,
    /// The one that it has.
    pub to: u32,
    /// The store as it was; `None` if it was new.
    pub snapshot: Option<Snapshot>,
}

fn version_of(db: &Connection) -> Result<u32> {
    Ok(db.pragma_query_value(None, "user_version", |row| row.get::<_, i32>(0))?.cast_unsigned())
}

struct Shell<'a> {
    steps: &'a Migrations<'a>,
    db: &'a Connection,
    watch: &'a Watch,
    snapshots: &'a Snapshots,
    transaction: Option<Transaction<'a>>,
    snapshot: Option<Snapshot>,
    /// As they were before the steps.
    orphans: Option<Orphans>,
    error: LastError,
}

impl World<Migrate> for Shell<'_> {
    fn perform(&mut self, effect: Effect) -> Reply {
        self.attempt(effect).unwrap_or_else(|error| Reply::Failed(self.error.keep(error)))
    }
}

impl Shell<'_> {
    fn attempt(&mut self, effect: Effect) -> Result<Reply> {
        let db = self.db;
        match effect {
            Effect::ReadVersion => {
                let found = version_of(db)?;
                let has_schema = db.prepare("SELECT 1 FROM sqlite_master")?.exists([])?;
                return Ok(if found > 0 || has_schema {
                    Reply::Version(found)
                } else {
                    Reply::Blank
                });
            }
            Effect::Begin => {
                db.set_db_config(FOREIGN_KEYS, false)?;
                self.transaction =
                    Some(Transaction::new_unchecked(db, TransactionBehavior::Immediate)?);
            }
            Effect::Snapshot => {
                let snapshot = self.snapshot.insert(self.snapshots.take_for(Occasion::Migration)?);
                self.error.keep(snapshot.of_damage());
                return Ok(Reply::Checked(snapshot.verdict));
            }
            Effect::CountOrphans => {
                return Ok(Reply::Orphans(match (&self.orphans, Orphans::count(db)) {
                    (Some(before), now) => before.total() + now?.added_since(before),
                    // A foreign key that names nothing may be what the steps are to mend.
                    (None, Err(error)) if error.kind() == ErrorKind::Sql => {
                        self.orphans.insert(Orphans::default()).total()
                    }
                    (None, now) => self.orphans.insert(now?).total(),
                }));
            }
            Effect::Apply(from) => {
                self.apply(from)
                    .map_err(|it| it.followed_by(&format!("that was step {}", from + 1)))?;
            }
            Effect::Commit => {
                db.pragma_update(None, "user_version", self.steps.version())?;
                self.transaction.take().ok_or_else(rolled_back)?.commit()?;
            }
            Effect::RollBack => self.transaction = None,
        }
        Ok(Reply::Done)
    }

    fn apply(&self, from: u32) -> Result<()> {
        let step = self.steps.0.get(from as usize);
        let (step, transaction) = step.zip(self.transaction.as_ref()).ok_or_else(rolled_back)?;
        self.watch.begin(Place::Migration);
        let applied = self.watch.end(step(transaction));
        match applied {
            Ok(()) if self.db.is_autocommit() => Err(rolled_back()),
            applied => applied.and_then(|()| self.watch.confirm(self.db)),
        }
    }
}
