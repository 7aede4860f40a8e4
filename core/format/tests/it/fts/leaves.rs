//! Where a segment is cut into leaves.

use std::convert::Infallible;

use fastrand::Rng;
use rusqlite::Connection;
use statekeep_format::fts::{self, DEFAULT_LEAF_SIZE, RunBuilder, Separator, Sink};

use super::{SCHEMES, build_both, rows_of, tokenizer};

fn leaf_sizes(db: &Connection) -> Vec<u32> {
    let sql = "SELECT length(block) FROM fts_data WHERE id > 10 AND id >> 36 & 1 = 0";
    let mut query = db.prepare(sql).unwrap();
    query.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
}

#[test]
fn leaves_are_as_full_as_sqlites_and_hardly_larger_than_asked() {
    let mut rng = Rng::with_seed(1);
    let text = |row| {
        let rare = String::from_iter((0..rng.usize(1..300)).map(|_| rng.lowercase()));
        format!("{rare} {}", "the ".repeat(if row % 100 == 0 { 9000 } else { 40 }))
    };
    let [ours, theirs] = build_both(&rows_of((0..400).map(text)), DEFAULT_LEAF_SIZE);
    theirs.execute("INSERT INTO fts(fts) VALUES ('optimize')", []).unwrap();
    let (ours, theirs) = (leaf_sizes(&ours), leaf_sizes(&theirs));
    assert!(ours.len() <= theirs.len() + 1, "{ours:?} against {theirs:?}");
    // A rowid and a size are never cut, and may run over.
    assert!(ours.iter().all(|size| *size as usize <= DEFAULT_LEAF_SIZE + 10), "{ours:?}");
}

#[test]
fn the_first_term_may_be_longer_than_a_leaf() {
    let word = "a".repeat(100);
    let [ours, _] = build_both(&rows_of([format!("{word} the")]), 64);
    let found = ours.query_row("SELECT rowid FROM fts(?)", [word], |row| row.get(0));
    assert_eq!(found, Ok(1));
}

/// The last byte of each leaf before its footer.
struct LastBytes(Vec<u8>);

impl Sink for LastBytes {
    type Error = Infallible;

    fn leaf(&mut self, _: i64, block: &[u8]) -> Result<(), Infallible> {
        self.0.push(block[usize::from(u16::from_be_bytes([block[2], block[3]])) - 1]);
        Ok(())
    }

    fn skips(&mut self, _: i64, _: &[u8]) -> Result<(), Infallible> {
        Ok(())
    }

    fn separator(&mut self, _: u32, _: Separator) -> Result<(), Infallible> {
        Ok(())
    }
}

/// SQLite filters positions by column one leaf at a time, and would misread the rest of the number.
#[test]
fn no_leaf_ends_in_the_middle_of_a_position() {
    // These words first come so late that their positions take three bytes, and then two.
    let words = String::from_iter((0..200).map(|n| format!("w{n} ")));
    let text = "the ".repeat(16_382) + &words.repeat(5);
    let (mut builder, mut run) = (RunBuilder::default(), Vec::new());
    builder.add(&mut tokenizer(SCHEMES[0]), (1, 0), text.as_bytes()).unwrap();
    builder.finish(&mut run);
    for leaf_size in 32..64 {
        let mut last = LastBytes(Vec::new());
        let Ok(_) = fts::merge(&[&run[..]], leaf_size, &mut last);
        assert!(last.0.iter().all(|byte| *byte < 0x80), "leaves of {leaf_size} bytes");
    }
}
