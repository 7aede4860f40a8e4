//! The few numbers that describe a store's history.

use std::path::Path;

use rusqlite::{Connection, OptionalExtension};
use statekeep_hermes::manifest::Counts;
use statekeep_sqlite::error::At;
use statekeep_sqlite::error::failed_reads::checked_reads;
use statekeep_sqlite::sys::fs;
use statekeep_sqlite::{Progress, Result, db};

pub(crate) fn of(db: &Connection) -> Result<Counts> {
    // `count(*)` would answer from an index, which may be the one thing that is broken.
    let mut counts = Counts::default();
    counts.sessions =
        value::<i64>(db, "sessions", "sum(1)", "NOT INDEXED")?.unwrap_or(0).unsigned_abs();
    if db::has_table(db, "messages")? {
        let has_text = db::columns(db, "messages")?.iter().any(|name| name == "content");
        let text = if has_text { "octet_length(content) > 0" } else { "0" };
        let sql = format!("SELECT total(1), total({text}) FROM main.messages NOT INDEXED");
        let [all, with_text]: [f64; 2] =
            db.query_row(&sql, [], |row| Ok([row.get(0)?, row.get(1)?]))?;
        (counts.messages, counts.with_text) = (all as u64, with_text as u64);
    }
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

/// Of a store that may be in use, or absent.
pub(crate) fn of_live(store: &Path, progress: &Progress) -> Result<Counts> {
    if fs::size(store)? == 0 {
        return Ok(Counts::default());
    }
    db::giving_way(store, progress, |store, progress| {
        checked_reads(|| {
            let mut db = db::open_read_only(store)?;
            progress.watch(&mut db)?;
            db.execute_batch("PRAGMA writable_schema = ON; BEGIN")?;
            of(&db)
        })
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
