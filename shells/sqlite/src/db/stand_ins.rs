//! Working with a schema that needs functions or collations of its own program's.
//!
//! A stand-in lets SQLite open such a table, and gives wrong answers: its function returns NULL,
//! and its collation has an order of its own. So nothing that one computes may be believed or kept.

use std::sync::LazyLock;

use rusqlite::Connection;
use rusqlite::functions::{Context, FunctionFlags};
use rusqlite::types::Null;
use statekeep_format::schema::SchemaObject;
use statekeep_format::sql;

use crate::error::{Error, ErrorKind, Result};

const FLAGS: FunctionFlags = FunctionFlags::SQLITE_UTF8
    .union(FunctionFlags::SQLITE_DETERMINISTIC)
    .union(FunctionFlags::SQLITE_INNOCUOUS);

/// SQLite's own functions, with their numbers of arguments; below zero if that may vary.
static BUILT_IN: LazyLock<Vec<(String, i32)>> = LazyLock::new(|| {
    let list = || -> rusqlite::Result<_> {
        let db = Connection::open_in_memory()?;
        let mut query = db.prepare("SELECT name, narg FROM pragma_function_list")?;
        query.query_map([], |row| row.try_into())?.collect()
    };
    list().unwrap_or_default()
});

pub(crate) fn is_built_in_collation(name: &str) -> bool {
    ["BINARY", "NOCASE", "RTRIM"].iter().any(|known| name.eq_ignore_ascii_case(known))
}

/// Gives `db` a stand-in for each function and collation that these statements may need.
pub(crate) fn lend<'a>(
    db: &Connection,
    statements: impl IntoIterator<Item = &'a str>,
) -> Result<()> {
    for statement in statements {
        for name in sql::collations(statement).iter().filter(|name| !is_built_in_collation(name)) {
            // Most collations ignore case. This one calls no two texts equal, so it rejects no row.
            db.create_collation(name.as_str(), |a, b| {
                (a.to_lowercase(), a).cmp(&(b.to_lowercase(), b))
            })?;
        }
        for (name, count) in unknown_calls(statement) {
            // What SQLite refuses as a function is none: a long name, or a table's many columns.
            let _ = db.create_scalar_function(name.as_str(), count, FLAGS, |_| Ok(Null));
        }
    }
    Ok(())
}

/// Lets `db` load a schema that calls one of SQLite's functions with another number of arguments,
/// as in ICU's `lower(text, locale)`. SQLite calls that schema malformed. These fail when they run.
pub(crate) fn lend_overloads(db: &Connection, schema: &[SchemaObject]) {
    for (name, count) in schema.iter().flat_map(|object| unknown_calls(&object.sql)) {
        if BUILT_IN.iter().any(|(own, _)| name.eq_ignore_ascii_case(own)) {
            let fail = |_: &mut Context<'_>| Err::<Null, _>(rusqlite::Error::InvalidQuery);
            let _ = db.create_scalar_function(name.as_str(), count, FLAGS, fail);
        }
    }
}

fn unknown_calls(statement: &str) -> impl Iterator<Item = (String, i32)> {
    let calls = sql::calls(statement).into_iter();
    let calls = calls.filter_map(|(name, count)| Some((name, count.try_into().ok()?)));
    calls.filter(|(name, count)| !is_built_in(name, *count))
}

fn is_built_in(name: &str, count: i32) -> bool {
    let fits =
        |own: &(String, i32)| (own.1 < 0 || own.1 == count) && name.eq_ignore_ascii_case(&own.0);
    // SQLite's own `match` only keeps the place for a program's.
    !name.eq_ignore_ascii_case("match") && BUILT_IN.iter().any(fits)
}

/// A database of no consequence in which these tables and indexes are made, with stand-ins.
pub(crate) fn model(statements: &[&str]) -> Result<Connection> {
    let db = Connection::open_in_memory()?;
    lend(&db, statements.iter().copied())?;
    make(db, statements)
}

/// What these tables and indexes need that SQLite does not have, in its words.
pub(crate) fn lack(statements: &[&str]) -> Option<String> {
    lack_on(Connection::open_in_memory().ok()?, statements)
}

/// As [`lack`], where `empty` may have been given more than SQLite has.
pub(crate) fn lack_on(empty: Connection, statements: &[&str]) -> Option<String> {
    let error = make(empty, statements).err()?;
    model(statements).is_ok().then(|| error.to_string())
}

fn make(mut db: Connection, statements: &[&str]) -> Result<Connection> {
    // This lets a table be named as SQLite's statistics are.
    db.execute_batch("PRAGMA writable_schema = ON")?;
    // Making a table takes a few dozen steps. Anything longer is a query, and may never end.
    db.progress_handler(100_000, Some(|| true))?;
    statements.iter().try_for_each(|statement| add(&db, statement))?;
    Ok(db)
}

/// Makes one more table or index in a [`model`].
pub(crate) fn add(db: &Connection, statement: &str) -> Result<()> {
    let starts = ["CREATE TABLE", "CREATE INDEX", "CREATE UNIQUE INDEX"];
    let upper = statement.to_ascii_uppercase();
    if !starts.iter().any(|start| upper.starts_with(start)) {
        return Err(Error::new(ErrorKind::Sql, "the statement makes no table or index"));
    }
    Ok(db.execute(statement, []).map(drop)?)
}
