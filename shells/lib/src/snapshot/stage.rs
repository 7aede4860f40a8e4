//! Making an old database fit to take the place of a home's store.

use std::path::Path;

use rusqlite::{Connection, OptionalExtension};
use statekeep_core::profile::ProfileName;
use statekeep_core::restore::Epochs;
use statekeep_format::Header;
use statekeep_hermes::yaml::Document;
use statekeep_sqlite::db::{self, Image, copy};
use statekeep_sqlite::error::At;
use statekeep_sqlite::error::failed_reads::checked_reads;
use statekeep_sqlite::sys::fs;
use statekeep_sqlite::{Progress, Result};

use crate::hermes::counts;
use crate::home::Home;
use crate::identity::renames;
use crate::locked::Locked;
use crate::yaml;

const GENERATION: &str = "db_file_generation";

/// Copies `source` to `staged`, with today's profile names and the live store's identity.
pub(crate) fn store(
    Locked { layout, progress, .. }: Locked<'_>,
    home: &Home,
    source: &Path,
    taken_of: Option<&ProfileName>,
    staged: &Path,
) -> Result<()> {
    fs::require_space(fs::parent(staged), copy::footprint(source)?)?;
    database(source, staged, progress)?;
    renames::since(layout, home, taken_of, progress)?
        .and_deletes_since(layout, source, progress)?
        .apply_to_store(staged)?;
    checked_reads(|| take_over_from(home, staged))?;
    keep_journal_mode(home, &home.store(), staged)
}

/// Gives `staged` the journal mode of the database that it is to replace. Hermes never leaves WAL
/// mode by itself, and some file systems cannot have it.
pub(crate) fn keep_journal_mode(home: &Home, live: &Path, staged: &Path) -> Result<()> {
    let in_header = |path: &Path| -> Result<Option<bool>> {
        let image = (fs::size(path)? > 0).then(|| Image::open(path)).transpose()?;
        Ok(image
            .map(|it| it.opening())
            .transpose()?
            .and_then(|it| Header::parse(&it))
            .map(|it| it.wal))
    };
    let wants_wal = in_header(live)?.or_else(|| asks_for_rollback_journal(home).then_some(false));
    if let (Some(wanted), Some(has)) = (wants_wal, in_header(staged)?)
        && wanted != has
    {
        let db = db::open_private(staged)?;
        db.execute_batch("PRAGMA writable_schema = ON").at(staged)?;
        db::set_journal_mode(&db, if wanted { "WAL" } else { "DELETE" }).at(staged)?;
    }
    Ok(())
}

fn asks_for_rollback_journal(home: &Home) -> bool {
    let text = fs::read_text(&home.dir().join("config.yaml"), yaml::LIMIT)
        .ok()
        .flatten()
        .unwrap_or_default();
    let modes = Document::parse(&text).map(|it| it.texts(&["database", "journal_mode"]));
    modes.is_ok_and(|modes| modes.iter().any(|mode| mode.trim().eq_ignore_ascii_case("delete")))
}

/// Gives `staged` the identity and the epoch of the store that it is to replace.
fn take_over_from(home: &Home, staged: &Path) -> Result<()> {
    // A damaged store may tell some of this, or none.
    let live = match db::open_read_only(&home.store()) {
        Err(error) if error.is_obstacle() => return Err(error),
        opened => opened.ok(),
    };
    let live = live.filter(|db| db.execute_batch("PRAGMA writable_schema = ON").is_ok());
    let db = db::open_private(staged)?;
    db.execute_batch("PRAGMA writable_schema = ON").at(staged)?;
    if let Some(live) = &live {
        carry_identity(live, &db).at(staged)?;
    }
    let snapshots = super::of_home(home.dir(), None)?.snapshots;
    let epochs = Epochs {
        live: live.and_then(|live| counts::epoch(&live).ok()?),
        recorded: snapshots.iter().filter_map(|snapshot| snapshot.counts?.runtime_epoch).max(),
        restored: counts::epoch(&db).at(staged)?,
    };
    set_epoch(&db, epochs.after_restore()).at(staged)?;
    // Folded in here, since a WAL would not follow the file if that had to be moved.
    db.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(())).at(staged)
}

/// Copies a database into one file, and leaves no sidecars beside one that has none.
pub(crate) fn database(source: &Path, staged: &Path, progress: &Progress) -> Result<()> {
    let copy = if db::has_log(source)? { copy::consistent } else { copy::bytes };
    copy(source, staged, progress).map(drop)
}

/// A running Hermes stops writing if these change, taking its file for another.
fn carry_identity(live: &Connection, staged: &Connection) -> Result<()> {
    let id = live.query_row("PRAGMA application_id", [], |row| row.get::<_, i32>(0)).unwrap_or(0);
    if id != 0 {
        staged.pragma_update(None, "application_id", id)?;
    }
    let generation =
        live.query_row("SELECT value FROM state_meta WHERE key = ?", [GENERATION], |row| {
            row.get::<_, String>(0)
        });
    if let (Ok(Some(generation)), true) =
        (generation.optional(), db::has_table(staged, "state_meta")?)
    {
        let sql = "INSERT INTO state_meta(key, value) VALUES (?, ?) ON CONFLICT DO UPDATE SET value = excluded.value";
        staged.execute(sql, [GENERATION, &generation])?;
    }
    Ok(())
}

/// Sets `runtime_epoch`, with the mark that Hermes gives a restored store.
pub(crate) fn set_epoch(db: &Connection, epoch: Option<i64>) -> Result<()> {
    let Some(epoch) = epoch else { return Ok(()) };
    db.execute_batch(
        "CREATE TABLE IF NOT EXISTS main.runtime_epoch (
             singleton INTEGER PRIMARY KEY CHECK (singleton = 1),
             epoch INTEGER NOT NULL CHECK (epoch > 0),
             instance_id TEXT NOT NULL)",
    )?;
    let sql = "INSERT OR REPLACE INTO main.runtime_epoch(singleton, epoch, instance_id) VALUES (1, ?, 'offline-restore')";
    Ok(db.execute(sql, [epoch]).map(drop)?)
}
