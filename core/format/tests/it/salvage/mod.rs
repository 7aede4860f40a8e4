//! The rules of a salvage, on files and records that SQLite wrote.

mod evidence;
mod naming;
mod orphans;
mod payloads;
mod shapes;

use rusqlite::Connection;
use statekeep_format::page::Page;
use statekeep_format::salvage::{Affinity, Column, Shape};
use statekeep_format::{Database, Geometry};

const PAGE_SIZE: usize = 512;

/// The bytes of a database.
#[derive(Clone)]
struct File(Vec<u8>);

impl File {
    /// The first table's root is page 2.
    fn made_by(sql: &str) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let db = Connection::open(dir.path().join("db")).unwrap();
        let settings = "PRAGMA synchronous = OFF; PRAGMA journal_mode = OFF";
        db.execute_batch(&format!("PRAGMA page_size = {PAGE_SIZE}; {settings}; {sql}")).unwrap();
        Self(std::fs::read(dir.path().join("db")).unwrap())
    }

    fn pages(&self) -> Database<'_, &[u8]> {
        Database::new(&self.0[..], geometry(), None)
    }

    fn bytes(&self, page: u32) -> &[u8] {
        &self.0[geometry().offset(page) as usize..][..PAGE_SIZE]
    }

    fn bytes_mut(&mut self, page: u32) -> &mut [u8] {
        &mut self.0[geometry().offset(page) as usize..][..PAGE_SIZE]
    }

    fn page(&self, number: u32) -> Page<'_> {
        Page::parse(number, self.bytes(number), geometry()).unwrap()
    }
}

fn geometry() -> Geometry {
    Geometry::new(PAGE_SIZE, 0).unwrap()
}

/// A file whose page 2 is a leaf with these rows, such as `(1, 'a'), (2, 'b')`. Rowids start at 1.
fn leaf_of(rows: &str) -> File {
    File::made_by(&format!("CREATE TABLE t AS VALUES {rows}"))
}

fn records(leaf: &File) -> Vec<&[u8]> {
    leaf.page(2).sound_cells().map(|cell| cell.local).collect()
}

/// From the columns' declarations without their names, such as `ROWID, TEXT NOT NULL`.
fn shape(columns: &str) -> Shape {
    let column = |declared: &str| Column {
        affinity: if declared == "ROWID" { Affinity::Rowid } else { Affinity::of(declared) },
        not_null: declared.contains("NOT NULL"),
        has_default: declared.contains("DEFAULT"),
    };
    Shape(columns.split(", ").map(column).collect())
}
