//! Giving a store's dead space back: make a dense copy, and put that in its place.

use super::{Damage, Verdict};
use crate::{Failure, Holders, Machine, Step};

/// Replacing a store takes its write lock while it is kept and filled. Above this many bytes, a
/// writer might give up before that is over.
pub const LARGEST_IN_USE: u64 = 256_000_000;

/// What the machine asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Effect {
    /// Note the store's bytes, and check every page.
    Examine,
    /// Make a dense copy beside it.
    Stage,
    /// Run [`Replace`](super::replace::Replace) with the copy.
    Install,
    /// Fold the WAL into the store, and cut it to nothing.
    Checkpoint,
}

/// What the world answers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reply {
    /// The effect happened.
    Done,
    /// It did not.
    Failed(Failure),
    /// To [`Effect::Examine`], with the bytes in the store's pages.
    Examined(Verdict, Holders, u64),
    /// To [`Effect::Stage`], with the bytes in the copy.
    Staged(u64),
}

/// How it ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Outcome {
    /// The dense copy is in place, and the old store is kept.
    Compacted,
    /// It would have gained less than a hundredth, and only its WAL was folded in.
    Dense,
    /// It is damaged, empty or busy, and is untouched.
    Unfit,
    /// It is too large to replace beside whoever may have it open, and is untouched.
    MustWait,
    /// An effect failed.
    Failed(Failure),
}

/// The machine.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Compact {
    size: u64,
    next: Step<Effect, Outcome>,
}

impl Default for Compact {
    fn default() -> Self {
        Self { size: 0, next: Step::Do(Effect::Examine) }
    }
}

impl Machine for Compact {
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
            (
                Examine,
                Reply::Examined(Verdict::Ok | Verdict::Corrupt(Damage::Text), holders, size),
            ) => {
                self.size = size;
                if holders == Holders::None || size <= LARGEST_IN_USE {
                    Do(Stage)
                } else {
                    Finish(Outcome::MustWait)
                }
            }
            (Examine, Reply::Examined(..)) => Finish(Outcome::Unfit),
            (Stage, Reply::Staged(size)) if size < self.size - self.size / 100 => Do(Install),
            (Stage, Reply::Staged(_)) => Do(Checkpoint),
            (Install, Reply::Done) => Finish(Outcome::Compacted),
            (Checkpoint, Reply::Done) => Finish(Outcome::Dense),
            (_, Reply::Failed(failure)) => Finish(Outcome::Failed(failure)),
            _ => Finish(Outcome::Failed(Failure::Error)),
        };
    }
}
