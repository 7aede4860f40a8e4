//! Removing old snapshots and set-aside stores. The core decides which may go.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Serialize;
pub use statekeep_core::restore::prune::Reason as SpareReason;
use statekeep_core::restore::prune::{Fate, spare_set_aside};
use statekeep_core::restore::retention::Retention;

use super::contents::STORE;
use super::{Counts, Origin, Snapshot, fates, find};
use crate::merge::compare;
use crate::replace::set_aside::{self, Receipt};
use crate::sqlite::copy;
use crate::sys::fs;
use crate::{Home, ProfileName, Result, Root, guard};

const MONTH: Duration = Duration::from_secs(30 * 86_400);
const REMOVING: &str = ".removing";
/// How many of its own snapshots the guard keeps for each profile, besides last copies.
const GUARDS_KEPT: Retention = Retention { count: 2, seconds: 0 };

/// What to keep. A snapshot stays if either rule wants it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PruneOptions {
    /// Keep this many of each profile's newest. By default, 10.
    pub keep: usize,
    /// Keep all that are younger than this. By default, 30 days.
    pub younger_than: Duration,
    /// Also remove old set-aside stores.
    pub set_aside: bool,
    /// A set-aside store is old from this age. By default, 30 days.
    pub set_aside_age: Duration,
    /// Prune the folder that backups were sent to, and not the homes.
    pub elsewhere: Option<PathBuf>,
}

impl Default for PruneOptions {
    fn default() -> Self {
        Self {
            keep: 10,
            younger_than: MONTH,
            set_aside: false,
            set_aside_age: MONTH,
            elsewhere: None,
        }
    }
}

/// A snapshot or a set-aside store that can go.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Pruned {
    /// Its folder's name.
    pub id: String,
    /// Whose it is.
    pub profile: ProfileName,
    /// Its folder.
    pub path: PathBuf,
    /// When it was made, in Unix seconds.
    pub created: i64,
    /// The bytes that it takes.
    pub size: u64,
}

/// One that is old enough to go, and stays.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Spared {
    /// Which it is.
    #[serde(flatten)]
    pub folder: Pruned,
    /// Why it stays.
    #[serde(flatten)]
    pub reason: SpareReason,
}

/// What a prune removes. Hermes's own snapshots are never in it.
#[derive(Debug, Default, Serialize)]
#[non_exhaustive]
pub struct PrunePlan {
    /// What goes.
    pub removed: Vec<Pruned>,
    /// Old set-aside stores that stay, since [`PruneOptions::set_aside`] is not set.
    pub offered: Vec<Pruned>,
    /// What stays although the options would let it go. [`Root::remove_snapshot`] removes one.
    pub spared: Vec<Spared>,
    /// What is wrong with each snapshot whose manifest could not be read. Those stay too.
    pub unreadable: Vec<String>,
}

impl Root {
    /// Works out what [`Self::prune`] would remove.
    pub fn plan_prune(&self, homes: &[Home], options: &PruneOptions) -> Result<PrunePlan> {
        let retention = Retention { count: options.keep, seconds: options.younger_than.as_secs() };
        let mut plan = PrunePlan::default();
        for home in homes {
            let listing = find::listing(home, options.elsewhere.as_deref())?;
            plan.unreadable.extend(listing.unreadable.iter().map(ToString::to_string));
            let mut ours = listing.snapshots;
            ours.retain(Snapshot::is_ours);
            plan.add(&ours, fates::of(self, home, &ours, retention)?);
            if options.elsewhere.is_none() {
                plan.add_set_aside(home, options)?;
            }
        }
        Ok(plan)
    }

    /// Removes for good what `agreed` lists, less anything that has become needed since.
    pub fn prune(
        &self,
        homes: &[Home],
        options: &PruneOptions,
        agreed: &PrunePlan,
    ) -> Result<PrunePlan> {
        let _journal = self.lock_for_change()?;
        let mut plan = self.plan_prune(homes, options)?;
        plan.removed.retain(|one| agreed.removed.contains(one));
        // What the first look spared, perhaps for a failed read, was not agreed to and stays.
        let is_unlisted = |one: &&Spared| plan.spared.iter().all(|now| now.folder != one.folder);
        let earlier = Vec::from_iter(agreed.spared.iter().filter(is_unlisted).cloned());
        plan.spared.extend(earlier);
        plan.unreadable.extend(agreed.unreadable.iter().cloned());
        plan.unreadable.sort();
        plan.unreadable.dedup();
        plan.carry_out(self)?;
        Ok(plan)
    }
}

/// Removes the guard's older snapshots of `home`, so that they do not pile up.
pub(crate) fn rotate_guard_snapshots(root: &Root, home: &Home) -> Result<PrunePlan> {
    let mut guards = find::listing(home, None)?.snapshots;
    guards.retain(|snapshot| snapshot.origin == Origin::Guard && snapshot.is_ours());
    let mut plan = PrunePlan::default();
    plan.add(&guards, fates::of(root, home, &guards, GUARDS_KEPT)?);
    plan.carry_out(root)?;
    Ok(plan)
}

impl PrunePlan {
    fn add(&mut self, snapshots: &[Snapshot], fates: Vec<Fate>) {
        for (folder, fate) in snapshots.iter().map(Pruned::of_snapshot).zip(fates) {
            match fate {
                Fate::Goes => self.removed.push(folder),
                Fate::Spared(reason) => self.spared.push(Spared { folder, reason }),
                _ => {}
            }
        }
    }

    fn add_set_aside(&mut self, home: &Home, options: &PruneOptions) -> Result<()> {
        let mut old = set_aside::list(home.dir())?;
        old.retain(|(_, receipt)| fates::age(receipt.created) >= options.set_aside_age.as_secs());
        for (dir, receipt) in old {
            let folder = Pruned::of_set_aside(home, &dir, &receipt)?;
            match why_set_aside_stays(home, &dir.join(&receipt.file))? {
                Some(reason) => self.spared.push(Spared { folder, reason }),
                None if options.set_aside => self.removed.push(folder),
                None => self.offered.push(folder),
            }
        }
        Ok(())
    }

    fn carry_out(&self, root: &Root) -> Result<()> {
        let rolled_back = self.spared.iter().filter_map(|one| match one.reason {
            SpareReason::RolledBack { messages } => Some((&one.folder, messages)),
            _ => None,
        });
        let mut last_profile = None;
        for (folder, lacking) in rolled_back {
            // The newest of a profile is the last from before the rollback.
            if last_profile.replace(&folder.profile) != Some(&folder.profile) {
                let home = root.place_of(&folder.profile);
                Snapshot::read(&folder.path, None)?.remember_rollback(&home, lacking)?;
            }
        }
        self.removed.iter().try_for_each(|one| remove(&one.path))
    }
}

impl Pruned {
    pub(super) fn of_snapshot(snapshot: &Snapshot) -> Self {
        let Snapshot { id, profile, path, created, size, .. } = snapshot;
        let (id, profile, path) = (id.clone(), profile.clone(), path.clone());
        Self { id, profile, path, created: *created, size: *size }
    }

    pub(super) fn of_set_aside(home: &Home, dir: &Path, receipt: &Receipt) -> Result<Self> {
        Ok(Self {
            id: fs::name(dir).unwrap_or_default().into(),
            profile: home.name().clone(),
            path: dir.into(),
            created: receipt.created,
            size: copy::footprint(&dir.join(&receipt.file))?,
        })
    }
}

pub(super) fn why_set_aside_stays(home: &Home, kept: &Path) -> Result<Option<SpareReason>> {
    let is_owed = guard::debt::outstanding(home.dir())?.iter().any(|(_, store)| store == kept);
    let count = || {
        let messages = Counts::of_copy(kept)?.messages;
        Ok::<_, crate::Error>((compare::behind(&home.store(), kept)?, messages))
    };
    let (lacking, messages) = match kept.ends_with(STORE).then(count) {
        Some(Ok(counted)) => counted,
        Some(Err(error)) if error.is_obstacle() => {
            return Ok(Some(SpareReason::Unreadable));
        }
        _ => (0, 0),
    };
    Ok(spare_set_aside(is_owed, lacking, messages))
}

/// Hides it first, so that a kill leaves no half of it under its name.
pub(super) fn remove(dir: &Path) -> Result<()> {
    let hidden = fs::parent(dir).join(REMOVING);
    fs::remove_tree(&hidden)?;
    fs::rename(dir, &hidden)?;
    fs::remove_tree(&hidden)
}

/// Removes the half-made and half-removed copies that killed runs left in a home.
pub(crate) fn sweep(home: &Home) -> Result<()> {
    let is_litter = |name: &str| name == REMOVING || name.starts_with(".partial");
    for kind in ["snapshots", "set-aside"] {
        let folders = fs::list(&set_aside::backups_dir(home.dir()).join(kind))?;
        let mut litter = folders.iter().filter(|dir| fs::name(dir).is_some_and(is_litter));
        litter.try_for_each(|dir| fs::remove_tree(dir))?;
    }
    Ok(())
}
