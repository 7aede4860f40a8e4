//! `guard`: whatever an update does to a store, the history is there afterwards.

use std::fs;

use rusqlite::Connection;
use serde_json::Value;
use statekeep_sample::{Accident, Layout, append, history, search, write_hermes_snapshot};

use crate::support::{User, our_pid, sql, value};

/// A user whose only Hermes snapshot is months behind.
fn user_with_an_old_snapshot() -> (User, std::path::PathBuf) {
    let user = User::new(Layout::External);
    let old =
        write_hermes_snapshot(&user.root, "20260718-132211-pre-update").unwrap().join("state.db");
    for text in ["august zeppelin", "september zeppelin"] {
        append(&user.store(), "autumn", text).unwrap();
    }
    (user, old)
}

fn begin(user: &User) -> String {
    user.run(&["-p", "default", "guard", "begin"]).stdout.trim().into()
}

#[track_caller]
fn finish(user: &User, token: &str, code: i32) -> Value {
    user.json(&["guard", "finish", token, "--wait", "0"], code)["profiles"][0].clone()
}

#[test]
fn real_damage_is_restored_from_this_runs_snapshot() {
    use Accident::*;
    let (user, _) = user_with_an_old_snapshot();
    let rows = history(&user.store()).unwrap();
    for accident in [Some(ZeroByte), Some(MessagesLeaf), Some(Header), Some(Truncate), None] {
        let token = begin(&user);
        match accident {
            Some(accident) => accident.apply(&user.store(), 1).unwrap(),
            None => fs::remove_file(user.store()).unwrap(),
        }
        let damaged = fs::read(user.store()).ok();
        let guarded = finish(&user, &token, 0);
        assert_eq!(guarded["outcome"], "restored", "{accident:?}");
        assert_eq!(guarded["set_aside"].as_str().and_then(|kept| fs::read(kept).ok()), damaged);
        assert_eq!(history(&user.store()).unwrap(), rows);
    }
    let snapshots = fs::read_dir(user.root.join("backups/statekeep/snapshots")).unwrap();
    assert_eq!(snapshots.count(), 2, "the guard's snapshots pile up");
}

#[test]
fn what_was_written_during_the_update_survives_the_restore_beside_a_paused_gateway() {
    let (user, _) = user_with_an_old_snapshot();
    let token = begin(&user);
    append(&user.store(), "during", "written while it ran").unwrap();
    let rows = history(&user.store()).unwrap();
    Accident::SessionsLeaf.apply(&user.store(), 1).unwrap();
    let gateway = Connection::open(user.store()).unwrap();
    gateway.query_row("SELECT count(*) FROM messages", [], |_| Ok(())).unwrap();

    assert_eq!(finish(&user, &token, 0)["messages_added"], 1);
    assert_eq!(history(&user.store()).unwrap(), rows);
    gateway.execute_batch("UPDATE messages SET content = 'resumed' WHERE id = 1").unwrap();
    assert_eq!(search(&user.store(), "resumed").unwrap(), [1, 1]);
}

#[test]
fn a_busy_store_is_never_replaced() {
    let (user, _) = user_with_an_old_snapshot();
    let (token, before) = (begin(&user), fs::read(user.store()).unwrap());
    let holder = Connection::open(user.store()).unwrap();
    holder.execute_batch("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE").unwrap();
    let guarded = finish(&user, &token, 75);
    assert_eq!(
        (&guarded["outcome"], &guarded["found"]["holders"][0]["pid"]),
        (&"busy".into(), &our_pid().into())
    );
    drop(holder);
    assert_eq!(finish(&user, &token, 0)["outcome"], "untouched");
    assert!(fs::read(user.store()).unwrap() == before);
}

#[test]
fn no_other_snapshot_stands_in_for_this_runs() {
    let (user, _) = user_with_an_old_snapshot();
    user.json(&["backup"], 0);
    let begun = user.json(&["-p", "default", "guard", "begin"], 0);
    let own = std::path::Path::new(begun["snapshots"][0]["path"].as_str().unwrap());
    Accident::TextBit.apply(&own.join("state.db"), 1).unwrap();
    Accident::ZeroByte.apply(&user.store(), 1).unwrap();
    assert_eq!(finish(&user, begun["token"].as_str().unwrap(), 3)["outcome"], "no-good-snapshot");
    assert_eq!(fs::metadata(user.store()).unwrap().len(), 0);
}

#[test]
fn derived_damage_is_repaired_and_costs_no_row() {
    let (user, _) = user_with_an_old_snapshot();
    let token = begin(&user);
    append(&user.store(), "during", "written while it ran").unwrap();
    let rows = history(&user.store()).unwrap();
    Accident::FtsStructure.apply(&user.store(), 1).unwrap();
    assert_eq!(finish(&user, &token, 0)["outcome"], "repaired");
    assert_eq!(history(&user.store()).unwrap(), rows);
}

#[test]
fn a_rollback_is_merged_back_once_nobody_holds_the_store() {
    let (user, old) = user_with_an_old_snapshot();
    let token = begin(&user);
    let mut rows = history(&user.store()).unwrap();
    fs::copy(old, user.store()).unwrap();
    for text in ["one", "two", "three"] {
        append(&user.store(), "autumn", text).unwrap();
    }
    rows.extend(
        history(&user.store()).unwrap().into_iter().filter(|message| message.session == "autumn"),
    );

    let gateway = Connection::open(user.store()).unwrap();
    gateway.query_row("SELECT count(*) FROM messages", [], |_| Ok(())).unwrap();
    assert_eq!(finish(&user, &token, 3)["outcome"], "merge-pending");
    assert_eq!(
        user.json(&["snapshot", "prune", "--keep", "0", "--yes"], 0)["removed"],
        serde_json::json!([])
    );
    drop(gateway);
    assert_eq!(finish(&user, &token, 0)["outcome"], "merged");
    assert_eq!(history(&user.store()).unwrap(), rows);
    user.json(&["db", "check", "--deep"], 0);
}

#[test]
fn pruning_by_the_update_is_no_rollback() {
    let (user, _) = user_with_an_old_snapshot();
    let token = begin(&user);
    sql(
        &user.store(),
        "DELETE FROM messages WHERE session_id = 'autumn' OR id < 50; DELETE FROM sessions WHERE id = 'autumn'; VACUUM",
    );
    let rows = history(&user.store()).unwrap();
    assert_eq!(finish(&user, &token, 0)["outcome"], "untouched");
    assert_eq!(history(&user.store()).unwrap(), rows);
}

#[test]
fn the_epoch_is_never_lowered() {
    let (user, _) = user_with_an_old_snapshot();
    sql(
        &user.store(),
        "CREATE TABLE runtime_epoch(singleton INTEGER PRIMARY KEY, epoch, instance_id); INSERT INTO runtime_epoch VALUES (1, 43, 'a')",
    );
    let token = begin(&user);
    sql(&user.store(), "UPDATE runtime_epoch SET epoch = 44; PRAGMA application_id = 77");
    Accident::MessagesLeaf.apply(&user.store(), 1).unwrap();
    finish(&user, &token, 0);
    assert_eq!(
        value::<String>(&user.store(), "SELECT epoch || instance_id FROM runtime_epoch"),
        "44offline-restore"
    );
    assert_eq!(value::<i32>(&user.store(), "PRAGMA application_id"), 77);
}

#[test]
fn it_follows_a_rename_and_revives_nothing_that_was_deleted() {
    let user = User::new(Layout::External);
    let rows = history(&user.profile("mybot").join("state.db")).unwrap();
    let token = user.json(&["guard", "begin"], 0)["token"].as_str().unwrap().to_owned();
    user.json(&["profile", "rename", "mybot", "helper"], 0);
    user.json(&["profile", "delete", "my_bot", "--yes"], 0);
    let store = user.profile("helper").join("state.db");
    Accident::AllNul.apply(&store, 1).unwrap();
    finish(&user, &token, 0);
    assert_eq!(history(&store).unwrap(), rows);
    assert_eq!(
        value::<String>(&store, "SELECT group_concat(DISTINCT profile_name) FROM sessions"),
        "helper"
    );
    assert!(!user.profile("mybot").exists() && !user.profile("my_bot").exists());
}

#[test]
fn the_command_runs_only_behind_a_good_snapshot_and_its_status_is_passed_on() {
    let user = User::new(Layout::Inline);
    let ours = env!("CARGO_BIN_EXE_statekeep");
    assert_eq!(user.json(&["guard", "--", ours, "no-such-command"], 2)["command_status"], 2);

    Accident::MessagesLeaf.apply(&user.store(), 1).unwrap();
    let update = ["--", ours, "profile", "create", "made"];
    assert_eq!(user.json(&[&["guard"], &update[..]].concat(), 3)["error"]["code"], "corrupt");
    assert!(!user.profile("made").exists());
    user.json(&[&["guard", "--force"], &update[..]].concat(), 3);
    assert!(user.profile("made").exists());
}

#[test]
fn a_rollback_is_reported_even_if_the_snapshot_went_with_it() {
    let (user, old) = user_with_an_old_snapshot();
    let token = begin(&user);
    assert_eq!(user.json(&["doctor"], 0)["findings"][0]["kind"], "open-guard");
    fs::remove_dir_all(user.root.join("backups")).unwrap();
    fs::copy(old, user.store()).unwrap();
    assert_eq!(finish(&user, &token, 3)["outcome"], "no-good-snapshot");
}

#[test]
fn a_dropped_table_is_restored() {
    let (user, _) = user_with_an_old_snapshot();
    let rows = history(&user.store()).unwrap();
    for table in ["sessions", "messages"] {
        let token = begin(&user);
        sql(&user.store(), &format!("PRAGMA foreign_keys = OFF; DROP TABLE {table}"));
        let guarded = user.json(&["guard", "finish", &token], 0)["profiles"][0].clone();
        assert_eq!([&guarded["outcome"], &guarded["found"]["damaged"][0]], ["restored", table]);
        assert_eq!(history(&user.store()).unwrap(), rows);
    }
}

#[test]
fn newer_messages_are_salvaged_after_a_rollback_too_and_those_that_are_gone_are_counted() {
    let (user, old) = user_with_an_old_snapshot();
    let token = begin(&user);
    fs::copy(old, user.store()).unwrap();
    append(&user.store(), "during", "survivor").unwrap();
    Accident::SessionsLeaf.apply(&user.store(), 1).unwrap();
    assert_eq!(finish(&user, &token, 0)["messages_added"], 1);

    let token = begin(&user);
    (0..3).for_each(|_| append(&user.store(), "during", &"long ".repeat(700)).unwrap());
    let leaf = "SELECT pageno FROM dbstat WHERE name = 'messages' AND pagetype = 'leaf' ORDER BY path DESC LIMIT 1 OFFSET 1";
    let (start, mut bytes) =
        ((value::<u32>(&user.store(), leaf) as usize - 1) * 4096, fs::read(user.store()).unwrap());
    bytes[start..start + 4096].fill(0);
    fs::write(user.store(), bytes).unwrap();
    let guarded = finish(&user, &token, 3);
    assert_eq!([&guarded["messages_added"], &guarded["messages_lost"]], [2, 1]);
}
