//! What the user should still have: the oracle's claims, and what became of names and last copies.

use std::collections::{BTreeMap, BTreeSet};

use statekeep_core::health::Damage;
use statekeep_core::profile::ProfileName;

use super::guarantees::{Checked, Guarantee, Violation, require};
use crate::disk::{Disk, Node, Store, parent};
use crate::oracle::{Holdings, Oracle, Wrong};
use crate::profile::layout::{self as profiles, ROOT_STORE};
use crate::stores::layout::{self, NOTES};

/// A message, or one version of a profile's notes. No two anywhere have the same number.
pub(super) type Item = u32;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Reference {
    pub(super) oracle: Oracle<Item>,
    /// Names whose folders were deleted or renamed away.
    pub(super) dead: BTreeSet<ProfileName>,
    /// Names that no row may carry, each with the profile that has its rows now.
    pub(super) renamed: BTreeMap<ProfileName, ProfileName>,
    /// Messages that a backup has seen the store lack, while its ids were behind a snapshot's.
    pub(super) rolled_back: BTreeSet<Item>,
    /// Whether anyone has asked for a restore, which may have chosen a rollback.
    pub(super) has_restored: bool,
}

fn items(path: &str, node: &Node) -> Vec<Item> {
    match node {
        Node::Store(store) => store.messages.iter().copied().collect(),
        Node::Text(text) if path.ends_with(NOTES) => text.parse().into_iter().collect(),
        _ => Vec::new(),
    }
}

/// What can be read in the homes, and in their copies. Half-made copies do not count.
pub(super) fn holdings(disk: &Disk) -> Holdings<Item> {
    let mut holdings = Holdings::default();
    for (path, node) in disk.tree("") {
        let items = items(path, node);
        if items.is_empty() || path.contains("work/") || path.contains("backups/.") {
            continue;
        }
        let set = if path.contains("backups/") { &mut holdings.copies } else { &mut holdings.live };
        set.extend(items);
    }
    holdings
}

/// What the store and the notes of one home hold.
pub(super) fn in_home(disk: &Disk, home: &ProfileName) -> Vec<Item> {
    let files = [layout::store(home), layout::in_home(home, NOTES)];
    files.iter().filter_map(|path| Some(items(path, disk.peek(path)?))).flatten().collect()
}

impl Reference {
    /// Accepts what an accident, a prune or a delete has taken since `before`.
    pub(super) fn forgive(&mut self, before: &Holdings<Item>, disk: &Disk) {
        let now = holdings(disk);
        let left_the_home = before.live.difference(&now.live);
        for item in left_the_home.chain(before.copies.iter().filter(|item| !now.has(item))) {
            self.oracle.damaged(item, &now);
        }
    }

    /// What holds at every moment.
    pub(super) fn check(&self, disk: &Disk) -> Checked {
        use Guarantee::*;
        self.oracle.check_always(&holdings(disk)).map_err(|breach| match breach.wrong {
            Wrong::Invented => Violation(NothingIsInvented, "a home holds what never existed"),
            _ => Violation(NothingIsOverwritten, "a message or a file is in no place any more"),
        })?;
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

    /// What holds when nothing on the disk says that work is unfinished: a copy is then no excuse.
    pub(super) fn check_at_rest(&self, disk: &Disk) -> Checked {
        let is_record =
            |path: &str| parent(path) == profiles::JOURNAL || path.ends_with(layout::DEBTS);
        require(
            disk.tree("").any(|(path, _)| is_record(path))
                || self.oracle.check_at_rest(&holdings(disk)).is_ok(),
            Guarantee::CrashAnywhere,
            "all seems done, and something that nobody asked to go is only in a copy",
        )
    }

    /// Notes what a backup that has just begun could see of a rollback in `home`.
    pub(super) fn witness_rollback(&mut self, disk: &Disk, home: &ProfileName) {
        let old = layout::snapshots(disk, home);
        let live = disk.store(&layout::store(home)).filter(|store| !layout::is_broken(store));
        let last = old.iter().find(|one| one.has_rows(disk)).and_then(|it| disk.store(&it.store()));
        if let (Some(live), Some(last), false) = (live, last, self.has_restored)
            && live.ids.len() < last.ids.len()
        {
            self.rolled_back.extend(last.messages.difference(&live.messages));
        }
    }

    /// What a prune must leave of the good snapshots that `home` had, given their messages.
    pub(super) fn check_prune(
        &self,
        disk: &Disk,
        home: &ProfileName,
        had: &[Vec<Item>],
    ) -> Checked {
        use Guarantee::TheLastCopyStays;
        let left = good_snapshots(disk, home);
        require(had.is_empty() || !left.is_empty(), TheLastCopyStays, "no good snapshot is left")?;
        let left: BTreeSet<_> = left.into_iter().flatten().chain(in_home(disk, home)).collect();
        for messages in had {
            let gone = Vec::from_iter(messages.iter().filter(|message| !left.contains(message)));
            require(
                gone.is_empty() || gone.len() * 5 < messages.len(),
                TheLastCopyStays,
                "the last snapshot from before a large loss was pruned",
            )?;
            require(
                !gone.iter().any(|message| self.rolled_back.contains(message)),
                TheLastCopyStays,
                "the last snapshot from before a rollback was pruned",
            )?;
        }
        Ok(())
    }
}

/// The messages of each good snapshot of `home`.
pub(super) fn good_snapshots(disk: &Disk, home: &ProfileName) -> Vec<Vec<Item>> {
    let good = layout::snapshots(disk, home).into_iter().filter(|one| one.facts(disk).is_good());
    good.filter_map(|one| Some(items("", disk.peek(&one.store())?))).collect()
}
