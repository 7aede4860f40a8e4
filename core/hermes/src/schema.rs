//! Telling a Hermes store by its schema.

use statekeep_format::record::{Field, Fields, Value};
use statekeep_format::schema::SchemaObject;

use crate::layouts;

/// The half of its history that a Hermes store lacks. Hermes makes `state_meta` after both.
pub fn dropped_history_table(schema: &[SchemaObject]) -> Option<&'static str> {
    let has = |name| schema.iter().any(|object| object.name == name);
    match (has("schema_version") && has("state_meta"), has("sessions"), has("messages")) {
        (true, false, true) if has_hermes_messages(schema) == Some(true) => Some("sessions"),
        (true, true, false) if schema.iter().any(is_hermes_sessions) => Some("messages"),
        _ => None,
    }
}

fn is_hermes_sessions(object: &SchemaObject) -> bool {
    let has = |column| object.sql.contains(column);
    object.name == "sessions" && has("parent_session_id") && has("tool_call_count")
}

/// Whether `messages` is Hermes's, and so `messages_fts` too: other programs use those names.
/// `None` if the schema has no legible `messages`.
pub fn has_hermes_messages(schema: &[SchemaObject]) -> Option<bool> {
    let messages = schema.iter().find(|object| object.kind == "table" && object.name == "messages");
    let sql = &messages.filter(|table| table.sql.contains('('))?.sql;
    let has = |name: &&str| schema.iter().any(|object| object.name == *name);
    let columns =
        ["session_id", "tool_name", "tool_calls", "tool_call_id", "token_count", "finish_reason"];
    let found = columns.iter().filter(|column| sql.contains(*column)).count();
    // The two tables vouch for a statement in which some bytes have changed.
    Some(found == columns.len() || (found >= 4 && ["state_meta", "schema_version"].iter().all(has)))
}

/// Whether a whole schema is a Hermes store's.
pub fn is_hermes(schema: &[SchemaObject]) -> bool {
    let has = |name| schema.iter().any(|object| object.name == name);
    let is_alone = has("state_meta") && !has("sessions");
    has_hermes_messages(schema).unwrap_or(is_alone || schema.iter().any(is_hermes_sessions))
}

/// Whether what is left of a schema, and some records that have lost theirs, are a Hermes store's.
/// `None` if they do not tell.
pub fn remains_are_hermes(schema: &[SchemaObject], records: &[Vec<u8>]) -> Option<bool> {
    let is_telling = |object: &SchemaObject| {
        object.name == "state_meta"
            || object.name.starts_with("messages_fts_trigram")
            || is_hermes_sessions(object)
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
