//! Probing a store's shape. A schema's version number does not tell it.

use rusqlite::Connection;
use statekeep_format::page::TreeKind;

use super::lossy_text;
use crate::Result;

/// One row of `sqlite_master`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct SchemaObject {
    /// `table`, `index`, `view` or `trigger`.
    pub(crate) kind: String,
    pub(crate) name: String,
    pub(crate) table: String,
    /// 0 for what has no pages: views, triggers and virtual tables.
    pub(crate) root_page: u32,
    /// Empty for an automatic index.
    pub(crate) sql: String,
}

impl SchemaObject {
    /// Whether it is a table with pages of its own.
    pub(crate) fn is_stored_table(&self) -> bool {
        self.kind == "table" && self.root_page != 0
    }

    /// The kind of tree that its statement suggests.
    pub(crate) fn tree_kind(&self) -> TreeKind {
        let is_keyed = self.kind == "index" || self.sql.ends_with("WITHOUT ROWID");
        if is_keyed { TreeKind::Index } else { TreeKind::Table }
    }
}

/// Every object, in the order in which they were made.
pub(crate) fn schema(db: &Connection) -> Result<Vec<SchemaObject>> {
    let mut query =
        db.prepare("SELECT type, name, tbl_name, rootpage, sql FROM main.sqlite_master")?;
    let objects = query.query_map([], |row| {
        let text = |index| lossy_text(row, index).map(Option::unwrap_or_default);
        let root_page = row.get(3).unwrap_or(0);
        Ok(SchemaObject {
            kind: text(0)?,
            name: text(1)?,
            table: text(2)?,
            root_page,
            sql: text(4)?,
        })
    })?;
    Ok(objects.collect::<rusqlite::Result<_>>()?)
}

/// The number that changes with the schema.
pub(crate) fn schema_version(db: &Connection) -> Result<i64> {
    Ok(db.pragma_query_value(None, "schema_version", |row| row.get(0))?)
}

pub(crate) fn has_table(db: &Connection, name: &str) -> Result<bool> {
    let sql = "SELECT 1 FROM main.sqlite_master WHERE type = 'table' AND name = ?";
    Ok(db.prepare(sql)?.exists([name])?)
}

/// A table's columns in stored order; none if there is no such table.
pub(crate) fn columns(db: &Connection, table: &str) -> Result<Vec<String>> {
    let mut query = db.prepare("SELECT name FROM pragma_table_info(?, 'main')")?;
    let names = query.query_map([table], |row| Ok(lossy_text(row, 0)?.unwrap_or_default()))?;
    Ok(names.collect::<rusqlite::Result<_>>()?)
}

/// Any name, as an SQL identifier.
pub(crate) fn quote(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// The half of its history that a Hermes store lacks. Hermes makes `state_meta` after both.
pub(crate) fn dropped_history_table(schema: &[SchemaObject]) -> Option<&'static str> {
    let has = |name| schema.iter().any(|object| object.name == name);
    match (has("schema_version") && has("state_meta"), has("sessions"), has("messages")) {
        (true, false, true) => Some("sessions"),
        (true, true, false) => Some("messages"),
        _ => None,
    }
}

/// Whether `messages` is Hermes's, and so `messages_fts` too: other programs use those names.
/// `None` if the schema has no legible `messages`.
pub(crate) fn has_hermes_messages(schema: &[SchemaObject]) -> Option<bool> {
    let messages = schema.iter().find(|object| object.kind == "table" && object.name == "messages");
    let sql = &messages.filter(|table| table.sql.contains('('))?.sql;
    let has = |name: &&str| schema.iter().any(|object| object.name == *name);
    // The two tables vouch for a statement in which a byte has changed.
    Some(
        ["session_id", "tool_name", "tool_calls"].iter().all(|column| sql.contains(column))
            || ["state_meta", "schema_version"].iter().all(has),
    )
}

/// Whether a whole schema is a Hermes store's.
pub(crate) fn is_hermes(schema: &[SchemaObject]) -> bool {
    has_hermes_messages(schema).unwrap_or(schema.iter().any(|object| object.name == "state_meta"))
}
