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

/// Gives each of two tables or indexes the other's pages. The schema must be writable.
pub(crate) fn exchange_pages(db: &Connection, one: &str, other: &str) -> Result<()> {
    let named = "FROM sqlite_master WHERE rootpage > 0 AND name IN (?1, ?2)";
    let sum: i64 =
        db.query_row(&format!("SELECT sum(rootpage) {named}"), [one, other], |row| row.get(0))?;
    let exchange =
        "UPDATE sqlite_master SET rootpage = ? - rootpage WHERE rootpage > 0 AND name IN (?, ?)";
    Ok(db.execute(exchange, (sum, one, other)).map(drop)?)
}

/// Makes a virtual table whose own tables are there already. Its module is not asked, or needed.
pub(crate) fn declare(db: &Connection, name: &str, sql: &str) -> Result<()> {
    db.execute_batch("PRAGMA writable_schema = ON")?;
    db.execute("INSERT INTO sqlite_master VALUES ('table', ?1, ?1, 0, ?2)", [name, sql])?;
    Ok(db.execute_batch("PRAGMA writable_schema = RESET")?)
}
