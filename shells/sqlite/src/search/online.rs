//! Rebuilding search indexes in a real store. [`Reindex`] decides; this performs.

use std::path::Path;

use rusqlite::Connection;
use statekeep_core::World;
use statekeep_core::health::reindex::{Effect, Outcome, Reindex, Reply};
use statekeep_format::schema::SchemaObject;

use super::native::{self, Pacer};
use super::nul::{self, NulRule};
use super::rebuild::{Job, RebuiltIndex};
use super::tokenizer;
use crate::db::{self, patience};
use crate::dialect::Dialect;
use crate::error::failed_reads::checked_reads;
use crate::error::{Error, ErrorKind, Result};
use crate::progress::Progress;
use crate::sys::fs;
use crate::traced::run;

/// Who else uses the store.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Company {
    /// It is ours alone, and may have no journal on disk: a write that fails can spoil it.
    Private,
    /// Nobody has it open now.
    Idle,
    InUse,
}

/// Rebuilds the named indexes of the store at `path`, or all of them. Their pages must be sound.
/// `hint` counts where no row shows how a NUL is indexed.
pub(super) fn rebuild(
    db: &mut Connection,
    path: &Path,
    only: Option<&[String]>,
    dialect: &dyn Dialect,
    hint: Option<NulRule>,
    company: Company,
    progress: &Progress,
) -> Result<Vec<RebuiltIndex>> {
    let pacer = Pacer { in_use: company == Company::InUse, schema_version: None };
    let mut nul = None;
    if only.is_none_or(|names| !names.is_empty()) || !dialect.search_markers(db)?.is_empty() {
        checked_reads(|| tokenizer::install(db))?;
        nul = nul::of_rows(db, dialect, progress)?.or(hint);
    }
    let mut shell =
        Shell { db, path, only, dialect, nul, pacer, progress, staged: None, error: None };
    let outcome = run(Reindex::default(), &mut shell);
    progress.watch(shell.db)?;
    let rebuilt = shell.staged.map(|(job, _)| job.rebuilt()).unwrap_or_default();
    match outcome {
        Outcome::Rebuilt => Ok(rebuilt),
        // Checks point out what is left, and the next rebuild takes it.
        Outcome::Untidy if company != Company::Private => Ok(rebuilt),
        Outcome::Overtaken => {
            let message = "another process keeps changing its schema, so nothing was rebuilt";
            Err(Error::new(ErrorKind::Busy, message)
                .with_hint("wait until it has finished that, then run this command again"))
        }
        _ => Err(shell
            .error
            .unwrap_or_else(|| Error::new(ErrorKind::Refused, "the rebuild stopped"))),
    }
}

/// All that an index is built for.
#[derive(PartialEq, Eq)]
struct Basis {
    /// It shows a change even if that was taken back since.
    schema_version: i64,
    /// An edit through `writable_schema` shows only here.
    schema: Vec<SchemaObject>,
    markers: Vec<String>,
}

impl Basis {
    fn of(db: &Connection, dialect: &dyn Dialect) -> Result<Self> {
        let (schema_version, schema) = (db::schema_version(db)?, db::schema(db)?);
        Ok(Self { schema_version, schema, markers: dialect.search_markers(db)? })
    }
}

struct Shell<'a> {
    db: &'a mut Connection,
    path: &'a Path,
    only: Option<&'a [String]>,
    dialect: &'a dyn Dialect,
    nul: Option<NulRule>,
    pacer: Pacer,
    progress: &'a Progress,
    staged: Option<(Job, Basis)>,
    /// The first of this attempt. Any later one is from tidying up.
    error: Option<Error>,
}

impl World<Reindex> for Shell<'_> {
    fn perform(&mut self, effect: Effect) -> Reply {
        self.attempt(effect).unwrap_or_else(|error| {
            let error = patience::explain(error, self.progress);
            let failure = error.failure();
            self.error.get_or_insert(error);
            Reply::Failed(failure)
        })
    }
}

impl Shell<'_> {
    fn attempt(&mut self, effect: Effect) -> Result<Reply> {
        let (db, path, progress) = (&mut *self.db, self.path, self.progress);
        let (dialect, staged) = (self.dialect, self.staged.as_ref());
        let staged = staged.ok_or_else(|| Error::new(ErrorKind::Refused, "nothing is staged"));
        match effect {
            Effect::Clear => {
                // Whichever index is not in place goes, even if the work was cancelled.
                Progress::default().watch(db)?;
                native::clear(db, self.pacer)?;
            }
            Effect::Stage => {
                self.error = None;
                progress.check()?;
                progress.watch(db)?;
                self.staged = Some(self.pacer.write(db, |db| {
                    let mut job = Job::of(db, self.only, dialect, self.nul)?;
                    if !job.plans.is_empty() {
                        // The runs, and then the new indexes, each take a quarter of a store's size.
                        fs::require_space(fs::parent(path), fs::size(path)? / 2)?;
                    }
                    job.plans.iter_mut().try_for_each(|plan| native::begin(db, plan, dialect))?;
                    Ok((job, Basis::of(db, dialect)?))
                })?);
            }
            Effect::Build => {
                let (job, noted) = staged?;
                native::build(
                    db,
                    path,
                    &job.plans,
                    dialect,
                    self.pacer.under(noted.schema_version),
                    progress,
                )?;
            }
            Effect::CatchUp => {
                let (job, noted) = staged?;
                for plan in &job.plans {
                    native::catch_up(db, plan, self.pacer.under(noted.schema_version), progress)?;
                }
            }
            Effect::Lock => {
                progress.report("Putting the indexes in place", 0, 0)?;
                patience::limit(db, self.pacer.in_use, progress)?;
                db.execute_batch("BEGIN IMMEDIATE")?;
            }
            Effect::Compare => {
                let is_same = checked_reads(|| Basis::of(db, dialect))? == staged?.1;
                return Ok(if is_same { Reply::Same } else { Reply::Changed });
            }
            Effect::Swap => {
                checked_reads(|| staged?.0.put_in_place(db, dialect, progress))?;
                db.execute_batch("COMMIT")?;
            }
            Effect::Unlock => {
                Progress::default().watch(db)?;
                // Some errors end the transaction by themselves.
                if !db.is_autocommit() {
                    db.execute_batch("ROLLBACK")?;
                }
                db.execute_batch("PRAGMA writable_schema = RESET")?;
            }
        }
        Ok(Reply::Done)
    }
}
