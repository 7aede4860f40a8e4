//! Paying what a guard's restore owes: the messages in the replaced store that its snapshot lacks.
//!
//! [`GoBack`](super::go_back::GoBack) records a debt before it replaces a store. A debt is cleared
//! only once its messages are in the live store, or it is certain that there are none to be had. So
//! a kill at any step leaves it for the next run, and paying twice adds nothing.

use super::Lineage;
use crate::health::Verdict;
use crate::{Failure, Machine, Step};

/// What the machine asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Effect {
    /// Read the oldest debt, and look for the set-aside store that it is about.
    ReadDebt,
    /// Check the live store.
    Examine,
    /// Copy what can be read of the set-aside store into a new file.
    Salvage,
    /// Run [`Merge`](super::merge::Merge) with that file.
    Merge {
        /// Only messages with a higher id are taken. Lower ones that the snapshot lacks were
        /// deleted before it.
        above: Option<i64>,
    },
    /// Count, for the report, what was newer and is not in the live store.
    CountLoss,
    /// Note for the report that the set-aside store could not be salvaged.
    GiveUp,
    /// Remove that debt, once what was counted as lost is noted durably.
    Clear,
}

/// What the world answers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reply {
    /// The effect happened; to [`Effect::ReadDebt`], there is a debt and its store.
    Done,
    /// It did not, for some other reason than the damage.
    Failed(Failure),
    /// To [`Effect::ReadDebt`]: nothing is owed.
    NoDebt,
    /// To the same: no store with those bytes was set aside, so none was replaced.
    NotSetAside,
    /// To [`Effect::Examine`].
    Examined(Verdict),
    /// To [`Effect::Salvage`], with the new file's ids against the snapshot's, if that is still there.
    Salvaged(Option<Lineage>),
    /// To the same: the file holds no messages.
    NothingLeft,
    /// To the same: the damage defeated it.
    Defeated,
}

/// Nothing is owed any more, or why something is.
pub type Outcome = Result<(), Failure>;

/// The machine.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct AddNewer {
    next: Step<Effect, Outcome>,
}

impl Default for AddNewer {
    fn default() -> Self {
        Self { next: Step::Do(Effect::ReadDebt) }
    }
}

impl Machine for AddNewer {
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
            (ReadDebt, Reply::NoDebt) => Finish(Ok(())),
            (ReadDebt, Reply::Done) => Do(Examine),
            (Examine, Reply::Examined(verdict)) if verdict.rows_are_sound() => Do(Salvage),
            (Examine, Reply::Examined(Verdict::Busy(_))) => Finish(Err(Failure::Busy)),
            (Salvage, Reply::Salvaged(lineage)) => {
                Do(Merge { above: lineage.and_then(Lineage::newer_above) })
            }
            (Salvage, Reply::Defeated) => Do(GiveUp),
            (Merge { .. }, Reply::Done) => Do(CountLoss),
            (ReadDebt, Reply::NotSetAside)
            | (Salvage, Reply::NothingLeft)
            | (CountLoss | GiveUp, Reply::Done) => Do(Clear),
            (Clear, Reply::Done) => Do(ReadDebt),
            (_, Reply::Failed(failure)) => Finish(Err(failure)),
            _ => Finish(Err(Failure::Error)),
        };
    }
}
