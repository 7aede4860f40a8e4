//! Which rows one SQLite file has that another lacks, whatever their schemas.

use std::cmp::Ordering;
use std::fmt;
use std::path::Path;

use rusqlite::Connection;
use rusqlite::types::ValueRef;
use statekeep_format::schema::{SchemaObject, quote};

use crate::db;
use crate::dialect::{Dialect, prepared};
use crate::error::failed_reads::checked_reads;
use crate::error::{At, Result};
use crate::progress::Progress;
use crate::search;
use crate::sys::{fs, paths};

/// What changes when a file goes from one state to another.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Difference {
    /// Each table whose rows differ.
    pub tables: Vec<TableDifference>,
    /// The tables, indexes, views and triggers that go, and those but tables that are defined otherwise.
    pub objects_lost: Vec<String>,
    /// Whether a part could not be read, so that more may be lost than is counted.
    pub is_partial: bool,
}

/// How the rows of one table differ. A row in which any value changes is lost, and another gained.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TableDifference {
    /// Its name.
    pub table: String,
    /// How many rows go.
    pub lost: u64,
    /// How many come.
    pub gained: u64,
}

impl Difference {
    /// How many rows go, in all tables.
    pub fn rows_lost(&self) -> u64 {
        self.tables.iter().map(|table| table.lost).sum()
    }

    /// Whether anything goes, or may.
    pub fn loses_anything(&self) -> bool {
        self.rows_lost() > 0 || !self.objects_lost.is_empty() || self.is_partial
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let losing = self.tables.iter().filter(|table| table.lost > 0);
        let rows = losing.map(|it| format!("{} rows of {}", it.lost, it.table));
        let unread = self.is_partial.then(|| "what cannot be read".into());
        let all = Vec::from_iter(rows.chain(self.objects_lost.iter().cloned()).chain(unread));
        write!(f, "it loses {}", if all.is_empty() { "nothing".into() } else { all.join(", ") })
    }
}

/// What going from the state in `from` to that in `to` changes.
///
/// It keeps a digest of 8 bytes for each row of one table in both.
pub fn between(
    [from, to]: [&Path; 2],
    dialect: &dyn Dialect,
    progress: &Progress,
) -> Result<Difference> {
    db::giving_way(from, progress, |from, progress| {
        let mut difference = Difference::default();
        let from = Side::open(from, dialect, progress, &mut difference)?;
        let to = Side::open(to, dialect, progress, &mut difference)?;
        let added = to.tables.iter().filter(|it| !from.has(it));
        for table in from.tables.iter().chain(added) {
            progress.report(&format!("Comparing {}", table.name), 0, 0)?;
            let compare = || {
                let columns = if from.has(table) { &from } else { &to }.columns(table)?;
                Ok(unmatched(from.digests(table, &columns)?, to.digests(table, &columns)?))
            };
            if let Some((lost, gained)) = readable(checked_reads(compare), &mut difference)?
                && lost + gained > 0
            {
                difference.tables.push(TableDifference { table: table.name.clone(), lost, gained });
            }
        }
        // A table's newer columns have been counted in its rows.
        let stays = |it: &SchemaObject| {
            to.has(it) && (it.kind == "table" || to.schema.iter().any(|other| other.sql == it.sql))
        };
        let gone = from.schema.iter().filter(|it| !stays(it) && !is_internal(it));
        difference.objects_lost = gone.map(|object| object.name.clone()).collect();
        Ok(difference)
    })
}

/// What is damaged or not understood makes the answer partial.
fn readable<T>(result: Result<T>, difference: &mut Difference) -> Result<Option<T>> {
    match result {
        Err(error) if error.is_about_content() => {
            difference.is_partial = true;
            Ok(None)
        }
        other => other.map(Some),
    }
}

fn is_internal(object: &SchemaObject) -> bool {
    object.name.starts_with("sqlite_") || object.name.starts_with(search::STAGING)
}

/// One of the two files, in a read transaction.
struct Side {
    db: Connection,
    schema: Vec<SchemaObject>,
    /// Those whose rows cannot be computed again.
    tables: Vec<SchemaObject>,
}

impl Side {
    fn open(
        path: &Path,
        dialect: &dyn Dialect,
        progress: &Progress,
        difference: &mut Difference,
    ) -> Result<Self> {
        let read = || {
            let mut db = prepared(db::open_source(path)?, dialect)?;
            progress.watch(&mut db)?;
            db.execute_batch("PRAGMA writable_schema = ON; BEGIN")?;
            Ok((db::schema(&db)?, db))
        };
        let is_there = fs::size(path)? > 0 || fs::size(&paths::sidecar(path, "-wal"))? > 0;
        let opened = match fs::size(path)? {
            0 => None,
            _ => readable(checked_reads(read).at(path), difference)?,
        };
        difference.is_partial |= is_there && opened.is_none();
        let (schema, db) =
            opened.map_or_else(|| db::open_in_memory().map(|db| (Vec::new(), db)), Ok)?;
        let indexes = search::indexes(&schema, dialect);
        let tables = search::real_tables(&schema, &indexes).filter(|it| !is_internal(it));
        Ok(Self { tables: tables.cloned().collect(), db, schema })
    }

    fn has(&self, object: &SchemaObject) -> bool {
        self.schema
            .iter()
            .any(|it| it.kind == object.kind && it.name.eq_ignore_ascii_case(&object.name))
    }

    fn columns(&self, table: &SchemaObject) -> Result<Vec<String>> {
        db::columns(&self.db, &table.name)
    }

    /// A sorted digest of these columns of each row. A column that it lacks counts as NULL.
    fn digests(&self, table: &SchemaObject, columns: &[String]) -> Result<Vec<u64>> {
        let mut digests = Vec::new();
        if !self.has(table) {
            return Ok(digests);
        }
        let own = self.columns(table)?;
        let value = |name: &String| {
            let is_there = own.iter().any(|it| it.eq_ignore_ascii_case(name));
            if is_there { quote(name) } else { "NULL".into() }
        };
        let values = Vec::from_iter(columns.iter().map(value)).join(", ");
        let mut query =
            self.db.prepare(&format!("SELECT {values} FROM {} NOT INDEXED", quote(&table.name)))?;
        let mut rows = query.raw_query();
        while let Some(row) = rows.next()? {
            let mut hasher = blake3::Hasher::new();
            for index in 0..columns.len() {
                let mut add = |kind: u8, bytes: &[u8]| {
                    hasher.update(&[kind]).update(&bytes.len().to_le_bytes()).update(bytes);
                };
                match row.get_ref(index)? {
                    ValueRef::Null => add(0, &[]),
                    ValueRef::Integer(number) => add(1, &number.to_le_bytes()),
                    ValueRef::Real(number) => add(2, &number.to_le_bytes()),
                    ValueRef::Text(bytes) => add(3, bytes),
                    ValueRef::Blob(bytes) => add(4, bytes),
                }
            }
            let mut digest = [0; 8];
            hasher.finalize_xof().fill(&mut digest);
            digests.push(u64::from_le_bytes(digest));
        }
        digests.sort_unstable();
        Ok(digests)
    }
}

/// How many of each sorted list have no partner in the other.
fn unmatched(one: Vec<u64>, other: Vec<u64>) -> (u64, u64) {
    let (mut at, mut other_at, mut pairs) = (0, 0, 0);
    while let (Some(ours), Some(theirs)) = (one.get(at), other.get(other_at)) {
        let order = ours.cmp(theirs);
        at += usize::from(order != Ordering::Greater);
        other_at += usize::from(order != Ordering::Less);
        pairs += usize::from(order == Ordering::Equal);
    }
    ((one.len() - pairs) as u64, (other.len() - pairs) as u64)
}
