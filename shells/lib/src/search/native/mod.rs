//! Building and checking Hermes's search indexes with [`statekeep_format::fts`].
//!
//! A rebuild keeps the store usable throughout, and never holds the write lock for long:
//!
//! 1. [`stage`] adds an empty index beside the old one, and triggers that log changed messages.
//! 2. [`invert`] reads the messages on every core, with no lock, into sorted runs on disk.
//! 3. [`load`] merges the runs into one segment of the new index, in short transactions.
//! 4. [`stage`] applies the log, and exchanges the two indexes' pages in one last transaction.
//!
//! Until that commit the old index is untouched. What a crash leaves is named [`STAGING`]`...`, is
//! ignored by Hermes, and is removed by the next rebuild.

mod inspect;
mod invert;
mod load;
mod oracle;
mod stage;

use std::path::Path;

use rusqlite::Connection;
use statekeep_format::fts::Scheme;

pub(crate) use self::inspect::{Inspection, inspect};
pub(super) use self::stage::{Pacer, begin, catch_up, clear, swap};
use super::hermes;
use super::layout::{SearchIndex, Source};
use crate::sqlite::quote;
use crate::{Progress, Result};

/// How the name of every object of an unfinished rebuild begins.
pub(crate) const STAGING: &str = "statekeep_next_";

/// An index whose every option we know.
#[derive(Clone, Debug)]
pub(super) struct Plan {
    index: SearchIndex,
    scheme: Scheme,
    /// The table or view that holds the rows, as SQL. It has a column `id`.
    source: String,
    /// The indexed values, as SQL over a row of the source named `m`.
    values: Vec<String>,
}

impl Plan {
    pub(super) fn of(db: &Connection, index: &SearchIndex) -> Result<Option<Self>> {
        let scheme = match index.tokenizer.as_str() {
            "" | "unicode61" => Scheme::Words,
            "trigram" => Scheme::Trigrams,
            _ => return Ok(None),
        };
        let (source, values) = match &index.source {
            Source::Messages if index.columns.len() == 1 => {
                ("messages".into(), vec![hermes::INLINE_TEXT.replace('@', "m")])
            }
            Source::External { table, key }
                if key == "id"
                    && (table == "messages" || *table == format!("{}_src", index.name)) =>
            {
                let as_text = |column: &String| format!("CAST(m.{} AS TEXT)", quote(column));
                (quote(table), index.columns.iter().map(as_text).collect())
            }
            _ => return Ok(None),
        };
        let is_plain =
            "SELECT encoding = 'UTF-8' AND EXISTS (SELECT 1 FROM pragma_table_info('messages')
                        WHERE name = 'id' AND pk AND type = 'INTEGER') FROM pragma_encoding";
        let known = hermes::INDEXES.contains(&index.name.as_str())
            && index.other_options.is_empty()
            && db.query_row(is_plain, [], |row| row.get(0))?;
        Ok(known.then(|| Self { index: index.clone(), scheme, source, values }))
    }

    pub(super) fn name(&self) -> &str {
        &self.index.name
    }

    /// One of the index's own tables, such as `_data`. Hermes's names need no quoting.
    fn live(&self, suffix: &str) -> String {
        format!("{}{suffix}", self.index.name)
    }

    /// The same table of the index being built.
    fn staged(&self, suffix: &str) -> String {
        format!("{STAGING}{}{suffix}", self.index.name)
    }

    /// Whether the index keeps its own copy of the text.
    fn is_inline(&self) -> bool {
        self.index.source == Source::Messages
    }

    /// Selects `id` and the indexed values of the rows that meet `condition`.
    fn select(&self, condition: &str) -> String {
        format!(
            "SELECT m.id, {} FROM {} AS m WHERE {condition}",
            self.values.join(", "),
            self.source
        )
    }
}

/// Fills the staged indexes of the store at `path`, which `db` has open for writing.
pub(super) fn build(
    db: &mut Connection,
    path: &Path,
    plans: &[Plan],
    pacer: Pacer,
    progress: &Progress,
) -> Result<()> {
    if plans.is_empty() {
        return Ok(());
    }
    load::load(db, plans, &invert::invert(path, plans, progress)?, pacer, progress)
}
