//! Finding the rows that carry a name. No index covers them, so each table is read once.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;

use rusqlite::Connection;
use rusqlite::functions::FunctionFlags;
use rusqlite::types::ValueRef;
use statekeep_format::schema::quote;

use super::{Column, Rekey};
use crate::db;
use crate::error::failed_reads::checked_reads;
use crate::error::{Error, ErrorKind, Result};

/// Below this many rows, a second connection costs more than it saves.
const ROWS_WORTH_SHARING: i64 = 20_000;
const MOST_THREADS: usize = 4;
const ROWID: &str = "_rowid_";

/// No trigger or view in a store can call our functions.
pub const FUNCTION_FLAGS: FunctionFlags =
    FunctionFlags::SQLITE_UTF8.union(FunctionFlags::SQLITE_DIRECTONLY);

/// The rows of one table that carry the name.
#[derive(Clone)]
pub struct Found {
    pub table: String,
    /// The columns that exist.
    pub columns: Vec<Column>,
    /// What tells a row from the others, in SQL: its rowid, or else its key as text.
    pub(super) identity: String,
    /// That of each row, in one of these two. Row ids ascend.
    pub(super) ids: Vec<i64>,
    pub(super) keys: Vec<String>,
    /// The row ids that the table uses, if it has any.
    span: Option<RangeInclusive<i64>>,
    filter: String,
}

impl Found {
    /// About how many rows the table has, where that is quickly told.
    pub(super) fn table_size(&self) -> i64 {
        self.span.as_ref().map_or(0, |it| it.end().saturating_sub(*it.start()).saturating_add(1))
    }

    /// The condition that selects the rows of a [`Self::row_list`], which is the parameter `?1`.
    pub fn among(&self) -> String {
        format!("{} IN (SELECT value FROM json_each(?1))", self.identity)
    }

    pub fn row_list(&self) -> String {
        if self.span.is_some() { format!("{:?}", self.ids) } else { format!("{:?}", self.keys) }
    }

    /// Reads the `share`th of `shares` equal ranges of row ids.
    fn read(
        &mut self,
        db: &Connection,
        counting: Counting,
        share: usize,
        shares: usize,
    ) -> Result<()> {
        let range = match &self.span {
            Some(span) => {
                let (first, last) = (i128::from(*span.start()), i128::from(*span.end()));
                let bound =
                    |share: usize| first + (last - first + 1) * share as i128 / shares as i128;
                format!("{ROWID} BETWEEN {} AND {}", bound(share), bound(share + 1) - 1)
            }
            None if share == 0 => "1".into(),
            None => return Ok(()),
        };
        let counts: Arc<[AtomicU64]> = self.columns.iter().map(|_| AtomicU64::new(0)).collect();
        let (columns, counted) = (self.columns.clone(), Arc::clone(&counts));
        db.create_scalar_function("statekeep_carries", -1, FUNCTION_FLAGS, move |call| {
            let mut carries_name = false;
            for (index, (column, count)) in
                columns.iter().zip(&*counted).enumerate().take(call.len())
            {
                // A row that will be updated anyway has its JSON parsed then, and only then.
                if let ValueRef::Text(bytes) = call.get_raw(index)
                    && column.may_change(bytes)
                    && ((carries_name && counting == Counting::Roughly)
                        || column.rewrite(bytes).is_some())
                {
                    count.fetch_add(1, Ordering::Relaxed);
                    carries_name = true;
                }
            }
            Ok(carries_name)
        })?;
        let names =
            Vec::from_iter(self.columns.iter().map(|column| quote(&column.name))).join(", ");
        let Self { table, identity, filter, .. } = &self;
        let mut query = db.prepare(&format!(
            "SELECT {identity} FROM {} WHERE {range} AND CASE WHEN {filter} THEN statekeep_carries({names}) END",
            quote(table),
        ))?;
        if self.span.is_some() {
            self.ids = query.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?;
        } else {
            self.keys = query.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?;
        }
        for (column, count) in self.columns.iter_mut().zip(&*counts) {
            column.count = count.load(Ordering::Relaxed);
        }
        Ok(())
    }

    fn has_rows(&self) -> bool {
        !self.ids.is_empty() || !self.keys.is_empty()
    }

    fn absorb(&mut self, later: Self) {
        self.ids.extend(later.ids);
        self.columns.iter_mut().zip(later.columns).for_each(|(sum, part)| sum.count += part.count);
    }
}

/// How the values that carry the name are counted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Counting {
    Exactly,
    /// Too many perhaps, since the update will count them.
    Roughly,
}

/// The tables in which some row carries the name. Large ones are shared among threads, each of
/// which has `open` make it a connection.
pub(super) fn scan(
    db: &Connection,
    open: impl Fn() -> Result<Connection> + Sync,
    rekey: &Rekey,
    counting: Counting,
) -> Result<Vec<Found>> {
    let blank = tables(db, rekey)?;
    let is_large = blank.iter().any(|found| found.table_size() > ROWS_WORTH_SHARING);
    let cores = thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS);
    let shares = if is_large { cores } else { 1 };
    let read = |db: &Connection, share| {
        let mut part = blank.clone();
        part.iter_mut().try_for_each(|found| found.read(db, counting, share, shares))?;
        Ok::<_, Error>(part)
    };
    let read_apart = |share| checked_reads(|| read(&open()?, share));
    thread::scope(|scope| {
        let others: Vec<_> = (1..shares).map(|n| scope.spawn(move || read_apart(n))).collect();
        let mut all = read(db, 0)?;
        for other in others {
            let part = other.join().map_err(|_| Error::new(ErrorKind::Io, "a reader died"))??;
            all.iter_mut().zip(part).for_each(|(found, later)| found.absorb(later));
        }
        all.retain(Found::has_rows);
        Ok(all)
    })
}

/// A table that still carries the name after the update, which only a trigger can bring about.
pub(super) fn held_back(db: &Connection, rekey: &Rekey) -> Result<Option<String>> {
    if !db.prepare("SELECT 1 FROM sqlite_master WHERE type = 'trigger'")?.exists([])? {
        return Ok(None);
    }
    for mut found in tables(db, rekey)? {
        found.read(db, Counting::Roughly, 0, 1)?;
        if found.has_rows() {
            return Ok(Some(found.table));
        }
    }
    Ok(None)
}

/// The tables and columns of the rekey that this file has.
fn tables(db: &Connection, rekey: &Rekey) -> Result<Vec<Found>> {
    let mut tables = Vec::new();
    for table in rekey.completed(db)?.tables {
        let (present, mut columns) = (db::columns(db, &table.name)?, table.columns);
        columns.retain(|column| present.iter().any(|it| it.eq_ignore_ascii_case(&column.name)));
        if columns.is_empty() {
            continue;
        }
        let name = quote(&table.name);
        let ends =
            format!("SELECT (SELECT min({ROWID}) FROM {name}), (SELECT max({ROWID}) FROM {name})");
        let (identity, span) = match key_without_rowid(db, &table.name)? {
            Some(key) => (key, None),
            None => match db.query_row(&ends, [], |row| row.try_into())? {
                (Some(first), Some(last)) => (ROWID.into(), Some(first..=last)),
                _ => continue,
            },
        };
        let (ids, keys) = Default::default();
        tables.push(Found {
            filter: rekey.rows_of(&table.name),
            table: table.name,
            columns,
            identity,
            ids,
            keys,
            span,
        });
    }
    Ok(tables)
}

/// For a table without rowids, its key as one text, in SQL.
fn key_without_rowid(db: &Connection, table: &str) -> Result<Option<String>> {
    let mut query = db.prepare(
        "SELECT c.name FROM pragma_table_list(?1) t, pragma_table_info(?1) c WHERE t.wr AND c.pk > 0",
    )?;
    let part = |row: &rusqlite::Row<'_>| {
        Ok(format!("typeof({0}) || hex({0})", quote(&row.get::<_, String>(0)?)))
    };
    let parts: Vec<_> = query.query_map([table], part)?.collect::<Result<_, _>>()?;
    Ok((!parts.is_empty()).then(|| format!("({})", parts.join(" || ' ' || "))))
}
