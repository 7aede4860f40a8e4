//! The few numbers that describe a store's history.

use std::path::Path;

use rusqlite::{Connection, OptionalExtension};
use statekeep_hermes::manifest::Counts;
use statekeep_sqlite::error::At;
use statekeep_sqlite::error::failed_reads::checked_reads;
use statekeep_sqlite::{Result, db};

pub(crate) fn of(db: &Connection) -> Result<Counts> {
    // `count(*)` would answer from an index, which may be the one thing that is broken.
    let rows = |table| -> Result<u64> {
        Ok(value::<i64>(db, table, "sum(1)", "NOT INDEXED")?.unwrap_or(0).unsigned_abs())
    };
    let mut counts = Counts::default();
    (counts.sessions, counts.messages) = (rows("sessions")?, rows("messages")?);
    counts.last_message_at = value(db, "messages", "CAST(timestamp AS REAL)", "ORDER BY id DESC")?;
    (counts.sequence, counts.runtime_epoch) = (sequence(db)?, epoch(db)?);
    Ok(counts)
}

/// Of a store that nobody writes. A broken schema entry does not hide sound rows.
pub(crate) fn of_copy(store: &Path) -> Result<Counts> {
    checked_reads(|| {
        let db = db::open_source(store)?;
        db.execute_batch("PRAGMA writable_schema = ON")?;
        of(&db)
    })
    .at(store)
}

/// The last message id that was given out.
pub(crate) fn sequence(db: &Connection) -> Result<i64> {
    let recorded = value(db, "sqlite_sequence", "CAST(seq AS INTEGER)", "WHERE name = 'messages'")?;
    Ok(recorded.max(value(db, "messages", "max(id)", "")?).unwrap_or(0))
}

pub(crate) fn epoch(db: &Connection) -> Result<Option<i64>> {
    value(db, "runtime_epoch", "CAST(max(epoch) AS INTEGER)", "")
}

fn value<T: rusqlite::types::FromSql>(
    db: &Connection,
    table: &str,
    what: &str,
    rest: &str,
) -> Result<Option<T>> {
    if !db::has_table(db, table)? {
        return Ok(None);
    }
    let sql = format!("SELECT {what} FROM main.{table} {rest} LIMIT 1");
    Ok(db.query_row(&sql, [], |row| row.get(0)).optional()?.flatten())
}
