//! Making search indexes again from the rows that they index.

use std::fmt;
use std::path::Path;
use std::time::Duration;

use rusqlite::Connection;
use serde::Serialize;
use statekeep_core::Holders;
use statekeep_format::fts::Content;
use statekeep_format::schema::quote;

use super::layout::{SearchIndex, indexes};
use super::native::{self, IndexPlan};
use super::nul::{self, NulRule};
use super::online::{self, Company};
use super::settings::Settings;
use super::tokenizer;
use crate::db;
use crate::dialect::{Dialect, KnownIndex, prepared};
use crate::error::{At, Error, ErrorKind, Result};
use crate::progress::Progress;
use crate::sys::lock::FileLock;
use crate::sys::{fs, holders};

const LOCK_PATIENCE: Duration = Duration::from_secs(10);

/// A search index that was made anew.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct RebuiltIndex {
    /// The name of its table.
    pub name: String,
    /// What built it.
    pub builder: Builder,
    /// Whether it is marked for its program to rebuild again: it has text with a NUL, and nothing
    /// showed how that program's SQLite indexes one.
    pub handed_over: bool,
}

/// The two ways of building a search index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Builder {
    /// Ours: on every core, outside the write lock.
    Native,
    /// FTS5's own, under the write lock, for an index with options that ours does not know.
    Sqlite,
}

impl fmt::Display for RebuiltIndex {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let builder = if self.builder == Builder::Native { "native" } else { "SQLite's" };
        write!(f, "{} ({builder} builder)", self.name)
    }
}

/// Rebuilds the named indexes of a store that may be in use, or all of them, under the dialect's lock
/// for that. They all take effect in one transaction.
pub fn rebuild_store(
    path: &Path,
    only: Option<&[String]>,
    dialect: &dyn Dialect,
    progress: &Progress,
) -> Result<Vec<RebuiltIndex>> {
    let _repairing = lock_repairs(path, dialect, progress)?;
    let _lock =
        FileLock::acquire(&fs::suffixed(path, dialect.search_lock()), LOCK_PATIENCE, progress)?;
    let in_use = holders::of_store(path).holders() != Holders::None;
    let company = if in_use { Company::InUse } else { Company::Idle };
    let mut db = prepared(db::open_read_write(path)?, dialect)?;
    let hint = nul::likely(&db, dialect, !db::has_rollback_journal(path)?);
    online::rebuild(&mut db, path, only, dialect, hint, company, progress).at(path)
}

/// Keeps the application from repairing the store, and fails as busy if it is doing so.
pub(crate) fn lock_repairs(
    store: &Path,
    dialect: &dyn Dialect,
    progress: &Progress,
) -> Result<Option<FileLock>> {
    let lock =
        |suffix| FileLock::acquire(&fs::suffixed(store, suffix), LOCK_PATIENCE / 2, progress);
    dialect.repair_lock().map(lock).transpose()
}

/// As [`rebuild_store`], for a file that only `db` has open, outside any transaction.
pub(crate) fn rebuild_private(
    db: &mut Connection,
    path: &Path,
    only: Option<&[String]>,
    dialect: &dyn Dialect,
    hint: Option<NulRule>,
    progress: &Progress,
) -> Result<Vec<RebuiltIndex>> {
    online::rebuild(db, path, only, dialect, hint, Company::Private, progress)
}

/// The indexes to rebuild, as one state of the schema declares them.
pub(super) struct Job {
    chosen: Vec<SearchIndex>,
    /// For those that our own builder knows.
    pub(super) plans: Vec<IndexPlan>,
    is_marked: bool,
    nul: Option<NulRule>,
}

impl Job {
    pub(super) fn of(
        db: &Connection,
        only: Option<&[String]>,
        dialect: &dyn Dialect,
        nul: Option<NulRule>,
    ) -> Result<Self> {
        // The markers speak for all the indexes, so clearing them means filling all.
        let is_marked = !dialect.search_markers(db)?.is_empty();
        let mut chosen = Vec::new();
        for index in indexes(&db::schema(db)?, dialect) {
            let has_text = index.declaration.content != Content::Discarded;
            let is_named = only.map_or(has_text, |names| names.contains(&index.name));
            if (is_named || (is_marked && has_text && index.known.is_some()))
                && index.lack(db)?.is_none()
            {
                chosen.push(index);
            }
        }
        let plans = chosen.iter().filter_map(|index| IndexPlan::of(db, index).transpose());
        let plans = plans.map(|plan| Ok(plan?.writing(nul))).collect::<Result<_>>()?;
        Ok(Self { plans, chosen, is_marked, nul })
    }

    fn builder(&self, index: &SearchIndex) -> Builder {
        let is_planned = self.plans.iter().any(|plan| plan.name() == index.name);
        if is_planned { Builder::Native } else { Builder::Sqlite }
    }

    /// Swaps the staged indexes in, and has FTS5 fill the others, in the caller's transaction.
    pub(super) fn put_in_place(
        &self,
        db: &Connection,
        dialect: &dyn Dialect,
        progress: &Progress,
    ) -> Result<()> {
        self.plans.iter().try_for_each(|plan| native::swap(db, plan, dialect))?;
        for index in self.chosen.iter().filter(|index| self.builder(index) == Builder::Sqlite) {
            progress.report(&format!("Rebuilding {}", index.name), 0, 0)?;
            tokenizer::following(self.nul.unwrap_or(NulRule::Skips), || {
                refill(db, index, dialect)
            })?;
        }
        if self.is_marked {
            dialect.clear_search_markers(db)?;
        }
        for index in self.chosen.iter().filter(|index| index.known.is_some()) {
            dialect.note_rebuilt(db, &index.name)?;
        }
        if self.plans.iter().any(IndexPlan::has_guessed) {
            dialect.hand_search_over(db)?;
        }
        Ok(())
    }

    pub(super) fn rebuilt(&self) -> Vec<RebuiltIndex> {
        let each = |index: &SearchIndex| RebuiltIndex {
            name: index.name.clone(),
            builder: self.builder(index),
            handed_over: self.plans.iter().any(|it| it.name() == index.name && it.has_guessed()),
        };
        self.chosen.iter().map(each).collect()
    }
}

fn refill(db: &Connection, index: &SearchIndex, dialect: &dyn Dialect) -> Result<()> {
    let name = quote(&index.name);
    let from_source = format!("INSERT INTO {name}({name}) VALUES ('rebuild')");
    let fill = match (&index.declaration.content, index.copied_from()) {
        // FTS5's own command would only read the index's copy again, with whatever that lacks.
        (_, Some(KnownIndex { table, text, .. })) => {
            let (column, text) = (index.declaration.columns.concat(), text.replace('@', table));
            format!(
                "INSERT INTO {name}(rowid, {}) SELECT id, {text} FROM {table} ORDER BY id",
                quote(&column)
            )
        }
        (Content::Own | Content::External { .. }, _) => from_source,
        (Content::Discarded, _) => {
            let message = format!("{} keeps no text, so it cannot be rebuilt", index.name);
            return Err(Error::new(ErrorKind::Corrupt, message));
        }
    };
    // A program may have put triggers and indexes of its own on the tables that are dropped.
    let mut additions = db::schema(db)?;
    additions.retain(|it| it.kind != "table" && !it.sql.is_empty() && index.derives(&it.table));
    recreate(db, index, dialect)?;
    // FTS5 keeps new terms in memory until a commit or a savepoint.
    db.execute_batch(&format!("{fill}; SAVEPOINT flush; RELEASE flush"))?;
    additions.iter().try_for_each(|object| Ok(db.execute(&object.sql, []).map(drop)?))
}

/// Leaves the index empty, with every part that it needs.
fn recreate(db: &Connection, index: &SearchIndex, dialect: &dyn Dialect) -> Result<()> {
    let settings = Settings::of(db, &index.name)?;
    undeclare(db, &index.name)?;
    for table in index.derived_tables() {
        db.execute_batch(&format!("DROP TABLE IF EXISTS main.{}", quote(&table)))?;
    }
    if index.declaration.content == Content::Own && index.known.is_none() {
        declare_around_text(db, index)?;
    } else {
        db.execute(&index.sql, [])?;
    }
    settings.give(db, &index.name)?;
    for (_, sql) in index.missing_parts(&db::schema(db)?, dialect) {
        db.execute_batch(&sql)?;
    }
    Ok(())
}

/// Makes an index whose table of text is there already, and has the only copy.
fn declare_around_text(db: &Connection, index: &SearchIndex) -> Result<()> {
    let model = Connection::open_in_memory()?;
    model.execute(&index.sql, [])?;
    for table in db::schema(&model)?.iter().filter(|table| index.derives(&table.name)) {
        db.execute(&table.sql, [])?;
    }
    let config = quote(&format!("{}_config", index.name));
    let version = format!("SELECT v FROM {config} WHERE k = 'version'");
    let version: i64 = model.query_row(&version, [], |row| row.get(0))?;
    db.execute(&format!("INSERT INTO {config} VALUES ('version', ?)"), [version])?;
    db::declare(db, &index.name, &index.sql)
}

/// Removes a virtual table and leaves its own tables. DROP TABLE must first open the index, which
/// a broken one does not allow.
pub(super) fn undeclare(db: &Connection, name: &str) -> Result<()> {
    db.execute_batch("PRAGMA writable_schema = ON")?;
    db.execute("DELETE FROM sqlite_master WHERE type = 'table' AND name = ?", [name])?;
    Ok(db.execute_batch("PRAGMA writable_schema = RESET")?)
}
