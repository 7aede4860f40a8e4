//! The guard's second half for one profile. [`Guard`] decides; this performs.

use std::path::PathBuf;
use std::time::Duration;

use serde::Serialize;
use statekeep_core::restore::Ticket;
use statekeep_core::restore::guard::{Effect, Guard, Outcome, Reply};
use statekeep_core::{Failure, World, run};

use super::record::Entry;
use crate::error::At;
use crate::health::{self, Depth};
use crate::journal::Journal;
use crate::merge::{self, compare};
use crate::replace::{Assured, Fingerprint, Replacement, Workspace};
use crate::restore::stage;
use crate::salvage::{self, Donors};
use crate::snapshot::counts;
use crate::{
    Error, ErrorKind, Health, Home, IdRange, ProfileName, Result, Root, Snapshot, Verdict, repair,
    snapshot, sqlite,
};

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
    /// What went wrong on the way, if anything did.
    pub problem: Option<String>,
}

/// `None` if the update deleted the profile, which must then stay deleted.
pub(super) fn finish(
    root: &Root,
    journal: &Journal,
    entry: &Entry,
    keep_waiting: &mut dyn FnMut() -> bool,
) -> Result<Option<(Home, Guarded)>> {
    // The snapshot lies in the home, so it shows where a rename has taken that.
    let own = root.place_of(&entry.profile);
    let is_deleted = root.tombstone(&entry.profile).exists();
    let homes = root.homes()?.into_iter().chain((!is_deleted).then(|| own.clone()));
    let is_ours = |one: &Snapshot| {
        one.manifest.statekeep.as_ref().is_some_and(|record| record.run == Some(entry.ticket.run))
    };
    let found = homes.into_iter().find_map(|home| {
        let snapshot = snapshot::of_home(home.dir(), Some(home.name()))
            .ok()?
            .snapshots
            .into_iter()
            .find(is_ours)?;
        Some((home, Some(snapshot)))
    });
    let Some((home, snapshot)) = found.or((!is_deleted).then_some((own, None))) else {
        return Ok(None);
    };

    let report = Guarded {
        profile: home.name().clone(),
        outcome: Outcome::Untouched,
        found: None,
        snapshot: snapshot.as_ref().map(|snapshot| snapshot.id.clone()),
        set_aside: None,
        messages_added: 0,
        messages_lost: 0,
        problem: None,
    };
    let mut shell = Shell {
        root,
        journal,
        home: &home,
        snapshot,
        ticket: entry.ticket,
        keep_waiting,
        basis: None,
        report,
    };
    shell.report.outcome = run(Guard::new(entry.ticket), &mut shell);
    let report = shell.report;
    Ok(Some((home, report)))
}

struct Shell<'a> {
    root: &'a Root,
    journal: &'a Journal,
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
        let (root, store, progress) = (self.root, self.home.store(), self.root.progress());
        match (effect, self.snapshot.clone()) {
            (Effect::Examine, _) => {
                // Waiting should not cost a reading of the whole file each time round.
                let mut health = health::check(&store, Depth::Probe, progress)?;
                if !matches!(health.verdict, Verdict::Busy(_)) {
                    self.basis = Fingerprint::of(&store, progress).ok();
                    health = health::check(&store, Depth::Deep, progress)?;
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
            (Effect::Repair, _) => {
                self.report.set_aside =
                    repair::repair_before_restoring(root, self.journal, &store, None)?.set_aside
            }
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
                let mut job = merge::Job::of_snapshot(&source, &snapshot);
                job.epoch = epoch;
                self.report.messages_added =
                    job.run(root, self.home, Some(self.journal))?.added.messages;
            }
            (Effect::Restore(_), Some(snapshot)) => self.restore(&snapshot)?,
            (Effect::AddNewer, Some(snapshot)) => self.add_newer(&snapshot)?,
        }
        Ok(Reply::Done)
    }

    fn compare(&self, snapshot: Option<&Snapshot>) -> Result<Reply> {
        let store = self.home.store();
        match snapshot
            .filter(|one| one.looks_good())
            .map(|one| compare::lineage(&store, &one.store()))
        {
            Some(Err(error)) if error.kind() == ErrorKind::Busy => Err(error),
            Some(Ok(lineage)) => Ok(Reply::Compared(lineage)),
            _ => {
                counts::sequence(&sqlite::open_read_only(&store)?).at(&store).map(Reply::Uncompared)
            }
        }
    }

    fn restore(&mut self, snapshot: &Snapshot) -> Result<()> {
        let store = self.home.store();
        let basis = self
            .basis
            .take()
            .ok_or_else(|| Error::new(ErrorKind::Busy, "it could not be read").at(&store))?;
        let workspace = Workspace::beside(&store, "guard", self.journal)?;
        let staged = workspace.file("state.db");
        let taken_of = snapshot.manifest.statekeep.as_ref().map(|record| &record.profile);
        stage::store(self.root, self.home, &snapshot.store(), taken_of, &staged)?;
        let replacement = Replacement {
            store,
            home: self.home.dir().into(),
            staged: Some(staged),
            basis,
            reason: "guard".into(),
        };
        self.report.set_aside = replacement.perform(self.root, self.journal, Assured::default())?;
        Ok(())
    }

    fn add_newer(&mut self, snapshot: &Snapshot) -> Result<()> {
        let Some(damaged) = self.report.set_aside.as_ref().filter(|kept| kept.exists()) else {
            return Ok(());
        };
        let sequence = sqlite::open_source(damaged).and_then(|db| counts::sequence(&db));
        if !self.ticket.may_lack_messages_of(sequence.ok()) {
            return Ok(());
        }
        let workspace = Workspace::beside(&self.home.store(), "newer", self.journal)?;
        let salvaged = workspace.file("salvaged.db");
        let donors = Donors { schemas: vec![snapshot.store()], rows: None };
        let report = salvage::salvage(damaged, &salvaged, &donors, self.root.progress())?;
        let Some(messages) = report.table("messages") else { return Ok(()) };
        let lineage = compare::lineage(&salvaged, &snapshot.store())?;
        let (after, last) = (lineage.snapshot_sequence, lineage.store_sequence);

        let newer = |ids: &IdRange| {
            ids.last
                .unwrap_or(last)
                .min(last)
                .saturating_sub(ids.first.saturating_sub(1).max(after))
                .max(0)
                .unsigned_abs()
        };
        let partial = report.partial_messages.iter().filter(|id| **id > after).count() as u64;
        self.report.messages_lost =
            messages.lost_ids.iter().map(newer).fold(partial, u64::saturating_add);

        let mut job = merge::Job::new(&salvaged);
        job.already_kept = true;
        job.after = lineage.newer_above().unwrap_or(job.after);
        self.report.messages_added =
            job.run(self.root, self.home, Some(self.journal))?.added.messages;
        Ok(())
    }
}
