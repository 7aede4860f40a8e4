//! Taking a snapshot: it appears whole, with a verdict, or not at all.
//!
//! It prepares a hidden folder, copies the files into it, checks the copy of the store, and publishes
//! the folder by one rename. If a step fails, or the copy cannot be judged, the folder is discarded.

use crate::health::Verdict;
use crate::{Failure, Machine, Step};

/// What the machine asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Effect {
    /// Make sure of the space, and make a hidden folder.
    Prepare,
    /// Copy the home's files into it, each database as of one moment.
    Copy,
    /// Check the copy of the store.
    Check,
    /// Write the manifest, and give the folder its name.
    Publish,
    /// Remove the hidden folder.
    Discard,
}

/// What the world answers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reply {
    /// The effect happened.
    Done,
    /// It did not.
    Failed(Failure),
    /// To [`Effect::Check`].
    Checked(Verdict),
}

/// The verdict on the published snapshot's store, or why there is no snapshot.
///
/// A damaged store is published too, with that verdict: the other files may be needed, and it is
/// what a later salvage would start from. It never counts as good.
pub type Outcome = Result<Verdict, Failure>;

/// The machine.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TakeSnapshot {
    pending: Option<Effect>,
    outcome: Outcome,
}

impl Default for TakeSnapshot {
    fn default() -> Self {
        Self { pending: Some(Effect::Prepare), outcome: Err(Failure::Error) }
    }
}

impl Machine for TakeSnapshot {
    type Effect = Effect;
    type Reply = Reply;
    type Outcome = Outcome;

    fn step(&self) -> Step<Effect, Outcome> {
        self.pending.map_or(Step::Finish(self.outcome), Step::Do)
    }

    fn resume(&mut self, reply: Reply) {
        use Effect::*;

        let Some(effect) = self.pending else { return };
        (self.pending, self.outcome) = match (effect, reply) {
            (Prepare, Reply::Done) => (Some(Copy), self.outcome),
            (Copy, Reply::Done) => (Some(Check), self.outcome),
            (Check, Reply::Checked(Verdict::Busy(_))) => (Some(Discard), Err(Failure::Busy)),
            (Check, Reply::Checked(verdict)) => (Some(Publish), Ok(verdict)),
            (Publish, Reply::Done) | (Discard, _) => (None, self.outcome),
            (_, Reply::Failed(failure)) => (Some(Discard), Err(failure)),
            _ => (Some(Discard), Err(Failure::Error)),
        };
    }
}
