//! Tables that are not Hermes's, in a store that is.

use std::time::Duration;

use statekeep::{Damage, GuardOptions, GuardOutcome, Root, Tolerance, Verdict};
use statekeep_sample::{Layout, Spec};

use super::{ROWS, Scene, complaints, program};

fn store_with(layout: Layout, table: &str, then: &str) -> Scene {
    let scene = Scene::new();
    Spec::new(layout).write(&scene.file).unwrap();
    program::open(&scene.file).execute_batch(&format!("{table}; {ROWS}; {then}")).unwrap();
    scene
}

#[test]
fn a_plugins_tables_outlive_a_repair() {
    let table = "CREATE TABLE t(id INTEGER PRIMARY KEY, a TEXT UNIQUE COLLATE backwards)";
    let scene =
        store_with(Layout::External, table, "CREATE TABLE messages_fts_notes AS SELECT * FROM t");
    scene.zero_root_of("messages_fts_data");
    let repaired = scene.root.repair(&scene.file, Tolerance::Lossless).unwrap();
    assert!(repaired.salvage.is_some() && repaired.after.verdict == Verdict::Ok);
    assert_eq!(scene.number("SELECT count(*) FROM messages_fts_notes JOIN t USING (id, a)"), 500);
    assert_eq!(complaints(&scene.file), [""; 0]);
}

#[test]
fn rows_that_look_like_an_indexs_are_kept_when_their_definition_is_lost() {
    for table in
        ["t(id INTEGER PRIMARY KEY, a TEXT)", "t(n INTEGER, k TEXT PRIMARY KEY) WITHOUT ROWID"]
    {
        let scene = store_with(Layout::Inline, &format!("CREATE TABLE {table}"), "");
        let last = "SELECT pageno FROM dbstat WHERE name = 'sqlite_schema' AND pagetype = 'leaf' ORDER BY path DESC";
        scene.put_page(scene.number(last), &[0; 4096]);
        let salvaged = scene.salvage();
        assert_eq!((salvaged.lossless(), salvaged.unplaced_rows), (false, 500), "{table}");
    }
}

#[test]
fn a_flaw_that_only_the_plugin_can_mend_neither_rolls_the_store_back_nor_stops_a_repair() {
    let scene = store_with(
        Layout::External,
        "CREATE TABLE t(id, a)",
        "CREATE VIRTUAL TABLE places USING rtree(id, x0, x1);
         INSERT INTO places SELECT id, id, id FROM t; DELETE FROM places_rowid WHERE rowid = 5",
    );
    assert_eq!(scene.check().verdict, Verdict::Corrupt(Damage::Text));
    let root = Root::open(scene.file.parent().unwrap()).unwrap();
    let begun = root.guard_begin(&root.homes().unwrap(), GuardOptions::default()).unwrap();
    let finished = root.guard_finish(&begun.token, Duration::ZERO).unwrap();
    assert_eq!(finished.profiles[0].outcome, GuardOutcome::Untouched);

    scene.put_page(scene.leaf("messages", 1), &[0; 4096]);
    let repaired = root.repair(&scene.file, Tolerance::BestEffort).unwrap();
    assert!(repaired.set_aside.is_some() && repaired.after.verdict.rows_are_sound());
}

#[test]
fn a_program_with_some_of_hermess_names_is_not_taken_for_it() {
    for sql in [
        "CREATE TABLE messages(id INTEGER PRIMARY KEY, session_id, content, tool_name, tool_calls);
         CREATE VIRTUAL TABLE messages_fts USING fts5(content); INSERT INTO messages_fts VALUES ('only here')",
        "CREATE TABLE state_meta(k, v); CREATE TABLE schema_version(n); CREATE TABLE sessions(id)",
    ] {
        let scene = Scene::with(sql);
        assert_eq!(scene.check().verdict, Verdict::Ok);
        assert!(scene.salvage().lossless());
    }
}
