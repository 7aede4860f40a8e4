//! Looking is free, on real SQLite. The twin is a look with none of our care: plain SQLite's.

use std::fs;
use std::path::Path;

use rusqlite::{Connection, OpenFlags};
use statekeep::{Depth, Progress};
use statekeep_sample::{Accident, Layout, Spec};

type Harm = fn(Vec<u8>) -> Vec<u8>;

/// What happens to a store with commits in its WAL: nothing, it is cut to no bytes, or it is zeroed.
const STATES: [Harm; 3] = [|bytes| bytes, |_| Vec::new(), |bytes| vec![0; bytes.len()]];

/// Whether `look` leaves every byte of the store and of its WAL as it was.
fn is_free(harm: Harm, look: impl Fn(&Path)) -> bool {
    let dir = tempfile::tempdir().unwrap();
    let (store, wal) = (dir.path().join("state.db"), dir.path().join("state.db-wal"));
    Spec::new(Layout::External).write(&store).unwrap();
    Accident::WalHot.apply(&store, 1).unwrap();
    let (commits, before) = (fs::read(&wal).unwrap(), harm(fs::read(&store).unwrap()));
    fs::write(&store, &before).unwrap();
    look(&store);
    fs::read(&store).unwrap() == before && fs::read(&wal).ok() == Some(commits)
}

#[test]
fn a_check_changes_no_byte() {
    let check = |store: &Path| _ = statekeep::check(store, Depth::Deep, &Progress::default());
    assert_eq!(STATES.map(|state| is_free(state, check)), [true; 3]);
}

#[test]
fn twin_a_plain_look_changes_the_store_or_deletes_its_wal() {
    let look = |flags| {
        move |store: &Path| {
            let db = Connection::open_with_flags(store, flags).unwrap();
            let _ = db.query_row("SELECT count(*) FROM sqlite_master", [], |_| Ok(()));
        }
    };
    assert_eq!(
        STATES.map(|state| is_free(state, look(OpenFlags::SQLITE_OPEN_READ_WRITE))),
        [false; 3]
    );
    assert!(!is_free(STATES[1], look(OpenFlags::SQLITE_OPEN_READ_ONLY)));
}
