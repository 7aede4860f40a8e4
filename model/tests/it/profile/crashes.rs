//! A fault at every disk operation, then recovery.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use statekeep_core::profile::{Intent, Options, Outcome, Refusal};
use statekeep_model::disk::{Disk, Fault, Node};
use statekeep_model::profile::{Flaw, Process, layout};

use super::{create, delete, name, process, rename, sample_disk};

/// A fault, and whether the power fails after it.
const ACCIDENTS: [(Fault, bool); 6] = [
    (Fault::Killed, true),
    (Fault::Killed, false),
    (Fault::Io, true),
    (Fault::Io, false),
    (Fault::Sharing, false),
    (Fault::Full, false),
];
/// More than any one run performs.
const OPERATIONS: u32 = 70;

fn intents() -> [Intent; 6] {
    [
        create("new"),
        create("gone"),
        rename("bot", "new"),
        rename("bot", "gone"),
        delete("bot"),
        delete("gone"),
    ]
}

fn files(disk: &Disk) -> Vec<(&str, &Node)> {
    disk.tree("").collect()
}

fn undisturbed(intent: &Intent) -> Disk {
    let mut disk = sample_disk();
    disk.plan(Fault::Killed, OPERATIONS);
    assert_eq!(process(1, intent, None).run(&mut disk, &mut None), Some(Outcome::Done));
    disk.power_cut();
    disk
}

/// Runs `intent` into each accident in turn, then once more in peace.
fn recovers(
    intent: &Intent,
    flaw: Option<Flaw>,
    accidents: &[((Fault, bool), u32)],
    wanted: &Disk,
) -> bool {
    let mut disk = sample_disk();
    for &((fault, power_fails), after) in accidents {
        disk.plan(fault, after);
        let outcome = process(1, intent, flaw).run(&mut disk, &mut None);
        disk.calm();
        if power_fails {
            disk.power_cut();
        }
        let is_truthful = match outcome {
            Some(Outcome::Done) => files(&disk) == files(wanted),
            Some(Outcome::Failed(_)) if accidents.len() == 1 => {
                layout::live(&disk) == layout::live(&sample_disk())
            }
            _ => true,
        };
        if !is_truthful {
            return false;
        }
    }
    process(2, intent, flaw).run(&mut disk, &mut None);
    // What a rename or delete could not rewrite is left to the command that it names.
    for remainder in layout::unfinished(&disk) {
        process(3, &remainder, flaw).run(&mut disk, &mut None);
    }
    files(&disk) == files(wanted)
}

fn first_failure(intent: &Intent, flaw: Option<Flaw>) -> Option<((Fault, bool), u32)> {
    let wanted = undisturbed(intent);
    let mut accidents =
        ACCIDENTS.into_iter().flat_map(|it| (0..OPERATIONS).map(move |after| (it, after)));
    accidents.find(|accident| !recovers(intent, flaw, &[*accident], &wanted))
}

#[test]
fn crash_anywhere() {
    for intent in intents() {
        assert_eq!(first_failure(&intent, None), None, "{intent:?}");
    }
}

#[test]
fn twin_without_a_journal_cannot_finish() {
    for intent in [create("gone"), rename("bot", "new"), delete("bot")] {
        assert!(first_failure(&intent, Some(Flaw::NoJournal)).is_some(), "{intent:?}");
    }
}

#[test]
fn the_journal_alone_finishes_or_nothing_has_changed() {
    for (intent, after) in
        intents().iter().flat_map(|it| (0..OPERATIONS).map(move |after| (it, after)))
    {
        let mut disk = sample_disk();
        disk.plan(Fault::Killed, after);
        process(1, intent, None).run(&mut disk, &mut None);
        disk.power_cut();
        for recorded in layout::unfinished(&disk) {
            assert_eq!(process(2, &recorded, None).run(&mut disk, &mut None), Some(Outcome::Done));
        }
        let either = [undisturbed(intent), sample_disk()];
        assert!(either.iter().any(|it| files(it) == files(&disk)), "{intent:?} after {after}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(4),
        failure_persistence: None,
        ..ProptestConfig::with_cases(500)
    })]

    #[test]
    fn a_crash_during_recovery_is_survived_too(
        intent in prop::sample::select(intents().to_vec()),
        accidents in prop::collection::vec((prop::sample::select(&ACCIDENTS[..]), 0..35u32), 2..5),
    ) {
        prop_assert!(recovers(&intent, None, &accidents, &undisturbed(&intent)));
    }
}

#[test]
fn identity_follows_the_name() {
    let (disk, old, new) = (undisturbed(&rename("bot", "gone")), name("bot"), name("gone"));
    assert!(!format!("{:?}", files(&disk)).replace("bot\\n", "").contains("bot"));
    assert_eq!(layout::live(&disk), [new.clone(), name("other")]);
    assert_eq!(layout::previous_names(&disk, &new), [old]);
    assert_eq!(disk.store(&layout::store(&new)).unwrap().messages, [1].into());
    assert_eq!(disk.peek(layout::ACTIVE), Some(&Node::Text("gone".into())));
}

#[test]
fn a_delete_leaves_a_tombstone_and_the_history_in_the_root() {
    let disk = undisturbed(&delete("bot"));
    let left: Vec<_> =
        disk.tree("").map(|(path, _)| path).filter(|it| it.contains("bot")).collect();
    assert_eq!(left, ["profiles/.deleted/bot"]);
    let rows: Vec<_> = disk.store(layout::ROOT_STORE).unwrap().rows.keys().collect();
    assert_eq!(rows, ["route agent:other:chat:2", "session 1", "session 2"]);
}

#[test]
fn a_dry_run_changes_nothing() {
    for intent in intents().into_iter().chain([delete("gone").remainder()]) {
        let mut disk = sample_disk();
        let run = Process::new(1, &intent, Options { dry_run: true, strict: true });
        assert_eq!(run.run(&mut disk, &mut None), Some(Outcome::Planned));
        assert_eq!(disk, sample_disk());
    }
}

#[test]
fn finishing_a_delete_spares_a_new_profile_of_the_same_name() {
    let mut spared = 0;
    for after in 0..OPERATIONS {
        let mut disk = sample_disk();
        disk.plan(Fault::Killed, after);
        process(1, &delete("bot"), None).run(&mut disk, &mut None);
        disk.power_cut();
        if disk.peek("profiles/bot").is_some() || layout::unfinished(&disk).is_empty() {
            continue;
        }
        let blocked = process(2, &create("bot"), None).run(&mut disk, &mut None);
        assert_eq!(blocked, Some(Outcome::Refused(Refusal::Blocked)));
        // Hermes reads no journal.
        disk.remove(&layout::tombstone(&name("bot"))).unwrap();
        layout::plant_profile(&mut disk, &name("bot"), 9);
        assert_eq!(process(2, &delete("bot"), None).run(&mut disk, &mut None), Some(Outcome::Done));
        assert_eq!(disk.store("profiles/bot/state.db").unwrap().messages, [9].into());
        assert!(disk.store("state.db").unwrap().rows.contains_key("route agent:bot:chat:9"));
        spared += 1;
    }
    assert!(spared > 0);
}
