//! Stores that have lost the definitions of their tables.

use statekeep::Definition;
use statekeep_sample::Layout;

use super::{Scene, rows};

/// The columns of `sessions` and `messages` in schema 11, then those that schema 22 adds.
const SESSIONS: [&str; 2] = [
    "id TEXT PRIMARY KEY, source TEXT NOT NULL, user_id TEXT, model TEXT, model_config TEXT,
     system_prompt TEXT, parent_session_id TEXT, started_at REAL NOT NULL, ended_at REAL,
     end_reason TEXT, message_count INT DEFAULT 0, tool_call_count INT DEFAULT 0,
     input_tokens INT DEFAULT 0, output_tokens INT DEFAULT 0, cache_read_tokens INT DEFAULT 0,
     cache_write_tokens INT DEFAULT 0, reasoning_tokens INT DEFAULT 0, billing_provider TEXT,
     billing_base_url TEXT, billing_mode TEXT, estimated_cost_usd REAL, actual_cost_usd REAL,
     cost_status TEXT, cost_source TEXT, pricing_version TEXT, title TEXT,
     api_call_count INT DEFAULT 0, handoff_state TEXT, handoff_platform TEXT, handoff_error TEXT",
    "session_key TEXT, chat_id TEXT, chat_type TEXT, thread_id TEXT, display_name TEXT,
     origin_json TEXT, expiry_finalized INT DEFAULT 0, cwd TEXT, git_branch TEXT, git_repo_root TEXT,
     compression_failure_cooldown_until REAL, compression_failure_error TEXT,
     compression_fallback_streak INT DEFAULT 0, profile_name TEXT, rewind_count INT DEFAULT 0,
     archived INT DEFAULT 0",
];
const MESSAGES: [&str; 2] = [
    "id INTEGER PRIMARY KEY AUTOINCREMENT, session_id TEXT NOT NULL, role TEXT NOT NULL, content TEXT,
     tool_call_id TEXT, tool_calls TEXT, tool_name TEXT, timestamp REAL NOT NULL, token_count INT,
     finish_reason TEXT, reasoning TEXT, reasoning_content TEXT, reasoning_details TEXT,
     codex_reasoning_items TEXT, codex_message_items TEXT",
    "effect_disposition TEXT, platform_message_id TEXT, observed INT DEFAULT 0, active INT DEFAULT 1,
     compacted INT DEFAULT 0, api_content TEXT",
];

/// A store made as schema 11 and upgraded to 22, with rows from before and after. Its whole schema
/// is on page 1.
fn upgraded() -> Scene {
    let (scene, talk) = (Scene::empty(), |session: &str| {
        format!(
            "INSERT INTO sessions(id, source, title, started_at) VALUES ('{session}', 'cli', '{session}', 1780000000.5);
             WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 150)
             INSERT INTO messages(session_id, role, content, timestamp)
             SELECT '{session}', 'user', 'message number ' || i, 1780000000.5 + i FROM n;"
        )
    });
    let mut sql = format!(
        "BEGIN; CREATE TABLE schema_version(version INTEGER NOT NULL); INSERT INTO schema_version VALUES (22);
         CREATE TABLE sessions({}); CREATE TABLE messages({}); {}",
        SESSIONS[0], MESSAGES[0], talk("old"),
    );
    for (table, added) in [("sessions", SESSIONS[1]), ("messages", MESSAGES[1])] {
        sql.extend(added.split(',').map(|column| format!("ALTER TABLE {table} ADD {column};")));
    }
    scene.run(
        &(sql + &talk("new") + "UPDATE sessions SET cwd = '/project' WHERE id = 'new'; COMMIT"),
    );
    scene
}

#[test]
fn an_upgraded_store_that_lost_page_one_keeps_each_value_in_its_own_column() {
    let scene = upgraded();
    let before = ["sessions", "messages"].map(|table| scene.rows(table));
    // A newer profile's columns are in another order, and must not be believed.
    let sibling = scene.dir.path().join("profiles").join("fresh");
    std::fs::create_dir_all(&sibling).unwrap();
    std::fs::copy(&Scene::small(Layout::External).store, sibling.join("state.db")).unwrap();
    scene.zap(&[1]);

    let repaired = scene.repair();
    assert!(!repaired.rows_lost);
    assert_eq!(
        repaired.salvage.unwrap().table("sessions").unwrap().definition,
        Definition::KnownLayout
    );
    assert_eq!(["sessions", "messages"].map(|table| scene.rows(table)), before);
    let named = "SELECT started_at || title || cwd FROM sessions WHERE id = 'new'";
    assert_eq!(scene.one::<String>(named), "1780000000.5new/project");
}

#[test]
fn each_lost_page_of_the_schema_is_made_up_for_by_a_snapshot() {
    let original = Scene::small(Layout::External);
    let tables = "SELECT group_concat(name) FROM (SELECT name FROM sqlite_master ORDER BY 1)";
    let leaves: u32 = original
        .one("SELECT count(*) FROM dbstat WHERE name = 'sqlite_schema' AND pagetype = 'leaf'");
    for leaf in 0..leaves as usize {
        let scene = original.copy();
        scene.back_up();
        scene.zap(&[scene.leaf("sqlite_schema", leaf)]);
        assert!(!scene.repair().rows_lost);
        assert_eq!(scene.one::<String>(tables), original.one::<String>(tables));
        for table in ["sessions", "messages", "state_meta", "system_prompts", "gateway_routing"] {
            assert_eq!(scene.rows(table), original.rows(table), "{table}, leaf {leaf}");
        }
    }
}

#[test]
fn rows_of_a_table_that_nobody_knows_are_set_aside_and_not_called_lossless() {
    let scene = upgraded();
    scene.run(
        "CREATE TABLE plugin(a, b, c); INSERT INTO plugin VALUES (1.5, x'00', 3), (2.5, x'01', 4)",
    );
    scene.zap(&[1]);
    let output = scene.dir.path().join("new.db");
    let salvaged = scene.root().salvage(&scene.store, &output).unwrap();
    assert_eq!((salvaged.unplaced_rows, salvaged.lossless()), (2, false));
    assert_eq!(rows(&output, "statekeep_set_aside").len(), 2);
}

#[test]
fn tables_and_search_indexes_that_are_not_hermess_are_carried_over() {
    let scene = Scene::small(Layout::External);
    scene.run(
        "CREATE TABLE keyed(v, k PRIMARY KEY, twice AS (v * 2)) WITHOUT ROWID; INSERT INTO keyed VALUES (4, 'a');
         CREATE VIRTUAL TABLE notes USING fts5(body); INSERT INTO notes VALUES ('a platypus');",
    );
    scene.zap(&[scene.leaf("messages", 1)]);
    scene.repair();
    assert_eq!(scene.one::<String>("SELECT k || v || twice FROM keyed"), "a48");
    assert_eq!(scene.one::<String>("SELECT body FROM notes('platypus')"), "a platypus");
}
