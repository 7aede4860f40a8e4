//! Finding snapshots: in a home, on another disk, by id or by path.

use std::path::{Path, PathBuf};

use serde::{Serialize, Serializer};
use statekeep_core::profile::ProfileName;
use statekeep_core::restore::RunId;
use statekeep_core::restore::choice::{self, Offer};
use statekeep_hermes::files::STORE;
use statekeep_hermes::manifest::{Origin, Scope};
use statekeep_sqlite::sys::fs;
use statekeep_sqlite::sys::paths::backups_dir;
use statekeep_sqlite::{Action, Error, ErrorKind, Progress, Result};

use super::{Snapshot, elsewhere, manifest};
use crate::destination::{Place, sent};
use crate::home::{Home, Layout};
use crate::identity::renames;
use crate::snapshot::loss::{State, notes};

/// The word that stands for the id of a profile's latest good snapshot.
pub(crate) const LATEST: &str = "latest";

/// Each takes several requests to a repository.
const MOST_HELD_COMPARED: usize = 10;

/// Snapshots, newest first.
#[derive(Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Listing {
    /// Those whose manifests can be read.
    pub snapshots: Vec<Snapshot>,
    /// What is wrong with each of the others.
    #[serde(serialize_with = "as_messages")]
    pub unreadable: Vec<Error>,
    /// Why each remembered destination that is not in it could not be listed.
    #[serde(serialize_with = "as_messages")]
    pub unreachable: Vec<Error>,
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

    pub(crate) fn add(&mut self, more: Self) {
        self.snapshots.extend(more.snapshots);
        self.snapshots.sort_by_cached_key(|snapshot| std::cmp::Reverse(snapshot.age_key()));
        self.unreadable.extend(more.unreadable);
        self.unreachable.extend(more.unreachable);
    }

    /// Adds how far each is behind its live store, and what it has that its home lacks.
    pub(crate) fn with_lag(mut self, layout: &Layout, progress: &Progress) -> Result<Self> {
        for snapshot in self.snapshots.iter_mut().filter(|snapshot| snapshot.looks_good()) {
            progress.check()?;
            snapshot.behind = snapshot.behind(&layout.place_of(&snapshot.profile).store()).ok();
        }
        for home in layout.homes_on_disk().unwrap_or_default() {
            self.compare_with(layout, &home, progress)?;
        }
        Ok(self)
    }

    fn compare_with(&mut self, layout: &Layout, home: &Home, progress: &Progress) -> Result<()> {
        let is_own = |it: &Snapshot| it.profile == *home.name() && it.scope != Scope::Part;
        let now =
            self.snapshots.iter().any(is_own).then(|| State::of_home(home, &self.snapshots, None));
        let Some(Ok(now)) = now else { return Ok(()) };
        let (notes, mut held) = (notes::all(home).unwrap_or_default(), 0);
        for snapshot in self.snapshots.iter_mut().filter(|it| is_own(it)) {
            progress.check()?;
            held += usize::from(snapshot.held.is_some());
            if snapshot.held.is_none()
                || held <= MOST_HELD_COMPARED
                || notes.iter().any(|note| note.is_of(snapshot))
            {
                snapshot.home_lacks =
                    State::of_snapshot(snapshot).ok().map(|it| it.gone_in(&now, layout, home));
            }
        }
        Ok(())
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
    let Listing { snapshots, unreadable, .. } = of_home(home.dir(), Some(home.name()))?;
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
    let Listing { snapshots, unreadable, .. } = of_home(fs::parent(store), None)?;
    let was_sent = sent::all(fs::parent(store))?.iter().any(|sent| sent.counts.has_rows());
    if was_sent || snapshots.iter().any(Snapshot::has_rows) {
        return Ok(true);
    }
    unreadable.into_iter().find(Error::is_obstacle).map_or(Ok(false), Err)
}

/// The snapshot with this id, in `home` or else in one of `others`, or at this path, or in a
/// remembered destination.
pub(crate) fn named(
    layout: &Layout,
    wanted: &Path,
    home: &Home,
    others: &[Home],
) -> Result<Snapshot> {
    if wanted == Path::new(LATEST) {
        return pick(everywhere(layout, home)?, wanted, home.name(), false);
    }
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
    match (matches.pop(), matches.is_empty(), resolved) {
        (Some(snapshot), true, _) => Ok(snapshot),
        (Some(_), false, _) => Err(ambiguous(wanted)),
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
            let above = wanted.ancestors().nth(2).filter(|it| !it.as_os_str().is_empty());
            let place = above.map(|it| Place::named(layout, it)).transpose()?;
            let listing = match place.filter(|place| place.is_repository) {
                Some(place) => elsewhere::all(layout, &place)?,
                None => elsewhere::remembered(layout, None)?,
            };
            pick(listing, wanted, home.name(), !others.is_empty())
        }
    }
}

/// The one in `listing` that is `wanted`: of `profile`, or else, if `any_profile`, of another.
pub(crate) fn pick(
    listing: Listing,
    wanted: &Path,
    profile: &ProfileName,
    any_profile: bool,
) -> Result<Snapshot> {
    let Listing { snapshots: mut all, mut unreachable, .. } = listing;
    if wanted == Path::new(LATEST) {
        all.retain(|one| one.profile == *profile);
        // Which is the latest cannot be told while some are out of sight.
        if let Some(error) = unreachable.pop() {
            return Err(error.followed_by("a later snapshot may be there, so name one by its id"));
        }
        all = Vec::from_iter(latest(&all).cloned());
    } else {
        let end = PathBuf::from_iter(wanted.iter().skip(wanted.iter().count().saturating_sub(2)));
        let is_path = wanted.iter().count() > 1;
        all.retain(|one| one.path.ends_with(&end));
        if !is_path && (!any_profile || all.iter().any(|one| one.profile == *profile)) {
            all.retain(|one| one.profile == *profile);
        }
        // As with a folder, a path that is given with a profile is restored as that profile.
        all.iter_mut().filter(|_| !any_profile).for_each(|one| one.profile = profile.clone());
    }
    match (all.pop(), all.is_empty()) {
        (Some(snapshot), true) => Ok(snapshot),
        (Some(_), false) => Err(ambiguous(wanted)),
        (None, _) => Err(unreachable.pop().unwrap_or_else(|| {
            Error::new(ErrorKind::NotFound, format!("there is no snapshot {}", wanted.display()))
                .with_remedy("`{}` shows them", Action::ListSnapshots)
        })),
    }
}

/// The one of a profile's that is meant by "the latest".
pub(crate) fn latest(newest_first: &[Snapshot]) -> Option<&Snapshot> {
    let offer = |one: &Snapshot| {
        let mut offer = Offer::default();
        offer.is_backup =
            !matches!(one.origin, Origin::Restore | Origin::Merge) && one.scope != Scope::Part;
        (offer.is_fit, offer.has_rows) = (one.counts.is_some(), one.has_rows());
        offer
    };
    newest_first.get(choice::latest(&Vec::from_iter(newest_first.iter().map(offer)))?)
}

fn ambiguous(wanted: &Path) -> Error {
    Error::new(ErrorKind::Refused, format!("several snapshots have the id {}", wanted.display()))
        .with_hint("name its profile or its destination, or give its folder")
}

/// Those that lie in `home`.
pub(crate) fn listing(home: &Home) -> Result<Listing> {
    of_home(home.dir(), Some(home.name()))
}

/// Those, and its snapshots in every remembered destination.
pub(crate) fn everywhere(layout: &Layout, home: &Home) -> Result<Listing> {
    let mut all = listing(home)?;
    all.add(elsewhere::remembered(layout, Some(home))?);
    Ok(all)
}
