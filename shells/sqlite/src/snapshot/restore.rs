//! Going back to a snapshot of one file. [`Restore`] decides; this performs.

use std::path::PathBuf;

use statekeep_core::World;
use statekeep_core::health::{Emptiness, Verdict};
use statekeep_core::restore::manual::{Effect, Outcome, Reply, Restore};

use super::rows::{self, Difference};
use super::{Occasion, Snapshot, Snapshots, unusable};
use crate::check::Depth;
use crate::db::copy;
use crate::error::{Error, ErrorKind, LastError, Result};
use crate::journal::Journal;
use crate::repair::{self, recovery};
use crate::replace::{self, Assured, Fingerprint, Replacement, Tools, Workspace};
use crate::sys::fs;
use crate::traced;

/// What a restore did.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Restored {
    /// What it took away, and what it brought back.
    pub difference: Difference,
    /// The snapshot that undoes it, unless the file was damaged or gone.
    pub undo: Option<Snapshot>,
    /// Where a damaged file is kept.
    pub set_aside: Option<PathBuf>,
}

impl Snapshots {
    /// What restoring `snapshot` would change now.
    pub fn preview(&self, snapshot: &Snapshot) -> Result<Difference> {
        fs::resolve(&snapshot.path)?;
        rows::between([&self.store, &snapshot.path], &*self.dialect, &self.progress)
    }

    /// Puts `snapshot` in the file's place, and keeps what was there. Open handles see it at once.
    ///
    /// If anything would be lost, `confirm` is asked, and on `false` this fails with
    /// [`ErrorKind::Cancelled`]. If the file is written to meanwhile, or is too damaged for SQLite
    /// to open and someone holds it, this fails with [`ErrorKind::Busy`]. Nothing has changed then.
    pub fn restore(
        &self,
        snapshot: &Snapshot,
        mut confirm: impl FnMut(&Difference) -> bool,
    ) -> Result<Restored> {
        let journal = &recovery::lock_folder(&self.store, &*self.dialect, &self.progress)?;
        let (swap, confirm) = (Swap::new(self, snapshot, journal)?, &mut confirm);
        let (verdict, report, error) =
            (Verdict::Empty(Emptiness::Absent), Restored::default(), LastError::default());
        let mut shell = Shell { swap, confirm, verdict, report, error };
        match traced::run(Restore::default(), &mut shell) {
            Outcome::Restored { verified: true } => Ok(shell.report),
            Outcome::Restored { .. } => {
                Err(shell.error.take().followed_by("the snapshot is in place, and is not checked"))
            }
            _ => Err(shell.error.take()),
        }
    }
}

/// The steps by which a snapshot takes the file's place.
pub(super) struct Swap<'a> {
    all: &'a Snapshots,
    snapshot: &'a Snapshot,
    pub(super) tools: Tools<'a>,
    workspace: Workspace<'a>,
    /// The bytes that were last examined.
    basis: Fingerprint,
}

impl<'a> Swap<'a> {
    pub(super) fn new(
        all: &'a Snapshots,
        snapshot: &'a Snapshot,
        journal: &'a Journal,
    ) -> Result<Self> {
        let tools = Tools { journal, dialect: &*all.dialect, progress: &all.progress };
        let workspace = Workspace::beside(&all.store, "restore", journal)?;
        Ok(Self { all, snapshot, tools, workspace, basis: Fingerprint::default() })
    }

    /// Notes the file's bytes. Only those will be replaced.
    pub(super) fn note_bytes(&mut self) -> Result<()> {
        self.basis = Fingerprint::of(&self.all.store, self.tools.progress)?;
        Ok(())
    }

    pub(super) fn stage(&self) -> Result<()> {
        let (from, staged) = (&self.snapshot.path, self.workspace.file("staged.db"));
        fs::require_space(fs::parent(&staged), fs::size(from)?)?;
        if copy::bytes(from, &staged, self.tools.progress)? != self.snapshot.blake3 {
            return Err(Error::new(ErrorKind::Corrupt, "it changed while it was copied").at(from));
        }
        Ok(())
    }

    pub(super) fn install(&self, kept: bool) -> Result<Option<PathBuf>> {
        let job = Replacement {
            store: self.all.store.clone(),
            home: fs::parent(&self.all.store).into(),
            staged: Some(self.workspace.file("staged.db")),
            basis: self.basis.clone(),
            reason: "restore".into(),
        };
        job.perform(self.tools, Assured { staged: None, kept })
    }
}

struct Shell<'a> {
    swap: Swap<'a>,
    confirm: &'a mut dyn FnMut(&Difference) -> bool,
    verdict: Verdict,
    report: Restored,
    error: LastError,
}

impl World<Restore> for Shell<'_> {
    fn perform(&mut self, effect: Effect) -> Reply {
        self.attempt(effect).unwrap_or_else(|error| {
            let failure = self.error.keep(error.at(&self.swap.all.store));
            let is_moving = self.swap.tools.journal.may_hold(replace::ENTRY);
            if is_moving { Reply::Unfinished(failure) } else { Reply::Failed(failure) }
        })
    }
}

impl Shell<'_> {
    fn attempt(&mut self, effect: Effect) -> Result<Reply> {
        let Swap { all, snapshot, tools, .. } = self.swap;
        match effect {
            Effect::VerifySnapshot => {
                let facts = all.facts(snapshot)?;
                self.error.keep(unusable(snapshot, facts));
                return Ok(Reply::Verified(facts));
            }
            Effect::Examine => {
                repair::recover(&all.store, tools.dialect, tools.progress)?;
                self.swap.note_bytes()?;
                return self.examine();
            }
            Effect::Preview => {
                self.report.difference = all.preview(snapshot)?;
                if self.report.difference.loses_anything() {
                    return Ok(Reply::WouldLose);
                }
            }
            Effect::Ask if (self.confirm)(&self.report.difference) => {}
            Effect::Ask => {
                let message = format!("the restore was declined: {}", self.report.difference);
                return Err(Error::new(ErrorKind::Cancelled, message));
            }
            // What cannot be copied as a database is set aside as it is, when it is replaced.
            Effect::KeepPresent if !self.verdict.rows_are_sound() => {
                return Ok(Reply::Examined(self.verdict));
            }
            Effect::KeepPresent => {
                let undo = self.report.undo.insert(all.take_for(Occasion::Undo)?);
                return Ok(Reply::Examined(undo.verdict));
            }
            Effect::Stage => self.swap.stage()?,
            Effect::InstallStore { already_kept } => {
                self.report.set_aside = self.swap.install(already_kept)?;
            }
            Effect::Confirm => return self.examine(),
            // There is one file, and its replacement keeps its own record.
            Effect::Record | Effect::Review | Effect::InstallFiles | Effect::Clear => {}
        }
        Ok(Reply::Done)
    }

    fn examine(&mut self) -> Result<Reply> {
        let health = self.swap.all.check_store(Depth::Pages)?;
        self.error.keep(health.refusal());
        self.verdict = health.verdict;
        Ok(Reply::Examined(health.verdict))
    }
}
