//! The effects of [`Repair`].

use std::collections::BTreeSet;

use statekeep_core::World;
use statekeep_core::health::repair::{Diagnosis, Effect, Repair, Reply, Rung};
use statekeep_core::health::{Damage, Verdict};

use super::layout::{self, Snapshot};
use super::process::Frame;
use super::world::{Calls, Sim};
use crate::disk::{Io, Node};

const STAGED: &str = "work/repair/state.db";

fn diagnosed(verdict: Verdict) -> Reply {
    Reply::Examined(Diagnosis {
        verdict,
        named_as_store: true,
        search_rebuildable: verdict == Verdict::Corrupt(Damage::SearchIndex),
    })
}

impl Sim<'_> {
    fn repairing(&mut self, effect: Effect) -> Io<Reply> {
        Ok(match effect {
            Effect::Examine => diagnosed(self.examine_store()),
            Effect::ExamineStaged => diagnosed(self.examine(&self.path(STAGED))),
            Effect::Apply(Rung::Recover) => self.recover().map(|()| Reply::Done)?,
            Effect::Apply(Rung::Quarantine) | Effect::Install => {
                self.callee_result().map_or_else(Reply::Failed, |()| Reply::Done)
            }
            Effect::Apply(_) => self.transact(|store| {
                match store.damage.take_if(|damage| *damage == Damage::SearchIndex) {
                    Some(_) => Reply::Done,
                    None => Reply::Defeated,
                }
            })?,
            Effect::Stage(rung) => self.stage_rung(rung)?,
        })
    }

    /// The messages that a salvage can fill holes with: a guard's own snapshot's, or the newest's.
    fn filler(&self) -> BTreeSet<u32> {
        let may_use = |one: &Snapshot| {
            self.memory.finishes.is_none_or(|run| one.run == Some(run))
                && one.facts(self.disk).is_good()
        };
        let snapshot = layout::snapshots(self.disk, &self.memory.home).into_iter().find(may_use);
        let store = snapshot.and_then(|one| self.disk.store(&one.store()));
        store.map(|store| store.messages.clone()).unwrap_or_default()
    }

    fn stage_rung(&mut self, rung: Rung) -> Io<Reply> {
        let store = self.store();
        self.memory.basis = layout::fingerprint(self.disk, &store);
        let mut copy = self.read_store(&store)?;
        if rung == Rung::Salvage {
            if copy.damage == Some(Damage::Header) && copy.messages.is_empty() {
                return Ok(Reply::NothingLeft);
            }
            let filler = self.filler();
            copy.messages.extend(copy.holes.extract_if(.., |message| filler.contains(message)));
        }
        let is_lossy = rung == Rung::Salvage && !std::mem::take(&mut copy.holes).is_empty();
        let reply = if is_lossy { Reply::Lossy } else { Reply::Done };
        let cures = |damage: &mut Damage| match rung {
            Rung::RebuildIndexes => *damage == Damage::Index,
            Rung::Mend => *damage == Damage::Schema,
            _ => *damage != Damage::Text,
        };
        copy.damage.take_if(cures);
        copy.hot_journal = false;
        self.write(&self.path(STAGED), Node::Store(copy)).map(|()| reply)
    }
}

impl World<Repair> for Sim<'_> {
    fn perform(&mut self, effect: Effect) -> Reply {
        self.repairing(effect).unwrap_or_else(|fault| Reply::Failed(fault.failure()))
    }
}

impl Calls<Repair> for Sim<'_> {
    fn callee(&mut self, effect: &Effect) -> Option<Frame> {
        match effect {
            Effect::Apply(Rung::Quarantine) => Some(self.replace(None, false)),
            Effect::Install => Some(self.replace(Some(self.path(STAGED)), false)),
            _ => None,
        }
    }
}
