//! Migrations happen whole, behind a snapshot, or not at all.

use std::path::Path;

use statekeep_sqlite::{ErrorKind, Migrations, Reason, Result, Snapshots, Store, StoreOptions};

use crate::support::{FAMILY, REBUILD, ask, lose_page, run, scratch};

fn open(path: &Path, steps: &[&str]) -> Result<Store> {
    let migrations = steps.iter().fold(Migrations::new(), |all, sql| all.sql(sql));
    Store::open_migrated(path, &StoreOptions::default(), &migrations)
}

#[test]
fn rebuilding_a_parent_keeps_its_children_and_foreign_keys_are_on_afterwards() {
    let (_dir, path) = scratch();
    assert!(open(&path, &[FAMILY]).unwrap().opened().migrated.as_ref().unwrap().snapshot.is_none());
    let steps = [FAMILY, &format!("BEGIN; {REBUILD} COMMIT")];
    let store = open(&path, &steps).unwrap();
    let migrated = store.opened().migrated.clone().unwrap();
    assert_eq!((migrated.from, migrated.to), (1, 2));
    assert_eq!(ask(&path, "SELECT count(*) FROM children"), "100");
    assert_eq!(ask(&migrated.snapshot.unwrap().path, "SELECT * FROM pragma_user_version"), "1");
    let orphan = store.transaction(run("INSERT INTO children VALUES (0, 'nobody')"));
    assert_eq!(orphan.unwrap_err().reason(), Reason::ForeignKey);
    assert!(open(&path, &steps).unwrap().opened().migrated.is_none());
}

#[test]
fn a_failure_in_any_step_leaves_the_old_store_and_one_snapshot() {
    let (_dir, path) = scratch();
    open(&path, &[FAMILY]).unwrap();
    let before = std::fs::read(&path).unwrap();
    for last in [
        "COMMIT; nonsense",
        "DELETE FROM parents",
        "ROLLBACK; DROP TABLE children",
        "PRAGMA page_size = 512",
    ] {
        let error = open(&path, &[FAMILY, REBUILD, last]).unwrap_err();
        assert!(error.to_string().ends_with("it was not migrated"), "{error}");
        assert!(std::fs::read(&path).unwrap() == before, "{last}");
    }
    let panics = Migrations::new().sql(FAMILY).sql(REBUILD).step(|_| panic!("on purpose"));
    let migrate = || Store::open_migrated(&path, &StoreOptions::default(), &panics);
    assert!(std::thread::scope(|scope| scope.spawn(migrate).join().is_err()));
    assert!(std::fs::read(&path).unwrap() == before);
    assert_eq!(Snapshots::of(&path).list().unwrap().len(), 1);
}

#[test]
fn a_newer_or_damaged_store_is_refused_unchanged() {
    let (_dir, path) = scratch();
    let broken = "CREATE VIRTUAL TABLE s USING fts5(x); UPDATE s_data SET block = x'ffffffffffff'";
    for steps in [&[FAMILY, REBUILD][..], &[FAMILY, REBUILD, broken]] {
        open(&path, steps).unwrap();
        let before = std::fs::read(&path).unwrap();
        assert_eq!(open(&path, &[FAMILY]).unwrap_err().kind(), ErrorKind::TooNew);
        assert!(std::fs::read(&path).unwrap() == before);
    }
    let (_dir, path) = scratch();
    open(&path, &[FAMILY]).unwrap();
    lose_page(&path, "children");
    assert_eq!(open(&path, &[FAMILY, REBUILD]).unwrap_err().kind(), ErrorKind::Corrupt);
    assert_eq!(ask(&path, "SELECT * FROM pragma_user_version"), "1");
}

#[test]
fn of_eight_that_open_at_once_one_migrates() {
    let (_dir, path) = scratch();
    open(&path, &[FAMILY]).unwrap();
    let migrates = || open(&path, &[FAMILY, REBUILD]).unwrap().opened().migrated.is_some();
    let did = std::thread::scope(|scope| {
        [(); 8].map(|()| scope.spawn(migrates)).map(|it| it.join().unwrap())
    });
    assert_eq!(did.iter().filter(|it| **it).count(), 1);
}

#[test]
fn a_step_that_goes_on_after_sqlite_has_rolled_back_commits_nothing() {
    let (_dir, path) = scratch();
    open(&path, &[FAMILY]).unwrap();
    let steps = Migrations::new().sql(FAMILY).step(|db| {
        let _ = db.execute_batch(
            "CREATE TABLE u(n UNIQUE ON CONFLICT ROLLBACK); INSERT INTO u VALUES (1), (1)",
        );
        Ok(db.execute_batch("DROP TABLE children")?)
    });
    Store::open_migrated(&path, &StoreOptions::default(), &steps).unwrap_err();
    assert_eq!(ask(&path, "SELECT count(*) FROM children"), "100");
}

#[test]
fn old_orphans_hide_no_new_ones_and_may_move_with_their_table() {
    let (_dir, path) = scratch();
    open(&path, &[FAMILY]).unwrap();
    let junk = "PRAGMA foreign_keys = OFF; CREATE TABLE junk(parent REFERENCES parents);
        INSERT INTO junk SELECT 'nobody' FROM children";
    rusqlite::Connection::open(&path).unwrap().execute_batch(junk).unwrap();
    for step in [
        "DROP TABLE junk; DELETE FROM parents",
        "ALTER TABLE parents RENAME TO elders; DELETE FROM junk; DELETE FROM elders",
        "DROP TABLE junk; CREATE TABLE new(parent REFERENCES parents); INSERT INTO new VALUES (0)",
        "DROP TABLE junk; ALTER TABLE children RENAME TO young;
         UPDATE young SET parent = 'nobody' WHERE rowid < 9",
    ] {
        let error = open(&path, &[FAMILY, step]).unwrap_err();
        assert_eq!(error.reason(), Reason::ForeignKey, "{step}");
    }
    let renames = "ALTER TABLE junk RENAME TO litter; ALTER TABLE parents RENAME TO elders";
    open(&path, &[FAMILY, renames]).unwrap();
}

#[test]
fn code_that_goes_on_after_a_rollback_stores_nothing() {
    for start in ["", "SAVEPOINT again;", "BEGIN;"] {
        let (_dir, path) = scratch();
        let first = "CREATE TABLE t(n UNIQUE)";
        let goes_on = move |db: &rusqlite::Transaction<'_>| -> Result<()> {
            db.execute_batch("INSERT INTO t VALUES (1)")?;
            let _ = db.execute_batch("INSERT OR ROLLBACK INTO t VALUES (1)");
            Ok(db.execute_batch(&format!("{start} INSERT INTO t VALUES (2)"))?)
        };
        let written = open(&path, &[first]).unwrap().transaction(goes_on);
        assert_eq!(written.unwrap_err().kind(), ErrorKind::Refused, "{start}");
        let steps = Migrations::new().sql(first).step(goes_on);
        let migrated = Store::open_migrated(&path, &StoreOptions::default(), &steps);
        assert_eq!(migrated.unwrap_err().kind(), ErrorKind::Refused, "{start}");
        assert_eq!(ask(&path, "SELECT n FROM t UNION SELECT * FROM pragma_user_version"), "1");
    }
}

#[test]
fn a_rebuild_in_a_callers_own_transaction_is_refused_before_it_drops_anything() {
    let (_dir, path) = scratch();
    let store = open(&path, &[FAMILY]).unwrap();
    let rebuild = |before: &str, after: &str| {
        store.outside_transaction(|db| {
            Ok(db.execute_batch(&format!("{before} BEGIN; {REBUILD} COMMIT; {after}"))?)
        })
    };
    assert_eq!(rebuild("", "").unwrap_err().kind(), ErrorKind::Refused);
    for off in ["temp.foreign_keys = OFF", "foreign_keys = 00", "foreign_keys = -1"] {
        let sql = format!("BEGIN; PRAGMA {off}; DROP TABLE parents; COMMIT");
        let dropped = store.outside_transaction(|db| Ok(db.execute_batch(&sql)?));
        assert_eq!(dropped.unwrap_err().kind(), ErrorKind::Refused, "{off}");
    }
    rebuild("PRAGMA foreign_keys = OFF;", "PRAGMA foreign_keys = ON").unwrap();
    assert_eq!(ask(&path, "SELECT count(*) FROM children"), "100");
}
