//! The guard's restore: stage the snapshot, record what will be owed, and only then replace.
//!
//! Once the snapshot is in place the store looks sound, and nothing in it shows that newer messages
//! lie in the file that was set aside. So the debt is recorded first, and stays until
//! [`AddNewer`](super::newer::AddNewer) has paid it.

use super::Warrant;
use crate::{Failure, Machine, Step};

/// What the machine asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Effect {
    /// Copy the snapshot's store next to the damaged one.
    Stage,
    /// Record that whatever is newer in the damaged store's bytes is owed.
    RecordDebt,
    /// Run [`Replace`](crate::health::replace::Replace) with the staged store.
    Install,
}

/// Whether the effect happened.
pub type Reply = Result<(), Failure>;

/// The snapshot is in place, or why it may not be. The debt stays either way: an install that
/// reports an error may have happened all the same.
pub type Outcome = Result<(), Failure>;

/// The machine.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct GoBack {
    next: Step<Effect, Outcome>,
}

impl GoBack {
    /// Restores the snapshot that the warrant was issued for.
    pub fn new(_: Warrant) -> Self {
        Self { next: Step::Do(Effect::Stage) }
    }
}

impl Machine for GoBack {
    type Effect = Effect;
    type Reply = Reply;
    type Outcome = Outcome;

    fn step(&self) -> Step<Effect, Outcome> {
        self.next.clone()
    }

    fn resume(&mut self, reply: Reply) {
        let Step::Do(effect) = self.next else { return };
        self.next = match (effect, reply) {
            (Effect::Stage, Ok(())) => Step::Do(Effect::RecordDebt),
            (Effect::RecordDebt, Ok(())) => Step::Do(Effect::Install),
            (Effect::Install, _) | (_, Err(_)) => Step::Finish(reply),
        };
    }
}
