//! Search indexes, built and read beside SQLite's own.

mod leaves;
mod records;
mod runs;

use std::collections::BTreeMap;
use std::convert::Infallible;

use fastrand::Rng;
use rusqlite::types::{Value, ValueRef};
use rusqlite::{Connection, params};
use statekeep_format::fts::{
    self, Blocks, Digest, Fault, Oracle, RunBuilder, Scheme, Separator, Sink, Structure, Tokenizer,
    Totals,
};
use statekeep_format::varint;

const SCHEMES: [(Scheme, &str); 2] = [(Scheme::Words, "unicode61"), (Scheme::Trigrams, "trigram")];

type Documents = BTreeMap<i64, [Vec<u8>; 2]>;

/// A table `docs`, with an empty index `fts` and a list `terms` of what is in it.
fn database(tokenize: &str, documents: &Documents) -> Connection {
    let db = Connection::open_in_memory().unwrap();
    db.execute_batch(&format!(
        "CREATE TABLE docs(id INTEGER PRIMARY KEY, a, b);
         CREATE VIRTUAL TABLE fts USING fts5(a, b, content=docs, content_rowid=id, tokenize={tokenize});
         CREATE VIRTUAL TABLE terms USING fts5vocab(fts, instance);"
    ))
    .unwrap();
    for (id, [a, b]) in documents {
        let row = params![id, ValueRef::Text(a), ValueRef::Text(b)];
        db.execute("INSERT INTO docs VALUES (?, ?, ?)", row).unwrap();
    }
    db
}

fn all(db: &Connection, sql: &str) -> Vec<Vec<Value>> {
    let mut query = db.prepare(sql).unwrap();
    let width = query.column_count();
    let rows = query.query_map([], |row| (0..width).map(|index| row.get(index)).collect());
    rows.unwrap().map(Result::unwrap).collect()
}

struct Sqlite(Connection);

impl Oracle for Sqlite {
    type Error = rusqlite::Error;

    fn tokens(&mut self, text: &str) -> rusqlite::Result<Vec<Vec<u8>>> {
        self.0.execute("INSERT INTO fts(fts) VALUES ('delete-all')", [])?;
        self.0.execute("INSERT INTO fts(rowid, a) VALUES (1, ?)", [text])?;
        let mut query = self.0.prepare("SELECT CAST(term AS BLOB) FROM terms ORDER BY offset")?;
        query.query_map([], |row| row.get(0))?.collect()
    }
}

fn tokenizer((scheme, name): (Scheme, &str)) -> Tokenizer<Sqlite> {
    Tokenizer::new(scheme, Sqlite(database(name, &Documents::new())))
}

/// An index's own tables.
struct Shadows<'a>(&'a Connection);

impl Sink for Shadows<'_> {
    type Error = Infallible;

    fn leaf(&mut self, id: i64, block: &[u8]) -> Result<(), Infallible> {
        self.0.execute("REPLACE INTO fts_data VALUES (?, ?)", params![id, block]).unwrap();
        Ok(())
    }

    fn skips(&mut self, id: i64, block: &[u8]) -> Result<(), Infallible> {
        self.leaf(id, block)
    }

    fn separator(&mut self, segment: u32, row: Separator) -> Result<(), Infallible> {
        let values = params![segment, row.term, row.pgno()];
        self.0.execute("INSERT INTO fts_idx VALUES (?, ?, ?)", values).unwrap();
        Ok(())
    }
}

impl Blocks for Shadows<'_> {
    type Error = Infallible;

    fn read(&self, id: i64, out: &mut Vec<u8>) -> Result<(), Infallible> {
        let mut query = self.0.prepare_cached("SELECT block FROM fts_data WHERE id = ?").unwrap();
        out.extend(query.query_row([id], |row| row.get::<_, Vec<u8>>(0)).unwrap_or_default());
        Ok(())
    }
}

fn build(
    db: &Connection,
    tokenizer: &mut Tokenizer<Sqlite>,
    documents: &Documents,
    leaf_size: usize,
) {
    let (mut builder, mut totals, mut runs) = (RunBuilder::default(), Totals::new(2), Vec::new());
    for (number, (id, texts)) in documents.iter().enumerate() {
        let mut size = Vec::new();
        let mut tokens = Vec::new();
        if number % 5 == 3 {
            builder.finish(runs.push_mut(Vec::new()));
            for share in 0..3 {
                let run = runs.push_mut(Vec::new());
                tokens = fts::run_of_long_row(tokenizer, *id, texts, (share, 3), run).unwrap();
            }
        } else {
            let add = |(column, text): (_, &Vec<u8>)| {
                builder.add(tokenizer, (*id, column), text).unwrap()
            };
            tokens.extend((0..).zip(texts).map(add));
        }
        tokens.into_iter().for_each(|count| varint::push(&mut size, count.into()));
        totals.add_row(&size);
        db.execute("INSERT INTO fts_docsize VALUES (?, ?)", params![id, size]).unwrap();
        if number % 7 == 6 || number + 1 == documents.len() {
            builder.finish(runs.push_mut(Vec::new()));
        }
    }
    let runs = Vec::from_iter(runs.iter().map(Vec::as_slice));
    let Ok(segment) = fts::merge(&runs, leaf_size, &mut Shadows(db));
    let Ok(()) = Shadows(db).leaf(fts::AVERAGES_ID, &totals.encode());
    let Ok(()) =
        Shadows(db).leaf(fts::STRUCTURE_ID, &Structure::encode_single(segment, totals.rows()));
}

/// Our reader's digest of the index, if it finds it well formed.
fn inspect(db: &Connection) -> Result<Digest, Fault<Infallible>> {
    let mut record = Vec::new();
    let Ok(()) = Shadows(db).read(fts::STRUCTURE_ID, &mut record);
    let structure = Structure::parse(&record).ok_or(Fault::Malformed(fts::STRUCTURE_ID))?;
    let mut query =
        db.prepare("SELECT term, pgno FROM fts_idx WHERE segid = ? ORDER BY 1").unwrap();
    let segments = Vec::from_iter(structure.segments.iter().map(|segment| {
        let rows =
            query.query_map([segment.id], |row| Ok(Separator::from_row(row.get(0)?, row.get(1)?)));
        (*segment, Vec::from_iter(rows.unwrap().map(Result::unwrap)))
    }));
    let (verified, digest) =
        (fts::verify(&Shadows(db), &segments), fts::digest(&Shadows(db), &segments));
    assert!(verified.is_ok() || digest.is_err(), "the deeper reader missed {verified:?}");
    digest
}

fn digest(tokenizer: &mut Tokenizer<Sqlite>, documents: &Documents) -> Digest {
    let mut digest = Digest::default();
    for (id, texts) in documents {
        for (column, text) in (0..).zip(texts) {
            digest.add(tokenizer, (*id, column), text).unwrap();
        }
    }
    digest
}

fn text(rng: &mut Rng) -> Vec<u8> {
    const PIECES: [&str; 12] = [
        "the ",
        "The",
        " zeppelin ",
        "É",
        "e\u{301}",
        "\u{301}",
        "东京塔",
        "\0",
        " ",
        "ǅ",
        "🙂",
        "\u{ffff}",
    ];
    let mut text = Vec::new();
    for _ in 0..rng.usize(..30) {
        match rng.u32(..1000) {
            0 => text.extend("kÅ".repeat(rng.usize(16_380..16_390)).bytes()),
            1..10 => text.extend(b"the ".repeat(rng.usize(..300))),
            10..100 => text.extend((0..rng.usize(..6)).map(|_| rng.u8(0x80..))),
            100..150 => text.extend(rng.char(..='\u{2fff}').to_string().bytes()),
            150..300 => text.extend((0..rng.usize(..12)).map(|_| rng.u8(..0x80))),
            _ => text.extend(PIECES[rng.usize(..PIECES.len())].bytes()),
        }
    }
    text
}

fn documents(rng: &mut Rng, count: usize) -> Documents {
    let document = |_| {
        let id = match rng.u8(..20) {
            0 => [i64::MIN, -1, 0, i64::MAX][rng.usize(..4)],
            1..4 => rng.i64(..) >> rng.u32(..64),
            _ => rng.i64(1..400),
        };
        (id, [text(rng), text(rng)])
    };
    (0..count).map(document).collect()
}

/// Replaces or deletes rows one commit at a time, as triggers would.
fn edit(db: &Connection, documents: &mut Documents, rng: &mut Rng, count: usize) {
    for (id, [a, b]) in self::documents(rng, count) {
        let forget = "INSERT INTO fts(fts, rowid, a, b) SELECT 'delete', * FROM docs WHERE id = ?";
        for sql in [forget, "DELETE FROM docs WHERE id = ?"] {
            db.execute(sql, [id]).unwrap();
        }
        documents.remove(&id);
        if rng.u8(..4) > 0 {
            for table in ["docs(id, a, b)", "fts(rowid, a, b)"] {
                let row = params![id, ValueRef::Text(&a), ValueRef::Text(&b)];
                db.execute(&format!("INSERT INTO {table} VALUES (?, ?, ?)"), row).unwrap();
            }
            documents.insert(id, [a, b]);
        }
    }
}

fn assert_equivalent(ours: &Connection, theirs: &Connection, case: &str) {
    let strict = ours.execute("INSERT INTO fts(fts, rank) VALUES ('integrity-check', 1)", []);
    assert!(strict.is_ok(), "{case}: {strict:?}");
    for sql in [
        "SELECT hex(term), group_concat(doc || col || offset) FROM terms GROUP BY term",
        "SELECT * FROM fts_docsize",
        "SELECT rowid, rank FROM fts('the') ORDER BY rowid DESC",
        "SELECT rowid, rank FROM fts('the AND zeppelin')",
        "SELECT rowid FROM fts('the') WHERE rowid > 200",
        "SELECT rowid FROM fts('b: 东京塔 OR zep*') WHERE rowid < 200 ORDER BY rowid DESC",
    ] {
        assert!(all(ours, sql) == all(theirs, sql), "{case}: {sql}");
    }
}

/// Rows with these texts in their first column.
fn rows_of(texts: impl IntoIterator<Item = String>) -> Documents {
    (1..).zip(texts).map(|(id, text)| (id, [text.into(), Vec::new()])).collect()
}

/// Our index of words and SQLite's, which must be equivalent.
fn build_both(documents: &Documents, leaf_size: usize) -> [Connection; 2] {
    let [ours, theirs] = [(); 2].map(|()| database("unicode61", documents));
    build(&ours, &mut tokenizer(SCHEMES[0]), documents, leaf_size);
    theirs.execute("INSERT INTO fts(fts) VALUES ('rebuild')", []).unwrap();
    assert_equivalent(&ours, &theirs, &format!("leaves of {leaf_size} bytes"));
    [ours, theirs]
}

#[test]
fn a_built_index_equals_sqlites_and_stays_equal_in_use() {
    let mut tokenizers = SCHEMES.map(tokenizer);
    for seed in 0..12 {
        let (scheme, mut rng) = (seed as usize % 2, Rng::with_seed(seed));
        let (tokenizer, case) = (&mut tokenizers[scheme], format!("seed {seed}"));
        let mut documents = documents(&mut rng, [0, 1, 40, 60, 120, 120][seed as usize / 2]);
        let [ours, theirs] = [(); 2].map(|()| database(SCHEMES[scheme].1, &documents));
        // Small leaves make doclists span many, with indexes several levels high.
        build(&ours, tokenizer, &documents, [4050, 4050, 4050, 200, 64, 32][seed as usize / 2]);
        theirs.execute("INSERT INTO fts(fts) VALUES ('rebuild')", []).unwrap();
        assert_equivalent(&ours, &theirs, &case);
        assert_eq!(inspect(&ours), Ok(digest(tokenizer, &documents)), "{case}");

        edit(&theirs, &mut documents.clone(), &mut rng.clone(), 20);
        edit(&ours, &mut documents, &mut rng, 20);
        assert_equivalent(&ours, &theirs, &case);
        ours.execute("INSERT INTO fts(fts) VALUES ('optimize')", []).unwrap();
        assert_equivalent(&ours, &theirs, &case);
    }
}

#[test]
fn doclist_indexes_of_several_levels_lead_sqlite_to_the_right_rows() {
    let documents: Documents = (1..3000).map(|n| (n * 3, [b"the".into(), Vec::new()])).collect();
    let [ours, _] = build_both(&documents, 32);
    assert_eq!(all(&ours, "SELECT max(id >> 31 & 31) >= 1 FROM fts_data"), [[Value::Integer(1)]]);
    assert!(inspect(&ours).is_ok());
    for id in (0..9000).step_by(97) {
        let found = all(&ours, &format!("SELECT rowid FROM fts('the') WHERE rowid = {id}"));
        assert_eq!(found.len(), usize::from(documents.contains_key(&id)));
    }
}

fn assert_characters_agree(codes: impl Iterator<Item = u32> + Clone) {
    for scheme in SCHEMES {
        // Alone, and inside a word: the two uses that the tokenizer is not taught with.
        let uses = codes.clone().filter_map(char::from_u32).map(|c| format!("{c} x{c}{c}y "));
        let documents = Documents::from([(1, [String::from_iter(uses).into(), Vec::new()])]);
        let db = database(scheme.1, &documents);
        db.execute("INSERT INTO fts(fts) VALUES ('rebuild')", []).unwrap();
        assert_eq!(inspect(&db), Ok(digest(&mut tokenizer(scheme), &documents)));
    }
}

#[test]
fn the_scripts_that_have_case_are_tokenized_as_sqlite_does() {
    assert_characters_agree((0..0x3100).chain(0xa600..0xa800).chain(0xfb00..0x10500));
}

#[test]
#[ignore = "takes minutes; run it after a change of SQLite's version"]
fn every_character_is_tokenized_as_sqlite_does() {
    (0..=16).for_each(|plane| assert_characters_agree(plane << 16..(plane + 1) << 16));
}

#[test]
fn the_reader_follows_sqlite_through_deletes_and_unfinished_merges() {
    let (mut documents, mut rng) = (Documents::new(), Rng::with_seed(1));
    let (db, mut tokenizer) = (database("unicode61", &documents), tokenizer(SCHEMES[0]));
    db.execute("INSERT INTO fts(fts, rank) VALUES ('pgsz', 64)", []).unwrap();
    let mut unfinished = 0;
    for round in 0..25 {
        edit(&db, &mut documents, &mut rng, 12);
        db.execute("INSERT INTO fts(fts, rank) VALUES ('merge', -3)", []).unwrap();
        assert_eq!(inspect(&db), Ok(digest(&mut tokenizer, &documents)), "round {round}");
        let mut record = Vec::new();
        let Ok(()) = Shadows(&db).read(fts::STRUCTURE_ID, &mut record);
        let segments = Structure::parse(&record).unwrap().segments;
        unfinished += segments.iter().filter(|segment| segment.first_page > 1).count();
    }
    assert!(unfinished > 0);
}

#[test]
fn the_reader_notices_every_changed_byte_that_sqlite_does() {
    let (mut rng, mut tokenizer) = (Rng::with_seed(3), tokenizer(SCHEMES[0]));
    let documents = documents(&mut rng, 30);
    let db = database("unicode61", &documents);
    build(&db, &mut tokenizer, &documents, 100);
    let (sound, blocks) = (inspect(&db), all(&db, "SELECT * FROM fts_data WHERE id > 10"));
    let mut noticed = 0;
    for case in 0..400 {
        let [Value::Integer(id), Value::Blob(block)] = &blocks[rng.usize(..blocks.len())][..]
        else {
            unreachable!()
        };
        let mut spoiled = block.clone();
        spoiled[rng.usize(..block.len())] ^= 1 << rng.u8(..8);
        let Ok(()) = Shadows(&db).leaf(*id, &spoiled);
        if inspect(&db) == sound {
            let strict = db.execute("INSERT INTO fts(fts, rank) VALUES ('integrity-check', 1)", []);
            assert!(strict.is_ok(), "case {case}: block {id:x}");
        } else {
            noticed += 1;
        }
        let Ok(()) = Shadows(&db).leaf(*id, block);
    }
    assert!(noticed > 350, "{noticed}");
}

#[test]
fn a_long_doclist_gets_an_index_of_its_own() {
    let documents: Documents = (1..500).map(|id| (id, [b"the".into(), Vec::new()])).collect();
    let db = database("unicode61", &documents);
    build(&db, &mut tokenizer(SCHEMES[0]), &documents, 100);
    assert_eq!(all(&db, "SELECT pgno & 1 FROM fts_idx"), [[Value::Integer(1)]]);
}
