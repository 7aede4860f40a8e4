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
use crate::repository::MEND;
use crate::snapshot::backup::Backup;
use crate::snapshot::{BackupOptions, Snapshot};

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
    progress.check()?;
    outcome.time = now;
    outcome.problems = round.problems.iter().map(Error::to_string).collect();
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
        return Err(error.with_remedy("run `{} DEST`", Action::Protect));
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

fn read_back(snapshot: &Snapshot, locker: Locker<'_>) -> Result<()> {
    let faults = snapshot.held.iter().map(|held| held.faults(true, locker.progress));
    let faults = faults.collect::<Result<Vec<_>>>()?.concat();
    if faults.is_empty() {
        return Ok(());
    }
    let message = format!("it does not read back: {}", faults.join("; "));
    Err(Error::new(ErrorKind::Corrupt, message).at(&snapshot.path).with_hint(MEND))
}
