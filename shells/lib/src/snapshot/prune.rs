//! Removing old snapshots and set-aside files. [`Retention`] decides which may go.

use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use statekeep_core::restore::retention::{Candidate, Retention, Stake};

use super::{Origin, Snapshot, find};
use crate::replace::set_aside;
use crate::sqlite::copy;
use crate::sys::fs;
use crate::{Home, ProfileName, Result, Root, guard};

const MONTH: Duration = Duration::from_secs(30 * 86_400);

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

/// What a prune removes. Hermes's own snapshots are never in it.
#[derive(Debug, Default, Serialize)]
#[non_exhaustive]
pub struct PrunePlan {
    /// What goes.
    pub removed: Vec<Pruned>,
    /// Old set-aside stores that stay, since [`PruneOptions::set_aside`] is not set.
    pub offered: Vec<Pruned>,
}

impl Root {
    /// Works out what [`Self::prune`] would remove.
    pub fn plan_prune(&self, homes: &[Home], options: &PruneOptions) -> Result<PrunePlan> {
        let retention = Retention { count: options.keep, seconds: options.younger_than.as_secs() };
        let mut plan = PrunePlan::default();
        for home in homes {
            let mut ours = find::listing(home, options.elsewhere.as_deref())?.snapshots;
            ours.retain(|snapshot| {
                snapshot.origin != Origin::Hermes && !is_in_hermes_folder(snapshot)
            });
            let all = find::listing(home, None)?.snapshots;
            plan.removed.extend(expendable(self, &ours, retention, |one| {
                one.stake(home, &all) != Stake::Nothing
            })?);
            if options.elsewhere.is_some() {
                continue;
            }
            for (path, receipt) in set_aside::list(home.dir())? {
                let (size, created) =
                    (copy::footprint(&path.join(&receipt.file))?, receipt.created);
                let id = fs::name(&path).unwrap_or_default().into();
                let list = if options.set_aside { &mut plan.removed } else { &mut plan.offered };
                if age(created) >= options.set_aside_age.as_secs() {
                    list.push(Pruned { id, profile: home.name().clone(), path, created, size });
                }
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
        plan.removed.iter().try_for_each(|one| remove(&one.path))?;
        Ok(plan)
    }
}

/// Removes all but the last two of the guard's snapshots, unless the store has lost their history.
pub(crate) fn retire_guard_snapshots(root: &Root, home: &Home) -> Result<Vec<String>> {
    let all = find::listing(home, None)?.snapshots;
    let mut guards = all.clone();
    guards.retain(|snapshot| snapshot.origin == Origin::Guard && !is_in_hermes_folder(snapshot));
    let has_lost_history = |snapshot: &Snapshot| snapshot.stake(home, &all) != Stake::Nothing;
    let retired = expendable(root, &guards, Retention { count: 2, seconds: 0 }, has_lost_history)?;
    retired.into_iter().map(|one| remove(&one.path).map(|()| one.id)).collect()
}

fn expendable(
    root: &Root,
    newest_first: &[Snapshot],
    retention: Retention,
    is_needed: impl Fn(&Snapshot) -> bool,
) -> Result<Vec<Pruned>> {
    if newest_first.len() <= retention.count {
        return Ok(Vec::new());
    }
    let running = guard::open_runs(root)?;
    let mut candidates = Vec::new();
    let mut proven = false;
    for (at, snapshot) in newest_first.iter().enumerate() {
        // Hashing takes time, and only the first good one with history needs proving.
        let good = snapshot.looks_good() && (proven || snapshot.verify(root.progress())?.ok);
        proven |= good && snapshot.has_rows();
        let run = snapshot.manifest.statekeep.as_ref().and_then(|record| record.run);
        let needed = run.is_some_and(|run| running.contains(&run))
            || (at >= retention.count && is_needed(snapshot));
        candidates.push(Candidate {
            age: age(snapshot.created),
            good,
            has_rows: snapshot.has_rows(),
            needed,
        });
    }
    let chosen = retention
        .expendable(&candidates)
        .into_iter()
        .filter_map(|at| newest_first.get(at).cloned());
    Ok(chosen
        .map(|Snapshot { id, profile, path, created, size, .. }| Pruned {
            id,
            profile,
            path,
            created,
            size,
        })
        .collect())
}

fn is_in_hermes_folder(snapshot: &Snapshot) -> bool {
    fs::parent(&snapshot.path).ends_with("state-snapshots")
}

fn age(created: i64) -> u64 {
    Timestamp::now().as_second().saturating_sub(created).max(0).unsigned_abs()
}

/// Hides it first, so that a kill leaves no half of it under its name.
fn remove(dir: &Path) -> Result<()> {
    let hidden = fs::parent(dir).join(".removing");
    fs::remove_tree(&hidden)?;
    fs::rename(dir, &hidden)?;
    fs::remove_tree(&hidden)
}
