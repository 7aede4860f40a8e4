//! Where a store's bytes are.

use std::collections::BTreeMap;
use std::path::Path;

use rusqlite::Connection;
use serde::Serialize;

use crate::db::{self, copy};
use crate::dialect::Dialect;
use crate::error::failed_reads::checked_reads;
use crate::error::{At, Result};
use crate::progress::Progress;
use crate::search;
use crate::sys::fs;

/// No search index of any text is so many times as large as the rows. One keeps what it had of
/// deleted rows, and a note of each deletion besides.
const LARGEST_INDEX: u64 = 5;

/// The bytes of a store.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Space {
    /// In its file.
    pub file: u64,
    /// In its WAL or rollback journal.
    pub wal: u64,
    /// In pages that hold nothing.
    pub free: u64,
    /// At least so many would be given back by [`compact`](crate::compact()).
    pub dead: u64,
    /// Its tables and indexes, the largest first.
    pub parts: Vec<Part>,
}

/// One table or index.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Part {
    /// Its name.
    pub name: String,
    /// What it is.
    pub kind: PartKind,
    /// The bytes in its pages.
    pub size: u64,
}

/// What a [`Part`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum PartKind {
    /// A table of rows.
    Table,
    /// An ordinary index.
    Index,
    /// A search index, with all of its own tables.
    SearchIndex,
}

/// Measures the SQLite file at `path`, which may be in use, by reading every page.
pub fn space(path: impl AsRef<Path>, dialect: &dyn Dialect, progress: &Progress) -> Result<Space> {
    measure(path.as_ref(), dialect, true, progress)
}

/// As [`space`], and sooner, since of the parts only the search indexes are measured.
pub fn dead_space(path: &Path, dialect: &dyn Dialect, progress: &Progress) -> Result<Space> {
    measure(path, dialect, false, progress)
}

fn measure(
    path: &Path,
    dialect: &dyn Dialect,
    wants_all: bool,
    progress: &Progress,
) -> Result<Space> {
    let file = fs::size(path)?;
    let read = |path: &Path, progress: &Progress| {
        let mut db = db::open_source(path)?;
        progress.watch(&mut db)?;
        db.execute_batch("BEGIN")?;
        pages(&db, dialect, wants_all)
    };
    let space = match file {
        0 => Space::default(),
        _ => {
            db::giving_way(path, progress, |path, progress| checked_reads(|| read(path, progress)))
                .at(path)?
        }
    };
    Ok(Space { file, wal: copy::footprint(path)?.saturating_sub(file), ..space })
}

fn pages(db: &Connection, dialect: &dyn Dialect, wants_all: bool) -> Result<Space> {
    let schema = db::schema(db)?;
    let (indexes, mut sizes) = (search::indexes(&schema, dialect), BTreeMap::<_, u64>::new());
    let mut size_of =
        db.prepare("SELECT total(pgsize) FROM dbstat WHERE aggregate = 1 AND name = ?")?;
    for object in schema.iter().filter(|object| object.root_page != 0) {
        let part = match indexes.iter().find(|index| index.derives(&object.table)) {
            Some(index) => (&index.name, PartKind::SearchIndex),
            None if !wants_all => continue,
            None if object.kind == "index" => (&object.name, PartKind::Index),
            None => (&object.name, PartKind::Table),
        };
        *sizes.entry(part).or_default() +=
            size_of.query_row([&object.name], |row| row.get::<_, f64>(0))? as u64;
    }
    let mut parts = Vec::from_iter(sizes.into_iter().map(|((name, kind), size)| Part {
        name: name.clone(),
        kind,
        size,
    }));
    parts.sort_by_key(|part| std::cmp::Reverse(part.size));
    let (all, free) = (bytes_in(db, "page_count")?, bytes_in(db, "freelist_count")?);
    let search = Vec::from_iter(
        parts.iter().filter(|it| it.kind == PartKind::SearchIndex).map(|it| it.size),
    );
    let rows = all.saturating_sub(free + search.iter().sum::<u64>());
    let stale: u64 = search.iter().map(|size| size.saturating_sub(LARGEST_INDEX * rows)).sum();
    Ok(Space { free, dead: free + stale, parts, ..Space::default() })
}

/// The bytes in as many pages as this pragma counts.
pub(crate) fn bytes_in(db: &Connection, pragma: &str) -> Result<u64> {
    let number = |pragma| db.pragma_query_value(None, pragma, |row| row.get::<_, u32>(0));
    Ok(u64::from(number(pragma)?) * u64::from(number("page_size")?))
}
