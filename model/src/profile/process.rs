//! One run of a profile command.

use statekeep_core::profile::{
    Create, CreateEffect, Identity, IdentityEffect, Intent, Options, Outcome, Reply, Retire,
    RetireEffect, SettleEffect,
};
use statekeep_core::{Machine, Step};

use super::layout::ROOT_LOCK;
use super::twin::Flawed;
use super::{Flaw, Memory, ProfileWorld, SimGateway};
use crate::disk::{Disk, Pid};

/// Whichever shipped machine carries out an intent.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum AnyMachine {
    Create(Create),
    Retire(Retire),
    Identity(Identity),
}

/// An effect of an [`AnyMachine`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum AnyEffect {
    Create(CreateEffect),
    Retire(RetireEffect),
    Identity(IdentityEffect),
}

impl AnyMachine {
    /// The machine that the library runs for `intent`.
    pub fn new(intent: &Intent, options: Options) -> Self {
        match intent {
            Intent::Create { name } => Self::Create(Create::new(name, options)),
            Intent::Rename { old, new, .. } => Self::Retire(Retire::rename(old, new, options)),
            Intent::Delete { name, .. } => Self::Retire(Retire::delete(name, options)),
            Intent::Migrate { old, new } => Self::Identity(Identity::migrate(old, new, options)),
            Intent::Purge { name } => Self::Identity(Identity::purge(name, options)),
        }
    }
}

impl AnyEffect {
    pub(super) fn settling(self) -> Option<SettleEffect> {
        match self {
            Self::Retire(RetireEffect::Settle(effect))
            | Self::Identity(IdentityEffect::Settle(effect)) => Some(effect),
            _ => None,
        }
    }
}

impl Machine for AnyMachine {
    type Effect = AnyEffect;
    type Reply = Reply;
    type Outcome = Outcome;

    fn step(&self) -> Step<AnyEffect, Outcome> {
        fn wrap<E>(step: Step<E, Outcome>, any: fn(E) -> AnyEffect) -> Step<AnyEffect, Outcome> {
            match step {
                Step::Do(effect) => Step::Do(any(effect)),
                Step::Finish(outcome) => Step::Finish(outcome),
            }
        }
        match self {
            Self::Create(machine) => wrap(machine.step(), AnyEffect::Create),
            Self::Retire(machine) => wrap(machine.step(), AnyEffect::Retire),
            Self::Identity(machine) => wrap(machine.step(), AnyEffect::Identity),
        }
    }

    fn resume(&mut self, reply: Reply) {
        match self {
            Self::Create(machine) => machine.resume(reply),
            Self::Retire(machine) => machine.resume(reply),
            Self::Identity(machine) => machine.resume(reply),
        }
    }
}

/// A process that carries out one intent.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Process {
    machine: AnyMachine,
    memory: Memory,
    flaw: Option<Flaw>,
}

impl Process {
    /// A process that has done nothing yet.
    pub fn new(pid: Pid, intent: &Intent, options: Options) -> Self {
        Self {
            machine: AnyMachine::new(intent, options),
            memory: Memory::new(pid, intent),
            flaw: None,
        }
    }

    /// Its twin, which lacks one protection; with `None`, itself.
    pub fn with_flaw(self, flaw: Option<Flaw>) -> Self {
        Self { flaw, ..self }
    }

    /// Its process id.
    pub fn pid(&self) -> Pid {
        self.memory.pid
    }

    /// What it will do next, or how it ended.
    pub fn next(&self) -> Step<AnyEffect, Outcome> {
        self.machine.step()
    }

    /// How it ended, if it has.
    pub fn outcome(&self) -> Option<Outcome> {
        if let Step::Finish(outcome) = self.machine.step() { Some(outcome) } else { None }
    }

    /// Performs one effect. After the last, it lets go of the root's lock and returns its outcome.
    pub fn advance(
        &mut self,
        disk: &mut Disk,
        gateway: &mut Option<SimGateway>,
    ) -> Option<Outcome> {
        let world = ProfileWorld { disk, gateway, memory: &mut self.memory };
        statekeep_core::advance(&mut self.machine, &mut Flawed { world, flaw: self.flaw });
        self.outcome().inspect(|_| disk.unlock(self.pid(), ROOT_LOCK))
    }

    /// Runs alone to its end; `None` if a planned kill comes first.
    pub fn run(mut self, disk: &mut Disk, gateway: &mut Option<SimGateway>) -> Option<Outcome> {
        while !disk.is_dead() {
            if let Some(outcome) = self.advance(disk, gateway) {
                return Some(outcome);
            }
        }
        disk.kill(self.pid());
        None
    }
}
