//! Hourly backups: turning them on and off, and one round of them.

mod round;
mod schedule;

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use statekeep_core::Stored;
use statekeep_hermes::schedule::{Task, is_interval};
use statekeep_sqlite::error::advice::quoted;
use statekeep_sqlite::sys::fs;
use statekeep_sqlite::{Error, ErrorKind, Result, versioned};

pub use self::round::{Outcome, Round};
pub(crate) use self::round::{last_outcome, note_faults, read_back_soon, run as round};
pub use self::schedule::Scheduler;
use crate::bring_back;
use crate::destination::open::Joined;
use crate::destination::{self, Place};
use crate::home::Layout;
use crate::recovery::Locker;

/// What a scheduled run needs of the user's environment. None of them holds a secret.
const VARIABLES: [&str; 3] = ["PATH", "RCLONE_CONFIG", "STATEKEEP_HOST"];

/// Where a root is backed up, and how often.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Schedule {
    /// The repository.
    pub destination: PathBuf,
    /// The time between two runs, in seconds.
    pub every: u64,
    /// What runs it; `None` if it is off, or could not be installed.
    pub scheduler: Option<Scheduler>,
}

impl Stored for Schedule {
    const VERSION: u32 = 1;
}

/// What [`Root::protect`](crate::Root::protect) did, or in a dry run would do.
#[derive(Debug)]
#[non_exhaustive]
pub struct Protection {
    /// The repository.
    pub repository: Joined,
    /// The schedule.
    pub schedule: Schedule,
    /// Whether the repository would outlast the home's disk.
    pub is_off_disk: bool,
    /// The first backup. Its problems include a schedule that could not be installed.
    pub round: Round,
}

impl Schedule {
    pub(crate) fn read(layout: &Layout) -> Result<Option<Self>> {
        versioned::read(&Self::file(layout))
    }

    fn write(&self, layout: &Layout) -> Result<()> {
        versioned::write(&Self::file(layout), self)
    }

    fn file(layout: &Layout) -> PathBuf {
        layout.own_dir().join("schedule.json")
    }
}

pub(crate) fn turn_on(
    locker @ Locker { layout, progress, .. }: Locker<'_>,
    given: Option<&Path>,
    every: Option<Duration>,
    program: &Path,
    dry_run: bool,
) -> Result<Protection> {
    let before = Schedule::read(layout)?;
    let every = every.map(|it| it.as_secs()).or(before.as_ref().map(|it| it.every)).unwrap_or(3600);
    let task = task(layout, program, every)?;
    let location = match given.or(before.as_ref().map(|it| it.destination.as_path())) {
        Some(location) => location.into(),
        None => usual_destination(layout)?,
    };
    let place = Place::named(layout, &location)?;
    let repository = bring_back::join(layout, place.clone(), dry_run, progress)?;
    let scheduler = Scheduler::find();
    let mut schedule = Schedule { destination: place.shown(), every, scheduler: Some(scheduler) };
    let existing = place
        .location
        .ancestors()
        .find(|dir| dir.exists())
        .filter(|_| place.location.is_absolute());
    let is_off_disk =
        existing.map_or(Ok(true), |dir| fs::share_a_disk(dir, layout.dir()).map(|is| !is))?;
    if dry_run {
        return Ok(Protection { repository, schedule, is_off_disk, round: Round::default() });
    }
    // Before the first backup, which may take hours: the schedule goes on with one that is cut short.
    schedule.scheduler = before.as_ref().and_then(|it| it.scheduler);
    let installed = user_home(layout).and_then(|user_home| {
        if let Some(other) = schedule.scheduler.filter(|it| *it != scheduler) {
            other.remove(&task.name, user_home)?;
            schedule.scheduler = None;
        }
        scheduler.install(&task, user_home).map(|()| schedule.scheduler = Some(scheduler))
    });
    if let Some(before) = before.filter(|_| installed.is_err() && schedule.scheduler.is_some()) {
        schedule.every = before.every;
    }
    schedule.write(layout)?;
    let mut round = round(locker)?;
    round.problems.extend(installed.err().map(|error| {
        if schedule.scheduler.is_some() {
            return Error::new(ErrorKind::Refused, format!("the earlier schedule stays: {error}"))
                .with_hint("run this again from a session in which its scheduler answers");
        }
        let line = Vec::from_iter(
            task.words.iter().map(|it| if it.starts_with('-') { it.clone() } else { quoted(it) }),
        );
        Error::new(ErrorKind::Refused, format!("no schedule was installed: {error}")).with_hint(
            format!(
                "install cron and run this again, or have `{}` run by other means",
                line.join(" ")
            ),
        )
    }));
    Ok(Protection { repository, schedule, is_off_disk, round })
}

/// Returns the schedule that there was.
pub(crate) fn turn_off(layout: &Layout, dry_run: bool) -> Result<Option<Schedule>> {
    let Some(schedule) = Schedule::read(layout)?.filter(|it| it.scheduler.is_some()) else {
        return Ok(None);
    };
    if let Some(scheduler) = schedule.scheduler.filter(|_| !dry_run) {
        scheduler.remove(&name(layout), user_home(layout)?)?;
        Schedule { scheduler: None, ..schedule.clone() }.write(layout)?;
    }
    Ok(Some(schedule))
}

fn task(layout: &Layout, program: &Path, seconds: u64) -> Result<Task> {
    let minutes = u32::try_from(seconds / 60).unwrap_or(0);
    if !is_interval(minutes) || !seconds.is_multiple_of(60) {
        return Err(Error::new(ErrorKind::Invalid, "no scheduler keeps that interval").with_hint(
            "use minutes that divide an hour, or hours that divide a day: 15m, 1h, 6h, 1d",
        ));
    }
    let is_plain = |text: &&str| !text.contains(char::is_control);
    let word = |path: &Path| {
        let odd = || Error::new(ErrorKind::Invalid, "a schedule cannot name this path").at(path);
        path.to_str().filter(is_plain).map(String::from).ok_or_else(odd)
    };
    let words = [
        word(program)?,
        "--home".into(),
        word(layout.dir())?,
        "--quiet".into(),
        "protect".into(),
        "--now".into(),
    ];
    let variable = |name: &str| {
        Some((name.into(), std::env::var(name).ok().filter(|it| is_plain(&it.as_str()))?))
    };
    // A long PATH would not fit into a line of cron's, and only rclone is looked for.
    let mut variables =
        Vec::<(String, String)>::from_iter(VARIABLES.into_iter().filter_map(variable));
    for (_, value) in variables.iter_mut().filter(|(name, _)| name == "PATH") {
        let rclone = std::env::split_paths(value).find(|dir| dir.join("rclone").is_file());
        *value = rclone.map(|dir| format!("{}:", dir.display())).unwrap_or_default()
            + "/usr/local/bin:/usr/bin:/bin";
    }
    let offset = hash(layout).as_bytes()[0].into();
    Ok(Task { name: name(layout), words: words.into(), variables, minutes, offset })
}

/// The one repository that is remembered, or else a new one in the user's folder.
fn usual_destination(layout: &Layout) -> Result<PathBuf> {
    let mut known = destination::remembered(layout)?;
    known.retain(|place| place.is_repository);
    match (known.pop(), known.is_empty()) {
        (Some(only), true) => Ok(only.location),
        (Some(_), false) => {
            Err(Error::new(ErrorKind::Refused, "several repositories are remembered")
                .with_hint("name one; `statekeep repo list` shows them"))
        }
        (None, _) => {
            Ok(user_home(layout)?.join(".local").join("share").join("statekeep").join("repository"))
        }
    }
}

/// Each root of a user's has a schedule of its own.
fn name(layout: &Layout) -> String {
    format!("statekeep-{:.8}", hash(layout).to_hex().as_str())
}

fn hash(layout: &Layout) -> blake3::Hash {
    blake3::hash(layout.dir().as_os_str().as_encoded_bytes())
}

fn user_home(layout: &Layout) -> Result<&Path> {
    layout
        .user_home()
        .ok_or_else(|| Error::new(ErrorKind::NotFound, "this user has no home folder"))
}
