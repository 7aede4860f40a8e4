//! Hermes's stores: their dialect, and how their history is read and compared.

pub(crate) mod chats;
pub(crate) mod compare;
pub(crate) mod conversation;
pub(crate) mod counts;
mod guide;
pub(crate) mod marks;
mod salvaged;
pub(crate) mod search;

use std::path::Path;

use rusqlite::Connection;
use statekeep_format::fts::Declaration;
use statekeep_format::schema::SchemaObject;
use statekeep_hermes::files::STORE;
use statekeep_hermes::schema;
use statekeep_hermes::search::{
    INDEXES, INLINE_TEXT, IS_REACHED, MARKERS, SHORT_INLINE_TEXT, Storage, WORDS, has_parts,
    missing_parts,
};
use statekeep_sqlite::check::{self, Sharing};
use statekeep_sqlite::dialect::{Dialect, Evidence, Extent, Guide, KnownIndex};
use statekeep_sqlite::sys::fs;
use statekeep_sqlite::{Depth, Health, Progress, Result};

pub use self::salvaged::{Salvaged, SessionLoss};
use crate::home::lies_in_a_home;

/// The dialect of Hermes's `state.db`.
#[derive(Clone, Copy, Debug)]
pub struct Hermes;

impl Dialect for Hermes {
    fn creation_lock(&self) -> &'static str {
        ".quarantine.lock"
    }

    fn search_lock(&self) -> &'static str {
        ".fts_rebuild.lock"
    }

    fn repair_lock(&self) -> Option<&'static str> {
        Some(".repair.lock")
    }

    fn dropped_table(&self, schema: &[SchemaObject]) -> Option<&'static str> {
        schema::dropped_history_table(schema)
    }

    fn search_indexes(&self, schema: &[SchemaObject]) -> Vec<KnownIndex> {
        let present =
            INDEXES.into_iter().filter(|name| schema::is_hermes(schema) && has_parts(schema, name));
        let known = |name| KnownIndex {
            name,
            sql: Storage::of(schema, name).declaration(name),
            table: "messages",
            view: format!("{name}_src"),
            text: INLINE_TEXT,
            short_text: SHORT_INLINE_TEXT,
        };
        present.map(known).collect()
    }

    fn missing_parts(
        &self,
        schema: &[SchemaObject],
        index: &str,
        declaration: &Declaration,
    ) -> Vec<(String, String)> {
        missing_parts(schema, index, declaration)
    }

    fn search_markers(&self, db: &Connection) -> Result<Vec<String>> {
        search::markers(db)
    }

    fn clear_search_markers(&self, db: &Connection) -> Result<()> {
        Ok(db.execute_batch(&format!("DELETE FROM state_meta WHERE key IN {MARKERS}"))?)
    }

    fn note_rebuilt(&self, db: &Connection, index: &str) -> Result<()> {
        if index == WORDS { search::stamp_boundary(db) } else { Ok(()) }
    }

    /// The releases that give a new store an id stay out of WAL mode on any older one.
    fn wal_means_recent_sqlite(&self, db: &Connection) -> bool {
        db.query_row("SELECT 1 FROM state_meta WHERE key = 'store_instance_id'", [], |_| Ok(()))
            .is_ok()
    }

    fn hand_search_over(&self, db: &Connection) -> Result<()> {
        search::hand_over(db)
    }

    fn search_is_handed_over(&self, db: &Connection) -> Result<bool> {
        search::is_handed_over(db)
    }

    fn rows_due(&self, db: &Connection) -> Result<Option<&'static str>> {
        let is_filling = search::markers(db)?.iter().any(|it| it == "fts_rebuild_high_water");
        Ok(is_filling.then_some(IS_REACHED))
    }

    /// Python reads every database in a home.
    fn needs_utf8(&self, path: &Path, schema: &[SchemaObject]) -> bool {
        schema::is_hermes(schema) || lies_in_a_home(path)
    }

    fn guide(&self, evidence: Evidence<'_>) -> Option<&dyn Guide> {
        let Evidence { path, schema, extent, records, .. } = evidence;
        let is_placed =
            || fs::name(path).is_some_and(|name| name.starts_with(STORE)) && lies_in_a_home(path);
        let is_hermes = match extent {
            Extent::Whole => schema::is_hermes(schema),
            Extent::Remains => {
                schema::remains_are_hermes(schema, records).unwrap_or_else(is_placed)
            }
        };
        is_hermes.then_some(self)
    }
}

/// Judges a file that only we have, or a snapshot's.
pub(crate) fn check_copy(path: &Path, depth: Depth, progress: &Progress) -> Result<Health> {
    check::examine(path, &Hermes, Sharing::Still, depth, progress)
}
