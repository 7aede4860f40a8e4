//! What all the handles on one file share: its connections, and what is known of it.

use std::path::Path;
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use rusqlite::Connection;

use super::condition::Condition;
use super::hooks::Hooks;
use super::inside::Work;
use super::line::Line;
use super::open_files::OpenFiles;
use super::pool::Pool;
use super::writer::Writer;
use crate::db;
use crate::db::watch::Watch;
use crate::error::{At, Error, ErrorKind, Result};
use crate::sys::owner::{FileId, file_id};
use crate::sys::paths;

const PATIENCE: Duration = Duration::from_secs(20);

pub(super) const MOST_READERS: usize = 8;

static OPEN_FILES: LazyLock<OpenFiles<FileId, SharedFile>> = LazyLock::new(OpenFiles::new);

pub(super) struct SharedFile {
    pub(super) condition: Arc<Condition>,
    pub(super) hooks: Hooks,
    /// A probe has a connection of its own, so probes take turns.
    pub(super) probing: Mutex<()>,
    // Closed before the writer: only a connection that can write folds the WAL back in.
    readers: Pool<Box<Reader>>,
    pub(super) line: Line<Writer>,
}

struct Reader {
    db: Connection,
    /// Set with its first hook.
    watch: Option<Watch>,
    hooks_done: u64,
}

/// A read transaction. Its statements are prepared once, since they cost as much as a short read.
struct Reading<'a>(&'a Connection);

impl Drop for Reading<'_> {
    fn drop(&mut self) {
        if !self.0.is_autocommit() {
            let _ = self.0.prepare_cached("ROLLBACK").and_then(|mut it| it.raw_execute());
        }
    }
}

impl SharedFile {
    /// The one value for the file at `path`, however that is spelled.
    pub(super) fn at(path: &Path) -> Result<Arc<Self>> {
        let (id, path) = (file_id(path).at(path)?, paths::real_path(path));
        Ok(OPEN_FILES.get_or_make(id, || {
            let condition = Arc::new(Condition::new(id, path));
            Self {
                line: Line::new(Writer::new(Arc::clone(&condition))),
                condition,
                hooks: Hooks::default(),
                probing: Mutex::default(),
                readers: Pool::new(MOST_READERS),
            }
        }))
    }

    /// Runs `work` in one read transaction. `lenient` overlooks broken entries in the schema.
    pub(super) fn read<T>(
        &self,
        lenient: bool,
        work: impl FnOnce(&Connection) -> Result<T>,
    ) -> Result<T> {
        let mut loan = (self.readers.lend(PATIENCE))
            .ok_or_else(|| Error::new(ErrorKind::Busy, "all of its read connections are in use"))?;
        self.condition.recall()?;
        let Reader { db, watch, hooks_done } = &mut **loan.get_or_open(|| self.open_reader())?;
        self.hooks.catch_up(hooks_done, |hook| {
            let set = watch.take().map_or_else(|| Watch::on(db), Ok)?;
            hook.run_aside(db, watch.insert(set))
        })?;
        if lenient {
            db.execute_batch("PRAGMA writable_schema = ON")?;
        }
        let begun = db.prepare_cached("BEGIN").and_then(|mut it| it.raw_execute());
        let reading = self.condition.noting_damage(begun).map(|_| Reading(db))?;
        let result = self.condition.run(reading.0, Work::Read, |db| work(db));
        self.condition.look().and(result)
    }

    fn open_reader(&self) -> Result<Box<Reader>> {
        self.condition.look()?;
        let db = db::open_read_only(self.condition.path())?;
        db.set_prepared_statement_cache_capacity(super::CACHED_STATEMENTS);
        Ok(Box::new(Reader { db, watch: None, hooks_done: 0 }))
    }
}
