//! Which snapshots in a destination make up a root.

use std::collections::BTreeSet;

use statekeep_core::profile::{Lifecycle, ProfileName};
use statekeep_hermes::manifest::Source;
use statekeep_sqlite::error::advice::quoted;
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
    let (ours, every_root) = (destination::source(layout)?, all);
    let mut all =
        of_one_root(&ours, all, options.host.as_deref()).map_err(|it| it.at(&place.shown()))?;
    if let Some(chosen) =
        all.first().and_then(|one| one.source.as_ref()).filter(|_| options.host.is_none())
    {
        to_do.extend(namesakes(chosen, place, every_root));
    }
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
                to_do.extend(newer.map(|it| format!("{name}: its newest snapshot, {}, has a damaged or empty store, so {} is used; `snapshot restore {0} --only PATH` takes a file that is newer", it.id, latest.id)));
                chosen.push(latest.clone());
            }
            None => to_do.push(format!("{name} has no good snapshot there, and is not restored")),
        }
    }
    let others = BTreeSet::from_iter(
        all.iter()
            .map(|one| one.profile.as_str())
            .filter(|name| chosen.iter().all(|one: &Snapshot| one.profile.as_str() != *name)),
    );
    let others = Vec::from_iter(others).join(", ");
    if !others.is_empty() && options.profile.is_none() {
        to_do.push(format!("it also has snapshots of profiles that are not restored; `-p NAME` brings one back: {others}"));
    }
    if chosen.is_empty() {
        let whose = options.profile.as_ref().map(|name| format!(" of {name}")).unwrap_or_default();
        let others =
            if others.is_empty() { others } else { format!("; it has snapshots of {others}") };
        let when = if options.at.is_some() { " from that time or before" } else { "" };
        return Err(Error::new(
            ErrorKind::NotFound,
            format!("it has no good snapshot{whose}{when}{others}"),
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
    // A root that was lost lives on in the one that was restored from it.
    let current = all.iter().filter(|one| host.is_some() || !has_heir(one, all));
    let sources = current.filter_map(|one| one.source.as_ref());
    let is_meant = |it: &&Source| {
        host.is_none_or(|host| {
            it.host.eq_ignore_ascii_case(host)
                || [format!("{}:{}", it.host, it.root), it.to_string()].contains(&host.into())
        })
    };
    let mut roots = BTreeSet::from_iter(sources.filter(is_meant).map(Source::to_string));
    let is_named_like_ours = |it: &String| it.starts_with(&format!("{}:{}#", ours.host, ours.root));
    if roots.contains(&ours.to_string()) {
        roots = [ours.to_string()].into();
    } else if roots.iter().any(is_named_like_ours) {
        roots.retain(is_named_like_ours);
    }
    if roots.len() > 1 || (roots.is_empty() && host.is_some()) {
        let (kind, lead) = if roots.is_empty() {
            (ErrorKind::NotFound, "it has none of that host")
        } else {
            (ErrorKind::Refused, "several roots back up to it")
        };
        let known = Vec::from_iter(newest_of_each_root(all).into_iter().map(describe)).join(", ");
        return Err(Error::new(kind, format!("{lead}; it has snapshots of {known}"))
            .with_hint("name one with --host NAME, or with --host and all that is shown of it"));
    }
    let is_its = |one: &&Snapshot| {
        one.source.as_ref().is_none_or(|source| roots.contains(&source.to_string()))
    };
    let newest = all.iter().find(is_its);
    let is_past = |one: &&Snapshot| newest.is_some_and(|newest| is_heir_of(newest, one));
    Ok(all.iter().filter(|one| is_its(one) || is_past(one)).cloned().collect())
}

pub(super) fn earlier_roots(snapshot: &Snapshot) -> &[(Source, i64)] {
    snapshot.manifest.statekeep.as_ref().map_or(&[], |record| &record.earlier_roots)
}

/// Whether the root of `later` was restored from that of `earlier`, once that had been taken.
fn is_heir_of(later: &Snapshot, earlier: &Snapshot) -> bool {
    let covers = |(root, until): &(Source, i64)| {
        earlier.source.as_ref() == Some(root) && earlier.age_key().0 <= *until
    };
    earlier_roots(later).iter().any(covers)
}

fn has_heir(snapshot: &Snapshot, all: &[Snapshot]) -> bool {
    all.iter().any(|later| is_heir_of(later, snapshot))
}

/// A sentence for each other root of the same name as `ours`: most likely one that was lost.
pub(super) fn namesakes(ours: &Source, place: &Place, all: &[Snapshot]) -> Vec<String> {
    let sentence = |(source, newest): (&Source, &Snapshot)| {
        let is_stranger = source.is_named_like(ours)
            && !has_heir(newest, all)
            && !place.is_past_of(ours, Some(source), newest.age_key().0);
        let restore = format!(
            "statekeep restore {} --host {}",
            quoted(place.shown()),
            quoted(source.to_string())
        );
        is_stranger.then(|| format!("it also holds another root of this name, {}; if that was yours, `{restore}` brings it back", describe((source, newest))))
    };
    newest_of_each_root(all).into_iter().filter_map(sentence).collect()
}

/// Of its default profile, if it has any of that.
fn newest_of_each_root(newest_first: &[Snapshot]) -> Vec<(&Source, &Snapshot)> {
    let mut all =
        Vec::from_iter(newest_first.iter().filter_map(|one| Some((one.source.as_ref()?, one))));
    all.sort_by_cached_key(|(source, one)| (source.to_string(), !one.profile.is_default()));
    all.dedup_by_key(|(source, _)| *source);
    all
}

fn describe((source, newest): (&Source, &Snapshot)) -> String {
    format!("{source} (messages in {}: {})", newest.id, newest.counts.unwrap_or_default().messages)
}
