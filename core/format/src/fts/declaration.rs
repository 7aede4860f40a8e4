//! Reading the statement that makes an FTS5 table.

use alloc::borrow::ToOwned;
use alloc::string::String;
use alloc::vec::Vec;

const BUILT_IN_TOKENIZERS: [&str; 4] = ["unicode61", "ascii", "porter", "trigram"];

/// Where an index's text is.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Content {
    /// In the index's own copy.
    #[default]
    Own,
    /// In a table or view.
    External {
        /// Its name.
        table: String,
        /// The column by which a row is read.
        key: String,
    },
    /// Nowhere: it was not kept.
    Discarded,
}

/// What a `CREATE VIRTUAL TABLE ... USING fts5` says.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Declaration {
    /// The columns' names.
    pub columns: Vec<String>,
    /// Where the text is.
    pub content: Content,
    /// The `tokenize` option; empty for the default.
    pub tokenizer: String,
    /// Every option but `content`, `content_rowid` and `tokenize`.
    pub other_options: Vec<String>,
}

impl Declaration {
    /// `None` unless `sql` makes an FTS5 table.
    pub fn parse(sql: &str) -> Option<Self> {
        let (head, rest) = sql.split_once('(')?;
        if !head.trim_end().to_ascii_lowercase().ends_with("fts5") {
            return None;
        }
        let mut index = Self::default();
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
                ("content", table) if table.is_empty() => index.content = Content::Discarded,
                ("content", table) => {
                    index.content = Content::External { table, key: String::new() }
                }
                ("content_rowid", column) => key = column,
                ("tokenize", tokenizer) => index.tokenizer = tokenizer,
                (other, _) => index.other_options.push(other.into()),
            }
        }
        if let Content::External { key: slot, .. } = &mut index.content {
            *slot = key;
        }
        Some(index)
    }

    /// Whether it needs a tokenizer that is loaded as an extension.
    pub fn needs_extension(&self) -> bool {
        let first = self.tokenizer.split_whitespace().next();
        first.is_some_and(|name| !BUILT_IN_TOKENIZERS.contains(&unquote(name).as_str()))
    }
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
