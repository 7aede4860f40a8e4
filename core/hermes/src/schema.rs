//! Telling a Hermes store by its schema.

use statekeep_format::schema::SchemaObject;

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
