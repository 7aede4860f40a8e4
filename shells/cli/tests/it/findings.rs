//! Each kind of finding goes once its advice is followed.

use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};
use statekeep_sample::{Accident, Layout, append, write_home};

use crate::support::{User, contents, sql, value};

fn with_a_lost_chat(copy: &str) -> User {
    let user = User::new(Layout::External);
    user.chat("lost", 30, 1);
    user.write(copy, fs::read(user.store()).unwrap());
    user.forget("lost");
    user
}

#[test]
fn a_healthy_home_has_none_and_its_tables_fit() {
    let user = User::new(Layout::External);
    assert!(
        user.findings("misplaced-history")[0]["next"].as_str().unwrap().contains("repair-profiles")
    );
    // As that does.
    sql(&user.store(), "UPDATE sessions SET session_key = NULL");
    assert_eq!(user.run(&["doctor"]).stdout.matches("next:").count(), 1);
    append(&user.store(), "today", "Good morning").unwrap();
    user.json(&["backup", "--label", "before the move"], 0);
    user.write("state.db.zeroed-1.bak", [0; 8192]);
    user.write("state.db.pre-update-emergency-1.bak", fs::read(user.store()).unwrap());
    append(&user.store(), "untitled", "\nWhen do I lift the dahlias?\nAnd how?").unwrap();
    sql(&user.store(), "DELETE FROM messages WHERE id = 3");
    assert_eq!(user.json(&["doctor", "--deep"], 0)["findings"], json!([]));
    for command in ["doctor", "status", "snapshot list", "sessions list", "profile list", "db size"]
    {
        let said = user
            .run(&Vec::from_iter(command.split(' ')))
            .stdout
            .replace(user.dir.to_str().unwrap(), "~");
        assert!(said.lines().all(|line| line.chars().count() <= 80), "{said}");
    }
    assert!(user.run(&["sessions", "list"]).stdout.contains("When do I lift the dahlias?\n"));
}

#[test]
fn the_first_message_after_a_long_pause_does_not_make_a_new_snapshot_stale() {
    let user = User::new(Layout::External);
    sql(&user.store(), "UPDATE messages SET timestamp = 1e9 + id");
    user.backup(&[]);
    sql(
        &user.store(),
        "INSERT INTO messages(session_id, role, content, timestamp) SELECT min(id), 'user', 'Back again', unixepoch() FROM sessions",
    );
    assert!(user.findings("stale-snapshot").is_empty());
}

#[test]
fn history_in_another_file_is_found_by_its_content() {
    for copy in
        ["old history.sqlite", "state.db.malformed-backup-1", "state.db.retired-wal-1/state.db"]
    {
        for is_damaged in [false, copy.contains("backup")] {
            let user = with_a_lost_chat(copy);
            if is_damaged {
                Accident::Header.apply(&user.root.join(copy), 1).unwrap();
            }
            let before = user.messages();
            assert!(user.cure("set-aside-history").to_string().contains("30 messages"));
            assert_eq!(user.messages(), before + 30);
        }
    }
}

#[test]
fn both_kinds_of_transcript_are_imported_once() {
    let user = User::new(Layout::External);
    user.chat("known", 2, 1);
    let said = |text: &str| json!({ "role": "user", "content": text });
    let mirror = |id: &str| {
        format!(
            "\u{feff}{:#}",
            json!({ "session_id": id, "session_start": "2026-04-19T10:15:00", "messages": [said("in other words")] })
        )
    };
    user.write("sessions/session_known.json", mirror("known"));
    assert_eq!(user.findings("transcript-history"), [] as [Value; 0]);
    user.write("sessions/session_lost.json", mirror("lost"));
    user.write(
        "sessions/known.jsonl",
        format!("{}\r\n\r\n{}\n{{\"role", said("line 2 of known"), said("diverted")),
    );
    user.cure("transcript-history");
    user.json(&["sessions", "import", user.root.join("sessions/known.jsonl").to_str().unwrap()], 0);
    let chats: String = value(
        &user.store(),
        "SELECT group_concat(content, '|') FROM (SELECT content FROM messages WHERE session_id IN ('known', 'lost') ORDER BY session_id, id)",
    );
    assert_eq!(chats, "line 1 of known|line 2 of known|diverted|in other words");

    let again = json!({ "role": "user", "content": "diverted", "timestamp": 4e9 });
    user.write("sessions/known.jsonl", again.to_string());
    user.cure("transcript-history");
    assert_eq!(
        value::<i64>(&user.store(), "SELECT count(*) FROM messages WHERE content = 'diverted'"),
        2
    );
}

#[test]
fn a_zip_gives_each_profile_its_own_store() {
    let (user, old) = (User::new(Layout::External), User::new(Layout::External));
    append(&old.store(), "zipped", "of the default").unwrap();
    append(&old.profile("mybot").join("state.db"), "zipped", "of mybot").unwrap();
    let mut zip = zip::ZipWriter::new(fs::File::create(user.dir.join("old.zip")).unwrap());
    for (path, bytes) in
        contents(&old.root).iter().filter(|(path, _)| !path.starts_with(old.profile("mybot2")))
    {
        zip.start_file_from_path(
            path.strip_prefix(&old.root).unwrap(),
            zip::write::SimpleFileOptions::default(),
        )
        .unwrap();
        zip.write_all(bytes).unwrap();
    }
    zip.finish().unwrap();
    for (profile, store) in
        [("default", user.store()), ("mybot", user.profile("mybot").join("state.db"))]
    {
        assert_eq!(
            user.json(&["-p", profile, "sessions", "merge", "old.zip"], 0)["added"]["messages"],
            1
        );
        assert!(
            value::<String>(&store, "SELECT content FROM messages WHERE session_id = 'zipped'")
                .ends_with(profile)
        );
    }
    assert_eq!(
        user.json(&["-p", "mybot2", "sessions", "merge", "old.zip"], 1)["error"]["code"],
        "not-found"
    );
    let whole = fs::read(user.dir.join("old.zip")).unwrap();
    fs::write(user.dir.join("old.zip"), &whole[..whole.len() / 2]).unwrap();
    assert!(user.run(&["sessions", "merge", "old.zip"]).stderr.contains("this zip cannot be read"));
}

#[test]
fn a_fuller_home_in_the_other_usual_place_is_found() {
    let user = User::new(Layout::External);
    user.chat("elsewhere", 200, 1);
    write_home(&user.dir.join("AppData/Local/hermes"), Layout::External).unwrap();
    fs::copy(user.store(), user.dir.join("AppData/Local/hermes/state.db")).unwrap();
    user.forget("elsewhere");
    user.cure("other-home");
}

#[test]
fn rows_that_hermes_hides_or_fails_on_are_found() {
    let user = User::new(Layout::External);
    ["first", "second"].into_iter().for_each(|id| user.chat(id, 30, 1));
    sql(&user.store(), "UPDATE sessions SET archived = 1, end_reason = 'compression' WHERE id = 'first';
        UPDATE sessions SET parent_session_id = 'first' WHERE id = 'second';
        UPDATE messages SET timestamp = 5e246 WHERE id = 7; UPDATE sessions SET started_at = 8e252 WHERE rowid = 2;
        INSERT INTO messages(session_id, role, content, timestamp) SELECT session_id, role, content, timestamp FROM messages WHERE session_id = 'second'");
    user.cure("hidden-chat");
    user.cure("impossible-times");
    assert!(
        user.findings("repeated-transcript")[0]["next"].as_str().unwrap().contains("/compress")
    );
    // As that does.
    sql(&user.store(), "UPDATE messages SET active = 0 WHERE session_id = 'second'");
    assert_eq!(user.findings("repeated-transcript"), [] as [Value; 0]);
}

#[test]
fn an_empty_active_profile_a_broken_setting_and_a_forbidden_file_are_found() {
    let user = User::new(Layout::External);
    user.json(&["profile", "create", "fresh"], 0);
    user.json(&["profile", "use", "fresh"], 0);
    user.cure("inactive-history");
    for (file, whole, broken) in
        [("config.yaml", "a: 1\n", "a: [1\n"), ("auth.json", "{}", "{\"secret")]
    {
        user.write(file, whole);
        user.backup(&[]);
        user.write(file, broken);
        user.backup(&[]);
        assert!(!user.cure("unparseable-file").to_string().contains("secret"));
        assert_eq!(user.read(file), whole);
    }
    fs::set_permissions(user.root.join("auth.json"), fs::Permissions::from_mode(0o000)).unwrap();
    // Nothing is forbidden to root.
    if std::os::unix::fs::chown(&user.root, Some(0), None).is_ok() {
        std::os::unix::fs::chown(&user.root, Some(12_345), None).unwrap();
        assert!(
            user.findings("wrong-owner")[0]["next"].as_str().unwrap().starts_with("sudo chown ")
        );
        assert!(
            std::process::Command::new("chown")
                .args(["-R", "12345"])
                .arg(&user.root)
                .status()
                .unwrap()
                .success()
        );
        assert_eq!(user.findings("wrong-owner"), [] as [Value; 0]);
    }
    user.cure("wrong-mode");
}

#[test]
#[cfg(target_os = "linux")]
fn what_was_written_to_a_deleted_wal_is_saved() {
    let user = User::new(Layout::External);
    let (before, writer) = (user.messages(), rusqlite::Connection::open(user.store()).unwrap());
    writer
        .set_db_config(rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)
        .unwrap();
    let say = "INSERT INTO messages(session_id, role, content, timestamp) SELECT min(id), 'user', hex(randomblob(4)), 2e9 FROM sessions";
    writer.execute_batch(&format!("PRAGMA journal_mode = WAL; {say}")).unwrap();
    ["state.db-wal", "state.db-shm"]
        .iter()
        .for_each(|file| fs::remove_file(user.root.join(file)).unwrap());
    writer.execute_batch(say).unwrap();
    assert!(user.findings("deleted-wal")[0]["next"].as_str().unwrap().contains("doctor --fix"));
    assert!(user.run(&["doctor", "--fix"]).stdout.contains("is kept at"));
    drop(writer);
    assert_eq!((user.messages(), user.findings("deleted-wal").len()), (before, 0));
    user.cure("set-aside-history");
    assert_eq!(user.messages(), before + 2);
}

#[test]
#[cfg(target_os = "linux")]
fn what_was_written_to_another_databases_deleted_wal_is_saved() {
    let user = User::new(Layout::External);
    user.write("boards/garden/notes.md", "");
    let board = user.root.join("boards/garden/kanban.db");
    let writer = rusqlite::Connection::open(&board).unwrap();
    writer
        .set_db_config(rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)
        .unwrap();
    writer
        .execute_batch(
            "CREATE TABLE tasks(n); PRAGMA journal_mode = WAL; INSERT INTO tasks VALUES (1)",
        )
        .unwrap();
    ["db-wal", "db-shm"].iter().for_each(|it| fs::remove_file(board.with_extension(it)).unwrap());
    writer.execute_batch("INSERT INTO tasks VALUES (2)").unwrap();
    assert!(user.run(&["backup"]).stderr.contains("before you stop"));
    user.run(&["doctor", "--fix"]);
    drop(writer);

    let finding = user.findings("set-aside-history").remove(0);
    let kept = finding["path"].as_str().unwrap();
    assert!(finding["next"].as_str().unwrap().ends_with(&format!("'.restore \"{kept}\"'")));
    // As the sqlite3 shell does.
    rusqlite::Connection::open(&board).unwrap().restore("main", kept, None::<fn(_)>).unwrap();
    assert_eq!(value::<i64>(&board, "SELECT count(*) FROM tasks"), 2);
    assert!(user.findings("set-aside-history").is_empty());
}

#[test]
#[cfg(target_os = "linux")]
fn a_deleted_wal_keeps_the_guard_open_and_each_rescue_is_named() {
    let user = User::new(Layout::External);
    let board = user.root.join("kanban.db");
    let writer = rusqlite::Connection::open(&board).unwrap();
    writer
        .set_db_config(rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)
        .unwrap();
    writer.execute_batch("CREATE TABLE cards(n); PRAGMA journal_mode = WAL").unwrap();
    writer.execute_batch("INSERT INTO cards VALUES (1)").unwrap();
    let token = user.run(&["-p", "default", "guard", "begin"]).stdout;
    ["db-wal", "db-shm"].iter().for_each(|it| fs::remove_file(board.with_extension(it)).unwrap());
    for _ in 0..2 {
        let finished = user.run(&["guard", "finish", token.trim(), "--wait", "0"]);
        assert!(
            finished.code == 75 && finished.stdout.contains("before you stop"),
            "{}",
            finished.stdout
        );
        writer.execute_batch("INSERT INTO cards VALUES (2)").unwrap();
        user.run(&["doctor", "--fix"]);
    }
    drop(writer);
    assert_eq!(user.findings("set-aside-history").len(), 2);
}
