//! One scheduled run: back up, read back now and then, thin, and note how it went.

use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use statekeep_core::Stored;
use statekeep_sqlite::sys::fs;
use statekeep_sqlite::sys::lock::FileLock;
use statekeep_sqlite::{Action, Error, ErrorKind, Result, versioned};

use super::Schedule;
use crate::destination::{self, Place};
use crate::guard;
use crate::home::Layout;
use crate::prune::{Judge, PruneOptions, Pruned, Spared};
use crate::recovery::Locker;
use crate::repository::mend;
use crate::snapshot::backup::Backup;
use crate::snapshot::{BackupOptions, Snapshot, Verification, elsewhere, rollback};

const DAY: i64 = 86_400;
const READ_BACK_EVERY: i64 = 7 * DAY;

/// What one run did.
#[derive(Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Round {
    /// The snapshots that it added.
    pub snapshots: Vec<Snapshot>,
    /// The earlier ones that still hold all of their profiles.
    pub unchanged: Vec<Snapshot>,
    /// Whether it read those back.
    pub read_back: bool,
    /// The old snapshots that it removed.
    pub removed: Vec<Pruned>,
    /// Those that stay although they are as old.
    pub spared: Vec<Spared>,
    /// What went wrong, or was found wrong.
    #[serde(skip)]
    pub problems: Vec<Error>,
}

/// How the last run ended.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Outcome {
    /// When it began, in Unix seconds.
    pub time: i64,
    /// What went wrong, a sentence for each thing.
    pub problems: Vec<String>,
    /// Whether any of that is damage or loss.
    pub found_damage: bool,
    /// If a repository was found damaged: what to do about it.
    #[serde(default)]
    pub repository_advice: Option<String>,
    /// The ids of the snapshots that failed a verification, and have not passed one since.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unsound: Vec<String>,
    /// When the newest snapshots were last read back whole.
    pub read_back: Option<i64>,
    /// When space was last freed.
    pub tidied: Option<i64>,
}

impl Stored for Outcome {
    const VERSION: u32 = 1;
}

pub(crate) fn last_outcome(layout: &Layout) -> Result<Option<Outcome>> {
    match versioned::read(&file(layout)) {
        // The next run writes it anew.
        Err(error) if error.kind() == ErrorKind::Invalid => Ok(None),
        read => read,
    }
}

/// Notes what the verification of a snapshot in one of this root's repositories has found.
pub(crate) fn note_faults(
    layout: &Layout,
    snapshot: &Snapshot,
    verification: &Verification,
) -> Result<()> {
    let (ours, time) = (destination::source(layout)?, snapshot.age_key().0);
    let is_ours = |place: &Place| place.is_past_of(&ours, snapshot.source.as_ref(), time);
    if verification.facts.intact
        || snapshot.held.is_none()
        || !destination::remembered(layout)?.iter().any(is_ours)
    {
        return Ok(());
    }
    let (error, mut outcome) =
        (unsound(snapshot, &verification.problems), last_outcome(layout)?.unwrap_or_default());
    outcome.unsound.retain(|id| *id != snapshot.id);
    outcome.unsound.push(snapshot.id.clone());
    (outcome.time, outcome.problems) = (Timestamp::now().as_second(), vec![error.to_string()]);
    (outcome.found_damage, outcome.repository_advice) = (true, Some(error.hint().into()));
    versioned::write(&file(layout), &outcome)
}

/// Has the next run read back, since something did not.
pub(crate) fn read_back_soon(layout: &Layout) -> Result<()> {
    let Some(outcome) = last_outcome(layout)? else { return Ok(()) };
    versioned::write(&file(layout), &Outcome { read_back: None, ..outcome })
}

fn file(layout: &Layout) -> PathBuf {
    layout.own_dir().join("last-round.json")
}

pub(crate) fn run(locker @ Locker { layout, progress, .. }: Locker<'_>) -> Result<Round> {
    let places = places(layout)?;
    let _only_run =
        FileLock::acquire(&layout.own_dir().join("protect.lock"), Duration::ZERO, progress)?;
    let (mut outcome, now) =
        (last_outcome(layout)?.unwrap_or_default(), Timestamp::now().as_second());
    let is_due = |last: Option<i64>, period| {
        last.is_none_or(|last| !(0..period).contains(&now.saturating_sub(last)))
    };
    // After damage, so that it is reported until it is gone.
    let read_back = outcome.found_damage || is_due(outcome.read_back, READ_BACK_EVERY);
    let (mut round, tidies) =
        (Round { read_back, ..Round::default() }, is_due(outcome.tidied, DAY));
    for place in &places {
        if let Err(error) = round.serve(locker, place, tidies) {
            round.problems.push(error);
        }
    }
    round.problems.extend(read_again(&mut outcome.unsound, locker).err());
    progress.check()?;
    outcome.time = now;
    outcome.problems = round.problems.iter().map(Error::to_string).collect();
    outcome.problems.dedup();
    let is_in_repository = |it: &&Error| {
        it.kind() == ErrorKind::Corrupt
            && places
                .iter()
                .any(|place| it.path().is_some_and(|path| path.starts_with(place.shown())))
    };
    outcome.repository_advice =
        round.problems.iter().find(is_in_repository).map(|it| it.hint().into());
    let is_clean = round.problems.is_empty();
    outcome.found_damage = round.problems.iter().any(|it| it.kind() == ErrorKind::Corrupt)
        || round.snapshots.iter().any(|snapshot| snapshot.lost_commits > 0)
        // A run that could not look has not seen the damage go.
        || (outcome.found_damage && round.snapshots.is_empty() && round.unchanged.is_empty());
    outcome.read_back = if read_back && is_clean { Some(now) } else { outcome.read_back };
    outcome.tidied = if tidies && is_clean { Some(now) } else { outcome.tidied };
    round.problems.extend(versioned::write(&file(layout), &outcome).err());
    Ok(round)
}

/// The schedule's repository, or with no schedule, every one that is remembered.
fn places(layout: &Layout) -> Result<Vec<Place>> {
    let (mut places, schedule) = (destination::remembered(layout)?, Schedule::read(layout)?);
    places.retain(|place| {
        place.is_repository && schedule.as_ref().is_none_or(|it| it.destination == place.shown())
    });
    if places.is_empty() || !fs::exists(&layout.own_dir())? {
        let error = Error::new(ErrorKind::NotFound, "there is no repository to back up to");
        return Err(error.with_remedy(
            "run `{} DEST`; or if this home was lost, first `statekeep restore DEST`",
            Action::Protect,
        ));
    }
    Ok(places)
}

impl Round {
    fn serve(
        &mut self,
        locker @ Locker { layout, progress, .. }: Locker<'_>,
        place: &Place,
        tidies: bool,
    ) -> Result<()> {
        place.open(layout, destination::open::Asked::ByName)?;
        let options = BackupOptions {
            to: Some(place.location.clone()),
            if_changed: true,
            ..BackupOptions::default()
        };
        let mut saved = Vec::new();
        for home in layout.homes_on_disk()? {
            let began = Timestamp::now().as_millisecond();
            let backup = Backup { layout, home: &home, options: &options, progress };
            let taken = backup.run(|| locker.lock()).and_then(|snapshot| {
                self.problems.extend(snapshot.troubles(&home)?);
                if rollback::is_noted(&home)? {
                    let error = Error::new(
                        ErrorKind::Corrupt,
                        "it was rolled back, and lacks messages that a snapshot has",
                    );
                    self.problems
                        .push(error.at(&home.store()).with_remedy("run `{}`", Action::Examine));
                }
                let is_new = snapshot.age_key().0 >= began;
                if is_new { &mut self.snapshots } else { &mut self.unchanged }
                    .push(snapshot.clone());
                if self.read_back { read_back(&snapshot, locker) } else { Ok(()) }
            });
            match taken {
                Ok(()) => saved.push(home),
                Err(error) => self.problems.push(error),
            }
        }
        let judge = Judge { reads_back: self.read_back, ..guard::judge(layout, progress) };
        let options = PruneOptions {
            elsewhere: Some(place.location.clone()),
            thin: true,
            ..PruneOptions::default()
        };
        let plan = judge.prune_unasked(&saved, &options)?;
        self.removed.extend(plan.removed);
        self.spared.extend(plan.spared);
        if tidies && !saved.is_empty() { judge.tidy(place) } else { Ok(()) }
    }
}

/// Forgets each of these that is gone or reads back, up to the first that still does not.
fn read_again(unsound: &mut Vec<String>, locker: Locker<'_>) -> Result<()> {
    while let Some(id) = unsound.last() {
        let listing = elsewhere::remembered(locker.layout, None)?;
        let mut named = listing.snapshots.iter().filter(|one| one.id == *id).peekable();
        if named.peek().is_none() && !listing.unreachable.is_empty() {
            return Ok(());
        }
        named.try_for_each(|one| {
            read_back(one, locker).map_err(|error| {
                let hint = format!(
                    "{}; or give it up with `statekeep snapshot remove {id}`",
                    error.hint()
                );
                error.with_hint(hint)
            })
        })?;
        unsound.pop();
    }
    Ok(())
}

fn read_back(snapshot: &Snapshot, locker: Locker<'_>) -> Result<()> {
    let faults = snapshot.held.iter().map(|held| held.faults(true, locker.progress));
    let faults = faults.collect::<Result<Vec<_>>>()?.concat();
    if faults.is_empty() { Ok(()) } else { Err(unsound(snapshot, &faults)) }
}

fn unsound(snapshot: &Snapshot, faults: &[String]) -> Error {
    let (faults, place) = (faults.join("; "), snapshot.destination.clone().unwrap_or_default());
    let error = Error::new(ErrorKind::Corrupt, format!("it does not read back: {faults}"));
    error.at(&snapshot.path).with_hint(mend(&place, &faults))
}
