//! The effects of [`Guard`].

use statekeep_core::health::repair::{Repair, Tolerance};
use statekeep_core::restore::SnapshotFacts;
use statekeep_core::restore::guard::{Effect, Guard, Reply};
use statekeep_core::restore::merge::Merge;
use statekeep_core::{Failure, World};

use super::process::Frame;
use super::world::{Calls, Sim};
use super::{Flaw, layout};
use crate::disk::{Io, Node, Store};

impl Sim<'_> {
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
            _ => self.callee_result().map_or_else(Reply::Failed, |()| Reply::Done),
        })
    }

    /// Writes what can be read of the replaced store and is newer than the snapshot.
    fn salvage_newer(&mut self, snapshot: &str) -> Option<String> {
        let (damaged, old) =
            (self.read_store(&self.memory.kept.clone()?).ok()?, self.read_store(snapshot).ok()?);
        let older = layout::lineage(&damaged, &old).newer_above().unwrap_or(0);
        let newer = damaged
            .ids
            .iter()
            .skip(older as usize)
            .filter(|message| damaged.messages.contains(message));
        let salvaged =
            Store { messages: newer.copied().collect(), ids: damaged.ids, ..Store::default() };
        let path = self.path("work/newer/state.db");
        self.write(&path, Node::Store(salvaged)).ok().map(|()| path)
    }
}

impl World<Guard> for Sim<'_> {
    fn perform(&mut self, effect: Effect) -> Reply {
        self.guarding(effect).unwrap_or_else(|fault| Reply::Failed(fault.failure()))
    }
}

impl Calls<Guard> for Sim<'_> {
    fn callee(&mut self, effect: &Effect) -> Option<Frame> {
        let snapshot = self.memory.snapshot.as_ref().map(|snapshot| snapshot.store());
        self.memory.source = match effect {
            Effect::Repair => return Some(Frame::Repair(Repair::new(Tolerance::Lossless))),
            Effect::Restore(_) => {
                let staged = self.path("work/guard/state.db");
                self.stage(&snapshot?, &staged).ok()?;
                return Some(self.replace(Some(staged), false));
            }
            Effect::Merge => snapshot?,
            Effect::AddNewer => self.salvage_newer(&snapshot?)?,
            _ => return None,
        };
        Some(Frame::Merge(Merge::default()))
    }
}
