//! The update guard: snapshot before, look afterwards, and put right what the update broke.

mod changes;
pub(crate) mod debt;
mod finish;
mod go_back;
mod mend;
mod newer;
mod record;

use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde::Serialize;
use statekeep_core::health::{Obstacle, Verdict};
use statekeep_core::restore::Ticket;
pub use statekeep_core::restore::guard::Outcome as GuardOutcome;
use statekeep_hermes::files;
use statekeep_hermes::manifest::Origin;
use statekeep_sqlite::repair::untold::Told;
use statekeep_sqlite::sys::fs;
use statekeep_sqlite::{Action, Advice, Depth, Error, ErrorKind, Progress, Result};

pub use self::finish::Guarded;
pub use self::mend::Mended;
pub(crate) use self::newer::Newer;
pub(crate) use self::record::open_tokens;
use self::record::{Entry, Run};
use crate::health;
use crate::hermes::chats::{self, Release};
use crate::home::{Home, Layout};
use crate::locked::Locked;
use crate::prune::{Judge, Needed, Spared};
use crate::snapshot::Snapshot;
use crate::snapshot::backup::unread_error;
use crate::snapshot::loss;
use crate::snapshot::take::Request;

/// How to begin a guarded run.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct GuardOptions {
    /// Go on although a profile gets no good snapshot.
    pub force: bool,
}

/// A guarded run that has begun.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct GuardBegun {
    /// What [`Root::guard_finish`](crate::Root::guard_finish) takes. It is good for a week.
    pub token: String,
    /// The snapshots that were taken.
    pub snapshots: Vec<Snapshot>,
    /// What was already wrong, and did not stop the run.
    pub warnings: Vec<String>,
}

/// A guarded run that has been looked over.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct GuardFinished {
    /// What happened to each profile.
    pub profiles: Vec<Guarded>,
    /// The ids of earlier runs' snapshots that were removed, so that they do not pile up.
    pub retired: Vec<String>,
    /// Those that stay although they are as old, each with its reason.
    pub spared: Vec<Spared>,
    #[serde(skip)]
    _told: Vec<Told>,
}

pub(crate) fn begin(
    locked: Locked<'_>,
    homes: &[Home],
    options: GuardOptions,
) -> Result<GuardBegun> {
    let mut run = Run::new();
    let mut begun =
        GuardBegun { token: run.token.clone(), snapshots: Vec::new(), warnings: Vec::new() };
    for home in homes {
        let id = run.id_of(home.name());
        let taken = Request { run: Some(id), ..Request::new(Origin::Guard) }.take(locked, home);
        let had_rows =
            taken.as_ref().map_or(true, |snapshot| snapshot.is_damaged() || snapshot.has_rows());
        let sequence = taken
            .as_ref()
            .ok()
            .and_then(|snapshot| snapshot.counts)
            .map_or(0, |counts| counts.sequence);
        if !had_rows && health::check(home.store(), Depth::Probe, locked.progress)?.history_lost {
            begun.warnings.push(warning(
                home,
                Advice::new(
                    "it is empty already, and once had history; see `{}`",
                    Action::ListSnapshots,
                ),
            ));
        }
        if !debt::outstanding(home.dir())?.is_empty() {
            begun.warnings.push(warning(
                home,
                Advice::new("an earlier guard still owes it newer messages; run `{}`", Action::Fix),
            ));
        }
        let overdue = chats::overdue(home, Release::Newest).ok().flatten();
        let overdue =
            overdue.map(|it| format!("{it}; to keep them, run `{}`", chats::keep_command(home)));
        begun.warnings.extend(overdue.map(|it| warning(home, it.into())));
        for sentence in loss::noted(home).unwrap_or_default() {
            let advice = Advice::new("; see `{}`", Action::Examine);
            begun.warnings.push(format!("{}: {sentence}{advice}", home.name()));
        }
        run.entries.push(Entry {
            profile: home.name().clone(),
            ticket: Ticket { run: id, had_rows, sequence },
            was_hidden: locked.layout.is_hidden(home.name())?,
        });
        let problem = match taken {
            Ok(snapshot) => {
                let verdict = snapshot.verdict.unwrap_or(Verdict::Ok);
                let message = format!("it is {verdict} already");
                let problem = verdict.is_trouble(false).then(|| {
                    (
                        Error::new(ErrorKind::Corrupt, message).at(&home.store()),
                        snapshot.is_damaged(),
                    )
                });
                begun.warnings.extend(snapshot.warnings());
                begun.warnings.extend(snapshot.damaged.iter().map(|file| {
                    format!("{}: it is damaged already", home.dir().join(file).display())
                }));
                let problem =
                    unread(&snapshot, &mut begun.warnings).map(|error| (error, true)).or(problem);
                begun.snapshots.push(snapshot);
                problem
            }
            Err(error) => Some((error, true)),
        };
        match problem {
            Some((error, true)) if !options.force || error.kind() == ErrorKind::Cancelled => {
                // A refused run must not leave a set of snapshots each time that it is tried.
                begun.snapshots.iter().try_for_each(|snapshot| fs::remove_tree(&snapshot.path))?;
                let advice = error
                    .advice()
                    .and(Advice::new("; or pass {} to go on without that snapshot", Action::Force));
                return Err(error.with_advice(advice));
            }
            Some((error, _)) => begun.warnings.push(error.to_string()),
            None => {}
        }
    }
    run.save(locked)?;
    Ok(begun)
}

pub(crate) fn look_after(
    locked: Locked<'_>,
    token: &str,
    wait: Duration,
    stays_open: fn(&Guarded) -> bool,
) -> Result<GuardFinished> {
    let mut run = Run::load(locked.layout, token)?;
    let (mut profiles, mut settled) = (Vec::new(), Vec::new());
    let mut waited = None;
    for entry in std::mem::take(&mut run.entries) {
        let mut keep_waiting = || waited.get_or_insert_with(Instant::now).elapsed() < wait;
        let Some((home, guarded)) = finish::finish(locked, &entry, &mut keep_waiting)? else {
            continue;
        };
        settled.extend(guarded.outcome.is_settled().then_some(home));
        run.entries.extend(stays_open(&guarded).then_some(entry));
        profiles.push(guarded);
    }
    run.save(locked)?;
    let notes = profiles.iter_mut().filter(|one| one.outcome != GuardOutcome::NewerPending);
    let _told = notes.filter_map(|one| Some(one.note.take()?.told())).collect();
    let mut finished = GuardFinished { profiles, retired: Vec::new(), spared: Vec::new(), _told };
    for home in &settled {
        // The stores are in order by now, and a snapshot too many harms nobody.
        let rotated =
            judge(locked.layout, locked.progress).rotate_guards(locked, home).unwrap_or_default();
        finished.retired.extend(rotated.removed.into_iter().map(|one| one.id));
        finished.spared.extend(rotated.spared);
    }
    Ok(finished)
}

/// A judge of copies that spares what unfinished guards need.
pub(crate) fn judge<'a>(layout: &'a Layout, progress: &'a Progress) -> Judge<'a> {
    Judge { layout, progress, needed, now: Timestamp::now(), reads_back: true }
}

fn needed(layout: &Layout, home: &Home) -> Result<Needed> {
    let owed = debt::outstanding(home.dir())?.into_iter().map(|(debt, store)| (debt.run, store));
    let (mut runs, stores): (Vec<_>, _) = owed.unzip();
    runs.extend(record::open_runs(layout)?);
    Ok(Needed { runs, stores })
}

/// The error for a file without which the snapshot will not do. Each other gets a warning: one that
/// is forbidden to us, or that a plugin keeps locked, would otherwise stop every update.
fn unread(snapshot: &Snapshot, warnings: &mut Vec<String>) -> Option<Error> {
    let mut grave = None;
    for (file, unread) in &snapshot.unread {
        if files::is_quick(file) || unread.cause == Obstacle::Io {
            grave = Some(unread_error(unread, &unread.why));
        } else {
            warnings.push(format!("{}; the snapshot lacks it", unread.why));
        }
    }
    grave
}

fn warning(home: &Home, advice: Advice) -> String {
    format!("{}: {}", home.store().display(), advice.aimed_at(Some(home.name()), None))
}
