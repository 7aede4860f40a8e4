//! What Hermes expects around its two search indexes: views, triggers and markers.
//!
//! The store's own statements are always preferred. These stand in for the ones that are gone.

use statekeep_format::fts::{Content, Declaration};
use statekeep_format::schema::{SchemaObject, quote};

/// The name of the word index.
pub const WORDS: &str = "messages_fts";
const TRIGRAMS: &str = "messages_fts_trigram";
/// The names of the two indexes.
pub const INDEXES: [&str; 2] = [WORDS, TRIGRAMS];
/// How the names of an index's triggers end.
pub const EVENTS: [&str; 3] = ["insert", "delete", "update"];

// In these fragments `@` stands for the message.
/// The one column of an inline index. Each `||` makes a copy, so the content, which may be long, is joined last.
pub const INLINE_TEXT: &str = "coalesce(@.content, '') || (' ' || coalesce(@.tool_name, '') || ' ' || coalesce(@.tool_calls, ''))";
/// That column of a tool's output, as releases from 0.21 write it.
pub const SHORT_INLINE_TEXT: &str = "iif(@.role = 'tool', substr(coalesce(@.content, ''), 1, 8192) || ' ' || coalesce(@.tool_name, '') || ' ' || coalesce(@.tool_calls, ''), NULL)";
/// The `state_meta` key of storage 2: up to this id, tools' output is indexed whole.
pub const WHOLE_UP_TO: &str = "fts_tool_full_content_high_water";
const SHORTENED_CONTENT: &str =
    "iif(@.role = 'tool', substr(coalesce(@.content, ''), 1, 8192), @.content)";
const IS_SPOKEN: &str = "@.role <> 'tool' AND EXISTS (
    SELECT 1 FROM sessions s WHERE s.id = @.session_id AND s.source NOT IN ('cron', 'subagent')
    AND iif(json_valid(s.model_config), json_extract(s.model_config, '$._delegate_from'), NULL) IS NULL)";
/// True of a message that no unfinished backfill has yet to reach.
pub const IS_REACHED: &str = "NOT (
    @.id > coalesce((SELECT CAST(value AS INTEGER) FROM state_meta WHERE key = 'fts_rebuild_progress'), -1) AND
    @.id <= coalesce((SELECT CAST(value AS INTEGER) FROM state_meta WHERE key = 'fts_rebuild_high_water'), -1))";

/// The `state_meta` keys that say that the indexes are detached or half filled.
pub const MARKERS: &str =
    "('fts_stale', 'fts_rebuild_deferral', 'fts_rebuild_high_water', 'fts_rebuild_progress')";

fn has(schema: &[SchemaObject], name: &str) -> bool {
    schema.iter().any(|object| object.name == name)
}

/// Whether anything of this index is in the schema. With nothing there, Hermes makes it anew.
pub fn has_parts(schema: &[SchemaObject], index: &str) -> bool {
    let parts = ["", "_data", "_idx", "_config", "_docsize", "_insert", "_delete", "_update"];
    has(schema, "messages") && parts.iter().any(|part| has(schema, &format!("{index}{part}")))
}

/// Whether the triggers go by [`WHOLE_UP_TO`].
pub fn has_boundary(schema: &[SchemaObject]) -> bool {
    schema.iter().any(|object| object.kind == "trigger" && object.sql.contains(WHOLE_UP_TO))
}

/// The two ways in which Hermes's releases keep an index.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storage {
    /// With its own copy of the text.
    Inline,
    /// Reading the text through a view.
    External,
}

impl Storage {
    /// What the rest of the schema shows of `index`.
    pub fn of(schema: &[SchemaObject], index: &str) -> Self {
        let views = INDEXES.map(|name| format!("{name}_src"));
        let names_view = |object: &SchemaObject| views.iter().any(|view| object.sql.contains(view));
        if schema.iter().any(names_view) && !has(schema, &format!("{index}_content")) {
            Self::External
        } else {
            Self::Inline
        }
    }

    /// The statement that makes `index` in this way.
    pub fn declaration(self, index: &str) -> String {
        let source = format!(", content='{index}_src', content_rowid='id'");
        let arguments = match (self, index) {
            (Self::Inline, _) => "content".to_owned(),
            (Self::External, WORDS) => format!("content, tool_name, tool_calls{source}"),
            (Self::External, _) => format!("content, tool_name{source}"),
        };
        let tokenizer = if index == TRIGRAMS { ", tokenize='trigram'" } else { "" };
        format!("CREATE VIRTUAL TABLE {index} USING fts5({arguments}{tokenizer})")
    }
}

/// Whether an object is a part of Hermes's search, or of an earlier one that it is clearing away.
pub fn is_part(object: &SchemaObject) -> bool {
    let ends = [
        "", "_data", "_idx", "_config", "_docsize", "_content", "_src", "_insert", "_delete",
        "_update",
    ];
    let is_of =
        |index: &&str| object.name.strip_prefix(index).is_some_and(|end| ends.contains(&end));
    [WORDS, TRIGRAMS, "messages_fts_cjk"].iter().any(is_of)
        || object.name.starts_with("fts_v22_trash_")
}

/// The name and statement of each view and trigger that this index needs and the schema lacks.
pub fn missing_parts(
    schema: &[SchemaObject],
    name: &str,
    index: &Declaration,
) -> Vec<(String, String)> {
    let view = format!("{name}_src");
    let reads_view = matches!(&index.content, Content::External { table, .. } if *table == view);
    let value = |column: &String| match column.as_str() {
        "content" if index.content == Content::Own => INLINE_TEXT.into(),
        "content" if name == WORDS && reads_view => format!("{SHORTENED_CONTENT} AS content"),
        "content" if name == WORDS && has_boundary(schema) => format!(
            "iif(@.id > coalesce((SELECT CAST(value AS INTEGER) FROM state_meta WHERE key = '{WHOLE_UP_TO}'), -1), {SHORTENED_CONTENT}, @.content)"
        ),
        _ => format!("@.{}", quote(column)),
    };
    let values = index.columns.iter().map(value).collect::<Vec<_>>().join(", ");
    let columns = index.columns.iter().map(|column| quote(column)).collect::<Vec<_>>().join(", ");
    let filter = if name == TRIGRAMS && reads_view { IS_SPOKEN } else { "1" };

    let (add, remove, watched) = if index.content == Content::Own {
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
