//! The markers and triggers around Hermes's search indexes.

use rusqlite::Connection;
use statekeep_format::schema::quote;
use statekeep_hermes::schema::has_hermes_messages;
use statekeep_hermes::search::{EVENTS, INDEXES, MARKERS, Storage, WHOLE_UP_TO, has_boundary};
use statekeep_sqlite::{Result, db, search};

use super::Hermes;

/// Declares each of the two indexes that is not there, in a store that has lost part of its schema.
pub(crate) fn declare_missing(db: &Connection) -> Result<()> {
    let schema = db::schema(db)?;
    let marker = "SELECT 1 FROM state_meta WHERE key = 'fts_storage_version'";
    let is_marked = db::has_table(db, "state_meta")? && db.prepare(marker)?.exists([])?;
    for index in INDEXES.into_iter().filter(|index| schema.iter().all(|it| it.name != *index)) {
        if has_hermes_messages(&schema) == Some(true) {
            let storage = if is_marked { Storage::External } else { Storage::of(&schema, index) };
            db.execute(&storage.declaration(index), [])?;
        }
    }
    Ok(())
}

/// The markers that are set.
pub(crate) fn markers(db: &Connection) -> Result<Vec<String>> {
    if db::columns(db, "state_meta")?.iter().all(|column| column != "key") {
        return Ok(Vec::new());
    }
    let mut query = db.prepare(&format!("SELECT key FROM state_meta WHERE key IN {MARKERS}"))?;
    Ok(query.query_map([], |row| row.get(0))?.collect::<rusqlite::Result<_>>()?)
}

/// Says that every message so far is indexed whole. The triggers of storage 2 would otherwise take
/// out less of one than went in.
pub(crate) fn stamp_boundary(db: &Connection) -> Result<()> {
    if has_boundary(&db::schema(db)?) {
        let sql = "INSERT OR REPLACE INTO main.state_meta SELECT ?, coalesce(max(id), 0) FROM main.messages";
        db.execute(sql, [WHOLE_UP_TO])?;
    }
    Ok(())
}

/// Hermes rebuilds its indexes at its next start if this key is there, whatever its value. It then
/// indexes every message whole, and does not note that.
pub(crate) fn hand_over(db: &Connection) -> Result<()> {
    if db::has_table(db, "state_meta")? {
        db.execute("INSERT OR REPLACE INTO main.state_meta VALUES ('fts_stale', 'statekeep')", [])?;
        stamp_boundary(db)?;
    }
    Ok(())
}

pub(crate) fn is_handed_over(db: &Connection) -> Result<bool> {
    let sql = "SELECT 1 FROM main.state_meta WHERE key = 'fts_stale' AND value = 'statekeep'";
    Ok(db::has_table(db, "state_meta")? && db.prepare(sql)?.exists([])?)
}

/// Lets `messages` be written although an index's tokenizer is missing, as Hermes does: drops that
/// index's triggers and marks it stale, for Hermes to rebuild. Returns the indexes so detached.
pub(crate) fn detach_foreign(db: &Connection) -> Result<Vec<String>> {
    let schema = db::schema(db)?;
    let mut detached = Vec::new();
    for index in
        search::indexes(&schema, &Hermes).into_iter().filter(|it| it.declaration.needs_extension())
    {
        let Some(kind) = index.name.strip_prefix("messages_") else { continue };
        for event in EVENTS {
            db.execute_batch(&format!(
                "DROP TRIGGER IF EXISTS main.{}",
                quote(&format!("{}_{event}", index.name))
            ))?;
        }
        db.execute(
            "INSERT OR REPLACE INTO main.state_meta(key, value) VALUES (? || '_stale', '1')",
            [kind],
        )?;
        detached.push(index.name);
    }
    Ok(detached)
}
