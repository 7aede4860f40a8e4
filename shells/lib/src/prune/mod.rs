//! Removing old snapshots and set-aside stores. The core decides which may go.

pub(crate) mod by_hand;
mod fates;

use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use statekeep_core::profile::ProfileName;
use statekeep_core::restore::RunId;
pub use statekeep_core::restore::prune::Reason as SpareReason;
use statekeep_core::restore::prune::{Fate, spare_set_aside};
use statekeep_core::restore::retention::Retention;
use statekeep_hermes::files::STORE;
use statekeep_hermes::manifest::Origin;
use statekeep_sqlite::db::copy;
use statekeep_sqlite::replace::set_aside::{self, Receipt};
use statekeep_sqlite::sys::fs;
use statekeep_sqlite::{Error, Progress, Result};

use self::fates::Rule;
use crate::destination::Place;
use crate::destination::open::Asked;
use crate::hermes::{compare, counts};
use crate::home::{Home, Layout};
use crate::locked::Locked;
use crate::snapshot::{REMOVING, Snapshot, elsewhere, find};

const MONTH: Duration = Duration::from_secs(30 * 86_400);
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
    /// Prune the folder or repository that backups were sent to, and not the homes. Only the
    /// snapshots that this root sent there can go.
    pub elsewhere: Option<PathBuf>,
    /// Go by hour, day, week and month, and not by `keep` and `younger_than`.
    pub thin: bool,
}

impl Default for PruneOptions {
    fn default() -> Self {
        Self {
            keep: 10,
            younger_than: MONTH,
            set_aside: false,
            set_aside_age: MONTH,
            elsewhere: None,
            thin: false,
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
    /// What stays although the options would let it go. [`Root::remove_snapshot`](crate::Root::remove_snapshot) removes one.
    pub spared: Vec<Spared>,
    /// What is wrong with each snapshot whose manifest could not be read. Those stay too.
    pub unreadable: Vec<String>,
    #[serde(skip)]
    snapshots: Vec<Snapshot>,
}

/// What the unfinished guards of one home still need.
#[derive(Debug, Default)]
pub(crate) struct Needed {
    /// The stamps of their snapshots.
    pub(crate) runs: Vec<RunId>,
    /// The set-aside stores whose newer messages they owe.
    pub(crate) stores: Vec<PathBuf>,
}

/// What it takes to tell which copies may go.
#[derive(Clone, Copy)]
pub(crate) struct Judge<'a> {
    pub(crate) layout: &'a Layout,
    pub(crate) progress: &'a Progress,
    pub(crate) needed: fn(&Layout, &Home) -> Result<Needed>,
    pub(crate) now: Timestamp,
    /// Whether a repository's snapshot is read back before an older one goes for its sake, and not
    /// only looked for.
    pub(crate) reads_back: bool,
}

impl Judge<'_> {
    pub(crate) fn plan(&self, homes: &[Home], options: &PruneOptions) -> Result<PrunePlan> {
        let retention = Retention { count: options.keep, seconds: options.younger_than.as_secs() };
        let rule = if options.thin { Rule::Thin } else { Rule::Keep(retention) };
        let place =
            options.elsewhere.as_ref().map(|it| Place::named(self.layout, it)).transpose()?;
        let mut plan = PrunePlan::default();
        for home in homes {
            let listing = match &place {
                Some(place) => place
                    .require_present()
                    .and_then(|()| elsewhere::own(self.layout, home, place))?,
                None => find::listing(home)?,
            };
            plan.unreadable.extend(listing.unreadable.iter().map(ToString::to_string));
            let mut ours = listing.snapshots;
            ours.retain(Snapshot::is_ours);
            plan.add(&ours, self.fates(home, &ours, rule)?);
            if options.elsewhere.is_none() {
                plan.add_set_aside(self, home, options)?;
            }
        }
        Ok(plan)
    }

    pub(crate) fn prune(
        &self,
        homes: &[Home],
        options: &PruneOptions,
        agreed: &PrunePlan,
    ) -> Result<PrunePlan> {
        let mut plan = self.plan(homes, options)?;
        plan.removed.retain(|one| agreed.removed.contains(one));
        // What the first look spared, perhaps for a failed read, was not agreed to and stays.
        let is_unlisted = |one: &&Spared| plan.spared.iter().all(|now| now.folder != one.folder);
        let earlier = Vec::from_iter(agreed.spared.iter().filter(is_unlisted).cloned());
        plan.spared.extend(earlier);
        plan.unreadable.extend(agreed.unreadable.iter().cloned());
        plan.unreadable.sort();
        plan.unreadable.dedup();
        plan.carry_out(self.layout)?;
        Ok(plan)
    }

    /// Prunes a repository, as the schedule does.
    pub(crate) fn prune_unasked(
        &self,
        homes: &[Home],
        options: &PruneOptions,
    ) -> Result<PrunePlan> {
        let plan = self.plan(homes, options)?;
        plan.carry_out(self.layout)?;
        Ok(plan)
    }

    /// Frees the space that the snapshots which were removed from a repository took.
    pub(crate) fn tidy(&self, place: &Place) -> Result<()> {
        self.progress.report("Freeing space", 0, 0)?;
        place.open(self.layout, Asked::ByName)?.tidy()
    }

    /// Removes the guard's older snapshots of `home`, so that they do not pile up.
    pub(crate) fn rotate_guards(&self, locked: Locked<'_>, home: &Home) -> Result<PrunePlan> {
        let mut guards = find::listing(home)?.snapshots;
        guards.retain(|snapshot| snapshot.origin == Origin::Guard && snapshot.is_ours());
        let mut plan = PrunePlan::default();
        plan.add(&guards, self.fates(home, &guards, Rule::Rotate(GUARDS_KEPT))?);
        plan.carry_out(locked.layout)?;
        Ok(plan)
    }

    fn why_set_aside_stays(&self, home: &Home, kept: &Path) -> Result<Option<SpareReason>> {
        let is_owed = (self.needed)(self.layout, home)?.stores.iter().any(|store| store == kept);
        let count = || {
            let messages = counts::of_copy(kept)?.messages;
            Ok::<_, Error>((compare::behind(&home.store(), kept)?, messages))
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

    /// In seconds.
    fn age(&self, created: i64) -> u64 {
        self.now.as_second().saturating_sub(created).max(0).unsigned_abs()
    }
}

impl PrunePlan {
    fn add(&mut self, snapshots: &[Snapshot], fates: Vec<Fate>) {
        let unwanted = snapshots.iter().zip(&fates).filter(|(_, fate)| **fate != Fate::Wanted);
        self.snapshots.extend(unwanted.map(|(snapshot, _)| snapshot.clone()));
        for (folder, fate) in snapshots.iter().map(Pruned::of_snapshot).zip(fates) {
            match fate {
                Fate::Goes => self.removed.push(folder),
                Fate::Spared(reason) => self.spared.push(Spared { folder, reason }),
                _ => {}
            }
        }
    }

    fn add_set_aside(
        &mut self,
        judge: &Judge<'_>,
        home: &Home,
        options: &PruneOptions,
    ) -> Result<()> {
        let mut old = set_aside::list(home.dir())?;
        old.retain(|(_, receipt)| judge.age(receipt.created) >= options.set_aside_age.as_secs());
        for (dir, receipt) in old {
            let folder = Pruned::of_set_aside(home, &dir, &receipt)?;
            match judge.why_set_aside_stays(home, &dir.join(&receipt.file))? {
                Some(reason) => self.spared.push(Spared { folder, reason }),
                None if options.set_aside => self.removed.push(folder),
                None => self.offered.push(folder),
            }
        }
        Ok(())
    }

    /// Unless it is about a repository, the root's lock must be held.
    fn carry_out(&self, layout: &Layout) -> Result<()> {
        let snapshot = |folder: &Pruned| self.snapshots.iter().find(|one| one.path == folder.path);
        let rolled_back = self.spared.iter().filter_map(|one| match one.reason {
            SpareReason::RolledBack { messages } => Some((&one.folder, messages)),
            _ => None,
        });
        let mut last_profile = None;
        for (folder, lacking) in rolled_back {
            // The newest of a profile is the last from before the rollback.
            if last_profile.replace(&folder.profile) != Some(&folder.profile) {
                let home = layout.place_of(&folder.profile);
                snapshot(folder).map_or(Ok(()), |it| it.remember_rollback(&home, lacking))?;
            }
        }
        self.removed.iter().try_for_each(|one| {
            match snapshot(one).and_then(|it| it.held.as_ref()) {
                Some(held) => held.remove(),
                None => remove(&one.path),
            }
        })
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

/// Hides it first, so that a kill leaves no half of it under its name.
pub(super) fn remove(dir: &Path) -> Result<()> {
    debug_assert!(!fs::parent(dir).ends_with("state-snapshots"), "that one is Hermes's");
    let hidden = fs::parent(dir).join(REMOVING);
    fs::remove_tree(&hidden)?;
    fs::rename(dir, &hidden)?;
    fs::remove_tree(&hidden)
}
