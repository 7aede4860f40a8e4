//! `db size` and `db compact`.

use rusqlite::Connection;
use statekeep_sample::{Accident, Layout, append, history};

use crate::support::{User, contents, sql, value};

const ROWS: &str = "SELECT group_concat(rowid || ':' || id) || (SELECT group_concat(rowid || x) FROM loose) || (SELECT seq FROM sqlite_sequence WHERE name = 'messages') FROM sessions";

fn bloated(layout: Layout, megabytes: u32) -> User {
    let user = User::new(layout);
    user.chat("pruned", 300, 1);
    user.chat("kept", 3, 1);
    append(&user.store(), "last", "its id is never given out again").unwrap();
    sql(
        &user.store(),
        &format!(
            "CREATE TABLE loose(x); INSERT INTO loose VALUES (zeroblob({megabytes}000000)), ('second'); DELETE FROM loose WHERE rowid = 1"
        ),
    );
    ["pruned", "last"].into_iter().for_each(|id| user.forget(id));
    user
}

#[test]
fn dead_space_is_found_and_given_back_with_every_row_and_id() {
    for layout in [Layout::External, Layout::Inline] {
        let user = bloated(layout, 25);
        let state = || {
            (
                history(&user.store()).unwrap(),
                value::<String>(&user.store(), ROWS),
                value::<String>(&user.store(), "PRAGMA journal_mode"),
            )
        };
        let (before, sizes) = (state(), user.json(&["db", "size"], 0));
        let parts: u64 =
            sizes["parts"].as_array().unwrap().iter().map(|it| it["size"].as_u64().unwrap()).sum();
        assert!(
            sizes["file"].as_u64().unwrap() - parts - sizes["free"].as_u64().unwrap() < 50_000,
            "{sizes}"
        );
        user.cure("dead-space");
        assert!(state() == before && user.store().metadata().unwrap().len() < 2_000_000);
        assert_eq!(user.json(&["db", "check", "--deep"], 0)["verdict"], "ok");
        assert!(user.json(&["db", "compact"], 0)["set_aside"].is_null());
    }
}

#[test]
fn a_writer_that_has_it_open_carries_on_and_the_old_file_can_be_removed() {
    let user = bloated(Layout::External, 2);
    let writer = Connection::open(user.store()).unwrap();
    writer.execute_batch("INSERT INTO loose VALUES ('before')").unwrap();
    let said = user.run(&["db", "compact"]);
    assert_eq!(said.code, 0, "{said:?}");
    writer.execute_batch("INSERT INTO loose VALUES ('after')").unwrap();
    assert_eq!(
        value::<String>(&user.store(), "SELECT group_concat(x) FROM loose"),
        "second,before,after"
    );
    assert!(user.store().metadata().unwrap().len() < 2_000_000);
    user.follow(&said.stdout.trim().rsplit("next: ").next().unwrap().into());
    assert_eq!(user.json(&["db", "size"], 0)["set_aside"], 0);
}

#[test]
fn a_long_wal_is_found_and_folded_in() {
    let user = User::new(Layout::External);
    let writer = Connection::open(user.store()).unwrap();
    writer.execute_batch("PRAGMA journal_mode = WAL; PRAGMA wal_autocheckpoint = 0; PRAGMA synchronous = OFF; CREATE TABLE loose(x); INSERT INTO loose VALUES (0)").unwrap();
    (0..60).for_each(|_| writer.execute_batch("UPDATE loose SET x = randomblob(1000000)").unwrap());
    user.cure("large-wal");
}

#[test]
fn a_damaged_store_is_left_as_it_is() {
    let user = bloated(Layout::External, 2);
    Accident::Header.apply(&user.store(), 1).unwrap();
    let before = contents(&user.root);
    user.json(&["db", "compact"], 3);
    assert!(contents(&user.root) == before);
}
