//! Building and checking a dialect's own search indexes with [`statekeep_format::fts`].
//!
//! A rebuild keeps the store usable throughout, and never holds the write lock for long:
//!
//! 1. [`stage`] adds an empty index beside the old one, and triggers that log changed rows.
//! 2. [`invert`] reads the rows on every core, with no lock, into sorted runs on disk.
//! 3. [`load`] merges the runs into one segment of the new index, in short transactions.
//! 4. [`stage`] applies the log, and exchanges the two indexes' pages in one last transaction.
//!
//! Until that commit the old index is untouched. What a crash leaves is named [`STAGING`]`...`, is
//! ignored by the application, and is removed by the next rebuild.

mod inspect;
mod invert;
mod load;
mod oracle;
mod spool;
mod stage;

use std::borrow::Cow;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rusqlite::Connection;
use statekeep_format::fts::{Content, Scheme};
use statekeep_format::schema::quote;

pub(crate) use self::inspect::{Inspection, Reach, inspect};
pub(super) use self::stage::{Pacer, begin, catch_up, clear, swap};
use super::layout::SearchIndex;
use super::nul::{self, NulRule};
use crate::dialect::{Dialect, KnownIndex};
use crate::error::Result;
use crate::progress::Progress;

/// How the name of every object of an unfinished rebuild begins.
pub(crate) const STAGING: &str = "statekeep_next_";

/// An index whose every option we know.
#[derive(Clone, Debug)]
pub(super) struct IndexPlan {
    index: SearchIndex,
    scheme: Scheme,
    /// The table whose changes change it.
    table: &'static str,
    /// The table or view that holds the rows, as SQL. It has a column `id`.
    source: String,
    /// The indexed values, as SQL over a row of the source named `m`.
    values: Vec<String>,
    nul: NulRule,
    /// If that rule is a guess: whether a row has needed it.
    guessed: Option<Arc<AtomicBool>>,
}

impl IndexPlan {
    pub(super) fn of(db: &Connection, index: &SearchIndex) -> Result<Option<Self>> {
        let Some(KnownIndex { table, view, text, .. }) = &index.known else { return Ok(None) };
        let scheme = match index.declaration.tokenizer.as_str() {
            "" | "unicode61" => Scheme::Words,
            "trigram" => Scheme::Trigrams,
            _ => return Ok(None),
        };
        let (source, values) = match &index.declaration.content {
            Content::Own if index.declaration.columns.len() == 1 => {
                (quote(table), vec![text.replace('@', "m")])
            }
            Content::External { table: source, key }
                if key == "id" && (source == table || source == view) =>
            {
                let as_text = |column: &String| format!("CAST(m.{} AS TEXT)", quote(column));
                (quote(source), index.declaration.columns.iter().map(as_text).collect())
            }
            _ => return Ok(None),
        };
        let is_plain = "SELECT encoding = 'UTF-8' AND EXISTS (SELECT 1 FROM pragma_table_info(?)
                        WHERE name = 'id' AND pk AND type = 'INTEGER') FROM pragma_encoding";
        let is_known = index.declaration.other_options.is_empty()
            && db.query_row(is_plain, [table], |row| row.get(0))?;
        let (index, nul) = (index.clone(), NulRule::Skips);
        Ok(is_known.then_some(Self { index, scheme, table, source, values, nul, guessed: None }))
    }

    /// The same, to be written by the rule that the application was `told` to follow.
    pub(super) fn writing(self, told: Option<NulRule>) -> Self {
        if self.scheme != Scheme::Trigrams {
            return self;
        }
        let guessed = (told.is_none() && !self.is_inline()).then(Arc::default);
        Self { nul: nul::to_write(&self.index, told), guessed, ..self }
    }

    /// Whether the application's SQLite may have indexed some row in another way.
    pub(super) fn has_guessed(&self) -> bool {
        self.guessed.as_ref().is_some_and(|guessed| guessed.load(Ordering::Relaxed))
    }

    /// What is indexed of a value.
    fn indexed<'a>(&self, text: &'a [u8]) -> Cow<'a, [u8]> {
        if let Some(guessed) = self.guessed.as_ref().filter(|_| text.contains(&0)) {
            guessed.store(true, Ordering::Relaxed);
        }
        self.nul.apply(text)
    }

    pub(super) fn name(&self) -> &str {
        &self.index.name
    }

    /// One of the index's own tables, such as `_data`. A known name needs no quoting.
    fn live(&self, suffix: &str) -> String {
        format!("{}{suffix}", self.index.name)
    }

    /// The same table of the index being built.
    fn staged(&self, suffix: &str) -> String {
        format!("{STAGING}{}{suffix}", self.index.name)
    }

    /// Whether the index keeps its own copy of the text.
    fn is_inline(&self) -> bool {
        self.index.copied_from().is_some()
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
    plans: &[IndexPlan],
    dialect: &dyn Dialect,
    pacer: Pacer,
    progress: &Progress,
) -> Result<()> {
    let Some(IndexPlan { table, .. }) = plans.first() else { return Ok(()) };
    load::load(db, plans, &invert::invert(path, table, plans, dialect, progress)?, pacer, progress)
}
