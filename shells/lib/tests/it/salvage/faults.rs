//! Faults that people have met, each made as it happened to them.

use std::collections::BTreeSet;
use std::fs;

use statekeep::rusqlite::config::DbConfig;
use statekeep::{Damage, Depth, ErrorKind, IdRange, Rung, Tolerance, Verdict};
use statekeep_sample::{Accident, Layout};

use super::{Scene, changed, rows};

/// Does the harm, and expects this damage, cured by this rung with every row as it was.
fn assert_cured(layout: Layout, damage: Damage, rung: Rung, harm: impl Fn(&Scene)) {
    let scene = Scene::small(layout);
    let before = scene.rows("messages");
    harm(&scene);
    let repaired = scene.repair();
    assert_eq!(repaired.before.verdict, Verdict::Corrupt(damage));
    assert_eq!((repaired.steps.last(), repaired.rows_lost), (Some(&rung), false));
    assert_eq!(scene.rows("messages"), before);
}

#[test]
fn a_header_overwritten_by_a_stray_write_is_rebuilt() {
    assert_cured(Layout::External, Damage::Header, Rung::Mend, |scene| {
        scene.overwrite(5, b"\x17\x03\x03\x00\x130000000000000000007");
    });
}

#[test]
fn a_lost_header_gets_its_application_id_back_and_keeps_the_commits_in_the_wal() {
    let scene = Scene::small(Layout::External);
    scene.run(
        "INSERT INTO state_meta VALUES ('db_file_generation', 'f0000abc000000000000000000000000')",
    );
    let db = scene.db();
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true).unwrap();
    db.execute("UPDATE sessions SET model = 'later' WHERE rowid = 1", []).unwrap();
    drop(db);
    scene.overwrite(0, &[0xa5; 100]);
    assert!(!scene.repair().rows_lost);
    assert_eq!(scene.one::<String>("SELECT model FROM sessions WHERE rowid = 1"), "later");
    assert_eq!(scene.one::<i64>("PRAGMA application_id"), 0x7000_0abc);
}

#[test]
fn a_broken_page_of_messages_is_counted_to_the_row() {
    let scene = Scene::small(Layout::External);
    scene.run("UPDATE sqlite_sequence SET seq = 5000");
    let (before, page) = (scene.rows("messages"), scene.leaf("messages", 5));
    let gone = scene.messages_on(page);
    let (first, last) = (*gone.first().unwrap(), *gone.last().unwrap());
    let sessions: u32 = scene.one(&format!(
        "SELECT count(DISTINCT session_id) FROM messages WHERE id BETWEEN {first} AND {last}"
    ));
    scene.zap(&[page]);

    let repaired = scene.repair();
    assert_eq!(repaired.before.damaged, ["messages"]);
    assert_eq!(changed(&before, &scene.rows("messages")), gone);
    let salvaged = repaired.salvage.unwrap();
    let messages = salvaged.table("messages").unwrap();
    assert_eq!((messages.lost, messages.lost_is_exact), (gone.len() as u64, true));
    assert_eq!(messages.lost_ids, [IdRange { first, last: Some(last) }]);
    assert_eq!(salvaged.affected_sessions.len(), sessions as usize);
    assert_eq!(scene.one::<i64>("SELECT seq FROM sqlite_sequence"), 5000);
}

#[test]
fn a_message_that_lost_its_end_is_kept_and_marked() {
    let scene = Scene::small(Layout::External);
    let (id, pages) = scene.pages_of_messages().into_iter().find(|(_, on)| on.len() > 2).unwrap();
    let content = format!("SELECT content FROM messages WHERE id = {id}");
    let whole: String = scene.one(&content);
    scene.zap(&[pages[2]]);
    let repaired = scene.repair();
    assert!(repaired.rows_lost);
    assert_eq!(repaired.salvage.unwrap().partial_messages, [id]);
    let kept: String = scene.one(&content);
    let (start, mark) = kept.rsplit_once("\n\n").unwrap();
    assert!(start.len() > 4000 && whole.starts_with(start) && mark.contains("was lost"));
    assert!(scene.one::<bool>(&format!("SELECT timestamp > 0 FROM messages WHERE id = {id}")));
}

#[test]
fn messages_whose_session_is_lost_get_a_marked_one() {
    let scene = Scene::small(Layout::Inline);
    let (messages, sessions) = (scene.rows("messages"), scene.rows("sessions"));
    scene.zap(&[scene.leaf("sessions", 0)]);
    let placeholders = scene.repair().salvage.unwrap().placeholder_sessions;
    assert_eq!(scene.rows("messages"), messages);
    assert_eq!(scene.rows("sessions").len(), sessions.len());
    let marked: u32 = scene.one("SELECT count(*) FROM sessions WHERE source LIKE '%placeholder'");
    assert!(marked > 0 && marked as usize == placeholders.len());
    assert_eq!(scene.one::<u32>("SELECT count(*) FROM pragma_foreign_key_check"), 0);
}

#[test]
fn a_row_that_breaks_a_constraint_is_set_aside_and_the_rest_are_kept() {
    let scene = Scene::small(Layout::External);
    let declare = |from: &str, to: &str| {
        scene.run(&format!(
            "PRAGMA writable_schema = ON;
             UPDATE sqlite_master SET sql = replace(sql, '{from}', '{to}') WHERE name = 'messages'"
        ));
    };
    declare("role TEXT NOT NULL", "role  TEXT");
    scene.run("UPDATE messages SET role = NULL WHERE id = 3");
    declare("role  TEXT", "role TEXT NOT NULL");
    let (before, output) = (scene.rows("messages"), scene.dir.path().join("new.db"));
    let salvaged = scene.root().salvage(&scene.store, &output).unwrap();
    assert!(!salvaged.lossless());
    assert_eq!(changed(&before, &rows(&output, "messages")), BTreeSet::from([3]));
    assert_eq!(rows(&output, "statekeep_set_aside").len(), 1);
}

#[test]
fn deleted_rows_stay_deleted_when_the_root_and_the_freelist_are_both_lost() {
    let scene = Scene::small(Layout::External);
    scene.run("PRAGMA secure_delete = OFF; DELETE FROM messages WHERE id BETWEEN 20 AND 90");
    let before = scene.rows("messages");
    let trunk = u32::from_be_bytes(fs::read(&scene.store).unwrap()[32..36].try_into().unwrap());
    let root: u32 = scene.one("SELECT rootpage FROM sqlite_master WHERE name = 'messages'");
    scene.zap(&[trunk.into(), root.into()]);
    scene.repair();
    assert_eq!(scene.rows("messages"), before);
}

#[test]
fn a_root_overwritten_by_another_sound_page_costs_no_message() {
    let original = Scene::small(Layout::External);
    let image = fs::read(&original.store).unwrap();
    let root = |name| {
        u64::from(
            original
                .one::<u32>(&format!("SELECT rootpage FROM sqlite_master WHERE name = '{name}'")),
        )
    };
    for (from, onto) in [
        (root("messages"), "sessions"),
        (root("messages_fts_data"), "messages"),
        (original.leaf("sessions", 0), "messages"),
        (original.leaf("messages", 2), "messages"),
    ] {
        let scene = original.copy();
        scene.overwrite((root(onto) - 1) * 4096, &image[(from as usize - 1) * 4096..][..4096]);
        scene.repair();
        assert!(scene.rows("messages") == original.rows("messages"), "page {from} onto {onto}");
    }
}

#[test]
fn an_index_that_went_back_in_time_is_rebuilt() {
    assert_cured(Layout::External, Damage::Index, Rung::RebuildIndexes, |scene| {
        let at = (scene.leaf("idx_sessions_source", 0) - 1) * 4096;
        let old = fs::read(&scene.store).unwrap()[at as usize..][..4096].to_vec();
        scene.run("UPDATE sessions SET source = 'x' WHERE rowid = 1");
        scene.overwrite(at, &old);
    });
}

#[test]
fn an_object_declared_twice_is_declared_once() {
    assert_cured(Layout::Inline, Damage::Schema, Rung::Mend, |scene| {
        scene.run(
            "PRAGMA writable_schema = ON;
             INSERT INTO sqlite_master SELECT * FROM sqlite_master WHERE name = 'messages_fts'",
        );
    });
}

#[test]
fn a_garbled_trigger_is_found_though_a_reader_never_parses_it() {
    assert_cured(Layout::Inline, Damage::Schema, Rung::Salvage, |scene| {
        scene.run(
            "PRAGMA writable_schema = ON; UPDATE sqlite_master
             SET sql = replace(sql, 'WHERE', 'WHERF') WHERE name = 'messages_fts_update'",
        );
    });
}

#[test]
fn every_way_of_breaking_a_search_index_from_within_is_cured_in_place() {
    for layout in Layout::ALL {
        for harm in [
            "UPDATE messages_fts_data SET block = zeroblob(length(block)) WHERE id > 10",
            "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 2000)
             INSERT OR IGNORE INTO messages_fts_trigram_idx SELECT i, x'', 2 FROM n",
            "PRAGMA writable_schema = ON; DELETE FROM sqlite_master WHERE name = 'messages_fts'",
            "DELETE FROM messages_fts_config",
        ] {
            assert_cured(layout, Damage::SearchIndex, Rung::RebuildSearch, |scene| scene.run(harm));
        }
    }
}

#[test]
fn noise_in_the_list_of_segments_is_damage_whatever_sqlite_makes_of_it() {
    for layout in Layout::ALL {
        let original = Scene::small(layout);
        for seed in 0..5 {
            let scene = original.copy();
            Accident::FtsStructure.apply(&scene.store, seed).unwrap();
            for depth in [Depth::Probe, Depth::Pages] {
                assert_eq!(
                    scene.verdict(depth),
                    Verdict::Corrupt(Damage::SearchIndex),
                    "seed {seed}"
                );
            }
        }
    }
}

#[test]
fn a_broken_page_inside_a_search_index_costs_no_row() {
    assert_cured(Layout::External, Damage::SearchIndex, Rung::Salvage, |scene| {
        scene.zap(&[scene.leaf("messages_fts_data", 2)]);
    });
}

#[test]
fn a_repair_that_is_refused_changes_nothing_and_repeating_it_piles_nothing_up() {
    let scene = Scene::small(Layout::External);
    scene.zap(&[scene.leaf("messages", 5)]);
    let damaged = fs::read(&scene.store).unwrap();
    let copies = |dir: &std::path::Path| {
        let (mut found, mut folders) = (0, vec![dir.to_owned()]);
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
                found += usize::from(entry.metadata().unwrap().len() as usize > damaged.len() / 2);
                folders.extend(entry.path().is_dir().then(|| entry.path()));
            }
        }
        found - 1
    };
    for _ in 0..2 {
        let refused = scene.root().repair(&scene.store, Tolerance::Lossless).unwrap();
        assert_eq!(refused.after.verdict, Verdict::Corrupt(Damage::Tables));
        assert!(fs::read(&scene.store).unwrap() == damaged);
    }
    assert_eq!(copies(scene.dir.path()), 0);
    for _ in 0..3 {
        fs::write(&scene.store, &damaged).unwrap();
        scene.repair();
    }
    assert_eq!(copies(scene.dir.path()), 1);
}

#[test]
fn salvage_rolls_back_a_hot_journal_on_a_copy_and_overwrites_nothing() {
    let (scene, crashed) = (Scene::small(Layout::External), Scene::empty());
    let before = scene.rows("messages");
    let db = scene.db();
    db.execute_batch(
        "PRAGMA journal_mode = DELETE; PRAGMA cache_size = 1; BEGIN; DELETE FROM messages",
    )
    .unwrap();
    let files = |scene: &Scene| {
        ["state.db", "state.db-journal"].map(|name| fs::read(scene.dir.path().join(name)).unwrap())
    };
    let [store, journal] = files(&scene);
    fs::write(&crashed.store, &store).unwrap();
    fs::write(crashed.dir.path().join("state.db-journal"), &journal).unwrap();

    let output = crashed.dir.path().join("new.db");
    assert!(crashed.root().salvage(&crashed.store, &output).unwrap().lossless());
    assert_eq!(rows(&output, "messages"), before);
    assert!(files(&crashed) == [store, journal]);
    assert!(matches!(crashed.verdict(Depth::Probe), Verdict::Busy(_)));
    let again = crashed.root().salvage(&crashed.store, &output).unwrap_err();
    assert_eq!(again.kind(), ErrorKind::Refused);
}
