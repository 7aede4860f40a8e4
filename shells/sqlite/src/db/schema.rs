//! Probing a store's shape. A schema's version number does not tell it.

use rusqlite::Connection;
use statekeep_format::schema::SchemaObject;

use super::lossy_text;
use crate::error::Result;

/// Every object, in the order in which they were made.
pub fn schema(db: &Connection) -> Result<Vec<SchemaObject>> {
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
pub fn schema_version(db: &Connection) -> Result<i64> {
    Ok(db.pragma_query_value(None, "schema_version", |row| row.get(0))?)
}

pub fn has_table(db: &Connection, name: &str) -> Result<bool> {
    let sql = "SELECT 1 FROM main.sqlite_master WHERE type = 'table' AND name = ?";
    Ok(db.prepare(sql)?.exists([name])?)
}

/// A table's columns in stored order; none if there is no such table.
pub fn columns(db: &Connection, table: &str) -> Result<Vec<String>> {
    let mut query = db.prepare("SELECT name FROM pragma_table_info(?, 'main')")?;
    let names = query.query_map([table], |row| Ok(lossy_text(row, 0)?.unwrap_or_default()))?;
    Ok(names.collect::<rusqlite::Result<_>>()?)
}
