//! A thread that still has the path of a home, and writes a cache file there.

use statekeep_core::profile::{GuardedWrite, ProfileName, Reply, WriteEffect, WriteOutcome};
use statekeep_core::{Machine, Step, World};

use super::layout;
use crate::disk::{Disk, Io, Node};

/// One guarded write. It takes no lock and keeps nothing open, so it needs no process id.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct LateWriter {
    machine: GuardedWrite,
    name: ProfileName,
    makes_home: bool,
}

impl LateWriter {
    /// A write into the home of `name`.
    pub fn new(name: &ProfileName) -> Self {
        Self { machine: GuardedWrite::default(), name: name.clone(), makes_home: false }
    }

    /// Its twin, which looks first and then makes every missing folder, the home too.
    pub fn making_every_parent(name: &ProfileName) -> Self {
        Self { makes_home: true, ..Self::new(name) }
    }

    /// How it ended, if it has.
    pub fn outcome(&self) -> Option<WriteOutcome> {
        if let Step::Finish(outcome) = self.machine.step() { Some(outcome) } else { None }
    }

    /// Performs one effect, and returns the outcome if that was the last.
    pub fn advance(&mut self, disk: &mut Disk) -> Option<WriteOutcome> {
        let mut world = Writing { disk, name: &self.name, makes_home: self.makes_home };
        statekeep_core::advance(&mut self.machine, &mut world);
        self.outcome()
    }
}

struct Writing<'a> {
    disk: &'a mut Disk,
    name: &'a ProfileName,
    makes_home: bool,
}

impl Writing<'_> {
    fn write(&mut self) -> Io {
        let home = layout::home(self.name);
        if self.makes_home {
            self.disk.create_dir(&home)?;
        }
        self.disk.create_dir(&format!("{home}/cache"))?;
        self.disk.write(&format!("{home}/cache/models"), Node::Text("late".into()))
    }
}

impl World<GuardedWrite> for Writing<'_> {
    fn perform(&mut self, effect: WriteEffect) -> Reply {
        match effect {
            WriteEffect::Look => Reply::Seen(layout::sight(self.disk, self.name)),
            WriteEffect::WriteBelowHome => {
                self.write().map_or_else(|fault| Reply::Failed(fault.failure()), |()| Reply::Done)
            }
        }
    }
}
