//! Guarding one file while a closure runs. [`Guard`] decides; this performs.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use statekeep_core::World;
use statekeep_core::health::repair::Repair;
use statekeep_core::restore::Ticket;
use statekeep_core::restore::guard::{Effect, Guard, Outcome, Reply};

use super::restore::Swap;
use super::rows::{self, Difference};
use super::{Occasion, Snapshot, Snapshots, unusable};
use crate::check::Depth;
use crate::dialect::Plain;
use crate::error::{Error, ErrorKind, LastError, Result};
use crate::repair::{self, recovery};
use crate::traced;

const PATIENCE: Duration = Duration::from_secs(20);

/// What a guarded closure returned, and what became of the file.
#[derive(Debug)]
#[non_exhaustive]
#[must_use = "rows may be gone: see `outcome` and `difference`"]
pub struct Guarded<T> {
    /// What the closure returned.
    pub value: T,
    /// `Untouched`; `Repaired`, with every row; or `Restored`, with none of the closure's writes.
    pub outcome: Outcome,
    /// From the snapshot to the file as it is now. Rows that the closure deleted stay deleted.
    pub difference: Difference,
    /// The file as it was before.
    pub snapshot: Snapshot,
    /// Where the file is kept that the closure broke, with whatever was written to it.
    pub set_aside: Option<PathBuf>,
}

impl Snapshots {
    /// Takes a snapshot, runs `work`, and puts right any damage that it leaves, even by a panic.
    ///
    /// A repair that loses nothing comes first. Only if there is none, or the file is gone or
    /// empty, does it go back, and then only to that snapshot. It fails if it could do neither. If
    /// the file is damaged to begin with, `work` does not run.
    pub fn guard<T>(&self, work: impl FnOnce() -> T) -> Result<Guarded<T>> {
        let snapshot = self.take_good(Occasion::Guard)?;
        let ran = catch_unwind(AssertUnwindSafe(work));
        let settled = self.settle(&snapshot).map_err(|error| {
            error.followed_by(&format!("its earlier state is at {}", snapshot.path.display()))
        });
        let value = ran.unwrap_or_else(|panic| resume_unwind(panic));
        let (outcome, set_aside) = settled?;
        let states = [snapshot.path.as_path(), &self.store];
        let difference = rows::between(states, &*self.dialect, &self.progress)?;
        Ok(Guarded { value, outcome, difference, snapshot, set_aside })
    }

    fn settle(&self, snapshot: &Snapshot) -> Result<(Outcome, Option<PathBuf>)> {
        let journal = &recovery::lock_folder(&self.store, &*self.dialect, &self.progress)?;
        let (swap, since) = (Swap::new(self, snapshot, journal)?, Instant::now());
        let mut shell = Shell {
            all: self,
            snapshot,
            swap,
            since,
            set_aside: None,
            error: LastError::default(),
        };
        let had_rows = snapshot.verdict.rows_are_sound();
        let ticket = Ticket { run: snapshot.run(), had_rows, sequence: 0 };
        let outcome = traced::run(Guard::new(ticket), &mut shell);
        if outcome.is_settled() { Ok((outcome, shell.set_aside)) } else { Err(shell.error.take()) }
    }
}

struct Shell<'a> {
    all: &'a Snapshots,
    snapshot: &'a Snapshot,
    swap: Swap<'a>,
    since: Instant,
    set_aside: Option<PathBuf>,
    error: LastError,
}

impl World<Guard> for Shell<'_> {
    fn perform(&mut self, effect: Effect) -> Reply {
        self.attempt(effect)
            .unwrap_or_else(|error| Reply::Failed(self.error.keep(error.at(&self.all.store))))
    }
}

impl Shell<'_> {
    fn attempt(&mut self, effect: Effect) -> Result<Reply> {
        match effect {
            Effect::Examine | Effect::Confirm => {
                self.swap.note_bytes()?;
                let health = self.all.check_store(Depth::Deep)?;
                self.error.keep(health.refusal());
                return Ok(Reply::Examined(health.verdict));
            }
            Effect::Wait if self.since.elapsed() > PATIENCE => return Err(self.error.take()),
            Effect::Wait => std::thread::sleep(Duration::from_millis(100)),
            Effect::Repair => {
                let machine = Repair::before_restoring();
                let report = repair::climb(machine, &self.all.store, &Plain, self.swap.tools)?;
                self.set_aside = report.set_aside;
            }
            // Nothing is known of how its rows are numbered, so no rollback can be told from an edit.
            Effect::CompareHistory => return Ok(Reply::Uncompared(0)),
            Effect::Merge => {
                return Err(Error::new(ErrorKind::Refused, "its rows cannot be merged"));
            }
            Effect::VerifySnapshot => {
                let facts = self.all.facts(self.snapshot)?;
                self.error.keep(unusable(self.snapshot, facts));
                return Ok(Reply::Verified(facts));
            }
            Effect::Restore(_) => {
                self.swap.stage()?;
                self.set_aside = self.swap.install(false)?;
            }
            // They stay in the file that is set aside, which the report names.
            Effect::AddNewer => {}
        }
        Ok(Reply::Done)
    }
}
