//! The one driver, and the few words that every machine shares.

/// What a machine wants next.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Step<Effect, Outcome> {
    /// Perform this, and hand the reply to [`Machine::resume`].
    Do(Effect),
    /// The machine has ended.
    Finish(Outcome),
}

/// A procedure whose every decision is a function of the replies that it has had.
///
/// No reply makes a machine panic: one that does not answer the pending effect counts as a
/// failure of that effect, and one that comes after the end is ignored.
pub trait Machine {
    /// What it asks of the world.
    type Effect;
    /// What the world answers.
    type Reply;
    /// How it ends.
    type Outcome;

    /// The pending effect, or the outcome. Asking changes nothing.
    fn step(&self) -> Step<Self::Effect, Self::Outcome>;

    /// Takes the reply to the pending effect.
    fn resume(&mut self, reply: Self::Reply);
}

/// Something that can perform the effects of machine `M`.
pub trait World<M: Machine> {
    /// Performs one effect. What the reply reports as done must survive a power cut.
    fn perform(&mut self, effect: M::Effect) -> M::Reply;
}

/// Performs one effect, or returns the outcome if there is none left.
///
/// A checker interleaves machines by advancing them in turn, and crashes one by dropping it.
pub fn advance<M: Machine>(machine: &mut M, world: &mut impl World<M>) -> Option<M::Outcome> {
    match machine.step() {
        Step::Do(effect) => {
            machine.resume(world.perform(effect));
            None
        }
        Step::Finish(outcome) => Some(outcome),
    }
}

/// Runs a machine to its end.
pub fn run<M: Machine>(mut machine: M, world: &mut impl World<M>) -> M::Outcome {
    loop {
        if let Some(outcome) = advance(&mut machine, world) {
            return outcome;
        }
    }
}

/// Why an effect did not happen. The world keeps the details for its report.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Failure {
    /// Someone else has what it needs; the same request may work later.
    Busy,
    /// Anything else.
    Error,
}

/// Whether anyone else has a file open.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Holders {
    /// We looked, and nobody has.
    None,
    /// At least one process has, perhaps this one.
    Some,
    /// There is no way to look, as on a network mount. Machines treat it like [`Holders::Some`].
    Unknown,
}
