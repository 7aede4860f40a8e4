//! The guarantees, as checks against a reference that knows only what the user should still have.

use std::collections::{BTreeMap, BTreeSet};

use statekeep_core::Holders;
use statekeep_core::health::{Damage, Verdict, repair};
use statekeep_core::profile::ProfileName;
use statekeep_core::restore::{guard, manual, merge};

use crate::disk::{Disk, Node, Store};
use crate::profile::layout::{self as profiles, ROOT_STORE};
use crate::stores::layout::{self, is_broken};
use crate::stores::{Command, Ended};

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
}

/// A broken promise, and how it was broken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Violation(pub Guarantee, pub &'static str);

pub(super) type Checked = Result<(), Violation>;

pub(super) fn require(holds: bool, guarantee: Guarantee, otherwise: &'static str) -> Checked {
    if holds { Ok(()) } else { Err(Violation(guarantee, otherwise)) }
}

/// What must be true of the disk.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Reference {
    /// Messages that were committed, and that no accident, delete or prune has destroyed.
    pub(super) owed: BTreeSet<u32>,
    /// Names whose folders were deleted or renamed away.
    pub(super) dead: BTreeSet<ProfileName>,
    /// Names that no row may carry, each with the profile that has its rows now.
    pub(super) renamed: BTreeMap<ProfileName, ProfileName>,
}

/// Every message that a user could get at: half-made copies do not count.
fn reachable(disk: &Disk) -> BTreeSet<u32> {
    let is_kept = |path: &str| !path.contains("work/") && !path.contains("backups/.");
    let stores = disk.tree("").filter_map(|(path, node)| match node {
        Node::Store(store) if is_kept(path) => Some(store),
        _ => None,
    });
    stores.flat_map(|store| store.messages.iter().copied()).collect()
}

impl Reference {
    /// Accepts what something that is allowed to destroy history has destroyed.
    pub(super) fn forgive(&mut self, disk: &Disk) {
        self.owed = &self.owed & &reachable(disk);
    }

    /// What holds at every moment.
    pub(super) fn check(&self, disk: &Disk) -> Checked {
        use Guarantee::*;
        require(
            self.owed.is_subset(&reachable(disk)),
            NothingIsOverwritten,
            "a message is in no file any more",
        )?;
        require(
            !disk.pulled_from_under_a_holder,
            NewIsNotEmpty,
            "a file was moved while a process had it open",
        )?;
        let is_foreign_wal = |path: &str| {
            let store = path.strip_suffix("-wal").filter(|_| !path.contains("backups/"));
            store
                .and_then(|store| disk.store(store))
                .is_some_and(|store| store.damage != Some(Damage::Header))
        };
        require(
            !disk.tree("").any(|(path, _)| is_foreign_wal(path)),
            NoStaleRestore,
            "an old WAL lies beside a new file",
        )?;
        let is_back = |name| disk.peek(&profiles::home(name)).is_some();
        require(!self.dead.iter().any(is_back), DeadStaysDead, "a dead profile's folder is back")?;
        let has_old_name =
            |root: &Store| self.renamed.keys().any(|old| profiles::mentions(root, old));
        require(
            !disk.store(ROOT_STORE).is_some_and(has_old_name),
            IdentityFollowsTheName,
            "a row carries an old name",
        )
    }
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
        (Command::GuardFinish(_) | Command::Repair(_) | Command::Merge(_), _) => {
            require(had.is_subset(&has), NoSilentLoss, "a committed message left the store")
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

/// Whether an outcome is true of a run that did, or did not, change the store's history.
pub(super) fn check_outcome(ended: Ended, changed_history: bool, changed_store: bool) -> Checked {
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
        ) => !changed_history,
        Ended::Guard(G::Restored | G::RestoredUnverified)
        | Ended::Repair(R::RepairedWithLoss | R::Quarantined) => changed_store,
        _ => true,
    };
    require(is_true, Guarantee::TruthfulOutcome, "the outcome is not what happened to the disk")
}
