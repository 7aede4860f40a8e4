//! What the two schemas of a merge have in common. We never migrate Hermes's, so only that is copied.

use rusqlite::Connection;
use statekeep_format::schema::quote;
use statekeep_sqlite::Result;

use crate::hermes::conversation::columns;

/// The quoted columns that a table has on both sides, less `except`.
pub(super) fn shared(db: &Connection, table: &str, except: &[&str]) -> Result<Vec<String>> {
    let theirs = columns(db, "other", table)?;
    let ours = columns(db, "main", table)?.into_iter().map(|column| column.name);
    let both = ours.filter(|name| theirs.iter().any(|column| column.name == *name));
    Ok(both.filter(|name| !except.contains(&name.as_str())).map(|name| quote(&name)).collect())
}

/// Each table and column of ours with a foreign key to `table`.
pub(super) fn referring_to(db: &Connection, table: &str) -> Result<Vec<(String, String)>> {
    let mut query = db.prepare(
        "SELECT name, \"from\" FROM main.sqlite_master, pragma_foreign_key_list(name, 'main')
         WHERE type = 'table' AND rootpage > 0 AND \"table\" = ?",
    )?;
    Ok(query.query_map([table], |row| row.try_into())?.collect::<rusqlite::Result<_>>()?)
}
