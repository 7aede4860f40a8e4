//! Finding snapshots: in a home, on another disk, by id or by path.

use std::path::{Path, PathBuf};

use serde::{Serialize, Serializer};
use statekeep_core::profile::ProfileName;
use statekeep_core::restore::RunId;
use statekeep_hermes::files::STORE;
use statekeep_sqlite::sys::fs;
use statekeep_sqlite::sys::paths::backups_dir;
use statekeep_sqlite::{Action, Error, ErrorKind, Progress, Result};

use super::{Snapshot, manifest};
use crate::hermes::compare;
use crate::home::{Home, Layout};
use crate::identity::renames;

/// Snapshots, newest first.
#[derive(Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Listing {
    /// Those whose manifests can be read.
    pub snapshots: Vec<Snapshot>,
    /// What is wrong with each of the others.
    #[serde(serialize_with = "as_messages")]
    pub unreadable: Vec<Error>,
}

impl Listing {
    pub(crate) fn of(folders: &[PathBuf], owner: Option<&ProfileName>) -> Result<Self> {
        let mut listing = Self::default();
        for folder in folders {
            for dir in fs::list(folder)?.iter().filter(|dir| is_published(dir)) {
                if fs::metadata(dir).is_ok_and(|found| found.is_none_or(|it| !it.is_dir())) {
                    continue;
                }
                match Snapshot::read(dir, owner) {
                    Ok(snapshot) => listing.snapshots.push(snapshot),
                    Err(error) => listing.unreadable.push(error),
                }
            }
        }
        listing.snapshots.sort_by_key(|snapshot| std::cmp::Reverse(snapshot.age_key()));
        Ok(listing)
    }

    /// Adds how far each is behind its live store.
    pub(crate) fn with_lag(mut self, layout: &Layout, progress: &Progress) -> Result<Self> {
        for snapshot in self.snapshots.iter_mut().filter(|snapshot| snapshot.looks_good()) {
            progress.check()?;
            snapshot.behind =
                compare::behind(&snapshot.store(), &layout.place_of(&snapshot.profile).store())
                    .ok();
        }
        Ok(self)
    }
}

fn as_messages<S: Serializer>(errors: &[Error], out: S) -> Result<S::Ok, S::Error> {
    out.collect_seq(errors.iter().map(Error::to_string))
}

fn is_published(dir: &Path) -> bool {
    fs::name(dir).is_some_and(|name| !name.starts_with('.') && !name.ends_with(".partial"))
}

/// Where our snapshots of a home go, unless another place is named.
pub(crate) fn own_folder(home: &Path) -> PathBuf {
    backups_dir(home).join("snapshots")
}

/// Our snapshots and Hermes's that lie in a home.
pub(crate) fn of_home(home: &Path, owner: Option<&ProfileName>) -> Result<Listing> {
    Listing::of(&[own_folder(home), home.join("state-snapshots")], owner)
}

/// The snapshot in a home that a guard stamped with `run`. If it may be one that cannot be read
/// just now, that is an error: it must not pass for gone.
pub(crate) fn of_run(home: &Home, run: RunId) -> Result<Option<Snapshot>> {
    let Listing { snapshots, unreadable } = of_home(home.dir(), Some(home.name()))?;
    let found = snapshots.into_iter().find(|one| one.run() == Some(run));
    match unreadable.into_iter().find(Error::is_obstacle) {
        Some(error) if found.is_none() => Err(error),
        _ => Ok(found),
    }
}

/// Whether a store that is empty now is known to have had rows.
pub(crate) fn had_history(store: &Path) -> Result<bool> {
    if !store.ends_with(STORE) {
        return Ok(false);
    }
    let Listing { snapshots, unreadable } = of_home(fs::parent(store), None)?;
    if snapshots.iter().any(Snapshot::has_rows) {
        return Ok(true);
    }
    unreadable.into_iter().find(Error::is_obstacle).map_or(Ok(false), Err)
}

/// The snapshots that were sent to `dir`, under the names that their profiles have now.
pub(crate) fn in_folder(layout: &Layout, dir: &Path) -> Result<Listing> {
    let mut folders = fs::list(&fs::resolve(dir)?)?;
    folders.retain(|folder| fs::name(folder).is_some_and(|name| ProfileName::exact(name).is_ok()));
    let mut listing = Listing::of(&folders, None)?;
    for snapshot in &mut listing.snapshots {
        snapshot.profile = renames::present_name(layout, &snapshot.profile)?;
    }
    Ok(listing)
}

/// The snapshot with this id, in `home` or else in one of `others`, or at this path.
pub(crate) fn named(
    layout: &Layout,
    wanted: &Path,
    home: &Home,
    others: &[Home],
) -> Result<Snapshot> {
    let resolved = fs::resolve(wanted).ok();
    let mut matches = Vec::new();
    for candidate in [home].into_iter().chain(others.iter().filter(|other| *other != home)) {
        for folder in [own_folder(candidate.dir()), candidate.dir().join("state-snapshots")] {
            let is_it = |dir: &&PathBuf| {
                dir.file_name() == Some(wanted.as_os_str())
                    || *dir == wanted
                    || Some(*dir) == resolved.as_ref()
            };
            if let Some(dir) = fs::list(&folder)?.iter().find(is_it) {
                matches.push(Snapshot::read(dir, Some(candidate.name()))?);
            }
        }
        if candidate == home && !matches.is_empty() {
            break;
        }
    }
    // One of ours that was copied into Hermes's folder is the same snapshot.
    matches.dedup_by_key(|one| (one.profile.clone(), one.origin, one.age_key()));
    let name = wanted.display();
    match (matches.pop(), matches.is_empty(), resolved) {
        (Some(snapshot), true, _) => Ok(snapshot),
        (Some(_), false, _) => {
            Err(Error::new(ErrorKind::Refused, format!("several snapshots have the id {name}"))
                .with_hint("name its profile, or give its folder"))
        }
        (None, _, Some(path)) => {
            let dir = if path.ends_with(manifest::FILE) { fs::parent(&path) } else { &path };
            let snapshot = Snapshot::read(dir, None)?;
            let profile = match snapshot.manifest.statekeep {
                Some(_) if !others.is_empty() => renames::present_name(layout, &snapshot.profile)?,
                _ => home.name().clone(),
            };
            Ok(Snapshot { profile, ..snapshot })
        }
        (None, _, None) => {
            Err(Error::new(ErrorKind::NotFound, format!("there is no snapshot {name}"))
                .with_remedy("`{}` shows them", Action::ListSnapshots))
        }
    }
}

pub(crate) fn listing(home: &Home, elsewhere: Option<&Path>) -> Result<Listing> {
    let Some(dir) = elsewhere else { return of_home(home.dir(), Some(home.name())) };
    fs::resolve(dir)?;
    Listing::of(&[dir.join(home.name().as_str())], Some(home.name()))
}
