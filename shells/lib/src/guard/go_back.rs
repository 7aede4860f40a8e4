//! The guard's restore. [`GoBack`] gives the order; this performs.

use std::path::PathBuf;

use statekeep_core::World;
use statekeep_core::restore::go_back::{Effect, GoBack, Reply};
use statekeep_core::restore::{RunId, Warrant};
use statekeep_hermes::files::STORE;
use statekeep_sqlite::Result;
use statekeep_sqlite::error::LastError;
use statekeep_sqlite::replace::{Assured, Fingerprint, Replacement, Workspace};
use statekeep_sqlite::traced::run;

use super::debt::Debt;
use crate::home::Home;
use crate::locked::Locked;
use crate::snapshot::{Snapshot, stage};

pub(super) struct Job<'a> {
    pub(super) locked: Locked<'a>,
    pub(super) home: &'a Home,
    pub(super) snapshot: &'a Snapshot,
    pub(super) run: RunId,
    /// The bytes that were found damaged.
    pub(super) basis: Fingerprint,
}

impl Job<'_> {
    /// Returns where the replaced store is kept, if there was one.
    pub(super) fn run(self, warrant: Warrant) -> Result<Option<PathBuf>> {
        let workspace = Workspace::beside(&self.home.store(), "guard", self.locked.journal)?;
        let staged = workspace.file(STORE);
        let mut shell = Shell { job: self, staged, kept: None, error: LastError::default() };
        match run(GoBack::new(warrant), &mut shell) {
            Ok(()) => Ok(shell.kept),
            Err(_) => Err(shell.error.take()),
        }
    }
}

struct Shell<'a> {
    job: Job<'a>,
    staged: PathBuf,
    kept: Option<PathBuf>,
    error: LastError,
}

impl World<GoBack> for Shell<'_> {
    fn perform(&mut self, effect: Effect) -> Reply {
        let Job { locked, home, snapshot, run, .. } = self.job;
        let basis = self.job.basis.clone();
        let result = match effect {
            Effect::Stage => {
                stage::store(locked, home, &snapshot.store(), snapshot.taken_of(), &self.staged)
            }
            Effect::RecordDebt => Debt { run, basis }.record(home.dir(), locked.journal),
            Effect::Install => {
                let replacement = Replacement {
                    store: home.store(),
                    home: home.dir().into(),
                    staged: Some(self.staged.clone()),
                    basis,
                    reason: "guard".into(),
                };
                replacement.perform(locked.tools(), Assured::default()).map(|kept| self.kept = kept)
            }
        };
        result.map_err(|error| self.error.keep(error))
    }
}
