//! Headers, pages, records and the WAL, as a salvage reads them.

use std::fs;
use std::path::Path;

use rusqlite::Connection;
use statekeep_format::header::Opening;
use statekeep_format::page::TreeKind;
use statekeep_format::record::{Fields, Value};
use statekeep_format::salvage::{Orphans, Payloads, Recovery};
use statekeep_format::tree::{self, Chains};
use statekeep_format::wal::WalIndex;
use statekeep_format::{Database, Geometry, Header, PageSet, Pages, freelist};

const WAL_MAGIC: &[u8] = &[0x37, 0x7f, 0x06];
const TABLE: &str = "CREATE TABLE t(a, b)";

type Rows = Vec<(i64, Option<Vec<u8>>)>;

/// The input is a database, then perhaps its WAL. Any can be read, and of one that SQLite finds
/// sound we read the rows that it does.
pub fn check(input: &[u8]) {
    let split = input.windows(3).position(|bytes| bytes == WAL_MAGIC).unwrap_or(input.len());
    let (file, wal) = input.split_at(split);
    let header = classify(file);
    let Ok(inferred) = Geometry::infer(&file, header.map(|header| header.geometry));
    let Some(geometry) = header.map(|header| header.geometry).or(inferred) else { return };
    let Ok(index) = WalIndex::scan(&wal);
    let pages = Database::new(file, geometry, index.as_ref().map(|index| (wal, index)));

    let (mut taken, mut payloads) = (PageSet::new(pages.count()), Payloads::new(&pages));
    let (mut rows, mut record) = (Rows::new(), Vec::new());
    let Ok(table) =
        tree::walk(&pages, (2, TreeKind::Table), Chains::Follow, &mut taken, &mut |cell| {
            let is_whole = payloads.read(&pages, cell, &mut record)? == Recovery::Whole;
            assert!(record.len() <= input.len() * 4 + geometry.page_size());
            let values: Vec<_> =
                Fields::new(&record).into_iter().flatten().map(|it| it.value()).collect();
            let blob = if let Some(Value::Blob(blob)) = values.first() {
                Some(blob.to_vec())
            } else {
                None
            };
            rows.extend(is_whole.then_some((cell.rowid, blob)));
            Ok(())
        });
    let is_ordered = rows.is_sorted_by(|a, b| a.0 < b.0);
    assert!(is_ordered || !table.is_sound(), "rows out of order, or read twice, passed for sound");
    let Ok(_) =
        tree::walk(&pages, (3, TreeKind::Index), Chains::Follow, &mut taken, &mut |_| Ok(()));
    let Ok(_) = freelist::follow(&pages, &header.unwrap_or(Header::new(geometry)), &mut taken);
    let Ok(_) = freelist::discover(&pages, pages.count(), &taken);
    let Ok(_) = Payloads::with_loose_chains(&pages, &taken);
    let Ok(orphans) = Orphans::find(&pages, &mut taken);
    assert!(orphans.table_leaves().all(|page| (1..=pages.count()).contains(&page)));

    if header.is_some()
        && let Ok(Some(expected)) = as_sqlite_reads(file, wal)
    {
        assert_eq!(rows, expected);
    }
}

fn classify(file: &[u8]) -> Option<Header> {
    let has_magic = file.starts_with(b"SQLite format 3\0");
    match Opening::of(file) {
        Opening::Sound(header) => {
            assert!(has_magic && file.len() >= 100);
            let again = header.encode().map(|bytes| Header::parse(&bytes).unwrap());
            assert!(
                again.is_none_or(
                    |again| (again.geometry, again.wal) == (header.geometry, header.wal)
                )
            );
            return Some(header);
        }
        Opening::Garbled => assert!(has_magic),
        Opening::Blank => assert!(file.iter().take(100).all(|byte| *byte == 0)),
        Opening::Foreign => assert!(!has_magic),
    }
    None
}

fn as_sqlite_reads(file: &[u8], wal: &[u8]) -> rusqlite::Result<Option<Rows>> {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("db"), file).unwrap();
    fs::write(dir.path().join("db-wal"), wal).unwrap();
    let db = Connection::open_with_flags(
        dir.path().join("db"),
        rusqlite::OpenFlags::SQLITE_OPEN_READ_ONLY,
    )?;
    let is_sound = "SELECT (SELECT * FROM pragma_integrity_check(1)) = 'ok'
                    AND EXISTS (SELECT 1 FROM sqlite_master WHERE sql = ? AND rootpage = 2)";
    if !db.query_row(is_sound, [TABLE], |row| row.get(0))? {
        return Ok(None);
    }
    let mut query =
        db.prepare("SELECT rowid, iif(typeof(a) = 'blob', a, NULL) FROM t ORDER BY rowid")?;
    query.query_map([], |row| row.try_into())?.collect::<rusqlite::Result<_>>().map(Some)
}

/// A small database with two levels, overflow and free pages; and the same with a WAL.
pub fn seeds() -> Vec<Vec<u8>> {
    let dir = tempfile::tempdir().unwrap();
    let db = Connection::open(dir.path().join("db")).unwrap();
    let read = |name: &str| fs::read(Path::join(dir.path(), name)).unwrap();
    db.execute_batch(&format!(
        "PRAGMA page_size = 512; {TABLE}; CREATE INDEX i ON t(b);
         WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 12)
         INSERT INTO t SELECT zeroblob(iif(i % 6, 60, 1100)), iif(i % 2, i * 1.5, 'é') FROM n;
         DELETE FROM t WHERE rowid = 6"
    ))
    .unwrap();
    let alone = read("db");
    db.execute_batch("PRAGMA journal_mode = WAL; UPDATE t SET a = x'01' WHERE rowid = 1").unwrap();
    vec![alone, [read("db"), read("db-wal")].concat()]
}
