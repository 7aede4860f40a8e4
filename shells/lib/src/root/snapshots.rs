//! Taking, finding, restoring and removing snapshots.

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use statekeep_core::profile::ProfileName;
use statekeep_sqlite::{Error, Result};

use super::Root;
use crate::home::Home;
use crate::prune::by_hand::{self, Removal};
use crate::prune::{Judge, PruneOptions, PrunePlan};
use crate::restore::{self, Diff, RestoreOptions, Restored};
use crate::snapshot::backup::Backup;
use crate::snapshot::loss;
use crate::snapshot::versions::{self, Version};
use crate::snapshot::{BackupOptions, Listing, Snapshot, elsewhere, find};
use crate::{bring_back, destination, guard};

impl Root {
    /// The snapshots of `home`, each with how far it is behind the live store: ours and Hermes's, and
    /// those in the destinations that the root remembers.
    pub fn snapshots(&self, home: &Home) -> Result<Listing> {
        find::everywhere(&self.layout, home)?.with_lag(&self.layout, &self.progress)
    }

    /// The snapshots that [`BackupOptions::to`] put in a folder or a repository, whichever root they
    /// are of, and whatever has become of their profiles since.
    pub fn snapshots_in(&self, dir: impl AsRef<Path>) -> Result<Listing> {
        elsewhere::all(&self.layout, &self.place(dir.as_ref())?)?
            .with_lag(&self.layout, &self.progress)
    }

    /// The snapshot with this id in a folder or a repository: of `profile`, or else, if `any_profile`,
    /// of another. The profile need not exist.
    pub fn snapshot_in(
        &self,
        dir: impl AsRef<Path>,
        id: impl AsRef<Path>,
        profile: &ProfileName,
        any_profile: bool,
    ) -> Result<Snapshot> {
        let (place, ours) = (self.place(dir.as_ref())?, destination::source(&self.layout)?);
        let mut listing = elsewhere::all(&self.layout, &place)?;
        if id.as_ref() == Path::new(find::LATEST) {
            listing.snapshots = bring_back::of_one_root(&ours, &listing.snapshots, None)?;
        }
        find::pick(listing, id.as_ref(), profile, any_profile)
    }

    /// The versions of one of the files of `home` that these snapshots have, from the newest on.
    pub fn versions(
        &self,
        home: &Home,
        file: impl AsRef<Path>,
        listing: Listing,
    ) -> Result<Vec<Version>> {
        let mut own = listing.snapshots;
        own.retain(|one| one.profile == *home.name());
        versions::of(home, &versions::inside(home, file.as_ref())?, own, &self.progress)
    }

    /// How a text file of `home` has changed since `snapshot`, as the lines of a unified diff. Whatever
    /// looks like a secret is masked.
    pub fn changes(
        &self,
        home: &Home,
        snapshot: &Snapshot,
        file: impl AsRef<Path>,
    ) -> Result<Vec<String>> {
        versions::changes(home, snapshot, &versions::inside(home, file.as_ref())?)
    }

    /// `snapshot`, cut down to these files and folders of `home`. Restoring that touches nothing else.
    pub fn part_of(&self, home: &Home, snapshot: &Snapshot, paths: &[PathBuf]) -> Result<Snapshot> {
        let paths =
            paths.iter().map(|path| versions::inside(home, path)).collect::<Result<Vec<_>>>()?;
        snapshot.only(&paths, &self.layout, &self.progress)
    }

    /// The home to restore `snapshot` to. Unless `dry_run`, the root and the profile are made if they
    /// never existed, once the snapshot has been verified. A deleted profile is refused.
    pub fn home_for(&self, snapshot: &Snapshot, dry_run: bool) -> Result<Home> {
        bring_back::home_for(self.locker(), snapshot, dry_run)
    }

    /// The snapshot with this id, or at this path. An id is looked for in `home` first, then,
    /// if `any_profile`, in the other homes, and then in the remembered destinations. The id `latest`
    /// means the newest good one of `home`.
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
    /// A damaged store is copied too, and is no error: see [`Self::troubles`].
    pub fn backup(&self, home: &Home, options: &BackupOptions) -> Result<Snapshot> {
        Backup { layout: &self.layout, home, options, progress: &self.progress }
            .run(|| self.locker().lock())
    }

    /// What a backup that was just taken has shown to be wrong: damage, a store that has lost its
    /// history, and files that could not be read.
    pub fn troubles(&self, snapshot: &Snapshot) -> Result<Vec<Error>> {
        snapshot.troubles(&self.layout.place_of(&snapshot.profile))
    }

    /// A sentence for each large loss in `home` that a backup, a guard or [`Self::doctor`] has seen, and
    /// that has been neither made good nor accepted.
    pub fn known_losses(&self, home: &Home) -> Result<Vec<String>> {
        loss::noted(home)
    }

    /// How many bytes a snapshot of `home` would take now.
    pub fn backup_size(&self, home: &Home) -> Result<u64> {
        self.backup_size_with(home, &BackupOptions::default())
    }

    /// As [`Self::backup_size`], with options. A repository needs less.
    pub fn backup_size_with(&self, home: &Home, options: &BackupOptions) -> Result<u64> {
        Backup { layout: &self.layout, home, options, progress: &self.progress }.size()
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
        let place = options.elsewhere.as_deref().map(|it| self.place(it)).transpose()?;
        let prune = || self.judge().prune(homes, options, agreed);
        match place.filter(|place| place.is_repository) {
            // It can take long, and touches no home.
            Some(place) => prune().and_then(|plan| self.judge().tidy(&place).map(|()| plan)),
            None => self.change(|_| prune()),
        }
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
        self.change(|locked| {
            self.judge().remove(locked, agreed)?;
            // A note that stays is put right by the next look.
            let _ =
                loss::forget_mended(&self.layout, &self.layout.place_of(&agreed.folder.profile));
            Ok(())
        })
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
        let snapshot = &snapshot.at_hand(&self.layout, &self.progress)?;
        self.change(|locked| restore::restore(locked, home, snapshot, options, &mut confirm))
    }

    /// As [`Self::diff`], with options, and failing as a restore would beside a running Hermes.
    pub fn plan_restore(
        &self,
        home: &Home,
        snapshot: &Snapshot,
        options: RestoreOptions,
    ) -> Result<Diff> {
        let snapshot = &snapshot.at_hand(&self.layout, &self.progress)?;
        restore::admit(&self.layout, home, snapshot)?;
        restore::diff::of(home, snapshot, options, &self.progress)
    }

    /// Says what restoring `snapshot` over `home` would change. It only reads.
    pub fn diff(&self, home: &Home, snapshot: &Snapshot) -> Result<Diff> {
        let snapshot = &snapshot.at_hand(&self.layout, &self.progress)?;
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
