//! One file for each way in which another program's differs from a Hermes store.

use std::error::Error as _;

use statekeep::rusqlite::{self, ffi};
use statekeep::{Damage, Store, Tolerance, Verdict};

use super::{Contents, Scene, complaints, plain, scene, texts};

#[test]
fn what_needs_its_own_program_is_listed_as_not_checked() {
    let scene = plain(
        "CREATE INDEX by_slug ON t(slug(a)); CREATE TABLE u(a UNIQUE COLLATE backwards); CREATE TABLE known(a);
         CREATE VIRTUAL TABLE words USING fts5(a); PRAGMA writable_schema = ON;
         UPDATE sqlite_master SET sql = replace(sql, '(a)', '(a, tokenize=''porter icu'')') WHERE name = 'words';
         INSERT INTO sqlite_master VALUES ('table', 'v', 'v', 0, 'CREATE VIRTUAL TABLE v USING vec0(a)')",
    );
    let health = scene.check();
    assert_eq!(
        (health.verdict, &health.not_checked[..]),
        (Verdict::Ok, &["t", "u", "words", "v"].map(String::from)[..])
    );
    for (warning, lack) in health.warnings.iter().zip(["slug", "backwards", "icu", "vec0"]) {
        assert!(warning.contains(lack), "{warning}");
    }
}

#[test]
fn a_damaged_index_that_we_cannot_make_is_found_and_counts_as_lost() {
    let scene = plain("CREATE INDEX by_slug ON t(slug(a))");
    scene.zero_root_of("by_slug");
    assert!(scene.check().is_trouble());
    assert_eq!(scene.root.repair(&scene.file, Tolerance::Lossless).unwrap().set_aside, None);
    let salvaged = scene.salvage();
    assert!(!salvaged.lossless() && salvaged.lost_objects == ["by_slug"]);
    assert!(salvaged.table("t").unwrap().lossless());
}

#[test]
fn an_index_that_we_cannot_sort_keeps_the_rows_that_are_left() {
    let scene =
        scene("CREATE TABLE t(id INTEGER PRIMARY KEY, a TEXT UNIQUE COLLATE backwards)", "");
    let leaf = scene.number("SELECT pageno FROM dbstat WHERE name = 't' AND pagetype = 'leaf'");
    scene.edit(|bytes| bytes[(leaf - 1) * 4096..][..4096].fill(0));
    let salvaged = scene.salvage();
    assert!(salvaged.unsound_objects.is_empty() && salvaged.table("t").unwrap().lost > 0);
    assert_eq!(complaints(&scene.output), [""; 0]);
}

#[test]
fn the_leaves_of_a_table_without_rowids_go_back_to_it_unless_an_index_looks_the_same() {
    let table = "CREATE TABLE t(k TEXT PRIMARY KEY, a TEXT) WITHOUT ROWID";
    let scene = scene(table, "CREATE INDEX by_a ON t(a)");
    scene.zero_root_of("t");
    assert!(scene.salvage().table("t").unwrap().from_orphans > 480);

    let scene = self::scene(table, "CREATE INDEX by_a ON t(a)");
    ["by_a", "t"].iter().for_each(|name| scene.zero_root_of(name));
    let salvaged = scene.salvage();
    assert_eq!(salvaged.table("t").unwrap().kept(), 0);
    assert!(salvaged.unplaced_rows > 960 && salvaged.lost_and_found == ["lost_and_found_2"]);
}

#[test]
fn rows_that_have_lost_their_schema_are_found_in_any_encoding() {
    for encoding in ["UTF-8", "UTF-16le", "UTF-16be"] {
        let scene = scene(
            &format!(
                "PRAGMA encoding = '{encoding}'; CREATE TABLE t(id INTEGER PRIMARY KEY, a TEXT)"
            ),
            "",
        );
        let rows = texts(&scene.file, "SELECT * FROM t");
        scene.edit(|bytes| bytes[..4096].fill(0));
        assert!(scene.root.repair(&scene.file, Tolerance::BestEffort).unwrap().rows_lost);
        assert_eq!(texts(&scene.file, "SELECT name FROM sqlite_master"), ["lost_and_found_2"]);
        assert_eq!(
            texts(&scene.file, "SELECT source_rowid, c2 FROM lost_and_found_2 ORDER BY 1"),
            rows
        );
    }
}

#[test]
fn a_lost_header_is_mended_and_what_it_took_is_reported() {
    let scene =
        scene("PRAGMA encoding = 'UTF-16be'; CREATE TABLE t(id INTEGER PRIMARY KEY, a TEXT)", "");
    let before = Contents::of(&scene.file);
    scene.edit(|bytes| bytes[..100].fill(0));
    let repaired = scene.root.repair(&scene.file, Tolerance::Lossless).unwrap();
    assert_eq!(repaired.lost_settings, ["journal_mode", "user_version", "application_id"]);
    assert_eq!(Contents::of(&scene.file), before);
}

#[test]
fn a_rebuild_keeps_the_settings_and_any_table_that_is_only_named_like_a_part() {
    let scene = plain(
        "CREATE TABLE docs_content AS SELECT * FROM t; CREATE TABLE docs_docsize AS SELECT * FROM t;
         CREATE VIRTUAL TABLE docs USING fts5(a, content=t, content_rowid=id, columnsize=0);
         INSERT INTO docs(docs, rank) VALUES ('rank', 'bm25(7.0)')",
    );
    assert_eq!(scene.root.reindex(&scene.file).unwrap().len(), 1);
    for rows in ["docs_content", "docs_docsize", "docs('row')"] {
        assert_eq!(scene.number(&format!("SELECT count(*) FROM {rows}")), 500);
    }
    assert_eq!(texts(&scene.file, "SELECT v FROM docs_config WHERE k = 'rank'"), ["bm25(7.0)"]);
}

#[test]
fn a_deep_check_finds_damage_inside_other_modules_and_a_repair_rebuilds_what_it_can() {
    let scene = plain(
        "CREATE VIRTUAL TABLE places USING rtree(id, x0, x1); INSERT INTO places SELECT id, id, id FROM t;
         DELETE FROM places_node WHERE nodeno = 3",
    );
    assert_eq!(scene.check().damaged, ["places"]);
    assert_eq!(scene.salvage().unsound_objects, ["places"]);

    for (module, terms) in [("fts4", "words_segdir"), ("fts5", "words_data")] {
        let scene = plain(&format!(
            "CREATE VIRTUAL TABLE words USING {module}(a); INSERT INTO words SELECT a FROM t; DELETE FROM {terms}"
        ));
        assert_eq!(scene.check().verdict, Verdict::Corrupt(Damage::SearchIndex));
        assert!(!scene.root.repair(&scene.file, Tolerance::Lossless).unwrap().after.is_trouble());
        assert_eq!(scene.number("SELECT count(*) FROM words WHERE words MATCH 'row'"), 500);
    }
}

#[test]
fn text_that_is_not_unicode_is_no_damage_and_is_copied_as_it_is() {
    for (encoding, bytes) in [("UTF-8", "E9"), ("UTF-16le", "00D86100")] {
        let scene = Scene::with(&format!(
            "PRAGMA encoding = '{encoding}'; CREATE TABLE t(a); INSERT INTO t VALUES (x'{bytes}' || '')"
        ));
        assert_eq!(scene.check().verdict, Verdict::Ok);
        assert!(scene.salvage().lossless());
        assert_eq!(
            texts(&scene.output, "SELECT typeof(a), hex(a) FROM t"),
            [format!("text|{bytes}")]
        );
    }
}

#[test]
fn zeros_over_the_last_page_of_a_value_are_not_passed_over() {
    for (value, warnings) in [("hex(randomblob(4000))", 1), ("randomblob(8000)", 0)] {
        let scene = Scene::with(&format!(
            "CREATE TABLE t(a); INSERT INTO t VALUES (zeroblob(9000)), ({value})"
        ));
        assert!(scene.salvage().lossless());
        std::fs::remove_file(&scene.output).unwrap();
        let last = scene
            .number("SELECT pageno FROM dbstat WHERE pagetype = 'overflow' ORDER BY path DESC");
        scene.edit(|bytes| bytes[(last - 1) * 4096..][..4096].fill(0));
        assert_eq!(scene.check().warnings.len(), warnings);
        assert!(!scene.salvage().lossless());
    }
}

#[test]
fn an_error_keeps_its_source_and_sqlites_code() {
    let scene = plain("CREATE UNIQUE INDEX once ON t(a)");
    let store = Store::open(&scene.file, |_| Ok(())).unwrap();
    let error = store.write(|db| Ok(db.execute("UPDATE t SET a = 'same'", [])?)).unwrap_err().error;
    assert_eq!(error.sqlite_code(), Some(ffi::SQLITE_CONSTRAINT_UNIQUE));
    assert!(error.source().unwrap().is::<rusqlite::Error>());
    let missing = scene.root.salvage(&scene.output, scene.file.with_extension("new")).unwrap_err();
    assert!(missing.source().unwrap().is::<std::io::Error>() && missing.sqlite_code().is_none());
}
