//! Damage after which every page is well formed, and what is gone leaves little trace.

use statekeep::rusqlite::config::DbConfig;
use statekeep::{Damage, Verdict};

use super::{ROWS, Scene, complaints, plain, program, scene, texts};

#[test]
fn a_leaf_of_another_table_gives_this_one_no_rows() {
    let scene =
        plain("CREATE TABLE u(id INTEGER PRIMARY KEY, b); INSERT INTO u SELECT id, x'01' FROM t");
    scene.put_page(scene.leaf("t", 3), &scene.page(scene.leaf("u", 0)));
    assert!(!scene.salvage().lossless());
    assert_eq!(texts(&scene.output, "SELECT DISTINCT typeof(a) FROM t"), ["text"]);
}

#[test]
fn a_leaf_of_an_index_in_a_table_without_rowids_is_a_loss() {
    let scene = scene(
        "CREATE TABLE t(n, k TEXT PRIMARY KEY) WITHOUT ROWID",
        "CREATE TABLE u AS SELECT 'other ' || k AS a FROM t; CREATE INDEX by_a ON u(a)",
    );
    scene.put_page(scene.leaf("t", 1), &scene.page(scene.leaf("by_a", 1)));
    assert!(!scene.salvage().lossless());
}

#[test]
fn a_schema_of_one_page_that_has_lost_a_row_is_not_whole() {
    let scene = plain("CREATE VIEW v AS SELECT 1");
    scene.edit(|bytes| bytes[104] = 1);
    assert!(scene.salvage().tables_may_be_missing);
}

#[test]
fn text_that_only_an_index_held_is_counted_before_a_rebuild_hides_it() {
    for module in ["fts4", "fts5"] {
        let scene = plain(&format!(
            "CREATE VIRTUAL TABLE words USING {module}(a); INSERT INTO words SELECT a FROM t;
             DELETE FROM words_content WHERE rowid > 480"
        ));
        assert_eq!(scene.check().verdict, Verdict::Corrupt(Damage::Tables));
        assert_eq!(scene.salvage().table("words_content").unwrap().lost, 20);
    }
}

#[test]
fn lost_counters_are_named() {
    let scene = scene("CREATE TABLE t(id INTEGER PRIMARY KEY AUTOINCREMENT, a)", "");
    scene.zero_root_of("sqlite_sequence");
    assert_eq!(scene.salvage().skipped_objects, ["sqlite_sequence"]);
}

#[test]
fn a_rebuild_keeps_a_programs_triggers_on_the_tables_of_its_index() {
    let scene = plain(
        "CREATE VIRTUAL TABLE words USING fts5(a); INSERT INTO words SELECT a FROM t;
         CREATE TRIGGER counts AFTER INSERT ON words_docsize BEGIN SELECT 1; END",
    );
    assert_eq!(scene.root.reindex(&scene.file).unwrap().len(), 1);
    assert_eq!(scene.number("SELECT count(*) FROM sqlite_master WHERE type = 'trigger'"), 1);
}

#[test]
fn an_index_of_an_old_format_keeps_its_order() {
    let scene = Scene::new();
    let db = program::open(&scene.file);
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_LEGACY_FILE_FORMAT, true).unwrap();
    let sql =
        format!("CREATE TABLE t(id, a); {ROWS}; CREATE INDEX by_a ON t(a COLLATE backwards DESC)");
    db.execute_batch(&sql).unwrap();
    assert!(scene.salvage().lossless());
    assert_eq!(complaints(&scene.output), [""; 0]);
}

#[test]
fn rows_that_a_program_let_past_its_checks_are_kept() {
    let scene =
        scene("PRAGMA ignore_check_constraints = ON; CREATE TABLE t(id, a CHECK (a = ''))", "");
    assert!(scene.salvage().lossless());
}
