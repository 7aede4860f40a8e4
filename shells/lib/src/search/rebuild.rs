//! Making search indexes again from the rows that they index.

use std::fmt;
use std::path::Path;
use std::time::Duration;

use rusqlite::Connection;
use serde::Serialize;
use statekeep_core::Holders;

use super::hermes;
use super::layout::{SearchIndex, Source, indexes};
use super::native::{self, Plan};
use super::online::{self, Company};
use crate::error::At;
use crate::sqlite::{self, quote};
use crate::sys::lock::FileLock;
use crate::sys::{fs, holders};
use crate::{Error, ErrorKind, Progress, Result};

const LOCK_PATIENCE: Duration = Duration::from_secs(10);

/// A search index that was made anew.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct RebuiltIndex {
    /// The name of its table.
    pub name: String,
    /// What built it.
    pub builder: Builder,
}

/// The two ways of building a search index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Builder {
    /// Ours: on every core, outside the write lock.
    Native,
    /// FTS5's own, under the write lock, for an index with options that ours does not know.
    Sqlite,
}

impl fmt::Display for RebuiltIndex {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let builder = if self.builder == Builder::Native { "native" } else { "SQLite's" };
        write!(f, "{} ({builder} builder)", self.name)
    }
}

/// Rebuilds the named indexes of a store that may be in use, or all of them, under Hermes's lock
/// for that. They all take effect in one transaction.
pub(crate) fn rebuild_store(
    path: &Path,
    only: Option<&[String]>,
    progress: &Progress,
) -> Result<Vec<RebuiltIndex>> {
    let _lock =
        FileLock::acquire(&fs::suffixed(path, ".fts_rebuild.lock"), LOCK_PATIENCE, progress)?;
    let in_use = holders::of_store(path).holders(false) != Holders::None;
    let company = if in_use { Company::InUse } else { Company::Idle };
    online::rebuild(&mut sqlite::open_read_write(path)?, path, only, company, progress).at(path)
}

/// As [`rebuild_store`], for a file that only `db` has open, outside any transaction.
pub(crate) fn rebuild_private(
    db: &mut Connection,
    path: &Path,
    only: Option<&[String]>,
    progress: &Progress,
) -> Result<Vec<RebuiltIndex>> {
    online::rebuild(db, path, only, Company::Private, progress)
}

/// The indexes to rebuild, as one state of the schema declares them.
pub(super) struct Job {
    chosen: Vec<SearchIndex>,
    /// For those that our own builder knows.
    pub(super) plans: Vec<Plan>,
    is_marked: bool,
}

impl Job {
    pub(super) fn of(db: &Connection, only: Option<&[String]>) -> Result<Self> {
        // The markers speak for both of Hermes's indexes, so clearing them means filling both.
        let is_marked = !hermes::markers(db)?.is_empty();
        let mut chosen = indexes(&sqlite::schema(db)?);
        chosen.retain(|index| {
            let is_named = only.is_some_and(|names| names.contains(&index.name));
            let has_text = index.source != Source::Discarded;
            !index.is_foreign() && (is_named || (has_text && (is_marked || only.is_none())))
        });
        let plans = chosen.iter().filter_map(|index| Plan::of(db, index).transpose());
        Ok(Self { plans: plans.collect::<Result<_>>()?, chosen, is_marked })
    }

    fn builder(&self, index: &SearchIndex) -> Builder {
        let is_planned = self.plans.iter().any(|plan| plan.name() == index.name);
        if is_planned { Builder::Native } else { Builder::Sqlite }
    }

    /// Swaps the staged indexes in, and has FTS5 fill the others, in the caller's transaction.
    pub(super) fn put_in_place(&self, db: &Connection, progress: &Progress) -> Result<()> {
        self.plans.iter().try_for_each(|plan| native::swap(db, plan))?;
        for index in self.chosen.iter().filter(|index| self.builder(index) == Builder::Sqlite) {
            progress.report(&format!("Rebuilding {}", index.name), 0, 0)?;
            refill(db, index)?;
        }
        if self.is_marked {
            db.execute(&format!("DELETE FROM state_meta WHERE key IN {}", hermes::MARKERS), [])?;
        }
        Ok(())
    }

    pub(super) fn rebuilt(&self) -> Vec<RebuiltIndex> {
        let each = |index: &SearchIndex| RebuiltIndex {
            name: index.name.clone(),
            builder: self.builder(index),
        };
        self.chosen.iter().map(each).collect()
    }
}

fn refill(db: &Connection, index: &SearchIndex) -> Result<()> {
    let name = quote(&index.name);
    let from_source = format!("INSERT INTO {name}({name}) VALUES ('rebuild')");
    let fill = match index.source {
        Source::Own => return Ok(db.execute_batch(&from_source)?),
        Source::External { .. } => from_source,
        // FTS5's own command would only read the index's copy again, with whatever that lacks.
        Source::Messages => {
            let text = hermes::INLINE_TEXT.replace('@', "messages");
            format!(
                "INSERT INTO {name}(rowid, content) SELECT id, {text} FROM messages ORDER BY id"
            )
        }
        Source::Discarded => {
            let message = format!("{} keeps no text, so it cannot be rebuilt", index.name);
            return Err(Error::new(ErrorKind::Corrupt, message));
        }
    };
    recreate(db, index)?;
    Ok(db.execute_batch(&fill)?)
}

/// Leaves the index empty, with every part that it needs.
fn recreate(db: &Connection, index: &SearchIndex) -> Result<()> {
    undeclare(db, &index.name)?;
    for shadow in index.shadows() {
        db.execute_batch(&format!("DROP TABLE IF EXISTS {}", quote(&shadow)))?;
    }
    db.execute(&index.sql, [])?;
    for (_, sql) in hermes::missing_parts(&sqlite::schema(db)?, index) {
        db.execute_batch(&sql)?;
    }
    Ok(())
}

/// Removes a virtual table and leaves its own tables. DROP TABLE must first open the index, which
/// a broken one does not allow.
pub(super) fn undeclare(db: &Connection, name: &str) -> Result<()> {
    db.execute_batch("PRAGMA writable_schema = ON")?;
    db.execute("DELETE FROM sqlite_master WHERE type = 'table' AND name = ?", [name])?;
    Ok(db.execute_batch("PRAGMA writable_schema = RESET")?)
}
