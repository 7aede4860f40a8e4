//! `sessions merge` and `sessions import`.

use std::fs;

use serde_json::json;
use statekeep_sample::{Layout, Spec, append, history, search};

use crate::support::{User, sql, value};

#[test]
fn stores_of_different_schemas_merge_with_their_clashing_ids_and_titles() {
    for (ours, theirs) in [(Layout::Inline, Layout::External), (Layout::External, Layout::Inline)] {
        let user = User::new(ours);
        let other = user.dir.join("other.db");
        Spec { seed: 9, sessions: 5, messages: 30, ..Spec::new(theirs) }.write(&other).unwrap();
        sql(&other, "UPDATE sessions SET title = 'Conversation 0.0' WHERE rowid = 1");
        let mut rows = [history(&user.store()).unwrap(), history(&other).unwrap()].concat();
        rows.sort_by(|a, b| a.session.cmp(&b.session));
        let (found, bytes) =
            (search(&user.store(), "zeppelin").unwrap()[0], fs::read(&other).unwrap());

        assert_eq!(
            user.json(&["sessions", "merge", "other.db", "--dry-run"], 0)["added"]["messages"],
            30
        );
        let merged = user.json(&["sessions", "merge", "other.db"], 0);
        assert_eq!([&merged["added"]["sessions"], &merged["added"]["messages"]], [5, 30]);
        assert_eq!(history(&user.store()).unwrap(), rows);
        assert_eq!(search(&user.store(), "zeppelin").unwrap()[0], found + 3);
        assert_eq!(
            value::<i64>(
                &user.store(),
                "SELECT count(*) FROM sessions WHERE title = 'Conversation 0.0 (2)'"
            ),
            1
        );
        assert_eq!(value::<i64>(&user.store(), "SELECT count(*) FROM pragma_foreign_key_check"), 0);
        assert_eq!(user.json(&["sessions", "merge", "other.db"], 0)["set_aside"], json!(null));
        assert!(fs::read(&other).unwrap() == bytes);
        user.json(&["db", "check", "--deep"], 0);
    }
}

#[test]
fn what_refers_to_a_renumbered_message_follows_it_and_live_routes_stay() {
    let user = User::new(Layout::External);
    let other = user.dir.join("other.db");
    fs::copy(user.store(), &other).unwrap();
    append(&other, "fork", "earlier").unwrap();
    sql(&other, "UPDATE gateway_routing SET entry_json = '{\"session_id\": \"fork\"}'");
    append(&user.store(), "fork", "later").unwrap();
    sql(
        &user.store(),
        "CREATE TABLE pins(message REFERENCES messages(id)); INSERT INTO pins SELECT max(id) FROM messages",
    );
    user.plant_cjk_index();

    let merged = user.json(&["sessions", "merge", "other.db"], 0);
    assert_eq!(
        [&merged["renumbered"], &merged["stale_indexes"]],
        [&json!(1), &json!(["messages_fts_cjk"])]
    );
    let text = |sql| value::<String>(&user.store(), sql);
    assert_eq!(
        text("SELECT group_concat(content ORDER BY id) FROM messages WHERE session_id = 'fork'"),
        "earlier,later"
    );
    assert_eq!(
        text("SELECT content FROM pins JOIN messages ON id = message AND id = display_order"),
        "later"
    );
    assert_eq!(text("SELECT value FROM state_meta WHERE key = 'fts_cjk_stale'"), "1");
    assert!(!text("SELECT group_concat(entry_json) FROM gateway_routing").contains("fork"));
}

#[test]
fn a_profile_without_a_store_takes_the_other_whole() {
    let user = User::new(Layout::External);
    let rows = history(&user.store()).unwrap();
    fs::rename(user.store(), user.dir.join("other.db")).unwrap();
    assert_eq!(user.json(&["sessions", "merge", "other.db"], 0)["added"]["messages"], rows.len());
    assert_eq!(history(&user.store()).unwrap(), rows);
}

#[test]
fn an_import_reads_a_file_as_people_save_it_and_names_a_bad_line() {
    let user = User::new(Layout::External);
    let message = |content| json!({ "role": "user", "content": content, "timestamp": 5.5, "tool_calls": [{ "id": "c" }] });
    let messages =
        [message(json!("again")), message(json!("again")), message(json!([{ "type": "text" }]))];
    let good = json!({ "id": "imported", "source": "cli", "started_at": 5, "messages": messages });
    let before = history(&user.store()).unwrap();

    for bad in [
        "{\"id\": ",
        "[]",
        r#"{"id": "x", "source": "cli", "started_at": 1, "messages": [{"role": "user"}]}"#,
    ] {
        fs::write(user.dir.join("in.jsonl"), format!("{good}\n\n{bad}\n")).unwrap();
        let error = user.json(&["sessions", "import", "in.jsonl"], 1);
        assert!(
            error["error"]["message"].as_str().unwrap().contains("in.jsonl: line 3:"),
            "{error}"
        );
        assert_eq!(history(&user.store()).unwrap(), before);
    }
    fs::write(user.dir.join("in.jsonl"), format!("\u{feff}{good}\r\n\r\n")).unwrap();
    assert_eq!(user.json(&["sessions", "import", "in.jsonl"], 0)["added"]["messages"], 3);
    assert_eq!(user.json(&["sessions", "import", "in.jsonl"], 0)["added"]["messages"], 0);
    let retyped = good.to_string().replace("\"user\"", "\"User \"").replace("content", "Content");
    fs::write(user.dir.join("in.jsonl"), retyped.replace("messages", "Messages")).unwrap();
    assert_eq!(user.json(&["sessions", "import", "in.jsonl"], 0)["added"]["messages"], 0);
    assert_eq!(
        history(&user.store()).unwrap().pop().unwrap().content,
        b"\0json:[{\"type\":\"text\"}]"
    );
}

#[test]
fn a_source_whose_index_lacks_rows_still_gives_them_all() {
    let user = User::new(Layout::External);
    let (rows, other) = (history(&user.store()).unwrap(), user.dir.join("other.db"));
    fs::copy(user.store(), &other).unwrap();
    statekeep_sample::Accident::IndexStale.apply(&other, 1).unwrap();
    sql(&user.store(), "DELETE FROM messages WHERE id > 200");
    assert_eq!(user.json(&["sessions", "merge", "other.db"], 0)["added"]["messages"], 40);
    assert_eq!(history(&user.store()).unwrap(), rows);
}

#[test]
fn a_whole_message_takes_the_place_of_its_salvaged_start() {
    let user = User::new(Layout::External);
    let rows = history(&user.store()).unwrap();
    fs::copy(user.store(), user.dir.join("other.db")).unwrap();
    let mark = "char(10, 10) || '[statekeep: the rest of this message was lost]'";
    sql(
        &user.store(),
        &format!(
            "UPDATE messages SET content = substr(content, 1, 20) || {mark}, message_uid = NULL WHERE id = 3"
        ),
    );
    assert_eq!(user.json(&["sessions", "merge", "other.db"], 0)["renumbered"], 0);
    assert_eq!(history(&user.store()).unwrap(), rows);
}
