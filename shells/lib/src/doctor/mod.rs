//! Every check of every profile, in one report.

mod databases;
mod finding;
mod guards;
mod history;
mod names;
mod placement;

use std::cell::RefCell;

use serde::Serialize;
use statekeep_core::health::repair::{Repair, Tolerance};
use statekeep_core::health::{Obstacle, Verdict};
use statekeep_core::profile::ProfileName;
use statekeep_sqlite::check::Topic;
use statekeep_sqlite::journal::Journal;
use statekeep_sqlite::repair::untold::{self, Told};
use statekeep_sqlite::{Action, Advice, Depth, Error, ErrorKind, Health, Result, replace};

use crate::bring_back::Unfinished;
use crate::home::{Home, Layout};
use crate::locked::Locked;
use crate::recovery::Locker;
use crate::repair::{self, Filler};
use crate::snapshot::find;
use crate::{health, protect, restore};
pub use finding::{Finding, Severity};

/// How to run [`Root::doctor`](crate::Root::doctor).
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct DoctorOptions {
    /// Check the stores at [`Depth::Deep`]. `fix` does so too.
    pub deep: bool,
    /// Put right whatever can be without losing anything.
    pub fix: bool,
    /// Write nothing at all. Without it, a rollback that is found is noted beside the snapshots, so
    /// that it is still known once later chats have hidden its signs.
    pub dry_run: bool,
    /// Look at this profile's home alone, besides what concerns the whole root.
    pub only: Option<ProfileName>,
}

impl DoctorOptions {
    fn depth(&self) -> Depth {
        if self.deep { Depth::Deep } else { Depth::Pages }
    }
}

/// How things stand.
#[derive(Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Checkup {
    /// Each profile's store, after any fixes.
    pub stores: Vec<StoreHealth>,
    /// What is or was wrong.
    pub findings: Vec<Finding>,
    #[serde(skip)]
    told: Vec<Told>,
}

/// The state of one profile's store.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct StoreHealth {
    /// Whose it is.
    pub profile: ProfileName,
    /// Its state.
    #[serde(flatten)]
    pub health: Health,
}

pub(crate) fn examine(
    locker @ Locker { layout, progress, .. }: Locker<'_>,
    options: &DoctorOptions,
) -> Result<Checkup> {
    let options = &DoctorOptions {
        fix: options.fix && !options.dry_run,
        deep: options.deep || options.fix,
        ..options.clone()
    };
    let mut checkup = Checkup::default();
    let whole = layout.place_of(&ProfileName::default_profile());
    checkup.note(&whole, unfinished_store_work(locker, &whole, options.fix))?;
    checkup.note(&whole, unfinished_root(layout, &whole))?;
    checkup.note(&whole, damaged_repository(layout, &whole))?;
    checkup.note(&whole, guards::open(layout, &whole))?;
    checkup.note(&whole, names::findings(locker, options.fix))?;
    let homes = options
        .only
        .as_ref()
        .map_or_else(|| layout.homes(), |name| Ok(vec![layout.home(name)?]))?;
    let mut unreachable = Vec::new();
    for home in &homes {
        let store = examine_store(locker, home, options, &mut checkup.stores);
        checkup.note(home, store)?;
        checkup.note(home, guards::debts(locker, home, options))?;
        match find::everywhere(layout, home) {
            Ok(listing) => {
                checkup.note(
                    home,
                    databases::findings(home, &listing.snapshots, options.depth(), progress),
                )?;
                checkup.note(home, history::findings(home, &listing, options, progress))?;
                unreachable = listing.unreachable;
            }
            Err(error) => checkup.note(home, Err(error))?,
        }
        checkup.note(home, placement::findings(home))?;
    }
    checkup.findings.extend(unreachable.iter().map(|error| {
        let path = error.path().unwrap_or(whole.dir());
        Finding::new(
            "unreachable-destination",
            Severity::Warning,
            whole.name(),
            path,
            error,
            error.advice(),
        )
    }));
    let untold = untold_losses(locker, &homes, options, &mut checkup.told);
    checkup.note(&whole, untold)?;
    Ok(checkup)
}

/// A fix cannot bring the rows back. It only takes the loss as told, so it comes last.
fn untold_losses(
    locker: Locker<'_>,
    homes: &[Home],
    options: &DoctorOptions,
    told: &mut Vec<Told>,
) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    for (loss, note) in untold::all(locker.layout.dir(), locker.progress)? {
        let home = homes.iter().find(|home| home.store() == loss.store);
        let profile = home.map_or_else(ProfileName::default_profile, |it| it.name().clone());
        let next = if options.fix {
            told.push(note.told());
            Advice::new(
                "`{}` on the set-aside file says what is gone",
                Action::Salvage("NEW".into()),
            )
        } else {
            Action::Fix.into()
        };
        let (kind, message) = ("rows-lost", loss.sentence());
        findings.push(Finding::new(kind, Severity::Problem, &profile, &loss.store, message, next));
    }
    Ok(findings)
}

fn unfinished_store_work(locker: Locker<'_>, whole: &Home, fix: bool) -> Result<Vec<Finding>> {
    let finding = |message| {
        Finding::new(
            "unfinished",
            Severity::Problem,
            whole.name(),
            &locker.layout.own_dir(),
            message,
            Action::Fix,
        )
    };
    let mut pending = Journal::names(locker.layout.dir())?;
    pending.retain(|name| [replace::ENTRY, restore::ENTRY].contains(&name.as_str()));
    if !fix {
        return Ok(pending
            .iter()
            .map(|name| finding(format!("a {name} of a store is unfinished")))
            .collect());
    }
    let done = RefCell::new(Vec::new());
    locker.lock_telling(&|what| done.borrow_mut().push(what))?;
    Ok(done.take().into_iter().map(|message| Finding { fixed: true, ..finding(message) }).collect())
}

fn unfinished_root(layout: &Layout, whole: &Home) -> Result<Vec<Finding>> {
    let finding = |note: Unfinished| {
        let (path, message) = (Unfinished::file(layout), note.sentence());
        Finding::new(
            "unfinished",
            Severity::Problem,
            whole.name(),
            &path,
            message,
            note.advice(layout),
        )
    };
    Ok(Vec::from_iter(Unfinished::read(layout)?.map(finding)))
}

fn damaged_repository(layout: &Layout, whole: &Home) -> Result<Vec<Finding>> {
    let last = protect::last_outcome(layout)?.unwrap_or_default();
    let finding = |advice: String| {
        let next = Advice::from(advice).and(Advice::new("; then run `{}`", Action::ProtectNow));
        Finding::new(
            "damaged-repository",
            Severity::Problem,
            whole.name(),
            &layout.own_dir(),
            last.problems.join("; "),
            next,
        )
    };
    Ok(Vec::from_iter(last.repository_advice.clone().map(finding)))
}

fn examine_store(
    locker: Locker<'_>,
    home: &Home,
    options: &DoctorOptions,
    stores: &mut Vec<StoreHealth>,
) -> Result<Vec<Finding>> {
    let mut health = health::check(home.store(), options.depth(), locker.progress)?;
    let mut findings = Vec::from_iter(store_finding(home, &health));
    let repair = |locked: Locked<'_>| {
        repair::repair(locked, Repair::new(Tolerance::Lossless), &home.store(), Filler::NewestGood)
    };
    let repaired = (options.fix && health.first_repair().is_some()).then(|| locker.run(repair));
    match (repaired, findings.first_mut()) {
        (Some(Ok(repaired)), Some(first)) if repaired.after.verdict != health.verdict => {
            first.fixed = true;
            if let Some(kept) = &repaired.set_aside {
                first.message += &format!("; the old file is kept at {}", kept.display());
            }
            health = repaired.after;
            findings.extend(store_finding(home, &health));
        }
        (Some(Err(error)), _) => findings.push(failure(home, error)?),
        _ => {}
    }
    for (topic, text) in health.warnings_by_topic() {
        let warning = |kind, advice: Advice| {
            Finding::new(kind, Severity::Warning, home.name(), &health.path, text, advice)
        };
        findings.push(match topic {
            Topic::UnfinishedRebuild => {
                let fixed =
                    options.fix && locker.run(|it| repair::reindex(it, &health.path)).is_ok();
                Finding { fixed, ..warning("unfinished", Action::Reindex.into()) }
            }
            Topic::SearchDrift => warning("search-drift", "nothing needs doing".into()),
            Topic::NotChecked => {
                warning("not-checked", "only the program that made it can check it".into())
            }
            Topic::Text => {
                warning("odd-text", "read that row, and correct it if it is wrong".into())
            }
            Topic::Wal if health.lost_commits > 0 => continue,
            Topic::Wal => {
                let advice =
                    "see whether the last messages are there; a kept WAL may then be removed";
                warning("damaged-wal", advice.into())
            }
        });
    }
    stores.push(StoreHealth { profile: home.name().clone(), health });
    Ok(findings)
}

fn store_finding(home: &Home, health: &Health) -> Option<Finding> {
    let (kind, severity) = match health.verdict {
        Verdict::Busy(Obstacle::NeedsRecovery) => ("needs-recovery", Severity::Busy),
        Verdict::Busy(_) => ("busy-store", Severity::Busy),
        Verdict::Corrupt(_) => ("damaged-store", Severity::Problem),
        _ if health.lost_commits > 0 => {
            let commits = health.lost_commits;
            let message = format!(
                "{commits} commits lie behind a damaged frame of the WAL, where SQLite ignores them"
            );
            let next = Action::Repair;
            return Some(Finding::new(
                "lost-commits",
                Severity::Problem,
                home.name(),
                &health.path,
                message,
                next,
            ));
        }
        _ if health.history_lost => ("lost-history", Severity::Problem),
        _ if health.is_trouble() => ("empty-store", Severity::Problem),
        _ => return None,
    };
    let mut message = format!("the store is {}", health.verdict);
    if health.history_lost {
        message += ", and it once had history";
    }
    if let Some(detail) = health.details.first() {
        message += &format!(": {detail}");
    }
    let next = match (health.first_repair(), health.history_lost) {
        (Some(_), _) => Action::Repair.into(),
        (None, true) => Action::ListSnapshots.into(),
        (None, false) => health.next_step().unwrap_or_default(),
    };
    Some(Finding::new(kind, severity, home.name(), &health.path, message, next))
}

fn failure(home: &Home, error: Error) -> Result<Finding> {
    let severity = match error.kind() {
        ErrorKind::Cancelled => return Err(error),
        ErrorKind::Busy => Severity::Busy,
        _ => Severity::Problem,
    };
    Ok(Finding::new(
        "error",
        severity,
        home.name(),
        error.path().unwrap_or(home.dir()),
        &error,
        error.advice(),
    ))
}

impl Checkup {
    fn note(&mut self, home: &Home, findings: Result<Vec<Finding>>) -> Result<()> {
        self.findings
            .extend(findings.or_else(|error| failure(home, error).map(|finding| vec![finding]))?);
        Ok(())
    }
}
