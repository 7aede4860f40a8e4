//! The hook on every connection, pragmas, and work outside a transaction.

use statekeep_sqlite::rusqlite::Connection;
use statekeep_sqlite::rusqlite::functions::FunctionFlags;
use statekeep_sqlite::{
    Damage, Depth, ErrorKind, OnConnect, Plain, Progress, Rekey, Result, Store, StoreOptions,
    Tolerance, Verdict, check, compact, repair,
};

use crate::support::{FAMILY, REBUILD, ask, lose_page, run, scratch, store};

const SCHEMA: &str =
    "CREATE TABLE IF NOT EXISTS notes(id INTEGER PRIMARY KEY, text COLLATE backwards);
    CREATE INDEX IF NOT EXISTS by_shout ON notes(shout(text));
    CREATE INDEX IF NOT EXISTS by_text ON notes(text);
    CREATE VIEW IF NOT EXISTS loud AS SELECT id, shout(text) AS text FROM notes;
    CREATE VIRTUAL TABLE IF NOT EXISTS search USING fts5(text, content = loud, content_rowid = id)";
const FILL: &str = "WITH RECURSIVE c(n) AS (VALUES (1) UNION ALL SELECT n + 1 FROM c WHERE n < 900)
    INSERT INTO notes SELECT n, 'note ' || n FROM c; INSERT INTO search(search) VALUES ('rebuild')";

/// With the pragmas that programs usually set, which must not upset a connection that only reads.
fn hook(ending: &'static str) -> OnConnect {
    OnConnect::new(move |db| {
        db.pragma_update_and_check(None, "journal_mode", "WAL", |_| Ok(())).ok();
        db.execute_batch(
            "PRAGMA foreign_keys = ON; PRAGMA cache_size = 99; PRAGMA application_id = 7",
        )?;
        db.create_collation("backwards", |a, b| b.cmp(a))?;
        let flags = FunctionFlags::SQLITE_DETERMINISTIC | FunctionFlags::SQLITE_INNOCUOUS;
        Ok(db.create_scalar_function("shout", 1, flags, move |call| {
            Ok(call.get::<String>(0)? + ending)
        })?)
    })
}

fn hooked() -> StoreOptions {
    let mut options = StoreOptions::default();
    options.on_connect = Some(hook(" aloud"));
    options
}

fn found(db: &Connection) -> Result<i64> {
    Ok(db.query_row("SELECT count(shout(text)) FROM search('aloud')", [], |row| row.get(0))?)
}

#[test]
fn the_hook_serves_readers_checks_healing_and_rekeys() {
    let ((_dir, path), progress) = (scratch(), &Progress::default());
    let store = Store::open_with(&path, &hooked(), run(SCHEMA)).unwrap();
    store.transaction(run(FILL)).unwrap();
    assert_eq!(store.read(found).unwrap(), 900);
    let health = store.check(Depth::Deep, progress).unwrap();
    assert_eq!((health.verdict, health.not_checked), (Verdict::Ok, vec![]));
    assert!(!check(&path, &Plain, Depth::Deep, progress).unwrap().not_checked.is_empty());
    let other = check(&path, &hook("!"), Depth::Deep, progress).unwrap();
    assert_eq!(other.verdict, Verdict::Corrupt(Damage::Index));

    let rekey = Rekey::new("note 1", "first").column("notes", "text");
    assert_eq!(store.rekey(&rekey, progress).unwrap().values(), 1);
    store.transaction(run("UPDATE search_data SET block = x'ffffffffffff'")).unwrap();
    drop(store);
    let store = Store::open_with(&path, &hooked(), run(SCHEMA)).unwrap();
    assert_eq!((store.opened().healed.len(), store.read(found).unwrap()), (1, 900));
}

#[test]
fn the_hook_serves_repairs_and_compaction() {
    for (lost, is_whole) in [("by_shout", true), ("search_data", true), ("notes", false)] {
        let ((_dir, path), progress) = (scratch(), &Progress::default());
        Store::open_with(&path, &hooked(), run(&format!("{SCHEMA}; {FILL}"))).unwrap();
        lose_page(&path, lost);
        let report = repair(&path, &hook(" aloud"), Tolerance::BestEffort, progress).unwrap();
        assert_eq!((report.after.verdict, report.rows_lost), (Verdict::Ok, !is_whole), "{lost}");
        compact(&path, &hook(" aloud"), progress).unwrap();
        let count = Store::open_read_only_with(&path, &hooked()).unwrap().read(found).unwrap();
        assert_eq!(count.to_string(), ask(&path, "SELECT count(*) FROM notes NOT INDEXED"));
        assert!(count == 900 || !is_whole);
    }
}

#[test]
fn a_later_handle_brings_its_hook_to_the_shared_connections() {
    let (_dir, path, plain) = store("CREATE TABLE t(n)");
    plain.read(|_| Ok(())).unwrap();
    let store = Store::open_with(&path, &hooked(), run(SCHEMA)).unwrap();
    assert_eq!(store.read(found).unwrap(), 0);
}

#[test]
fn a_hook_that_fails_is_no_damage() {
    let (_dir, path, _store) = store("CREATE TABLE t(n)");
    for sql in ["SELECT * FROM nothing", "CREATE TABLE written(n)"] {
        let hook = OnConnect::new(move |db| Ok(db.execute_batch(sql)?));
        let error = check(&path, &hook, Depth::Deep, &Progress::default()).unwrap_err();
        assert!(
            error.kind() == ErrorKind::Refused && error.to_string().contains("hook"),
            "{error}"
        );
    }
}

#[test]
fn a_pragma_takes_effect_or_fails() {
    let (_dir, path) = scratch();
    let open = |pragmas: &'static str, set_up| {
        let options = StoreOptions::default().on_connect(move |db| Ok(db.execute_batch(pragmas)?));
        Store::open_with(&path, &options, run(set_up))
    };
    let layout = "PRAGMA page_size = 8192; PRAGMA auto_vacuum = INCREMENTAL";
    open(layout, FAMILY).unwrap();
    assert_eq!(
        ask(&path, "SELECT page_size || auto_vacuum FROM pragma_page_size, pragma_auto_vacuum"),
        "81922"
    );
    open(layout, "PRAGMA foreign_keys = on; PRAGMA page_size = 8192")
        .unwrap()
        .read(|_| Ok(()))
        .unwrap();
    for (pragmas, set_up) in [
        ("PRAGMA page_size = 1024", ""),
        ("PRAGMA journal_mode = DELETE", ""),
        ("", "PRAGMA auto_vacuum = NONE"),
        ("", "PRAGMA encoding = 'UTF-16'"),
        ("", REBUILD),
    ] {
        let error = open(pragmas, set_up).unwrap_err();
        assert!(error.to_string().contains("can have no effect"), "{error}");
    }
    assert_eq!(ask(&path, "SELECT count(*) FROM children"), "100");
}

#[test]
fn work_outside_a_transaction_can_vacuum_and_leaves_none_open() {
    let (_dir, path, store) = store(FAMILY);
    let outside = |sql: &str| store.outside_transaction(|db| Ok(db.execute_batch(sql)?));
    outside(&format!(
        "{REBUILD} PRAGMA auto_vacuum = FULL; VACUUM; PRAGMA wal_checkpoint(TRUNCATE)"
    ))
    .unwrap();
    assert_eq!(ask(&path, "SELECT * FROM pragma_auto_vacuum"), "1");
    assert!(outside("BEGIN; DELETE FROM children").is_err());
    assert!(outside("PRAGMA foreign_keys = OFF; nonsense").is_err());
    assert!(store.transaction(run("INSERT INTO children VALUES (0, 'nobody')")).is_err());
    assert_eq!(ask(&path, "SELECT count(*) FROM children"), "100");
}
