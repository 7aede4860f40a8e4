//! Finding the rows that carry a name. No index covers them, so each table is read once.

use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;

use rusqlite::Connection;
use rusqlite::functions::FunctionFlags;
use rusqlite::types::ValueRef;
use statekeep_format::schema::quote;
use statekeep_hermes::places::{Database, Field, Purge, Table, says_owner};
use statekeep_sqlite::{Error, ErrorKind, Result, db};

use super::Rewrite;

/// Below this many rows, a second connection costs more than it saves.
const ROWS_WORTH_SHARING: i64 = 20_000;
const MOST_THREADS: usize = 4;

/// No trigger or view in a store can call our functions.
pub(super) const FUNCTION_FLAGS: FunctionFlags =
    FunctionFlags::SQLITE_UTF8.union(FunctionFlags::SQLITE_DIRECTONLY);

/// The rows of one table that carry the name.
#[derive(Clone, Debug)]
pub(super) struct Found {
    pub(super) table: &'static Table,
    /// The columns that exist, each with how many of its values carry the name. Outside a dry
    /// run that is an upper bound, until the update has counted.
    pub(super) columns: Vec<(&'static str, &'static [Field], u64)>,
    /// Row ids, ascending.
    pub(super) rows: Vec<i64>,
    ids: RangeInclusive<i64>,
    filter: &'static str,
}

impl Found {
    /// About how many rows the table has.
    pub(super) fn table_size(&self) -> i64 {
        self.ids.end().saturating_sub(*self.ids.start()).saturating_add(1)
    }

    /// The row ids, as the parameter of [`AMONG`].
    pub(super) fn row_list(&self) -> String {
        format!("{:?}", self.rows)
    }

    /// Reads the `share`th of `shares` equal ranges of row ids.
    fn read(&mut self, db: &Connection, job: &Rewrite, share: usize, shares: usize) -> Result<()> {
        let (first, last) = (i128::from(*self.ids.start()), i128::from(*self.ids.end()));
        let bound = |share: usize| first + (last - first + 1) * share as i128 / shares as i128;
        let counts: Arc<[AtomicU64]> = self.columns.iter().map(|_| AtomicU64::new(0)).collect();
        let fields: Vec<_> = self.columns.iter().map(|(_, fields, _)| *fields).collect();
        let (rule, counted, is_plan) = (job.rule.clone(), Arc::clone(&counts), job.dry_run);
        let function = format!("carries_name_{}", self.table.name);
        db.create_scalar_function(function.as_str(), -1, FUNCTION_FLAGS, move |call| {
            let mut carries_name = false;
            for (index, (fields, count)) in
                fields.iter().zip(&*counted).enumerate().take(call.len())
            {
                // A row that will be updated anyway has its JSON parsed then, and only then.
                if let ValueRef::Text(bytes) = call.get_raw(index)
                    && rule.may_change(fields, bytes)
                    && ((carries_name && !is_plan) || rule.column(fields, bytes).is_some())
                {
                    count.fetch_add(1, Ordering::Relaxed);
                    carries_name = true;
                }
            }
            Ok(carries_name)
        })?;
        let names: Vec<_> = self.columns.iter().map(|(name, ..)| quote(name)).collect();
        let mut query = db.prepare(&format!(
            "SELECT rowid FROM {} WHERE rowid BETWEEN {} AND {} AND CASE WHEN {} THEN {function}({}) END",
            quote(self.table.name),
            bound(share),
            bound(share + 1) - 1,
            self.filter,
            names.join(", "),
        ))?;
        self.rows = query.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?;
        for (column, count) in self.columns.iter_mut().zip(&*counts) {
            column.2 = count.load(Ordering::Relaxed);
        }
        Ok(())
    }

    fn absorb(&mut self, later: Self) {
        self.rows.extend(later.rows);
        self.columns.iter_mut().zip(later.columns).for_each(|(sum, part)| sum.2 += part.2);
    }
}

/// Selects the rows of a [`Found::row_list`].
pub(super) const AMONG: &str = "rowid IN (SELECT value FROM json_each(?1))";

/// The tables in which some row carries the name. Large ones are shared among threads.
pub(super) fn scan(
    db: &Connection,
    path: &Path,
    job: &Rewrite,
    database: &Database,
) -> Result<Vec<Found>> {
    let blank = tables(db, job, database)?;
    let is_large = blank.iter().any(|found| found.table_size() > ROWS_WORTH_SHARING);
    let cores = thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS);
    let shares = if is_large { cores } else { 1 };
    let read = |db: &Connection, share| {
        let mut part = blank.clone();
        part.iter_mut().try_for_each(|found| found.read(db, job, share, shares))?;
        Ok::<_, Error>(part)
    };
    let read_apart = |share| {
        let mut db = db::open_read_only(path)?;
        job.progress.watch(&mut db)?;
        read(&db, share)
    };
    thread::scope(|scope| {
        let others: Vec<_> = (1..shares).map(|n| scope.spawn(move || read_apart(n))).collect();
        let mut all = read(db, 0)?;
        for other in others {
            let part = other.join().map_err(|_| Error::new(ErrorKind::Io, "a reader died"))??;
            all.iter_mut().zip(part).for_each(|(found, later)| found.absorb(later));
        }
        all.retain(|found| !found.rows.is_empty());
        Ok(all)
    })
}

/// The tables and columns of `database` that this file has and this job covers.
fn tables(db: &Connection, job: &Rewrite, database: &Database) -> Result<Vec<Found>> {
    let mut tables = Vec::new();
    for table in database.tables.iter().filter(|table| job.covers(table.is_routes)) {
        let filter = match table.purge {
            Purge::Keep if job.purging => continue,
            Purge::Abandon if job.purging => "state NOT IN ('delivered', 'abandoned')",
            _ => table.rows,
        };
        let present = db::columns(db, table.name)?;
        let columns: Vec<_> = (table.columns.iter())
            .filter(|(name, _)| present.iter().any(|column| column == name))
            .filter(|(_, fields)| !job.purging || says_owner(fields))
            .map(|&(name, fields)| (name, fields, 0))
            .collect();
        if columns.is_empty() {
            continue;
        }
        let name = quote(table.name);
        let ends =
            format!("SELECT (SELECT min(rowid) FROM {name}), (SELECT max(rowid) FROM {name})");
        if let (Some(first), Some(last)) = db.query_row(&ends, [], |row| row.try_into())? {
            tables.push(Found { table, columns, rows: Vec::new(), ids: first..=last, filter });
        }
    }
    Ok(tables)
}
