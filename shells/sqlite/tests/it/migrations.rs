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
