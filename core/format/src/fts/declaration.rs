//! Reading the statement that makes an FTS5 table.

use alloc::borrow::ToOwned;
use alloc::string::String;
use alloc::vec::Vec;

use crate::sql::{self, unquote};

/// FTS5 takes any start of an option's name for the first of these that begins so.
const OPTIONS: [&str; 10] = [
    "prefix",
    "tokenize",
    "content",
    "contentless_delete",
    "contentless_unindexed",
    "content_rowid",
    "columnsize",
    "locale",
    "detail",
    "tokendata",
];
const BUILT_IN_TOKENIZERS: [&str; 3] = ["unicode61", "ascii", "trigram"];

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
    /// Every option but `content`, `content_rowid` and `tokenize`, with its value. A column that
    /// is not indexed counts as the option `unindexed`.
    pub other_options: Vec<(String, String)>,
}

impl Declaration {
    /// `None` unless `sql` makes an FTS5 table.
    pub fn parse(sql: &str) -> Option<Self> {
        let (_, arguments) = sql::module(sql).filter(|(module, _)| module == "fts5")?;
        let mut index = Self::default();
        let mut key = "rowid".to_owned();
        for argument in arguments {
            let is_quoted = argument.starts_with(['\'', '"', '`', '[']);
            let Some((option, value)) = argument.split_once('=').filter(|_| !is_quoted) else {
                let name = without_unindexed(argument);
                index.other_options.extend(name.map(|name| ("unindexed".into(), unquote(name))));
                index.columns.push(unquote(name.unwrap_or(argument)));
                continue;
            };
            let option = option.trim().to_ascii_lowercase();
            let known = OPTIONS.into_iter().find(|name| name.starts_with(&option));
            match (known.unwrap_or(&option), unquote(value)) {
                ("content", table) if table.is_empty() => index.content = Content::Discarded,
                ("content", table) => {
                    index.content = Content::External { table, key: String::new() }
                }
                ("content_rowid", column) => key = column,
                ("tokenize", tokenizer) => index.tokenizer = tokenizer,
                (other, value) => index.other_options.push((other.into(), value)),
            }
        }
        if let Content::External { key: slot, .. } = &mut index.content {
            *slot = key;
        }
        Some(index)
    }

    /// Whether it needs a tokenizer that is loaded as an extension.
    pub fn needs_extension(&self) -> bool {
        // `porter` stems the words of the tokenizer that is named after it.
        let mut names = self.tokenizer.split_whitespace().map(|name| unquote(name).to_lowercase());
        names
            .find(|name| name != "porter")
            .is_some_and(|name| !BUILT_IN_TOKENIZERS.contains(&&*name))
    }

    /// What FTS5 adds to the index's name for the tables that hold its terms. Any other table with
    /// such a name is somebody else's.
    pub fn term_tables(&self) -> &'static [&'static str] {
        let has_sizes = !self.other_options.contains(&("columnsize".into(), "0".into()));
        if has_sizes {
            &["_data", "_idx", "_config", "_docsize"]
        } else {
            &["_data", "_idx", "_config"]
        }
    }
}

/// The name of a column that is declared `UNINDEXED`.
fn without_unindexed(column: &str) -> Option<&str> {
    let (name, last) = column.split_at_checked(column.len().checked_sub("unindexed".len())?)?;
    (last.eq_ignore_ascii_case("unindexed")
        && (name.ends_with(sql::SPACE) || name.ends_with(['\'', '"', '`', ']'])))
    .then_some(name)
}
