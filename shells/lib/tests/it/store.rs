//! `Store`, one promise at a time.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};

use statekeep::rusqlite::Transaction;
use statekeep::{Error, ErrorKind, Progress, Result, Store, StoreOptions};
use statekeep_sample::{Accident, Layout, Spec};
use tempfile::TempDir;

pub fn scratch() -> (TempDir, PathBuf) {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("state.db");
    (dir, path)
}

pub fn set_up(db: &Transaction<'_>) -> Result<()> {
    Ok(db.execute_batch("CREATE TABLE IF NOT EXISTS t(n)")?)
}

pub fn open(path: &Path) -> Store {
    Store::open(path, set_up).unwrap()
}

pub fn insert(n: i64) -> impl FnOnce(&Transaction<'_>) -> Result<usize> + Send {
    move |db| Ok(db.execute("INSERT INTO t VALUES (?)", [n])?)
}

pub fn numbers(store: &Store, sql: &str) -> Result<Vec<i64>> {
    store.read(|db| {
        Ok(db.prepare(sql)?.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?)
    })
}

pub fn rows(path: &Path) -> Vec<i64> {
    numbers(&Store::open_read_only(path).unwrap(), "SELECT n FROM t ORDER BY n").unwrap()
}

fn after(accident: Accident) -> (TempDir, PathBuf) {
    let (dir, path) = scratch();
    Spec::new(Layout::External).write(&path).unwrap();
    accident.apply(&path, 1).unwrap();
    (dir, path)
}

#[test]
fn a_sound_store_is_opened_with_no_lock() {
    let (dir, path) = after(Accident::WalHot);
    open(&path).write(insert(1)).unwrap();
    assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 1);
}

#[test]
fn a_cut_or_lost_store_is_set_aside_with_its_wal() {
    for lose in [|path: &Path| fs::write(path, ""), |path: &Path| fs::remove_file(path)] {
        let (dir, path) = after(Accident::WalHot);
        let wal = fs::read(dir.path().join("state.db-wal")).unwrap();
        lose(&path).unwrap();
        let kept = open(&path).opened().set_aside.clone().unwrap();
        assert_eq!(fs::read(kept.with_file_name("state.db-wal")).unwrap(), wal);
    }
}

#[test]
fn an_empty_store_that_is_held_is_never_quarantined() {
    let (_dir, path) = scratch();
    let _creator = statekeep::rusqlite::Connection::open(&path).unwrap();
    assert_eq!(open(&path).opened().set_aside, None);
}

#[test]
fn without_the_lock_nothing_is_done() {
    let (dir, path) = scratch();
    fs::write(&path, "").unwrap();
    let lock = fs::File::create(dir.path().join("state.db.quarantine.lock")).unwrap();
    lock.lock().unwrap();
    let options = StoreOptions::default();
    options.progress.cancel();
    assert_eq!(Store::open_with(&path, &options, set_up).unwrap_err().kind(), ErrorKind::Cancelled);
    assert!(path.metadata().unwrap().len() == 0 && !dir.path().join("backups").exists());
}

#[test]
fn a_broken_index_is_read_past_and_healed_at_open_or_later() {
    const SEARCH: &str = "SELECT count(*) FROM messages_fts('zeppelin')";
    for accident in [Accident::FtsStructure, Accident::FtsShadow] {
        let (_dir, path) = after(accident);
        let reader = Store::open_read_only(&path).unwrap();
        assert!(numbers(&reader, SEARCH).is_err());
        assert_eq!(numbers(&reader, "SELECT count(*) FROM messages").unwrap(), [240]);
        assert_eq!(reader.write(insert(1)).unwrap_err().error.kind(), ErrorKind::Refused);
        assert_eq!(open(&path).opened().healed[0].name, "messages_fts");
        assert_eq!(numbers(&reader, SEARCH).unwrap(), [24]);

        let (_dir, path) = after(accident);
        let mut options = StoreOptions::default();
        options.heal = false;
        let store = Store::open_with(&path, &options, set_up).unwrap();
        assert_eq!(store.opened().broken_indexes, ["messages_fts"]);
        assert_eq!(store.heal(&Progress::default()).unwrap().len(), 1);
        assert_eq!(numbers(&store, SEARCH).unwrap(), [24]);
    }
}

#[test]
fn damage_seen_through_one_handle_closes_them_all_even_if_the_reader_hid_it() {
    let (dir, path) = after(Accident::MessagesLeaf);
    let (reader, writer) =
        (Store::open_read_only(&path).unwrap(), open(&dir.path().join("./state.db")));
    let sql = "SELECT sum(length(content)) FROM messages";
    let hidden = reader.read(|db| Ok(db.query_row(sql, [], |row| row.get::<_, i64>(0)).ok()));
    assert_eq!(hidden.unwrap_err().kind(), ErrorKind::Corrupt);
    let refused = writer.write(insert(1)).unwrap_err();
    assert!(refused.error.kind() == ErrorKind::Corrupt && refused.work.is_some());
    assert_eq!(numbers(&writer, "SELECT n FROM t").unwrap_err().kind(), ErrorKind::Corrupt);
    assert_eq!(Store::open(&path, set_up).unwrap_err().kind(), ErrorKind::Corrupt);
}

#[test]
fn a_store_with_a_broken_header_is_left_as_it_is() {
    let (_dir, path) = after(Accident::Header);
    let before = fs::read(&path).unwrap();
    assert_eq!(Store::open(&path, set_up).unwrap_err().kind(), ErrorKind::Corrupt);
    assert_eq!(fs::read(&path).unwrap(), before);
}

#[cfg(unix)]
#[test]
fn a_store_whose_file_or_wal_has_gone_takes_no_write() {
    for (name, is_replaced) in [("state.db", true), ("state.db", false), ("state.db-wal", false)] {
        let (dir, path) = scratch();
        let store = open(&path);
        fs::remove_file(dir.path().join(name)).unwrap();
        if is_replaced {
            fs::write(&path, "another").unwrap();
        }
        let refused = store.write(insert(1)).unwrap_err();
        assert!(refused.to_string().contains("replaced or removed") && refused.work.is_some());
    }
}

#[test]
fn a_full_queue_and_a_closed_handle_give_the_work_back() {
    let (_dir, path) = scratch();
    let mut options = StoreOptions::default();
    options.queue = 1;
    let store = Store::open_with(&path, &options, set_up).unwrap();
    let ((started, has_started), (go, may_go)) = (mpsc::channel(), mpsc::channel());
    store.queue(move |_| Ok((started.send(()), may_go.recv()))).unwrap();
    has_started.recv().unwrap();
    store.queue(insert(1)).unwrap();
    let full = store.queue(insert(2)).unwrap_err();
    assert_eq!(full.error.kind(), ErrorKind::Busy);
    go.send(()).unwrap();
    store.close().unwrap();
    let late = store.write(full.work.unwrap()).unwrap_err();
    open(&path).write(late.work.unwrap()).unwrap();
    assert_eq!(rows(&path), [1, 2]);
}

#[test]
fn a_panic_is_rolled_back_and_a_failure_that_nobody_awaits_is_reported_by_close() {
    let (_dir, path) = scratch();
    let store = open(&path);
    let panics = |db: &Transaction<'_>| insert(1)(db).map(|_| panic!("on purpose"));
    assert!(std::thread::scope(|scope| scope.spawn(|| store.write(panics)).join().is_err()));
    drop(store.queue(panics).unwrap());
    store.queue(insert(2)).unwrap().wait().unwrap();
    assert!(store.close().unwrap_err().to_string().contains("panicked"));
    assert_eq!(rows(&path), [2]);
}

#[test]
fn work_that_would_wait_for_itself_does_not() {
    let (_dir, path) = scratch();
    let store = Arc::new(open(&path));
    let nested = store.write(|_| store.write(insert(1)).map_err(Error::from));
    assert_eq!(nested.unwrap_err().error.kind(), ErrorKind::Refused);
    let inner = Arc::clone(&store);
    store.queue(move |db| inner.close().and_then(|()| insert(2)(db))).unwrap().wait().unwrap();
    assert_eq!(rows(&path), [2]);
}
