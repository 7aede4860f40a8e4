//! Files that only look like ours to change.

use std::fs;

use statekeep_sample::Layout;

use crate::support::{User, sql, value};

#[test]
fn another_programs_messages_fts_is_not_taken_for_hermess() {
    let user = User::new(Layout::External);
    let chat = user.dir.join("chat.db");
    sql(
        &chat,
        "CREATE TABLE messages(id INTEGER PRIMARY KEY, session_id, body);
         CREATE VIRTUAL TABLE messages_fts USING fts5(note);
         CREATE VIRTUAL TABLE terse USING fts5(body, content='');
         INSERT INTO messages_fts VALUES ('the only copy')",
    );
    assert_eq!(user.json(&["db", "check", "chat.db", "--deep"], 0)["verdict"], "ok");
    user.json(&["db", "repair", "chat.db"], 0);
    user.json(&["db", "reindex", "chat.db"], 0);
    user.json(&["db", "salvage", "chat.db", "--output", "new.db"], 0);
    for file in [chat, user.dir.join("new.db")] {
        sql(&file, "INSERT INTO messages(body) VALUES ('still writable')");
        assert_eq!(
            value::<String>(&file, "SELECT note FROM messages_fts('only')"),
            "the only copy"
        );
    }
}

#[test]
fn a_file_that_is_not_named_as_a_database_is_never_quarantined() {
    let user = User::new(Layout::Inline);
    for text in [String::new(), "model: big\n".repeat(50)] {
        fs::write(user.dir.join("my.yaml"), &text).unwrap();
        user.json(&["db", "repair", "my.yaml", "--yes"], 1);
        assert_eq!(fs::read_to_string(user.dir.join("my.yaml")).unwrap(), text);
    }
}

#[cfg(unix)]
#[test]
fn a_users_own_short_scripts_are_never_removed() {
    let user = User::new(Layout::Inline);
    let bin = user.dir.join(".local/bin");
    fs::create_dir_all(&bin).unwrap();
    fs::write(bin.join("report"), "#!/bin/sh\ngit log | hermes -p gone chat\n").unwrap();
    fs::write(bin.join("far"), "#!/bin/sh\nHERMES_HOME=/srv exec hermes -p mybot \"$@\"\n")
        .unwrap();
    let before = crate::support::contents(&bin);
    fs::write(bin.join("gone"), "#!/bin/sh\nexec hermes -p gone \"$@\"\n").unwrap();
    user.json(&["doctor", "--fix"], 0);
    let renamed = user.json(&["profile", "rename", "mybot", "helper"], 0);
    assert!(renamed["notes"].to_string().contains("bin/far"), "{renamed}");
    assert_eq!(crate::support::contents(&bin), before);
}

#[test]
fn a_copy_among_the_profiles_is_not_the_active_profile() {
    let user = User::new(Layout::Inline);
    let copy = user.profile("mybot.bak");
    let check = ["--home", copy.to_str().unwrap(), "db", "check"];
    user.json(&check, 1);
    fs::create_dir(&copy).unwrap();
    fs::copy(user.store(), copy.join("state.db")).unwrap();
    assert_eq!(user.json(&check, 0)["path"], copy.join("state.db").to_str().unwrap());
}

#[test]
fn an_export_of_nothing_does_not_replace_an_earlier_one_unasked() {
    let user = User::new(Layout::Inline);
    user.json(&["sessions", "export", "all.jsonl"], 0);
    let earlier = fs::read(user.dir.join("all.jsonl")).unwrap();
    fs::remove_file(user.store()).unwrap();
    user.json(&["sessions", "export", "all.jsonl"], 1);
    assert_eq!(fs::read(user.dir.join("all.jsonl")).unwrap(), earlier);
}

#[test]
fn a_profile_whose_yaml_does_not_parse_is_not_moved() {
    let user = User::new(Layout::Inline);
    fs::write(user.profile("mybot").join("profile.yaml"), "display_name: [unclosed").unwrap();
    for flag in ["--dry-run", "--yes"] {
        let refusal = user.json(&["profile", "rename", "mybot", "helper", flag], 1);
        assert!(refusal["error"]["message"].as_str().unwrap().contains("profile.yaml"));
        assert!(user.profile("mybot").exists() && !user.profile("helper").exists());
    }
}
