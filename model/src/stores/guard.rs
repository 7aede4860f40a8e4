//! The effects of [`Guard`].

use statekeep_core::health::repair::Repair;
use statekeep_core::restore::SnapshotFacts;
use statekeep_core::restore::go_back::GoBack;
use statekeep_core::restore::guard::{Effect, Guard, Reply};
use statekeep_core::restore::merge::Merge;
use statekeep_core::restore::newer::AddNewer;
use statekeep_core::{Failure, World};

use super::process::Frame;
use super::world::{Calls, Sim};
use super::{Flaw, layout};
use crate::disk::Io;

impl Sim<'_> {
    fn skips_the_salvage(&self) -> bool {
        self.has(Flaw::SkipsTheSalvage)
            && self.disk.store(&self.store()).is_some_and(layout::is_broken)
    }

    fn guarding(&mut self, effect: Effect) -> Io<Reply> {
        let store = self.store();
        Ok(match (effect, self.memory.snapshot.clone()) {
            (Effect::Examine | Effect::Confirm, _) => Reply::Examined(self.examine_store()),
            (Effect::Wait, _) if self.memory.waits_left == 0 => Reply::Failed(Failure::Busy),
            (Effect::Wait, _) => {
                self.memory.waits_left -= 1;
                Reply::Done
            }
            (Effect::CompareHistory, Some(snapshot)) if snapshot.facts(self.disk).is_good() => {
                Reply::Compared(layout::lineage(
                    &self.read_store(&store)?,
                    &self.read_store(&snapshot.store())?,
                ))
            }
            (Effect::VerifySnapshot, Some(own)) if self.has(Flaw::AnySnapshot) => {
                let all = layout::snapshots(self.disk, &self.memory.home);
                let oldest = all
                    .into_iter()
                    .rfind(|snapshot| snapshot.facts(self.disk).is_good())
                    .unwrap_or(own.clone());
                Reply::Verified(SnapshotFacts {
                    run: own.run,
                    ..self.memory.snapshot.insert(oldest).facts(self.disk)
                })
            }
            (Effect::VerifySnapshot, Some(snapshot)) => {
                self.disk.read(&snapshot.store())?;
                Reply::Verified(snapshot.facts(self.disk))
            }
            (Effect::CompareHistory, _) if self.has(Flaw::ForgetsTheSequence) => {
                Reply::Uncompared(i64::MAX)
            }
            (Effect::CompareHistory, _) => {
                Reply::Uncompared(self.read_store(&store)?.ids.len() as i64)
            }
            (Effect::VerifySnapshot, _) => Reply::NoSnapshot,
            (Effect::Repair, _) if self.memory.returned.is_none() => Reply::Done,
            _ => self.callee_result().map_or_else(Reply::Failed, |()| Reply::Done),
        })
    }
}

impl World<Guard> for Sim<'_> {
    fn perform(&mut self, effect: Effect) -> Reply {
        self.guarding(effect).unwrap_or_else(|fault| Reply::Failed(fault.failure()))
    }
}

impl Calls<Guard> for Sim<'_> {
    fn callee(&mut self, effect: &Effect) -> Option<Frame> {
        Some(match *effect {
            Effect::Repair if self.skips_the_salvage() => return None,
            Effect::Repair => Frame::Repair(Repair::before_restoring()),
            Effect::Restore(warrant) => Frame::GoBack(GoBack::new(warrant)),
            Effect::AddNewer => Frame::Newer(AddNewer::default()),
            Effect::Merge => {
                (self.memory.source, self.memory.above) =
                    (self.memory.snapshot.as_ref()?.store(), None);
                Frame::Merge(Merge::default())
            }
            _ => return None,
        })
    }
}
