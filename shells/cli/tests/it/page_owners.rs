//! Pages with two owners or none, in files for which SQLite's own check does not look at that.

use std::fs;
use std::path::Path;

use rusqlite::Connection;
use statekeep_sample::{Layout, history};

use crate::support::{User, sql, value};

const PAGE: usize = 4096;

/// A user whose store has a view first on SQLite's list of tables, and the number of a leaf with rows.
fn user(auto_vacuum: &str) -> (User, u32) {
    let user = User::new(Layout::External);
    let store = user.store();
    sql(&store, &format!("PRAGMA auto_vacuum = {auto_vacuum}; VACUUM"));
    sql(&store, "CREATE TABLE kept(n); INSERT INTO kept VALUES (1)");
    // The list is in no set order, so views are added until one comes first.
    let first = "SELECT type FROM pragma_table_list WHERE schema = 'main'";
    for number in (0..).take_while(|_| value::<String>(&store, first) != "view") {
        sql(&store, &format!("CREATE VIEW view{number} AS SELECT 1"));
    }
    assert_eq!(user.json(&["db", "check"], 0)["verdict"], "ok");
    (user, value(&store, "SELECT rootpage FROM sqlite_master WHERE name = 'kept'"))
}

fn number_at(bytes: &[u8], at: usize) -> u32 {
    u32::from_be_bytes(bytes[at..at + 4].try_into().unwrap())
}

fn add_page(bytes: &mut Vec<u8>, start: &[u8]) -> u32 {
    let (number, end) = (number_at(bytes, 28) + 1, bytes.len());
    bytes.extend(start);
    bytes.resize(end + PAGE, 0);
    bytes[28..32].copy_from_slice(&number.to_be_bytes());
    number
}

fn list_as_free(store: &Path, page: u32) {
    let mut bytes = fs::read(store).unwrap();
    let (next, free) = (number_at(&bytes, 32), number_at(&bytes, 36));
    let trunk = add_page(&mut bytes, [next, 1, page].map(u32::to_be_bytes).as_flattened());
    bytes[32..40].copy_from_slice([trunk, free + 2].map(u32::to_be_bytes).as_flattened());
    fs::write(store, bytes).unwrap();
}

fn overwrite(store: &Path, at: usize, with: &[u8]) {
    let mut bytes = fs::read(store).unwrap();
    bytes[at..][..with.len()].copy_from_slice(with);
    fs::write(store, bytes).unwrap();
}

fn root_at(store: &Path, name: &str) -> usize {
    let root = format!("SELECT rootpage FROM sqlite_master WHERE name = '{name}'");
    (value::<u32>(store, &root) as usize - 1) * PAGE
}

fn blank_root(store: &Path, name: &str) {
    overwrite(store, root_at(store, name), &[0; PAGE]);
}

/// Leaves a WAL whose one commit has a bad frame, as a power cut may.
fn tear_a_commit(store: &Path) {
    let db = Connection::open(store).unwrap();
    db.set_db_config(rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true).unwrap();
    let write =
        "PRAGMA journal_mode = WAL; BEGIN; UPDATE kept SET n = 2; PRAGMA user_version = 1; COMMIT";
    db.execute_batch(write).unwrap();
    drop(db);
    let mut wal = fs::read(store.with_extension("db-wal")).unwrap();
    wal[200] ^= 1;
    fs::write(store.with_extension("db-wal"), wal).unwrap();
}

#[test]
fn a_free_page_that_is_in_use_stops_every_write_whatever_else_is_wrong() {
    let others: [fn(&Path); 9] = [
        |_| {},
        |store| blank_root(store, "by_n"),
        |store| blank_root(store, "messages_fts_docsize"),
        // Bytes of the header that SQLite overlooks.
        |store| overwrite(store, 18, &[0]),
        |store| overwrite(store, 45, &[1]),
        |store| overwrite(store, 57, &[1]),
        tear_a_commit,
        |store| sql(store, "UPDATE messages_fts_data SET block = x'ffff' WHERE id = 10"),
        |store| {
            sql(
                store,
                "PRAGMA writable_schema = ON; UPDATE sqlite_master SET sql = 'CREATE INDEX by_n ON kept(n + 1)' WHERE name = 'by_n'",
            )
        },
    ];
    for (number, other) in others.into_iter().enumerate() {
        let (user, leaf) = user("NONE");
        let (store, before) = (user.store(), history(&user.store()).unwrap());
        sql(&store, "CREATE INDEX by_n ON kept(n)");
        list_as_free(&store, leaf);
        other(&store);
        assert_eq!(user.json(&["db", "check", "--deep"], 3)["cause"], "tables", "{number}");
        assert_eq!(user.run(&["db", "reindex", "--yes"]).code, 3);
        assert_eq!(user.json(&["db", "repair", "--yes"], 0)["verdict"], "ok");
        assert!(history(&store).unwrap() == before);
        assert_eq!(value::<i64>(&store, "SELECT n FROM kept"), 1);
    }
}

#[test]
fn a_page_that_belongs_to_nothing_is_damage_if_it_has_rows() {
    for auto_vacuum in ["NONE", "INCREMENTAL"] {
        let (user, leaf) = user(auto_vacuum);
        let mut bytes = fs::read(user.store()).unwrap();
        let rows = bytes[(leaf as usize - 1) * PAGE..][..PAGE].to_vec();
        for (page, code) in [(&[][..], 0), (&rows, 3)] {
            add_page(&mut bytes, page);
            fs::write(user.store(), &bytes).unwrap();
            assert_eq!(user.run(&["db", "check"]).code, code, "{auto_vacuum}");
        }
    }
}

#[test]
fn an_index_that_cannot_be_read_does_not_hide_that_its_table_lost_rows() {
    let (user, _) = user("NONE");
    let store = user.store();
    sql(&store, "CREATE INDEX up ON kept(n); CREATE INDEX down ON kept(n DESC)");
    let at = root_at(&store, "kept");
    let earlier = fs::read(&store).unwrap()[at..][..PAGE].to_vec();
    sql(&store, "INSERT INTO kept VALUES (2)");
    overwrite(&store, at, &earlier);
    blank_root(&store, "down");
    assert_eq!(user.json(&["db", "check"], 3)["cause"], "tables");
}

#[test]
fn a_header_that_only_lets_sqlite_read_is_damage_and_is_mended() {
    // A write version from the future, and an encoding that names none.
    for (at, byte) in [(18, 3), (59, 4)] {
        let (user, _) = user("NONE");
        let (store, before) = (user.store(), history(&user.store()).unwrap());
        overwrite(&store, at, &[byte]);
        assert_eq!(user.json(&["db", "check"], 3)["cause"], "header", "{at}");
        assert_eq!(user.json(&["db", "repair", "--yes"], 0)["verdict"], "ok");
        assert!(history(&store).unwrap() == before);
        user.json(&["db", "reindex", "--yes"], 0);
    }
}
