//! Repairing a store on the real disk. [`Repair`] climbs the ladder; this performs each rung.

mod copy;
pub mod recovery;
pub mod untold;

use std::path::{Path, PathBuf};

use serde::Serialize;
use statekeep_core::World;
use statekeep_core::health::repair::{Effect, Outcome, Repair, Reply, Rung, Tolerance};
use statekeep_core::health::{Obstacle, Verdict};

use self::untold::{Loss, Told};
use crate::check::{self, Depth, Health, Proof, Sharing};
use crate::db;
use crate::dialect::{Dialect, Plain};
use crate::error::failed_reads::checked_reads;
use crate::error::{At, Error, ErrorKind, LastError, Result};
use crate::progress::Progress;
use crate::replace::{self, Assured, Fingerprint, Replacement, Tools, Workspace};
use crate::salvage::{Donors, SalvageReport};
use crate::search::{self, RebuiltIndex};
use crate::sys::{fs, paths};
use crate::traced::run;

/// The name of the copy in its workspace.
const STAGED: &str = "staged.db";

/// What a repair did.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct RepairReport<S = SalvageReport> {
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
    pub salvage: Option<S>,
    /// Whether rows are or may be gone from the store that is now in place.
    pub rows_lost: bool,
    /// The pragmas whose values went with the header, and are the defaults in a store that was mended.
    pub lost_settings: Vec<&'static str>,
    #[serde(skip)]
    told: Option<Told>,
}

impl<S> RepairReport<S> {
    /// The same report, with the salvage's in another form.
    pub fn map_salvage<T>(self, change: impl FnOnce(S) -> T) -> RepairReport<T> {
        let Self {
            before,
            after,
            steps,
            rebuilt,
            set_aside,
            salvage,
            rows_lost,
            lost_settings,
            told,
        } = self;
        let salvage = salvage.map(change);
        RepairReport {
            before,
            after,
            steps,
            rebuilt,
            set_aside,
            salvage,
            rows_lost,
            lost_settings,
            told,
        }
    }
}

/// What the caller knows of a store's past. By default, nothing.
pub trait Past {
    /// Whether the store, which is empty now, is known to have had rows.
    fn had_rows(&self) -> Result<bool> {
        Ok(false)
    }

    /// The sound stores that can make up for what it has lost.
    fn donors(&self) -> Result<Donors> {
        Ok(Donors::default())
    }

    /// Its newest good copy.
    fn newest_copy(&self) -> Result<Option<PathBuf>> {
        Ok(None)
    }

    /// Brings up to date the rows that `_staged` has had from a donor.
    fn update_old_rows(&self, _staged: &Path) -> Result<()> {
        Ok(())
    }
}

impl Past for Plain {}

/// Repairs the SQLite file at `store` in the least harmful way that works.
///
/// What is replaced is set aside under the file's folder, and a repair that fails changes nothing.
/// Damage that remains is no error: see [`RepairReport::after`].
pub fn repair(
    store: impl AsRef<Path>,
    dialect: &dyn Dialect,
    tolerance: Tolerance,
    progress: &Progress,
) -> Result<RepairReport> {
    let store = std::path::absolute(store.as_ref()).at(store.as_ref())?;
    let journal = &recovery::lock_folder(&store, dialect, progress)?;
    climb(Repair::new(tolerance), &store, &Plain, Tools { journal, dialect, progress })
}

/// Lets SQLite roll back a hot journal, if there is one.
pub fn recover(store: &Path, dialect: &dyn Dialect, progress: &Progress) -> Result<()> {
    if fs::size(&paths::sidecar(store, "-journal"))? == 0 {
        return Ok(());
    }
    let health = check::check(store, dialect, Depth::Probe, progress)?;
    match health.verdict {
        Verdict::Busy(Obstacle::NeedsRecovery) => {
            // The first read plays the journal back, whether or not it then finds the file damaged.
            match db::open_read_write(store).and_then(|db| db::copy::settle(&db)) {
                Err(error) if error.kind() == ErrorKind::Corrupt => Ok(()),
                other => other.at(store),
            }
        }
        Verdict::Busy(Obstacle::Io) => Err(health.refusal()),
        _ => Ok(()),
    }
}

/// Runs `machine` on `store`.
pub fn climb(
    machine: Repair,
    store: &Path,
    past: &dyn Past,
    tools: Tools<'_>,
) -> Result<RepairReport> {
    let (basis, staged, report, cleared, error) = Default::default();
    let mut shell = Shell { store, past, tools, basis, staged, report, cleared, error };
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
        report.after = shell.check(Depth::Probe)?;
        report.after.history_lost |= report.before.history_lost || report.salvage.is_some();
    }
    if outcome == Outcome::Sound && report.before.lost_commits > 0 {
        db::stranded::set_aside(store)?;
        report.after = shell.check(Depth::Pages)?;
    }
    if report.set_aside.is_none() {
        report.lost_settings.clear();
    }
    report.rows_lost = outcome == Outcome::RepairedWithLoss
        || report.after.history_lost
        || report.before.lost_commits > 0;
    Ok(report)
}

struct Shell<'a> {
    store: &'a Path,
    past: &'a dyn Past,
    tools: Tools<'a>,
    /// The bytes that the copy was made from, or that were found to be none.
    basis: Option<Fingerprint>,
    /// The folder of the copy, and its check once it has had one.
    staged: Option<(Workspace<'a>, Option<Health>)>,
    report: Option<RepairReport>,
    /// What the next examination need not read again.
    cleared: Proof,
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
        let (store, Tools { journal, dialect, progress }) = (self.store, self.tools);
        if let (Effect::Apply(rung) | Effect::Stage(rung), Some(report)) =
            (effect, &mut self.report)
        {
            report.steps.push(rung);
        }
        match (effect, &mut self.report) {
            (Effect::Examine, _) | (_, None) => return self.examine(),
            (Effect::Apply(Rung::Recover), _) => recover(store, dialect, progress)?,
            (Effect::Apply(Rung::Quarantine), _) => self.replace(None, "quarantine")?,
            (Effect::Apply(_), Some(report)) => {
                report.rebuilt = search::rebuild_store(
                    store,
                    Some(&report.after.stale_search),
                    dialect,
                    progress,
                )?;
                let names = Vec::from_iter(report.rebuilt.iter().map(|it| it.name.as_str()));
                self.cleared = report.after.cleared.clone().after_rebuilding(&names);
            }
            (Effect::Stage(rung), Some(report)) => {
                self.staged = None;
                self.basis = Some(Fingerprint::of(store, progress)?);
                let (workspace, _) =
                    self.staged.insert((Workspace::beside(store, "repair", journal)?, None));
                let staged = workspace.file(STAGED);
                checked_reads(|| copy::stage(rung, store, &staged, self.past, self.tools, report))?;
                return Ok(match &report.salvage {
                    Some(salvaged) if salvaged.holds_nothing => Reply::NothingLeft,
                    Some(salvaged) if !salvaged.lossless() => Reply::Lossy,
                    _ => Reply::Done,
                });
            }
            (Effect::ExamineStaged, _) => {
                let (workspace, checked) = self.staged.as_mut().ok_or_else(changed)?;
                let health = checked.insert(check::examine(
                    &workspace.file(STAGED),
                    dialect,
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
                self.replace(Some((workspace.file(STAGED), health.verdict)), "repair")?;
                health.path = store.into();
                if let Some(report) = &mut self.report {
                    report.after = health;
                }
            }
        }
        Ok(Reply::Done)
    }

    fn check(&mut self, depth: Depth) -> Result<Health> {
        let (Tools { dialect, progress, .. }, cleared) =
            (self.tools, std::mem::take(&mut self.cleared));
        let mut health = check::check_rest(self.store, dialect, depth, cleared, progress)?;
        if let (Verdict::Empty(_), false) = (health.verdict, health.history_lost) {
            health.history_lost = self.past.had_rows()?;
        }
        Ok(health)
    }

    fn examine(&mut self) -> Result<Reply> {
        let progress = self.tools.progress;
        // Before the verdict, so that a quarantine cannot hit a store that was made just after it.
        self.basis = (fs::size(self.store)? == 0)
            .then(|| Fingerprint::of(self.store, progress))
            .transpose()?;
        let after = self.check(Depth::Deep)?;
        self.error.keep(after.refusal());
        let diagnosis = after.diagnosis();
        match &mut self.report {
            Some(report) => report.after = after,
            None => {
                let (before, steps, rebuilt) = (after.clone(), Vec::new(), Vec::new());
                self.report = Some(RepairReport {
                    before,
                    after,
                    steps,
                    rebuilt,
                    set_aside: None,
                    salvage: None,
                    rows_lost: false,
                    lost_settings: Vec::new(),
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
        let note = loss.map(|loss| loss.note(self.tools.journal)).transpose()?;
        let assured = Assured { staged: verdict, kept: false };
        let kept = match replacement.perform(self.tools, assured) {
            Err(error)
                if error.kind() == ErrorKind::Busy
                    && !self.tools.journal.may_hold(replace::ENTRY) =>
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
