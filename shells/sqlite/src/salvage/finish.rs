//! The new store's frame: settings and tables before the rows, and derived objects after.

use rusqlite::config::DbConfig;
use rusqlite::{Connection, OptionalExtension};
use statekeep_format::schema::SchemaObject;

use super::SalvageReport;
use super::survey::Survey;
use super::table::{KEPT_SEQUENCES, SEQUENCES};
use crate::db::{self, stand_ins};
use crate::dialect::Extent;
use crate::error::{Error, ErrorKind, Result};
use crate::progress::Progress;

/// Nobody sees the file before it is whole and synced, so it needs no journal on disk.
pub(super) const UNSYNCED: &str =
    "PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF; PRAGMA cache_size = -16384";

/// Opens the one transaction in which the store is written, and makes its tables.
pub(super) fn begin(db: &Connection, survey: &Survey<'_>) -> Result<()> {
    let header = &survey.header;
    let vacuum = u8::from(header.largest_root > 0) * (1 + u8::from(header.incremental_vacuum));
    let statements = survey
        .tables
        .iter()
        .map(|found| &found.table.sql)
        .chain(survey.objects.iter().map(|it| &it.sql));
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_LEGACY_FILE_FORMAT, survey.is_legacy)?;
    stand_ins::lend(db, statements.map(String::as_str))?;
    db.execute_batch(&format!(
        "PRAGMA encoding = '{}'; PRAGMA page_size = {}; PRAGMA auto_vacuum = {vacuum}; {UNSYNCED};
         BEGIN; CREATE TABLE {KEPT_SEQUENCES}(name TEXT NOT NULL, seq INTEGER NOT NULL);",
        survey.encoding.name(),
        header.geometry.page_size()
    ))?;
    for found in survey.tables.iter().filter(|found| found.table.name != SEQUENCES) {
        make_table(db, &found.table.sql)?;
    }
    // Made before the rows, these keep out a stale copy or a snapshot's row that would break them.
    for object in survey.objects.iter().filter(|it| is_unique_index(it) && !survey.is_opaque(it)) {
        make(db, survey, object)?;
    }
    Ok(())
}

/// Raises each AUTOINCREMENT sequence to the highest that any source had, so that no id is used
/// twice. Returns that of the main table, if the damaged file itself still had it.
pub(super) fn restore_sequences(db: &Connection, survey: &Survey<'_>) -> Result<Option<i64>> {
    if !db::has_table(db, SEQUENCES)? {
        // It outlives the last table that needed it.
        if survey.objects.iter().any(|object| object.name == SEQUENCES) {
            make_table(db, "CREATE TABLE sqlite_sequence(name,seq)")?;
        }
        return Ok(None);
    }
    db.execute_batch(&format!(
        "INSERT INTO {KEPT_SEQUENCES} SELECT name, seq FROM sqlite_sequence;
         DELETE FROM sqlite_sequence;
         INSERT INTO sqlite_sequence SELECT name, max(seq) FROM {KEPT_SEQUENCES}
         WHERE typeof(seq) = 'integer' AND name IN (SELECT name FROM sqlite_master) GROUP BY name;"
    ))?;
    let main = survey.guide.outline().main.filter(|_| survey.has_own_sequences());
    let query = "SELECT seq FROM sqlite_sequence WHERE name = ?";
    Ok(db.query_row(query, [main.map(|main| main.name)], |row| row.get(0)).optional()?)
}

/// Makes indexes, views and triggers, declares the virtual tables, and reports what cannot be made.
pub(super) fn make_derived(
    db: &Connection,
    survey: &Survey<'_>,
    report: &mut SalvageReport,
    progress: &Progress,
) -> Result<()> {
    let is_made_elsewhere = |it: &SchemaObject| {
        survey.is_search(it) || survey.is_opaque(it) || it.name.starts_with("sqlite_")
    };
    let mut objects = Vec::from_iter(survey.objects.iter().filter(|it| !is_made_elsewhere(it)));
    // A trigger needs its view.
    objects.sort_by_key(|object| object.kind == "trigger");
    for (done, object) in objects.iter().enumerate() {
        progress.report("Making indexes", done as u64, objects.len() as u64)?;
        if make(db, survey, object)? {
            continue;
        }
        if survey.guide.remakes(object) {
            report.skipped_objects.push(object.name.clone());
        } else {
            report.leave_out(&object.name);
        }
    }
    // Its counters start again from the highest ids that are left, which may have been passed.
    let sequences = survey.tables.iter().find(|found| found.table.name == SEQUENCES);
    if sequences.is_some_and(|found| !found.tree.is_sound()) {
        report.skipped_objects.push(SEQUENCES.into());
    }
    let header = &survey.header;
    let id = if header.application_id == 0 {
        survey.guide.application_id(db)
    } else {
        header.application_id as i32
    };
    db.pragma_update(None, "application_id", id)?;
    db.pragma_update(None, "user_version", header.user_version as i32)?;
    let search = survey.objects.iter().filter(|it| survey.guide.is_derived(it));
    let search = Vec::from_iter(search.filter(|object| !object.is_stored_table()));
    let extent = if survey.schema_is_whole { Extent::Whole } else { Extent::Remains };
    survey.guide.declare_derived(db, &search, extent, &|it| make(db, survey, it).map(drop))
}

/// Also one with a name that SQLite keeps for itself.
fn make_table(db: &Connection, sql: &str) -> Result<()> {
    db.execute_batch("PRAGMA writable_schema = ON")?;
    db.execute(sql, [])?;
    Ok(db.execute_batch("PRAGMA writable_schema = OFF")?)
}

fn is_unique_index(object: &SchemaObject) -> bool {
    object.sql.starts_with("CREATE UNIQUE INDEX")
}

/// Makes an object unless it is there. False if its text is damaged, or names what is gone.
fn make(db: &Connection, survey: &Survey<'_>, object: &SchemaObject) -> Result<bool> {
    let exists = "SELECT 1 FROM sqlite_master WHERE type = ? AND name = ?";
    if db.prepare_cached(exists)?.exists([&object.kind, &object.name])? {
        return Ok(true);
    }
    let Some(kind) = object.sql.strip_prefix("CREATE ").filter(|rest| !rest.starts_with("TABLE"))
    else {
        return Ok(false);
    };
    if kind.starts_with("VIRTUAL TABLE") && !survey.is_search(object) {
        // Its own tables were copied like any others, and its module may be one that we lack.
        return db::declare(db, &object.name, &object.sql).map(|()| true);
    }
    match db.execute(&object.sql, []).map_err(Error::from) {
        Err(error) if error.kind() == ErrorKind::Sql => Ok(false),
        other => other.map(|_| true),
    }
}
