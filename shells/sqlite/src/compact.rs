//! Giving a store's dead space back. [`Compact`] decides; this performs.

use std::path::{Path, PathBuf};

use rusqlite::Connection;
use serde::Serialize;
use statekeep_core::World;
use statekeep_core::health::compact::{Compact, Effect, Outcome, Reply};
use statekeep_format::schema::quote;

use crate::check::{self, Depth};
use crate::db::{self, copy, stand_ins};
use crate::dialect::{Dialect, prepared};
use crate::error::failed_reads::checked_reads;
use crate::error::{At, Error, ErrorKind, LastError, Result};
use crate::progress::Progress;
use crate::repair::{self, recovery};
use crate::replace::{Assured, Fingerprint, Replacement, Tools, Workspace};
use crate::space::bytes_in;
use crate::sys::draft::Draft;
use crate::sys::{fs, holders};
use crate::{search, traced};

/// Why a store was set aside, in its receipt.
pub const REASON: &str = "compact";

/// What a compaction did.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Compacted {
    /// The store.
    pub path: PathBuf,
    /// The bytes that it took with its WAL.
    pub before: u64,
    /// Those that it takes now.
    pub after: u64,
    /// Where the old store is kept; `None` if it had too little dead space to be replaced.
    pub set_aside: Option<PathBuf>,
}

/// Makes the SQLite file at `store` as small as its rows and indexes allow. It keeps every row and
/// rowid, and sets the old file aside under the file's folder.
///
/// It fails as busy if the file is written to meanwhile, or is over 256 MB and in use.
pub fn compact(
    store: impl AsRef<Path>,
    dialect: &dyn Dialect,
    progress: &Progress,
) -> Result<Compacted> {
    let store = std::path::absolute(store.as_ref()).at(store.as_ref())?;
    let journal = &recovery::lock_folder(&store, dialect, progress)?;
    run(&store, Tools { journal, dialect, progress })
}

pub fn run(store: &Path, tools: Tools<'_>) -> Result<Compacted> {
    let (before, workspace) =
        (copy::footprint(store)?, Workspace::beside(store, REASON, tools.journal)?);
    let (basis, set_aside, error) = Default::default();
    let mut shell = Shell { store, tools, workspace, basis, set_aside, error };
    match traced::run(Compact::default(), &mut shell) {
        Outcome::Compacted | Outcome::Dense => Ok(Compacted {
            path: store.into(),
            before,
            after: copy::footprint(store)?,
            set_aside: shell.set_aside,
        }),
        Outcome::MustWait => {
            let why = "at its size, compacting would keep writers out for too long";
            Err(holders::of_store(store).in_use(store).followed_by(why))
        }
        Outcome::Unfit | Outcome::Failed(_) => Err(shell.error.take()),
    }
}

struct Shell<'a> {
    store: &'a Path,
    tools: Tools<'a>,
    workspace: Workspace<'a>,
    basis: Fingerprint,
    set_aside: Option<PathBuf>,
    error: LastError,
}

impl World<Compact> for Shell<'_> {
    fn perform(&mut self, effect: Effect) -> Reply {
        self.attempt(effect)
            .unwrap_or_else(|error| Reply::Failed(self.error.keep(error.at(self.store))))
    }
}

impl Shell<'_> {
    fn attempt(&mut self, effect: Effect) -> Result<Reply> {
        let (store, Tools { journal, dialect, progress }) = (self.store, self.tools);
        let staged = self.workspace.file("dense.db");
        match effect {
            Effect::Examine => {
                repair::recover(store, dialect, progress)?;
                self.basis = Fingerprint::of(store, progress)?;
                let health = check::check(store, dialect, Depth::Pages, progress)?;
                self.error.keep(health.refusal());
                if health.lost_commits > 0 {
                    return Err(health.refusal());
                }
                let measure =
                    || checked_reads(|| bytes_in(&db::open_read_only(store)?, "page_count"));
                let size = if health.allows_reindex() { measure()? } else { 0 };
                let holders = holders::of_store(store).holders_assuming(journal.assume_stopped);
                return Ok(Reply::Examined(health.verdict, holders, size));
            }
            Effect::Stage => {
                let loose = Draft::at(self.workspace.file("loose.db"));
                db::giving_way(store, progress, |store, progress| {
                    loose.discard()?;
                    checked_reads(|| {
                        copy_densely(
                            prepared(db::open_read_only(store)?, dialect)?,
                            loose.path(),
                            progress,
                        )
                    })
                })?;
                checked_reads(|| {
                    copy_densely(merge_search(loose.path(), dialect, progress)?, &staged, progress)
                })?;
                loose.discard()?;
                return Ok(Reply::Staged(fs::size(&staged)?));
            }
            Effect::Install => {
                let (home, basis) = (fs::parent(store).into(), std::mem::take(&mut self.basis));
                let job = Replacement {
                    store: store.into(),
                    home,
                    staged: Some(staged),
                    basis,
                    reason: REASON.into(),
                };
                self.set_aside = job.perform(self.tools, Assured::default())?;
            }
            Effect::Checkpoint => {
                let db = db::open_read_write(store)?;
                if db.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0))? {
                    return Err(Error::new(
                        ErrorKind::Busy,
                        "a reader keeps its WAL from being folded in",
                    )
                    .with_hint("stop the program that uses it, then run this command again"));
                }
            }
        }
        Ok(Reply::Done)
    }
}

/// Unlike a plain `VACUUM`, this keeps the rowids of every table.
fn copy_densely(mut db: Connection, to: &Path, progress: &Progress) -> Result<()> {
    progress.report("Copying rows", 0, 0)?;
    progress.watch(&mut db)?;
    fs::require_space(
        fs::parent(to),
        bytes_in(&db, "page_count")?.saturating_sub(bytes_in(&db, "freelist_count")?),
    )?;
    drop(fs::create_file(to)?);
    stand_ins::lend_overloads(&db, &db::schema(&db)?);
    db.execute_batch("PRAGMA synchronous = OFF")?;
    db.execute("VACUUM INTO ?", [db::uri(to)?]).map(drop).at(to)
}

/// Has FTS5 merge each index of a private copy, which drops what it had of deleted rows. No text is
/// tokenized again, so the index stays as its program's SQLite wrote it.
fn merge_search(path: &Path, dialect: &dyn Dialect, progress: &Progress) -> Result<Connection> {
    let mut db = prepared(db::open_private(path)?, dialect)?;
    progress.watch(&mut db)?;
    db.execute_batch("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")?;
    for index in search::indexes(&db::schema(&db)?, dialect) {
        if !index.declaration.needs_extension() {
            progress.report(&format!("Merging {}", index.name), 0, 0)?;
            db.execute(
                &format!("INSERT INTO {0}({0}) VALUES ('optimize')", quote(&index.name)),
                [],
            )
            .at(path)?;
        }
    }
    Ok(db)
}
