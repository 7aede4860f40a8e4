//! What plain SQLite can read from a database and its sidecars.
//!
//! It reads a copy, since opening a database can roll it back or checkpoint it.

use std::collections::HashMap;
use std::fmt::Write;
use std::fs;
use std::path::Path;

use anyhow::Result;
use rusqlite::Connection;
use rusqlite::config::DbConfig;
use rusqlite::types::ValueRef;

pub(super) const SIDECARS: [&str; 3] = ["-wal", "-journal", "-shm"];

/// Columns that follow from other rows, from a row's position, or from when a command was run.
const DERIVED: [(&str, &str); 5] = [
    ("delivery_obligations", "updated_at"),
    ("messages", "id"),
    ("messages", "display_order"),
    ("sessions", "message_count"),
    ("sessions", "tool_call_count"),
];

#[derive(Debug, Default)]
pub(super) struct Content {
    /// Each readable row, as its table and its text.
    pub rows: Vec<(String, String)>,
    /// If some rows or all cannot be read, the hash of the file once a dead writer is rolled back.
    pub damaged: Option<blake3::Hash>,
    /// What is not data and should still end as it does undisturbed: the schema, the journal mode,
    /// and whether the indexes agree with the rows.
    pub shape: Vec<String>,
}

/// `files` are the database's and its sidecars' bytes, each with its suffix.
pub(super) fn read(files: &[(&str, &[u8])], scratch: &Path) -> Result<Content> {
    let folder = tempfile::tempdir_in(scratch)?;
    for (suffix, bytes) in files {
        fs::write(folder.path().join(format!("copy{suffix}")), bytes)?;
    }
    let db = Connection::open(folder.path().join("copy"))?;
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    let mut content = Content::default();
    if read_rows(&db, &mut content.rows).is_ok() {
        content.shape = shape(&db)?;
        return Ok(content);
    }
    drop(db);
    content.damaged = Some(blake3::hash(&fs::read(folder.path().join("copy"))?));
    content.shape.push("integrity broken".into());
    Ok(content)
}

/// Reads all that it can, and then gives the first error.
fn read_rows(db: &Connection, found: &mut Vec<(String, String)>) -> rusqlite::Result<()> {
    let mut result = Ok(());
    let tables = "SELECT name FROM sqlite_schema
         WHERE type = 'table' AND name NOT LIKE 'sqlite%' AND name NOT LIKE '%fts%'";
    for table in texts(db, tables)? {
        let mut rows = Vec::new();
        if let Err(error) = scan(db, &table, "ASC", &mut rows) {
            result = result.and(Err(error));
            // This stops at the damage too, but from its other side.
            scan(db, &table, "DESC", &mut rows).ok();
            rows.sort();
            rows.dedup();
        }
        // A row that is there twice is two items.
        let mut seen = HashMap::new();
        for (_, text) in rows {
            let count = seen.entry(text.clone()).and_modify(|count| *count += 1).or_insert(1);
            let text = if *count == 1 { text } else { format!("{text} (number {count})") };
            found.push((table.clone(), text));
        }
    }
    result
}

fn shape(db: &Connection) -> rusqlite::Result<Vec<String>> {
    let mut shape = Vec::new();
    for query in [
        "SELECT type || ' ' || name FROM sqlite_schema",
        "SELECT 'journal mode ' || journal_mode FROM pragma_journal_mode",
        "SELECT 'integrity ' || iif(integrity_check = 'ok', 'ok', 'broken')
         FROM pragma_integrity_check(1)",
    ] {
        let failed = |_| vec!["integrity broken".into()];
        shape.extend(texts(db, query).unwrap_or_else(failed));
    }
    for index in texts(db, "SELECT name FROM sqlite_schema WHERE sql LIKE '%USING fts5%'")? {
        let check = format!("INSERT INTO {index}({index}, rank) VALUES ('integrity-check', 1)");
        if db.execute_batch(&check).is_err() {
            shape.push(format!("{index} disagrees with the messages"));
        }
    }
    Ok(shape)
}

fn texts(db: &Connection, query: &str) -> rusqlite::Result<Vec<String>> {
    db.prepare(query)?.query_map([], |row| row.get(0))?.collect()
}

fn scan(
    db: &Connection,
    table: &str,
    order: &str,
    found: &mut Vec<(i64, String)>,
) -> rusqlite::Result<()> {
    let mut query = db.prepare(&format!("SELECT rowid, * FROM \"{table}\" ORDER BY 1 {order}"))?;
    let columns: Vec<_> = query.column_names().map(String::from).collect();
    let mut rows = query.query([])?;
    while let Some(row) = rows.next()? {
        let mut text = String::new();
        for (index, column) in columns.iter().enumerate().skip(1) {
            if DERIVED.contains(&(table, column)) {
                continue;
            }
            let _ = match row.get_ref(index)? {
                ValueRef::Null => Ok(()),
                ValueRef::Integer(value) => write!(text, "{column}={value} "),
                ValueRef::Real(value) => write!(text, "{column}={value} "),
                ValueRef::Text(value) => {
                    write!(text, "{column}={} ", String::from_utf8_lossy(value))
                }
                ValueRef::Blob(value) => write!(text, "{column}={} ", blake3::hash(value)),
            };
        }
        found.push((row.get(0)?, text));
    }
    Ok(())
}
