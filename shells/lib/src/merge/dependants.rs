//! The rows of other tables that belong to a merged session. Queued work is never among them.

use std::path::Path;

use rusqlite::Connection;
use statekeep_format::schema::quote;
use statekeep_hermes::session::{HANDOFF, QUEUES, STATUS_COLUMNS, UNFINISHED};
use statekeep_sqlite::{Result, db};

use super::columns::{referring_to, shared};
use crate::hermes::conversation::has_column;

/// Adds those of the new sessions, where ours do not have their keys, and their use of each model.
pub(super) fn add(db: &Connection) -> Result<()> {
    for (table, column) in referring_to(db, "sessions")? {
        let list = shared(db, &table, &[])?;
        if ["messages", "sessions"].contains(&table.as_str()) || !list.contains(&quote(&column)) {
            continue;
        }
        let queued = is_queued(db, "other", &table)?;
        let copy = |policy: &str, sessions: &str| {
            let (table, column, list) = (quote(&table), quote(&column), list.join(", "));
            db.execute_batch(&format!(
                "INSERT OR {policy} INTO main.{table}({list}) SELECT {list} FROM other.{table}
                 WHERE {column} IN (SELECT id FROM planned_sessions WHERE {sessions}) AND NOT ({queued})"
            ))
        };
        copy("IGNORE", "is_new")?;
        if table == "session_model_usage" {
            copy("REPLACE", "state = 'take'")?;
            copy("IGNORE", "is_changed")?;
        }
    }
    Ok(())
}

/// The SQL for: a row of `table` is work that is, or may be, still to do.
fn is_queued(db: &Connection, side: &str, table: &str) -> Result<String> {
    let mut condition = u8::from(QUEUES.contains(&table)).to_string();
    for column in STATUS_COLUMNS {
        if has_column(db, side, table, column)? {
            condition += &format!(" OR coalesce({column}, '') IN {UNFINISHED}");
        }
    }
    Ok(condition)
}

/// Takes the queued work out of a copy that is to be adopted whole.
pub(super) fn drop_queued(staged: &Path) -> Result<()> {
    let db = db::open_private(staged)?;
    let tables = referring_to(&db, "sessions")?.into_iter().map(|(table, _)| table);
    for table in tables.chain(QUEUES.map(String::from)) {
        if !["messages", "sessions"].contains(&table.as_str()) && db::has_table(&db, &table)? {
            db.execute_batch(&format!(
                "DELETE FROM {} WHERE {}",
                quote(&table),
                is_queued(&db, "main", &table)?
            ))?;
        }
    }
    let [state, ..] = HANDOFF;
    if has_column(&db, "main", "sessions", state)? {
        db.execute_batch(&format!(
            "UPDATE sessions SET {state} = NULL WHERE {state} IN {UNFINISHED}"
        ))?;
    }
    Ok(db.close().map_err(|(_, error)| error)?)
}

/// This home's routes to the new sessions, for chats that have no route now.
pub(super) fn add_routes(db: &Connection, home: &Path) -> Result<()> {
    let list = shared(db, "gateway_routing", &[])?;
    if ["scope", "entry_json"].iter().all(|column| list.contains(&quote(column))) {
        let list = list.join(", ");
        let sql = format!(
            "INSERT OR IGNORE INTO main.gateway_routing({list}) SELECT {list} FROM other.gateway_routing
             WHERE scope = ? AND iif(json_valid(entry_json), entry_json ->> 'session_id', NULL)
                 IN (SELECT id FROM planned_sessions WHERE is_new)"
        );
        db.execute(&sql, [home.join("sessions").to_string_lossy()])?;
    }
    Ok(())
}
