//! Writes that share a commit, and what one of them can do to the others.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};

use statekeep_sqlite::rusqlite::Transaction;
use statekeep_sqlite::{Pending, Reason, Result, Store};

use crate::support::{ask, run, store};

const SCHEMA: &str = "CREATE TABLE t(n UNIQUE, up REFERENCES t(n) DEFERRABLE INITIALLY DEFERRED)";

type Write = Box<dyn FnOnce(&Transaction<'_>) -> Result<()> + Send>;

fn insert(n: usize) -> Write {
    Box::new(run(&format!("INSERT INTO t(n) VALUES ({n})")))
}

/// Queues them all while the connection is lent, so that they wait together.
fn together(store: &Store, writes: impl IntoIterator<Item = Write>) -> Vec<Result<()>> {
    let queue = |_: &mut _| Ok(Vec::from_iter(writes.into_iter().map(|it| store.write_async(it))));
    store.outside_transaction(queue).unwrap().into_iter().map(Pending::wait).collect()
}

#[test]
fn waiting_writes_share_commits_and_keep_their_order() {
    let ((_dir, path, store), commits) = (store(SCHEMA), Arc::new(AtomicUsize::new(0)));
    let counter = Arc::clone(&commits);
    let count = move || counter.fetch_add(1, Ordering::Relaxed) == usize::MAX;
    store.outside_transaction(|db| Ok(db.commit_hook(Some(count))?)).unwrap();
    assert!(together(&store, (0..2000).map(insert)).iter().all(Result::is_ok));
    assert_eq!(ask(&path, "SELECT count(*) FROM t WHERE n = rowid - 1"), "2000");
    assert!((4..1000).contains(&commits.load(Ordering::Relaxed)), "{commits:?}");
}

#[test]
fn one_that_fails_in_any_way_costs_the_others_nothing() {
    let raising = "; CREATE TRIGGER no BEFORE INSERT ON t WHEN new.n = 8 BEGIN SELECT RAISE(ROLLBACK, 'no'); END";
    for (more, failing) in [
        ("", "INSERT INTO t(n) VALUES (1)"),
        ("", "INSERT INTO t VALUES (8, 99)"),
        ("", "CREATE TABLE u(n); ROLLBACK"),
        ("", "PRAGMA foreign_keys = OFF"),
        ("", "panic"),
        (raising, "INSERT INTO t(n) VALUES (8)"),
    ] {
        let (_dir, path, store) = store(&format!("{SCHEMA}{more}"));
        let bad: Write = Box::new(move |db| {
            insert(7)(db)?;
            assert_ne!(failing, "panic");
            run(failing)(db)
        });
        let results = together(&store, [insert(1), bad, insert(2)]);
        assert_eq!(
            Vec::from_iter(results.iter().map(Result::is_ok)),
            [true, false, true],
            "{failing}"
        );
        assert_eq!(ask(&path, "SELECT n FROM t"), "1 2", "{failing}");
    }
}

#[test]
fn a_statement_that_ends_the_transaction_is_never_hidden_and_costs_others_only_once() {
    let (_dir, path, store) = store(SCHEMA);
    let ends = || Box::new(run("INSERT OR ROLLBACK INTO t(n) VALUES (5), (5)")) as Write;
    let first = together(&store, [insert(1), ends()]).remove(0).map_err(|error| error.reason());
    let stored = ask(&path, "SELECT n FROM t");
    assert!([(Err(Reason::Busy), ""), (Ok(()), "1")].contains(&(first, &stored)));
    assert!(together(&store, [insert(2), ends()])[0].is_ok());
}

#[test]
fn a_commit_that_fails_fails_every_write_in_it() {
    let (_dir, path, store) = store(SCHEMA);
    store.outside_transaction(|db| Ok(db.commit_hook(Some(|| true))?)).unwrap();
    assert!(together(&store, (0..9).map(insert)).iter().all(Result::is_err));
    assert_eq!(ask(&path, "SELECT n FROM t"), "");
}

#[test]
fn a_write_that_has_returned_can_be_read_by_others_whatever_its_neighbours_do() {
    let (_dir, path, store) = store(SCHEMA);
    let (failed, failures) = mpsc::channel();
    std::thread::scope(|scope| {
        for thread in 0..8 {
            let (store, path, failed) = (&store, &path, failed.clone());
            scope.spawn(move || {
                for n in thread * 20..thread * 20 + 20 {
                    store.transaction(insert(n)).unwrap();
                    assert_eq!(ask(path, &format!("SELECT count(*) FROM t WHERE n = {n}")), "1");
                    failed.send(store.transaction(insert(n)).unwrap_err().reason()).unwrap();
                }
            });
        }
    });
    assert_eq!(Vec::from_iter(failures.try_iter()), [Reason::Unique; 160]);
}
