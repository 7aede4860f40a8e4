//! Small stores, and ways to look into them.

use std::path::{Path, PathBuf};

use statekeep_sqlite::rusqlite::{Connection, Transaction};
use statekeep_sqlite::{Result, Store};
use tempfile::TempDir;

/// One parent with a hundred children, which go with it.
pub const FAMILY: &str = "CREATE TABLE parents(name TEXT PRIMARY KEY);
    CREATE TABLE children(n, parent REFERENCES parents ON DELETE CASCADE);
    INSERT INTO parents VALUES ('acme');
    WITH RECURSIVE c(n) AS (VALUES (1) UNION ALL SELECT n + 1 FROM c WHERE n < 100)
    INSERT INTO children SELECT n, 'acme' FROM c;";

/// SQLite's own recipe.
pub const REBUILD: &str = "PRAGMA foreign_keys = OFF;
    CREATE TABLE new(name TEXT PRIMARY KEY, plan); INSERT INTO new SELECT name, 1 FROM parents;
    DROP TABLE parents; ALTER TABLE new RENAME TO parents; PRAGMA foreign_keys = ON;";

pub fn scratch() -> (TempDir, PathBuf) {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("notes.db");
    (dir, path)
}

pub fn run(sql: &str) -> impl FnOnce(&Transaction<'_>) -> Result<()> + Send + use<> {
    let sql = sql.to_owned();
    move |db| Ok(db.execute_batch(&sql)?)
}

pub fn store(schema: &str) -> (TempDir, PathBuf, Store) {
    let (dir, path) = scratch();
    let store = Store::open(&path, run(schema)).unwrap();
    (dir, path, store)
}

/// The first column of each row, as another program would read it.
pub fn ask(path: &Path, sql: &str) -> String {
    let db = Connection::open(path).unwrap();
    let sql = format!("WITH q(v) AS ({sql}) SELECT coalesce(group_concat(v, ' '), '') FROM q");
    db.query_row(&sql, [], |row| row.get(0)).unwrap()
}

/// Overwrites the first leaf of a table, in a file that nobody has open.
pub fn lose_page(path: &Path, table: &str) {
    let sql =
        format!("SELECT pageno FROM dbstat WHERE name = '{table}' AND pagetype = 'leaf' LIMIT 1");
    let page: usize = ask(path, &sql).parse().unwrap();
    let mut bytes = std::fs::read(path).unwrap();
    bytes[(page - 1) * 4096..page * 4096].fill(0xff);
    std::fs::write(path, bytes).unwrap();
}
