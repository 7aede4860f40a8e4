//! The FTS5 indexes of a database, as its own schema declares them.

use rusqlite::Connection;

use super::{STAGING, hermes};
use crate::sqlite::{self, SchemaObject};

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
    let known = if sqlite::is_hermes(schema) { &hermes::INDEXES[..] } else { &[] };
    for &name in known.iter().filter(|name| hermes::has_parts(schema, name)) {
        let declared = schema.iter().find(|object| object.kind == "table" && object.name == name);
        let own = declared
            .filter(|object| is_accepted(&object.sql))
            .and_then(|object| SearchIndex::parse(name, &object.sql, true));
        let usual = || SearchIndex::parse(name, &hermes::declaration(schema, name), true);
        found.extend(own.or_else(|| Some(SearchIndex { misdeclared: true, ..usual()? })));
    }
    for object in schema.iter().filter(|object| object.kind == "table" && object.root_page == 0) {
        if found.iter().all(|index| index.name != object.name) && !object.name.starts_with(STAGING)
        {
            let is_hermes = known.contains(&object.name.as_str());
            found.extend(SearchIndex::parse(&object.name, &object.sql, is_hermes));
        }
    }
    found
}

/// The tables whose rows no search index can compute again.
pub(crate) fn real_tables<'a>(
    schema: &'a [SchemaObject],
    indexes: &'a [SearchIndex],
) -> impl Iterator<Item = &'a SchemaObject> {
    let is_derived = |name: &str| indexes.iter().any(|index| index.derives(name));
    schema.iter().filter(move |table| table.is_stored_table() && !is_derived(&table.name))
}

impl SearchIndex {
    fn parse(name: &str, sql: &str, is_hermes: bool) -> Option<Self> {
        let (head, rest) = sql.split_once('(')?;
        if !head.trim_end().to_ascii_lowercase().ends_with("fts5") {
            return None;
        }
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
        for argument in arguments(&without_comments(rest.rsplit_once(')')?.0)) {
            let is_quoted = argument.starts_with(['\'', '"', '`', '[']);
            let Some((option, value)) = argument.split_once('=').filter(|_| !is_quoted) else {
                let name = without_unindexed(argument);
                index.other_options.extend(name.map(|_| "unindexed".into()));
                index.columns.push(unquote(name.unwrap_or(argument)));
                continue;
            };
            // FTS5 takes any start of an option's name for the option.
            let option = option.trim().to_ascii_lowercase();
            let known = ["content", "content_rowid", "tokenize"]
                .into_iter()
                .find(|name| name.starts_with(&option));
            match (known.unwrap_or(&option), unquote(value)) {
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

/// Follows text character by character, and says of each whether it leaves us outside quotes.
fn outside_quotes() -> impl FnMut(char) -> bool {
    let mut quote = None;
    move |c| {
        quote = match (quote, c) {
            (None, '\'' | '"' | '`') => Some(c),
            (None, '[') => Some(']'),
            (Some(end), _) if end == c => None,
            _ => quote,
        };
        quote.is_none()
    }
}

fn without_comments(mut sql: &str) -> String {
    let (mut kept, mut is_outside) = (String::new(), outside_quotes());
    while let Some(c) = sql.chars().next() {
        let mut comments = [("--", "\n"), ("/*", "*/")].into_iter();
        let comment = comments.find_map(|(open, close)| Some((sql.strip_prefix(open)?, close)));
        sql = match (is_outside(c), comment) {
            (true, Some((rest, close))) => rest.split_once(close).map_or("", |(_, after)| after),
            _ => {
                kept.push(c);
                &sql[c.len_utf8()..]
            }
        };
    }
    kept
}

/// Splits at the commas that are outside quotes.
fn arguments(list: &str) -> impl Iterator<Item = &str> {
    let mut is_outside = outside_quotes();
    let arguments = list.split(move |c| is_outside(c) && c == ',');
    arguments.map(trim).filter(|argument| !argument.is_empty())
}

/// The name of a column that is declared `UNINDEXED`.
fn without_unindexed(column: &str) -> Option<&str> {
    let (name, last) = column.split_at_checked(column.len().checked_sub("unindexed".len())?)?;
    (last.eq_ignore_ascii_case("unindexed") && name.ends_with([' ', '\'', '"', '`', ']']))
        .then_some(name)
}

/// SQLite's white space has the vertical tab, which Rust's ASCII white space lacks.
fn trim(text: &str) -> &str {
    text.trim_matches([' ', '\t', '\n', '\x0b', '\x0c', '\r'])
}

fn unquote(text: &str) -> String {
    let text = trim(text);
    let inside = |(open, close): (&str, &str)| {
        Some(text.strip_prefix(open)?.strip_suffix(close)?.replace(&close.repeat(2), close))
    };
    [("'", "'"), ("\"", "\""), ("`", "`"), ("[", "]")]
        .into_iter()
        .find_map(inside)
        .unwrap_or(text.into())
}
