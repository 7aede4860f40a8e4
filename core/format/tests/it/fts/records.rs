//! An index's list of segments, and its totals.

use rusqlite::Connection;
use statekeep_format::fts::{AVERAGES_ID, STRUCTURE_ID, Segment, Sink, Structure, Totals};

use super::{Documents, Shadows, all, build_both, database, rows_of};

fn block(db: &Connection, id: i64) -> Vec<u8> {
    db.query_row("SELECT block FROM fts_data WHERE id = ?", [id], |row| row.get(0)).unwrap()
}

#[test]
fn sqlites_totals_read_back() {
    let [_, theirs] = build_both(&rows_of(["a b c", "d", ""].map(String::from)), 64);
    let record = block(&theirs, AVERAGES_ID);
    let totals = Totals::parse(&record, 2).unwrap();
    assert_eq!((totals.rows(), &totals.encode()), (3, &record));
    assert_eq!([1, 3].map(|columns| Totals::parse(&record, columns)), [None, None]);
    let new = database("unicode61", &Documents::new());
    assert_eq!(Totals::parse(&block(&new, AVERAGES_ID), 2), Some(Totals::new(2)));
}

#[test]
fn a_list_of_segments_is_malformed_where_sqlite_finds_it_so() {
    // Each level has the number of segments being merged, the number of segments, and those.
    let (one, merging, other, empty) =
        (&[0, 1, 1, 1, 1][..], &[1, 1, 1, 1, 1][..], &[0, 1, 2, 1, 1][..], &[0, 0][..]);
    for (case, total, levels, is_sound) in [
        ("a merge into the next level", 2, vec![merging, other], true),
        ("a merge into an empty level", 1, vec![merging, empty], false),
        ("a merge into no level", 1, vec![merging], false),
        ("fewer segments than the total", 2, vec![one], false),
    ] {
        let record = [vec![0, 0, 0, 0, levels.len() as u8, total, 0], levels.concat()].concat();
        assert_eq!(Structure::parse(&record).is_some(), is_sound, "{case}");

        let db = database("unicode61", &Documents::new());
        let Ok(()) = Shadows(&db).leaf(STRUCTURE_ID, &record);
        let written = db.execute("INSERT INTO fts(rowid, a) VALUES (1, 'the')", []);
        assert_eq!(written.is_ok(), is_sound, "{case}, to SQLite");
    }
}

#[test]
fn the_next_commits_do_not_rewrite_a_built_segment() {
    let [ours, _] = build_both(&rows_of(vec!["the".to_owned(); 256]), 64);
    // With small leaves, SQLite gets round to its merges soon.
    ours.execute("INSERT INTO fts(fts, rank) VALUES ('pgsz', 64)", []).unwrap();
    let leaves = || all(&ours, "SELECT * FROM fts_data WHERE id >> 37 = 1");
    let built = leaves();
    for id in 1000..1200 {
        ours.execute("INSERT INTO fts(rowid, a) VALUES (?, 'zeppelin')", [id]).unwrap();
    }
    assert!(leaves() == built);
}

#[test]
fn the_list_of_one_segment_reads_back_for_any_number_of_rows() {
    let segment = Segment { id: 1, first_page: 1, last_page: 300 };
    for rows in [0, 1, 1 << 20, u64::MAX] {
        let parsed = Structure::parse(&Structure::encode_single(Some(segment), rows));
        assert_eq!(parsed, Some(Structure { segments: vec![segment] }), "{rows} rows");
    }
}
