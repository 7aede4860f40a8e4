//! Which snapshots in a destination make up a root.

use std::collections::BTreeSet;

use statekeep_core::profile::{Lifecycle, ProfileName};
use statekeep_hermes::manifest::Source;
use statekeep_sqlite::{Error, ErrorKind, Result};

use super::RootRestoreOptions;
use crate::destination::{self, Place};
use crate::home::Layout;
use crate::identity::renames;
use crate::snapshot::{Snapshot, find};

/// One for each profile. `to_do` gets a sentence for each that is passed over.
pub(super) fn snapshots(
    layout: &Layout,
    place: &Place,
    all: &[Snapshot],
    options: &RootRestoreOptions,
    to_do: &mut Vec<String>,
) -> Result<Vec<Snapshot>> {
    let mut all = of_one_root(&destination::source(layout)?, all, options.host.as_deref())
        .map_err(|it| it.at(&place.shown()))?;
    all.retain(|one| options.at.is_none_or(|time| one.created <= time));
    let mut chosen = Vec::new();
    for name in
        options.profile.clone().map_or_else(|| profiles(layout, &all), |name| Ok([name].into()))?
    {
        let own = Vec::from_iter(all.iter().filter(|one| one.profile == name).cloned());
        let is_deleted =
            options.profile.is_none() && layout.lifecycle(&name)? == Lifecycle::Tombstoned;
        match find::latest(&own) {
            Some(_) if is_deleted => to_do.push(format!(
                "{name} has been deleted here, and stays so; `-p {name}` brings it back"
            )),
            Some(latest) => {
                let newer = own.first().filter(|newest| newest.id != latest.id);
                to_do.extend(newer.map(|it| format!("{name}: its newest snapshot, {}, has a damaged or empty store, so {} is used", it.id, latest.id)));
                chosen.push(latest.clone());
            }
            None => to_do.push(format!("{name} has no good snapshot there, and is not restored")),
        }
    }
    if chosen.is_empty() {
        let whose = options.profile.as_ref().map(|name| format!(" of {name}")).unwrap_or_default();
        let when = if options.at.is_some() { " from that time or before" } else { "" };
        return Err(Error::new(
            ErrorKind::NotFound,
            format!("it has no good snapshot{whose}{when}"),
        )
        .at(&place.shown())
        .with_hint("`statekeep snapshot list SOURCE` shows what it has"));
    }
    Ok(chosen)
}

/// Those that the root had at its last backup, so that a profile which it deleted stays deleted.
fn profiles(layout: &Layout, newest_first: &[Snapshot]) -> Result<BTreeSet<ProfileName>> {
    let last = newest_first.iter().find(|one| one.has_rows()).or(newest_first.first());
    let listed =
        last.and_then(|one| one.manifest.statekeep.as_ref()).map(|record| &record.profiles);
    match listed.filter(|names| !names.is_empty()) {
        Some(names) => names.iter().map(|name| renames::present_name(layout, name)).collect(),
        None => Ok(newest_first.iter().map(|one| one.profile.clone()).collect()),
    }
}

/// Those of the root that `host` names; with none named, of this root, or of the only one.
pub(crate) fn of_one_root(
    ours: &Source,
    all: &[Snapshot],
    host: Option<&str>,
) -> Result<Vec<Snapshot>> {
    let name = |source: &Source| format!("{}:{}", source.host, source.root);
    let sources = all.iter().filter_map(|one| one.source.as_ref());
    let is_meant = |it: &&Source| {
        host.is_none_or(|host| it.host.eq_ignore_ascii_case(host) || name(it) == host)
    };
    let mut roots = BTreeSet::from_iter(sources.clone().filter(is_meant).map(name));
    if roots.contains(&name(ours)) {
        roots = [name(ours)].into();
    }
    if roots.len() > 1 || (roots.is_empty() && host.is_some()) {
        let known = Vec::from_iter(BTreeSet::from_iter(sources.map(name))).join(", ");
        let (kind, lead) = if roots.is_empty() {
            (ErrorKind::NotFound, "it has none of that host")
        } else {
            (ErrorKind::Refused, "several roots back up to it")
        };
        return Err(Error::new(kind, format!("{lead}; it has snapshots of {known}"))
            .with_hint("name one with --host NAME, or --host NAME:ROOT"));
    }
    let is_its =
        |one: &&Snapshot| one.source.as_ref().is_none_or(|source| roots.contains(&name(source)));
    Ok(all.iter().filter(is_its).cloned().collect())
}
