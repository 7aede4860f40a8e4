//! One guarantee at a time, on the machine that holds it, with the twin that lacks it.

use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};
use statekeep_core::health::Damage;
use statekeep_core::restore::guard::Outcome;
use statekeep_model::disk::Fault;
use statekeep_model::home::{Accident, Coverage, Event, Guarantee, Order, Scene, Twin};
use statekeep_model::stores::{Ended, Flaw};

const BOT: &str = "bot";
const TO_THE_END: Event = Event::Run(0, u8::MAX);
/// A guard has begun, and two messages have come since.
const BEGUN: [Event; 4] =
    [Event::Start(0, Order::GuardBegin, BOT), TO_THE_END, Event::Append(BOT), Event::Append(BOT)];

const BACKUP: Event = Event::Start(0, Order::Backup, BOT);
const MASS_DELETE: [Event; 7] = [
    Event::Start(0, Order::GuardFinish, BOT),
    TO_THE_END,
    Event::Accident(Accident::MassDelete, BOT),
    Event::Append(BOT),
    Event::Edit(BOT),
    BACKUP,
    TO_THE_END,
];
/// A backup sees that a rollback took one message. Its id is then given out again and deleted.
const HIDDEN_ROLLBACK: [Event; 7] = [
    BACKUP,
    TO_THE_END,
    Event::Accident(Accident::RolledBack, BOT),
    BACKUP,
    TO_THE_END,
    Event::Append(BOT),
    Event::Accident(Accident::Pruned, BOT),
];

fn runner() -> TestRunner {
    TestRunner::new(ProptestConfig {
        cases: 400,
        rng_seed: RngSeed::Fixed(2),
        failure_persistence: None,
        ..ProptestConfig::default()
    })
}

fn mishaps() -> impl Strategy<Value = Event> {
    let faults = prop::sample::select(&[Fault::Sharing, Fault::Full, Fault::Io, Fault::Killed][..]);
    prop_oneof![
        1 => Just(TO_THE_END),
        3 => (0..40_u8).prop_map(|after| Event::RunInto(0, Fault::Sharing, after)),
        1 =>        (faults, prop_oneof![0..6_u8, 0..80_u8])
            .prop_map(|(fault, after)| Event::RunInto(0, fault, after)),
        1 => (0..80_u8).prop_map(|after| Event::PowerCut(0, after)),
    ]
}

fn losses() -> impl Strategy<Value = Accident> {
    prop::sample::select(
        &[Accident::Zeroed, Accident::Emptied, Accident::Removed, Accident::Torn][..],
    )
}

/// Structural damage after which a salvage can keep every row.
fn mendable() -> impl Strategy<Value = Accident> {
    prop::sample::select(&[Damage::Tables, Damage::Header][..]).prop_map(Accident::Damage)
}

fn derived() -> impl Strategy<Value = Accident> {
    prop::sample::select(&[Damage::SearchIndex, Damage::Index, Damage::Schema][..])
        .prop_map(Accident::Damage)
}

/// `order` runs into a mishap, after `accident` and `then`.
fn story(
    accident: impl Strategy<Value = Option<Accident>>,
    then: &'static [Event],
    order: Order,
) -> impl Strategy<Value = Vec<Event>> {
    (accident, mishaps()).prop_map(move |(accident, mishap)| {
        let accidents = Vec::from_iter(accident.map(|accident| Event::Accident(accident, BOT)));
        [&BEGUN[..], &accidents, then, &[Event::Start(0, order, BOT), mishap]].concat()
    })
}

fn holds(
    stories: &impl Strategy<Value = Vec<Event>>,
    flaw: Option<Flaw>,
    guarantee: Guarantee,
) -> Result<(), String> {
    let start = Scene::new(flaw.map(Twin::Stores));
    let result = runner().run(stories, |events| {
        let (mut scene, coverage) = (start.clone(), &mut Coverage::default());
        let played = events
            .iter()
            .try_for_each(|event| scene.play(*event, coverage))
            .and_then(|()| scene.settle(coverage));
        // The product must keep them all; a twin is asked only about the one that it lacks.
        prop_assert!(
            !played.is_err_and(|broken| flaw.is_none() || broken.0 == guarantee),
            "{:?}",
            played
        );
        Ok(())
    });
    result.map_err(|failure| failure.to_string())
}

macro_rules! properties {
    ($($name:ident: $guarantee:ident without $flaw:ident in $stories:expr,)*) => {$(
        #[test]
        fn $name() {
            holds(&$stories, None, Guarantee::$guarantee).unwrap();
            holds(&$stories, Some(Flaw::$flaw), Guarantee::$guarantee).expect_err("the twin was not caught");
        }
    )*};
}

properties! {
    busy_is_not_corrupt: BusyIsNotCorrupt without BusyIsCorrupt in story(Just(None), &[], Order::GuardFinish),
    nothing_is_overwritten: NothingIsOverwritten without KeepsNothing in story(losses().prop_map(Some), &[], Order::Restore(0)),
    least_harm_first: LeastHarmFirst without AllDamageIsGrave in story(derived().prop_map(Some), &[], Order::GuardFinish),
    no_stale_restore: NoStaleRestore without AnySnapshot in story(losses().prop_map(Some), &[], Order::GuardFinish),
    fail_closed: FailClosed without WritesToDamage in story(losses().prop_map(Some), &[], Order::Merge(0)),
    new_is_not_empty: NewIsNotEmpty without IgnoresHolders in story(losses().prop_map(Some), &[Event::ChatOpens(BOT)], Order::Repair),
    a_salvage_comes_before_the_snapshot: LeastHarmFirst without SkipsTheSalvage in story(mendable().prop_map(Some), &[], Order::GuardFinish),
    newer_messages_stay_owed: CrashAnywhere without ForgetsTheDebt in story(Just(Some(Accident::Torn)), &[], Order::GuardFinish),
    a_file_written_after_a_crash_stays: NothingIsOverwritten without OverwritesFiles in story(Just(None), &[], Order::Restore(0)).prop_map(|events| [events, vec![Event::Edit(BOT)]].concat()),
    the_epoch_never_goes_down: HermesCarriesOn without LowersTheEpoch in story(Just(None), &[], Order::Restore(0)),
    the_last_copy_stays: TheLastCopyStays without PrunesByNumber in story(Just(None), &MASS_DELETE, Order::Prune),
    a_rollback_is_remembered: TheLastCopyStays without ForgetsRollbacks in mishaps().prop_map(|mishap| [&HIDDEN_ROLLBACK[..], &[Event::Start(0, Order::Prune, BOT), mishap]].concat()),
}

/// Refusing everything would keep every guarantee above.
#[test]
fn the_job_does_get_done() {
    let accidents = prop_oneof![
        losses().prop_map(|accident| (accident, Outcome::Restored)),
        prop_oneof![derived(), mendable()].prop_map(|accident| (accident, Outcome::Repaired)),
        Just((Accident::RolledBack, Outcome::Merged)),
        Just((Accident::Pruned, Outcome::Untouched)),
    ];
    let result = runner().run(&accidents, |(accident, outcome)| {
        let mut scene = Scene::new(None);
        let messages =
            |scene: &Scene| scene.disk.store("profiles/bot/state.db").unwrap().messages.clone();
        let before = messages(&scene);
        for event in BEGUN.into_iter().chain([
            Event::Accident(accident, BOT),
            Event::Start(0, Order::GuardFinish, BOT),
            TO_THE_END,
        ]) {
            scene.play(event, &mut Coverage::default()).unwrap();
        }
        prop_assert_eq!(scene.last_ended, Some(Ended::Guard(outcome)));
        prop_assert!(before.is_subset(&messages(&scene)));
        Ok(())
    });
    result.unwrap();
}
