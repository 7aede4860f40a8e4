//! What one application's files should hold, beyond what their schemas say.
//!
//! Every method has a default that knows nothing, so a dialect says only what it knows.

use std::path::Path;

use rusqlite::Connection;
pub use statekeep_format::schema::SchemaObject;

use crate::db::hook::OnConnect;
use crate::db::watch::Watch;
use crate::error::Result;

pub use statekeep_format::fts::Declaration;

/// An application's conventions. A file may be any program's, so each answer depends on its schema.
#[expect(unused_variables, reason = "the names document the defaults")]
pub trait Dialect: Sync {
    /// What each connection needs before the application's schema can be used on it.
    fn on_connect(&self) -> Option<&OnConnect> {
        None
    }

    /// What is added to a store's name for the lock under which it is checked, set aside and made.
    fn creation_lock(&self) -> &'static str {
        ".statekeep-create.lock"
    }

    /// Likewise, for the lock under which its search indexes are rebuilt.
    fn search_lock(&self) -> &'static str {
        ".statekeep-search.lock"
    }

    /// Likewise, for a lock that the application holds while it repairs a store itself.
    fn repair_lock(&self) -> Option<&'static str> {
        None
    }

    /// A table that a file with this schema must once have had.
    fn dropped_table(&self, schema: &[SchemaObject]) -> Option<&'static str> {
        None
    }

    /// The application's own FTS5 indexes of which anything is in the schema, all over one table.
    fn search_indexes(&self, schema: &[SchemaObject]) -> Vec<KnownIndex> {
        Vec::new()
    }

    /// The name and statement of each view and trigger that one of those needs and the schema lacks.
    fn missing_parts(
        &self,
        schema: &[SchemaObject],
        index: &str,
        declaration: &Declaration,
    ) -> Vec<(String, String)> {
        Vec::new()
    }

    /// The marks by which the application has called its indexes stale or half filled.
    fn search_markers(&self, db: &Connection) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// Removes those marks, once the indexes are whole.
    fn clear_search_markers(&self, db: &Connection) -> Result<()> {
        Ok(())
    }

    /// Records that one of its indexes now has the whole text of every row.
    fn note_rebuilt(&self, db: &Connection, index: &str) -> Result<()> {
        Ok(())
    }

    /// Whether the application would have put this store in WAL mode only on SQLite 3.50 or later.
    fn wal_means_recent_sqlite(&self, db: &Connection) -> bool {
        false
    }

    /// Asks the application to rebuild its indexes, which work meanwhile.
    fn hand_search_over(&self, db: &Connection) -> Result<()> {
        Ok(())
    }

    /// Whether that was asked, and has yet to be done.
    fn search_is_handed_over(&self, db: &Connection) -> Result<bool> {
        Ok(false)
    }

    /// While the indexes are half filled, the SQL for: the row `@` should be in them by now.
    fn rows_due(&self, db: &Connection) -> Result<Option<&'static str>> {
        Ok(None)
    }

    /// Whether the file is one that its application cannot read if any text is not UTF-8.
    fn needs_utf8(&self, path: &Path, schema: &[SchemaObject]) -> bool {
        false
    }

    /// What a salvage can go by, if this is shown to be one of the application's files.
    fn guide(&self, evidence: Evidence<'_>) -> Option<&dyn Guide> {
        None
    }
}

/// What a file can be recognised by. That its schema is lost shows nothing.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Evidence<'a> {
    /// Where it lies.
    pub path: &'a Path,
    /// Its schema.
    pub schema: &'a [SchemaObject],
    /// How much of its schema that is.
    pub extent: Extent,
    /// The starts of some records that belong to no table in it.
    pub records: &'a [Vec<u8>],
}

impl<'a> Evidence<'a> {
    pub(crate) fn of_whole(path: &'a Path, schema: &'a [SchemaObject]) -> Self {
        Self { path, schema, extent: Extent::Whole, records: &[] }
    }
}

/// How much of a file's schema has been read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    /// All of it.
    Whole,
    /// What the damage has left, which may be nothing.
    Remains,
}

/// An FTS5 index that must cover every row of its source, by the integer key `id`.
///
/// One that reads `table` directly may be given less text than a row holds.
#[derive(Clone, Debug)]
pub struct KnownIndex {
    /// Its name, which needs no quoting.
    pub name: &'static str,
    /// The statement that makes it, if the file's own is lost.
    pub sql: String,
    /// The table whose rows it indexes.
    pub table: &'static str,
    /// The view of that table through which it may read them.
    pub view: String,
    /// If it keeps its own copy of the text: that text, as SQL over the row `@`.
    pub text: &'static str,
    /// A shorter text that it may have for that row instead; `NULL` for none.
    pub short_text: &'static str,
}

/// What helps to salvage one of an application's files.
#[expect(unused_variables, reason = "the names document the defaults")]
pub trait Guide {
    /// What its tables and columns mean.
    fn outline(&self) -> Outline {
        Outline::default()
    }

    /// Whether an object is part of its search, and so is made anew rather than copied.
    fn is_derived(&self, object: &SchemaObject) -> bool {
        false
    }

    /// Whether `start` begins the text that its search keeps a copy of for this row of `db`.
    fn is_search_text(&self, db: &Connection, rowid: i64, start: &[u8]) -> Result<bool> {
        Ok(false)
    }

    /// Whether the application makes this index, view or trigger again when it finds it missing.
    fn remakes(&self, object: &SchemaObject) -> bool {
        false
    }

    /// Definitions for tables that have lost theirs. `first_value` is the integer, or else 0, with
    /// which the file's oldest table begins: that is where a version tends to be.
    fn layouts(&self, first_value: i64) -> Vec<Layout> {
        Vec::new()
    }

    /// Whether a row of `table` may begin with this text; `None` if there is no telling.
    fn may_begin_with(&self, table: &str, text: &[u8]) -> Option<bool> {
        None
    }

    /// The [text](MainTable::text) of a row of which only `start` was kept.
    fn mark_as_partial(&self, start: &[u8]) -> Vec<u8> {
        start.into()
    }

    /// Makes usable the rows of the main table that were kept in part.
    fn mend_partial_rows(&self, db: &Connection, rowids: &[i64]) -> Result<()> {
        Ok(())
    }

    /// Makes a row for each group that is referred to and is lost. Returns their keys.
    fn add_placeholders(&self, db: &Connection) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// Declares its search, empty. `make` makes one of the `surviving` objects from its own text.
    fn declare_derived(
        &self,
        db: &Connection,
        surviving: &[&SchemaObject],
        extent: Extent,
        make: &dyn Fn(&SchemaObject) -> Result<()>,
    ) -> Result<()> {
        Ok(())
    }

    /// The `application_id` that goes with these rows; 0 for none.
    fn application_id(&self, db: &Connection) -> i32 {
        0
    }
}

/// What an application's tables and columns mean.
#[derive(Clone, Copy, Debug, Default)]
pub struct Outline {
    /// Tables without which a file is of no use, even if they are empty.
    pub required_tables: &'static [&'static str],
    /// Columns that say when a row was made, and so tell it from any other.
    pub times: &'static [&'static str],
    /// Other columns that no update changes.
    pub fixed: &'static [&'static str],
    /// Columns by which, together with its rowid, a row can be looked up in an index.
    pub keys: &'static [&'static str],
    /// The table that matters most.
    pub main: Option<MainTable>,
}

/// A table whose rows belong in groups, each of which is a row of another table.
#[derive(Clone, Copy, Debug)]
pub struct MainTable {
    /// Its name.
    pub name: &'static str,
    /// The column in which a row that was kept in part is marked.
    pub text: &'static str,
    /// The column that names a row's group.
    pub group: &'static str,
    /// The table of groups, whose key is `id`.
    pub groups: &'static str,
    /// A unique column of that table which an older row can do without.
    pub group_title: &'static str,
    /// The `_docsize` table of a word index that has every row.
    pub lengths: &'static str,
    /// The objects that decide what that counts.
    pub lengths_depend_on: &'static [&'static str],
}

/// A definition that one of an application's tables may have.
#[derive(Clone, Debug)]
pub struct Layout {
    /// The table's name.
    pub name: String,
    /// The statement that makes it.
    pub sql: String,
    /// Whether it is the one that this file should have.
    pub expected: bool,
}

/// The dialect that knows nothing.
#[derive(Clone, Copy, Debug, Default)]
pub struct Plain;

impl Dialect for Plain {}

impl Guide for Plain {}

impl Dialect for OnConnect {
    fn on_connect(&self) -> Option<&OnConnect> {
        Some(self)
    }
}

/// A new connection, once the dialect's hook has run on it.
pub(crate) fn prepared(mut db: Connection, dialect: &dyn Dialect) -> Result<Connection> {
    if let Some(hook) = dialect.on_connect() {
        let watch = Watch::on(&mut db)?;
        hook.run_aside(&mut db, &watch)?;
    }
    Ok(db)
}
