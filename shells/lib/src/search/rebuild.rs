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
    rebuild(&mut sqlite::open_read_write(path)?, path, only, in_use, progress).at(path)
}

/// As [`rebuild_store`], for a file that only `db` has open, outside any transaction.
pub(crate) fn rebuild_private(
    db: &mut Connection,
    path: &Path,
    only: Option<&[String]>,
    progress: &Progress,
) -> Result<Vec<RebuiltIndex>> {
    rebuild(db, path, only, false, progress)
}

fn rebuild(
    db: &mut Connection,
    path: &Path,
    only: Option<&[String]>,
    in_use: bool,
    progress: &Progress,
) -> Result<Vec<RebuiltIndex>> {
    // The markers speak for both of Hermes's indexes, so clearing them means filling both.
    let marked = !hermes::markers(db)?.is_empty();
    let mut chosen = indexes(&sqlite::schema(db)?);
    chosen.retain(|index| {
        let is_named = only.is_some_and(|names| names.contains(&index.name));
        let has_text = index.source != Source::Discarded;
        !index.is_foreign() && (is_named || (has_text && (marked || only.is_none())))
    });
    let (mut plans, mut unknown, mut rebuilt) = (Vec::new(), Vec::new(), Vec::new());
    for index in &chosen {
        let plan = Plan::of(db, index)?;
        let builder = if plan.is_some() { Builder::Native } else { Builder::Sqlite };
        rebuilt.push(RebuiltIndex { name: index.name.clone(), builder });
        unknown.extend(plan.is_none().then_some(index));
        plans.extend(plan);
    }
    native::rebuild(db, path, &plans, in_use, progress, |db| {
        for index in unknown {
            progress.report(&format!("Rebuilding {}", index.name), 0, 0)?;
            refill(db, index)?;
        }
        if marked {
            db.execute(&format!("DELETE FROM state_meta WHERE key IN {}", hermes::MARKERS), [])?;
        }
        Ok(())
    })?;
    Ok(rebuilt)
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
