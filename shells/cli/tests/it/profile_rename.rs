//! `profile rename` and `profile migrate-identity`.

use std::fs;

use rusqlite::Connection;
use serde_json::{Value, json};
use statekeep_sample::{Layout, Spec};

use crate::profile_support::{alias_of, column, everything, renamed, sql};
use crate::support::{User, contents, our_pid};

const RENAME: [&str; 4] = ["profile", "rename", "mybot", "helper"];
const MIGRATE: [&str; 4] = ["profile", "migrate-identity", "mybot", "helper"];

fn sorted(text: String) -> Vec<String> {
    let mut lines: Vec<_> = text.lines().map(String::from).collect();
    lines.sort();
    lines
}

#[test]
fn identity_follows_the_name_and_nothing_else_changes() {
    for layout in Layout::ALL {
        let user = User::new(layout);
        let homes = |name| {
            [user.root.clone(), user.profile(name), user.profile("mybot2"), user.profile("my_bot")]
        };
        let before = homes("mybot").map(|home| everything(&home));
        let untouched = contents(&user.profile("mybot2"));
        let report = user.json(&["profile", "rename", " MyBot ", "Helper"], 0);
        assert_eq!((&report["retry"], &report["problems"]), (&Value::Null, &json!([])));
        assert_eq!(contents(&user.profile("mybot2")), untouched);
        for (before, home) in before.iter().zip(homes("helper")) {
            assert_eq!(sorted(everything(&home)), sorted(renamed(before, "mybot", "helper")));
        }
        assert_eq!(
            user.states(),
            "default:live helper:live my_bot:live mybot2:live mybot:renamed "
        );
        assert!(!user.has(".hermes/profiles/.deleted/mybot"));
        assert!(user.run(&["profile", "show", "mybot"]).stderr.contains("was renamed to helper"));
        assert_eq!(user.json(&MIGRATE, 0)["references"], json!([]));
    }
}

#[test]
fn only_the_named_places_change_and_bad_values_are_passed_over() {
    let user = User::new(Layout::External);
    let other = user.profile("mybot2").join("state.db");
    sql(&other, "UPDATE sessions SET transport_profile = 'mybot'");
    sql(
        &user.store(),
        r#"
        INSERT INTO sessions(id, source, started_at, title, origin_json) VALUES
            ('x1', 'cli', 0, 'agent:mybot:x', '{ "user":"mybot","n":1.10,"z":"\u00eb", "profile" :"mybot"}'),
            ('x2', 'cli', 0, 'mybot', '{"profile": "mybot"'),
            ('x3', 'cli', 0, NULL, '["mybot"]');
        INSERT INTO sessions(id, source, started_at, profile_name, origin_json)
            VALUES ('bytes', 'cli', 0, 'mybot', CAST(x'6d79626f74ff' AS TEXT));"#,
    );
    user.json(&RENAME, 0);
    assert_eq!(
        column(&user.store(), "SELECT concat(title, origin_json) FROM sessions WHERE id LIKE 'x_'"),
        [
            r#"agent:mybot:x{ "user":"mybot","n":1.10,"z":"\u00eb", "profile" :"helper"}"#,
            r#"mybot{"profile": "mybot""#,
            r#"["mybot"]"#
        ]
    );
    let bytes = "SELECT profile_name || hex(origin_json) FROM sessions WHERE id = 'bytes'";
    assert_eq!(column(&user.store(), bytes), ["helper6D79626F74FF"]);
    assert_eq!(column(&other, "SELECT DISTINCT transport_profile FROM sessions"), ["helper"]);
}

#[test]
fn files_outside_the_store_follow_byte_for_byte() {
    let user = User::new(Layout::External);
    let work = |name| user.profile(name).join("work").display().to_string();
    let files = |name: &'static str| {
        let job = json!({ "deliver": format!("local, bot-chat:{name},bot-chat:mybot2"), "workdir": work(name), "prompt": "mybot" });
        [
            (".hermes/active_profile", format!("{name}\n")),
            (".local/bin/other-name", alias_of(name)),
            (
                ".hermes/profiles/mybot2/cron/jobs.json",
                json!({ "jobs": [job, { "workdir": work("mybot2") }] }).to_string(),
            ),
            (
                ".hermes/gateway_voice_mode.json",
                format!("\u{feff}{{\"{name}:telegram:1\":\"on\",\"mybot:1\":\"off\"}}"),
            ),
            (
                ".hermes/webhook_subscriptions.json",
                format!("{{\"mybot\": {{\"profile\": \"{name}\"}}}}"),
            ),
            (
                ".hermes/config.yaml",
                format!(
                    "\u{feff}# mybot\r\ngateway:\r\n  profile_routes:\r\n  - profile: '{name}' # é\r\n    bot_profile: mybot2\r\nkanban: {{default_assignee: {name}}}\r\n"
                ),
            ),
        ]
    };
    files("mybot").iter().for_each(|(file, text)| user.put(file, text));
    user.put(".hermes/profiles/my_bot/config.yaml", "broken: [");
    user.put(
        ".honcho/config.json",
        r#"{"hosts": {"hermes.mybot": {"a": 1}, "hermes_mybot2": {}}}"#,
    );
    user.put(
        ".hermes/profiles/mybot/profile.yaml",
        "display_name: My Bot # shown\nui_meta: {a: 1}\n",
    );
    user.put(".hermes/kanban/boards/b/kanban.db", "");
    let board = user.root.join("kanban/boards/b/kanban.db");
    sql(&board, "CREATE TABLE tasks(title, assignee); INSERT INTO tasks VALUES ('mybot', 'mybot')");

    let report = user.json(&RENAME, 0);
    assert_eq!(report["problems"], json!([]));
    files("helper").iter().for_each(|(file, text)| assert_eq!(&user.text(file), text));
    assert_eq!(
        user.text(".honcho/config.json"),
        r#"{"hosts": {"hermes_helper": {"aiPeer": "mybot","a": 1}, "hermes_mybot2": {}}}"#
    );
    assert_eq!(
        user.text(".hermes/profiles/helper/profile.yaml"),
        "display_name: My Bot # shown\nui_meta: {a: 1}\nprevious_names: [mybot]\n"
    );
    assert_eq!(column(&board, "SELECT title || ' ' || assignee FROM tasks"), ["mybot helper"]);
}

#[test]
fn a_dry_run_counts_rows_and_changes_nothing() {
    let user = User::new(Layout::External);
    let before = contents(&user.dir);
    let plan = user.json(&[&RENAME[..], &["--dry-run"]].concat(), 0);
    for command in
        [&["delete", "mybot"][..], &["create", "x"], &["use", "mybot"], &["rename", "default", "X"]]
    {
        user.json(&[&["profile"], command, &["--dry-run"]].concat(), 0);
    }
    assert!(contents(&user.dir) == before && !user.has(".hermes/.statekeep"));
    let total = |report: &Value| -> u64 {
        report["references"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it["count"].as_u64().unwrap())
            .sum()
    };
    assert!(total(&plan) > 30);
    assert_eq!(total(&user.json(&RENAME, 0)), total(&plan));
}

#[test]
fn a_collision_is_shown_first_and_settled_only_on_request() {
    for (side, kept, displaced) in [("renamed", "1", 7), ("existing", "7", 1)] {
        let user = User::new(Layout::External);
        sql(
            &user.store(),
            "INSERT INTO gateway_hygiene_state VALUES ('agent:helper:telegram:dm:1001', 7)",
        );
        let before = everything(&user.root);
        let refused = user.json(&[&RENAME[..], &["--strict"]].concat(), 1);
        assert!(refused["error"]["message"].as_str().unwrap().contains("gateway_hygiene_state"));
        assert!(user.profile("mybot").exists());

        let ran = user.run(&RENAME);
        assert!(
            ran.code == 0 && ran.stderr.contains("statekeep profile migrate-identity mybot helper")
        );
        assert_eq!(everything(&user.root), before);
        assert!(user.run(&["profile", "list"]).stderr.contains("is unfinished"));
        user.json(&["profile", "create", "mybot"], 1);
        assert!(user.json(&MIGRATE, 1)["error"]["message"].as_str().unwrap().contains("state.db"));

        let report = user.json(&[&MIGRATE[..], &["--prefer", side]].concat(), 0);
        let streak = "SELECT '' || failure_streak FROM gateway_hygiene_state WHERE session_key LIKE '%helper%'";
        assert_eq!(column(&user.store(), streak), [kept]);
        let receipt: Value =
            serde_json::from_slice(&fs::read(report["receipts"][0].as_str().unwrap()).unwrap())
                .unwrap();
        assert_eq!(receipt["displaced"][0]["row"]["failure_streak"], displaced);
        assert_eq!(user.run(&["profile", "list"]).stderr, "");
    }
}

#[test]
fn keys_that_collide_in_a_file_or_with_each_other_are_settled_too() {
    let user = User::new(Layout::External);
    fs::rename(user.profile("mybot"), user.profile("helper")).unwrap();
    let store = user.profile("helper").join("state.db");
    sql(&store, "DELETE FROM gateway_routing; INSERT INTO gateway_routing VALUES
        ('/r/profiles/mybot/sessions', 'agent:helper:1', '{}', 0), ('/r/profiles/helper/sessions', 'agent:mybot:1', '{}', 0)");
    user.put(
        ".hermes/sessions/sessions.json",
        r#"{"agent:mybot:1": 1, "agent:helper:1": 2, "agent:mybot:2": 3}"#,
    );
    assert_eq!(user.json(&MIGRATE, 1)["collisions"].as_array().unwrap().len(), 2);
    user.json(&[&MIGRATE[..], &["--prefer", "existing"]].concat(), 0);
    assert_eq!(
        user.text(".hermes/sessions/sessions.json"),
        r#"{"agent:helper:1": 2, "agent:helper:2": 3}"#
    );
    assert_eq!(
        column(&store, "SELECT scope || ' ' || session_key FROM gateway_routing"),
        ["/r/profiles/helper/sessions agent:helper:1"]
    );
}

#[test]
fn a_rejected_rekey_rolls_back_and_fails_no_rename() {
    let user = User::new(Layout::External);
    sql(
        &user.store(),
        "CREATE TRIGGER t BEFORE UPDATE ON async_delegations BEGIN SELECT RAISE(ABORT, 'not today'); END",
    );
    let before = everything(&user.root);
    assert_eq!(user.json(&RENAME, 0)["retry"], "statekeep profile migrate-identity mybot helper");
    assert!(user.run(&MIGRATE).stderr.contains("state.db: not today"));
    assert_eq!(everything(&user.root), before);
    sql(&user.store(), "DROP TRIGGER t");
    assert_eq!(user.json(&MIGRATE, 0)["resumed"], true);
}

#[test]
fn nothing_moves_under_a_process_that_holds_the_store() {
    let user = User::new(Layout::External);
    let chat = Connection::open(user.profile("mybot").join("state.db")).unwrap();
    chat.execute_batch("SELECT count(*) FROM sessions").unwrap();
    for command in [&RENAME[..], &["profile", "delete", "mybot", "--yes"]] {
        let message = user.json(command, 75)["error"]["message"].to_string();
        let holder = our_pid().map_or("another process".into(), |pid| format!("pid {pid}"));
        assert!(message.contains(&holder), "{message}");
        assert_eq!(user.states(), "default:live my_bot:live mybot:live mybot2:live ");
    }
}

#[test]
fn a_store_shared_among_threads_loses_no_row() {
    let user = User::new(Layout::External);
    fs::remove_file(user.store()).unwrap();
    Spec { sessions: 1, messages: 0, routes: 0, ..Spec::new(Layout::External) }
        .write(&user.store())
        .unwrap();
    sql(&user.store(), "WITH RECURSIVE n(i) AS (SELECT 2 UNION ALL SELECT i + 1 FROM n WHERE i < 21001)
        INSERT INTO sessions(rowid, id, source, started_at, session_key) SELECT i, i, 'cli', 0, 'agent:mybot:' || i FROM n");
    sql(&user.store(), "CREATE INDEX remade ON sessions(session_key DESC, id) WHERE id NOT NULL");
    let schema = "SELECT name || coalesce(sql, '') FROM sqlite_master ORDER BY 1";
    let before = column(&user.store(), schema);
    user.json(&RENAME, 0);
    let moved = "SELECT '' || count(*) FROM sessions WHERE session_key = 'agent:helper:' || id";
    assert_eq!(column(&user.store(), moved), ["21000"]);
    assert_eq!(column(&user.store(), "PRAGMA integrity_check(sessions)"), ["ok"]);
    assert_eq!(column(&user.store(), schema), before);
}

#[test]
fn rows_are_never_taken_from_a_live_profile_or_the_default_one() {
    let user = User::new(Layout::External);
    let before = everything(&user.root);
    for command in [
        &["migrate-identity", "mybot", "mybot2"][..],
        &["migrate-identity", "default", "mybot"],
        &["migrate-identity", "gone", "missing"],
        &["purge-identity", "mybot"],
        &["rename", "mybot", "main"],
        &["rename", "mybot", "mybot2"],
        &["rename", "mybot", "../x"],
    ] {
        user.json(&[&["profile"], command].concat(), 1);
    }
    user.put(".hermes/profiles/main/.env", "");
    user.json(&["profile", "rename", "main", "helper"], 0);
    user.put(".hermes/profiles/main/.env", "");
    user.json(&["profile", "delete", "main", "--yes"], 0);
    assert_eq!(everything(&user.root), before);
}
