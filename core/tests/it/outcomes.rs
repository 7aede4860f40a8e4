//! What the diagrams do not show: the limits at which a machine turns, and the figures and causes
//! that it ends with.

use std::time::Duration;

use statekeep_core::Step::{self, Do, Finish};
use statekeep_core::health::{Obstacle, Verdict, compact, migrate, replace, writer};
use statekeep_core::restore::beside::{Leave, Takes};
use statekeep_core::restore::{files, guard, newer};
use statekeep_core::{Failure, Holders, Machine, recovery};

fn after<M: Machine>(
    mut machine: M,
    replies: impl IntoIterator<Item = M::Reply>,
) -> Step<M::Effect, M::Outcome> {
    replies.into_iter().for_each(|reply| machine.resume(reply));
    machine.step()
}

#[test]
fn a_large_store_is_compacted_only_while_nobody_has_it_open() {
    use compact::{Compact, Effect, LARGEST_IN_USE, Outcome, Reply};
    let next =
        |holders, size| after(Compact::default(), [Reply::Examined(Verdict::Ok, holders, size)]);
    assert_eq!(next(Holders::None, LARGEST_IN_USE + 1), Do(Effect::Stage));
    for holders in [Holders::Some, Holders::Unknown] {
        assert_eq!(next(holders, LARGEST_IN_USE), Do(Effect::Stage));
        assert_eq!(next(holders, LARGEST_IN_USE + 1), Finish(Outcome::MustWait));
    }
}

#[test]
fn a_dense_copy_is_installed_only_if_it_gains_over_a_hundredth() {
    use compact::{Compact, Effect, Reply};
    let examined = Reply::Examined(Verdict::Ok, Holders::None, 1000);
    let next = |size| after(Compact::default(), [examined, Reply::Staged(size)]);
    assert_eq!([989, 990].map(next), [Effect::Install, Effect::Checkpoint].map(Do));
}

#[test]
fn a_migration_takes_each_step_and_counts_only_the_orphans_that_it_made() {
    use migrate::Reply::{Checked, Done, Orphans, Version};
    use migrate::{Effect, Migrate, Outcome};
    let mut machine = Migrate::new(4);
    for reply in [Version(1), Done, Version(1), Checked(Verdict::Ok), Orphans(2)] {
        machine.resume(reply);
    }
    for from in 1..4 {
        assert_eq!(machine.step(), Do(Effect::Apply(from)));
        machine.resume(Done);
    }
    assert_eq!(after(machine, [Orphans(5), Done]), Finish(Outcome::Orphaned(3)));
}

#[test]
fn a_recovery_that_meets_a_busy_store_says_so() {
    use recovery::Recovery;
    use recovery::Reply::{Done, Failed, Pending, Replaced};
    use replace::Outcome::{Held, Unfinished};
    for last in [Replaced(Held), Replaced(Unfinished(Failure::Busy)), Failed(Failure::Busy)] {
        assert_eq!(after(Recovery::default(), [Pending, Done, last]), Finish(Err(Failure::Busy)));
    }
}

#[test]
fn a_debt_that_meets_a_busy_store_says_so() {
    use newer::AddNewer;
    use newer::Reply::{Done, Examined, Failed};
    for last in [Examined(Verdict::Busy(Obstacle::InUse)), Failed(Failure::Busy)] {
        assert_eq!(after(AddNewer::default(), [Done, last]), Finish(Err(Failure::Busy)));
    }
}

#[test]
fn a_file_that_was_written_after_a_restore_was_killed_is_left_alone() {
    use files::{Effect, InstallFiles, Live, Reply};
    let changed = [Reply::Compared(Live::Changed)];
    assert_eq!(after(InstallFiles::resume_from_journal(1), changed), Do(Effect::Leave(0)));
    assert_eq!(after(InstallFiles::new(1), changed), Do(Effect::Keep(0)));
}

#[test]
fn an_older_store_takes_neither_a_column_nor_an_open_chat_from_a_running_program() {
    for takes in
        [Takes { columns: true, open_chat: false }, Takes { columns: false, open_chat: true }]
    {
        let leaves = [Holders::Some, Holders::Unknown, Holders::None].map(|it| takes.beside(it));
        assert_eq!(leaves, [Leave::HoldBack, Leave::HoldBack, Leave::Install]);
    }
    assert_eq!(Takes::default().beside(Holders::Some), Leave::InstallAndRestart);
}

#[test]
fn a_guard_is_worth_retrying_only_with_work_left_that_it_can_do() {
    use guard::Outcome::{self, Busy, NoGoodSnapshot, ProfileGone, RestorePending, Restored};
    assert!([Busy, RestorePending].into_iter().all(Outcome::is_worth_retrying));
    assert!(![Restored, NoGoodSnapshot, ProfileGone].into_iter().any(Outcome::is_worth_retrying));
}

#[test]
fn a_commit_waits_for_more_writes_only_while_it_is_small_and_young() {
    let waits = |writes, millis| writer::may_share_commit(writes, Duration::from_millis(millis));
    assert!(waits(1, 0) && waits(511, 9));
    assert!(!waits(0, 0) && !waits(512, 0) && !waits(1, 10));
}
