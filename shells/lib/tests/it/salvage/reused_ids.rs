//! Repairs of a store whose newest snapshot has other messages under the same ids, as after a
//! restore. `STATEKEEP_SEEDS=5000` runs more cases.

use fastrand::Rng;
use statekeep_sample::{Layout, Spec};

use super::{Rows, Scene};

const MARK: &str = "\n\n[statekeep: the rest of this message was lost]";

fn add(scene: &Scene, rows: impl IntoIterator<Item = (&'static str, String, f64)>) {
    let db = scene.db();
    db.execute_batch("PRAGMA synchronous = OFF").unwrap();
    for row in rows {
        let insert = "INSERT INTO messages(session_id, role, content, timestamp)
                      SELECT min(id), ?, ?, ? FROM sessions";
        db.execute(insert, row).unwrap();
    }
}

/// Adds `discarded`, takes a snapshot, and takes the store back to where it was.
fn rolled_back(discarded: impl FnOnce(&Scene)) -> Scene {
    let scene = Scene::of(&Spec { messages: 12, sessions: 2, ..Spec::new(Layout::External) });
    scene.run("CREATE INDEX idx_messages_session_id ON messages(session_id, id)");
    let before = std::fs::read(&scene.store).unwrap();
    discarded(&scene);
    scene.back_up();
    std::fs::write(&scene.store, before).unwrap();
    scene
}

fn pages_of(scene: &Scene, trees: &str) -> Vec<u64> {
    let db = scene.db();
    let mut query = db.prepare("SELECT pageno FROM dbstat WHERE name GLOB ?").unwrap();
    let pages = query.query_map([trees], |row| row.get::<_, u32>(0)).unwrap();
    pages.map(|page| page.unwrap().into()).collect()
}

fn content(scene: &Scene, id: i64) -> Vec<u8> {
    scene.one(&format!("SELECT CAST(content AS BLOB) FROM messages WHERE id = {id}"))
}

/// The ids of rows that are neither as they were nor the marked start of what they were.
fn strangers(before: &Scene, after: &Scene) -> Vec<i64> {
    let (was, is): (Rows, Rows) = (before.rows("messages"), after.rows("messages"));
    let is_own_start = |id: i64| {
        let kept = content(after, id);
        let start = kept.strip_suffix(MARK.as_bytes());
        was.contains_key(&id) && start.is_some_and(|start| content(before, id).starts_with(start))
    };
    let changed = is.iter().filter(|(id, row)| was.get(id) != Some(row));
    changed.map(|(id, _)| *id).filter(|id| !is_own_start(*id)).collect()
}

/// Messages that have much in common with those of another round: often all but the end.
fn chat(rng: &mut Rng, round: u8) -> Vec<(&'static str, String, f64)> {
    let message = |number: u32| {
        let opening = "word ".repeat([20, 150, 2500][rng.usize(..3)]);
        let more = "more ".repeat([0, 0, 2000][rng.usize(..3)]);
        let time = f64::from(round) * 1e3 + f64::from(number) + 0.5;
        (["user", "assistant"][rng.usize(..2)], format!("{opening}round{round} {more}"), time)
    };
    (0..16).map(message).collect()
}

#[test]
fn no_repair_puts_another_messages_text_under_an_id() {
    let seeds = std::env::var("STATEKEEP_SEEDS").map_or(16, |seeds| seeds.parse().unwrap());
    let (mut added, mut completed) = (0, 0);
    for seed in 0..seeds {
        let rng = &mut Rng::with_seed(seed);
        let scene = rolled_back(|scene| add(scene, chat(rng, 1)));
        add(&scene, chat(rng, 2));
        let (original, mut hit) = (scene.copy(), Vec::new());
        // Zeros in place of the last page of a chain are a change of value, which no check sees.
        let seen = |pages: Vec<u64>| pages[..(pages.len() - 1).max(1)].to_vec();
        let on = Vec::from_iter(scene.pages_of_messages().into_values().flat_map(seen));
        hit.extend(scene.pages_of_messages()[&3].get(2).filter(|_| rng.u8(..4) == 0));
        hit.extend((0..rng.usize(1..=4)).map(|_| on[rng.usize(..on.len())]));
        // One index is left, so that something can always tell.
        for trees in ["idx_messages_session_id", "messages_fts_docsize"] {
            hit.extend(pages_of(&scene, trees).into_iter().filter(|_| rng.u8(..3) == 0));
        }
        scene.zap(&hit);

        let repaired = scene.repair();
        assert_eq!(strangers(&original, &scene), [0; 0], "seed {seed}");
        let is_whole = scene.rows("messages") == original.rows("messages");
        assert!(is_whole || repaired.rows_lost, "seed {seed}: a loss in silence");
        let salvaged = repaired.salvage.unwrap();
        let messages = salvaged.table("messages").unwrap();
        added += messages.from_snapshot;
        completed += messages.completed;
    }
    assert!(added > 0 && completed > 0, "the rows from before the restore come back");
}

fn short_messages(text: &str, time: f64) -> Vec<(&'static str, String, f64)> {
    (0..40).map(|n| ("user", format!("{text} ").repeat(60), time + f64::from(n))).collect()
}

#[test]
fn with_every_index_lost_the_neighbours_show_that_ids_were_given_out_again() {
    let scene = rolled_back(|scene| add(scene, short_messages("discarded", 1e3)));
    add(&scene, short_messages("real", 2e3));
    let original = scene.copy();
    let mut hit = [pages_of(&scene, "idx_messages*"), pages_of(&scene, "*_docsize")].concat();
    hit.push(scene.pages_of_messages()[&35][0]);
    scene.zap(&hit);
    assert!(scene.repair().rows_lost);
    assert_eq!(strangers(&original, &scene), [0; 0]);
}

#[test]
fn a_last_row_that_nothing_vouches_for_is_refused_or_counts_as_a_possible_loss() {
    for (lost_trees, returns) in [("idx_messages*", false), ("*messages_[sf]*", true)] {
        let scene = rolled_back(|scene| add(scene, [("user", "gone ".repeat(790), 1.5)]));
        add(&scene, [("user", "is ".repeat(1320), 2.5)]);
        let (id, pages) = scene.pages_of_messages().pop_last().unwrap();
        scene.zap(&[pages, pages_of(&scene, lost_trees)].concat());
        assert!(scene.repair().rows_lost, "{lost_trees}");
        assert_eq!(scene.rows("messages").contains_key(&id), returns, "{lost_trees}");
    }
}

#[test]
fn a_message_that_was_edited_since_the_snapshot_does_not_get_its_old_end() {
    let scene = Scene::small(Layout::External);
    scene.back_up();
    scene.run("UPDATE messages SET content = 'X' || substr(content, 2) WHERE id = 3");
    let original = scene.copy();
    scene.zap(&[scene.pages_of_messages()[&3][2]]);
    assert_eq!(scene.repair().salvage.unwrap().partial_messages, [3]);
    assert_eq!(strangers(&original, &scene), [0; 0]);
}
