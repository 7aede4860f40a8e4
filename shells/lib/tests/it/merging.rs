//! Properties of merge and restore, on real SQLite.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rusqlite::Connection;
use statekeep::{BackupOptions, Depth, Progress, Root, Verdict};
use statekeep_sample::{Layout, Message, Spec, history};

/// A session, which of three texts was said in it, and which of the two stores have the message.
type Said = (u8, u8, [bool; 2]);

/// A root whose store has one side's part of the conversations. Pairs of messages share a time, so
/// some are exact repeats.
fn side(dir: &Path, layout: Layout, said: &[Said], side: usize) -> (Root, PathBuf) {
    fs::create_dir(dir).unwrap();
    let store = dir.join("state.db");
    Spec { sessions: 1, messages: 2, ..Spec::new(layout) }.write(&store).unwrap();
    add(&store, said, side);
    (Root::open(dir).unwrap().with_user_home(dir), store)
}

fn add(store: &Path, said: &[Said], side: usize) {
    let db = Connection::open(store).unwrap();
    db.execute_batch("BEGIN").unwrap();
    let mut said: Vec<_> = said
        .iter()
        .zip(0_u32..)
        .map(|((session, text, sides), at)| (at / 2, text, session, sides))
        .collect();
    said.sort();
    for (time, text, session, _) in said.into_iter().filter(|(.., sides)| sides[side]) {
        db.execute("INSERT OR IGNORE INTO sessions(id, source, started_at, title) VALUES (?1, 'cli', 0, 'Title ' || ?1)", [session]).unwrap();
        // Only exact repeats share a time, since nothing could tell in which order others were said.
        let sql = "INSERT INTO messages(session_id, role, content, timestamp) VALUES (?, 'user', 'text ' || ?, ?)";
        db.execute(sql, (session, text, time * 3 + u32::from(*text))).unwrap();
    }
    db.execute_batch("COMMIT").unwrap();
}

fn tally(messages: &[Message]) -> BTreeMap<&Message, usize> {
    messages.iter().fold(BTreeMap::new(), |mut tally, message| {
        *tally.entry(message).or_default() += 1;
        tally
    })
}

fn layouts() -> impl Strategy<Value = [Layout; 2]> {
    any::<[bool; 2]>().prop_map(|inline| {
        inline.map(|inline| if inline { Layout::Inline } else { Layout::External })
    })
}

fn conversations() -> impl Strategy<Value = Vec<Said>> {
    prop::collection::vec((0..3_u8, 0..3_u8, any::<[bool; 2]>()), 0..24)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 16, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_merge_loses_nothing_is_idempotent_and_is_the_same_in_either_order(said in conversations(), layouts in layouts()) {
        let scratch = tempfile::tempdir().unwrap();
        let sides = [0, 1].map(|at| side(&scratch.path().join(at.to_string()), layouts[at], &said, at));
        let before = [0, 1].map(|at| history(&sides[at].1).unwrap());
        let sources = [0, 1].map(|at| scratch.path().join(format!("{at}.db")));
        (0..2).for_each(|at| _ = fs::copy(&sides[at].1, &sources[at]).unwrap());

        let mut merged = Vec::new();
        for ((root, store), source) in sides.iter().zip(sources.iter().rev()) {
            let home = root.active_home().unwrap();
            root.merge(&home, source, Default::default()).unwrap();
            let once = history(store).unwrap();
            for (message, times) in before.iter().flat_map(|side| tally(side)) {
                prop_assert!(tally(&once).get(message) >= Some(&times), "{:?} was lost", message);
            }
            prop_assert!(root.merge(&home, source, Default::default()).unwrap().added.is_empty());
            prop_assert_eq!(&history(store).unwrap(), &once);
            prop_assert_eq!(statekeep::check(store, Depth::Deep, &Progress::default()).unwrap().verdict, Verdict::Ok);
            merged.push(once);
        }
        prop_assert_eq!(&merged[0], &merged[1]);
    }

    #[test]
    fn restore_then_undo_is_the_identity(said in conversations(), [layout, _] in layouts(), memories in any::<[Option<u8>; 2]>()) {
        let scratch = tempfile::tempdir().unwrap();
        let (root, store) = side(&scratch.path().join("home"), layout, &said, 0);
        let (home, memory) = (root.active_home().unwrap(), root.dir().join("memories/MEMORY.md"));
        let remember = |byte: Option<u8>| {
            fs::create_dir_all(memory.parent().unwrap()).unwrap();
            let _ = fs::remove_file(&memory);
            byte.into_iter().for_each(|byte| fs::write(&memory, [byte]).unwrap());
        };
        let state = || (history(&store).unwrap(), fs::read(&memory).ok());
        remember(memories[0]);
        let (then, snapshot) = (state(), root.backup(&home, &BackupOptions::default()).unwrap());
        add(&store, &said, 1);
        remember(memories[1]);
        let now = state();

        let undo = root.restore(&home, &snapshot, |_| Ok(())).unwrap().set_aside;
        prop_assert_eq!(state().0, then.0);
        root.restore(&home, &root.snapshot(undo, &home, false).unwrap(), |_| Ok(())).unwrap();
        prop_assert_eq!(state(), now);
    }
}
