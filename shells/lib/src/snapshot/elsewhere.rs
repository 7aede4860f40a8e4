//! Listing the snapshots in destinations.

use statekeep_core::profile::ProfileName;
use statekeep_hermes::manifest::Source;
use statekeep_sqlite::sys::fs;
use statekeep_sqlite::{ErrorKind, Result};

use super::held::Held;
use super::{Listing, Snapshot};
use crate::destination::open::Asked;
use crate::destination::{self, Place};
use crate::home::{Home, Layout};
use crate::identity::renames;

/// Every root's snapshots at `place`, under the names that their profiles have now.
pub(crate) fn all(layout: &Layout, place: &Place) -> Result<Listing> {
    place.require_present()?;
    listing(layout, place, None, Asked::ByName)
}

/// Those of `home` that this very root sent there, and may prune.
pub(crate) fn own(layout: &Layout, home: &Home, place: &Place) -> Result<Listing> {
    let (mut listing, ours) =
        (listing(layout, place, Some(home), Asked::ByName)?, destination::source(layout)?);
    listing.snapshots.retain(|one| one.source.as_ref().is_none_or(|theirs| *theirs == ours));
    Ok(listing)
}

/// The past of `home`, or of every profile, in every remembered destination.
pub(crate) fn remembered(layout: &Layout, home: Option<&Home>) -> Result<Listing> {
    let (mut all, ours) = (Listing::default(), destination::source(layout)?);
    for place in destination::remembered(layout)? {
        match listing(layout, &place, home, Asked::InPassing) {
            Ok(mut listing) => {
                // Two clones of a machine have one id, so only what came before our first is ours.
                let own = listing.snapshots.iter().rfind(|one| one.source.as_ref() == Some(&ours));
                let first = own.map_or(i64::MAX, |one| one.age_key().0);
                let is_former_name =
                    |it: &Source| it.id.is_some() && (&it.id, &it.root) == (&ours.id, &ours.root);
                listing.snapshots.retain(|one| {
                    let (source, time) = (one.source.as_ref(), one.age_key().0);
                    place.is_past_of(&ours, source, time)
                        || (time < first && source.is_some_and(is_former_name))
                });
                all.add(listing);
            }
            Err(error) if error.kind() == ErrorKind::Cancelled => return Err(error),
            Err(error) => all.unreachable.push(error),
        }
    }
    Ok(all)
}

fn listing(layout: &Layout, place: &Place, home: Option<&Home>, asked: Asked) -> Result<Listing> {
    place.require_mounted()?;
    let mut listing = if place.is_repository {
        in_repository(layout, place, asked)?
    } else {
        let mut folders = Vec::new();
        for folder in fs::list(&place.location)? {
            let Some(name) = fs::name(&folder).and_then(|name| ProfileName::exact(name).ok())
            else {
                continue;
            };
            let name = renames::present_name(layout, &name)?;
            folders.extend(home.is_none_or(|home| *home.name() == name).then_some(folder));
        }
        Listing::of(&folders, None)?
    };
    // Looking a name up reads every profile, and a thousand snapshots have only a few.
    let mut names = std::collections::BTreeMap::new();
    for snapshot in &mut listing.snapshots {
        let then = snapshot.profile.clone();
        let now =
            names.get(&then).cloned().map_or_else(|| renames::present_name(layout, &then), Ok)?;
        names.insert(then, now.clone());
        (snapshot.profile, snapshot.destination) = (now, Some(place.shown()));
    }
    listing.snapshots.retain(|one| home.is_none_or(|home| one.profile == *home.name()));
    Ok(listing)
}

fn in_repository(layout: &Layout, place: &Place, asked: Asked) -> Result<Listing> {
    let (repository, mut listing) = (place.open(layout, asked)?, Listing::default());
    for entry in repository.entries()? {
        match entry.and_then(|entry| Held::new(repository.clone(), entry).snapshot(place)) {
            Ok(snapshot) => listing.snapshots.push(snapshot),
            Err(error) => listing.unreadable.push(error),
        }
    }
    let key = |one: &Snapshot| (one.age_key(), one.held.as_ref().map(|it| it.entry.tree.clone()));
    listing.snapshots.sort_by_cached_key(|one| std::cmp::Reverse((key(one), one.pinned)));
    listing.snapshots.dedup_by(|twin, kept| {
        let is_twin = key(twin) == key(kept);
        if let (true, Some(twin), Some(kept)) = (is_twin, &twin.held, &mut kept.held) {
            kept.twins.push(twin.entry.key.clone());
        }
        is_twin
    });
    Ok(listing)
}
