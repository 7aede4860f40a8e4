//! Making search indexes again from the rows that they index.

use std::path::Path;
use std::time::Duration;

use rusqlite::Connection;
use statekeep_core::Holders;

use super::hermes;
use super::layout::{SearchIndex, Source, indexes};
use crate::error::At;
use crate::sqlite::{self, quote};
use crate::sys::lock::FileLock;
use crate::sys::{fs, holders};
use crate::{Error, ErrorKind, Progress, Result};

const LOCK_PATIENCE: Duration = Duration::from_secs(10);

/// Rebuilds the named indexes of a store that may be in use, or all of them, under Hermes's lock
/// for that and in one transaction. Returns the names of those that were rebuilt.
pub(crate) fn rebuild_store(
    path: &Path,
    only: Option<&[String]>,
    progress: &Progress,
) -> Result<Vec<String>> {
    let _lock =
        FileLock::acquire(&fs::suffixed(path, ".fts_rebuild.lock"), LOCK_PATIENCE, progress)?;
    let in_use = holders::of_store(path).holders(false) != Holders::None;
    let mut db = sqlite::open_read_write(path)?;
    sqlite::within_patience(&mut db, in_use, progress, |db| rebuild(db, only, progress)).at(path)
}

/// As [`rebuild_store`], inside the caller's transaction.
pub(crate) fn rebuild(
    db: &Connection,
    only: Option<&[String]>,
    progress: &Progress,
) -> Result<Vec<String>> {
    // The markers speak for both of Hermes's indexes, so clearing them means filling both.
    let marked = !hermes::markers(db)?.is_empty();
    let mut chosen = indexes(&sqlite::schema(db)?);
    chosen.retain(|index| {
        !index.is_foreign() && (marked || only.is_none_or(|names| names.contains(&index.name)))
    });
    for index in &chosen {
        progress.report(&format!("Rebuilding {}", index.name), 0, 0)?;
        refill(db, index)?;
    }
    if marked {
        db.execute(&format!("DELETE FROM state_meta WHERE key IN {}", hermes::MARKERS), [])?;
    }
    Ok(chosen.into_iter().map(|index| index.name).collect())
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
    // DROP TABLE must first open the index, which a broken one does not allow.
    db.execute_batch("PRAGMA writable_schema = ON")?;
    db.execute("DELETE FROM sqlite_master WHERE type = 'table' AND name = ?", [&index.name])?;
    db.execute_batch("PRAGMA writable_schema = RESET")?;
    for shadow in index.shadows() {
        db.execute_batch(&format!("DROP TABLE IF EXISTS {}", quote(&shadow)))?;
    }
    db.execute(&index.sql, [])?;
    for (_, sql) in hermes::missing_parts(&sqlite::schema(db)?, index) {
        db.execute_batch(&sql)?;
    }
    Ok(())
}
