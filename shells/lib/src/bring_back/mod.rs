//! Bringing back a whole root from a destination, also where there is none.
//!
//! Every snapshot is fetched, verified and compared before anything changes. Each profile is then
//! made if need be, and restored as any snapshot is, so a run that is cut short can be run again.

mod choose;
mod unfinished;

use std::path::Path;

use serde::Serialize;
use statekeep_core::profile::{Intent, Lifecycle, ProfileName};
use statekeep_core::restore::InsidePath;
use statekeep_hermes::files::{self, ACTIVE};
use statekeep_sqlite::error::advice::quoted;
use statekeep_sqlite::sys::fs;
use statekeep_sqlite::{Action, Error, ErrorKind, Progress, Remedy, Result};

pub(crate) use self::choose::of_one_root;
pub(crate) use self::unfinished::Unfinished;
use crate::destination::open::Joined;
use crate::destination::{self, Place};
use crate::home::{Home, Layout, birth};
use crate::profile::{self, ProfileOptions};
use crate::recovery::Locker;
use crate::restore::{self, Diff, RestoreOptions, Restored};
use crate::snapshot::{Snapshot, elsewhere};

/// What to bring back.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct RootRestoreOptions {
    /// This profile alone, even if it has been deleted.
    pub profile: Option<ProfileName>,
    /// As things stood at this time, in Unix seconds.
    pub at: Option<i64>,
    /// The machine whose root it was, as `HOST` or `HOST:ROOT`, where several share the destination.
    pub host: Option<String>,
    /// As for one snapshot.
    pub restore: RestoreOptions,
    /// Verify and compare, and change nothing.
    pub dry_run: bool,
}

/// What was brought back, or in a dry run would be.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct RootRestored {
    /// Each profile.
    pub profiles: Vec<ProfileRestored>,
    /// What is left for the user to do or to know, a sentence for each thing.
    pub to_do: Vec<String>,
    /// What could not be brought back.
    pub problems: Vec<Error>,
}

/// One profile's part in it.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct ProfileRestored {
    /// The snapshot that it comes from.
    pub snapshot: Snapshot,
    /// Whether the profile had nothing to lose, or did not exist.
    pub is_new: bool,
    /// What a restore was seen to lose and bring back, before it began.
    pub plan: Diff,
    /// What the restore did, if it has been done.
    pub restored: Option<Restored>,
}

type Confirm<'a> = &'a mut dyn FnMut(&[ProfileRestored]) -> Result<()>;

pub(crate) fn run(
    locker: Locker<'_>,
    source: &Path,
    options: &RootRestoreOptions,
    confirm: Confirm<'_>,
) -> Result<RootRestored> {
    let Locker { layout, progress, .. } = locker;
    let (place, mut done) = (Place::named(layout, source)?, RootRestored::default());
    let listing = elsewhere::all(layout, &place)?;
    // One that cannot be read may be the newest.
    done.problems
        .extend(listing.unreadable.into_iter().filter(|it| it.kind() != ErrorKind::NotFound));
    let chosen = choose::snapshots(layout, &place, &listing.snapshots, options, &mut done.to_do)?;
    let Some(newest) = chosen.iter().max_by_key(|one| one.age_key()).cloned() else {
        return Ok(done);
    };
    let note = Unfinished::new(&place, options.profile.clone(), &newest);
    let begin = || {
        let journal = locker.lock()?;
        note.record(layout)?;
        let own = newest.source.clone().map(|it| (it, newest.age_key().0));
        place.adopt(
            layout,
            &journal,
            choose::earlier_roots(&newest).iter().cloned().chain(own).collect(),
        )?;
        Place::named(layout, source)?.join(layout, &journal)
    };
    // With nothing to lose there will be no question, and an empty root must not pass for the restored one.
    let is_bare = !fs::exists(layout.dir())?;
    if !options.dry_run {
        make_root(layout)?;
        if is_bare { begin() } else { locker.lock().map(drop) }?;
    }
    let (mut at_hand, mut damaged, count) = (Vec::new(), Vec::new(), chosen.len());
    for snapshot in chosen {
        let home = layout.place_of(&snapshot.profile);
        let own = match fetch(locker, &snapshot, &mut done.problems) {
            Err(error) if error.kind() == ErrorKind::Corrupt => {
                let error = error.followed_by(&format!("{} is not restored", snapshot.profile));
                damaged.push(error.with_hint(format!(
                    "`-p {} --at TIME` takes an earlier snapshot of it",
                    snapshot.profile
                )));
                continue;
            }
            own => own?,
        };
        restore::admit(layout, &home, &own)?;
        let plan = restore::diff::of(&home, &own, options.restore, progress)?;
        done.problems.extend(gaps(&snapshot, &listing.snapshots));
        done.profiles.push(ProfileRestored {
            snapshot,
            is_new: !plan.loses_anything(),
            plan,
            restored: None,
        });
        at_hand.push(own);
    }
    if done.profiles.iter().any(|one| !one.is_new) && !damaged.is_empty() {
        return Err(damaged
            .swap_remove(0)
            .followed_by("no other is either; `-p NAME` takes one alone"));
    }
    done.problems.extend(damaged);
    done.to_do.extend(left_to_do(layout, &place, &done.profiles)?);
    if options.dry_run {
        return Ok(done);
    }
    if done.profiles.iter().any(|one| !one.is_new) {
        confirm(&done.profiles)?;
    }
    if !is_bare {
        begin()?;
    }
    // First all the names, so that no profile's routes are dropped as those of a dead one.
    for one in &done.profiles {
        make_profile(locker, &one.snapshot, &mut done.to_do)?;
    }
    let active = at_hand
        .iter()
        .find(|one| one.profile.is_default())
        .map(active_profile)
        .transpose()?
        .flatten();
    for (one, own) in done.profiles.iter_mut().zip(at_hand) {
        let mut is_agreed = |diff: &Diff| {
            let message = "it has been written to since the loss was shown, and is left as it is";
            if diff.is_within(&one.plan) {
                Ok(())
            } else {
                Err(Error::new(ErrorKind::Busy, message))
            }
        };
        let home = layout.place_of(&own.profile);
        match locker
            .run(|locked| restore::restore(locked, &home, &own, options.restore, &mut is_agreed))
        {
            Ok(restored) => one.restored = Some(restored),
            Err(error) => done.problems.push(error.at(home.dir())),
        }
    }
    let _journal = locker.lock()?;
    if let Some(name) = active.filter(|name| layout.is_live(name))
        && layout.chosen_name()?.is_none()
    {
        layout.set_active(&name)?;
    }
    if done.profiles.iter().filter(|one| one.restored.is_some()).count() == count {
        note.clear(layout)?;
    }
    Ok(done)
}

/// The snapshot, verified and in a folder. A profile that has no store is better off with part of it,
/// and `problems` then gets each file that its repository has lost.
fn fetch(
    Locker { layout, progress, .. }: Locker<'_>,
    snapshot: &Snapshot,
    problems: &mut Vec<Error>,
) -> Result<Snapshot> {
    let (own, lost) = if fs::exists(&layout.place_of(&snapshot.profile).store())? {
        (snapshot.at_hand(layout, progress)?.into_owned(), Default::default())
    } else {
        snapshot.remains(layout, progress)?
    };
    let verification = own.verify(progress)?;
    if !verification.ok {
        return Err(snapshot.refusal(&verification));
    }
    problems.extend(lost.into_iter().map(|(file, error)| {
        let hint = format!(
            "`statekeep -p {} snapshot log {}` shows its other versions",
            snapshot.profile,
            quoted(file.as_str())
        );
        error
            .followed_by(&format!("{file} of {} is not restored", snapshot.profile))
            .with_hint(hint)
    }));
    Ok(own)
}

pub(crate) fn home_for(
    locker @ Locker { layout, progress, .. }: Locker<'_>,
    snapshot: &Snapshot,
    dry_run: bool,
) -> Result<Home> {
    let name = &snapshot.profile;
    match layout.lifecycle(name)? {
        Lifecycle::Live if layout.dir().is_dir() => {}
        Lifecycle::Live | Lifecycle::Absent if dry_run => {}
        Lifecycle::Live | Lifecycle::Absent => {
            let verification = snapshot.verify(progress)?;
            if !verification.ok {
                return Err(snapshot.refusal(&verification));
            }
            make_root(layout)?;
            make_profile(locker, snapshot, &mut Vec::new())?;
        }
        Lifecycle::Tombstoned => {
            let source = quoted(snapshot.path.ancestors().nth(2).unwrap_or(&snapshot.path));
            let hint = format!("`statekeep restore {source} -p {name}` brings it back");
            return Err(layout.no_such_profile(name).with_hint(hint));
        }
        Lifecycle::Renamed { .. } => return Err(layout.no_such_profile(name)),
    }
    Ok(layout.place_of(name))
}

/// Makes the repository if there is none, joins it, and looks for a past that this root does not know of.
pub(crate) fn join(
    layout: &Layout,
    place: Place,
    dry_run: bool,
    progress: &Progress,
) -> Result<Joined> {
    let mut joined = place.clone().init(layout, dry_run, progress)?;
    if !joined.created {
        let all = elsewhere::all(layout, &place)?.snapshots;
        joined.namesakes = choose::namesakes(&destination::source(layout)?, &place, &all);
    }
    Ok(joined)
}

pub(crate) fn make_root(layout: &Layout) -> Result<()> {
    let existing = layout.dir().ancestors().find(|dir| dir.is_dir());
    fs::create_dirs(existing.unwrap_or(layout.dir()), layout.dir())
}

fn make_profile(locker: Locker<'_>, snapshot: &Snapshot, notes: &mut Vec<String>) -> Result<()> {
    let name = &snapshot.profile;
    let intent = Intent::Create { name: name.clone() };
    if locker.layout.has_home(name)? && !locker.layout.unfinished()?.contains(&intent) {
        return Ok(());
    }
    let change = profile::carry_out(locker, intent, ProfileOptions::default())?;
    let born = snapshot.manifest.statekeep.as_ref().and_then(|record| record.born_ms);
    birth::set(locker.layout.place_of(name).dir(), born)?;
    notes.extend(
        change
            .aliases
            .is_empty()
            .then(|| format!("{name} got no alias; run it as `hermes -p {name}`")),
    );
    Ok(())
}

fn active_profile(snapshot: &Snapshot) -> Result<Option<ProfileName>> {
    let bytes = InsidePath::try_from(ACTIVE.to_owned())
        .ok()
        .map(|file| snapshot.read_file(&file))
        .transpose()?;
    Ok(bytes.flatten().and_then(|bytes| fs::decode(&bytes).ok()?.parse().ok()))
}

/// An error for each thing that the home had, and of which the snapshot has no good copy.
fn gaps(snapshot: &Snapshot, all: &[Snapshot]) -> Vec<Error> {
    let damaged = snapshot.damaged.iter().map(|file| (file, "was damaged"));
    let gaps = damaged.chain(snapshot.unread.keys().map(|file| (file, "could not be read")));
    let gap = |(file, why): (&String, &str)| {
        let message = format!(
            "{}: {file} {why} when {} was taken, and is not restored",
            snapshot.profile, snapshot.id
        );
        let error =
            Error::new(ErrorKind::Corrupt, message).of_profile(Some(snapshot.profile.clone()));
        let is_good = |one: &&Snapshot| {
            (&one.profile, &one.source) == (&snapshot.profile, &snapshot.source)
                && !one.damaged.contains(file)
                && one.age_key() < snapshot.age_key()
                && one
                    .whole()
                    .is_ok_and(|it| it.files.keys().any(|it| files::is_within(it.as_str(), file)))
        };
        match all.iter().find(is_good) {
            Some(earlier) => error.with_remedy(
                "`{}` takes an earlier copy",
                Action::RestoreOnly(vec![file.clone()], earlier.reference()),
            ),
            None => error.with_hint("no earlier snapshot there has it"),
        }
    };
    let ahead = snapshot.manifest.statekeep.as_ref().and_then(|it| it.rolled_back_past.as_ref());
    let ahead = all.iter().find(|one| Some(&one.id) == ahead && one.profile == snapshot.profile);
    let rollback = ahead.map(|ahead| {
        let message = format!(
            "{}: its store had been rolled back when {} was taken, and lacks messages of {}",
            snapshot.profile, snapshot.id, ahead.id
        );
        Error::new(ErrorKind::Corrupt, message)
            .with_remedy("`{}` adds them", Action::MergeSnapshot(ahead.reference()))
            .of_profile(Some(snapshot.profile.clone()))
    });
    gaps.map(gap).chain(rollback).collect()
}

fn left_to_do(layout: &Layout, place: &Place, profiles: &[ProfileRestored]) -> Result<Vec<String>> {
    let (mut to_do, ours) = (Vec::new(), destination::source(layout)?);
    for Snapshot { profile, bulk, scope, left_out, .. } in profiles.iter().map(|one| &one.snapshot)
    {
        let folders = Vec::from_iter(bulk.keys().map(String::as_str)).join(", ");
        to_do.extend((!bulk.is_empty()).then(|| {
            format!(
                "{profile}: its snapshot leaves out {folders}; copy those by hand if you want them"
            )
        }));
        to_do.extend(
            left_out
                .iter()
                .map(|file| format!("{profile}: {file} was never stored, because of its name")),
        );
        let is_quick = *scope == statekeep_hermes::manifest::Scope::Quick;
        to_do.extend(is_quick.then(|| {
            format!("{profile}: its snapshot is a quick one, with no persona, skills or scripts")
        }));
    }
    if profiles
        .iter()
        .any(|one| one.snapshot.source.as_ref().is_some_and(|it| it.host != ours.host))
    {
        to_do.push("stop Hermes on the old machine: two gateways would answer the same chats, and spend each other's logins".into());
    }
    if profiles.iter().any(|one| one.is_new && one.snapshot.profile.is_default()) {
        to_do.push(
            "install Hermes, and run `hermes gateway install` for each profile that had a service"
                .into(),
        );
        to_do.push(
            "log in again where Hermes asks: a login that was renewed after the snapshot is spent"
                .into(),
        );
        let protect = format!("{} {}", Remedy::from(Action::Protect), quoted(place.shown()));
        to_do.extend(
            place.is_repository.then(|| format!("run `{protect}` to go on with the backups")),
        );
    }
    Ok(to_do)
}
