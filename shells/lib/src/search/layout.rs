//! The FTS5 indexes of a database, as its own schema declares them.

use rusqlite::Connection;

use super::{STAGING, hermes};
use crate::sqlite::SchemaObject;

const SHADOWS: [&str; 5] = ["_data", "_idx", "_docsize", "_config", "_content"];
const BUILT_IN_TOKENIZERS: [&str; 4] = ["unicode61", "ascii", "porter", "trigram"];

/// Where an index's text comes from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Source {
    /// A table or view, read by this key.
    External { table: String, key: String },
    /// Hermes's `messages`, of which the index keeps its own copy.
    Messages,
    /// The index's own copy, which is the only one and so is not derived data.
    Own,
    /// Nowhere: the text was not kept.
    Discarded,
}

/// One FTS5 table, or what is left of one.
#[derive(Clone, Debug)]
pub(crate) struct SearchIndex {
    pub(crate) name: String,
    /// The statement that makes it: the store's own if that is sound.
    pub(crate) sql: String,
    /// Whether the store's own statement is missing or does not parse.
    pub(crate) misdeclared: bool,
    pub(crate) columns: Vec<String>,
    pub(crate) source: Source,
    /// The `tokenize` option; empty for the default.
    pub(crate) tokenizer: String,
    /// Every option but `content`, `content_rowid` and `tokenize`.
    pub(crate) other_options: Vec<String>,
}

/// Every FTS5 index, with those of Hermes's of which only parts remain.
pub(crate) fn indexes(schema: &[SchemaObject]) -> Vec<SearchIndex> {
    let mut found: Vec<SearchIndex> = Vec::new();
    for name in hermes::INDEXES.into_iter().filter(|name| hermes::has_parts(schema, name)) {
        let declared = schema.iter().find(|object| object.kind == "table" && object.name == name);
        let own = declared
            .filter(|object| is_accepted(&object.sql))
            .and_then(|object| SearchIndex::parse(name, &object.sql));
        let usual = || SearchIndex::parse(name, &hermes::declaration(schema, name));
        found.extend(own.or_else(|| Some(SearchIndex { misdeclared: true, ..usual()? })));
    }
    for object in schema.iter().filter(|object| object.kind == "table" && object.root_page == 0) {
        if found.iter().all(|index| index.name != object.name) && !object.name.starts_with(STAGING)
        {
            found.extend(SearchIndex::parse(&object.name, &object.sql));
        }
    }
    found
}

impl SearchIndex {
    fn parse(name: &str, sql: &str) -> Option<Self> {
        let (head, rest) = sql.split_once('(')?;
        if !head.trim_end().to_ascii_lowercase().ends_with("fts5") {
            return None;
        }
        let is_hermes = hermes::INDEXES.contains(&name);
        let mut index = Self {
            name: name.into(),
            sql: sql.into(),
            misdeclared: false,
            columns: Vec::new(),
            source: if is_hermes { Source::Messages } else { Source::Own },
            tokenizer: String::new(),
            other_options: Vec::new(),
        };
        let mut key = "rowid".to_owned();
        for argument in arguments(rest.rsplit_once(')')?.0) {
            let Some((option, value)) = argument.split_once('=') else {
                let unindexed = argument.to_ascii_lowercase().ends_with(" unindexed");
                index.other_options.extend(unindexed.then(|| "unindexed".into()));
                index
                    .columns
                    .push(unquote(&argument[..argument.len() - if unindexed { 10 } else { 0 }]));
                continue;
            };
            match (option.trim().to_ascii_lowercase().as_str(), unquote(value)) {
                ("content", table) if table.is_empty() => index.source = Source::Discarded,
                ("content", table) => index.source = Source::External { table, key: String::new() },
                ("content_rowid", column) => key = column,
                ("tokenize", tokenizer) => index.tokenizer = tokenizer,
                (other, _) => index.other_options.push(other.into()),
            }
        }
        if let Source::External { key: slot, .. } = &mut index.source {
            *slot = key;
        }
        Some(index)
    }

    /// Whether it needs a tokenizer that is loaded as an extension, so that we cannot use it.
    pub(crate) fn is_foreign(&self) -> bool {
        let first = self.tokenizer.split_whitespace().next();
        first.is_some_and(|name| !BUILT_IN_TOKENIZERS.contains(&unquote(name).as_str()))
    }

    /// The names of the ordinary tables that it can be stored in.
    pub(crate) fn shadows(&self) -> impl Iterator<Item = String> {
        SHADOWS.iter().map(|suffix| format!("{}{suffix}", self.name))
    }

    /// Whether `table` is part of it and can be computed again.
    pub(crate) fn derives(&self, table: &str) -> bool {
        match (&self.source, table.strip_prefix(&self.name)) {
            _ if table.strip_prefix(STAGING).is_some_and(|rest| rest.starts_with(&self.name)) => {
                true
            }
            (Source::Discarded, _) | (Source::Own, Some("_content")) | (_, None) => false,
            (_, Some(suffix)) => SHADOWS.contains(&suffix),
        }
    }
}

/// Asks SQLite itself, in a database of no consequence, whether a declaration is sound.
fn is_accepted(sql: &str) -> bool {
    sql.starts_with("CREATE VIRTUAL TABLE ")
        && Connection::open_in_memory().is_ok_and(|db| db.execute(sql, []).is_ok())
}

/// Splits at the commas that are outside quotes.
fn arguments(list: &str) -> impl Iterator<Item = &str> {
    let mut quote = None;
    let is_separator = move |c| {
        quote = match (quote, c) {
            (None, '\'' | '"' | '`') => Some(c),
            (None, '[') => Some(']'),
            (Some(end), _) if end == c => None,
            _ => quote,
        };
        quote.is_none() && c == ','
    };
    list.split(is_separator).map(str::trim).filter(|argument| !argument.is_empty())
}

fn unquote(text: &str) -> String {
    let text = text.trim();
    let inside = |(open, close): (&str, &str)| {
        Some(text.strip_prefix(open)?.strip_suffix(close)?.replace(&close.repeat(2), close))
    };
    [("'", "'"), ("\"", "\""), ("`", "`"), ("[", "]")]
        .into_iter()
        .find_map(inside)
        .unwrap_or(text.into())
}
