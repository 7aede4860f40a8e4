//! Properties of the pure parts of a merge and a prune.

#![expect(deprecated, reason = "`align` shares its order with `join`, and must keep working")]

use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use statekeep_core::restore::InsidePath;
use statekeep_core::restore::align::{Entry, Placement, Slot, align, place};
use statekeep_core::restore::retention::{Candidate, Retention};

/// A message that says `said` at `time`.
fn entry(id: i64, time: u8, said: u8) -> Entry {
    Entry {
        id,
        time: time.into(),
        content: u128::from(time) << 8 | u128::from(said),
        identity: None,
    }
}

/// Two parts of one conversation, in which the same thing is often said twice. Each side has ids
/// of its own, and the clock is not to be trusted.
fn two_parts() -> impl Strategy<Value = [Vec<Entry>; 2]> {
    prop::collection::vec((0..6_u8, 0..2_u8, any::<[bool; 2]>(), [1..4_i64, 1..4]), 0..14).prop_map(
        |whole| {
            [0, 1].map(|side| {
                let mut id = 0;
                let own = whole.iter().filter(|(_, _, sides, _)| sides[side]);
                own.map(|(time, said, _, gaps)| {
                    id += gaps[side];
                    entry(id, *time, *said)
                })
                .collect()
            })
        },
    )
}

fn contents(slots: &[Slot]) -> Vec<u128> {
    slots
        .iter()
        .map(|(Slot::Both(entry, _) | Slot::Ours(entry) | Slot::Theirs(entry))| entry.content)
        .collect()
}

fn keeps_every_repeat(
    join: impl Fn(&[Entry], &[Entry]) -> Vec<u128>,
    ours: &[Entry],
    theirs: &[Entry],
) -> bool {
    let count =
        |side: &[Entry], content| side.iter().filter(|entry| entry.content == content).count();
    let joined = join(ours, theirs);
    ours.iter().chain(theirs).all(|entry| {
        joined.iter().filter(|content| **content == entry.content).count()
            == count(ours, entry.content).max(count(theirs, entry.content))
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_join_loses_nothing_invents_nothing_and_keeps_our_order([ours, theirs] in two_parts()) {
        prop_assert!(keeps_every_repeat(|a, b| contents(&align(a, b)), &ours, &theirs));
        let slots = align(&ours, &theirs);
        let our_order = slots.iter().filter_map(|slot| if let Slot::Both(entry, _) | Slot::Ours(entry) = slot { Some(*entry) } else { None });
        prop_assert_eq!(our_order.collect::<Vec<_>>(), ours);
    }

    #[test]
    fn without_repeats_a_join_keeps_both_orders_and_is_the_same_either_way([mut ours, mut theirs] in two_parts()) {
        // Give the conversation one order that both sides agree on, whatever its times say.
        for side in [&mut ours, &mut theirs] {
            side.sort_by_key(|entry| entry.content.reverse_bits());
            side.dedup_by_key(|entry| entry.content);
        }
        let joined = contents(&align(&ours, &theirs));
        prop_assert_eq!(&joined, &contents(&align(&theirs, &ours)));
        let mut rest = joined.iter();
        prop_assert!(theirs.iter().all(|entry| rest.any(|content| *content == entry.content)));
    }

    #[test]
    fn placed_ids_rise_and_none_is_taken([ours, theirs] in two_parts(), elsewhere in prop::collection::btree_set(1..40_i64, 0..8)) {
        let slots = align(&ours, &theirs);
        let taken: BTreeSet<i64> = ours.iter().map(|entry| entry.id).chain(elsewhere).collect();
        let mut placements = place(&slots, &mut 100, |id| !taken.contains(&id)).unwrap().into_iter().peekable();
        let mut ids = Vec::new();
        for slot in &slots {
            let (Slot::Both(entry, _) | Slot::Ours(entry) | Slot::Theirs(entry)) = slot;
            let moved = placements.next_if(|placement| match *placement {
                Placement::Add { from, .. } => from == entry.id && matches!(slot, Slot::Theirs(_)),
                Placement::Renumber { from, .. } => from == entry.id && !matches!(slot, Slot::Theirs(_)),
            });
            let id = moved.map_or(entry.id, |(Placement::Add { to, .. } | Placement::Renumber { to, .. })| to);
            prop_assert!(if moved.is_some() { !taken.contains(&id) } else { !matches!(slot, Slot::Theirs(_)) }, "{:?}", slot);
            ids.push(id);
        }
        prop_assert!(placements.next().is_none() && ids.is_sorted_by(|a, b| a < b), "{:?}", ids);
    }
}

#[test]
fn twin_that_matches_by_set_drops_a_real_repeat() {
    let by_set = |a: &[Entry], b: &[Entry]| {
        Vec::from_iter(a.iter().chain(b).map(|entry| entry.content).collect::<BTreeSet<_>>())
    };
    assert!(!keeps_every_repeat(by_set, &[entry(1, 0, 0)], &[entry(1, 0, 0), entry(2, 0, 0)]));
}

#[test]
fn what_only_one_side_has_is_interleaved_by_time_and_an_edit_is_the_same_message() {
    let (ours, theirs) = ([entry(1, 1, 0), entry(2, 3, 0)], [entry(1, 2, 0), entry(2, 4, 0)]);
    assert_eq!(
        align(&ours, &theirs),
        [
            Slot::Ours(ours[0]),
            Slot::Theirs(theirs[0]),
            Slot::Ours(ours[1]),
            Slot::Theirs(theirs[1])
        ]
    );
    let [before, after] = [0, 1].map(|said| Entry { identity: Some(7), ..entry(1, 1, said) });
    assert_eq!(align(&[after], &[before]), [Slot::Both(after, before)]);
}

#[test]
fn a_message_goes_back_into_its_own_hole_and_nothing_is_renumbered() {
    let slots =
        [Slot::Ours(entry(1, 0, 0)), Slot::Theirs(entry(2, 1, 0)), Slot::Ours(entry(3, 2, 0))];
    assert_eq!(place(&slots, &mut 3, |_| true), Some(vec![Placement::Add { from: 2, to: 2 }]));
    assert_eq!(
        place(&slots, &mut 3, |_| false),
        Some(vec![Placement::Add { from: 2, to: 4 }, Placement::Renumber { from: 3, to: 5 }])
    );
    assert_eq!(place(&slots, &mut { i64::MAX }, |_| false), None);
    let same_id =
        [Slot::Ours(entry(1, 0, 0)), Slot::Theirs(entry(1, 1, 0)), Slot::Theirs(entry(9, 1, 1))];
    assert_eq!(
        place(&same_id[..2], &mut 9, |_| true),
        Some(vec![Placement::Add { from: 1, to: 10 }])
    );
    assert_eq!(
        place(&[same_id[1], same_id[0]], &mut 9, |_| true).unwrap()[0],
        Placement::Add { from: 1, to: 10 }
    );
}

#[test]
fn a_prune_keeps_by_count_by_age_what_is_needed_and_the_last_good_ones() {
    let old = Candidate { age: 10, good: false, has_rows: true, needed: false };
    let (good, empty) =
        (Candidate { good: true, ..old }, Candidate { good: true, has_rows: false, ..old });
    let all = [
        old,
        old,
        Candidate { age: 9, ..old },
        Candidate { needed: true, ..old },
        empty,
        empty,
        good,
        good,
    ];
    #[expect(deprecated, reason = "it is released")]
    let expendable = Retention { count: 1, seconds: 10 }.expendable(&all);
    assert_eq!(expendable, [1, 5, 7]);
}

#[test]
fn only_plain_relative_paths_are_inside() {
    let parse = |text: &str| InsidePath::try_from(text.to_owned());
    for text in
        ["", "/a", "a/", "a//b", "..", "a/../b", "./a", ".. ", "a\\b", "C:a", "a/C:b", "a\0"]
    {
        assert!(parse(text).is_err(), "{text:?}");
    }
    for text in [".env", "cron/jobs.json", "memories/12:30 é.md"] {
        assert_eq!([parse(text).unwrap().as_str(), &parse(text).unwrap().to_string()], [text; 2]);
    }
}
