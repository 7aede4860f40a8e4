//! The guard's second half for one profile. [`Guard`] decides; this performs.

use std::path::PathBuf;
use std::time::Duration;

use serde::Serialize;
use statekeep_core::health::Verdict;
use statekeep_core::health::repair::Repair;
use statekeep_core::profile::ProfileName;
use statekeep_core::restore::Ticket;
use statekeep_core::restore::guard::{Effect, Guard, Outcome, Reply};
use statekeep_core::{Failure, World};
use statekeep_hermes::files::STORE;
use statekeep_sqlite::error::At;
use statekeep_sqlite::repair::untold::Note;
use statekeep_sqlite::replace::Fingerprint;
use statekeep_sqlite::sys::fs;
use statekeep_sqlite::traced::run;
use statekeep_sqlite::{Depth, Error, ErrorKind, Health, Result, db};

use super::record::Entry;
use super::{Mended, Newer, changes, debt, go_back, mend};
use crate::hermes::{chats, compare, counts};
use crate::home::{Home, Layout};
use crate::locked::Locked;
use crate::repair::{self, Filler};
use crate::restore::beside::{self, NewerChats};
use crate::snapshot::loss::Loss;
use crate::snapshot::{self, Snapshot, rollback};
use crate::{health, merge};

/// What the guard found and did in one profile.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Guarded {
    /// The profile, under the name that it has now.
    pub profile: ProfileName,
    /// What happened to the disk.
    pub outcome: Outcome,
    /// The store as the update left it.
    pub found: Option<Health>,
    /// The id of this run's snapshot.
    pub snapshot: Option<String>,
    /// Where the damaged store is kept.
    pub set_aside: Option<PathBuf>,
    /// How many messages were merged back after a rollback, or salvaged after a restore.
    pub messages_added: u64,
    /// How many messages that were newer than the snapshot the damage took, in whole or in part.
    pub messages_lost: u64,
    /// After a restore: how many other rows that were added, edited or deleted since the snapshot
    /// are as they were before. The file that was set aside has those that the damage did not take.
    pub changes_undone: u64,
    /// After a restore: whether enough was left of the store to count all that was newer.
    pub newer_is_counted: bool,
    /// After a repair: how many rows that the damage took came from this run's snapshot, without
    /// any later edit.
    pub rows_from_snapshot: u64,
    /// The processes that have the store open, and do not know what was restored or merged under
    /// them until they are restarted.
    pub restart: Option<String>,
    /// What went wrong on the way, if anything did.
    pub problem: Option<String>,
    /// The other databases that were sound before the update, and are not known to be so now.
    pub databases: Vec<Health>,
    /// What was done about the other files that the update broke.
    pub mended: Vec<Mended>,
    /// The plain files that it has added or changed.
    pub changed: Vec<String>,
    /// What it has taken. That may have been meant, so it is only counted, and the snapshot is kept.
    pub gone: Vec<Loss>,
    /// If Hermes deletes old chats by itself, and so may have taken these: the command that stops that.
    pub stop_pruning: Option<String>,
    #[serde(skip)]
    pub(super) note: Option<Note>,
}

impl Guarded {
    /// Whether finishing the run again could do more, for the store or for another file.
    pub fn is_worth_retrying(&self) -> bool {
        self.outcome.is_worth_retrying() || self.mended.iter().any(Mended::is_worth_retrying)
    }
}

/// `None` if the update deleted the profile and left a tombstone, so that it must stay deleted.
pub(super) fn finish(
    locked @ Locked { layout, .. }: Locked<'_>,
    entry: &Entry,
    keep_waiting: &mut dyn FnMut() -> bool,
) -> Result<Option<(Home, Guarded)>> {
    let (home, snapshot) = match follow(layout, entry)? {
        Some((home, snapshot)) => (home, Some(snapshot)),
        None if fs::exists(&layout.tombstone(&entry.profile))? => return Ok(None),
        None => (layout.place_of(&entry.profile), None),
    };
    let report = Guarded {
        profile: home.name().clone(),
        outcome: Outcome::ProfileGone,
        found: None,
        snapshot: snapshot.as_ref().map(|snapshot| snapshot.id.clone()),
        set_aside: None,
        messages_added: 0,
        messages_lost: 0,
        changes_undone: 0,
        newer_is_counted: false,
        rows_from_snapshot: 0,
        restart: None,
        problem: None,
        databases: Vec::new(),
        mended: Vec::new(),
        changed: Vec::new(),
        gone: Vec::new(),
        stop_pruning: None,
        note: None,
    };
    if snapshot.is_none() && !layout.has_home(home.name())? {
        return Ok(Some((home, report)));
    }
    let ticket = entry.ticket;
    let owes = debt::outstanding(home.dir())?.iter().any(|(debt, _)| debt.run == ticket.run);
    let machine = if owes { Guard::owing(ticket) } else { Guard::new(ticket) };
    let mut shell =
        Shell { locked, home: &home, snapshot, ticket, keep_waiting, basis: None, report };
    shell.report.outcome = run(machine, &mut shell);
    let mut report = shell.report;
    if let Some(snapshot) = &shell.snapshot {
        let mut changed = changes::changed(&home, snapshot, locked.progress)?;
        report.mended = mend::Job { locked, home: &home, snapshot, ticket }.run()?;
        changed.retain(|file| {
            !report.mended.iter().flat_map(|it| &it.files).any(|it| it == file.as_str())
        });
        report.changed = changed.iter().map(ToString::to_string).collect();
        let unsettled = report.mended.iter().filter(|it| !it.outcome.is_settled());
        report.databases = unsettled.filter_map(|it| it.found.clone()).collect();
        report.gone = changes::gone(locked, &home, snapshot, report.outcome.is_settled())?;
        let mut large = report.gone.iter().map(|it| &it.gone).filter(|it| it.is_large);
        let pruning = large.find_map(|gone| chats::pruning_behind(&home, gone));
        report.stop_pruning = pruning.map(|_| chats::keep_command(&home));
    }
    if !report.outcome.is_settled() {
        // It is reported now; the note is for whoever looks once the signs have gone.
        let _ = snapshot::of_home(home.dir(), None)
            .and_then(|all| rollback::watch(&home, &all.snapshots));
    }
    Ok(Some((home, report)))
}

/// The snapshot lies in the home, so it shows where a rename has taken that.
fn follow(layout: &Layout, entry: &Entry) -> Result<Option<(Home, Snapshot)>> {
    let is_deleted = !entry.was_hidden && fs::exists(&layout.tombstone(&entry.profile))?;
    let own = (!is_deleted).then(|| layout.place_of(&entry.profile));
    let mut unread = None;
    for home in own.into_iter().chain(layout.homes()?) {
        match snapshot::of_run(&home, entry.ticket.run) {
            Ok(Some(snapshot)) => return Ok(Some((home, snapshot))),
            Ok(None) => {}
            Err(error) => unread = Some(error),
        }
    }
    unread.filter(|_| !is_deleted).map_or(Ok(None), Err)
}

struct Shell<'a> {
    locked: Locked<'a>,
    home: &'a Home,
    snapshot: Option<Snapshot>,
    ticket: Ticket,
    keep_waiting: &'a mut dyn FnMut() -> bool,
    /// The bytes that the last verdict was about.
    basis: Option<Fingerprint>,
    report: Guarded,
}

impl World<Guard> for Shell<'_> {
    fn perform(&mut self, effect: Effect) -> Reply {
        self.attempt(effect).unwrap_or_else(|error| {
            self.report.problem = Some(error.to_string());
            Reply::Failed(error.failure())
        })
    }
}

impl Shell<'_> {
    fn attempt(&mut self, effect: Effect) -> Result<Reply> {
        let (store, Locked { layout, journal, progress }) = (self.home.store(), self.locked);
        match (effect, self.snapshot.clone()) {
            (Effect::Examine, _) => {
                // Waiting should not cost a reading of the whole file each time round.
                let mut health = health::check(&store, Depth::Probe, progress)?;
                if !matches!(health.verdict, Verdict::Busy(_)) {
                    self.basis = Fingerprint::of(&store, progress).ok();
                    if health.verdict != Verdict::Ok || !self.is_as_checked() {
                        health = health::check(&store, Depth::Deep, progress)?;
                    }
                }
                let verdict = health.verdict;
                self.report.problem = None;
                if !self.report.found.as_ref().is_some_and(Health::is_trouble) {
                    self.report.found = Some(health);
                }
                return Ok(Reply::Examined(verdict));
            }
            (Effect::Wait, _) => {
                progress.report("Waiting for a busy store", 0, 0)?;
                if !(self.keep_waiting)() {
                    return Ok(Reply::Failed(Failure::Busy));
                }
                std::thread::sleep(Duration::from_millis(200));
            }
            (Effect::Repair, _) => self.repair()?,
            (Effect::AddNewer, _) => self.add_newer()?,
            (Effect::Confirm, _) => {
                let health = health::check(&store, Depth::Pages, progress)?;
                if !health.verdict.rows_are_sound() {
                    self.report.problem = Some(health.refusal().to_string());
                }
                return Ok(Reply::Examined(health.verdict));
            }
            (Effect::CompareHistory, snapshot) => return self.compare(snapshot.as_ref()),
            (_, None) => return Ok(Reply::NoSnapshot),
            (Effect::VerifySnapshot, Some(snapshot)) => {
                let verification = snapshot.verify(progress)?;
                self.report.problem =
                    (!verification.ok).then(|| snapshot.refusal(&verification).to_string());
                return Ok(Reply::Verified(verification.facts));
            }
            (Effect::Merge, Some(snapshot)) => {
                let source = snapshot.store();
                let epoch = snapshot.counts.and_then(|counts| counts.runtime_epoch);
                let mut job = merge::Job::of_snapshot(&source, &snapshot, self.home);
                job.epoch = epoch;
                let merged = job.run(layout, self.home, Some(journal), progress)?;
                (self.report.messages_added, self.report.restart) =
                    (merged.added.messages, merged.restart);
            }
            (Effect::Restore(warrant), Some(snapshot)) => {
                let unread = || Error::new(ErrorKind::Busy, "it could not be read").at(&store);
                let restart = beside::admit(layout, &store, &snapshot.store(), NewerChats::Return)?;
                let job = go_back::Job {
                    locked: self.locked,
                    home: self.home,
                    snapshot: &snapshot,
                    run: self.ticket.run,
                    basis: self.basis.take().ok_or_else(unread)?,
                };
                (self.report.set_aside, self.report.restart) = (job.run(warrant)?, restart);
            }
        }
        Ok(Reply::Done)
    }

    /// Whether the store has the very bytes that were found sound in the snapshot.
    fn is_as_checked(&self) -> bool {
        let sound = self.snapshot.as_ref().filter(|it| it.verdict == Some(Verdict::Ok));
        let hashes = sound.and_then(|it| it.manifest.statekeep.as_ref()).map(|it| &it.blake3);
        let hash = hashes.into_iter().flatten().find(|(file, _)| file.as_str() == STORE);
        self.basis.as_ref().zip(hash).is_some_and(|(basis, (_, hash))| basis.is_of(hash))
    }

    fn compare(&self, snapshot: Option<&Snapshot>) -> Result<Reply> {
        let store = self.home.store();
        let lineage = if self.is_as_checked() { compare::recent_lineage } else { compare::lineage };
        match snapshot.filter(|one| one.looks_good()).map(|one| lineage(&store, &one.store())) {
            Some(Err(error)) if !error.is_about_content() => Err(error),
            Some(Ok(lineage)) => Ok(Reply::Compared(lineage)),
            _ => counts::sequence(&db::open_read_only(&store)?).at(&store).map(Reply::Uncompared),
        }
    }

    /// A repair that the damage defeats has run to its end all the same.
    fn repair(&mut self) -> Result<()> {
        let own = self.snapshot.as_ref().map(|own| own.store_if_good(self.locked.progress));
        let own = own.transpose()?.flatten();
        let filler = Filler::Only(own.as_deref());
        match repair::repair(self.locked, Repair::before_restoring(), &self.home.store(), filler) {
            Ok(repaired) if repaired.set_aside.is_some() => {
                self.report.rows_from_snapshot =
                    repaired.salvage.map_or(0, |salvaged| salvaged.rows_from_snapshot());
                self.report.set_aside = repaired.set_aside;
            }
            Err(error) if !error.is_about_content() => return Err(error),
            _ => {}
        }
        Ok(())
    }

    fn add_newer(&mut self) -> Result<()> {
        let mut newer = Newer::default();
        let result = newer.add(self.locked, self.home);
        let report = &mut self.report;
        report.set_aside = newer.set_aside.or(report.set_aside.take());
        report.newer_is_counted = newer.is_counted;
        report.messages_added += newer.messages_added;
        (report.messages_lost, report.changes_undone) = (newer.messages_lost, newer.changes_undone);
        (report.problem, report.note) = (newer.problem, newer.note);
        result
    }
}
