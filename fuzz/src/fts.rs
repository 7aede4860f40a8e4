//! The FTS5 builder against SQLite's `rebuild`, and the segment reader against SQLite's.

use rusqlite::Connection;
use rusqlite::types::Value;
use statekeep::{Builder, Root};
use statekeep_format::fts::{self, Blocks, Digest, STRUCTURE_ID, Separator, Structure};

/// A byte of options, four that spoil a block, then messages that 0xFE separates.
pub fn check(input: &[u8]) {
    let Some((&[options, block, high, low, flip], texts)) = input.split_first_chunk() else {
        return;
    };
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("db");
    let db = Connection::open(&path).unwrap();
    db.execute_batch(&format!(
        "PRAGMA synchronous = OFF; PRAGMA journal_mode = MEMORY; BEGIN;
         CREATE TABLE messages(id INTEGER PRIMARY KEY, content, tool_name, tool_calls, role, session_id,
             tool_call_id, token_count, finish_reason);
         CREATE VIRTUAL TABLE messages_fts USING fts5(content, tool_name, content='messages',
             content_rowid='id', tokenize='{}'); {TERMS}",
        if options & 1 == 0 { "unicode61" } else { "trigram" }
    ))
    .unwrap();
    let first = [1, -3, i64::MIN, i64::MAX - 5000][usize::from(options >> 1 & 3)];
    for (id, text) in (first..).zip(texts.split(|byte| *byte == 0xfe).take(4000)) {
        let sql = "INSERT INTO messages(id, content, tool_name) VALUES (?, CAST(? AS TEXT), CAST(? AS TEXT))";
        db.execute(sql, (id, text, &text[text.len() / 2..])).unwrap();
    }
    db.execute_batch("COMMIT").unwrap();
    if options & 8 == 0 {
        builder_agrees(db, &path);
    } else {
        reader_agrees(&db, (block, u16::from_be_bytes([high, low]).into(), flip));
    }
}

type Rows = Vec<(Vec<u8>, Value, Value, Value)>;

const TERMS: &str = "CREATE VIRTUAL TABLE temp.terms USING fts5vocab(main, messages_fts, instance)";
const REBUILD: &str = "INSERT INTO messages_fts(messages_fts) VALUES ('rebuild')";

fn rows(db: &Connection, sql: &str) -> rusqlite::Result<Rows> {
    db.prepare(sql)?.query_map([], |row| row.try_into())?.collect()
}

fn terms(db: &Connection) -> rusqlite::Result<Rows> {
    rows(db, "SELECT CAST(term AS BLOB), doc, col, offset FROM terms")
}

/// Terms, positions and the sizes that ranks come from are SQLite's, and its strict check passes.
fn builder_agrees(db: Connection, path: &std::path::Path) {
    // This shows the rebuild how this SQLite indexes a NUL.
    db.execute_batch("INSERT INTO messages(id, content) VALUES (-9999, char(0) || 'nul')").unwrap();
    db.execute_batch(REBUILD).unwrap();
    drop(db);
    let built = Root::open(path.parent().unwrap()).unwrap().reindex(path).unwrap();
    let db = &Connection::open(path).unwrap();
    db.execute_batch(TERMS).unwrap();
    assert_eq!(built[0].builder, Builder::Native);
    let index = |db: &Connection| {
        (terms(db).unwrap(), rows(db, "SELECT sz, id, 0, 0 FROM messages_fts_docsize").unwrap())
    };
    db.execute_batch("INSERT INTO messages_fts(messages_fts, rank) VALUES ('integrity-check', 1)")
        .unwrap();
    let ours = index(db);
    db.execute_batch(REBUILD).unwrap();
    assert_eq!(ours, index(db));
}

/// SQLite's index reads as sound. If it still reads the same once spoiled, so it does to SQLite.
fn reader_agrees(db: &Connection, (block, at, flip): (u8, usize, u8)) {
    db.execute_batch("INSERT INTO messages_fts(messages_fts, rank) VALUES ('pgsz', 64)").unwrap();
    db.execute_batch(REBUILD).unwrap();
    let (sound, expected) = (read(db).unwrap(), terms(db).unwrap());
    let chosen = "SELECT id, block FROM messages_fts_data WHERE id >= 10
                  LIMIT 1 OFFSET ? % (SELECT count(*) FROM messages_fts_data WHERE id >= 10)";
    let (id, mut bytes): (i64, Vec<u8>) =
        db.query_row(chosen, [block], |row| row.try_into()).unwrap();
    let at = at % bytes.len();
    bytes[at] ^= flip;
    db.execute("UPDATE messages_fts_data SET block = ? WHERE id = ?", (bytes, id)).unwrap();
    if read(db) == Some(sound) {
        assert_eq!(terms(db).unwrap(), expected);
    }
}

struct Data<'a>(&'a Connection);

impl Blocks for Data<'_> {
    type Error = ();

    fn read(&self, id: i64, out: &mut Vec<u8>) -> Result<(), ()> {
        let sql = "SELECT block FROM messages_fts_data WHERE id = ?";
        out.extend(self.0.query_row(sql, [id], |row| row.get::<_, Vec<u8>>(0)).unwrap_or_default());
        Ok(())
    }
}

fn read(db: &Connection) -> Option<Digest> {
    let mut record = Vec::new();
    Data(db).read(STRUCTURE_ID, &mut record).ok()?;
    let structure = Structure::parse(&record)?;
    let mut query = db
        .prepare("SELECT term, pgno FROM messages_fts_idx WHERE segid = ? ORDER BY term")
        .unwrap();
    let segments = Vec::from_iter(structure.segments.iter().map(|segment| {
        let rows =
            query.query_map([segment.id], |row| Ok(Separator::from_row(row.get(0)?, row.get(1)?)));
        (*segment, Vec::from_iter(rows.unwrap().map(Result::unwrap)))
    }));
    let digest = fts::digest(&Data(db), &segments).ok();
    assert!(fts::verify(&Data(db), &segments).is_ok() || digest.is_none());
    digest
}

/// Each tokenizer and range of ids, for the builder and the reader.
pub fn seeds() -> Vec<Vec<u8>> {
    let text = [
        "Élan ǅ İ 東京タワー a\u{301}b".as_bytes(),
        b"\xfe\0json:[1] hi\xff\x81\xfe",
        &b"the end\xfe".repeat(60),
    ]
    .concat();
    [0, 3, 4, 7, 8, 11, 13, 14].map(|options| [&[options, 2, 0, 9, 1], &text[..]].concat()).into()
}
