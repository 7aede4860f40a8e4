//! The index under construction, inside the store: making it, keeping it current, and putting it
//! in place.
//!
//! From [`begin`] on, the staged index is to hold every row as it was then, and its log holds that
//! first state of each row that has since changed. FTS5 needs a row's old text to take it out.

use std::time::{Duration, Instant};

use rusqlite::{Connection, TransactionBehavior};
use statekeep_format::schema::quote;

use super::invert::text;
use super::{IndexPlan, STAGING, oracle};
use crate::db;
use crate::dialect::Dialect;
use crate::error::failed_reads::checked_reads;
use crate::error::{Error, ErrorKind, Result};
use crate::progress::Progress;
use crate::search::nul::{self, NulRule};
use crate::search::rebuild::undeclare;
use crate::search::settings::Settings;
use crate::search::tokenizer;

/// The tables that hold an index's terms, with FTS5's definitions of them.
const EXCHANGED: [(&str, &str); 3] = [
    ("_data", "(id INTEGER PRIMARY KEY, block BLOB)"),
    ("_idx", "(segid, term, pgno, PRIMARY KEY(segid, term)) WITHOUT ROWID"),
    ("_docsize", "(id INTEGER PRIMARY KEY, sz BLOB)"),
];
const LOGGED_EVENTS: [(&str, &str); 5] = [
    ("BEFORE INSERT", "new"),
    ("AFTER INSERT", "new"),
    ("BEFORE UPDATE", "old"),
    ("AFTER UPDATE", "new"),
    ("BEFORE DELETE", "old"),
];
const CHANGES_IN_TRANSACTION: usize = 256;
/// A table that takes longer than this to read is not dropped in one transaction.
const LONGEST_DROP: Duration = Duration::from_secs(2);
const ATTEMPTS_AT_LOCK: usize = 6;

/// Runs write transactions so that other writers get their turn in between.
#[derive(Clone, Copy)]
pub(in crate::search) struct Pacer {
    pub(in crate::search) in_use: bool,
    /// The only schema under which to write, if the statements were made for one.
    pub(in crate::search) schema_version: Option<i64>,
}

impl Pacer {
    pub(in crate::search) fn under(self, schema_version: i64) -> Self {
        Self { schema_version: Some(schema_version), ..self }
    }

    pub(in crate::search) fn write<T>(
        self,
        db: &mut Connection,
        mut work: impl FnMut(&Connection) -> Result<T>,
    ) -> Result<T> {
        let mut attempt = || {
            let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let locked = Instant::now();
            if let Some(expected) = self.schema_version
                && db::schema_version(&transaction)? != expected
            {
                return Err(Error::new(
                    ErrorKind::Refused,
                    "its schema changed during the rebuild",
                ));
            }
            let result = checked_reads(|| work(&transaction))?;
            let held = locked.elapsed();
            transaction.commit()?;
            // SQLite's waiters poll for the lock, so it must stay free for a fair share of the time.
            if self.in_use {
                std::thread::sleep(held.min(LONGEST_DROP) / 2);
            }
            Ok(result)
        };
        // Minutes of work may be at stake, so one slow writer is waited out.
        let is_busy =
            |result: &Result<T>| result.as_ref().is_err_and(|e| e.kind() == ErrorKind::Busy);
        let settled = (1..ATTEMPTS_AT_LOCK).map(|_| attempt()).find(|result| !is_busy(result));
        settled.unwrap_or_else(attempt)
    }
}

/// Makes the staged index, empty, and starts its log, in the caller's transaction.
pub(in crate::search) fn begin(
    db: &Connection,
    plan: &mut IndexPlan,
    dialect: &dyn Dialect,
) -> Result<()> {
    for (_, sql) in plan.index.missing_parts(&db::schema(db)?, dialect) {
        if sql.starts_with("CREATE VIEW") {
            db.execute(&sql, [])?;
        }
    }
    // A trigger that named the view would fail every write once its program had dropped that.
    let schema = db::schema(db)?;
    let view = schema.iter().find(|o| o.kind == "view" && quote(&o.name) == plan.source);
    if let Some(query) = view.and_then(|view| query_of(&view.sql)) {
        plan.source = format!("({query}\n)");
    }
    if plan.is_inline() {
        let content = plan.live("_content");
        db.execute(
            &format!("CREATE TABLE IF NOT EXISTS '{content}'(id INTEGER PRIMARY KEY, c0)"),
            [],
        )?;
    }
    let (staged, log, columns) = (plan.staged(""), plan.staged("_log"), columns(plan));
    db.execute_batch(&format!(
        "CREATE VIRTUAL TABLE {staged} USING fts5({columns}, content='', tokenize='{}');
         CREATE TABLE {log}(id INTEGER PRIMARY KEY, {columns});",
        oracle::option(plan.scheme)
    ))?;
    for (number, (event, row)) in LOGGED_EVENTS.iter().enumerate() {
        // Not OR IGNORE: the statement that fires a trigger overrides that with its own policy.
        db.execute_batch(&format!(
            "CREATE TRIGGER {log}_{number} {event} ON {}
             WHEN NOT EXISTS (SELECT 1 FROM {log} WHERE id = {row}.id)
             BEGIN INSERT INTO {log} {}; END",
            plan.table,
            plan.select(&format!("m.id = {row}.id"))
        ))?;
    }
    Ok(())
}

/// What follows `CREATE VIEW name AS`; `None` if the statement is not as plain as that.
fn query_of(view: &str) -> Option<&str> {
    let word = |text| str::trim_start(text).split_once(char::is_whitespace);
    let (_name, rest) =
        word(view.strip_prefix("CREATE VIEW ")?).filter(|it| !it.0.contains('('))?;
    word(rest).filter(|(keyword, _)| keyword.eq_ignore_ascii_case("AS")).map(|(_, query)| query)
}

fn columns(plan: &IndexPlan) -> String {
    Vec::from_iter((0..plan.values.len()).map(|column| format!("c{column}"))).join(", ")
}

/// Applies the log until little of it is left.
pub(in crate::search) fn catch_up(
    db: &mut Connection,
    plan: &IndexPlan,
    pacer: Pacer,
    progress: &Progress,
) -> Result<()> {
    // Beside a writer that outruns us this would never end, so it gets three
    // rounds. The rest is left to the last transaction, which gives up if it is too much.
    let count = format!("SELECT count(*) FROM {}", plan.staged("_log"));
    for _ in 0..3 {
        let backlog = db.query_row(&count, [], |row| row.get::<_, i64>(0))?.unsigned_abs();
        for done in (CHANGES_IN_TRANSACTION as u64..backlog).step_by(CHANGES_IN_TRANSACTION) {
            progress.report("Catching up", done, backlog)?;
            pacer.write(db, |db| apply_changes(db, plan))?;
        }
    }
    Ok(())
}

/// Brings some logged rows up to date in the staged index. False if there were none.
fn apply_changes(db: &Connection, plan: &IndexPlan) -> Result<bool> {
    let (staged, log, columns) = (plan.staged(""), plan.staged("_log"), columns(plan));
    let mut oldest = db.prepare(&format!("SELECT id FROM {log} LIMIT {CHANGES_IN_TRANSACTION}"))?;
    let ids: Vec<i64> = oldest.query_map([], |row| row.get(0))?.collect::<rusqlite::Result<_>>()?;
    // A row that changed before it was read is not in the index, and has no size there.
    let mut remove = db.prepare(&format!(
        "INSERT INTO {staged}({staged}, rowid, {columns}) SELECT 'delete', id, {columns} FROM {log}
         WHERE id = ?1 AND EXISTS (SELECT 1 FROM {staged}_docsize WHERE id = ?1)"
    ))?;
    let current = plan.select("m.id = ?");
    let mut add = db.prepare(&format!("INSERT INTO {staged}(rowid, {columns}) {current}"))?;
    let mut forget = db.prepare(&format!("DELETE FROM {log} WHERE id = ?"))?;
    for &id in &ids {
        let mut values = db.prepare_cached(&current)?;
        if let Some(row) = values.query([id])?.next()? {
            (1..=plan.values.len())
                .try_for_each(|at| text(row, at).map(|it| drop(plan.indexed(it))))?;
        }
        tokenizer::following(plan.nul, || remove.execute([id]).and_then(|_| add.execute([id])))?;
        forget.execute([id])?;
        if plan.is_inline() {
            copy_text(db, plan, id)?;
        }
    }
    Ok(!ids.is_empty())
}

/// Makes an inline index's copy of one row what it should be.
pub(super) fn copy_text(db: &Connection, plan: &IndexPlan, id: i64) -> Result<()> {
    let (content, current) = (plan.live("_content"), plan.select("m.id = ?"));
    db.prepare_cached(&format!("DELETE FROM {content} WHERE id = ?"))?.execute([id])?;
    db.prepare_cached(&format!("INSERT INTO {content} {current}"))?.execute([id])?;
    if plan.nul == NulRule::Blanks { nul::blank_copy(db, plan.name(), id) } else { Ok(()) }
}

/// Gives the index the staged one's pages, and every part that it lacks. The staged tables are
/// left holding the old pages. The caller's transaction makes it one step.
pub(in crate::search) fn swap(
    db: &Connection,
    plan: &IndexPlan,
    dialect: &dyn Dialect,
) -> Result<()> {
    while apply_changes(db, plan)? {}
    // FTS5 keeps new terms in memory until a commit or a savepoint.
    db.execute_batch("SAVEPOINT flush; RELEASE flush")?;
    stop_logging(db, &plan.staged("_log"))?;
    undeclare(db, &plan.staged(""))?;
    undeclare(db, plan.name())?;
    for (suffix, definition) in EXCHANGED {
        db.execute(&format!("CREATE TABLE IF NOT EXISTS '{}'{definition}", plan.live(suffix)), [])?;
    }
    // Changing the schema by statement also tells every other connection to read it again.
    let settings = Settings::of(db, plan.name())?;
    let (config, fresh) = (plan.live("_config"), plan.staged("_config"));
    db.execute_batch(&format!(
        "DROP TABLE IF EXISTS {config};
         CREATE TABLE '{config}'(k PRIMARY KEY, v) WITHOUT ROWID;
         INSERT INTO {config} SELECT k, v FROM {fresh};"
    ))?;
    settings.give(db, plan.name())?;

    db.execute_batch("PRAGMA writable_schema = ON")?;
    for (suffix, _) in EXCHANGED {
        db::exchange_pages(db, &plan.live(suffix), &plan.staged(suffix))?;
    }
    db::declare(db, plan.name(), &plan.index.sql)?;
    for (_, sql) in plan.index.missing_parts(&db::schema(db)?, dialect) {
        db.execute_batch(&sql)?;
    }
    Ok(())
}

fn stop_logging(db: &Connection, prefix: &str) -> Result<()> {
    for object in db::schema(db)? {
        if object.kind == "trigger" && object.name.starts_with(prefix) {
            db.execute(&format!("DROP TRIGGER {}", quote(&object.name)), [])?;
        }
    }
    Ok(())
}

/// Removes every staged object: the old index after a swap, or what an unfinished rebuild left.
pub(in crate::search) fn clear(db: &mut Connection, pacer: Pacer) -> Result<()> {
    let mut staged = db::schema(db)?;
    staged.retain(|object| object.name.starts_with(STAGING));
    if staged.iter().any(|object| !object.is_stored_table()) {
        pacer.write(db, |db| {
            stop_logging(db, STAGING)?;
            let mut declared = staged.iter().filter(|o| o.kind == "table" && !o.is_stored_table());
            declared.try_for_each(|object| undeclare(db, &object.name))
        })?;
    }
    // Dropping a table reads all of its pages, so reading them first tells how long it would take.
    let mut quick = Vec::new();
    let mut allowance = LONGEST_DROP;
    for table in staged.iter().filter(|object| object.is_stored_table()) {
        let (name, time) = (quote(&table.name), time_to_read(db, &table.name)?);
        if time > allowance && !table.sql.ends_with("WITHOUT ROWID") {
            let some =
                format!("DELETE FROM {name} WHERE rowid IN (SELECT rowid FROM {name} LIMIT 2048)");
            while pacer.write(db, |db| Ok(db.execute(&some, [])?))? > 0 {}
        } else {
            allowance = allowance.saturating_sub(time);
        }
        quick.push(format!("DROP TABLE {name};"));
    }
    if !quick.is_empty() {
        pacer.write(db, |db| Ok(db.execute_batch(&quick.concat())?))?;
    }
    Ok(())
}

fn time_to_read(db: &Connection, table: &str) -> Result<Duration> {
    let started = Instant::now();
    db.query_row(&format!("SELECT count(*) FROM {}", quote(table)), [], |_| Ok(()))?;
    Ok(started.elapsed())
}
