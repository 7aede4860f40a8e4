//! Repairing a store on the real disk. [`Repair`] climbs the ladder; this performs each rung.

mod copy;

use std::path::{Path, PathBuf};

use serde::Serialize;
use statekeep_core::health::repair::{Effect, Outcome, Repair, Reply};
pub use statekeep_core::health::repair::{Rung, Tolerance};
use statekeep_core::{World, run};

use crate::error::{At, LastError};
use crate::health::{self, Depth, Sharing};
use crate::journal::Journal;
use crate::replace::{self, Assured, Fingerprint, Replacement, Workspace};
use crate::snapshot::contents::STORE;
use crate::sys::fs;
use crate::untold::{Loss, Told};
use crate::{
    Error, ErrorKind, Health, Obstacle, Progress, RebuiltIndex, Result, Root, Salvaged, Verdict,
    salvage, search, sqlite,
};

/// What a repair did.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Repaired {
    /// The store as it was found.
    pub before: Health,
    /// The store as it is now.
    pub after: Health,
    /// The rungs that were tried, in order. If `after` is sound, the last one cured it.
    pub steps: Vec<Rung>,
    /// The search indexes that were rebuilt in place.
    pub rebuilt: Vec<RebuiltIndex>,
    /// Where the store that was replaced is kept.
    pub set_aside: Option<PathBuf>,
    /// What a salvage kept and what it did not, if one was run.
    pub salvage: Option<Salvaged>,
    /// Whether rows are or may be gone from the store that is now in place.
    pub rows_lost: bool,
    #[serde(skip)]
    told: Option<Told>,
}

impl Health {
    /// Whether [`Root::reindex`] would go ahead: nothing but search indexes or text is wrong.
    pub fn allows_reindex(&self) -> bool {
        self.diagnosis().allows_reindex()
    }

    /// The first thing that [`Root::repair`] would try, if this check was deep.
    pub fn first_repair(&self) -> Option<Rung> {
        self.diagnosis().next_rung(None)
    }
}

impl Root {
    /// Repairs the SQLite file at `store` in the least harmful way that works.
    ///
    /// What is replaced is set aside under the file's folder, and a repair that fails changes
    /// nothing. Damage that remains is no error: see [`Repaired::after`].
    pub fn repair(&self, store: impl AsRef<Path>, tolerance: Tolerance) -> Result<Repaired> {
        let store = std::path::absolute(store.as_ref()).at(store.as_ref())?;
        repair(self, &self.lock_for_change()?, &store, tolerance)
    }

    /// Rebuilds every search index of the SQLite file at `store`, and says how.
    pub fn reindex(&self, store: impl AsRef<Path>) -> Result<Vec<RebuiltIndex>> {
        let (store, _journal) = (store.as_ref(), self.lock_for_change()?);
        recover(store, self.progress())?;
        let health = health::check(store, Depth::Pages, self.progress())?;
        match health.verdict {
            _ if health.allows_reindex() => search::rebuild_store(store, None, self.progress()),
            Verdict::Empty(_) if !health.is_trouble() => Ok(Vec::new()),
            _ => Err(health.refusal()),
        }
    }

    /// Copies every row that still exists in `source`, which is only read, to the new file `output`.
    ///
    /// Snapshots beside `source` and this root's other stores supply table definitions that are
    /// lost, and the newest good snapshot the rows that the damage took.
    pub fn salvage(&self, source: impl AsRef<Path>, output: impl AsRef<Path>) -> Result<Salvaged> {
        salvage::salvage(
            source.as_ref(),
            output.as_ref(),
            &copy::donors(self, source.as_ref(), Filler::NewestGood)?,
            self.progress(),
        )
    }
}

/// Lets SQLite roll back a hot journal, if there is one.
pub(crate) fn recover(store: &Path, progress: &Progress) -> Result<()> {
    if fs::size(&sqlite::sidecar(store, "-journal"))? == 0 {
        return Ok(());
    }
    let health = health::check(store, Depth::Probe, progress)?;
    match health.verdict {
        Verdict::Busy(Obstacle::NeedsRecovery) => {
            // The first read plays the journal back, whether or not it then finds the file damaged.
            match sqlite::open_read_write(store).and_then(|db| sqlite::copy::settle(&db)) {
                Err(error) if error.kind() == ErrorKind::Corrupt => Ok(()),
                other => other.at(store),
            }
        }
        Verdict::Busy(Obstacle::Io) => Err(health.refusal()),
        _ => Ok(()),
    }
}

pub(crate) fn repair(
    root: &Root,
    journal: &Journal,
    store: &Path,
    tolerance: Tolerance,
) -> Result<Repaired> {
    climb(Repair::new(tolerance), root, journal, store, Filler::NewestGood)
}

/// The guard's repair, which loses nothing. Holes are filled from `own`, the store in this run's
/// snapshot, and from no other.
pub(crate) fn repair_before_restoring(
    root: &Root,
    journal: &Journal,
    store: &Path,
    own: Option<&Path>,
) -> Result<Repaired> {
    climb(Repair::before_restoring(), root, journal, store, Filler::Only(own))
}

/// Where a salvage gets the rows that the damage took.
#[derive(Clone, Copy)]
enum Filler<'a> {
    NewestGood,
    Only(Option<&'a Path>),
}

fn climb(
    machine: Repair,
    root: &Root,
    journal: &Journal,
    store: &Path,
    filler: Filler<'_>,
) -> Result<Repaired> {
    let mut shell = Shell {
        root,
        journal,
        store,
        filler,
        basis: None,
        staged: None,
        report: None,
        error: LastError::default(),
    };
    let outcome = run(machine, &mut shell);
    let mut report = match (outcome, shell.report.take()) {
        (Outcome::Failed(_) | Outcome::Busy, _) | (_, None) => return Err(shell.error.take()),
        (_, Some(report)) => report,
    };
    let is_blank = report.salvage.as_ref().is_some_and(|salvaged| salvaged.holds_nothing)
        || matches!(report.after.verdict, Verdict::Empty(_));
    if outcome == Outcome::Incurable && is_blank {
        let message = "it is not a SQLite file, and was left as it is";
        return Err(Error::new(ErrorKind::Invalid, message).at(store));
    }
    if outcome == Outcome::Quarantined {
        report.after = health::check(store, Depth::Probe, root.progress())?;
        report.after.history_lost |= report.before.history_lost || report.salvage.is_some();
    }
    if outcome == Outcome::Sound && report.before.lost_commits > 0 {
        sqlite::stranded::set_aside(store)?;
        report.after = health::check(store, Depth::Pages, root.progress())?;
    }
    report.rows_lost = outcome == Outcome::RepairedWithLoss
        || report.after.history_lost
        || report.before.lost_commits > 0;
    Ok(report)
}

struct Shell<'a> {
    root: &'a Root,
    journal: &'a Journal,
    store: &'a Path,
    filler: Filler<'a>,
    /// The bytes that the copy was made from, or that were found to be none.
    basis: Option<Fingerprint>,
    /// The folder of the copy, and its check once it has had one.
    staged: Option<(Workspace<'a>, Option<Health>)>,
    report: Option<Repaired>,
    error: LastError,
}

impl World<Repair> for Shell<'_> {
    fn perform(&mut self, effect: Effect) -> Reply {
        self.attempt(effect).unwrap_or_else(|error| {
            let is_damage = matches!(error.kind(), ErrorKind::Corrupt | ErrorKind::Sql);
            let failure = self.error.keep(error.at(self.store));
            if is_damage { Reply::Defeated } else { Reply::Failed(failure) }
        })
    }
}

impl Shell<'_> {
    fn attempt(&mut self, effect: Effect) -> Result<Reply> {
        let (store, progress) = (self.store, self.root.progress());
        if let (Effect::Apply(rung) | Effect::Stage(rung), Some(report)) =
            (effect, &mut self.report)
        {
            report.steps.push(rung);
        }
        match (effect, &mut self.report) {
            (Effect::Examine, _) | (_, None) => return self.examine(),
            (Effect::Apply(Rung::Recover), _) => recover(store, progress)?,
            (Effect::Apply(Rung::Quarantine), _) => self.replace(None, "quarantine")?,
            (Effect::Apply(_), Some(report)) => {
                report.rebuilt =
                    search::rebuild_store(store, Some(&report.after.stale_search), progress)?;
            }
            (Effect::Stage(rung), Some(report)) => {
                self.staged = None;
                self.basis = Some(Fingerprint::of(store, progress)?);
                let (workspace, _) =
                    self.staged.insert((Workspace::beside(store, "repair", self.journal)?, None));
                let staged = workspace.file(STORE);
                let stage = || copy::stage(self.root, rung, store, self.filler, &staged);
                report.salvage = sqlite::checked_reads(stage)?;
                return Ok(match &report.salvage {
                    Some(salvaged) if salvaged.holds_nothing => Reply::NothingLeft,
                    Some(salvaged) if !salvaged.lossless() => Reply::Lossy,
                    _ => Reply::Done,
                });
            }
            (Effect::ExamineStaged, _) => {
                let (workspace, checked) = self.staged.as_mut().ok_or_else(changed)?;
                let health = checked.insert(health::examine(
                    &workspace.file(STORE),
                    Sharing::Still,
                    Depth::Deep,
                    progress,
                )?);
                self.error.keep(health.refusal());
                return Ok(Reply::Examined(health.diagnosis()));
            }
            (Effect::Install, _) => {
                let (workspace, checked) = self.staged.take().ok_or_else(changed)?;
                let mut health = checked.ok_or_else(changed)?;
                self.replace(Some((workspace.file(STORE), health.verdict)), "repair")?;
                health.path = store.into();
                if let Some(report) = &mut self.report {
                    report.after = health;
                }
            }
        }
        Ok(Reply::Done)
    }

    fn examine(&mut self) -> Result<Reply> {
        let progress = self.root.progress();
        // Before the verdict, so that a quarantine cannot hit a store that was made just after it.
        self.basis = (fs::size(self.store)? == 0)
            .then(|| Fingerprint::of(self.store, progress))
            .transpose()?;
        let after = health::check(self.store, Depth::Deep, progress)?;
        self.error.keep(after.refusal());
        let diagnosis = after.diagnosis();
        match &mut self.report {
            Some(report) => report.after = after,
            None => {
                let (before, steps, rebuilt) = (after.clone(), Vec::new(), Vec::new());
                self.report = Some(Repaired {
                    before,
                    after,
                    steps,
                    rebuilt,
                    set_aside: None,
                    salvage: None,
                    rows_lost: false,
                    told: None,
                });
            }
        }
        Ok(Reply::Examined(diagnosis))
    }

    fn replace(&mut self, staged: Option<(PathBuf, Verdict)>, reason: &str) -> Result<()> {
        let (staged, verdict) = staged.unzip();
        let (store, home) = (self.store.into(), fs::parent(self.store).into());
        let replacement = Replacement {
            store,
            home,
            staged,
            basis: self.basis.take().ok_or_else(changed)?,
            reason: reason.into(),
        };
        let salvage = self.report.as_ref().and_then(|report| report.salvage.as_ref());
        let loss = salvage.filter(|salvaged| !salvaged.lossless()).map(|_| Loss {
            store: self.store.into(),
            what: "a repair that could not keep every row was cut short, and rows may be gone"
                .into(),
            before: Some(replacement.basis.clone()),
        });
        let note = loss.map(|loss| loss.note(self.root, self.journal)).transpose()?;
        let assured = Assured { staged: verdict, kept: false };
        let kept = match replacement.perform(self.root, self.journal, assured) {
            Err(error)
                if error.kind() == ErrorKind::Busy && !self.journal.may_hold(replace::ENTRY) =>
            {
                // Someone was in the way, so the store is as it was.
                drop(note.map(|note| note.told()));
                return Err(error);
            }
            kept => kept?,
        };
        if let Some(report) = &mut self.report {
            report.set_aside = kept;
            report.told = note.map(|note| note.told());
        }
        Ok(())
    }
}

fn changed() -> Error {
    Error::new(ErrorKind::Busy, "it changed while it was being repaired, and was left as it is")
}
