//! Comparing a store with a snapshot of which only the last few messages are known.

use std::path::Path;

use rusqlite::Connection;
use statekeep_core::restore::Lineage;
use statekeep_hermes::manifest::Mark;
use statekeep_sqlite::Result;

use super::{chats, counts};

const MARKS: u32 = 20;

pub(crate) fn last(store: &Path) -> Result<Vec<Mark>> {
    read(store, |db| {
        let mut query =
            db.prepare("SELECT id, session_id, timestamp FROM messages ORDER BY id DESC LIMIT ?")?;
        let marks = query.query_map([MARKS], |row| {
            // What is not text and a number cannot be looked for again.
            let id = row.get(0)?;
            Ok(row
                .get(1)
                .ok()
                .zip(row.get(2).ok().filter(|it: &f64| it.is_finite()))
                .map(|(session, time)| (id, session, time)))
        })?;
        Ok(marks.filter_map(Result::transpose).collect::<rusqlite::Result<_>>()?)
    })
}

/// How many of `marks` the store lacks, going by session and time.
pub(crate) fn lacking(store: &Path, marks: &[Mark]) -> Result<u64> {
    let sql = "SELECT 1 FROM messages WHERE ?1 NOTNULL AND session_id = ?2 AND timestamp = ?3";
    Ok(marks.len() as u64 - read(store, |db| count(db, sql, marks))?)
}

/// The store's ids against those of a snapshot that had given out `sequence`.
pub(crate) fn lineage(store: &Path, sequence: i64, marks: &[Mark]) -> Result<Lineage> {
    let sql =
        "SELECT 1 FROM messages WHERE id = ?1 AND (session_id IS NOT ?2 OR timestamp IS NOT ?3)";
    let (store_sequence, reused) =
        read(store, |db| Ok((counts::sequence(db)?, count(db, sql, marks)?)))?;
    Ok(Lineage { store_sequence, snapshot_sequence: sequence, id_reused: reused > 0 })
}

/// How many of the store's messages have ids above `sequence`.
pub(crate) fn newer(store: &Path, sequence: i64) -> Result<u64> {
    let sql = "SELECT count(*) FROM messages WHERE id > ?";
    read(store, |db| Ok(db.query_row(sql, [sequence], |row| row.get::<_, i64>(0))?.unsigned_abs()))
}

fn count(db: &Connection, sql: &str, marks: &[Mark]) -> Result<u64> {
    let mut query = db.prepare(sql)?;
    marks.iter().map(|(id, session, time)| Ok(u64::from(query.exists((id, session, time))?))).sum()
}

fn read<T: Default>(store: &Path, work: impl Fn(&Connection) -> Result<T>) -> Result<T> {
    chats::read(store, work).map(Option::unwrap_or_default)
}
