//! The few numbers that describe a store's history.

use std::path::Path;

use rusqlite::{Connection, OptionalExtension};
use serde::{Deserialize, Serialize};

use crate::error::At;
use crate::{Result, sqlite};

/// How much history a store holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Counts {
    /// How many sessions.
    pub sessions: u64,
    /// How many messages, inactive ones included.
    pub messages: u64,
    /// The time of the message with the highest id, in Unix seconds.
    pub last_message_at: Option<f64>,
    /// The last message id that was given out.
    pub sequence: i64,
    /// The store's `runtime_epoch`, in releases of Hermes that keep one.
    pub runtime_epoch: Option<i64>,
}

impl Counts {
    pub(crate) fn of(db: &Connection) -> Result<Self> {
        // `count(*)` would answer from an index, which may be the one thing that is broken.
        let rows = |table| -> Result<u64> {
            Ok(value::<i64>(db, table, "sum(1)", "NOT INDEXED")?.unwrap_or(0).unsigned_abs())
        };
        Ok(Self {
            sessions: rows("sessions")?,
            messages: rows("messages")?,
            last_message_at: value(db, "messages", "CAST(timestamp AS REAL)", "ORDER BY id DESC")?,
            sequence: sequence(db)?,
            runtime_epoch: epoch(db)?,
        })
    }

    /// Of a store that nobody writes. A broken schema entry does not hide sound rows.
    pub(crate) fn of_copy(store: &Path) -> Result<Self> {
        sqlite::checked_reads(|| {
            let db = sqlite::open_source(store)?;
            db.execute_batch("PRAGMA writable_schema = ON")?;
            Self::of(&db)
        })
        .at(store)
    }

    pub(crate) fn has_rows(self) -> bool {
        self.sessions > 0 || self.messages > 0
    }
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
    if !sqlite::has_table(db, table)? {
        return Ok(None);
    }
    let sql = format!("SELECT {what} FROM main.{table} {rest} LIMIT 1");
    Ok(db.query_row(&sql, [], |row| row.get(0)).optional()?.flatten())
}
