//! The core's driver, with a `tracing` event for each effect and each reply.
//!
//! Machines are told verdicts, counts and names, and never what a row or a file says.

use std::fmt::Debug;

use statekeep_core::{Machine, World};

struct Traced<'a, W>(&'a mut W);

impl<M: Machine<Effect: Debug, Reply: Debug>, W: World<M>> World<M> for Traced<'_, W> {
    fn perform(&mut self, effect: M::Effect) -> M::Reply {
        let machine = std::any::type_name::<M>().rsplit("::").next().unwrap_or_default();
        let _span = tracing::debug_span!("run", %machine).entered();
        tracing::debug!(?effect);
        let reply = self.0.perform(effect);
        tracing::debug!(?reply);
        reply
    }
}

/// As [`statekeep_core::run`].
pub fn run<M: Machine<Effect: Debug, Reply: Debug>>(
    machine: M,
    world: &mut impl World<M>,
) -> M::Outcome {
    statekeep_core::run(machine, &mut Traced(world))
}

/// As [`statekeep_core::advance`].
pub fn advance<M: Machine<Effect: Debug, Reply: Debug>>(
    machine: &mut M,
    world: &mut impl World<M>,
) -> Option<M::Outcome> {
    statekeep_core::advance(machine, &mut Traced(world))
}
