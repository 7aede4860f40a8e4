//! Every check of every profile, in one report.

mod access;
mod databases;
mod deleted;
mod finding;
mod guards;
mod history;
mod losses;
mod names;
mod outside;
mod placement;
mod settings;
mod space;
mod store;
mod unseen;
mod visit;

use std::cell::RefCell;

use serde::Serialize;
use statekeep_core::profile::ProfileName;
use statekeep_sqlite::journal::Journal;
use statekeep_sqlite::repair::untold::{self, Told};
use statekeep_sqlite::{Action, Advice, Depth, Error, ErrorKind, Health, Result, replace};

use self::visit::Visit;
use crate::bring_back::Unfinished;
use crate::hermes::counts;
use crate::home::{Home, Layout};
use crate::recovery::Locker;
use crate::snapshot::find;
use crate::{protect, restore};
pub use finding::{Finding, Severity};

/// How to run [`Root::doctor`](crate::Root::doctor).
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct DoctorOptions {
    /// Check the stores at [`Depth::Deep`]. `fix` does so too.
    pub deep: bool,
    /// Put right whatever can be without losing anything.
    pub fix: bool,
    /// Take what [may be meant](Finding::may_be_meant) as meant, and report it no more. The snapshots
    /// and files that have that history stay.
    pub accept: bool,
    /// Write nothing at all. Without it, a loss that is found is noted beside the snapshots, so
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

type Check = fn(&Visit<'_>) -> Result<Vec<Finding>>;

/// What is asked of each home, besides the health of its store.
const CHECKS: [Check; 13] = [
    databases::findings,
    settings::findings,
    history::findings,
    losses::pruning,
    losses::findings,
    outside::stores,
    outside::transcripts,
    outside::other_root,
    unseen::oddities,
    unseen::inactive,
    space::findings,
    placement::findings,
    access::findings,
];

pub(crate) fn examine(
    locker @ Locker { layout, progress, .. }: Locker<'_>,
    options: &DoctorOptions,
) -> Result<Checkup> {
    let options = &DoctorOptions {
        fix: options.fix && !options.dry_run,
        accept: options.accept && !options.dry_run,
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
        let store = store::examine(locker, home, options, &mut checkup.stores);
        checkup.note(home, store)?;
        checkup.note(home, guards::debts(locker, home, options))?;
        let listing = match find::everywhere(layout, home) {
            Ok(listing) => listing,
            Err(error) => {
                checkup.note(home, Err(error))?;
                continue;
            }
        };
        let visit = Visit {
            locker,
            home,
            options,
            listing,
            counts: counts::of_live(&home.store(), progress).ok(),
        };
        checkup.note(home, deleted::finding(&visit, &home.store()).map(Vec::from_iter))?;
        CHECKS.iter().try_for_each(|check| {
            checkup.note(home, progress.check().and_then(|()| check(&visit)))
        })?;
        unreachable = visit.listing.unreachable;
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
    checkup.drop_echoes();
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
    /// A file that is damaged or rolled back has lost its entries too, and the cause says more.
    fn drop_echoes(&mut self) {
        let is_cause = |it: &&Finding| {
            it.severity == Severity::Problem && it.kind != "large-loss" && !it.fixed
        };
        let causes =
            Vec::from_iter(self.findings.iter().filter(is_cause).map(|it| it.path.clone()));
        self.findings.retain(|it| it.kind != "large-loss" || !causes.contains(&it.path));
    }

    fn note(&mut self, home: &Home, findings: Result<Vec<Finding>>) -> Result<()> {
        self.findings
            .extend(findings.or_else(|error| failure(home, error).map(|finding| vec![finding]))?);
        Ok(())
    }
}
