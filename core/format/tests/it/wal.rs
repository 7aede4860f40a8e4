use rusqlite::Connection;
use statekeep_format::wal::WalIndex;
use statekeep_format::{Database, Header, PageSet, Pages};

use crate::pages::{generate, read, root, selected};

#[test]
fn a_wal_cut_or_spoiled_anywhere_reads_as_sqlite_recovers_it() {
    let dir = tempfile::tempdir().unwrap();
    let file = |name: &str| dir.path().join(name);
    let db = generate(&file("db"), 1024, false);
    db.execute_batch(
        "PRAGMA journal_mode = WAL; PRAGMA wal_autocheckpoint = 0;
         UPDATE t SET b = zeroblob(900); PRAGMA wal_checkpoint(RESTART);
         UPDATE t SET b = 1 WHERE rowid < 50; DELETE FROM t WHERE rowid > 1000;
         INSERT INTO t VALUES (2, printf('%.*c', 9000, 'x'));",
    )
    .unwrap();
    let (main, log) = (std::fs::read(file("db")).unwrap(), std::fs::read(file("db-wal")).unwrap());
    let geometry = Header::parse(&main).unwrap().geometry;

    let mut states = Vec::new();
    for (case, at) in (0..log.len()).step_by(log.len() / 60).enumerate() {
        let mut log = log.clone();
        if case % 2 == 0 {
            log.truncate(at)
        } else {
            log[at] ^= 1
        }
        std::fs::write(file("copy"), &main).unwrap();
        std::fs::write(file("copy-wal"), &log).unwrap();
        let expected = selected(&Connection::open(file("copy")).unwrap());

        let Ok(index) = WalIndex::scan(&&log[..]);
        let pages = Database::new(&main[..], geometry, index.as_ref().map(|i| (&log[..], i)));
        let (rows, _) = read(&pages, root(&db, "t"), &mut PageSet::new(pages.count()));
        assert_eq!(rows, expected, "at byte {at}");
        states.push(rows);
    }
    states.dedup();
    assert!(states.len() >= 3, "the cuts fall in different commits");
}

#[test]
fn commits_behind_a_bad_frame_are_counted_and_a_torn_tail_or_an_older_round_is_not() {
    const FRAME: usize = 24 + 1024;
    let dir = tempfile::tempdir().unwrap();
    let db = generate(&dir.path().join("db"), 1024, false);
    db.execute_batch("PRAGMA journal_mode = WAL; PRAGMA wal_autocheckpoint = 0").unwrap();
    let commit = |count| {
        for _ in 0..count {
            db.execute_batch("PRAGMA user_version = 7").unwrap();
        }
    };
    commit(20);
    db.execute_batch("PRAGMA wal_checkpoint(RESTART)").unwrap();
    commit(8);
    let log = std::fs::read(dir.path().join("db-wal")).unwrap();
    assert_eq!(log.len(), 32 + 20 * FRAME);
    let stranded = |log: &[u8]| WalIndex::scan_all(&log).unwrap().1.commits as usize;

    for at in (0..32 + 3 * FRAME).chain((32 + 3 * FRAME..log.len()).step_by(97)) {
        assert_eq!(stranded(&log[..at]), 0, "cut at {at}");
        let mut spoiled = log.clone();
        spoiled[at] ^= 4;
        let behind = 7_usize.saturating_sub(at.saturating_sub(32) / FRAME);
        let is_legible = at >= 32 && !(8..16).contains(&((at - 32) % FRAME));
        let expected = behind + usize::from(behind > 0 && is_legible);
        assert_eq!(stranded(&spoiled), expected, "flipped at {at}");
    }
    let mut headless = log;
    headless[..2 * FRAME].fill(0);
    assert_eq!(stranded(&headless), 5);
}
