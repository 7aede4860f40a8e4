//! Bringing a store's schema up to its program's version, whole or not at all.
//!
//! A store that is current is only read. Otherwise one transaction begins, with foreign keys off so
//! that rebuilding a table deletes no child row. The version is read again, since another process
//! may have been first. Then come a snapshot, the steps, and a count of the rows that have lost
//! their parents. Whatever fails rolls the transaction back.

use super::Verdict;
use crate::{Failure, Machine, Step};

/// What the machine asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Effect {
    /// Read the store's version.
    ReadVersion,
    /// Turn foreign keys off, and take the write lock.
    Begin,
    /// Run [`TakeSnapshot`](crate::restore::snapshot::TakeSnapshot).
    Snapshot,
    /// Count the rows whose foreign key has no parent.
    CountOrphans,
    /// Run the step that leads on from this version.
    Apply(u32),
    /// Record the new version, and commit.
    Commit,
    /// Roll back.
    RollBack,
}

/// What the world answers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reply {
    /// The effect happened.
    Done,
    /// It did not.
    Failed(Failure),
    /// To [`Effect::ReadVersion`].
    Version(u32),
    /// To the same: the store has no schema, and the version 0.
    Blank,
    /// To [`Effect::Snapshot`].
    Checked(Verdict),
    /// To [`Effect::CountOrphans`].
    Orphans(u64),
}

/// How it ended. Only after [`Outcome::Migrated`] has the store changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Outcome {
    /// It had the program's version already.
    Current,
    /// It has that now, and had this one.
    Migrated(u32),
    /// It has this version, which is a newer program's.
    TooNew(u32),
    /// It is damaged.
    Unsound,
    /// The steps would have left so many more rows without their parents.
    Orphaned(u64),
    /// An effect failed.
    Failed(Failure),
}

/// The machine.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Migrate {
    target: u32,
    found: u32,
    is_locked: bool,
    /// Before the steps, which are not to blame for these.
    orphans: Option<u64>,
    outcome: Outcome,
    pending: Option<Effect>,
}

impl Migrate {
    /// Migrates to the version `target`.
    pub fn new(target: u32) -> Self {
        let (outcome, pending) = (Outcome::Current, Some(Effect::ReadVersion));
        Self { target, found: 0, is_locked: false, orphans: None, outcome, pending }
    }

    fn stop(&mut self, outcome: Outcome) -> Option<Effect> {
        self.outcome = outcome;
        self.is_locked.then_some(Effect::RollBack)
    }

    fn after_version(&mut self, found: u32, first: Effect) -> Option<Effect> {
        self.found = found;
        if found > self.target {
            self.stop(Outcome::TooNew(found))
        } else if found == self.target {
            self.stop(Outcome::Current)
        } else if self.is_locked {
            Some(first)
        } else {
            self.is_locked = true;
            Some(Effect::Begin)
        }
    }
}

impl Machine for Migrate {
    type Effect = Effect;
    type Reply = Reply;
    type Outcome = Outcome;

    fn step(&self) -> Step<Effect, Outcome> {
        self.pending.map_or(Step::Finish(self.outcome), Step::Do)
    }

    fn resume(&mut self, reply: Reply) {
        use Effect::*;

        let Some(effect) = self.pending else { return };
        self.pending = match (effect, reply) {
            (ReadVersion, Reply::Version(found)) => self.after_version(found, Snapshot),
            (ReadVersion, Reply::Blank) => self.after_version(0, CountOrphans),
            (Begin, Reply::Done) => Some(ReadVersion),
            (Snapshot, Reply::Checked(verdict)) if verdict.is_fit() => Some(CountOrphans),
            (Snapshot, Reply::Checked(_)) => self.stop(Outcome::Unsound),
            (CountOrphans, Reply::Orphans(now)) => match self.orphans.replace(now) {
                None => Some(Apply(self.found)),
                Some(before) if now <= before => Some(Commit),
                Some(before) => self.stop(Outcome::Orphaned(now - before)),
            },
            (Apply(from), Reply::Done) if from + 1 < self.target => Some(Apply(from + 1)),
            (Apply(_), Reply::Done) => Some(CountOrphans),
            (Commit, Reply::Done) => {
                self.outcome = Outcome::Migrated(self.found);
                None
            }
            (RollBack, _) => None,
            (_, Reply::Failed(failure)) => self.stop(Outcome::Failed(failure)),
            _ => self.stop(Outcome::Failed(Failure::Error)),
        };
    }
}
