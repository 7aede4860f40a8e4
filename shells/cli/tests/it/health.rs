//! `db check`, `db reindex`, and the repairs that lose nothing.

use std::fs;
use std::path::Path;

use rusqlite::Connection;
use statekeep_sample::{Accident, Layout, append, history, search};

use crate::support::{User, contents, names_us, sql};

fn expected(accident: Accident) -> &'static [&'static str] {
    use Accident::*;
    match accident {
        ZeroByte => &["empty zero-length"],
        AllNul | Header | Page1 => &["corrupt header"],
        SchemaLeaf | Truncate | TruncateHalf | MessagesLeaf | MessagesRoot | SessionsLeaf
        | Overflow | Freelist => &["corrupt tables"],
        IndexPage | IndexStale => &["corrupt index"],
        FtsData | FtsStructure | FtsShadow | FtsConfig | FtsStale => &["corrupt search-index"],
        SchemaDuplicate => &["corrupt schema"],
        Extent => &["corrupt tables", "corrupt search-index", "corrupt index"],
        TextBit => &["corrupt text"],
        WalHot | WalTorn => &["ok "],
    }
}

fn verdict(health: &serde_json::Value) -> String {
    format!("{} {}", health["verdict"].as_str().unwrap(), health["cause"].as_str().unwrap_or(""))
}

/// A copy of the user's store in a folder of its own, after an accident.
fn after(user: &User, accident: Accident) -> std::path::PathBuf {
    let store = user.dir.join(accident.name()).join("state.db");
    fs::create_dir(store.parent().unwrap()).unwrap();
    fs::copy(user.store(), &store).unwrap();
    accident.apply(&store, 1).unwrap();
    store
}

#[test]
fn every_accident_gets_its_verdict_and_looking_is_free() {
    for layout in Layout::ALL {
        let user = User::new(layout);
        for &accident in Accident::ALL {
            let store = after(&user, accident);
            let before = contents(store.parent().unwrap());
            let code = if expected(accident) == ["ok "] { 0 } else { 3 };
            let health = user.json(&["db", "check", "--deep", store.to_str().unwrap()], code);
            assert!(
                expected(accident).contains(&&*verdict(&health)),
                "{layout:?} {accident:?}: {health:#}"
            );
            assert!(contents(store.parent().unwrap()) == before, "{accident:?} changed the files");
        }
    }
}

#[test]
fn the_damaged_object_is_named() {
    let user = User::new(Layout::External);
    for (accident, object) in [
        (Accident::MessagesLeaf, "messages"),
        (Accident::IndexPage, "idx_messages_session"),
        (Accident::FtsData, "messages_fts"),
        (Accident::Freelist, "freelist"),
    ] {
        let health = user.json(&["db", "check", after(&user, accident).to_str().unwrap()], 3);
        assert_eq!(health["damaged"], serde_json::json!([object]));
    }
}

#[test]
fn a_broken_freelist_is_found_whatever_the_schema_ends_with() {
    let user = User::new(Layout::External);
    sql(&user.store(), "CREATE VIEW newest AS SELECT 1");
    Accident::Freelist.apply(&user.store(), 1).unwrap();
    assert_eq!(user.json(&["db", "check"], 3)["damaged"][0], "freelist");
}

#[test]
fn derived_damage_is_cured_with_no_row_lost() {
    use Accident::*;
    for layout in Layout::ALL {
        let user = User::new(layout);
        let (rows, found) =
            (history(&user.store()).unwrap(), search(&user.store(), "zeppelin").unwrap());
        for accident in [
            FtsData,
            FtsStructure,
            FtsShadow,
            FtsConfig,
            FtsStale,
            SchemaDuplicate,
            IndexStale,
            IndexPage,
        ] {
            let store = after(&user, accident);
            let home = store.parent().unwrap().to_str().unwrap();
            let checkup = user.json(&["--home", home, "doctor", "--fix"], 0);
            assert_eq!(checkup["stores"][0]["verdict"], "ok", "{accident:?}");
            assert_eq!(history(&store).unwrap(), rows);
            append(&store, "later", "another zeppelin").unwrap();
            assert_eq!(
                search(&store, "zeppelin").unwrap(),
                found.map(|count| count + 1),
                "{accident:?}"
            );
        }
    }
}

#[test]
fn a_search_index_with_parts_missing_gets_them_back() {
    let breakages = [
        "DROP TRIGGER messages_fts_insert; DROP TRIGGER messages_fts_trigram_delete; DROP TRIGGER messages_fts_update;
         INSERT INTO state_meta VALUES ('fts_stale', '1')",
        "PRAGMA writable_schema = ON; DELETE FROM sqlite_master WHERE name IN ('messages_fts_trigram', 'messages_fts_trigram_src')",
        "DELETE FROM messages_fts_config",
        "INSERT INTO messages_fts_trigram_idx VALUES (1999, x'', 2)",
    ];
    for (layout, breakage) in
        Layout::ALL.into_iter().flat_map(|layout| breakages.map(|sql| (layout, sql)))
    {
        let user = User::new(layout);
        let found = search(&user.store(), "zeppelin").unwrap();
        sql(&user.store(), breakage);
        assert_eq!(verdict(&user.json(&["db", "check"], 3)), "corrupt search-index", "{breakage}");
        user.json(&["db", "repair"], 0);
        append(&user.store(), "later", "a balloon").unwrap();
        sql(
            &user.store(),
            "UPDATE messages SET content = 'a zeppelin' WHERE content = 'a balloon'; DELETE FROM messages WHERE id = 1",
        );
        assert_eq!(search(&user.store(), "zeppelin").unwrap(), found);
        user.json(&["db", "check", "--deep"], 0);
        sql(
            &user.store(),
            "INSERT INTO messages_fts(messages_fts, rank) VALUES ('integrity-check', 1)",
        );
    }
}

#[test]
fn drift_and_an_unknown_tokenizer_are_only_warnings() {
    let user = User::new(Layout::External);
    sql(&user.store(), "UPDATE sessions SET source = 'cron' WHERE rowid = 1");
    user.plant_cjk_index();
    let health = user.json(&["db", "check", "--deep"], 0);
    assert_eq!(health["warnings"].as_array().unwrap().len(), 2, "{health:#}");
}

#[test]
fn a_locked_store_is_busy_and_its_holder_is_named() {
    let user = User::new(Layout::External);
    let holder = Connection::open(user.store()).unwrap();
    holder.query_row("SELECT count(*) FROM messages", [], |_| Ok(())).unwrap();
    assert!(names_us(&user.json(&["db", "check"], 0)));

    holder.execute_batch("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE").unwrap();
    let health = user.json(&["db", "check"], 75);
    assert_eq!(verdict(&health), "busy locked");
    assert!(names_us(&health), "{health}");
    assert_eq!(user.json(&["db", "repair"], 75)["error"]["code"], "busy");
    assert!(!user.root.join("backups").exists());
}

#[test]
fn an_emptied_store_is_quarantined_with_its_wal_and_a_new_one_is_not() {
    let user = User::new(Layout::External);
    Accident::WalHot.apply(&user.store(), 1).unwrap();
    let wal = fs::read(user.root.join("state.db-wal")).unwrap();
    let creator = fs::File::create(user.store()).unwrap();
    assert_eq!(user.json(&["db", "repair"], 3)["set_aside"], serde_json::Value::Null);

    drop(creator);
    let repaired = user.json(&["db", "repair"], 3);
    let kept = Path::new(repaired["set_aside"].as_str().unwrap());
    assert_eq!(fs::read(kept.with_file_name("state.db-wal")).unwrap(), wal);
    assert!(!user.store().exists() && !user.root.join("state.db-wal").exists());
}

#[test]
fn a_hot_journal_is_not_damage_and_any_writer_recovers_it() {
    let user = User::new(Layout::External);
    let rows = history(&user.store()).unwrap();
    let crashed = user.dir.join("crashed");
    fs::create_dir(&crashed).unwrap();
    let writer = Connection::open(user.store()).unwrap();
    writer
        .execute_batch(
            "PRAGMA journal_mode = DELETE; PRAGMA cache_size = 1; BEGIN; DELETE FROM messages",
        )
        .unwrap();
    for name in ["state.db", "state.db-journal"] {
        fs::copy(user.root.join(name), crashed.join(name)).unwrap();
    }
    let home = crashed.to_str().unwrap();
    assert_eq!(verdict(&user.json(&["--home", home, "db", "check"], 75)), "busy needs-recovery");
    assert_eq!(
        user.json(&["--home", home, "backup"], 0)["snapshots"][0]["counts"]["messages"],
        rows.len()
    );
    assert!(crashed.join("state.db-journal").exists());
    user.json(&["--home", home, "db", "repair"], 0);
    assert_eq!(history(&crashed.join("state.db")).unwrap(), rows);
}

#[test]
fn a_rebuild_waits_for_hermes_own_lock() {
    let user = User::new(Layout::Inline);
    Accident::FtsStale.apply(&user.store(), 1).unwrap();
    let lock = fs::File::create(user.root.join("state.db.fts_rebuild.lock")).unwrap();
    lock.lock().unwrap();
    let mut reindex = user.command(&["-q", "db", "reindex"]).spawn().unwrap();
    user.json(&["db", "check", "--deep"], 3);
    assert!(reindex.try_wait().unwrap().is_none());
    drop(lock);
    assert!(reindex.wait().unwrap().success());
    user.json(&["db", "check", "--deep"], 0);
}

#[test]
fn a_file_that_does_not_exist_is_an_error_and_not_a_verdict() {
    let user = User::new(Layout::Inline);
    assert_eq!(user.json(&["db", "check", "nowhere.db"], 1)["error"]["code"], "not-found");
    assert_eq!(user.json(&["db", "chekc"], 2)["error"]["code"], "usage");
}

#[test]
fn the_demo_comes_out_right() {
    let demo = User::new(Layout::Inline).json(&["demo"], 0);
    assert_eq!(
        demo["checks"].as_array().unwrap().iter().filter(|check| check["held"] == true).count(),
        7
    );
}
