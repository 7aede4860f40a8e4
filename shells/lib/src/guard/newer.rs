//! Adding what a guard's restore still owes. [`AddNewer`] decides; this performs.

use std::path::PathBuf;

use statekeep_core::World;
use statekeep_core::restore::Lineage;
use statekeep_core::restore::join::Source;
use statekeep_core::restore::newer::{AddNewer, Effect, Reply};
use statekeep_sqlite::error::LastError;
use statekeep_sqlite::error::failed_reads::checked_reads;
use statekeep_sqlite::repair::untold::{Loss, Note};
use statekeep_sqlite::replace::Workspace;
use statekeep_sqlite::salvage::{self, Donors};
use statekeep_sqlite::sys::fs;
use statekeep_sqlite::traced::run;
use statekeep_sqlite::{Depth, Error, ErrorKind, IdRange, Result, SalvagedTable};

use super::debt::{self, Debt};
use crate::hermes::{Hermes, Salvaged, compare};
use crate::home::Home;
use crate::locked::Locked;
use crate::{health, merge, repair, snapshot};

/// What came of the rows that were newer than a snapshot.
#[derive(Debug, Default)]
pub(crate) struct Newer {
    /// The replaced store.
    pub(crate) set_aside: Option<PathBuf>,
    pub(crate) messages_added: u64,
    pub(crate) messages_lost: u64,
    /// Edits and deletions, and new rows of other tables, that only the replaced store has.
    pub(crate) changes_undone: u64,
    /// Whether the replaced store showed all that it had, so that these counts are whole.
    pub(crate) is_counted: bool,
    /// Why not all of it could be looked at.
    pub(crate) problem: Option<String>,
    /// The note of what is missing, which outlives the debt.
    pub(crate) note: Option<Note>,
}

impl Newer {
    /// Pays every debt of `home`. What was done before an error stays counted.
    pub(crate) fn add(&mut self, locked: Locked<'_>, home: &Home) -> Result<()> {
        let (owed, salvaged, rewritten, error) = Default::default();
        let mut shell = Shell { locked, home, owed, salvaged, rewritten, report: self, error };
        run(AddNewer::default(), &mut shell).map_err(|_| shell.error.take())
    }

    /// What the store lacks of it, as the end of a sentence.
    pub(crate) fn missing(&self) -> Option<String> {
        let missing = match (&self.problem, self.messages_lost, self.changes_undone) {
            (None, 0, 0) => return None,
            (Some(problem), ..) => problem.clone(),
            (None, lost, undone) => {
                format!("messages lost: {lost}; other changes undone: {undone}")
            }
        };
        Some(format!("a guard's restore did not bring back all that was newer ({missing})"))
    }
}

struct Shell<'a> {
    locked: Locked<'a>,
    home: &'a Home,
    owed: Option<Debt>,
    salvaged: Option<Salvage<'a>>,
    /// The sessions in which the merge followed a rewrite.
    rewritten: Vec<String>,
    report: &'a mut Newer,
    error: LastError,
}

struct Salvage<'a> {
    file: PathBuf,
    report: Salvaged,
    /// The restored snapshot's store and the file's ids against it, if it is still good.
    snapshot: Option<(PathBuf, Lineage)>,
    _folder: Workspace<'a>,
}

impl World<AddNewer> for Shell<'_> {
    fn perform(&mut self, effect: Effect) -> Reply {
        self.attempt(effect).unwrap_or_else(|error| {
            let is_defeat = effect == Effect::Salvage && error.is_about_content();
            let failure = self.error.keep(error);
            if is_defeat { Reply::Defeated } else { Reply::Failed(failure) }
        })
    }
}

impl Shell<'_> {
    fn attempt(&mut self, effect: Effect) -> Result<Reply> {
        let (home, Locked { layout, journal, progress }) = (self.home, self.locked);
        let salvaged = self.salvaged.as_ref().ok_or_else(out_of_turn);
        match effect {
            Effect::ReadDebt => {
                self.owed = debt::all(home.dir())?.into_iter().next();
                let Some(debt) = &self.owed else { return Ok(Reply::NoDebt) };
                let Some(store) = debt.store(home.dir())? else { return Ok(Reply::NotSetAside) };
                self.report.set_aside = Some(store);
            }
            Effect::Examine => {
                repair::recover(&home.store(), progress)?;
                let health = health::check(home.store(), Depth::Probe, progress)?;
                self.error.keep(health.refusal());
                return Ok(Reply::Examined(health.verdict));
            }
            Effect::Salvage => return self.salvage(),
            Effect::Merge { above } => {
                let salvaged = salvaged?;
                let mut job = merge::Job::new(&salvaged.file);
                let is_whole =
                    salvaged.report.table("messages").is_some_and(SalvagedTable::lossless);
                (job.origin, job.current_at) = (Source::Salvage { is_whole }, Some(f64::INFINITY));
                job.already_kept = true;
                job.after = above.unwrap_or(job.after);
                let merged = job.run(layout, home, Some(journal), progress)?;
                self.report.messages_added += merged.added.messages;
                self.rewritten = merged.rewritten;
            }
            Effect::CountLoss => {
                let salvaged = salvaged?;
                let lost = salvaged.newer_messages_lost();
                self.report.messages_lost = self.report.messages_lost.saturating_add(lost);
                self.report.is_counted = salvaged.is_counted();
                match checked_reads(|| salvaged.changes_undone(home, &self.rewritten)) {
                    Ok(count) => self.report.changes_undone += count,
                    Err(error) if error.is_about_content() => {
                        self.report.problem = Some(error.to_string());
                    }
                    Err(error) => return Err(error),
                }
            }
            Effect::GiveUp => self.report.problem = Some(self.error.take().to_string()),
            Effect::Clear => {
                self.salvaged = None;
                if let Some(what) = self.report.missing() {
                    let loss = Loss { store: home.store(), what, before: None };
                    self.report.note = Some(loss.note(journal)?);
                }
                self.owed.take().ok_or_else(out_of_turn)?.clear(home.dir(), journal)?;
            }
        }
        Ok(Reply::Done)
    }

    fn salvage(&mut self) -> Result<Reply> {
        let (debt, damaged) =
            self.owed.as_ref().zip(self.report.set_aside.as_ref()).ok_or_else(out_of_turn)?;
        // Of a store that was removed, only a WAL may have been left to keep.
        if !fs::exists(damaged)? {
            return Ok(Reply::NothingLeft);
        }
        let progress = self.locked.progress;
        let own = snapshot::of_run(self.home, debt.run)?;
        let own = own.map(|own| own.store_if_good(progress)).transpose()?.flatten();
        let folder = Workspace::beside(&self.home.store(), "newer", self.locked.journal)?;
        let file = folder.file("salvaged.db");
        let donors = Donors { rows: own.clone(), ..Donors::default() };
        let report =
            Salvaged::from(salvage::with_donors(damaged, &file, &Hermes, &donors, progress)?);
        if report.table("messages").is_none() || report.table("sessions").is_none() {
            return Ok(Reply::NothingLeft);
        }
        let lineage = own.as_ref().map(|own| compare::lineage(&file, own)).transpose()?;
        self.salvaged = Some(Salvage { file, report, snapshot: own.zip(lineage), _folder: folder });
        Ok(Reply::Salvaged(lineage))
    }
}

impl Salvage<'_> {
    fn newer_messages_lost(&self) -> u64 {
        let Some(messages) = self.report.table("messages") else { return 0 };
        // After a rollback new messages have old ids, so any that the snapshot could not fill counts.
        let Some(&(_, lineage)) = self.snapshot.as_ref().filter(|it| !it.1.is_rolled_back()) else {
            return messages.lost + messages.partial;
        };
        let (after, last) = (lineage.snapshot_sequence, lineage.store_sequence);
        let newer = |ids: &IdRange| {
            let before_first = ids.first.saturating_sub(1).max(after);
            ids.last.unwrap_or(last).saturating_sub(before_first).max(0).unsigned_abs()
        };
        let partial = self.report.partial_messages.iter().filter(|id| **id > after).count() as u64;
        messages.lost_ids.iter().map(newer).fold(partial, u64::saturating_add)
    }

    fn is_counted(&self) -> bool {
        self.snapshot.as_ref().is_some_and(|(_, lineage)| !lineage.is_rolled_back())
            && !self.report.tables_may_be_missing
            && self.report.tables.iter().all(|table| table.lost_is_exact)
    }

    fn changes_undone(&self, home: &Home, rewritten: &[String]) -> Result<u64> {
        let undone = match &self.snapshot {
            Some((snapshot, lineage)) if !lineage.is_rolled_back() => {
                let newer = (self.file.as_path(), &self.report);
                merge::undone::count(
                    &home.store(),
                    newer,
                    snapshot,
                    lineage.snapshot_sequence,
                    rewritten,
                )?
            }
            // After a rollback the file's rows are older than the snapshot's, and nothing to miss.
            _ => 0,
        };
        // The snapshot has filled what it could, so rows that are still gone count as newer. After
        // a rollback some may have been deleted on purpose, but nothing is left to tell them by.
        let others = self.report.tables.iter().filter(|table| table.name != "messages");
        Ok(others.map(|table| table.lost).fold(undone, u64::saturating_add))
    }
}

fn out_of_turn() -> Error {
    Error::new(ErrorKind::Io, "the guard lost its place")
}
