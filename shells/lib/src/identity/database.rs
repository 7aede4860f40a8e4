//! Rewriting one database, in one transaction.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use rusqlite::types::ValueRef;
use rusqlite::{Connection, TransactionBehavior};
use statekeep_format::schema::quote;
use statekeep_hermes::places::{Database, PROMPTS, Purge};
use statekeep_hermes::rekey::hashed;
use statekeep_hermes::session::PROMPT_HASHES;
use statekeep_sqlite::check::{self, Sharing};
use statekeep_sqlite::error::failed_reads::checked_reads;
use statekeep_sqlite::sys::fs;
use statekeep_sqlite::{Depth, Result, db};

use super::collide::{self, Clash};
use super::scan::{AMONG, FUNCTION_FLAGS, Found, scan};
use super::{Collision, Reference, Rewrite, Tally};
use crate::hermes::Hermes;

/// Enough for the pages of an index whose entries change in no particular order.
const CACHE_KIB: i64 = 64 << 10;
const ROWS_IN_A_BATCH: usize = 256;
const ROWS_WORTH_A_SORT: i64 = 10_000;

pub(super) fn apply(
    job: &Rewrite,
    path: &Path,
    database: &Database,
    tally: &mut Tally,
) -> Result<()> {
    // Most stores have nothing to change, and are never opened for writing. A hot journal is the
    // exception: only a writer can roll it back.
    let needs_recovery = !job.dry_run && fs::exists(&fs::suffixed(path, "-journal"))?;
    let mut writer = needs_recovery.then(|| db::open_read_write(path)).transpose()?;
    if let Some(writer) = &writer {
        data_version(writer)?;
    }
    let was_shared = !job.staged && db::has_log(path)?;
    let mut reader = if job.staged { db::open_private(path) } else { db::open_read_only(path) }?;
    job.progress.watch(&mut reader)?;
    let version = data_version(&reader)?;
    let scan = || checked_reads(|| scan(&reader, path, job, database));
    let mut found = scan()?;
    if !found.is_empty() && !job.staged {
        refuse_damaged(job, path)?;
    }
    if job.dry_run {
        clashes(&reader, job, path, &found, tally)?;
        tally.references.extend(references(path, &found));
        return Ok(());
    }
    if found.is_empty() {
        return Ok(());
    }

    let mut writer = writer.take().map_or_else(|| db::open_read_write(path), Ok)?;
    job.progress.watch(&mut writer)?;
    writer.pragma_update(None, "cache_size", -CACHE_KIB)?;
    if !was_shared {
        // The WAL that is there now is only our reader's, so we may fold it in when we close.
        writer
            .set_db_config(rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;
    }
    let transaction = writer.transaction_with_behavior(TransactionBehavior::Immediate)?;
    if data_version(&reader)? != version {
        found = scan()?;
    }
    drop(reader);
    let collisions = tally.collisions.len();
    let clashes = clashes(&transaction, job, path, &found, tally)?;
    if !clashes.is_empty() {
        let prefer = job.settle(&tally.collisions[collisions..])?;
        let mut displaced = Vec::new();
        for Clash { table, renamed, existing, .. } in clashes {
            let loser = prefer.loser(renamed, existing);
            displaced.extend(collide::displace(&transaction, table, loser)?);
        }
        tally.receipts.push(job.keep_receipt(path, displaced)?);
    }
    for found in &mut found {
        if job.purging { purge(&transaction, found)? } else { rekey(&transaction, job, found)? }
    }
    transaction.commit()?;
    tally.references.extend(references(path, &found));
    Ok(())
}

/// A write to a store with bad pages can spread the damage, and spoils what a salvage would find.
fn refuse_damaged(job: &Rewrite, path: &Path) -> Result<()> {
    let health = check::examine(path, &Hermes, Sharing::Opening, Depth::Pages, &job.progress)?;
    if health.allows_reindex() { Ok(()) } else { Err(health.refusal()) }
}

fn data_version(db: &Connection) -> Result<i64> {
    Ok(db.pragma_query_value(None, "data_version", |row| row.get(0))?)
}

fn clashes(
    db: &Connection,
    job: &Rewrite,
    path: &Path,
    found: &[Found],
    tally: &mut Tally,
) -> Result<Vec<Clash>> {
    let mut clashes = Vec::new();
    for found in found.iter().filter(|_| !job.purging) {
        clashes.extend(collide::clashes(db, &job.rule, found)?);
    }
    tally.collisions.extend(clashes.iter().map(|clash| Collision {
        path: path.into(),
        place: clash.table.into(),
        key: clash.key.clone(),
    }));
    Ok(clashes)
}

fn references(path: &Path, found: &[Found]) -> impl Iterator<Item = Reference> {
    found.iter().flat_map(move |found| {
        found.columns.iter().filter(|(.., count)| *count > 0).map(move |&(column, _, count)| {
            Reference { path: path.into(), place: format!("{}.{column}", found.table.name), count }
        })
    })
}

/// Updates only the columns and rows that change.
fn rekey(db: &Connection, job: &Rewrite, found: &mut Found) -> Result<()> {
    found.columns.retain(|(.., count)| *count > 0);
    let counts: Arc<[AtomicU64]> = found.columns.iter().map(|_| AtomicU64::new(0)).collect();
    let mut assignments = Vec::new();
    for (index, &(column, fields, _)) in found.columns.iter().enumerate() {
        let (function, rule, counts) =
            (format!("follow_{index}"), job.rule.clone(), Arc::clone(&counts));
        db.create_scalar_function(function.as_str(), 1, FUNCTION_FLAGS, move |call| {
            let ValueRef::Text(bytes) = call.get_raw(0) else { return Ok(None) };
            Ok(rule
                .column(fields, bytes)
                .inspect(|_| _ = counts[index].fetch_add(1, Ordering::Relaxed)))
        })?;
        let column = quote(column);
        assignments.push(format!("{column} = coalesce({function}({column}), {column})"));
    }
    let indexes = indexes_to_remake(db, found)?;
    for (name, _) in &indexes {
        db.execute(&format!("DROP INDEX {}", quote(name)), [])?;
    }
    let (table, assignments) = (quote(found.table.name), assignments.join(", "));
    // SQLite copies every page that a statement changes. In batches, those copies fit in memory.
    db.pragma_update(None, "temp_store", "MEMORY")?;
    let mut update = db.prepare(&format!("UPDATE {table} SET {assignments} WHERE {AMONG}"))?;
    for rows in found.rows.chunks(ROWS_IN_A_BATCH) {
        update.execute([format!("{rows:?}")])?;
    }
    db.pragma_update(None, "temp_store", "DEFAULT")?;
    for (_, sql) in &indexes {
        db.execute(sql, [])?;
    }
    for (column, count) in found.columns.iter_mut().zip(&*counts) {
        column.2 = count.load(Ordering::Relaxed);
    }
    if found.table.name == PROMPTS { refile_prompts(db, found) } else { Ok(()) }
}

/// Files each changed prompt under its new hash, which the sessions that use it then name.
fn refile_prompts(db: &Connection, found: &Found) -> Result<()> {
    db.create_scalar_function("hash_of", 1, FUNCTION_FLAGS, |call| {
        Ok(hashed::prompt(call.get_raw(0).as_bytes().unwrap_or_default()))
    })?;
    db.execute_batch("PRAGMA defer_foreign_keys = ON")?;
    let of_sessions = db::columns(db, "sessions")?;
    let users = PROMPT_HASHES.into_iter().filter(|name| of_sessions.iter().any(|it| it == name));
    for (table, column) in users.map(|column| ("sessions", column)).chain([(PROMPTS, "hash")]) {
        let refile = format!(
            "WITH refiled(was, now) AS MATERIALIZED (SELECT hash, hash_of(prompt) FROM {PROMPTS} WHERE {AMONG})
             UPDATE OR REPLACE {table} SET {column} = now FROM refiled WHERE {column} = was"
        );
        db.execute(&refile, [found.row_list()])?;
    }
    Ok(())
}

/// When most of a large table changes, sorting an index anew beats moving each of its entries.
fn indexes_to_remake(db: &Connection, found: &Found) -> Result<Vec<(String, String)>> {
    let changing = found.rows.len() as i64;
    if changing < ROWS_WORTH_A_SORT || changing < found.table_size() / 2 {
        return Ok(Vec::new());
    }
    let mut query = db.prepare(
        "SELECT DISTINCT m.name, m.sql FROM sqlite_master m, pragma_index_info(m.name) i
         WHERE m.type = 'index' AND m.tbl_name = ? AND m.sql NOT NULL
           AND i.name IN (SELECT value FROM json_each(?))",
    )?;
    let columns = serde_json::Value::from_iter(found.columns.iter().map(|(name, ..)| *name));
    let indexes = query.query_map((found.table.name, columns.to_string()), |row| row.try_into())?;
    Ok(indexes.collect::<Result<_, _>>()?)
}

fn purge(db: &Connection, found: &Found) -> Result<()> {
    let table = quote(found.table.name);
    let change = match found.table.purge {
        Purge::Keep => return Ok(()),
        Purge::Delete => format!("DELETE FROM {table}"),
        Purge::Abandon => {
            format!("UPDATE {table} SET state = 'abandoned', updated_at = unixepoch('subsec')")
        }
    };
    db.execute(&format!("{change} WHERE {AMONG}"), [found.row_list()])?;
    Ok(())
}
