//! What a release has stored, every later one can use; what a later one stored is refused.
//!
//! The samples in `tests/formats` are never edited: a changed format gets a new folder.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use statekeep_sample::Layout;

use crate::support::{User, contents, sql, value};

const TOKEN: &str = "20261225-125127-44c7bfcb";
const SNAPSHOT: &str = "20261225-125127-guard";

/// A sample, with its paths moved to this user's root.
fn sample(user: &User, name: &str) -> Value {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/formats/v1/{name}.json"));
    let mut sample: Value = serde_json::from_slice(&fs::read(file).unwrap()).unwrap();
    for field in sample.as_object_mut().unwrap().values_mut() {
        if let Some(rest) = field.as_str().and_then(|text| text.strip_prefix("/home/user/.hermes"))
        {
            let mut path = user.root.clone();
            path.extend(rest.split('/').skip(1));
            *field = json!(path);
        }
    }
    sample
}

fn plant(user: &User, place: &str, content: impl ToString) -> PathBuf {
    let path = user.root.join(place);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, content.to_string()).unwrap();
    path
}

/// Has `doctor` see a journal entry, and then finish it.
#[track_caller]
fn finish(user: &User, entry: &str, name: &str) {
    let file = plant(user, &format!(".statekeep/journal/{entry}.json"), sample(user, name));
    for (words, fixed) in [("--dry-run", false), ("--fix", true)] {
        let ran = user.run(&["--json", "-p", "mybot2", "doctor", words]);
        let report: Value = serde_json::from_str(&ran.stdout).unwrap();
        let is_it = |found: &Value| found["kind"] == "unfinished" && found["fixed"] == fixed;
        assert!(report["findings"].as_array().unwrap().iter().any(is_it), "{name}: {report:#}");
        assert_eq!(file.exists(), !fixed);
    }
}

#[test]
fn a_recorded_replacement_and_restore_are_finished() {
    let user = User::new(Layout::External);
    fs::write(user.store(), "").unwrap();
    finish(&user, "replace", "journal-replace");
    assert!(!user.store().exists());

    plant(&user, ".statekeep-work/restore/config.yaml", "model: restored\n");
    finish(&user, "restore", "journal-restore");
    assert_eq!(fs::read_to_string(user.root.join("config.yaml")).unwrap(), "model: restored\n");
    assert!(!user.root.join(".env").exists());
}

#[test]
fn a_recorded_replacement_gives_way_to_a_store_with_a_hot_journal() {
    let (user, other) = (User::new(Layout::External), User::new(Layout::Inline));
    let rows: u32 = value(&other.store(), "SELECT count(*) FROM messages");
    let writer = rusqlite::Connection::open(other.store()).unwrap();
    let dies = "PRAGMA journal_mode = DELETE; PRAGMA cache_size = 1; BEGIN; DELETE FROM messages";
    writer.execute_batch(dies).unwrap();
    for name in ["state.db", "state.db-journal"] {
        fs::copy(other.root.join(name), user.root.join(name)).unwrap();
    }
    plant(&user, ".statekeep/journal/replace.json", sample(&user, "journal-replace"));
    let said = user.run(&["doctor", "--fix"]);
    assert!(said.code == 0 && said.stdout.contains("dropped the replacement"), "{said:?}");
    assert_eq!(value::<u32>(&user.store(), "SELECT count(*) FROM messages"), rows);
}

#[test]
fn each_recorded_profile_operation_is_finished() {
    for (operation, routes_left) in [("rename", 1), ("migrate", 1), ("delete", 0), ("purge", 0)] {
        let user = User::new(Layout::External);
        match operation {
            "rename" => {}
            "migrate" => fs::rename(user.profile("mybot"), user.profile("helper")).unwrap(),
            _ => fs::remove_dir_all(user.profile("mybot")).unwrap(),
        }
        finish(&user, "profile-mybot", &format!("journal-profile-{operation}"));
        let routes = |name| {
            let query = "SELECT count(*) FROM gateway_routing WHERE session_key GLOB";
            value::<u32>(&user.store(), &format!("{query} 'agent:{name}:*'"))
        };
        assert_eq!([routes("mybot"), routes("helper")], [0, routes_left], "{operation}");
    }
    let user = User::new(Layout::External);
    finish(&user, "profile-helper", "journal-profile-create");
    user.json(&["profile", "show", "helper"], 0);
}

#[test]
fn a_manifest_and_its_guard_record_are_read() {
    let user = User::new(Layout::External);
    let dir = format!("profiles/mybot/backups/statekeep/snapshots/{SNAPSHOT}");
    plant(&user, &format!("{dir}/manifest.json"), sample(&user, "manifest"));
    let listed = &user.json(&["-p", "mybot", "snapshot", "list"], 0)["snapshots"][0];
    let found = json!([listed["origin"], listed["verdict"], listed["created"], listed["counts"]]);
    let mut counts = sample(&user, "manifest")["statekeep"]["counts"].take();
    counts["with_text"] = 0.into();
    assert_eq!(found, json!(["guard", "ok", 1_798_203_087, counts]));

    // A record expires after a week.
    let mut record = sample(&user, "guard");
    *record.get_mut("began").unwrap() = jiff::Timestamp::now().as_second().into();
    plant(&user, &format!(".statekeep/guards/{TOKEN}.json"), record);
    fs::remove_file(user.profile("mybot").join("state.db")).unwrap();
    let guarded = &user.json(&["guard", "finish", TOKEN], 3)["profiles"][0];
    assert_eq!([&guarded["profile"], &guarded["outcome"]], ["mybot", "no-good-snapshot"]);
}

#[test]
fn a_set_aside_receipt_is_read() {
    let user = User::new(Layout::External);
    let receipt = sample(&user, "set-aside-receipt");
    plant(&user, "backups/statekeep/set-aside/kept/receipt.json", receipt);
    let prune = ["snapshot", "prune", "--set-aside", "--older-than", "0", "--dry-run"];
    let removed = &user.json(&prune, 0)["removed"][0];
    assert_eq!(json!([removed["id"], removed["created"]]), json!(["kept", 1_798_203_087]));
}

#[test]
fn a_debt_an_untold_loss_and_a_pin_are_read() {
    let user = User::new(Layout::External);
    let snapshot = format!("backups/statekeep/snapshots/{SNAPSHOT}");
    for (place, name) in [
        ("backups/statekeep/set-aside/kept/receipt.json", "set-aside-receipt"),
        ("backups/statekeep/owed.json", "owed"),
        (".statekeep/untold/0123456789abcdef.json", "untold"),
        (&format!("{snapshot}/manifest.json"), "manifest"),
        (&format!("{snapshot}/pinned.json"), "pinned"),
    ] {
        plant(&user, place, sample(&user, name));
    }
    let findings = user.json(&["doctor"], 3)["findings"].to_string();
    assert!(
        findings.contains("newer-messages-owed") && findings.contains("rows-lost"),
        "{findings}"
    );
    assert_eq!(user.json(&["snapshot", "list"], 0)["snapshots"][0]["pinned"], true);
}

#[test]
fn the_notes_on_destinations_and_the_schedule_are_read() {
    let user = User::new(Layout::External);
    let own = |name| plant(&user, &format!(".statekeep/{name}.json"), sample(&user, name));
    own("bringing-back");
    let next = user.json(&["doctor"], 3)["findings"][0]["next"].to_string();
    assert!(next.contains("restore rclone:drive:hermes --at 2026-12-24T12:51:27Z"), "{next}");

    for name in ["destinations", "passwords", "schedule", "last-round"] {
        own(name);
    }
    plant(&user, "backups/statekeep/sent.json", sample(&user, "sent"));
    let status = user.json(&["-p", "default", "status"], 3);
    let (profile, places) = (&status["profiles"][0], user.json(&["repo", "list"], 0));
    assert_eq!(profile["off_disk"]["id"], "20261224-125127");
    assert_eq!(profile["troubles"][0], "the last backup found state.db damaged");
    assert_eq!(
        json!([status["schedule"]["every"], status["last_round"]["time"]]),
        json!([3600, 1_798_203_087])
    );
    assert_eq!(places["destinations"][0]["location"], "rclone:drive:hermes");
    if cfg!(unix) {
        let stored = user.json(&["repo", "password", "/mnt/unplugged/hermes"], 0);
        assert_eq!(stored["password"], "open sesame");
    }
}

/// Only people and their scripts read these, so it is the writing that must not change.
#[test]
fn an_identity_receipt_is_written_as_it_always_was() {
    let user = User::new(Layout::External);
    sql(
        &user.store(),
        "INSERT INTO gateway_hygiene_state VALUES ('agent:helper:telegram:dm:1001', 7)",
    );
    user.json(&["profile", "rename", "mybot", "helper"], 0);
    let migrate = ["profile", "migrate-identity", "mybot", "helper", "--prefer", "renamed"];
    let written = fs::read(user.json(&migrate, 0)["receipts"][0].as_str().unwrap()).unwrap();
    assert_eq!(
        serde_json::from_slice::<Value>(&written).unwrap(),
        sample(&user, "identity-receipt")
    );
}

#[test]
fn a_newer_format_is_refused_by_name_and_nothing_changes() {
    let user = User::new(Layout::External);
    let guard = format!(".statekeep/guards/{TOKEN}.json");
    let manifest = format!("backups/statekeep/snapshots/{SNAPSHOT}/manifest.json");
    let cases: [(&str, &[&str]); 6] = [
        (".statekeep/journal/replace.json", &["backup"]),
        (".statekeep/journal/restore.json", &["backup"]),
        (".statekeep/journal/profile-mybot.json", &["profile", "rename", "mybot", "helper"]),
        (&guard, &["guard", "finish", TOKEN]),
        (
            "backups/statekeep/set-aside/kept/receipt.json",
            &["snapshot", "prune", "--set-aside", "-y"],
        ),
        (&manifest, &["snapshot", "restore", SNAPSHOT, "--yes"]),
    ];
    for (place, command) in cases {
        let file = plant(&user, place, json!({ "format_version": 2, "shape": "unknown" }));
        let before = contents(&user.root);
        let error = &user.json(command, 1)["error"];
        let (message, name) =
            (error["message"].as_str().unwrap(), place.rsplit('/').next().unwrap());
        assert_eq!(error["code"], "too-new", "{place}: {message}");
        assert!(message.contains(name) && message.contains("format 2"), "{message}");
        assert!(contents(&user.root) == before, "{place}");
        fs::remove_file(file).unwrap();
    }
}
