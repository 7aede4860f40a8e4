//! What prune may remove, against a reference that knows only what each copy holds.

use std::collections::{BTreeSet, HashSet};

use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};
use statekeep_core::restore::loss::{Entries, is_large};
use statekeep_core::restore::prune::{
    Effect, Fate, File, History, Holdings, Later, Listed, Prune, Reason, Reply, spare_set_aside,
};
use statekeep_core::restore::retention::{Retention, Shortfall};
use statekeep_core::{Machine, Step, World, run};

/// A snapshot or the home.
#[derive(Clone, Debug)]
struct Held {
    messages: BTreeSet<u8>,
    /// The keys of a settings file, and the rows of a board.
    keys: BTreeSet<u8>,
    board: Option<u64>,
    /// Whether proving it finds its store, and its board, damaged.
    rot: [bool; 2],
    pinned: bool,
}

fn copies() -> impl Strategy<Value = Vec<Held>> {
    let most_of = |all: u8| {
        let gaps =
            prop_oneof![3 => Just(BTreeSet::new()), 1 => prop::collection::btree_set(0..all, 0..6)];
        gaps.prop_map(move |gaps| (0..all).filter(|it| !gaps.contains(it)).collect())
    };
    let rarely = || prop::bool::weighted(0.15);
    let parts = (
        most_of(12),
        most_of(6),
        prop::option::weighted(0.8, 7..11_u64),
        [rarely(), rarely()],
        rarely(),
    );
    let copy = parts.prop_map(|(messages, keys, board, rot, pinned)| Held {
        messages,
        keys,
        board,
        rot,
        pinned,
    });
    prop::collection::vec(copy, 1..8)
}

/// The home comes first, and then the snapshots from the newest.
struct Disk<'a> {
    copies: &'a [Held],
    asked: HashSet<Effect>,
    /// The twin takes every manifest at its word.
    proves: bool,
}

impl Disk<'_> {
    fn copy(&self, later: Later) -> &Held {
        &self.copies[if let Later::Snapshot(at) = later { at + 1 } else { 0 }]
    }
}

fn holdings(copy: &Held, rot: [bool; 2]) -> Reply {
    let (mut holdings, mut history) = (Holdings::default(), History::default());
    (history.messages, history.has_rows) = (copy.messages.len() as u64, true);
    holdings.history = (!rot[0]).then_some(history);
    let mut settings = File::default();
    settings.entries = Some(copy.keys.iter().map(|key| (key.to_string(), 1)).collect());
    holdings.files.insert(".env".into(), settings);
    if let Some(rows) = copy.board {
        let mut board = File::default();
        board.is_database = true;
        board.entries = (!rot[1]).then(|| Entries::from_iter([("tasks".into(), rows)]));
        holdings.files.insert("kanban.db".into(), board);
    }
    Reply::Holds(holdings)
}

impl World<Prune> for Disk<'_> {
    fn perform(&mut self, effect: Effect) -> Reply {
        assert!(self.asked.insert(effect), "asked twice: {effect:?}");
        match effect {
            Effect::Survey(later) => holdings(self.copy(later), [false; 2]),
            Effect::Prove(at) => {
                let copy = self.copy(Later::Snapshot(at));
                holdings(copy, copy.rot.map(|rot| rot && self.proves))
            }
            Effect::CountLacking(at, later) => {
                let own = &self.copy(Later::Snapshot(at)).messages;
                Reply::Lacks(own.difference(&self.copy(later).messages).count() as u64)
            }
            Effect::Weigh(_) => Reply::Weighed(Shortfall::Nothing),
        }
    }
}

fn fates(copies: &[Held], keep: usize, proves: bool) -> Vec<Fate> {
    let list = |copy: &Held| {
        let mut listed = Listed::default();
        listed.pinned = copy.pinned;
        listed
    };
    let listed = copies[1..].iter().map(list).collect();
    let machine = Prune::new(Retention { count: keep, seconds: 0 }, listed);
    run(machine, &mut Disk { copies, asked: HashSet::new(), proves })
}

fn the_last_copy_stays(proves: bool) -> Result<(), String> {
    let config = ProptestConfig {
        cases: 2_000,
        rng_seed: RngSeed::Fixed(5),
        failure_persistence: None,
        ..ProptestConfig::default()
    };
    let result = TestRunner::new(config).run(&(copies(), 0..3_usize), |(copies, keep)| {
        let (home, judged) = (&copies[0], copies[1..].iter().zip(fates(&copies, keep, proves)));
        let mut newer: Vec<&Held> = Vec::new();
        for (at, (copy, fate)) in judged.enumerate() {
            if fate != Fate::Goes {
                newer.push(copy);
                continue;
            }
            prop_assert!(at >= keep && !copy.pinned);
            let mostly_in = |own: &BTreeSet<u8>, other: &BTreeSet<u8>| {
                own.difference(other).count() * 5 < own.len()
            };
            let good = || newer.iter().filter(|it| !it.rot[0]).copied();
            prop_assert!(copy.rot[0] || good().next().is_some());
            prop_assert!(
                copy.rot[0]
                    || good().chain([home]).any(|it| mostly_in(&copy.messages, &it.messages))
            );
            prop_assert!(newer.iter().chain([&home]).any(|it| mostly_in(&copy.keys, &it.keys)));
            if let (Some(rows), false) = (copy.board, copy.rot[1]) {
                let will_do =
                    |it: &&Held| !it.rot[1] && it.board.is_some_and(|left| left * 5 > rows * 4);
                prop_assert!(newer.iter().any(|it| !it.rot[1] && it.board.is_some()));
                prop_assert!(
                    newer.iter().any(will_do) || home.board.is_some_and(|left| left * 5 > rows * 4)
                );
            }
        }
        Ok(())
    });
    result.map_err(|failure| failure.to_string())
}

#[test]
fn whatever_goes_has_most_of_each_part_in_a_good_copy_that_stays() {
    the_last_copy_stays(true).unwrap();
}

#[test]
fn twin_that_trusts_manifests_removes_a_last_good_copy() {
    the_last_copy_stays(false).unwrap_err();
}

#[test]
fn snapshots_of_a_home_that_only_grows_do_go() {
    let copy = |size: u8| Held {
        messages: (0..size).collect(),
        keys: (0..size).collect(),
        board: Some(size.into()),
        rot: [false; 2],
        pinned: false,
    };
    let copies = [9, 8, 5, 5, 1].map(copy);
    assert_eq!(fates(&copies, 2, true), [Fate::Wanted, Fate::Wanted, Fate::Goes, Fate::Goes]);
    let last = Fate::Spared(Reason::LastGoodCopy { file: "state.db".into() });
    assert_eq!(fates(&copies, 0, true), [last, Fate::Goes, Fate::Goes, Fate::Goes]);
}

/// The fate of the older of two snapshots, of which the rules keep only the newer.
fn older_fate(older: Listed, world: impl Fn(Effect) -> Reply) -> Fate {
    let mut machine =
        Prune::new(Retention { count: 1, seconds: 0 }, vec![Listed::default(), older]);
    loop {
        match machine.step() {
            Step::Do(effect) => machine.resume(world(effect)),
            Step::Finish(fates) => return fates[1].clone(),
        }
    }
}

fn store_of(messages: u64) -> Reply {
    let (mut holdings, mut history) = (Holdings::default(), History::default());
    (history.messages, history.has_rows) = (messages, messages > 0);
    holdings.history = Some(history);
    Reply::Holds(holdings)
}

#[test]
fn a_snapshot_with_messages_of_a_standing_loss_stays() {
    let mut older = Listed::default();
    older.lost_messages = 3;
    assert_eq!(
        older_fate(older, |_| Reply::Failed),
        Fate::Spared(Reason::LostMessages { messages: 3 })
    );
}

#[test]
fn a_snapshot_of_an_emptied_store_stands_only_for_another_such() {
    let last = Fate::Spared(Reason::LastGoodCopy { file: "state.db".into() });
    for (messages, fate) in [(9, last), (0, Fate::Goes)] {
        let world = |effect| match effect {
            Effect::Prove(0) => store_of(0),
            Effect::CountLacking(..) => Reply::Lacks(messages),
            _ => store_of(messages),
        };
        assert_eq!(older_fate(Listed::default(), world), fate);
    }
}

#[test]
fn one_missing_message_keeps_a_snapshot_only_if_a_rollback_may_have_taken_it() {
    for (shortfall, fate) in [
        (Shortfall::Nothing, Fate::Goes),
        (Shortfall::Lost(1), Fate::Spared(Reason::RolledBack { messages: 1 })),
        (Shortfall::Unknown, Fate::Spared(Reason::Unreadable)),
    ] {
        let world = |effect| match effect {
            Effect::CountLacking(..) => Reply::Lacks(1),
            Effect::Weigh(_) => Reply::Weighed(shortfall),
            _ => store_of(100),
        };
        assert_eq!(older_fate(Listed::default(), world), fate);
    }
}

#[test]
fn a_plain_file_that_no_newer_snapshot_has_whole_is_compared_with_the_home() {
    let world = |effect| {
        let (mut holdings, mut file) = (Holdings::default(), File::default());
        file.entries =
            (effect != Effect::Prove(0)).then(|| Entries::from_iter([("KEY".into(), 1)]));
        holdings.files.insert(".env".into(), file);
        Reply::Holds(holdings)
    };
    assert_eq!(older_fate(Listed::default(), world), Fate::Goes);
}

#[test]
fn a_large_loss_is_a_fifth() {
    assert_eq!(
        [(0, 0), (1, 6), (1, 5), (5, 5)].map(|(gone, had)| is_large(gone, had)),
        [false, false, true, true]
    );
    assert_eq!(spare_set_aside(false, 1, 6), None);
    assert_eq!(spare_set_aside(false, 2, 6), Some(Reason::LostMessages { messages: 2 }));
    assert_eq!(spare_set_aside(true, 0, 6), Some(Reason::Needed));
}

#[test]
fn a_remembered_rollback_ends_only_with_its_messages_back() {
    let stakes = [Some(0), Some(2), None].map(Shortfall::of_remembered);
    assert_eq!(stakes, [Shortfall::Nothing, Shortfall::Lost(2), Shortfall::Unknown]);
}
