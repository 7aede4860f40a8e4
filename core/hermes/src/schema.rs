//! Telling a Hermes store by its schema.

use statekeep_format::record::{Field, Fields, Value};
use statekeep_format::schema::SchemaObject;

use crate::layouts;

/// The half of its history that a Hermes store lacks. Hermes makes `state_meta` after both.
pub fn dropped_history_table(schema: &[SchemaObject]) -> Option<&'static str> {
    let has = |name| schema.iter().any(|object| object.name == name);
    match (has("schema_version") && has("state_meta"), has("sessions"), has("messages")) {
        (true, false, true) => Some("sessions"),
        (true, true, false) => Some("messages"),
        _ => None,
    }
}

/// Whether `messages` is Hermes's, and so `messages_fts` too: other programs use those names.
/// `None` if the schema has no legible `messages`.
pub fn has_hermes_messages(schema: &[SchemaObject]) -> Option<bool> {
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
pub fn is_hermes(schema: &[SchemaObject]) -> bool {
    has_hermes_messages(schema).unwrap_or(schema.iter().any(|object| object.name == "state_meta"))
}

/// Whether what is left of a schema, and some records that have lost theirs, are a Hermes store's.
/// `None` if they do not tell.
pub fn remains_are_hermes(schema: &[SchemaObject], records: &[Vec<u8>]) -> Option<bool> {
    let is_telling = |object: &SchemaObject| {
        let has = |column| object.sql.contains(column);
        object.name == "state_meta"
            || object.name.starts_with("messages_fts_trigram")
            || (object.name == "sessions" && has("parent_session_id") && has("tool_call_count"))
    };
    let shows = schema.iter().any(is_telling) || records.iter().any(|record| is_message(record));
    has_hermes_messages(schema).or(shows.then_some(true))
}

/// Every release begins a message with the same seven columns and then its time, and has fifteen or more.
fn is_message(record: &[u8]) -> bool {
    use Value::{Integer, Null, Real, Text};
    let values = Vec::from_iter(Fields::new(record).into_iter().flatten().map(Field::value));
    let is_role = |role: &[u8]| [&b"user"[..], b"assistant", b"tool"].contains(&role);
    values.len() >= 15
        && matches!(values[..3], [Null, Text(_), Text(role)] if is_role(role))
        && values[3..7].iter().all(|value| matches!(value, Null | Text(_)))
        && values[7..9].iter().any(|time| matches!(time, Real(_) | Integer(_)))
}

/// Whether Hermes makes this index or trigger at its next start if it is missing.
pub fn is_remade(object: &SchemaObject) -> bool {
    let is_named_so = object.name.starts_with("idx_") || object.name.starts_with(&object.table);
    ["index", "trigger"].contains(&object.kind.as_str())
        && is_named_so
        && layouts::all().iter().any(|layout| layout.name == object.table)
}
