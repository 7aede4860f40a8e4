//! The guarantees, and what one step of a command may do under them.

use std::collections::BTreeSet;

use statekeep_core::Holders;
use statekeep_core::health::{Verdict, repair};
use statekeep_core::restore::{guard, manual, merge};

use crate::disk::{Disk, Node, Store};
use crate::stores::layout::{self, is_broken};
use crate::stores::{Command, Ended, Mark};

/// A promise that the simulation checks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Guarantee {
    BusyIsNotCorrupt,
    LookingIsFree,
    NothingIsOverwritten,
    LeastHarmFirst,
    NoStaleRestore,
    FailClosed,
    NewIsNotEmpty,
    NoSilentLoss,
    IdentityFollowsTheName,
    DeadStaysDead,
    CrashAnywhere,
    TruthfulOutcome,
    TheLastCopyStays,
    NothingIsInvented,
    HermesCarriesOn,
}

/// A broken promise, and how it was broken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Violation(pub Guarantee, pub &'static str);

pub(super) type Checked = Result<(), Violation>;

pub(super) fn require(holds: bool, guarantee: Guarantee, otherwise: &'static str) -> Checked {
    if holds { Ok(()) } else { Err(Violation(guarantee, otherwise)) }
}

/// A store and whether it has a WAL.
pub(super) type Seen = (Option<Node>, bool);

pub(super) fn see(disk: &Disk, store: &str) -> Seen {
    (disk.peek(store).cloned(), disk.peek(&layout::wal(store)).is_some())
}

pub(super) fn messages(seen: &Seen) -> BTreeSet<u32> {
    if let Some(Node::Store(store)) = &seen.0 { store.messages.clone() } else { BTreeSet::new() }
}

/// What one step of `command` may do to the live store.
///
/// `at_begin` is what the store held when a guard that is now restoring began, and `knew_damage` says that it has been
/// broken since before the command looked.
pub(super) fn check_change(
    command: &Command,
    before: &Seen,
    after: &Seen,
    at_begin: Option<&BTreeSet<u32>>,
    knew_damage: bool,
) -> Checked {
    use Guarantee::*;
    let (had, has) = (messages(before), messages(after));
    let store = |seen: &Seen| {
        if let Some(Node::Store(store)) = &seen.0 { Some(store.clone()) } else { None }
    };
    let is_still_broken = store(after).is_some_and(|store| is_broken(&store));
    require(
        !(knew_damage && is_still_broken && had != has),
        FailClosed,
        "a broken store took a write",
    )?;
    match (command, store(before)) {
        (Command::Check | Command::Backup(_) | Command::Prune(_), _) => {
            Err(Violation(LookingIsFree, "looking changed the store"))
        }
        (Command::GuardFinish(_), Some(Store { damage: None, .. })) => {
            require(had.is_subset(&has), BusyIsNotCorrupt, "a sound store was replaced")
        }
        (Command::GuardFinish(_), Some(store)) if !is_broken(&store) => {
            require(had.is_subset(&has), LeastHarmFirst, "derived damage cost a row")
        }
        (Command::GuardFinish(_), _)
            if let Some(at_begin) = at_begin
                && before.0 != after.0 =>
        {
            require(
                at_begin.is_subset(&has),
                NoStaleRestore,
                "what was restored is older than this run",
            )
        }
        (
            Command::GuardFinish(_) | Command::Repair(_) | Command::Merge(_) | Command::AddNewer,
            _,
        ) => require(had.is_subset(&has), NoSilentLoss, "a committed message left the store"),
        _ => Ok(()),
    }?;
    let epoch = |seen| store(seen).map(|store| store.epoch);
    require(
        epoch(after).is_none_or(|now| Some(now) >= epoch(before)),
        HermesCarriesOn,
        "the epoch went down, so a dead owner could write again",
    )
}

/// Whether a step was called for by `found`, the store as the command found it and nobody has harmed it since.
pub(super) fn check_remedy(mark: Mark, found: &Store) -> Checked {
    use Guarantee::*;
    match mark {
        Mark::Guard(guard::Effect::Repair | guard::Effect::Restore(_)) => require(
            found.damage.is_some() || found.hot_journal || found.messages.is_empty(),
            BusyIsNotCorrupt,
            "a sound store was taken for damaged",
        ),
        Mark::Repair(repair::Effect::Stage(repair::Rung::Salvage)) => {
            require(is_broken(found), LeastHarmFirst, "it was salvaged where a rebuild would do")
        }
        _ => Ok(()),
    }
}

/// Whether a check, which may always find a store busy, has otherwise said what it is.
pub(super) fn check_verdict(disk: &Disk, store: &str, verdict: Verdict) -> Checked {
    use Guarantee::*;
    let is_corrupt = matches!(verdict, Verdict::Corrupt(_));
    match disk.peek(store) {
        _ if matches!(verdict, Verdict::Busy(_)) => Ok(()),
        Some(Node::Store(found)) if is_broken(found) => {
            require(is_corrupt, FailClosed, "a read of a broken store did not say corrupt")
        }
        Some(Node::Text(_)) if disk.holders(store) == Holders::None => require(
            verdict.is_trouble(false),
            TruthfulOutcome,
            "a store that was cut passed for new",
        ),
        _ => Ok(()),
    }
}

/// Whether an outcome is true of a run that did, or did not, take messages out of the store.
pub(super) fn check_outcome(ended: Ended, lost_history: bool, changed_store: bool) -> Checked {
    use {guard::Outcome as G, manual::Outcome as M, repair::Outcome as R};
    let is_true = match ended {
        Ended::Guard(G::Untouched) | Ended::Repair(R::Sound) | Ended::NotBegun(_) => !changed_store,
        Ended::Guard(
            G::Busy | G::Repaired | G::Unrepaired | G::NoGoodSnapshot | G::MergePending,
        )
        | Ended::Repair(R::Busy | R::WouldLose | R::Incurable)
        | Ended::Restore(M::BadSnapshot | M::Busy | M::Failed(_))
        | Ended::Merge(
            merge::Outcome::NothingNew
            | merge::Outcome::MustWait
            | merge::Outcome::BadSource
            | merge::Outcome::BadTarget,
        ) => !lost_history,
        Ended::Repair(R::RepairedWithLoss | R::Quarantined) => changed_store,
        _ => true,
    };
    require(is_true, Guarantee::TruthfulOutcome, "the outcome is not what happened to the disk")
}

/// Whether a guard that is going back had to: `at_begin`, its snapshot's messages, could not fill
/// the holes in the store, or nothing is left of that.
pub(super) fn check_going_back(before: &Seen, at_begin: &BTreeSet<u32>) -> Checked {
    let Some(Node::Store(store)) = &before.0 else { return Ok(()) };
    require(
        !is_broken(store) || store.messages.is_empty() || !store.holes.is_subset(at_begin),
        Guarantee::LeastHarmFirst,
        "it went back to a snapshot although a salvage would have lost nothing",
    )
}
