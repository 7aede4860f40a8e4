//! `guard`: whatever an update does to a store, the history is there afterwards.

use std::fs;
use std::time::Duration;

use rusqlite::Connection;
use serde_json::Value;
use statekeep_sample::{Accident, Layout, append, history, search, write_hermes_snapshot};

use crate::support::{User, names_us, sql, value};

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

/// Adds three messages, and destroys the page of one, so that no repair can keep every row.
fn lose_one_of_three_new_messages(user: &User) {
    for word in ["first ", "other ", "third "] {
        append(&user.store(), "during", &word.repeat(580)).unwrap();
    }
    let leaf = "SELECT pageno FROM dbstat WHERE name = 'messages' AND pagetype = 'leaf' ORDER BY path DESC LIMIT 1 OFFSET 1";
    zero_page(user, leaf);
}

fn zero_page(user: &User, query: &str) {
    let start = (value::<u32>(&user.store(), query) as usize - 1) * 4096;
    let mut bytes = fs::read(user.store()).unwrap();
    bytes[start..start + 4096].fill(0);
    fs::write(user.store(), bytes).unwrap();
}

#[test]
fn real_damage_is_made_good_from_this_runs_snapshot() {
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
        let is_gone = matches!(accident, Some(ZeroByte) | None);
        assert_eq!(
            guarded["outcome"],
            if is_gone { "restored" } else { "repaired" },
            "{accident:?}"
        );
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
    let rows = history(&user.store()).unwrap();
    lose_one_of_three_new_messages(&user);
    let gateway = Connection::open(user.store()).unwrap();
    gateway.query_row("SELECT count(*) FROM messages", [], |_| Ok(())).unwrap();

    let guarded = finish(&user, &token, 3);
    assert_eq!([&guarded["messages_added"], &guarded["messages_lost"]], [2, 1]);
    assert_eq!((&guarded["outcome"], &guarded["changes_undone"]), (&"restored".into(), &0.into()));
    let mut now = history(&user.store()).unwrap();
    now.retain(|message| message.session != "during");
    assert_eq!(now, rows);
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
    assert!(guarded["outcome"] == "busy" && names_us(&guarded["found"]), "{guarded}");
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
    lose_one_of_three_new_messages(&user);
    finish(&user, &token, 3);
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
fn newer_messages_survive_a_rollback_and_damage_together() {
    for accident in [Accident::Page1, Accident::Freelist, Accident::MessagesRoot] {
        let (user, old) = user_with_an_old_snapshot();
        let (token, rows) = (begin(&user), history(&user.store()).unwrap());
        fs::copy(old, user.store()).unwrap();
        accident.apply(&user.store(), 1).unwrap();
        finish(&user, &token, 0);
        assert!(history(&user.store()).unwrap() == rows, "{accident:?}");
    }
    let (user, old) = user_with_an_old_snapshot();
    let (token, mut rows) = (begin(&user), history(&user.store()).unwrap());
    fs::copy(old, user.store()).unwrap();
    append(&user.store(), "during", "survivor").unwrap();
    rows.extend(history(&user.store()).unwrap().into_iter().filter(|it| it.session == "during"));
    Accident::SessionsLeaf.apply(&user.store(), 1).unwrap();
    finish(&user, &token, 0);
    assert_eq!(history(&user.store()).unwrap(), rows);
}

const EDITS: &str = "UPDATE messages SET content = 'edited' WHERE id = 1;
    UPDATE sessions SET title = 'Titled' WHERE id = 'autumn';
    DELETE FROM gateway_routing WHERE rowid = 1";

#[test]
fn a_salvage_that_loses_nothing_comes_before_the_snapshot_and_keeps_every_edit() {
    use Accident::*;
    for accident in [MessagesRoot, MessagesLeaf, Header, Freelist] {
        let (user, _) = user_with_an_old_snapshot();
        let token = begin(&user);
        sql(&user.store(), EDITS);
        let rows = history(&user.store()).unwrap();
        accident.apply(&user.store(), 1).unwrap();
        let guarded = finish(&user, &token, 0);
        assert_eq!(guarded["outcome"], "repaired", "{accident:?}");
        assert_eq!(guarded["rows_from_snapshot"] != 0, accident == MessagesLeaf);
        assert_eq!(history(&user.store()).unwrap(), rows, "{accident:?}");
        let rest = "SELECT title || (SELECT count(*) FROM gateway_routing) FROM sessions WHERE id = 'autumn'";
        assert_eq!(value::<String>(&user.store(), rest), "Titled3");
    }
}

#[test]
fn edits_that_a_restore_undoes_are_counted() {
    let (user, _) = user_with_an_old_snapshot();
    let token = begin(&user);
    sql(&user.store(), EDITS);
    lose_one_of_three_new_messages(&user);
    assert_eq!(finish(&user, &token, 3)["changes_undone"], 2);
    assert_eq!(
        value::<String>(&user.store(), "SELECT title FROM sessions WHERE id = 'autumn'"),
        "Titled"
    );
}

/// The state that a kill between the restore and the merge leaves. Returns the token.
fn owe_two_messages(user: &User) -> String {
    let token = begin(user);
    lose_one_of_three_new_messages(user);
    let blocker = user.root.join(".statekeep-work/newer");
    let root = statekeep::Root::open(&user.root).unwrap();
    // The salvage's folder cannot be made once the snapshot is being installed.
    let progress = statekeep::Progress::new(move |event| {
        if event.task == "Installing" {
            fs::write(&blocker, "").unwrap();
        }
    });
    let finished = root.with_progress(progress).guard_finish(&token, Duration::ZERO).unwrap();
    assert_eq!(finished.profiles[0].outcome, statekeep::GuardOutcome::NewerPending);
    token
}

#[test]
fn newer_messages_stay_owed_until_the_guard_or_doctor_adds_them() {
    let newer = "SELECT count(*) FROM messages WHERE length(content) = 6 * 580";
    for by_doctor in [false, true] {
        let (user, _) = user_with_an_old_snapshot();
        let token = owe_two_messages(&user);
        let prune = ["snapshot", "prune", "--set-aside", "--older-than", "0", "--yes"];
        assert_eq!(user.json(&prune, 0)["removed"], serde_json::json!([]));
        assert!(user.run(&["doctor"]).stdout.contains("newer than its snapshot"));
        append(&user.store(), "later", "life goes on").unwrap();
        assert_eq!(value::<u32>(&user.store(), newer), 0);

        if by_doctor {
            let said = user.run(&["doctor", "--fix"]);
            assert!(said.code == 3 && said.stdout.contains("messages lost: 1"), "{said:?}");
        } else {
            assert_eq!(finish(&user, &token, 3)["messages_lost"], 1);
        }
        assert_eq!(value::<u32>(&user.store(), newer), 2);
        assert_eq!(search(&user.store(), "goes").unwrap(), [1, 1]);
        user.json(&["doctor"], 0);
    }
}

#[test]
fn a_guard_that_can_do_no_more_says_so_once_and_is_closed() {
    let user = User::new(Layout::External);
    let token = user.run(&["guard", "begin"]).stdout;
    fs::remove_dir_all(user.profile("mybot")).unwrap();
    fs::remove_dir_all(user.root.join("backups")).unwrap();
    fs::write(user.store(), "").unwrap();
    let profiles = &user.json(&["guard", "finish", &token], 3)["profiles"];
    assert_eq!(
        [&profiles[0]["outcome"], &profiles[2]["outcome"]],
        ["no-good-snapshot", "profile-gone"]
    );
    assert!(!user.profile("mybot").exists());
    assert!(!user.run(&["doctor"]).stdout.contains("guard"));
}

#[cfg(unix)]
#[test]
fn a_signal_during_the_update_does_not_cost_the_recovery() {
    use std::io::{BufRead, BufReader};
    use std::os::unix::process::CommandExt;
    use std::process::Stdio;

    // A terminal signals the whole group; a service manager may signal the guard alone.
    for (signal, to_group) in [(libc::SIGINT, true), (libc::SIGTERM, false), (libc::SIGHUP, true)] {
        let user = User::new(Layout::External);
        let rows = history(&user.store()).unwrap();
        let update = ": > .hermes/state.db; echo go; exec sleep 600";
        let mut command = user.command(&["-p", "default", "guard", "--", "sh", "-c", update]);
        // SAFETY: `signal` may be called between fork and exec. The tests may run under nohup.
        unsafe { command.pre_exec(move || Ok(_ = libc::signal(signal, libc::SIG_DFL))) };
        let mut guard =
            command.process_group(0).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let mut output = BufReader::new(guard.stdout.take().unwrap());
        output.read_line(&mut String::new()).unwrap();
        let pid = i32::try_from(guard.id()).unwrap();
        // As an impatient person would, until it has ended.
        let status = loop {
            // SAFETY: `kill` takes no pointer, and the guard has not been waited for.
            unsafe { libc::kill(if to_group { -pid } else { pid }, signal) };
            std::thread::sleep(Duration::from_millis(10));
            if let Some(status) = guard.try_wait().unwrap() {
                break status;
            }
        };
        assert_eq!(status.code(), Some(128 + signal));
        assert_eq!(user.json(&["doctor"], 0)["findings"][0]["kind"], "open-guard");
        assert_eq!(history(&user.store()).unwrap(), rows);
    }
}

#[test]
fn a_loss_whose_report_never_came_out_is_told_until_doctor_has_fixed() {
    for by_guard in [false, true] {
        let user = User::new(Layout::External);
        let token = begin(&user);
        lose_one_of_three_new_messages(&user);
        // A process that is killed drops nothing.
        let root = statekeep::Root::open(&user.root).unwrap();
        if by_guard {
            std::mem::forget(root.guard_finish(&token, Duration::ZERO).unwrap());
        } else {
            std::mem::forget(root.repair(user.store(), statekeep::Tolerance::BestEffort).unwrap());
        }
        assert!(user.run(&["backup"]).stderr.contains("never reported a loss"));
        for words in [&["doctor"][..], &["doctor", "--fix"]] {
            assert!(user.json(words, 3)["findings"].to_string().contains("rows-lost"));
        }
        user.json(&["doctor"], 0);
    }
}

#[test]
fn newer_rows_of_other_tables_that_the_damage_took_are_counted() {
    let user = User::new(Layout::External);
    let token = begin(&user);
    sql(
        &user.store(),
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 20)
         INSERT INTO state_meta SELECT 'goal:' || i, 'new' FROM n",
    );
    zero_page(&user, "SELECT rootpage FROM sqlite_master WHERE name = 'state_meta'");
    assert_eq!(finish(&user, &token, 3)["changes_undone"], 20);
}

#[cfg(target_os = "linux")]
#[test]
fn a_report_that_cannot_be_printed_leaves_its_loss_untold() {
    let user = User::new(Layout::External);
    lose_one_of_three_new_messages(&user);
    let full = fs::File::create("/dev/full").unwrap();
    user.command(&["db", "repair"]).stdout(full).output().unwrap();
    assert!(user.json(&["doctor"], 3)["findings"].to_string().contains("rows-lost"));
}

#[test]
fn a_repair_that_was_refused_leaves_no_note_of_a_loss() {
    let user = User::new(Layout::External);
    lose_one_of_three_new_messages(&user);
    let holder = Connection::open(user.store()).unwrap();
    holder.execute_batch("BEGIN IMMEDIATE; INSERT INTO state_meta VALUES ('a', 'b')").unwrap();
    user.json(&["db", "repair"], 75);
    holder.execute_batch("COMMIT").unwrap();
    assert!(!user.json(&["doctor"], 3)["findings"].to_string().contains("rows-lost"));
}

#[test]
fn a_rollback_shows_even_if_the_record_of_ids_is_lost_and_so_does_a_loss_after_one() {
    let (user, old) = user_with_an_old_snapshot();
    let (token, rows) = (begin(&user), history(&user.store()).unwrap());
    fs::copy(&old, user.store()).unwrap();
    zero_page(&user, "SELECT rootpage FROM sqlite_master WHERE name = 'sqlite_sequence'");
    finish(&user, &token, 0);
    assert!(history(&user.store()).unwrap() == rows);

    let token = begin(&user);
    fs::copy(&old, user.store()).unwrap();
    lose_one_of_three_new_messages(&user);
    assert_eq!(finish(&user, &token, 3)["messages_lost"], 1);
}

#[test]
fn the_newest_messages_are_missed_even_if_the_record_of_ids_is_lost_with_them() {
    let (user, _) = user_with_an_old_snapshot();
    let token = begin(&user);
    for word in ["first ", "other "] {
        append(&user.store(), "during", &word.repeat(580)).unwrap();
    }
    let leaf = "SELECT pageno FROM dbstat WHERE name = 'messages' AND pagetype = 'leaf' ORDER BY path DESC";
    let sequence = "SELECT rootpage FROM sqlite_master WHERE name = 'sqlite_sequence'";
    zero_page(&user, leaf);
    zero_page(&user, sequence);
    assert_eq!(finish(&user, &token, 3)["messages_lost"], 1);
}

#[test]
fn new_rows_of_other_tables_are_missed_after_a_rollback_too() {
    let (user, old) = user_with_an_old_snapshot();
    let token = begin(&user);
    fs::copy(&old, user.store()).unwrap();
    for session in ["a", "b", "c"] {
        append(&user.store(), &session.repeat(3000), "new").unwrap();
    }
    let leaf = "SELECT pageno FROM dbstat WHERE name = 'sessions' AND pagetype = 'leaf' ORDER BY path DESC";
    zero_page(&user, leaf);
    assert_eq!(finish(&user, &token, 3)["changes_undone"], 1);
}
