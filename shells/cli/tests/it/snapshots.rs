//! `backup` and `snapshot`.

use std::fs;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};
use statekeep_sample::{Accident, Layout, append, history, write_hermes_snapshot};

use crate::support::{User, contents, sql, value};

fn backup(user: &User, profile: &str) -> (String, PathBuf) {
    let snapshot = &user.json(&["-p", profile, "backup"], 0)["snapshots"][0];
    (snapshot["id"].as_str().unwrap().into(), snapshot["path"].as_str().unwrap().into())
}

fn kinds(checkup: &Value) -> Vec<&str> {
    checkup["findings"]
        .as_array()
        .unwrap()
        .iter()
        .map(|finding| finding["kind"].as_str().unwrap())
        .collect()
}

#[test]
fn a_backup_beside_a_busy_writer_is_whole_and_fails_no_commit() {
    let user = User::new(Layout::External);
    let done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let keeps_the_wal = rusqlite::Connection::open(user.store()).unwrap();
            keeps_the_wal.query_row("SELECT 1 FROM messages", [], |_| Ok(())).unwrap();
            while !done.load(Ordering::Relaxed) {
                append(&user.store(), "busy", "again").unwrap();
            }
        });
        let ran = [(); 3].map(|()| user.run(&["backup"]));
        done.store(true, Ordering::Relaxed);
        assert!(ran.iter().all(|ran| ran.code == 0), "{ran:?}");
    });
    let verified = user.json(&["snapshot", "verify"], 0);
    assert_eq!(verified["snapshots"].as_array().unwrap().len(), 12);
}

#[test]
fn a_damaged_store_never_makes_a_good_snapshot_nor_pushes_one_out() {
    let user = User::new(Layout::Inline);
    let (good, _) = backup(&user, "default");
    Accident::MessagesLeaf.apply(&user.store(), 1).unwrap();
    let bad = user.json(&["-p", "default", "backup"], 3)["snapshots"][0]["id"]
        .as_str()
        .unwrap()
        .to_owned();
    user.json(&["snapshot", "verify", &bad], 3);
    user.json(&["snapshot", "restore", &bad, "--yes"], 3);
    assert_eq!(user.json(&["snapshot", "prune", "--keep", "0"], 1)["error"]["code"], "refused");
    assert_eq!(
        user.json(&["snapshot", "prune", "--keep", "0", "--yes"], 0)["removed"][0]["id"],
        bad
    );
    user.json(&["snapshot", "restore", &good, "--yes"], 0);
    user.json(&["db", "check", "--deep"], 0);
}

#[test]
fn a_restore_that_brings_back_a_broken_index_says_so() {
    let user = User::new(Layout::External);
    Accident::FtsData.apply(&user.store(), 1).unwrap();
    let (id, _) = backup(&user, "default");
    fs::remove_file(user.store()).unwrap();
    let ran = user.run(&["snapshot", "restore", &id, "--yes"]);
    assert!(ran.stdout.contains("db repair") && !ran.stdout.contains("Verified"), "{ran:?}");
    assert_eq!(user.json(&["db", "check"], 3)["cause"], "search-index");
}

#[test]
fn a_restore_shows_its_loss_asks_and_can_be_undone() {
    let user = User::new(Layout::External);
    fs::write(user.root.join("auth.json"), "{}").unwrap();
    fs::write(user.root.join("gateway_state.json"), r#"{"pid": 1}"#).unwrap();
    let (id, _) = backup(&user, "default");
    let then = history(&user.store()).unwrap();
    append(&user.store(), "later", "one").unwrap();
    append(&user.store(), "later", "two").unwrap();
    sql(&user.store(), "DELETE FROM messages WHERE id = 3");
    fs::write(user.root.join("config.yaml"), "model: newer\n").unwrap();
    fs::write(user.root.join("gateway_state.json"), r#"{"pid": 2}"#).unwrap();
    fs::remove_file(user.root.join("auth.json")).unwrap();
    let (now, files) = (history(&user.store()).unwrap(), contents(&user.root));

    let diff = user.json(&["snapshot", "diff", &id], 0);
    assert_eq!(
        [&diff["lost"]["sessions"], &diff["lost"]["messages"], &diff["regained"]["messages"]],
        [1, 2, 1]
    );
    assert_eq!(
        [&diff["files_replaced"], &diff["files_regained"]],
        [&json!(["config.yaml"]), &json!(["auth.json"])]
    );
    user.json(&["snapshot", "restore", &id, "--dry-run"], 0);
    assert_eq!(user.json(&["snapshot", "restore", &id], 1)["lost"]["messages"], 2);
    assert!(contents(&user.root) == files);

    let restored = user.json(&["snapshot", "restore", &id, "--yes"], 0);
    assert_eq!(restored["verified"], true);
    assert_eq!(history(&user.store()).unwrap(), then);
    assert_eq!(fs::read_to_string(user.root.join("gateway_state.json")).unwrap(), r#"{"pid": 2}"#);

    user.json(&["snapshot", "restore", restored["set_aside"].as_str().unwrap(), "--yes"], 0);
    assert_eq!(history(&user.store()).unwrap(), now);
    assert_eq!(fs::read_to_string(user.root.join("config.yaml")).unwrap(), "model: newer\n");
    assert!(!user.root.join("auth.json").exists());
}

#[test]
fn a_stale_wal_is_never_replayed_over_a_restore() {
    for accident in [None, Some(Accident::ZeroByte)] {
        let user = User::new(Layout::External);
        let rows = history(&user.store()).unwrap();
        let (id, _) = backup(&user, "default");
        let killed = rusqlite::Connection::open(user.store()).unwrap();
        killed
            .set_db_config(rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)
            .unwrap();
        killed.execute_batch("DELETE FROM messages WHERE id % 2 = 0").unwrap();
        drop(killed);
        if accident.is_some() {
            fs::write(user.store(), "").unwrap();
        }
        user.json(&["snapshot", "restore", &id, "--yes"], 0);
        assert_eq!(history(&user.store()).unwrap(), rows);
    }
}

#[test]
fn a_file_is_never_swapped_under_its_holder() {
    let user = User::new(Layout::External);
    let (id, _) = backup(&user, "default");
    Accident::Header.apply(&user.store(), 1).unwrap();
    fs::write(user.root.join("config.yaml"), "model: newer\n").unwrap();
    let (holder, damaged) =
        (fs::File::open(user.store()).unwrap(), fs::read(user.store()).unwrap());
    user.json(&["snapshot", "restore", &id, "--yes"], 75);
    assert!(fs::read(user.store()).unwrap() == damaged);
    assert_eq!(fs::read_to_string(user.root.join("config.yaml")).unwrap(), "model: newer\n");
    drop(holder);
    user.json(&["snapshot", "restore", &id, "--yes"], 0);
}

#[test]
fn a_restore_does_not_bring_an_old_name_back() {
    let user = User::new(Layout::External);
    fs::write(user.profile("mybot").join("profile.yaml"), "display_name: My Bot\n").unwrap();
    let ((own, _), (roots, _)) = (backup(&user, "mybot"), backup(&user, "default"));
    user.json(&["profile", "rename", "mybot", "helper"], 0);
    user.json(&["-p", "helper", "snapshot", "restore", &own, "--yes"], 0);
    user.json(&["-p", "default", "snapshot", "restore", &roots, "--yes"], 0);
    for home in [user.root.clone(), user.profile("helper")] {
        assert_eq!(
            value::<i64>(
                &home.join("state.db"),
                "SELECT count(*) FROM sessions WHERE profile_name = 'mybot'"
            ),
            0
        );
        assert!(
            !fs::read_to_string(home.join("sessions/sessions.json"))
                .unwrap()
                .contains("agent:mybot:")
        );
    }
    assert!(user.run(&["-p", "mybot", "db", "check"]).stderr.contains("helper"));
}

#[test]
fn snapshots_on_another_disk_are_used_by_path() {
    let user = User::new(Layout::Inline);
    let store = user.profile("mybot").join("state.db");
    let rows = history(&store).unwrap();
    let taken =
        user.json(&["-p", "mybot", "backup", "--to", "disk/nightly", "--label", "../a b"], 0);
    assert!(taken["snapshots"][0]["id"].as_str().unwrap().ends_with("-a-b"));
    assert_eq!(
        user.json(&["snapshot", "list", "disk/nightly"], 0)["snapshots"][0]["profile"],
        "mybot"
    );
    fs::remove_file(&store).unwrap();
    user.json(&["snapshot", "restore", taken["snapshots"][0]["path"].as_str().unwrap()], 0);
    assert_eq!(history(&store).unwrap(), rows);
}

#[test]
fn one_of_hermes_snapshots_is_listed_and_restored() {
    let user = User::new(Layout::External);
    let rows = history(&user.store()).unwrap();
    let dir = write_hermes_snapshot(&user.root, "20260718-132211-pre-update").unwrap();
    append(&user.store(), "later", "one").unwrap();
    let listed = &user.json(&["snapshot", "list"], 0)["snapshots"][0];
    assert_eq!(
        [&listed["origin"], &listed["behind"], &listed["created"]],
        [&json!("hermes"), &json!(1), &json!(1_784_380_931)]
    );
    assert!(kinds(&user.json(&["doctor"], 0)).contains(&"stale-snapshot"));
    user.json(&["snapshot", "restore", "20260718-132211-pre-update", "--yes"], 0);
    assert_eq!(history(&user.store()).unwrap(), rows);
    assert_eq!(fs::read_dir(dir).unwrap().count(), 3, "we left something in Hermes's snapshot");
}

#[test]
fn a_manifest_that_names_a_path_outside_the_home_is_refused() {
    let user = User::new(Layout::Inline);
    let dir = write_hermes_snapshot(&user.root, "20260718-132211").unwrap();
    for path in [
        "../outside",
        "/etc/outside",
        "a/../../outside",
        "..\\outside",
        "C:outside",
        "profiles/mybot/state.db",
    ] {
        fs::write(dir.join("manifest.json"), json!({ "files": { path: 1 } }).to_string()).unwrap();
        let before = contents(&user.dir);
        assert_eq!(
            user.json(&["snapshot", "restore", "20260718-132211", "--yes"], 1)["error"]["code"],
            "invalid",
            "{path}"
        );
        assert!(contents(&user.dir) == before);
    }
}

#[test]
fn doctor_finds_history_in_a_file_that_was_set_aside_and_its_advice_brings_it_back() {
    let user = User::new(Layout::External);
    let (rows, kept) =
        (history(&user.store()).unwrap(), user.root.join("state.db.pre-update-emergency-1.bak"));
    fs::copy(user.store(), &kept).unwrap();
    sql(&user.store(), "DELETE FROM messages WHERE id > 200");
    let checkup = user.json(&["-p", "default", "doctor"], 0);
    let finding = checkup["findings"]
        .as_array()
        .unwrap()
        .iter()
        .find(|finding| finding["kind"] == "set-aside-history")
        .unwrap();
    assert!(finding["next"].as_str().unwrap().contains("sessions merge"));
    user.json(&["sessions", "merge", kept.to_str().unwrap()], 0);
    assert_eq!(history(&user.store()).unwrap(), rows);
    assert!(!kinds(&user.json(&["doctor"], 0)).contains(&"set-aside-history"));
}

#[test]
fn history_that_only_an_older_snapshot_has_is_reported_and_never_pruned() {
    let user = User::new(Layout::Inline);
    let old = fs::read(user.store()).unwrap();
    append(&user.store(), "autumn", "precious").unwrap();
    let (id, path) = backup(&user, "default");
    fs::write(user.store(), old).unwrap();
    append(&user.store(), "winter", "hides the rollback").unwrap();
    let (later, _) = backup(&user, "default");
    // This restore did not cause the rollback, so it must not excuse it.
    user.json(&["snapshot", "restore", &later], 0);
    assert!(kinds(&user.json(&["doctor"], 3)).contains(&"rolled-back"));
    user.json(&["snapshot", "prune", "--keep", "1", "--yes"], 0);
    assert!(path.exists());
    assert_eq!(user.json(&["snapshot", "restore", &id, "--merge"], 0)["added"]["messages"], 1);
    user.json(&["doctor"], 0);

    fs::remove_file(user.store()).unwrap();
    user.json(&["-p", "default", "backup"], 3);
}

#[test]
fn a_restore_over_damage_does_not_claim_that_nothing_was_lost() {
    let user = User::new(Layout::Inline);
    let (id, _) = backup(&user, "default");
    append(&user.store(), "later", "only in the damaged store").unwrap();
    Accident::Header.apply(&user.store(), 1).unwrap();
    let said = user.run(&["snapshot", "restore", &id, "--yes"]).stdout;
    assert!(said.contains("an unknown amount lost") && said.contains("db salvage"), "{said}");
    assert!(kinds(&user.json(&["doctor"], 0)).contains(&"set-aside-history"));
}

#[test]
fn a_deleted_profile_gets_no_routes_back_and_its_backups_elsewhere_stay_usable() {
    let user = User::new(Layout::External);
    let (id, _) = backup(&user, "default");
    user.json(&["-p", "mybot", "backup", "--to", "disk"], 0);
    user.json(&["profile", "delete", "mybot", "--yes"], 0);
    user.json(&["snapshot", "restore", &id, "--yes"], 0);
    assert_eq!(
        value::<i64>(
            &user.store(),
            "SELECT count(*) FROM gateway_routing WHERE session_key GLOB 'agent:mybot:*'"
        ),
        0
    );
    let listed = user.json(&["snapshot", "list", "disk"], 0);
    user.json(&["snapshot", "verify", listed["snapshots"][0]["path"].as_str().unwrap()], 0);
}

#[test]
fn an_id_that_hermes_has_used_too_is_not_guessed_at() {
    let user = User::new(Layout::Inline);
    let (id, ours) = backup(&user, "default");
    write_hermes_snapshot(&user.root, &id).unwrap();
    assert_eq!(user.json(&["snapshot", "restore", &id, "--yes"], 1)["error"]["code"], "refused");
    user.json(&["snapshot", "diff", ours.to_str().unwrap()], 0);
}

#[test]
fn a_broken_snapshot_fails_verification_and_is_no_sign_of_a_rollback() {
    let user = User::new(Layout::Inline);
    let (_, path) = backup(&user, "default");
    Accident::Header.apply(&path.join("state.db"), 1).unwrap();
    assert!(!kinds(&user.json(&["doctor"], 0)).contains(&"rolled-back"));
    fs::write(path.join("manifest.json"), "{").unwrap();
    assert_eq!(user.json(&["snapshot", "verify"], 3)["ok"], false);
    fs::write(path.join("manifest.json"), r#"{"format_version": 999}"#).unwrap();
    assert_eq!(user.json(&["snapshot", "verify"], 1)["error"]["code"], "too-new");
    fs::remove_file(path.join("manifest.json")).unwrap();
    user.json(&["snapshot", "verify"], 0);
}

#[test]
fn a_count_of_snapshots_to_keep_does_not_make_set_aside_stores_old() {
    let user = User::new(Layout::Inline);
    fs::write(user.store(), "").unwrap();
    user.run(&["db", "repair", "--yes"]);
    let removed = |rule: [&str; 2]| {
        let prune = [&["snapshot", "prune", "--set-aside", "--dry-run"][..], &rule].concat();
        user.json(&prune, 0)["removed"].as_array().unwrap().len()
    };
    assert_eq!((removed(["--keep", "9"]), removed(["--older-than", "0"])), (0, 1));
}

#[cfg(unix)]
#[test]
fn a_file_whose_name_no_manifest_can_hold_is_reported() {
    let user = User::new(Layout::Inline);
    fs::create_dir_all(user.root.join("memories")).unwrap();
    fs::write(user.root.join("memories/Q: notes.md"), "mine").unwrap();
    assert!(user.run(&["backup"]).stderr.contains("memories/Q: notes.md is not in the snapshot"));
    let listed = user.json(&["-p", "default", "snapshot", "list"], 0);
    assert_eq!(listed["snapshots"][0]["left_out"], json!(["memories/Q: notes.md"]));
}

#[test]
fn only_the_restore_that_made_a_rollback_excuses_it() {
    let user = User::new(Layout::Inline);
    let old = fs::read(user.store()).unwrap();
    let (first, _) = backup(&user, "default");
    append(&user.store(), "autumn", "precious").unwrap();
    let (second, _) = backup(&user, "default");
    user.json(&["snapshot", "restore", &second], 0);
    fs::write(user.store(), old).unwrap();
    assert!(kinds(&user.json(&["doctor"], 3)).contains(&"rolled-back"));

    user.json(&["snapshot", "restore", &second, "--merge"], 0);
    let chosen = user.json(&["snapshot", "restore", &first, "--yes"], 0);
    user.json(&["doctor"], 0);
    append(&user.store(), "winter", "takes a used id").unwrap();
    user.json(&["snapshot", "restore", chosen["set_aside"].as_str().unwrap(), "--yes"], 0);
    user.json(&["doctor"], 0);
}

#[test]
fn a_restore_of_another_programs_store_asks_before_it_loses_rows() {
    let user = User::bare();
    user.write("config.yaml", "");
    sql(&user.store(), "CREATE TABLE notes(n); INSERT INTO notes VALUES (1)");
    let id = user.backup(&[])["id"].take();
    sql(&user.store(), "INSERT INTO notes VALUES (2)");
    let asked = user.json(&["snapshot", "restore", id.as_str().unwrap()], 1);
    assert_eq!(asked["files_replaced"], json!(["state.db"]));
}
