//! `sessions list`, `show`, `search` and `export`.

use std::fs;

use serde_json::{Value, json};
use statekeep_sample::{Accident, Layout, Spec};

use crate::support::{User, contents, sql, value};

const ODD_MESSAGES: &str = r#"
    INSERT INTO sessions(id, source, started_at, title) VALUES ('odd', 'cron', 2e9, 'a' || char(27) || '[2J');
    INSERT INTO messages(session_id, role, timestamp, content, tool_calls) VALUES
        ('odd', 'tool', 2e9, '今日は東京タワーへ' || char(27), 'not json'),
        ('odd', 'user', 2e9 + 1, 'say "NEAR(a" OR c++ -> 100%', NULL),
        ('odd', 'user', 2e9 + 2, char(0) || 'json:[1,' || char(10) || '2]', '[]'),
        ('odd', 'user', 2e9 + 3, char(0) || 'json:{broken', NULL),
        ('odd', 'user', 2e9 + 4, char(0) || 'json:"quoted"', NULL),
        ('odd', 'user', 2e9 + 5, CAST(x'6869ff81' AS TEXT), NULL)"#;

fn user(layout: Layout) -> User {
    let user = User::new(layout);
    sql(&user.store(), ODD_MESSAGES);
    user
}

fn matches(user: &User, args: &[&str]) -> usize {
    let found = user.json(&[&["sessions", "search", "-n", "999"], args].concat(), 0);
    found["matches"].as_array().unwrap().len()
}

#[test]
fn sessions_are_listed_newest_first_and_shown_with_control_characters_escaped() {
    let user = user(Layout::External);
    let before = contents(&user.root);
    let listed = user.json(&["sessions", "list", "-n", "2"], 0);
    assert_eq!(listed["sessions"][0]["message_count"], 6);
    assert_eq!(listed["sessions"][1]["id"], Spec::new(Layout::External).session_id(39));
    for args in
        [&["sessions", "list"][..], &["sessions", "show", "od"], &["sessions", "search", "東京"]]
    {
        let printed = user.run(args).stdout;
        assert!(printed.contains("\\u{1b}") && !printed.contains('\x1b'), "{printed}");
    }
    assert_eq!(user.json(&["sessions", "show", "nope"], 1)["error"]["code"], "not-found");
    assert_eq!(user.json(&["sessions", "show", "2026"], 1)["error"]["code"], "invalid");
    assert_eq!(contents(&user.root), before);
}

#[test]
fn search_text_is_text_and_is_found_in_any_script_even_with_a_broken_index() {
    for layout in Layout::ALL {
        let user = user(layout);
        for text in ["東京", "タワー", "\"NEAR(a", "c++ OR", "100%"] {
            assert_eq!(matches(&user, &[text]), 1, "{text}");
        }
        assert_eq!(matches(&user, &["zeppelin OR axolotl"]), 0);
        assert_eq!(matches(&user, &["--fts", "zeppelin OR axolotl"]), 27);
        assert_eq!(
            user.json(&["sessions", "search", "--fts", "\"a"], 1)["error"]["code"],
            "invalid"
        );
        for accident in [Accident::FtsData, Accident::FtsStructure, Accident::FtsConfig] {
            let user = User::new(layout);
            accident.apply(&user.store(), 1).unwrap();
            assert_eq!(matches(&user, &["Zeppelin"]), 24, "{accident:?}");
        }
    }
}

#[test]
fn a_lost_session_is_corrupt_and_never_not_found() {
    let user = User::new(Layout::External);
    Accident::SessionsLeaf.apply(&user.store(), 1).unwrap();
    let show = |n| user.run(&["sessions", "show", &Spec::new(Layout::External).session_id(n)]);
    let failed: Vec<_> = (0..40).step_by(3).map(show).filter(|ran| ran.code != 0).collect();
    assert!(!failed.is_empty());
    assert!(failed.iter().all(|ran| ran.code == 3 && ran.stderr.contains("corrupt")), "{failed:?}");
    user.json(&["sessions", "list"], 3);
    user.json(&["sessions", "export", "out.jsonl"], 3);
    assert_eq!(fs::read_dir(&user.dir).unwrap().count(), 1, "a failed export leaves nothing");
}

#[test]
fn no_store_is_no_sessions_and_a_cut_store_is_corrupt() {
    let user = User::new(Layout::External);
    fs::write(user.store(), "").unwrap();
    user.json(&["sessions", "list"], 3);
    fs::remove_file(user.store()).unwrap();
    assert_eq!(user.json(&["sessions", "list"], 0)["sessions"], json!([]));
}

#[test]
fn an_export_has_every_message_and_importing_it_back_adds_nothing() {
    for layout in Layout::ALL {
        let user = user(layout);
        assert_eq!(user.json(&["sessions", "export", "out.jsonl"], 0)["altered"], 1);
        let text = fs::read_to_string(user.dir.join("out.jsonl")).unwrap();
        assert_eq!(user.run(&["sessions", "export", "-"]).stdout, text);
        let lines: Vec<Value> =
            text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        let messages: usize =
            lines.iter().map(|line| line["messages"].as_array().unwrap().len()).sum();
        assert_eq!(messages as i64, value::<i64>(&user.store(), "SELECT count(*) FROM messages"));
        assert_eq!(lines[0]["messages"][2]["content"], json!([1, 2]));
        let added = &user.json(&["sessions", "import", "out.jsonl"], 0)["added"];
        assert_eq!((&added["sessions"], &added["messages"]), (&json!(0), &json!(0)));
    }
}

#[test]
fn an_export_never_overwrites_a_store() {
    let user = User::new(Layout::External);
    fs::copy(user.store(), user.root.join("copy")).unwrap();
    let before = contents(&user.root);
    for name in
        ["state.db", "state.db-wal", "copy", "copy-journal", "profiles/mybot/state.db", "profiles"]
    {
        let refused = user.json(&["sessions", "export", "--yes", &format!(".hermes/{name}")], 1);
        assert_eq!(refused["error"]["code"], "refused", "{name}");
    }
    assert_eq!(contents(&user.root), before);
}

#[test]
fn an_export_asks_before_it_replaces_another_kind_of_file() {
    let user = User::new(Layout::Inline);
    let before = std::fs::read(user.root.join(".env")).unwrap();
    assert_eq!(user.json(&["sessions", "export", ".hermes/.env"], 1)["error"]["code"], "refused");
    assert_eq!(user.json(&["db", "repair", ".hermes/.env"], 1)["error"]["code"], "invalid");
    assert_eq!(std::fs::read(user.root.join(".env")).unwrap(), before);
}
