//! Counting the changes that going back to a snapshot has undone. Nothing here writes.

use std::path::Path;

use rusqlite::Connection;
use statekeep_format::schema::quote;
use statekeep_hermes::message;
use statekeep_sqlite::Result;
use statekeep_sqlite::error::At;

use crate::hermes::conversation::{attach_as, columns};
use crate::hermes::{Salvaged, compare};

/// The restore sets this itself.
const EPOCH: &str = "runtime_epoch";

/// How many rows `newer`, a salvage of the replaced store, had edited, added or deleted since
/// `snapshot`, and `live` has as they were. Messages with ids above `sequence` are left out, since
/// a merge has dealt with those, as it has with the sessions that were `rewritten`.
pub(crate) fn count(
    live: &Path,
    (newer, salvaged): (&Path, &Salvaged),
    snapshot: &Path,
    sequence: i64,
    rewritten: &[String],
) -> Result<u64> {
    let db = compare::unread_pair(live, newer)?;
    attach_as(&db, snapshot, "old")?;
    db.execute(
        "CREATE TEMP TABLE rewritten AS SELECT value FROM json_each(?)",
        [serde_json::json!(rewritten).to_string()],
    )?;
    let mut undone = 0;
    for table in salvaged.tables.iter().filter(|table| table.name != EPOCH) {
        let wanted = match table.name.as_str() {
            "messages" => format!("id <= {sequence} AND session_id NOT IN rewritten"),
            "sessions" => format!("source IS NOT '{}'", message::PLACEHOLDER_SOURCE),
            // Rebuilding a search index writes these.
            "state_meta" => "key NOT LIKE 'fts%'".into(),
            _ => "1".into(),
        };
        let (name, names) = (table.name.as_str(), column_names(&db, "other", &table.name)?);
        let (in_live, in_old) = (has(&db, "main", name, &names)?, has(&db, "old", name, &names)?);
        undone += rows(&db, "other", name, &format!("{wanted} AND NOT {in_live} AND NOT {in_old}"))
            .at(newer)?;

        let key = key_names(&db, name)?;
        if table.lossless() && !key.is_empty() {
            let (in_live, in_newer) =
                (has(&db, "main", name, &key)?, has(&db, "other", name, &key)?);
            undone += rows(&db, "old", name, &format!("{wanted} AND {in_live} AND NOT {in_newer}"))
                .at(newer)?;
        }
    }
    Ok(undone)
}

fn rows(db: &Connection, side: &str, table: &str, condition: &str) -> Result<u64> {
    let sql = format!("SELECT count(*) FROM {side}.{} AS it WHERE {condition}", quote(table));
    Ok(db.query_row(&sql, [], |row| row.get::<_, i64>(0))?.unsigned_abs())
}

/// The SQL for: `side` has a row that agrees with `it` in those of `names` that it has too.
fn has(db: &Connection, side: &str, table: &str, names: &[String]) -> Result<String> {
    let shared = column_names(db, side, table)?.into_iter().filter(|name| names.contains(name));
    let agree = shared.map(|name| format!("twin.{0} IS it.{0}", quote(&name)));
    let agree = agree.collect::<Vec<_>>().join(" AND ");
    if agree.is_empty() {
        return Ok("0".into());
    }
    Ok(format!("EXISTS (SELECT 1 FROM {side}.{} AS twin WHERE {agree})", quote(table)))
}

fn column_names(db: &Connection, side: &str, table: &str) -> Result<Vec<String>> {
    Ok(columns(db, side, table)?.into_iter().map(|column| column.name).collect())
}

/// The columns of the table's primary key in the snapshot.
fn key_names(db: &Connection, table: &str) -> Result<Vec<String>> {
    let mut query = db.prepare("SELECT name FROM pragma_table_info(?, 'old') WHERE pk > 0")?;
    Ok(query.query_map([table], |row| row.get(0))?.collect::<rusqlite::Result<_>>()?)
}
