//! Every branch of the open machine, and of an open handle's states.

use statekeep_core::health::open::{Access, Effect, Locks, Open, Outcome, Reply};
use statekeep_core::health::writer::{Admission, Refusal, Usability};
use statekeep_core::health::{Damage, Emptiness, Obstacle, Signal, Verdict};
use statekeep_core::{Failure, Machine, Step};

const CREATION: Effect = Effect::Lock(Locks::Creation);
const BOTH: Effect = Effect::Lock(Locks::RootAndCreation);

/// What the machine does to a store that always looks the same, less its looks at it.
fn course(access: Access, verdict: Verdict, has_wal: bool) -> (Vec<Effect>, Outcome) {
    let (mut machine, mut effects) = (Open::new(access), Vec::new());
    for _ in 0..20 {
        match machine.step() {
            Step::Do(Effect::Probe) => machine.resume(Reply::Probed { verdict, has_wal }),
            Step::Do(effect) => {
                effects.extend(Some(effect).filter(|effect| *effect != Effect::EnterHome));
                machine.resume(Reply::Done);
            }
            Step::Finish(outcome) => return (effects, outcome),
        }
    }
    panic!("it does not end: {effects:?}");
}

#[test]
fn a_writer_does_the_least_that_the_verdict_calls_for_and_only_under_its_lock() {
    use {Effect::*, Emptiness::*, Verdict::*};
    for (verdict, has_wal, effects) in [
        (Ok, true, &[Connect][..]),
        (Corrupt(Damage::SearchIndex), true, &[CREATION, Heal, Connect]),
        (Empty(NoSchema), true, &[CREATION, Connect]),
        (Empty(Absent), false, &[CREATION, Create]),
        (Empty(Absent), true, &[CREATION, BOTH, Quarantine, Create]),
        (Empty(BeingCreated), false, &[CREATION, Create]),
        (Empty(Abandoned), false, &[BOTH, Quarantine, Create]),
    ] {
        let expected = ([effects, &[SetUp]].concat(), Outcome::Opened);
        assert_eq!(course(Access::WriteAndHeal, verdict, has_wal), expected, "{verdict}");
    }
    assert_eq!(course(Access::Write, Corrupt(Damage::SearchIndex), false).0, [Connect, SetUp]);
}

#[test]
fn a_busy_or_damaged_store_is_left_alone() {
    use Verdict::*;
    for verdict in [Busy(Obstacle::Locked), Corrupt(Damage::Schema), Corrupt(Damage::Header)] {
        assert_eq!(
            course(Access::Write, verdict, false),
            (vec![CREATION], Outcome::Unfit(verdict))
        );
    }
    let held = course(Access::Write, Empty(Emptiness::BeingCreated), true);
    assert_eq!(held, (vec![CREATION], Outcome::Unfit(Busy(Obstacle::InUse))));
    let hot = Busy(Obstacle::NeedsRecovery);
    assert_eq!(
        course(Access::Write, hot, false),
        (vec![CREATION, Effect::Recover], Outcome::Unfit(hot))
    );
}

#[test]
fn a_reader_only_connects() {
    use Verdict::*;
    assert_eq!(Open::new(Access::Read).step(), Step::Do(Effect::Probe));
    for verdict in [Ok, Corrupt(Damage::Schema), Empty(Emptiness::NoSchema)] {
        assert_eq!(course(Access::Read, verdict, false), (vec![Effect::Connect], Outcome::Opened));
    }
    for verdict in [Corrupt(Damage::Tables), Empty(Emptiness::Abandoned), Busy(Obstacle::Io)] {
        assert_eq!(course(Access::Read, verdict, false), (vec![], Outcome::Unfit(verdict)));
    }
}

#[test]
fn a_profile_that_goes_during_the_wait_for_the_lock_is_not_opened() {
    let absent = Reply::Probed { verdict: Verdict::Empty(Emptiness::Absent), has_wal: false };
    for (reply, failure) in
        [(Reply::Failed(Failure::Busy), Failure::Busy), (absent, Failure::Error)]
    {
        let mut machine = Open::new(Access::Write);
        [Reply::Done, absent, Reply::Done].into_iter().for_each(|reply| machine.resume(reply));
        assert_eq!(machine.step(), Step::Do(Effect::EnterHome));
        machine.resume(reply);
        assert_eq!(machine.step(), Step::Finish(Outcome::Failed(failure)));
    }
}

#[test]
fn a_handle_drains_only_when_closed_and_all_that_it_accepted_is_done() {
    let mut busy = Admission::new(1);
    assert_eq!(busy.enter(), Ok(()));
    busy.close();
    assert!(!busy.is_drained());

    let mut handle = Admission::new(1);
    assert!(!handle.is_drained());
    assert_eq!(
        [handle.enter(), handle.enqueue(), handle.enqueue()],
        [Ok(()), Ok(()), Err(Refusal::Full)]
    );
    handle.start_queued();
    assert_eq!(handle.enqueue(), Ok(()));
    handle.close();
    assert_eq!([handle.enter(), handle.enqueue()], [Err(Refusal::Closed); 2]);
    for step in [Admission::leave, Admission::leave, Admission::start_queued, Admission::leave] {
        assert!(!handle.is_drained());
        step(&mut handle);
    }
    assert!(handle.is_drained());
}

#[test]
fn only_damage_that_may_be_structural_closes_a_file_and_nothing_reopens_it() {
    for signal in [Signal::Malformed, Signal::NotADatabase] {
        assert_eq!(Usability::Usable.after(signal), Usability::Damaged);
    }
    for signal in [
        Signal::MalformedSearch,
        Signal::MalformedIndex,
        Signal::Rejected,
        Signal::Obstructed(Obstacle::Io),
    ] {
        for usability in [Usability::Usable, Usability::Displaced, Usability::Damaged] {
            assert_eq!(usability.after(signal), usability);
        }
    }
}
