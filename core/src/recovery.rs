//! Finishing what a killed run left, before anything else changes a root.
//!
//! The order matters. A restore may have died inside a replacement, with the store's files half
//! moved, so the replacement is settled first and the restore then judges a whole store. Staged
//! files are swept last, and only if no record is left that needs them.

use crate::health::replace::{self, Likeness};
use crate::restore::manual;
use crate::{Failure, Machine, Step};

/// What the machine asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Effect {
    /// Read the journal's record of a replacement.
    ReadReplacement,
    /// Let SQLite roll back a hot journal beside that store, which would keep it busy.
    RollBack,
    /// Run [`Replace::resume_from_journal`](replace::Replace::resume_from_journal).
    ResumeReplacement,
    /// Compare the store with the bytes that were to be replaced.
    CompareStore,
    /// Remove the record of the replacement.
    ClearReplacement(Ending),
    /// Read the journal's record of a restore.
    ReadRestore,
    /// Run [`Restore::resume_from_journal`](manual::Restore::resume_from_journal).
    ResumeRestore,
    /// Remove the record of a restore that has no home left.
    ClearRestore,
    /// Remove what is staged or half made in every home.
    Sweep,
}

/// What became of a replacement.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Ending {
    /// The successor is in place.
    Finished,
    /// The store was left as it is.
    Dropped,
}

/// What the world answers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reply {
    /// The effect happened.
    Done,
    /// It did not.
    Failed(Failure),
    /// To a reading: there is no such record.
    NoRecord,
    /// To a reading: the record is about a home that is gone, or that lies in another root.
    NoHome,
    /// To [`Effect::ReadReplacement`]: its successor is no longer staged.
    NothingStaged,
    /// To a reading: there is a record, and all that it needs.
    Pending,
    /// To [`Effect::CompareStore`].
    Compared(Likeness),
    /// To [`Effect::ResumeReplacement`].
    Replaced(replace::Outcome),
    /// To [`Effect::ResumeRestore`].
    Restored(manual::Outcome),
}

/// Nothing is unfinished any more, or why something still is.
pub type Outcome = Result<(), Failure>;

/// The machine.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Recovery {
    next: Step<Effect, Outcome>,
}

impl Default for Recovery {
    fn default() -> Self {
        Self { next: Step::Do(Effect::ReadReplacement) }
    }
}

impl Machine for Recovery {
    type Effect = Effect;
    type Reply = Reply;
    type Outcome = Outcome;

    fn step(&self) -> Step<Effect, Outcome> {
        self.next.clone()
    }

    fn resume(&mut self, reply: Reply) {
        use Effect::*;
        use Step::{Do, Finish};
        use {manual::Outcome as Restore, replace::Outcome as Replace};

        let Do(effect) = self.next else { return };
        self.next = match (effect, reply) {
            (ReadReplacement, Reply::NoRecord) | (ClearReplacement(_), Reply::Done) => {
                Do(ReadRestore)
            }
            (ReadReplacement, Reply::NoHome) => Do(ClearReplacement(Ending::Dropped)),
            (ReadReplacement, Reply::Pending) => Do(RollBack),
            (RollBack, Reply::Done) => Do(ResumeReplacement),
            (ResumeReplacement, Reply::Replaced(Replace::Replaced)) => {
                Do(ClearReplacement(Ending::Finished))
            }
            (ResumeReplacement, Reply::Replaced(outcome)) if outcome.settles_journal() => {
                Do(ClearReplacement(Ending::Dropped))
            }
            (ResumeReplacement, Reply::Replaced(Replace::Held)) => Finish(Err(Failure::Busy)),

            // The successor was moved in, or someone removed it. Only the store can say which.
            (ReadReplacement, Reply::NothingStaged) => Do(CompareStore),
            (CompareStore, Reply::Compared(Likeness::Changed)) => {
                Do(ClearReplacement(Ending::Finished))
            }
            (CompareStore, Reply::Compared(_)) => Do(ClearReplacement(Ending::Dropped)),

            (ReadRestore, Reply::NoHome) => Do(ClearRestore),
            (ReadRestore, Reply::Pending) => Do(ResumeRestore),
            (ReadRestore, Reply::NoRecord)
            | (ClearRestore, Reply::Done)
            | (ResumeRestore, Reply::Restored(Restore::Restored { .. } | Restore::Abandoned)) => {
                Do(Sweep)
            }
            // Only litter is at stake, and one unreadable home must not stop work on another.
            (Sweep, _) => Finish(Ok(())),

            (
                _,
                Reply::Failed(failure)
                | Reply::Replaced(Replace::Failed(failure) | Replace::Unfinished(failure))
                | Reply::Restored(Restore::Failed(failure) | Restore::Unfinished(failure)),
            ) => Finish(Err(failure)),
            _ => Finish(Err(Failure::Error)),
        };
    }
}
