//! Sending a checked snapshot to a repository: it is listed there whole, or not at all.
//!
//! A home that has not changed need not be sent, if its last snapshot is still all there. Otherwise
//! its files are uploaded, the repository is asked whether it now has every part, and only then is
//! the snapshot listed. What a failed run has uploaded belongs to no snapshot, and is tidied away.

use crate::{Failure, Machine, Step};

/// What the machine asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Effect {
    /// Say whether the last snapshot there holds the same.
    Compare,
    /// Say whether the repository has every part of that one.
    FindLast,
    /// Store the files, and fail unless their bytes are those that were checked.
    Upload,
    /// Say whether the repository has every part of what was uploaded.
    FindNew,
    /// List it as a snapshot.
    Publish,
}

/// What the world answers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reply {
    /// The effect happened, or the answer is yes.
    Done,
    /// The answer is no.
    No,
    /// It failed.
    Failed(Failure),
}

/// How it ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Outcome {
    /// The repository has a new snapshot.
    Sent,
    /// Its last one will do.
    Unchanged,
    /// No snapshot was added, as far as is known.
    Failed(Failure),
}

/// The machine.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SendSnapshot(Step<Effect, Outcome>);

impl SendSnapshot {
    /// Sends it in any case.
    pub fn always() -> Self {
        Self(Step::Do(Effect::Upload))
    }

    /// Sends it unless the repository has the same already.
    pub fn if_changed() -> Self {
        Self(Step::Do(Effect::Compare))
    }
}

impl Machine for SendSnapshot {
    type Effect = Effect;
    type Reply = Reply;
    type Outcome = Outcome;

    fn step(&self) -> Step<Effect, Outcome> {
        self.0.clone()
    }

    fn resume(&mut self, reply: Reply) {
        use Effect::*;
        use Step::{Do, Finish};

        let Do(effect) = self.0 else { return };
        self.0 = match (effect, reply) {
            (Compare, Reply::Done) => Do(FindLast),
            (FindLast, Reply::Done) => Finish(Outcome::Unchanged),
            (Compare | FindLast, _) => Do(Upload),
            (Upload, Reply::Done) => Do(FindNew),
            (FindNew, Reply::Done) => Do(Publish),
            (Publish, Reply::Done) => Finish(Outcome::Sent),
            (_, Reply::Failed(failure)) => Finish(Outcome::Failed(failure)),
            (_, Reply::No) => Finish(Outcome::Failed(Failure::Error)),
        };
    }
}
