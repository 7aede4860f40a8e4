//! What Hermes needs of a store after a merge, a restore or a rebuild.

use std::fs;
use std::io::Read;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use rusqlite::Connection;
use statekeep_sample::{Layout, append};

use crate::profile_support::column;
use crate::support::{User, sql, value};

fn backup(user: &User) -> String {
    user.json(&["-p", "default", "backup"], 0)["snapshots"][0]["id"].as_str().unwrap().into()
}

fn context(store: &Path) -> String {
    column(store, "SELECT content FROM messages WHERE session_id = 'chat' AND active ORDER BY id")
        .join(" ")
}

fn say(store: &Path, words: &[&str]) {
    words.iter().for_each(|word| append(store, "chat", word).unwrap());
}

#[test]
fn a_merge_follows_an_undo_an_end_and_a_goal_and_queues_no_work() {
    let user = User::new(Layout::External);
    say(&user.store(), &["q0", "a0", "q1", "a1"]);
    sql(&user.store(), "CREATE TABLE jobs(session_id REFERENCES sessions(id), status)");
    let later = user.dir.join("later.db");
    fs::copy(user.store(), &later).unwrap();
    say(&later, &["q2"]);
    append(&later, "new", "hello").unwrap();
    sql(&later, "UPDATE messages SET active = 0 WHERE content IN ('q1', 'a1');
         UPDATE sessions SET ended_at = 5, end_reason = 'compression', archived = 1 WHERE id = 'chat';
         INSERT INTO state_meta VALUES ('goal:chat', 'ship it');
         INSERT INTO jobs VALUES ('new', 'queued'), ('new', 'done')");
    let merged = user.json(&["sessions", "merge", "later.db"], 0);
    assert_eq!([&merged["updated"], &merged["hidden"]], [1, 2]);
    assert_eq!(context(&user.store()), "q0 a0 q2");
    let state =
        "SELECT end_reason || archived || (SELECT value FROM state_meta WHERE key = 'goal:chat')
                     || (SELECT group_concat(status) FROM jobs) FROM sessions WHERE id = 'chat'";
    assert_eq!(value::<String>(&user.store(), state), "compression1ship itdone");
}

#[test]
fn a_chat_that_comes_back_from_one_snapshot_gets_the_rest_from_the_next() {
    let user = User::new(Layout::Inline);
    say(&user.store(), &["q0", "a0"]);
    let first = backup(&user);
    say(&user.store(), &["q1", "a1"]);
    let second = backup(&user);
    let last: i64 = value(&user.store(), "SELECT max(id) FROM messages");
    sql(
        &user.store(),
        "DELETE FROM messages WHERE session_id = 'chat'; DELETE FROM sessions WHERE id = 'chat'",
    );
    for snapshot in [first, second] {
        user.json(&["snapshot", "restore", &snapshot, "--merge"], 0);
    }
    assert_eq!(context(&user.store()), "q0 a0 q1 a1");
    assert!(
        value::<i64>(&user.store(), "SELECT min(id) FROM messages WHERE session_id = 'chat'")
            > last
    );
}

/// Indexes every structured message as an SQLite that stops at a NUL does.
const AS_OLD_SQLITE: &str = "
    CREATE TEMP TABLE kept AS SELECT * FROM messages_fts_trigram_content WHERE length(c0) = 0;
    UPDATE messages_fts_trigram SET content = '' WHERE rowid IN (SELECT id FROM kept);
    REPLACE INTO messages_fts_trigram_content SELECT * FROM kept";
const TRIGRAM_HITS: &str = "SELECT count(*) FROM messages_fts_trigram('axolotl')";

#[test]
fn an_index_that_stops_at_a_nul_is_sound_and_is_written_so_again() {
    let user = User::new(Layout::Inline);
    fs::copy(user.store(), user.dir.join("other.db")).unwrap();
    sql(&user.dir.join("other.db"), "UPDATE messages SET timestamp = timestamp + 0.5");
    sql(&user.store(), AS_OLD_SQLITE);
    sql(&user.store(), "INSERT INTO messages_fts(messages_fts, rank) VALUES ('usermerge', 2)");
    assert_eq!(
        user.json(&["guard", "--", env!("CARGO_BIN_EXE_statekeep"), "--version"], 0)["profiles"][0]
            ["outcome"],
        "untouched"
    );
    user.json(&["db", "salvage", ".hermes/state.db", "--output", "new.db"], 0);
    user.json(&["sessions", "merge", "other.db"], 0);
    user.json(&["db", "check", "--deep"], 0);
    user.json(&["db", "reindex"], 0);
    for store in [user.store(), user.dir.join("new.db")] {
        assert_eq!(value::<i64>(&store, TRIGRAM_HITS), 0);
        assert_eq!(
            value::<i64>(&store, "SELECT v FROM messages_fts_config WHERE k = 'usermerge'"),
            2
        );
    }
}

#[test]
fn where_nothing_shows_the_rule_the_index_suits_any_sqlite_or_is_left_to_hermes() {
    for (layout, is_left) in [(Layout::Inline, false), (Layout::External, true)] {
        let user = User::new(layout);
        sql(&user.store(), "DELETE FROM messages_fts_trigram_docsize");
        for _ in 0..2 {
            assert_eq!(user.json(&["db", "reindex"], 0)["rebuilt"][1]["handed_over"], is_left);
            user.json(&["db", "check", "--deep"], 0);
        }
        assert_eq!(
            value::<bool>(&user.store(), "SELECT count(*) FROM state_meta WHERE key = 'fts_stale'"),
            is_left
        );
        if !is_left {
            assert_eq!(
                value::<i64>(
                    &user.store(),
                    "SELECT min(length(c0)) > 0 FROM messages_fts_trigram_content"
                ),
                1
            );
        }
    }
}

#[test]
fn a_list_of_segments_that_sqlite_reads_as_empty_is_damage() {
    let user = User::new(Layout::External);
    sql(&user.store(), "UPDATE messages_fts_trigram_data SET block = x'ffff' WHERE id = 10");
    assert_eq!(user.json(&["db", "check"], 3)["cause"], "search-index");
}

#[test]
fn a_restore_keeps_the_live_login_and_the_journal_mode() {
    let user = User::new(Layout::External);
    let login = |token| format!(r#"{{"providers": {{"one": {{"refresh_token": "{token}"}}}}}}"#);
    user.put(".hermes/auth.json", login("spent"));
    let id = backup(&user);
    user.put(".hermes/auth.json", login("live"));
    sql(&user.store(), "PRAGMA journal_mode = DELETE");
    assert_eq!(user.json(&["snapshot", "restore", &id, "--yes"], 0)["keeps_logins"], true);
    assert_eq!(user.text(".hermes/auth.json"), login("live"));
    assert_eq!(value::<String>(&user.store(), "PRAGMA journal_mode"), "delete");
    user.json(&["snapshot", "restore", &id, "--yes", "--old-logins"], 0);
    assert_eq!(user.text(".hermes/auth.json"), login("spent"));
}

#[test]
fn a_restore_beside_a_holder_takes_no_column_or_open_chat_away() {
    for (since, status) in [
        ("ALTER TABLE messages ADD COLUMN newer", 75),
        ("INSERT INTO sessions(id, source, started_at) VALUES ('open', 'cli', 1)", 75),
        ("INSERT INTO sessions(id, source, started_at, ended_at) VALUES ('over', 'cli', 1, 2)", 0),
    ] {
        let user = User::new(Layout::External);
        let id = backup(&user);
        let holder = Connection::open(user.store()).unwrap();
        holder.execute_batch(since).unwrap();
        user.json(&["snapshot", "restore", &id, "--dry-run"], status);
        assert_eq!(
            user.json(&["snapshot", "restore", &id, "--yes"], status)["restart"].is_string(),
            status == 0
        );
        drop(holder);
        user.json(&["snapshot", "restore", &id, "--yes"], 0);
    }
}

#[test]
fn an_export_that_nobody_reads_keeps_no_writer_out() {
    let user = User::new(Layout::Inline);
    sql(
        &user.store(),
        "PRAGMA journal_mode = DELETE; UPDATE messages SET reasoning = hex(zeroblob(5000))",
    );
    let mut export =
        user.command(&["sessions", "export", "-"]).stdout(Stdio::piped()).spawn().unwrap();
    let mut output = export.stdout.take().unwrap();
    output.read_exact(&mut [0; 10]).unwrap();
    let writer = Connection::open(user.store()).unwrap();
    writer.busy_timeout(Duration::ZERO).unwrap();
    writer.execute("DELETE FROM gateway_routing", []).unwrap();
    output.read_to_end(&mut Vec::new()).unwrap();
    assert!(export.wait().unwrap().success());
}

#[test]
fn a_repair_waits_for_hermess_own() {
    let user = User::new(Layout::Inline);
    let lock = fs::File::create(user.root.join("state.db.repair.lock")).unwrap();
    lock.lock().unwrap();
    user.json(&["db", "reindex"], 75);
}

#[test]
fn a_restore_leaves_a_plugins_login_and_a_running_hermess_board_columns() {
    let user = User::new(Layout::External);
    let (login, board) = (
        |token| format!(r#"{{"oauth": {{"refreshToken": "{token}"}}}}"#),
        user.root.join("kanban.db"),
    );
    user.write("honcho.json", login("spent"));
    sql(&board, "CREATE TABLE tasks(title)");
    let id = backup(&user);
    user.write("honcho.json", login("live"));
    sql(&board, "ALTER TABLE tasks ADD newer");
    let hermes = rusqlite::Connection::open(user.store()).unwrap();
    hermes.execute_batch("SELECT * FROM sessions").unwrap();
    user.json(&["snapshot", "restore", &id, "--only", "kanban.db", "--yes"], 75);
    drop(hermes);
    assert_eq!(user.json(&["snapshot", "restore", &id, "--yes"], 0)["keeps_logins"], true);
    assert_eq!(user.read("honcho.json"), login("live"));
}
