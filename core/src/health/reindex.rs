//! Rebuilding search indexes while others write to the store, and may even change its schema.
//!
//! New indexes are staged beside the old ones, for the declaration that the store has at that
//! moment. They are filled and brought up to date with no long lock. They take the old ones' place
//! only if, under the write lock, the declaration is still the one that they were built for. If it
//! is not, they are dropped and the work starts again, a bounded number of times.

use crate::{Failure, Machine, Step};

/// How often the indexes are staged before the machine gives up.
pub const MOST_ATTEMPTS: u8 = 3;

/// What the machine asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Effect {
    /// Drop all that is staged: by an earlier run, or by this one.
    Clear,
    /// In one transaction: add empty indexes for what is declared, start logging changed rows, and
    /// note the declaration.
    Stage,
    /// Fill the staged indexes with the rows that are not in the log.
    Build,
    /// Apply most of the log to them.
    CatchUp,
    /// Take the write lock, and hold it until [`Effect::Swap`] or [`Effect::Unlock`].
    Lock,
    /// Compare the declaration with the one that was noted.
    Compare,
    /// Apply the rest of the log, put the staged indexes in place, and commit.
    Swap,
    /// Give the write lock back, and commit nothing.
    Unlock,
}

/// What the world answers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reply {
    /// The effect happened.
    Done,
    /// It did not.
    Failed(Failure),
    /// To [`Effect::Compare`]: nobody has changed the declaration.
    Same,
    /// To [`Effect::Compare`]: somebody has.
    Changed,
}

/// How it ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Outcome {
    /// The new indexes are in place, and the old ones are gone.
    Rebuilt,
    /// The new indexes are in place, and the old ones could not be dropped.
    Untidy,
    /// The declaration changed during every attempt. The indexes are as their owner left them.
    Overtaken,
    /// An effect failed. The indexes are as they were.
    Failed(Failure),
}

/// The machine.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Reindex {
    attempts: u8,
    locked: bool,
    /// How it ends once the staging is dropped. Without one, it stages again.
    ending: Option<Outcome>,
    next: Step<Effect, Outcome>,
}

impl Default for Reindex {
    fn default() -> Self {
        Self { attempts: 0, locked: false, ending: None, next: Step::Do(Effect::Clear) }
    }
}

impl Reindex {
    fn drop_staging(&self) -> Step<Effect, Outcome> {
        Step::Do(if self.locked { Effect::Unlock } else { Effect::Clear })
    }
}

impl Machine for Reindex {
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
        let failed = Outcome::Failed(match reply {
            Reply::Failed(failure) => failure,
            _ => Failure::Error,
        });
        self.next = match (effect, reply) {
            (Clear, Reply::Done) => self.ending.map_or(Do(Stage), Finish),
            (Clear, _) if self.ending == Some(Outcome::Rebuilt) => Finish(Outcome::Untidy),
            (Clear, _) => Finish(self.ending.unwrap_or(failed)),
            (Stage, Reply::Done) => {
                self.attempts += 1;
                Do(Build)
            }
            (Build, Reply::Done) => Do(CatchUp),
            (CatchUp, Reply::Done) => Do(Lock),
            // What they read may have been dropped under them, which is no reason to stop.
            (Build | CatchUp, _) => {
                self.ending = Some(failed);
                Do(Compare)
            }
            (Lock, Reply::Done) => {
                self.locked = true;
                Do(Compare)
            }
            (Compare, Reply::Same) if self.locked => Do(Swap),
            (Compare, Reply::Changed) => {
                self.ending = (self.attempts >= MOST_ATTEMPTS).then_some(Outcome::Overtaken);
                self.drop_staging()
            }
            (Swap, Reply::Done) => {
                (self.locked, self.ending) = (false, Some(Outcome::Rebuilt));
                Do(Clear)
            }
            (Unlock, _) => {
                self.locked = false;
                Do(Clear)
            }
            (Stage | Lock | Compare | Swap, _) => {
                self.ending.get_or_insert(failed);
                self.drop_staging()
            }
        };
    }
}
