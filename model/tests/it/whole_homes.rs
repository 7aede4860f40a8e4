//! Random histories of whole homes, and every order of two commands.

use std::collections::{BTreeMap, BTreeSet};
use std::thread;

use statekeep_core::health::Damage;
use statekeep_model::home::{
    Accident, Coverage, Event, Guarantee, Order, Scene, Twin, exhaust, simulate,
};
use statekeep_model::{profile, stores};

fn variable(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|value| value.parse().unwrap())
}

/// A dry run is not simulated, and a staged copy is unsound only by a rare coincidence. No simulated
/// damage defeats a salvage, and no simulated home goes without our lock.
const OUT_OF_REACH: [&str; 4] =
    ["Replace ends Unsound", "Profile ends Planned", "AddNewer GiveUp", "Recovery ClearRestore"];

/// Every effect and outcome of the machines that run here, named as the counts name them.
fn states_in_the_diagrams() -> Vec<String> {
    const PROFILES: [&str; 3] = ["Create", "Retire", "Identity"];
    const STORES: [&str; 10] = [
        "Repair",
        "Replace",
        "Snapshot",
        "Guard",
        "GoBack",
        "AddNewer",
        "Restore",
        "InstallFiles",
        "Merge",
        "Recovery",
    ];
    let (mut machine, mut states) = ("", Vec::new());
    for line in include_str!("../../../docs/diagrams.md").lines() {
        machine = line.strip_prefix("## ").unwrap_or(machine);
        let Some((_, target)) = line.split_once(" --> ") else { continue };
        let mut words = target.split([':', '_']);
        states.extend(match (words.next().unwrap(), words.next()) {
            _ if !PROFILES.contains(&machine) && !STORES.contains(&machine) => None,
            ("ends", Some(end)) if PROFILES.contains(&machine) => {
                Some(format!("Profile ends {end}"))
            }
            ("ends", Some(end)) => Some(format!("{machine} ends {end}")),
            (effect, _) => Some(format!("{machine} {effect}")),
        });
    }
    assert!(states.len() > 100);
    states
}

#[test]
fn whole_homes_keep_every_guarantee() {
    if let Some(seed) = variable("STATEKEEP_SEED") {
        return simulate([seed], None).map_or_else(|failure| panic!("{failure}"), drop);
    }
    let histories = variable("STATEKEEP_HISTORIES").unwrap_or(6_000);
    let threads = thread::available_parallelism().map_or(1, |cores| cores.get());
    let share = |first| {
        let seeds = (first as u64..histories).step_by(threads);
        simulate(seeds, None).unwrap_or_else(|failure| panic!("{failure}")).counts()
    };
    let mut counts = BTreeMap::<String, u64>::new();
    thread::scope(|scope| {
        let shares = Vec::from_iter((0..threads).map(|first| scope.spawn(move || share(first))));
        for (name, count) in shares.into_iter().flat_map(|share| share.join().unwrap()) {
            *counts.entry(name).or_default() += count;
        }
    });
    println!("{histories} histories reached:");
    counts.iter().for_each(|(name, count)| println!("{count:>12}  {name}"));

    let mut wanted: BTreeSet<String> = ["PowerCut", "Lock", "ClockJump"].map(String::from).into();
    wanted.extend(["Sharing", "Full", "Io", "Killed"].map(|fault| format!("Fault({fault})")));
    wanted.extend(Damage::ALL.map(|damage| format!("Accident(Damage({damage:?}))")));
    wanted.extend(
        [
            "Zeroed",
            "Emptied",
            "Removed",
            "HotJournal",
            "RolledBack",
            "SnapshotRots",
            "Pruned",
            "Torn",
            "MassDelete",
        ]
        .map(|kind| format!("Accident({kind})")),
    );
    wanted.extend(states_in_the_diagrams());
    wanted.retain(|name| !counts.contains_key(name) && !OUT_OF_REACH.contains(&name.as_str()));
    assert!(wanted.is_empty(), "never reached: {wanted:?}");
}

/// Each twin must be caught, for the right reason, in a trace that a person can read.
macro_rules! twins {
    ($($test:ident: $twin:expr => $guarantee:ident,)*) => {$(
        #[test]
        fn $test() {
            let failure = simulate(0..100_000, Some(($twin, Guarantee::$guarantee))).expect_err("it was not caught");
            println!("{failure}");
            assert!(failure.trace.len() <= 9, "{failure}");
        }
    )*};
}

twins! {
    twin_that_takes_busy_for_corrupt: Twin::Stores(stores::Flaw::BusyIsCorrupt) => BusyIsNotCorrupt,
    twin_that_reads_a_broken_store_as_absent: Twin::Stores(stores::Flaw::BrokenIsAbsent) => FailClosed,
    twin_that_takes_a_cut_store_for_new: Twin::Stores(stores::Flaw::CutIsNew) => TruthfulOutcome,
    twin_that_restores_any_snapshot: Twin::Stores(stores::Flaw::AnySnapshot) => NoStaleRestore,
    twin_that_misses_a_rollback_without_its_snapshot: Twin::Stores(stores::Flaw::ForgetsTheSequence) => TruthfulOutcome,
    twin_that_goes_back_without_a_salvage: Twin::Stores(stores::Flaw::SkipsTheSalvage) => LeastHarmFirst,
    twin_that_forgets_newer_messages: Twin::Stores(stores::Flaw::ForgetsTheDebt) => CrashAnywhere,
    twin_that_restores_over_a_newer_file: Twin::Stores(stores::Flaw::OverwritesFiles) => NothingIsOverwritten,
    twin_that_lowers_the_epoch: Twin::Stores(stores::Flaw::LowersTheEpoch) => HermesCarriesOn,
    twin_that_prunes_by_number_alone: Twin::Stores(stores::Flaw::PrunesByNumber) => TheLastCopyStays,
    twin_that_restores_over_derived_damage: Twin::Stores(stores::Flaw::AllDamageIsGrave) => LeastHarmFirst,
    twin_that_quarantines_a_store_being_created: Twin::Stores(stores::Flaw::IgnoresHolders) => NewIsNotEmpty,
    twin_that_keeps_nothing: Twin::Stores(stores::Flaw::KeepsNothing) => NothingIsOverwritten,
    twin_that_installs_over_new_writes: Twin::Stores(stores::Flaw::IgnoresWrites) => NothingIsOverwritten,
    twin_that_leaves_the_wal: Twin::Stores(stores::Flaw::LeavesTheWal) => NoStaleRestore,
    twin_that_writes_to_a_broken_store: Twin::Stores(stores::Flaw::WritesToDamage) => FailClosed,
    twin_that_rekeys_behind_the_gateway: Twin::Profiles(profile::Flaw::BehindTheGateway) => IdentityFollowsTheName,
    twin_that_renames_without_a_journal: Twin::Profiles(profile::Flaw::NoJournal) => CrashAnywhere,
    twin_whose_late_writes_make_every_folder: Twin::UnguardedWrites => DeadStaysDead,
}

/// A guard has begun on `bot`, which has a newer message and has then met `accident`.
fn setup(accident: Option<Accident>, first: Order, second: Order) -> Vec<Event> {
    let begun =
        [Event::Start(0, Order::GuardBegin, "bot"), Event::Run(0, u8::MAX), Event::Append("bot")];
    let accidents = accident.map(|accident| Event::Accident(accident, "bot"));
    begun
        .into_iter()
        .chain(accidents)
        .chain([Event::Start(0, first, "bot"), Event::Start(1, second, "bot")])
        .collect()
}

#[test]
fn every_order_of_two_commands_with_one_crash_keeps_every_guarantee() {
    use Order::*;
    let orders = [
        GuardFinish,
        Restore(1),
        RenameTo("spare"),
        Delete,
        Repair,
        Merge(1),
        Backup,
        Prune,
        Check,
    ];
    let accidents =
        [Some(Accident::Emptied), Some(Accident::Torn), Some(Accident::RolledBack), None];
    // The long run tries all of them.
    let (orders, accidents) = if variable("STATEKEEP_HISTORIES").is_some() {
        (&orders[..], &accidents[..])
    } else {
        (&orders[..4], &accidents[..1])
    };
    let (mut pairs, mut states) = (0, 0);
    for (at, first) in orders.iter().enumerate() {
        for (second, accident) in orders[at..]
            .iter()
            .flat_map(|second| accidents.iter().map(move |accident| (second, accident)))
        {
            states += exhaust(&setup(*accident, *first, *second), None)
                .unwrap_or_else(|failure| panic!("{failure}"));
            pairs += 1;
        }
    }
    println!("{pairs} scenes of two commands, {states} states");
}

#[test]
fn twin_without_a_journal_is_caught_by_the_exhaustive_search() {
    let scene = setup(None, Order::RenameTo("spare"), Order::Check);
    let failure = exhaust(&scene, Some(Twin::Profiles(profile::Flaw::NoJournal))).unwrap_err();
    assert_eq!(failure.violation.0, Guarantee::CrashAnywhere, "{failure}");
}

#[test]
fn twin_that_repairs_without_looking_for_new_writes_loses_one() {
    let copied = [
        Event::Accident(Accident::Damage(Damage::Index), "bot"),
        Event::Start(0, Order::Repair, "bot"),
        Event::Run(0, 10),
        Event::Append("bot"),
    ];
    assert!(exhaust(&copied, None).is_ok());
    let failure = exhaust(&copied, Some(Twin::Stores(stores::Flaw::IgnoresWrites))).unwrap_err();
    assert_eq!(failure.violation.0, Guarantee::NoSilentLoss, "{failure}");
}

#[test]
fn a_hot_journal_does_not_block_an_unfinished_replacement() {
    let begun = setup(Some(Accident::Damage(Damage::Header)), Order::GuardFinish, Order::Check);
    for effects in 0..60 {
        let (mut scene, coverage) = (Scene::new(None), &mut Coverage::default());
        let killed = [Event::PowerCut(0, effects), Event::Accident(Accident::HotJournal, "bot")];
        begun.iter().chain(&killed).try_for_each(|event| scene.play(*event, coverage)).unwrap();
        scene.settle(coverage).unwrap();
    }
}
