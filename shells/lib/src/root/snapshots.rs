//! Taking, finding, restoring and removing snapshots.

use std::path::Path;

use jiff::Timestamp;
use statekeep_sqlite::Result;

use super::Root;
use crate::guard;
use crate::home::Home;
use crate::prune::by_hand::{self, Removal};
use crate::prune::{Judge, PruneOptions, PrunePlan};
use crate::restore::{self, Diff, RestoreOptions, Restored};
use crate::snapshot::{BackupOptions, Listing, Snapshot, contents, find, take};

impl Root {
    /// The snapshots of `home`, ours and Hermes's, each with how far it is behind the live store.
    pub fn snapshots(&self, home: &Home) -> Result<Listing> {
        find::listing(home, None)?.with_lag(&self.layout, &self.progress)
    }

    /// The snapshots that [`BackupOptions::to`] put in `dir`, whatever has
    /// become of their profiles since.
    pub fn snapshots_in(&self, dir: impl AsRef<Path>) -> Result<Listing> {
        find::in_folder(&self.layout, dir.as_ref())?.with_lag(&self.layout, &self.progress)
    }

    /// The snapshot with this id, or at this path. An id is looked for in `home` first, and then,
    /// if `any_profile`, in the other homes.
    pub fn snapshot(
        &self,
        id_or_path: impl AsRef<Path>,
        home: &Home,
        any_profile: bool,
    ) -> Result<Snapshot> {
        find::named(&self.layout, id_or_path.as_ref(), home, &self.others(any_profile)?)
    }

    /// Takes a consistent, checked snapshot of one profile, also beside a busy writer.
    ///
    /// A damaged store is copied too, and is no error: see [`Snapshot::is_damaged`].
    pub fn backup(&self, home: &Home, options: &BackupOptions) -> Result<Snapshot> {
        take::backup(&self.layout, self.locker().lock(), home, options, &self.progress)
    }

    /// How many bytes a snapshot of `home` would take now.
    pub fn backup_size(&self, home: &Home) -> Result<u64> {
        take::size_of(home.dir(), &contents::present(home.dir())?.0)
    }

    /// Works out what [`Self::prune`] would remove.
    pub fn plan_prune(&self, homes: &[Home], options: &PruneOptions) -> Result<PrunePlan> {
        self.judge().plan(homes, options)
    }

    /// Removes for good what `agreed` lists, less anything that has become needed since.
    pub fn prune(
        &self,
        homes: &[Home],
        options: &PruneOptions,
        agreed: &PrunePlan,
    ) -> Result<PrunePlan> {
        self.change(|locked| self.judge().prune(locked, homes, options, agreed))
    }

    /// Keeps `snapshot` from prune and from the guard's rotation, until it is unpinned.
    pub fn pin_snapshot(&self, snapshot: &Snapshot) -> Result<()> {
        snapshot.require_ours()?;
        self.change(|locked| by_hand::pin(locked, snapshot, Timestamp::now()))
    }

    /// Leaves `snapshot` to the rules again.
    pub fn unpin_snapshot(&self, snapshot: &Snapshot) -> Result<()> {
        snapshot.require_ours()?;
        self.change(|locked| by_hand::unpin(locked, snapshot))
    }

    /// Finds the snapshot or set-aside store with this id or at this path, as [`Self::snapshot`]
    /// does, and says whether it is a last copy. One that is pinned, or that an unfinished guard
    /// needs, is refused.
    pub fn plan_removal(
        &self,
        id_or_path: impl AsRef<Path>,
        home: &Home,
        any_profile: bool,
    ) -> Result<Removal> {
        self.judge().plan_removal(id_or_path.as_ref(), home, &self.others(any_profile)?)
    }

    /// Removes it for good, even if it is a last copy, but not if it has become one since.
    pub fn remove_snapshot(&self, agreed: &Removal) -> Result<()> {
        self.change(|locked| self.judge().remove(locked, agreed))
    }

    /// Puts `home` back as `snapshot` has it, after keeping the present state as a snapshot.
    ///
    /// If anything would be lost, `confirm` is called first, and its error calls the restore off.
    /// [`Self::merge_snapshot`] brings history back without losing any.
    ///
    /// The live logins and the journal mode stay. It fails as busy if a process has the store open
    /// and the snapshot lacks one of its columns or open chats.
    pub fn restore(
        &self,
        home: &Home,
        snapshot: &Snapshot,
        confirm: impl FnMut(&Diff) -> Result<()>,
    ) -> Result<Restored> {
        self.restore_with(home, snapshot, RestoreOptions::default(), confirm)
    }

    /// As [`Self::restore`], with options.
    pub fn restore_with(
        &self,
        home: &Home,
        snapshot: &Snapshot,
        options: RestoreOptions,
        mut confirm: impl FnMut(&Diff) -> Result<()>,
    ) -> Result<Restored> {
        self.change(|locked| restore::restore(locked, home, snapshot, options, &mut confirm))
    }

    /// As [`Self::diff`], with options, and failing as a restore would beside a running Hermes.
    pub fn plan_restore(
        &self,
        home: &Home,
        snapshot: &Snapshot,
        options: RestoreOptions,
    ) -> Result<Diff> {
        restore::admit(&self.layout, home, snapshot)?;
        restore::diff::of(home, snapshot, options, &self.progress)
    }

    /// Says what restoring `snapshot` over `home` would change. It only reads.
    pub fn diff(&self, home: &Home, snapshot: &Snapshot) -> Result<Diff> {
        restore::diff::of(home, snapshot, RestoreOptions::default(), &self.progress)
    }

    fn judge(&self) -> Judge<'_> {
        guard::judge(&self.layout, &self.progress)
    }

    /// The homes in which to look for an id after the first.
    fn others(&self, any_profile: bool) -> Result<Vec<Home>> {
        if any_profile { self.homes() } else { Ok(Vec::new()) }
    }
}
