//! What the machines that change a store remember, as transcripts.

use std::fmt::Debug;

use statekeep_core::health::repair::{self, Diagnosis, Repair, Tolerance};
use statekeep_core::health::replace::{self, Likeness, Replace, Successor};
use statekeep_core::health::{Damage, DamageSet, Emptiness, Verdict};
use statekeep_core::restore::guard::{self, Guard};
use statekeep_core::restore::manual::{self, Advance, Restore};
use statekeep_core::restore::snapshot::{self, TakeSnapshot};
use statekeep_core::restore::{RunId, Ticket};
use statekeep_core::{Failure, Holders, Machine, World, run};

/// Gives these replies in turn, and notes what it was asked.
struct Script<'a, Reply>(&'a [Reply], String);

impl<M: Machine<Effect: Debug, Reply: Copy>> World<M> for Script<'_, M::Reply> {
    fn perform(&mut self, effect: M::Effect) -> M::Reply {
        self.1 += &format!("{effect:?} ");
        *self.0.split_off_first().expect(&self.1)
    }
}

fn transcript<M>(machine: M, replies: &[M::Reply]) -> String
where
    M: Machine<Effect: Debug, Reply: Copy, Outcome: Debug>,
{
    let mut script = Script(replies, String::new());
    let outcome = run(machine, &mut script);
    format!("{}-> {outcome:?}", script.1)
}

#[test]
fn a_successor_goes_into_an_open_store_and_over_one_that_cannot_be_opened() {
    use replace::Reply::*;
    let (sound, same) = (Checked(Verdict::Ok), Compared(Likeness::Same));
    let staged = || Replace::new(Successor::Staged, false);
    assert_eq!(
        transcript(staged(), &[sound, Locked, same, Done, Done]),
        "CheckStaged Seize Compare Keep InstallInPlace -> Replaced"
    );
    let moves = [sound, Unopenable(Holders::None), same, Done, Done, Done, Done, Done];
    assert_eq!(
        transcript(staged(), &moves),
        "CheckStaged Seize Compare Keep Record RemoveSidecars MoveIn Clear -> Replaced"
    );
    let quarantine = || Replace::new(Successor::Nothing, false);
    assert_eq!(
        transcript(quarantine(), &moves[1..]),
        "Seize Compare Keep Record RemoveSidecars RemoveStore Clear -> Replaced"
    );
    assert_eq!(transcript(quarantine(), &[Locked]), "Seize -> Changed");
}

#[test]
fn a_record_stays_until_its_replacement_is_done_or_overtaken() {
    use replace::Outcome::*;
    let outcomes = [Replaced, Changed, Held, Failed(Failure::Busy), Unfinished(Failure::Error)];
    assert_eq!(outcomes.map(replace::Outcome::settles_journal), [true, true, false, false, false]);
}

fn examined(verdict: Verdict, named_as_store: bool) -> repair::Reply {
    repair::Reply::Examined(Diagnosis { verdict, search_rebuildable: false, named_as_store })
}

#[test]
fn a_repair_says_whether_it_lost_rows() {
    use repair::Reply::{Done, Lossy};
    let (broken, sound) =
        (examined(Verdict::Corrupt(Damage::Tables), true), examined(Verdict::Ok, true));
    let repair =
        |copy| transcript(Repair::new(Tolerance::BestEffort), &[broken, copy, sound, Done]);
    assert_eq!(repair(Done), "Examine Stage(Salvage) ExamineStaged Install -> Repaired(Salvage)");
    assert_eq!(repair(Lossy), "Examine Stage(Salvage) ExamineStaged Install -> RepairedWithLoss");
}

#[test]
fn a_file_with_no_rows_is_quarantined_only_if_it_is_named_as_a_store() {
    use repair::Reply::{Done, NothingLeft};
    let repair = |replies: &[_]| transcript(Repair::new(Tolerance::BestEffort), replies);
    for (named, end) in [(true, "Apply(Quarantine) -> Quarantined"), (false, "-> Incurable")] {
        let cut = examined(Verdict::Empty(Emptiness::Abandoned), named);
        assert_eq!(repair(&[cut, Done]), format!("Examine {end}"));
        let blank = examined(Verdict::Corrupt(Damage::Tables), named);
        assert_eq!(repair(&[blank, NothingLeft, Done]), format!("Examine Stage(Salvage) {end}"));
    }
}

#[test]
fn a_set_of_damage_holds_what_was_put_in() {
    let found = DamageSet::from_iter([Damage::Tables, Damage::Index]);
    assert!(found.contains(Damage::Index) && !found.contains(Damage::Text));
    assert_eq!((found.worst(), DamageSet::default().worst()), (Some(Damage::Tables), None));
}

#[test]
fn without_its_snapshot_a_guard_still_sees_a_rollback() {
    use guard::Reply::{Examined, NoSnapshot, Uncompared};
    let ticket = Ticket { run: RunId(1), had_rows: true, sequence: 7 };
    let guard = |last| {
        transcript(Guard::new(ticket), &[Examined(Verdict::Ok), Uncompared(last), NoSnapshot])
    };
    assert_eq!(guard(6), "Examine CompareHistory VerifySnapshot -> NoGoodSnapshot");
    assert_eq!([guard(7), guard(8)], ["Examine CompareHistory -> Untouched"; 2]);
    assert!(guard::Outcome::Untouched.is_settled() && !guard::Outcome::NoGoodSnapshot.is_settled());
}

#[test]
fn a_snapshot_of_a_busy_file_is_discarded_and_says_busy() {
    use snapshot::Reply::{Done, Failed};
    assert_eq!(
        transcript(TakeSnapshot::default(), &[Done, Failed(Failure::Busy), Done]),
        "Prepare Copy Discard -> Err(Busy)"
    );
}

#[test]
fn an_interrupted_restore_that_cannot_be_done_is_dropped_and_fails_nobody() {
    use manual::Reply::{Done, Failed, Reviewed};
    let replies = [Reviewed(Advance::NotStarted), Failed(Failure::Error), Done];
    assert!(transcript(Restore::resume_from_journal(), &replies).ends_with("Clear -> Abandoned"));
}
