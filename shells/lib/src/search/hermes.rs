//! What Hermes expects around its two search indexes: views, triggers and markers.
//!
//! The store's own statements are always preferred. These stand in for the ones that are gone.

use rusqlite::Connection;

use super::layout::{SearchIndex, Source, indexes};
use crate::Result;
use crate::sqlite::{self, SchemaObject, quote};

const WORDS: &str = "messages_fts";
const TRIGRAMS: &str = "messages_fts_trigram";
pub(super) const INDEXES: [&str; 2] = [WORDS, TRIGRAMS];
const EVENTS: [&str; 3] = ["insert", "delete", "update"];

// In these fragments `@` stands for the message.
/// The one column of an inline index.
pub(super) const INLINE_TEXT: &str = "coalesce(@.content, '') || ' ' || coalesce(@.tool_name, '') || ' ' || coalesce(@.tool_calls, '')";
const SHORTENED_CONTENT: &str =
    "iif(@.role = 'tool', substr(coalesce(@.content, ''), 1, 8192), @.content)";
const IS_SPOKEN: &str = "@.role <> 'tool' AND EXISTS (
    SELECT 1 FROM sessions s WHERE s.id = @.session_id AND s.source NOT IN ('cron', 'subagent')
    AND iif(json_valid(s.model_config), json_extract(s.model_config, '$._delegate_from'), NULL) IS NULL)";
/// True of a message that no unfinished backfill has yet to reach.
pub(super) const IS_REACHED: &str = "NOT (
    @.id > coalesce((SELECT CAST(value AS INTEGER) FROM state_meta WHERE key = 'fts_rebuild_progress'), -1) AND
    @.id <= coalesce((SELECT CAST(value AS INTEGER) FROM state_meta WHERE key = 'fts_rebuild_high_water'), -1))";

/// The `state_meta` keys that say that the indexes are detached or half filled.
pub(super) const MARKERS: &str =
    "('fts_stale', 'fts_rebuild_deferral', 'fts_rebuild_high_water', 'fts_rebuild_progress')";

/// Whether Hermes has marked its indexes as stale or half filled.
pub(crate) fn is_detached(db: &Connection) -> Result<bool> {
    Ok(!markers(db)?.is_empty())
}

fn has(schema: &[SchemaObject], name: &str) -> bool {
    schema.iter().any(|object| object.name == name)
}

/// Whether anything of this index is in the schema. With nothing there, Hermes makes it anew.
pub(super) fn has_parts(schema: &[SchemaObject], index: &str) -> bool {
    let parts = ["", "_data", "_idx", "_config", "_docsize", "_insert", "_delete", "_update"];
    has(schema, "messages") && parts.iter().any(|part| has(schema, &format!("{index}{part}")))
}

/// The statement that makes an index, in the layout that the rest of the schema shows.
pub(super) fn declaration(schema: &[SchemaObject], index: &str) -> String {
    let is_external = shows_external(schema) && !has(schema, &format!("{index}_content"));
    declaration_in(is_external, index)
}

fn shows_external(schema: &[SchemaObject]) -> bool {
    let views = INDEXES.map(|name| format!("{name}_src"));
    schema.iter().any(|object| views.iter().any(|view| object.sql.contains(view)))
}

/// Declares each of the two indexes that is not there, in a store that has lost part of its schema.
pub(crate) fn declare_missing(db: &Connection) -> Result<()> {
    let schema = sqlite::schema(db)?;
    let marker = "SELECT 1 FROM state_meta WHERE key = 'fts_storage_version'";
    let is_external = shows_external(&schema)
        || (sqlite::has_table(db, "state_meta")? && db.prepare(marker)?.exists([])?);
    for index in INDEXES
        .into_iter()
        .filter(|index| sqlite::has_hermes_messages(&schema) == Some(true) && !has(&schema, index))
    {
        db.execute(&declaration_in(is_external, index), [])?;
    }
    Ok(())
}

fn declaration_in(is_external: bool, index: &str) -> String {
    let source = format!(", content='{index}_src', content_rowid='id'");
    let arguments = match (is_external, index) {
        (false, _) => "content".to_owned(),
        (true, WORDS) => format!("content, tool_name, tool_calls{source}"),
        (true, _) => format!("content, tool_name{source}"),
    };
    let tokenizer = if index == TRIGRAMS { ", tokenize='trigram'" } else { "" };
    format!("CREATE VIRTUAL TABLE {index} USING fts5({arguments}{tokenizer})")
}

/// The name and statement of each view and trigger that this index needs and the schema lacks.
pub(super) fn missing_parts(schema: &[SchemaObject], index: &SearchIndex) -> Vec<(String, String)> {
    let name = index.name.as_str();
    if !INDEXES.contains(&name) || !sqlite::is_hermes(schema) {
        return Vec::new();
    }
    let view = format!("{name}_src");
    let reads_view = matches!(&index.source, Source::External { table, .. } if *table == view);
    let value = |column: &String| match column.as_str() {
        "content" if index.source == Source::Messages => INLINE_TEXT.into(),
        "content" if name == WORDS && reads_view => format!("{SHORTENED_CONTENT} AS content"),
        _ => format!("@.{}", quote(column)),
    };
    let values = index.columns.iter().map(value).collect::<Vec<_>>().join(", ");
    let columns = index.columns.iter().map(|column| quote(column)).collect::<Vec<_>>().join(", ");
    let filter = if name == TRIGRAMS && reads_view { IS_SPOKEN } else { "1" };

    let (add, remove, watched) = if index.source == Source::Messages {
        let add = format!("INSERT INTO {name}(rowid, {columns}) VALUES (@.id, {values});");
        (add, format!("DELETE FROM {name} WHERE rowid = @.id;"), String::new())
    } else {
        let row = format!("@.id, {values} WHERE {filter} AND {IS_REACHED};");
        (
            format!("INSERT INTO {name}(rowid, {columns}) SELECT {row}"),
            format!("INSERT INTO {name}({name}, rowid, {columns}) SELECT 'delete', {row}"),
            format!(" OF {}, role", index.columns.join(", ")),
        )
    };
    let (add, remove) = (add.replace('@', "new"), remove.replace('@', "old"));
    let triggers = [
        ("INSERT".into(), add.clone()),
        ("DELETE".into(), remove.clone()),
        (format!("UPDATE{watched}"), remove + &add),
    ];

    let select =
        format!("SELECT @.id, @.role, {values} FROM messages @ WHERE {filter}").replace('@', "m");
    let mut parts: Vec<_> = reads_view
        .then(|| (view.clone(), format!("CREATE VIEW {view} AS {select}")))
        .into_iter()
        .collect();
    for (suffix, (event, body)) in EVENTS.iter().zip(triggers) {
        let trigger = format!("{name}_{suffix}");
        let sql = format!("CREATE TRIGGER {trigger} AFTER {event} ON messages BEGIN {body} END");
        parts.push((trigger, sql));
    }
    parts.retain(|(part, _)| !has(schema, part));
    parts
}

/// The markers that are set.
pub(super) fn markers(db: &Connection) -> Result<Vec<String>> {
    if !sqlite::has_table(db, "state_meta")? {
        return Ok(Vec::new());
    }
    let mut query = db.prepare(&format!("SELECT key FROM state_meta WHERE key IN {MARKERS}"))?;
    Ok(query.query_map([], |row| row.get(0))?.collect::<rusqlite::Result<_>>()?)
}

/// Lets `messages` be written although an index's tokenizer is missing, as Hermes does: drops that
/// index's triggers and marks it stale, for Hermes to rebuild. Returns the indexes so detached.
pub(crate) fn detach_foreign(db: &Connection) -> Result<Vec<String>> {
    let schema = sqlite::schema(db)?;
    let mut detached = Vec::new();
    for index in indexes(&schema).into_iter().filter(SearchIndex::is_foreign) {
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
