//! Worlds with one protection taken away, in which the checkers must find the bug.

use statekeep_core::profile::{CreateEffect, Gateway, Reply, RetireEffect, SettleEffect, Survey};
use statekeep_core::{Holders, World};

use super::{AnyEffect, AnyMachine, ProfileWorld};

/// A protection that a twin lacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Flaw {
    /// Takes no lock.
    NoLock,
    /// Records no intent.
    NoJournal,
    /// Writes no tombstone.
    NoTombstone,
    /// Sees no holders.
    IgnoresHolders,
    /// Sees no gateway, and so writes routes behind its back.
    BehindTheGateway,
}

pub(super) struct Flawed<'a> {
    pub(super) world: ProfileWorld<'a>,
    pub(super) flaw: Option<Flaw>,
}

impl World<AnyMachine> for Flawed<'_> {
    fn perform(&mut self, effect: AnyEffect) -> Reply {
        use AnyEffect::{Create, Retire};
        let Some(flaw) = self.flaw else { return self.world.perform(effect) };
        match (flaw, effect) {
            (Flaw::NoLock, Create(CreateEffect::Lock) | Retire(RetireEffect::Lock))
            | (Flaw::NoJournal, Create(CreateEffect::Record))
            | (Flaw::NoJournal, Retire(RetireEffect::Record | RetireEffect::RecordMoved))
            | (Flaw::NoTombstone, Retire(RetireEffect::Tombstone)) => Reply::Done,
            (Flaw::BehindTheGateway, _)
                if matches!(effect.settling(), Some(SettleEffect::FindGateway(_))) =>
            {
                Reply::Found(Gateway::Stopped)
            }
            (Flaw::IgnoresHolders, _) => match self.world.perform(effect) {
                Reply::Held(_) => Reply::Held(Holders::None),
                Reply::Surveyed(survey) => {
                    Reply::Surveyed(Survey { strangers: Holders::None, ..survey })
                }
                other => other,
            },
            _ => self.world.perform(effect),
        }
    }
}
