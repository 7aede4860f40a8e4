use std::path::Path;

use fastrand::Rng;
use rusqlite::Connection;
use rusqlite::types::Value as Owned;
use statekeep_format::header::Opening;
use statekeep_format::page::TreeKind;
use statekeep_format::record::{Fields, Value};
use statekeep_format::salvage::{Orphans, Payloads, Recovery};
use statekeep_format::tree::{self, Chains, Tree};
use statekeep_format::{Database, Geometry, Header, PageSet, Pages, freelist, varint};

pub type Rows = Vec<(i64, Vec<Owned>)>;

/// A table of every type and size of value, with an index, extreme rowids and deleted rows.
pub fn generate(path: &Path, page_size: usize, auto_vacuum: bool) -> Connection {
    let db = Connection::open(path).unwrap();
    let vacuum = 2 * u8::from(auto_vacuum);
    db.execute_batch(&format!(
        "PRAGMA page_size = {page_size}; PRAGMA auto_vacuum = {vacuum}; PRAGMA synchronous = OFF;
         BEGIN; CREATE TABLE t(a, b); CREATE INDEX by_a ON t(a);"
    ))
    .unwrap();
    let mut rng = Rng::with_seed(page_size as u64);
    for n in 0..200 {
        let length = if n % 25 == 0 { 3 * page_size } else { page_size / 16 };
        let mut value = || match rng.u8(..5) {
            0 => Owned::Null,
            1 => Owned::Integer(rng.i64(..) >> rng.u32(..64)),
            2 => Owned::Real(rng.f64() + 0.5),
            3 => Owned::Text("é".repeat(rng.usize(..length))),
            _ => Owned::Blob(vec![rng.u8(..); rng.usize(..length)]),
        };
        let rowid = [i64::MIN, i64::MAX].get(n).copied().unwrap_or(n as i64 * 7 - 100);
        db.execute("INSERT INTO t(rowid, a, b) VALUES (?, ?, ?)", (rowid, value(), value()))
            .unwrap();
    }
    db.execute_batch("DELETE FROM t WHERE rowid BETWEEN 300 AND 700; COMMIT").unwrap();
    db
}

pub fn selected(db: &Connection) -> Rows {
    let mut query = db.prepare("SELECT rowid, a, b FROM t ORDER BY rowid").unwrap();
    let rows = query.query_map([], |row| Ok((row.get(0)?, vec![row.get(1)?, row.get(2)?])));
    rows.unwrap().map(Result::unwrap).collect()
}

pub fn root(db: &Connection, name: &str) -> u32 {
    let sql = "SELECT rootpage FROM sqlite_master WHERE name = ?";
    db.query_row(sql, [name], |row| row.get(0)).unwrap()
}

/// The whole rows of a table.
pub fn read(pages: &Database<'_, &[u8]>, root: u32, taken: &mut PageSet) -> (Rows, Tree) {
    let (mut rows, mut record, mut payloads) = (Vec::new(), Vec::new(), Payloads::new(pages));
    let Ok(tree) = tree::walk(pages, (root, TreeKind::Table), Chains::Follow, taken, &mut |cell| {
        if payloads.read(pages, cell, &mut record)? == Recovery::Whole {
            let fields = Fields::new(&record).into_iter().flatten();
            rows.push((cell.rowid, fields.map(|field| owned(field.value())).collect()));
        }
        Ok(())
    });
    (rows, tree)
}

fn owned(value: Value<'_>) -> Owned {
    match value {
        Value::Null => Owned::Null,
        Value::Integer(number) => Owned::Integer(number),
        Value::Real(number) => Owned::Real(number),
        Value::Text(bytes) => Owned::Text(String::from_utf8_lossy(bytes).into()),
        Value::Blob(bytes) => Owned::Blob(bytes.into()),
    }
}

fn sample(page_size: usize, auto_vacuum: bool) -> (tempfile::TempDir, Connection, Vec<u8>, Header) {
    let dir = tempfile::tempdir().unwrap();
    let db = generate(&dir.path().join("db"), page_size, auto_vacuum);
    let bytes = std::fs::read(dir.path().join("db")).unwrap();
    let header = Header::parse(&bytes).unwrap();
    (dir, db, bytes, header)
}

#[test]
fn every_row_and_every_page_is_accounted_for_at_every_page_size() {
    for (page_size, auto_vacuum) in (9..=16).flat_map(|n| [(1 << n, false), (1 << n, true)]) {
        let (_dir, db, bytes, header) = sample(page_size, auto_vacuum);
        let pages = Database::new(&bytes[..], header.geometry, None);
        let mut taken = PageSet::new(pages.count());
        for map in header.geometry.pointer_maps(pages.count()).filter(|_| header.largest_root > 0) {
            taken.insert(map);
        }
        let (rows, table) = read(&pages, root(&db, "t"), &mut taken);
        assert_eq!(rows, selected(&db), "page size {page_size}");
        let by_a = (root(&db, "by_a"), TreeKind::Index);
        let Ok(index) = tree::walk(&pages, by_a, Chains::Follow, &mut taken, &mut |_| Ok(()));
        assert!(table.is_sound() && index.is_sound() && read(&pages, 1, &mut taken).1.is_sound());
        assert_eq!(index.entries, rows.len() as u64);
        assert!(header.free_count > 0);
        assert_eq!(freelist::follow(&pages, &header, &mut taken), Ok(true));
        assert_eq!(taken.absent().count(), 0, "page size {page_size}");
    }
}

#[test]
fn the_page_size_is_found_without_a_header_and_in_spite_of_a_wrong_one() {
    for page_size in (9..=16).map(|n| 1 << n) {
        let (_dir, _db, mut bytes, header) = sample(page_size, false);
        bytes[..page_size].fill(0);
        let wrong = Geometry::new(if page_size == 4096 { 8192 } else { 4096 }, 0);
        for claimed in [None, wrong] {
            assert_eq!(Geometry::infer(&&bytes[..], claimed), Ok(Some(header.geometry)));
        }
    }
    assert_eq!(Geometry::infer(&&[0; 70_000][..], None), Ok(None));
}

#[test]
fn sqlite_accepts_a_header_that_was_written_anew() {
    let (dir, db, mut bytes, header) = sample(65_536, true);
    bytes[..100].copy_from_slice(&header.encode().unwrap());
    assert_eq!(Opening::of(&bytes), Opening::Sound(header));
    std::fs::write(dir.path().join("new"), &bytes).unwrap();
    let new = Connection::open(dir.path().join("new")).unwrap();
    assert_eq!(new.query_row("PRAGMA integrity_check", [], |row| row.get(0)), Ok("ok".to_owned()));
    assert_eq!(selected(&new), selected(&db));

    bytes[21] = 0;
    assert_eq!(Opening::of(&bytes), Opening::Garbled);
    assert_eq!(Opening::of(&[0; 200]), Opening::Blank);
    assert_eq!(Opening::of(b"PK\x03\x04"), Opening::Foreign);
}

#[test]
fn a_lookup_finds_exactly_the_keys_that_are_there() {
    let (_dir, db, bytes, header) = sample(512, false);
    let (pages, rows) = (Database::new(&bytes[..], header.geometry, None), selected(&db));
    let (table, index) = ((root(&db, "t"), TreeKind::Table), (root(&db, "by_a"), TreeKind::Index));
    for id in -100..1400 {
        let there = rows.iter().any(|row| row.0 == id);
        assert_eq!(tree::contains(&pages, table, &[Value::Integer(id)]), Ok(Some(there)));
    }
    for (id, values) in &rows {
        if let Owned::Integer(a) = values[0] {
            let find = |id| tree::contains(&pages, index, &[Value::Integer(a), Value::Integer(id)]);
            assert_eq!((find(*id), find(id ^ 1)), (Ok(Some(true)), Ok(Some(false))));
        }
    }
}

#[test]
fn a_row_that_a_walk_misses_lies_in_a_lost_range() {
    let (_dir, db, sound, header) = sample(512, false);
    let (ids, table) = (Vec::from_iter(selected(&db).iter().map(|row| row.0)), root(&db, "t"));
    let mut missed = 0;
    for page in 2..=header.page_count.unwrap() {
        let mut bytes = sound.clone();
        bytes[header.geometry.offset(page) as usize..][..512].fill(0);
        let pages = Database::new(&bytes[..], header.geometry, None);
        let (mut taken, mut seen) = (PageSet::new(pages.count()), Vec::new());
        let Ok(tree) =
            tree::walk(&pages, (table, TreeKind::Table), Chains::Skip, &mut taken, &mut |cell| {
                seen.push(cell.rowid);
                Ok(())
            });
        for id in &ids {
            assert_eq!(tree.lost_range(*id).is_some(), !seen.contains(id), "page {page}, row {id}");
        }
        missed += ids.len() - seen.len();
    }
    assert!(missed >= 2 * ids.len(), "each row hangs from a leaf and a root");
}

#[test]
fn noise_never_makes_a_reader_panic_or_visit_more_than_the_file_holds() {
    let (_dir, db, sound, header) = sample(512, false);
    let table = root(&db, "t");
    for seed in 0..300 {
        let (mut rng, mut bytes) = (Rng::with_seed(seed), sound.clone());
        for _ in 0..rng.usize(1..200) {
            // Page headers and links are where a byte does most harm.
            let within = if rng.bool() { rng.usize(..14) } else { rng.usize(..512) };
            bytes[rng.usize(..sound.len() / 512) * 512 + within] = rng.u8(..) >> rng.u8(..8);
        }
        bytes.truncate(rng.usize(sound.len() / 2..2 * sound.len()));
        let pages = Database::new(&bytes[..], header.geometry, None);
        let mut taken = PageSet::new(pages.count());
        let (_, tree) = read(&pages, table, &mut taken);
        assert!(tree.entries as usize <= bytes.len() / 2, "seed {seed}");
        assert!(tree.lost.is_sorted_by(|a, b| a.end() < b.start()), "seed {seed}");
        let Ok(_) = freelist::follow(&pages, &header, &mut taken);
        let Ok(_) = freelist::discover(&pages, pages.count(), &taken);
        let Ok(_) = Orphans::find(&pages, &mut taken);
        let Ok(_) = Payloads::with_loose_chains(&pages, &taken);
    }
}

#[test]
fn varints_of_every_length_read_back() {
    for value in (0..64).flat_map(|bit| [1_u64 << bit, (1 << bit) - 1]).chain([u64::MAX]) {
        let mut bytes = Vec::new();
        varint::push(&mut bytes, value);
        assert_eq!(varint::read(&bytes), Some((value, varint::len(value))));
        assert_eq!(varint::read(&bytes[..bytes.len() - 1]), None);
    }
}

/// Whether the table is sound, and its pages, as its top and its branches show them one by one.
fn in_branches(pages: &Database<'_, &[u8]>, root: (u32, TreeKind)) -> (Option<PageSet>, usize) {
    let mut taken = PageSet::new(pages.count());
    let Ok(Some(branches)) = tree::split(pages, root, &mut taken, &mut |_| Ok(())) else {
        return (None, 0);
    };
    let is_sound = branches.iter().all(|branch| {
        let mut own = PageSet::new(pages.count());
        branch.is_sound(pages, &mut own, &mut |_| Ok(())) == Ok(true) && taken.absorb(&own)
    });
    (is_sound.then_some(taken), branches.len())
}

#[test]
fn a_tree_checked_in_branches_is_judged_as_it_is_whole() {
    let dir = tempfile::tempdir().unwrap();
    let db = generate(&dir.path().join("db"), 512, false);
    db.execute_batch(
        "WITH n(i) AS (VALUES (2000) UNION ALL SELECT i + 1 FROM n WHERE i < 2700)
         INSERT INTO t(rowid, a, b) SELECT i << 45, printf('%060d', i), zeroblob(300) FROM n",
    )
    .unwrap();
    let sound = std::fs::read(dir.path().join("db")).unwrap();
    let (geometry, mut rng) = (Header::parse(&sound).unwrap().geometry, Rng::with_seed(1));
    let roots = [(root(&db, "t"), TreeKind::Table), (root(&db, "by_a"), TreeKind::Index)];
    let mut damaged = 0;
    for round in 0..300 {
        let (mut bytes, mut page) = (sound.clone(), || 512 * rng.usize(1..sound.len() / 512));
        let (from, to) = (page(), page());
        match round % 3 {
            _ if round == 0 => {}
            0 => bytes[to + rng.usize(..16)] ^= 1 << rng.u8(..8),
            _ => bytes.copy_within(from..from + 512, to),
        }
        let pages = Database::new(&bytes[..], geometry, None);
        for root in roots {
            let mut taken = PageSet::new(pages.count());
            let Ok(whole) = tree::walk(&pages, root, Chains::Follow, &mut taken, &mut |_| Ok(()));
            let (parts, branches) = in_branches(&pages, root);
            assert_eq!(parts, whole.is_sound().then_some(taken), "round {round}");
            assert!(round > 0 || branches > 10);
            damaged += usize::from(parts.is_none());
        }
    }
    assert!(damaged > 100, "{damaged}");
}
