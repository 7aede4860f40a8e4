//! Another program: it has collations and functions of its own, and makes a random file.

use std::path::Path;

use fastrand::Rng;
use statekeep::rusqlite::functions::FunctionFlags;
use statekeep::rusqlite::types::{Value, ValueRef};
use statekeep::rusqlite::{Connection, params_from_iter};

const NAMES: [&str; 6] =
    ["t", "messages", "\"odd \"\"(name\"", "docs_content", "[select]", "kept_sequence"];
const COLLATIONS: [&str; 5] =
    ["", "", " COLLATE NOCASE", " COLLATE backwards", " collate \"by length\""];

/// Opens a file as its own program does.
pub fn open(path: &Path) -> Connection {
    let db = Connection::open(path).unwrap();
    db.create_collation("backwards", |a, b| b.to_lowercase().cmp(&a.to_lowercase())).unwrap();
    db.create_collation("by length", |a, b| (a.len(), a).cmp(&(b.len(), b))).unwrap();
    let flags = FunctionFlags::SQLITE_DETERMINISTIC | FunctionFlags::SQLITE_INNOCUOUS;
    for (name, count) in [("slug", 1), ("lower", 2)] {
        db.create_scalar_function(name, count, flags, |call| {
            Ok(match call.get_raw(0) {
                ValueRef::Text(bytes) | ValueRef::Blob(bytes) => {
                    format!("{:?}", bytes.last_chunk::<4>())
                }
                ValueRef::Null => "none".into(),
                _ => "number".to_owned(),
            })
        })
        .unwrap();
    }
    db.execute_batch("PRAGMA synchronous = OFF; PRAGMA foreign_keys = OFF").unwrap();
    db
}

fn one_of<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

pub fn write(path: &Path, rng: &mut Rng) {
    let db = open(path);
    db.execute_batch(&format!(
        "PRAGMA encoding = '{}'; PRAGMA page_size = {}; PRAGMA auto_vacuum = {}; PRAGMA journal_mode = {};
         PRAGMA user_version = {}; PRAGMA application_id = {}; BEGIN",
        one_of(rng, &["UTF-8", "UTF-8", "UTF-16le", "UTF-16be"]),
        one_of(rng, &[512, 1024, 1024, 4096, 65_536]),
        one_of(rng, &[0, 0, 1, 2]),
        one_of(rng, &["DELETE", "WAL"]),
        rng.i32(..),
        rng.i32(..),
    ))
    .unwrap();
    let mut names = NAMES;
    rng.shuffle(&mut names);
    for (number, name) in names.iter().enumerate().take(rng.usize(1..5)) {
        table(&db, name, number, rng);
    }
    for sql in [
        "CREATE VIRTUAL TABLE docs USING fts5(text, content=notes, content_rowid=id);
         INSERT INTO docs(rowid, text) SELECT * FROM notes WHERE id % 3",
        "CREATE VIRTUAL TABLE \"own (text)\" USING fts5(text, columnsize=0, tokenize='porter ascii');
         INSERT INTO \"own (text)\" SELECT text FROM notes; CREATE TABLE \"own (text)_docsize\" AS SELECT * FROM notes",
        "CREATE VIRTUAL TABLE bare USING fts5(text, content=''); INSERT INTO bare(rowid, text) SELECT * FROM notes",
        "CREATE VIEW slugs AS SELECT id, slug(text) AS text FROM notes;
         CREATE VIRTUAL TABLE by_slug USING fts5(text, content=slugs, content_rowid=id);
         INSERT INTO by_slug(by_slug) VALUES ('rebuild')",
        "CREATE VIRTUAL TABLE old USING fts4(text); INSERT INTO old SELECT text FROM notes",
        "CREATE VIRTUAL TABLE some USING fts4(text, content=notes);
         INSERT INTO some(docid, text) SELECT * FROM notes WHERE id % 2",
        "CREATE VIRTUAL TABLE places USING rtree(id, x0, x1); INSERT INTO places SELECT id, id, id + 1 FROM notes",
        "CREATE TABLE vectors_chunks AS SELECT * FROM notes; PRAGMA writable_schema = ON;
         INSERT INTO sqlite_master VALUES ('table', 'vectors', 'vectors', 0, 'CREATE VIRTUAL TABLE vectors USING vec0(a)');
         PRAGMA writable_schema = OFF",
        "CREATE VIEW seen AS SELECT * FROM notes ORDER BY text COLLATE backwards;
         CREATE TRIGGER adds INSTEAD OF INSERT ON seen BEGIN INSERT INTO notes VALUES (new.id, slug(new.text)); END",
        "ANALYZE",
    ] {
        if rng.usize(..5) == 0 {
            db.execute_batch(NOTES).and_then(|()| db.execute_batch(sql)).unwrap();
        }
    }
    db.execute_batch("COMMIT").unwrap();
}

const NOTES: &str = "CREATE TABLE IF NOT EXISTS notes(id INTEGER PRIMARY KEY, text);
    WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 120)
    INSERT OR IGNORE INTO notes SELECT i, printf('note %d of some %d words', i, i * 7919) FROM n";

fn table(db: &Connection, name: &str, number: usize, rng: &mut Rng) {
    let mut columns =
        Vec::from_iter(["a", "b", "c", "_rowid_"][..rng.usize(2..5)].iter().map(|column| {
            let kind =
                one_of(rng, &["", " TEXT", " TEXT", " INTEGER", " REAL", " BLOB", " VARCHAR(20)"]);
            let rule = one_of(
                rng,
                &[
                    "",
                    "",
                    "",
                    " NOT NULL",
                    " UNIQUE",
                    " DEFAULT (slug('x'))",
                    " CHECK (slug(a) NOTNULL)",
                ],
            );
            format!("{column}{kind}{}{rule}", one_of(rng, &COLLATIONS))
        }));
    let mut given =
        Vec::from_iter(columns.iter().map(|it| it.split(' ').next().unwrap().to_owned()));
    let generated = [
        "g AS (slug(a))",
        "g TEXT GENERATED ALWAYS AS (lower(b, 1)) STORED NOT NULL",
        "g NOT NULL AS (slug(b) || a IS 1) VIRTUAL",
        "g AS (length(a)) STORED",
    ];
    let has_generated = rng.usize(..3) == 0;
    if has_generated {
        columns.insert(rng.usize(..columns.len()), one_of(rng, &generated).into());
    }
    let (key, options) = one_of(
        rng,
        &[
            ("", ""),
            (", id INTEGER PRIMARY KEY", ""),
            (", id INTEGER PRIMARY KEY AUTOINCREMENT", ""),
            (", PRIMARY KEY (b, a DESC)", ""),
            (", PRIMARY KEY (a)", " WITHOUT ROWID"),
            (", PRIMARY KEY (b COLLATE backwards DESC, a)", " without /* ids */ rowid"),
        ],
    );
    given.extend((key.contains(" id ") && rng.bool()).then(|| "id".into()));
    db.execute_batch(&format!("CREATE TABLE {name}({}{key}){options}", columns.join(", ")))
        .unwrap();
    for index in 0..rng.usize(..3) {
        let keys = [
            "a",
            "b DESC, a",
            "a COLLATE backwards DESC",
            "slug(b), a",
            "length(a)",
            if has_generated { "g, b" } else { "b" },
        ];
        let (unique, keys) = (one_of(rng, &["", "", "UNIQUE"]), one_of(rng, &keys));
        let condition = one_of(rng, &["", "", " WHERE a > 'h'", " where slug(b) <> 'number'"]);
        db.execute_batch(&format!(
            "CREATE {unique} INDEX i{number}_{index} ON {name}({keys}){condition}"
        ))
        .unwrap();
    }
    let slots = vec!["?"; given.len()].join(", ");
    let insert = format!("INSERT OR IGNORE INTO {name}({}) VALUES ({slots})", given.join(", "));
    let is_all_text = rng.bool();
    for _ in 0..one_of(rng, &[0, 3, 150, 400]) {
        let values =
            given.iter().map(|column| match rng.usize(..if is_all_text { 12 } else { 24 }) {
                _ if column == "id" => Value::Integer(rng.i64(-5000..5000)),
                0 if rng.usize(..6) == 0 => Value::Text(text(rng, 3000)),
                ..12 => Value::Text(text(rng, 30)),
                12..16 => Value::Integer(rng.i64(..) >> rng.u32(..64)),
                16..19 => Value::Real(f64::from(rng.i32(..)) / 4.0),
                19..22 => Value::Blob(text(rng, 200).into_bytes()),
                _ => Value::Null,
            });
        db.prepare_cached(&insert).unwrap().execute(params_from_iter(values)).unwrap();
    }
    for change in [
        format!("DELETE FROM {name} WHERE length(a) % 3 = 0"),
        format!("ALTER TABLE {name} ADD late DEFAULT 'é'"),
    ] {
        if rng.bool() {
            db.execute_batch(&change).unwrap();
        }
    }
}

fn text(rng: &mut Rng, longest: usize) -> String {
    String::from_iter(
        (0..rng.usize(..longest))
            .map(|_| one_of(rng, &['a', 'A', 'k', 'Q', 'z', ' ', 'é', '東', '😀'])),
    )
}
