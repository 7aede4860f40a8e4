//! Snapshots, restores and the guard, on a schema that is nobody's.

use std::fs;

use statekeep_sqlite::{ErrorKind, GuardOutcome, Occasion, Snapshots};

use crate::support::{FAMILY, ask, lose_page, run, scratch, store};

const COUNT: &str = "SELECT count(*) FROM children";

#[test]
fn a_restore_asks_about_every_kind_of_loss_and_can_be_undone() {
    for (change, lost) in [
        ("INSERT INTO children SELECT * FROM children", 100),
        ("DELETE FROM children WHERE n < 4; INSERT INTO children(n) VALUES (0), (0), (0)", 3),
        ("UPDATE children SET n = 1.0 WHERE n = 1", 1),
        ("ALTER TABLE children ADD toy; UPDATE children SET toy = 'ball' WHERE n < 8", 7),
        ("CREATE TABLE pets(name PRIMARY KEY) WITHOUT ROWID; INSERT INTO pets VALUES ('cat')", 1),
        ("CREATE VIRTUAL TABLE s USING fts5(x); INSERT INTO s VALUES ('only here')", 1),
        ("CREATE VIEW eldest AS SELECT 1", 0),
    ] {
        let (_dir, _, store) = store(FAMILY);
        let snapshots = store.snapshots();
        let first = snapshots.take().unwrap();
        store.transaction(run(change)).unwrap();
        let (second, preview) = (snapshots.take().unwrap(), snapshots.preview(&first).unwrap());
        assert!(preview.rows_lost() == lost, "{change}: {preview}");
        assert_eq!(snapshots.restore(&first, |_| false).unwrap_err().kind(), ErrorKind::Cancelled);
        assert_eq!(snapshots.preview(&second).unwrap(), Default::default());

        let undo = snapshots.restore(&first, |asked| *asked == preview).unwrap().undo.unwrap();
        assert_eq!(snapshots.preview(&first).unwrap(), Default::default());
        store.transaction(run("UPDATE parents SET name = name")).unwrap();
        snapshots.restore(&undo, |_| true).unwrap();
        assert_eq!(snapshots.preview(&second).unwrap(), Default::default());
    }
}

#[test]
fn a_write_that_comes_after_the_question_stops_the_restore() {
    let (_dir, path, store) = store(FAMILY);
    let (snapshots, add) =
        (store.snapshots(), || store.transaction(run("INSERT INTO children(n) VALUES (0)")));
    let first = snapshots.take().unwrap();
    add().unwrap();
    assert_eq!(snapshots.restore(&first, |_| add().is_ok()).unwrap_err().kind(), ErrorKind::Busy);
    assert_eq!(ask(&path, COUNT), "102");
}

#[test]
fn nothing_or_damage_is_never_a_good_snapshot() {
    assert_eq!(Snapshots::of(scratch().1).take().unwrap_err().kind(), ErrorKind::NotFound);
    let (_dir, path, store) = store(FAMILY);
    let (snapshots, good) = (store.snapshots(), store.snapshots().take().unwrap());
    let altered = snapshots.take().unwrap();
    lose_page(&altered.path, "parents");
    drop(store);
    lose_page(&path, "children");
    assert_eq!(snapshots.take().unwrap_err().kind(), ErrorKind::Corrupt);
    for bad in &snapshots.list().unwrap()[..2] {
        assert_eq!(snapshots.verify(bad).unwrap_err().kind(), ErrorKind::Corrupt);
        assert_eq!(snapshots.restore(bad, |_| true).unwrap_err().kind(), ErrorKind::Corrupt);
        snapshots.remove(bad).unwrap();
    }
    assert_eq!(snapshots.list().unwrap(), std::slice::from_ref(&good));

    let damaged = fs::read(&path).unwrap();
    let restored = snapshots.restore(&good, |asked| asked.is_partial).unwrap();
    assert!(
        restored.difference.is_partial && fs::read(restored.set_aside.unwrap()).unwrap() == damaged
    );
    assert_eq!(ask(&path, COUNT), "100");
}

#[test]
fn the_guard_repairs_where_it_can_goes_back_where_it_must_and_counts_the_rest() {
    type Accident = fn(&std::path::Path);
    let accidents: [(Accident, _, _); 5] = [
        (|_| {}, GuardOutcome::Untouched, 10),
        (|path| lose_page(path, "sqlite_autoindex_parents_1"), GuardOutcome::Repaired, 10),
        (|path| lose_page(path, "children"), GuardOutcome::Restored, 0),
        (|path| fs::write(path, "").unwrap(), GuardOutcome::Restored, 0),
        (|path| fs::remove_file(path).unwrap(), GuardOutcome::Restored, 0),
    ];
    for (accident, outcome, lost) in accidents {
        let (_dir, path, store) = store(FAMILY);
        let snapshots = store.snapshots();
        let guarded = snapshots.guard(|| {
            store.transaction(run("DELETE FROM children WHERE n <= 10")).unwrap();
            store.close().map(|()| accident(&path))
        });
        let guarded = guarded.unwrap();
        assert_eq!((guarded.outcome, guarded.difference.rows_lost()), (outcome, lost));
        assert_eq!(
            (ask(&path, COUNT), guarded.snapshot.occasion),
            ((100 - lost).to_string(), Occasion::Guard)
        );
    }
}

#[test]
fn the_guard_goes_back_after_a_panic_and_never_to_an_older_snapshot() {
    let (_dir, path, store) = store(FAMILY);
    let snapshots = store.snapshots();
    drop(store);
    let panics = || snapshots.guard(|| fs::write(&path, "").map(|()| panic!("on purpose")));
    assert!(std::thread::scope(|scope| scope.spawn(panics).join().is_err()));
    assert_eq!(ask(&path, COUNT), "100");
    let failed = snapshots.guard(|| {
        fs::write(&snapshots.list().unwrap()[0].path, "spoilt").and_then(|()| fs::write(&path, ""))
    });
    assert_eq!(
        (failed.unwrap_err().kind(), path.metadata().unwrap().len()),
        (ErrorKind::Corrupt, 0)
    );
}

#[test]
fn a_snapshot_of_the_first_format_opens() {
    let (dir, path) = scratch();
    fs::create_dir(dir.path().join("one")).unwrap();
    let record = r#"{"format_version": 1, "created": 1798582532000000, "occasion": "undo", "verdict": "ok", "blake3": "00"}"#;
    fs::write(dir.path().join("one/snapshot.json"), record).unwrap();
    let all = Snapshots::of(path).kept_in(dir.path()).list().unwrap();
    assert!(
        all[0].is_good()
            && all[0].occasion == Occasion::Undo
            && all[0].path.ends_with("one/store.db")
    );
}
