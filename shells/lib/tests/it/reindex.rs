//! Rebuilding and checking search indexes, also beside a writer.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, OnceLock};

use statekeep::rusqlite::Connection;
use statekeep::{Builder, Damage, Depth, ErrorKind, Progress, Verdict};
use statekeep_sample::{Accident, Layout, Spec};

use crate::salvage::Scene;

/// Everything that a search could tell.
fn postings(scene: &Scene) -> [String; 2] {
    let db = scene.db();
    ["messages_fts", "messages_fts_trigram"].map(|index| {
        db.execute(
            &format!(
                "CREATE VIRTUAL TABLE temp.{index}_terms USING fts5vocab(main, {index}, instance)"
            ),
            [],
        )
        .unwrap();
        let sql = format!(
            "SELECT group_concat(term || doc || col || offset) ||
                    (SELECT group_concat(rank) FROM {index}('zeppelin')) FROM {index}_terms"
        );
        db.query_row(&sql, [], |row| row.get(0)).unwrap()
    })
}

fn schema(scene: &Scene) -> String {
    scene.one("SELECT group_concat(sql) FROM (SELECT sql FROM sqlite_master ORDER BY name)")
}

#[test]
fn a_rebuild_leaves_the_terms_ranks_and_schema_that_sqlite_made() {
    for layout in Layout::ALL {
        let scene = Scene::small(layout);
        let before = (postings(&scene), schema(&scene));
        let rebuilt = scene.root().reindex(&scene.store).unwrap();
        assert_eq!(Vec::from_iter(rebuilt.iter().map(|index| index.builder)), [Builder::Native; 2]);
        assert!((postings(&scene), schema(&scene)) == before);
        scene.assert_sound();
    }
}

#[test]
fn a_message_that_is_read_in_shares_is_indexed_whole() {
    let scene = Scene::small(Layout::External);
    scene.run(
        "UPDATE messages SET content = replace(hex(randomblob(99)), 'A', ' ') || printf('%9000000s', 'end')
         WHERE id = (SELECT min(id) FROM messages WHERE role = 'tool')",
    );
    scene.root().reindex(&scene.store).unwrap();
    scene.assert_sound();
}

#[test]
fn messages_beyond_one_batch_and_at_extreme_ids_are_all_indexed() {
    let scene = Scene::small(Layout::External);
    scene.run(
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 8300)
         INSERT INTO messages(id, session_id, role, content, timestamp, message_uid, display_order)
         SELECT iif(i = 1, -9223372036854775808, (i - 4000) << 40), session_id, 'user', 'm' || i, 1, '', 1
         FROM n, messages WHERE messages.id = 1",
    );
    scene.root().reindex(&scene.store).unwrap();
    scene.assert_sound();
}

#[test]
fn what_is_written_at_any_stage_of_a_rebuild_ends_up_searchable() {
    for (layout, is_detached) in Layout::ALL.into_iter().flat_map(|l| [(l, false), (l, true)]) {
        let scene = Scene::small(layout);
        if is_detached {
            scene.run(
                "DROP TRIGGER messages_fts_insert; DROP TRIGGER messages_fts_delete; DROP TRIGGER messages_fts_update;
                 INSERT INTO state_meta VALUES ('fts_stale', '1')",
            );
        }
        let (writer, calls) = (std::sync::Mutex::new(scene.db()), Arc::new(AtomicU32::new(0)));
        let counted = Arc::clone(&calls);
        let progress = Progress::new(move |event| {
            if ["Reading messages", "Writing search indexes"].contains(&event.task) {
                let n = counted.fetch_add(1, Ordering::Relaxed) + 1;
                let changes = format!(
                    "BEGIN; UPDATE messages SET content = 'numbat {n}' WHERE id IN ({n}, 60);
                     UPDATE messages SET role = iif(role = 'tool', 'user', 'tool') WHERE id = 70 + {n};
                     DELETE FROM messages WHERE id = 20 + {n};
                     WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 150)
                     INSERT INTO messages(session_id, role, content, timestamp)
                     SELECT session_id, 'user', 'bilby', 1 FROM n, messages WHERE id = 1; COMMIT"
                );
                writer.lock().unwrap().execute_batch(&changes).unwrap();
            }
        });
        scene.root().with_progress(progress).reindex(&scene.store).unwrap();
        let calls = calls.load(Ordering::Relaxed);
        assert!(calls >= 3);
        assert_eq!(statekeep_sample::search(&scene.store, "numbat").unwrap()[0], calls + 1);
        assert_eq!(statekeep_sample::search(&scene.store, "bilby").unwrap()[0], calls * 150);
        assert_eq!(scene.verdict(Depth::Deep), Verdict::Ok);
        scene.assert_sound();
    }
}

#[test]
fn a_connection_that_stays_open_through_a_rebuild_goes_on_with_the_new_index() {
    let scene = Scene::small(Layout::External);
    Accident::FtsStale.apply(&scene.store, 0).unwrap();
    let db = scene.db();
    let mut count = db.prepare("SELECT count(*) FROM messages_fts('zeppelin OR quokka')").unwrap();
    let stale: u32 = count.query_row([], |row| row.get(0)).unwrap();
    scene.root().reindex(&scene.store).unwrap();
    assert!(count.query_row([], |row| row.get::<_, u32>(0)).unwrap() > stale);
    db.execute("DELETE FROM messages WHERE id % 2 = 0", []).unwrap();
    scene.assert_sound();
}

#[test]
fn a_cancelled_rebuild_leaves_nothing_and_a_killed_one_leaves_a_store_that_works() {
    let (scene, killed) = (Scene::small(Layout::External), Scene::empty());
    let before = (postings(&scene), schema(&scene));
    let (store, copy) = (scene.store.clone(), killed.store.clone());
    let own = Arc::new(OnceLock::<Progress>::new());
    let shared = Arc::clone(&own);
    let progress = Progress::new(move |event| {
        if event.task == "Writing search indexes" && event.done > 0 {
            let db = Connection::open(&store).unwrap();
            db.execute("VACUUM INTO ?", [copy.to_str()]).unwrap();
            shared.get().unwrap().cancel();
        }
    });
    own.set(progress.clone()).unwrap();
    let error = scene.root().with_progress(progress).reindex(&scene.store).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Cancelled);
    assert!((postings(&scene), schema(&scene)) == before);

    assert!(schema(&killed) != before.1);
    let health = statekeep::check(&killed.store, Depth::Deep, &Progress::default()).unwrap();
    assert_eq!((health.verdict, health.warnings.len()), (Verdict::Ok, 1));
    statekeep_sample::append(&killed.store, "later", "hello").unwrap();
    killed.root().reindex(&killed.store).unwrap();
    assert_eq!(schema(&killed), before.1);
    killed.assert_sound();
}

#[test]
fn only_the_damaged_index_is_rebuilt_and_an_unknown_kind_goes_to_sqlite() {
    let scene = Scene::small(Layout::Inline);
    Accident::FtsData.apply(&scene.store, 0).unwrap();
    assert_eq!(
        Vec::from_iter(scene.repair().rebuilt.into_iter().map(|i| i.name)),
        ["messages_fts"]
    );

    scene.run("DROP TABLE messages_fts; CREATE VIRTUAL TABLE messages_fts USING fts5(content, tokenize=porter)");
    let rebuilt = scene.root().reindex(&scene.store).unwrap();
    assert_eq!(
        Vec::from_iter(rebuilt.iter().map(|i| i.builder)),
        [Builder::Sqlite, Builder::Native]
    );
    assert_eq!(statekeep_sample::search(&scene.store, "zeppelins").unwrap()[0], 12);
}

#[test]
fn a_well_formed_index_of_other_words_is_found_by_the_deep_check_alone() {
    for layout in Layout::ALL {
        let scene = Scene::small(layout);
        let trigger: String =
            scene.one("SELECT sql FROM sqlite_master WHERE name = 'messages_fts_update'");
        scene.run(&format!(
            "DROP TRIGGER messages_fts_update;
             UPDATE messages SET content = replace(content, 'zeppelin', 'airships') WHERE id = 1; {trigger}"
        ));
        assert_eq!(scene.verdict(Depth::Pages), Verdict::Ok);
        assert_eq!(scene.verdict(Depth::Deep), Verdict::Corrupt(Damage::SearchIndex));
        scene.repair();
    }
}

#[test]
fn checks_beside_a_writer_that_checkpoints_never_cry_corrupt() {
    let scene = Scene::of(&Spec { messages: 60, ..Spec::new(Layout::External) });
    let stop = AtomicBool::new(false);
    let verdicts: Vec<_> = std::thread::scope(|scope| {
        scope.spawn(|| {
            let db = scene.db();
            db.execute_batch("PRAGMA synchronous = OFF; PRAGMA wal_autocheckpoint = 8").unwrap();
            while !stop.load(Ordering::Relaxed) {
                db.execute_batch(
                    "INSERT INTO messages(session_id, role, content, timestamp)
                     SELECT session_id, role, content, 1 FROM messages ORDER BY id LIMIT 1;
                     DELETE FROM messages WHERE id = (SELECT min(id) FROM messages)",
                )
                .unwrap();
            }
        });
        let check = |depth| statekeep::check(&scene.store, depth, &Progress::default());
        let verdicts = (0..8).flat_map(|_| [Depth::Pages, Depth::Deep]).map(check).collect();
        stop.store(true, Ordering::Relaxed);
        verdicts
    });
    for health in verdicts {
        assert_eq!(
            health.as_ref().map(|health| health.verdict).ok(),
            Some(Verdict::Ok),
            "{health:?}"
        );
    }
}

const DROP_WORD_INDEX: &str = "
    DROP TRIGGER messages_fts_insert; DROP TRIGGER messages_fts_delete;
    DROP TRIGGER messages_fts_update; DROP TABLE messages_fts; DROP VIEW messages_fts_src;";

/// Reindexes while another connection runs `change` the first `times` that `task` begins.
fn reindex_beside(
    scene: &Scene,
    task: &'static str,
    times: u32,
    change: String,
) -> Option<ErrorKind> {
    let (store, calls) = (scene.store.clone(), AtomicU32::new(0));
    let progress = Progress::new(move |event| {
        if event.task == task && calls.fetch_add(1, Ordering::Relaxed) < times {
            let db = Connection::open(&store).unwrap();
            db.execute_batch(&format!("BEGIN IMMEDIATE; {change}; COMMIT")).unwrap();
            statekeep_sample::append(&store, "later", "numbat").unwrap();
        }
    });
    scene.root().with_progress(progress).reindex(&scene.store).err().map(|error| error.kind())
}

#[test]
fn a_schema_that_changes_at_any_stage_of_a_rebuild_is_left_as_its_owner_made_it() {
    let original = Scene::of(&Spec { messages: 40, ..Spec::new(Layout::External) });
    let changes = [
        DROP_WORD_INDEX.to_owned(),
        format!(
            "{DROP_WORD_INDEX}
             CREATE VIRTUAL TABLE messages_fts USING fts5(content, content=messages, content_rowid=id);
             CREATE TRIGGER messages_fts_insert AFTER INSERT ON messages
             BEGIN INSERT INTO messages_fts(rowid, content) VALUES (new.id, new.content); END;
             CREATE TRIGGER messages_fts_delete AFTER DELETE ON messages BEGIN SELECT 1; END;
             CREATE TRIGGER messages_fts_update AFTER UPDATE ON messages BEGIN SELECT 1; END"
        ),
        "DROP VIEW messages_fts_src; CREATE VIEW messages_fts_src AS
         SELECT id, substr(content, 1, 20) AS content, tool_name, tool_calls FROM messages".into(),
    ];
    for (number, change) in changes.into_iter().enumerate() {
        let expected = original.copy();
        expected.run(&change);
        for task in ["Reading messages", "Writing search indexes", "Putting the indexes in place"] {
            let scene = original.copy();
            assert_eq!(reindex_beside(&scene, task, 1, change.clone()), None, "{number} {task}");
            assert_eq!(schema(&scene), schema(&expected), "{number} {task}");
            assert_eq!(scene.verdict(Depth::Deep), Verdict::Ok, "{number} {task}");
            assert_eq!(scene.one::<u32>("SELECT count(*) FROM messages_fts_trigram('numbat')"), 1);
            if number > 0 {
                scene.assert_sound();
            }
        }
    }
}

#[test]
fn a_rebuild_gives_up_on_a_schema_that_keeps_changing_and_leaves_nothing() {
    let scene = Scene::of(&Spec { messages: 40, ..Spec::new(Layout::External) });
    let before = schema(&scene);
    let change = "CREATE TABLE passing(x); DROP TABLE passing".into();
    let error = reindex_beside(&scene, "Putting the indexes in place", u32::MAX, change);
    assert_eq!((error, schema(&scene)), (Some(ErrorKind::Busy), before));
    scene.assert_sound();
}
