//! Adding another store's history to this one.
//!
//! It examines the source, mending a copy if need be, and then the target. An empty target adopts the
//! source whole. Otherwise it plans, waits if messages must be renumbered under a holder, takes a
//! snapshot, and applies the plan in one transaction.

use crate::health::{Damage, Emptiness, Verdict};
use crate::{Failure, Holders, Machine, Step};

/// What the machine asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Effect {
    /// Check the other store.
    ExamineSource,
    /// Make a private copy of the other store with sound indexes and schema, and read that instead.
    MendSource,
    /// Check ours.
    ExamineTarget,
    /// Work out what would be written, and look for holders.
    Plan,
    /// Snapshot our home.
    Snapshot,
    /// Plan again under the write lock, and write it all in one transaction.
    Apply {
        /// Whether existing messages may get new ids, for which all others must be kept out.
        may_renumber: bool,
    },
    /// We have no history: install a copy of theirs with [`Replace`](crate::health::replace::Replace).
    Adopt,
}

/// What a merge would write.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Work {
    /// Nothing.
    Nothing,
    /// New rows, or changes to ours that keep their ids.
    Adds,
    /// New rows, and new ids for some of ours.
    Renumbers,
}

/// What the world answers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reply {
    /// The effect happened.
    Done,
    /// It did not.
    Failed(Failure),
    /// To either examination.
    Examined(Verdict),
    /// To [`Effect::Plan`].
    Planned(Work, Holders),
}

/// How it ended. Only [`Outcome::Merged`] has changed the store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Outcome {
    /// Their history is now ours too.
    Merged,
    /// We already had all of it.
    NothingNew,
    /// Their rows cannot be read or trusted.
    BadSource,
    /// Our store may not be written to as it is.
    BadTarget,
    /// Messages must get new ids, and a process that may remember the old ones has the store open.
    MustWait,
    /// An effect failed.
    Failed(Failure),
}

/// The machine.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Merge {
    may_renumber: bool,
    next: Step<Effect, Outcome>,
}

impl Default for Merge {
    fn default() -> Self {
        Self { may_renumber: false, next: Step::Do(Effect::ExamineSource) }
    }
}

impl Machine for Merge {
    type Effect = Effect;
    type Reply = Reply;
    type Outcome = Outcome;

    fn step(&self) -> Step<Effect, Outcome> {
        self.next.clone()
    }

    fn resume(&mut self, reply: Reply) {
        use Effect::*;
        use Step::{Do, Finish};

        let Do(effect) = self.next else { return };
        self.next = match (effect, reply) {
            (ExamineSource, Reply::Examined(verdict)) => match verdict {
                Verdict::Ok | Verdict::Corrupt(Damage::Text | Damage::SearchIndex) => {
                    Do(ExamineTarget)
                }
                // Its rows are sound, but they are read through these.
                Verdict::Corrupt(Damage::Index | Damage::Schema) => Do(MendSource),
                Verdict::Empty(Emptiness::NoSchema) => Finish(Outcome::NothingNew),
                _ => Finish(Outcome::BadSource),
            },
            (MendSource, Reply::Done) => Do(ExamineTarget),
            (ExamineTarget, Reply::Examined(verdict)) => match verdict {
                // A flawed search index may well take writes. If it does not, the transaction
                // fails and nothing changes.
                Verdict::Ok | Verdict::Corrupt(Damage::Text | Damage::SearchIndex) => Do(Plan),
                Verdict::Empty(_) => Do(Adopt),
                _ => Finish(Outcome::BadTarget),
            },
            (Plan, Reply::Planned(Work::Nothing, _)) => Finish(Outcome::NothingNew),
            (Plan, Reply::Planned(Work::Adds, _)) => Do(Snapshot),
            (Plan, Reply::Planned(Work::Renumbers, Holders::None)) => {
                self.may_renumber = true;
                Do(Snapshot)
            }
            (Plan, Reply::Planned(Work::Renumbers, _)) => Finish(Outcome::MustWait),
            (Snapshot, Reply::Done) => Do(Apply { may_renumber: self.may_renumber }),
            (Apply { .. } | Adopt, Reply::Done) => Finish(Outcome::Merged),
            (_, Reply::Failed(failure)) => Finish(Outcome::Failed(failure)),
            _ => Finish(Outcome::Failed(Failure::Error)),
        };
    }
}
