//! No rule removes the last copy of anything; only `snapshot remove` does.

use std::fs;

use serde_json::{Value, json};
use statekeep_sample::{Layout, append};

use crate::support::{User, sql};

fn backup(user: &User) -> String {
    let said = user.run(&["--json", "-p", "default", "backup"]).stdout;
    serde_json::from_str::<Value>(&said).unwrap()["snapshots"][0]["id"].as_str().unwrap().into()
}

/// Keeps only the newest, and returns the id, reason and file of each that was spared.
#[track_caller]
fn prune(user: &User) -> Value {
    let plan = user.json(&["-p", "default", "snapshot", "prune", "--keep", "1", "--yes"], 0);
    let spared = plan["spared"].as_array().unwrap().iter();
    spared.map(|one| json!([one["id"], one["reason"], one["file"]])).collect()
}

fn snapshots(user: &User) -> usize {
    fs::read_dir(user.root.join("backups/statekeep/snapshots")).unwrap().count()
}

#[test]
fn the_last_snapshot_from_before_each_large_loss_stays_and_everyday_change_pins_none() {
    type Change = fn(&User);
    let cases: [(Change, Change, &str, Option<&str>); 6] = [
        (
            |user| sql(&user.store(), "UPDATE messages SET content = 'edited'"),
            |user| sql(&user.store(), "UPDATE messages SET content = NULL"),
            "lost-messages",
            None,
        ),
        (
            |user| sql(&user.store(), "DELETE FROM messages WHERE id % 6 = 0"),
            |user| sql(&user.store(), "DELETE FROM messages WHERE id % 3 = 1"),
            "lost-messages",
            None,
        ),
        (
            |user| fs::write(user.root.join(".env"), "B=3\nA=4\nC=5\n").unwrap(),
            |user| fs::write(user.root.join(".env"), "B=3\nD=4\nC=5\n").unwrap(),
            "lost-entries",
            Some(".env"),
        ),
        (
            |user| fs::write(user.root.join("memories/MEMORY.md"), "Reworded.\n").unwrap(),
            |user| fs::remove_file(user.root.join("memories/MEMORY.md")).unwrap(),
            "lost-entries",
            Some("memories/MEMORY.md"),
        ),
        (
            |user| sql(&user.root.join("kanban.db"), "UPDATE tasks SET name = 'done'"),
            |user| sql(&user.root.join("kanban.db"), "DELETE FROM tasks WHERE rowid = 1"),
            "lost-entries",
            Some("kanban.db"),
        ),
        (
            |_| {},
            |user| fs::write(user.root.join("kanban.db"), [7; 8192]).unwrap(),
            "last-good-copy",
            Some("kanban.db"),
        ),
    ];
    for (everyday, loss, reason, file) in cases {
        let user = User::new(Layout::External);
        fs::write(user.root.join(".env"), "A=1\nB=2\n").unwrap();
        sql(&user.root.join("kanban.db"), "CREATE TABLE tasks AS SELECT 1 AS name UNION SELECT 2");
        backup(&user);
        everyday(&user);
        let last = backup(&user);
        assert_eq!((prune(&user), snapshots(&user)), (json!([]), 1), "{file:?}");

        loss(&user);
        for _ in 0..2 {
            backup(&user);
            assert_eq!(prune(&user), json!([[last, reason, file]]));
        }
        assert_eq!(snapshots(&user), 2);
    }
}

#[test]
fn the_guards_rotation_spares_it_too_and_says_why() {
    let user = User::new(Layout::External);
    let guarded = |update: &str| {
        let token = user.run(&["-p", "default", "guard", "begin"]).stdout;
        sql(&user.store(), update);
        user.run(&["guard", "finish", &token]).stdout
    };
    let said = ["", "DELETE FROM messages WHERE id > 3", "", "", ""].map(guarded);
    assert!(said[4].contains("the last from before the store lost"), "{said:?}");
    assert_eq!(snapshots(&user), 3);
}

#[test]
fn a_rollback_that_was_once_seen_is_remembered_until_it_is_made_good() {
    for witness in [&["doctor"][..], &["-p", "default", "backup"]] {
        let user = User::new(Layout::External);
        fs::copy(user.store(), user.dir.join("old.db")).unwrap();
        append(&user.store(), "autumn", "only in the snapshot").unwrap();
        let ahead = backup(&user);
        fs::copy(user.dir.join("old.db"), user.store()).unwrap();
        user.run(witness);
        // The id is given out again and its message deleted, so that no sign is left.
        append(&user.store(), "winter", "soon deleted").unwrap();
        sql(&user.store(), "DELETE FROM messages WHERE session_id = 'winter'");
        backup(&user);
        assert_eq!(prune(&user), json!([[ahead, "rolled-back", null]]), "{witness:?}");
        assert!(user.run(&["doctor"]).stdout.contains("rolled back"));

        user.json(&["snapshot", "restore", "--merge", &ahead], 0);
        sql(&user.store(), "DELETE FROM messages WHERE session_id = 'autumn'");
        user.json(&["doctor"], 0);
        assert_eq!(prune(&user), json!([]));
    }
}

#[test]
fn a_pin_holds_until_it_is_lifted() {
    let user = User::new(Layout::External);
    let first = backup(&user);
    user.json(&["snapshot", "pin", &first, "--dry-run"], 0);
    assert!(!user.run(&["snapshot", "list"]).stdout.contains("pinned"));
    user.json(&["snapshot", "pin", &first], 0);
    assert!(user.run(&["snapshot", "list"]).stdout.contains("pinned"));
    user.json(&["snapshot", "verify", &first], 0);
    backup(&user);
    assert_eq!(prune(&user), json!([[first, "pinned", null]]));
    assert_eq!(user.json(&["snapshot", "remove", &first, "--yes"], 1)["error"]["code"], "refused");
    user.json(&["snapshot", "unpin", &first], 0);
    assert_eq!((prune(&user), snapshots(&user)), (json!([]), 1));
}

#[test]
fn remove_asks_first_and_names_a_last_copy() {
    let user = User::new(Layout::External);
    let (first, second) = (backup(&user), backup(&user));
    user.json(&["snapshot", "remove", &first], 1);
    assert_eq!(user.json(&["snapshot", "remove", &first, "--dry-run"], 0)["reason"], Value::Null);
    assert_eq!(snapshots(&user), 2);
    user.json(&["snapshot", "remove", &first, "--yes"], 0);
    assert_eq!(user.json(&["snapshot", "remove", &second, "--yes"], 0)["reason"], "last-good-copy");
    assert_eq!(snapshots(&user), 0);
}

#[test]
fn remove_takes_a_set_aside_store_and_nothing_that_is_hermess_or_a_guards() {
    let user = User::new(Layout::External);
    let hermes = "20260718-132211-pre-update";
    statekeep_sample::write_hermes_snapshot(&user.root, hermes).unwrap();
    let begun = user.json(&["-p", "default", "guard", "begin"], 0);
    for id in [hermes, begun["snapshots"][0]["id"].as_str().unwrap()] {
        assert_eq!(user.json(&["snapshot", "remove", id, "--yes"], 1)["error"]["code"], "refused");
    }
    statekeep_sample::Accident::Header.apply(&user.store(), 1).unwrap();
    let kept = user.json(&["db", "repair"], 0)["set_aside"].as_str().unwrap().to_owned();
    let folder = std::path::Path::new(&kept).parent().unwrap();
    user.json(&["snapshot", "remove", folder.file_name().unwrap().to_str().unwrap(), "--yes"], 0);
    assert!(!folder.exists());
}

#[test]
fn a_home_with_more_files_than_a_manifest_can_list_is_refused_and_nothing_is_left() {
    let user = User::new(Layout::External);
    // Long paths reach the limit with fewer files. macOS allows none so long.
    let mut deep = user.root.join("memories");
    deep.extend(vec!["d".repeat(250); if cfg!(target_os = "macos") { 2 } else { 12 }]);
    fs::create_dir_all(&deep).unwrap();
    let each = 2 * (deep.as_os_str().len() - user.root.as_os_str().len());
    for number in 0..(64 << 20) / each {
        fs::File::create(deep.join(number.to_string())).unwrap();
    }
    let error = &user.json(&["-p", "default", "backup"], 1)["error"];
    assert!(error["message"].as_str().unwrap().contains("manifest"), "{error}");
    assert!(!user.root.join("backups").exists());
}

#[test]
fn only_the_last_from_before_stays_and_only_until_the_loss_is_made_good() {
    let user = User::new(Layout::External);
    fs::copy(user.store(), user.dir.join("old.db")).unwrap();
    append(&user.store(), "autumn", "only in the snapshots").unwrap();
    let last = [(); 3].map(|()| backup(&user))[2].clone();
    fs::copy(user.dir.join("old.db"), user.store()).unwrap();
    fs::write(user.root.join(".env"), "KEY=1\n").unwrap();
    let with_key = backup(&user);
    fs::write(user.root.join(".env"), "").unwrap();
    backup(&user);
    let rolled_back = json!([last, "rolled-back", null]);
    assert_eq!(prune(&user), json!([[with_key, "lost-entries", ".env"], rolled_back]));
    fs::write(user.root.join(".env"), "KEY=your-key-here\n").unwrap();
    assert_eq!(prune(&user)[0][0], with_key);
    fs::write(user.root.join(".env"), "KEY=1\n").unwrap();
    assert_eq!(prune(&user), json!([rolled_back]));
}

#[test]
fn remove_takes_a_snapshot_whose_manifest_is_damaged() {
    let user = User::new(Layout::External);
    let id = backup(&user);
    let manifest = user.root.join(format!("backups/statekeep/snapshots/{id}/manifest.json"));
    fs::write(manifest, "{").unwrap();
    user.json(&["snapshot", "remove", &id, "--yes"], 0);
    assert_eq!(snapshots(&user), 0);
}

#[test]
fn a_damaged_manifest_lifts_neither_a_pin_nor_a_guards_need() {
    let user = User::new(Layout::External);
    let pinned = backup(&user);
    user.json(&["snapshot", "pin", &pinned], 0);
    let begun = user.json(&["-p", "default", "guard", "begin"], 0);
    for id in [&pinned, begun["snapshots"][0]["id"].as_str().unwrap()] {
        let manifest = user.root.join(format!("backups/statekeep/snapshots/{id}/manifest.json"));
        fs::write(manifest, "{").unwrap();
        let said = user.json(&["snapshot", "remove", id, "--yes"], 1);
        assert_eq!(said["error"]["code"], "refused", "{said}");
    }
    assert_eq!(snapshots(&user), 2);
}
