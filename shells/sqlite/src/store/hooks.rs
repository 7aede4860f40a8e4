//! The hooks of the handles on one file. Its connections are shared, so each gets them all, once.

use std::path::Path;
use std::sync::{Arc, Mutex, Weak};

use rusqlite::Connection;

use super::sync::lock;
use crate::db::hook::{Hook, OnConnect};
use crate::dialect::{Declaration, Dialect, Evidence, Guide, KnownIndex, SchemaObject};
use crate::error::Result;

/// Each hook whose handle lives, with a number that is higher for a later one.
#[derive(Default)]
pub(super) struct Hooks(Mutex<Vec<(u64, Weak<Hook>)>>);

impl Hooks {
    pub(super) fn add(&self, hook: &OnConnect) {
        let (mut all, hook) = (lock(&self.0), Arc::downgrade(&hook.0));
        if all.iter().all(|(_, other)| !other.ptr_eq(&hook)) {
            let number = all.last().map_or(1, |(last, _)| last + 1);
            all.retain(|(_, other)| other.strong_count() > 0);
            all.push((number, hook));
        }
    }

    /// Calls `run` with each hook after the one numbered `done`, and counts that up.
    pub(super) fn catch_up(
        &self,
        done: &mut u64,
        mut run: impl FnMut(&OnConnect) -> Result<()>,
    ) -> Result<()> {
        let due = Vec::from_iter(lock(&self.0).iter().filter(|it| it.0 > *done).cloned());
        for (number, hook) in due {
            hook.upgrade().map_or(Ok(()), |hook| run(&OnConnect(hook)))?;
            *done = number;
        }
        Ok(())
    }
}

/// An application's dialect, with the hook that one handle was given in the place of its own.
#[derive(Clone)]
pub(super) struct Hooked(pub(super) &'static dyn Dialect, pub(super) Option<OnConnect>);

#[deny(clippy::missing_trait_methods)]
impl Dialect for Hooked {
    fn on_connect(&self) -> Option<&OnConnect> {
        self.1.as_ref().or(self.0.on_connect())
    }

    fn creation_lock(&self) -> &'static str {
        self.0.creation_lock()
    }

    fn search_lock(&self) -> &'static str {
        self.0.search_lock()
    }

    fn repair_lock(&self) -> Option<&'static str> {
        self.0.repair_lock()
    }

    fn dropped_table(&self, schema: &[SchemaObject]) -> Option<&'static str> {
        self.0.dropped_table(schema)
    }

    fn search_indexes(&self, schema: &[SchemaObject]) -> Vec<KnownIndex> {
        self.0.search_indexes(schema)
    }

    fn missing_parts(
        &self,
        schema: &[SchemaObject],
        index: &str,
        declaration: &Declaration,
    ) -> Vec<(String, String)> {
        self.0.missing_parts(schema, index, declaration)
    }

    fn search_markers(&self, db: &Connection) -> Result<Vec<String>> {
        self.0.search_markers(db)
    }

    fn clear_search_markers(&self, db: &Connection) -> Result<()> {
        self.0.clear_search_markers(db)
    }

    fn note_rebuilt(&self, db: &Connection, index: &str) -> Result<()> {
        self.0.note_rebuilt(db, index)
    }

    fn wal_means_recent_sqlite(&self, db: &Connection) -> bool {
        self.0.wal_means_recent_sqlite(db)
    }

    fn hand_search_over(&self, db: &Connection) -> Result<()> {
        self.0.hand_search_over(db)
    }

    fn search_is_handed_over(&self, db: &Connection) -> Result<bool> {
        self.0.search_is_handed_over(db)
    }

    fn rows_due(&self, db: &Connection) -> Result<Option<&'static str>> {
        self.0.rows_due(db)
    }

    fn needs_utf8(&self, path: &Path, schema: &[SchemaObject]) -> bool {
        self.0.needs_utf8(path, schema)
    }

    fn guide(&self, evidence: Evidence<'_>) -> Option<&dyn Guide> {
        self.0.guide(evidence)
    }
}
