//! Accidents for the scenes.
//!
//! Those of `statekeep-sample` pick their page at random and checkpoint first. A scene needs to say
//! which page goes, and to keep its WAL.

use std::fs::{self, OpenOptions};
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::Result;
use rusqlite::config::DbConfig;

use super::stage::{Mode, Stage, open, say};

const PAGE: usize = 4096;

fn overwrite(store: &Path, offset: usize, bytes: &[u8]) -> Result<()> {
    Ok(OpenOptions::new().write(true).open(store)?.write_all_at(bytes, offset as u64)?)
}

pub(super) fn break_header(store: &Path) -> Result<()> {
    overwrite(store, 0, &[0xaa; 16])
}

pub(super) fn break_search(store: &Path) -> Result<()> {
    let noise = "UPDATE messages_fts_data SET block = x'ffffffffffffffff' WHERE id > 10";
    Ok(open(store)?.execute_batch(noise)?)
}

/// Zeroes a page of messages; the oldest is number 0.
pub(super) fn lose_page(store: &Path, number: u32) -> Result<()> {
    zero_page(store, "leaf", number)
}

/// Zeroes a page in the middle of the one long message.
pub(super) fn lose_overflow_page(store: &Path) -> Result<()> {
    zero_page(store, "overflow", 1)
}

fn zero_page(store: &Path, kind: &str, number: u32) -> Result<()> {
    let query = "SELECT pageno FROM dbstat WHERE name = 'messages' AND pagetype = ?
                 ORDER BY path LIMIT 1 OFFSET ?";
    let page: u32 = open(store)?.query_row(query, (kind, number), |row| row.get(0))?;
    overwrite(store, (page as usize - 1) * PAGE, &[0; PAGE])
}

/// Leaves what a killed Hermes leaves: a commit in the WAL, or half of one and its journal.
pub(super) fn die_writing(stage: &Stage<'_>) -> Result<()> {
    let db = open(&stage.store())?;
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    say(stage.user, &db, "last", "the last that was committed")?;
    if stage.mode == Mode::Wal {
        return Ok(());
    }
    db.execute_batch("BEGIN; UPDATE messages SET content = 'never committed'")?;
    db.cache_flush()?;
    let files = [stage.store(), stage.path("state.db-journal")];
    let bytes = [fs::read(&files[0])?, fs::read(&files[1])?];
    drop(db);
    files.iter().zip(bytes).try_for_each(|(file, bytes)| Ok(fs::write(file, bytes)?))
}
