//! "Am I protected?", answered without reading a store or opening a repository.

use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use statekeep_core::health::Verdict;
use statekeep_core::profile::ProfileName;
use statekeep_hermes::entries;
use statekeep_hermes::manifest::{Counts, Origin, Scope};
use statekeep_sqlite::db::copy;
use statekeep_sqlite::sys::{fs, paths};
use statekeep_sqlite::{Depth, Health, Progress, Result};

use crate::bring_back::Unfinished;
use crate::destination::{Place, sent};
use crate::health;
use crate::hermes::marks;
use crate::home::{Home, Layout};
use crate::protect::{self, Outcome, Schedule};
use crate::snapshot::contents::{Walk, modified_ms};
use crate::snapshot::loss;
use crate::snapshot::{Listing, Snapshot, find, rollback};

/// How well a root is protected.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Status {
    /// Each profile.
    pub profiles: Vec<ProfileStatus>,
    /// The schedule, if there is or was one.
    pub schedule: Option<Schedule>,
    /// How its last run ended.
    pub last_round: Option<Outcome>,
}

/// How well one profile is protected.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct ProfileStatus {
    /// Its name.
    pub profile: ProfileName,
    /// Whether Hermes uses it when given no `-p`.
    pub active: bool,
    /// Its store, at [`Depth::Probe`].
    pub store: Health,
    /// The damage and loss that are known, a sentence for each.
    pub troubles: Vec<String>,
    /// Its last good snapshot.
    pub last_good: Option<SavedCopy>,
    /// Its last good snapshot that is not on its own disk.
    pub off_disk: Option<SavedCopy>,
    /// How many of its messages are newer than the last good snapshot.
    pub unsaved_messages: u64,
    /// The files that have been written since then.
    pub unsaved_files: Vec<String>,
    /// Whether it is sound, and that snapshot is current or young enough.
    pub protected: bool,
}

/// A good snapshot.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SavedCopy {
    /// Its id.
    pub id: String,
    /// Where it was sent, if it does not lie in the home.
    pub destination: Option<PathBuf>,
    /// When the home was last known to be as it has it, in Unix seconds.
    pub current_at: i64,
    #[serde(skip)]
    current_ms: i64,
    #[serde(skip)]
    counts: Counts,
}

pub(crate) fn of(
    layout: &Layout,
    homes: &[Home],
    max_age: Duration,
    progress: &Progress,
) -> Result<Status> {
    let profiles = homes.iter().map(|home| of_home(layout, home, max_age, progress));
    Ok(Status {
        profiles: profiles.collect::<Result<_>>()?,
        schedule: Schedule::read(layout)?,
        last_round: protect::last_outcome(layout)?,
    })
}

fn of_home(
    layout: &Layout,
    home: &Home,
    max_age: Duration,
    progress: &Progress,
) -> Result<ProfileStatus> {
    let store = health::check(home.store(), Depth::Probe, progress)?;
    let (mut copies, mut off_disk, mut troubles) = (Vec::new(), Vec::new(), Vec::new());
    let copy = |id, destination, current_ms: i64, counts| SavedCopy {
        id,
        destination,
        current_at: current_ms / 1000,
        current_ms,
        counts,
    };
    let mut own = Listing::of(&[find::own_folder(home.dir())], Some(home.name()))?.snapshots;
    own.retain(|one| matches!(one.origin, Origin::Backup | Origin::Guard));
    if let Some((last, counts)) =
        own.iter().find(|one| one.is_good()).and_then(|one| Some((one, one.counts?)))
    {
        copies.push(copy(last.id.clone(), None, last.age_key().0, counts));
    }
    for sent in sent::all(home.dir())? {
        // A disk may be unplugged, but what is missing from this one is gone.
        if sent.is_off_disk || Place::named(layout, &sent.destination)?.require_mounted().is_ok() {
            let copy = copy(sent.id, Some(sent.destination), sent.current_ms, sent.counts);
            off_disk.extend(sent.is_off_disk.then(|| copy.clone()));
            copies.push(copy);
        }
    }
    let newest = |all: Vec<SavedCopy>| all.into_iter().max_by_key(|copy| copy.current_ms);
    let last_good = newest(copies);
    let (since, sequence) =
        last_good.as_ref().map_or((i64::MIN, 0), |copy| (copy.current_ms, copy.counts.sequence));
    let unsaved_files = written_since(home, since)?;

    troubles.extend(store.is_trouble().then(|| format!("its store is {}", store.verdict)));
    troubles.extend(
        store
            .is_displaced
            .then(|| "a process writes to a deleted WAL or store; leave it running for now".into()),
    );
    troubles.extend(
        rollback::is_noted(home)?.then(|| "its store was rolled back, and lacks messages".into()),
    );
    if troubles.is_empty() {
        troubles = loss::at_a_glance(
            layout,
            home,
            last_good.as_ref().map(|it| (it.current_ms, it.counts)),
        )?;
    }
    // A probe sees little, so what the last backup found counts for as long as nothing has been done.
    let found = own.first().and_then(Snapshot::damage).into_iter().chain(sent::damage(home.dir())?);
    if let Some(last) = found.filter(|it| it.found_ms > since).max_by_key(|it| it.found_ms) {
        let changed = written_since(home, last.found_ms)?;
        let is_left = |file: &&String| !changed.contains(file) && home.dir().join(file).exists();
        let left = last.files.iter().filter(is_left);
        troubles.extend(left.map(|file| format!("the last backup found {file} damaged")));
    }
    troubles.extend(
        Unfinished::read(layout)?.filter(|_| home.name().is_default()).map(|it| it.sentence()),
    );
    let is_readable = store.verdict.rows_are_sound();
    let age = Timestamp::now().as_millisecond().saturating_sub(since).max(0).unsigned_abs();
    let is_saved = unsaved_files.is_empty() || u128::from(age) < max_age.as_millis();
    Ok(ProfileStatus {
        profile: home.name().clone(),
        active: layout.active_name().is_ok_and(|name| name == *home.name()),
        unsaved_messages: if is_readable {
            marks::newer(&home.store(), sequence).unwrap_or(0)
        } else {
            0
        },
        protected: troubles.is_empty()
            && last_good.is_some()
            && is_saved
            && !matches!(store.verdict, Verdict::Busy(_)),
        off_disk: newest(off_disk),
        store,
        troubles,
        last_good,
        unsaved_files,
    })
}

fn written_since(home: &Home, time_ms: i64) -> Result<Vec<String>> {
    let mut written = Vec::new();
    let all = Walk::new(home.dir(), Scope::Agent).run()?.files;
    for file in all.iter().map(|file| file.as_str()).filter(|file| !entries::is_passing_file(file))
    {
        let path = paths::real_path(&home.dir().join(file));
        for suffix in [""].into_iter().chain(copy::LOGS) {
            // Any reader leaves an empty WAL.
            let found = fs::metadata(&fs::suffixed(&path, suffix))?
                .filter(|it| suffix.is_empty() || it.len() > 0);
            if found.is_some_and(|found| modified_ms(&found) > time_ms) {
                written.push(file.into());
                break;
            }
        }
    }
    Ok(written)
}
