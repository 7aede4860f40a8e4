//! The effects of [`GoBack`], which makes a debt, and of [`AddNewer`], which pays it.

use serde::{Deserialize, Serialize};
use statekeep_core::World;
use statekeep_core::profile::ProfileName;
use statekeep_core::restore::RunId;
use statekeep_core::restore::go_back::{self, GoBack};
use statekeep_core::restore::merge::Merge;
use statekeep_core::restore::newer::{AddNewer, Effect, Reply};

use super::layout::{self, DEBTS, Fingerprint};
use super::process::Frame;
use super::world::{Calls, Sim};
use crate::disk::{Disk, Fault, Io, Node, Store};

const STAGED: &str = "work/guard/state.db";
const SALVAGED: &str = "work/newer/state.db";

/// What a guard's restore owes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Debt {
    /// The stamp of the snapshot that was restored.
    pub run: RunId,
    basis: Fingerprint,
}

impl Debt {
    /// A home's debts, oldest first.
    pub fn all(disk: &Disk, home: &ProfileName) -> Vec<Self> {
        match disk.peek(&layout::in_home(home, DEBTS)) {
            Some(Node::Text(text)) => serde_json::from_str(text).unwrap_or_default(),
            _ => Vec::new(),
        }
    }

    /// Those for which a store was set aside.
    pub fn outstanding(disk: &Disk, home: &ProfileName) -> Vec<Self> {
        let mut debts = Self::all(disk, home);
        debts.retain(|debt| debt.store(disk, home).is_some());
        debts
    }

    fn store(&self, disk: &Disk, home: &ProfileName) -> Option<String> {
        let folder = layout::in_home(home, "backups");
        let kept = disk.tree(&folder).map(|(path, _)| path).filter(|path| path.contains("/aside-"));
        let mut stores = kept.filter(|path| path.ends_with("/state.db"));
        stores.find(|store| layout::fingerprint(disk, store) == self.basis).map(String::from)
    }
}

impl Sim<'_> {
    fn save_debts(&mut self, debts: &[Debt]) -> Io {
        if debts.is_empty() {
            return self.disk.remove(&self.path(DEBTS));
        }
        let text = serde_json::to_string(debts).map_err(|_| Fault::Io)?;
        self.write(&self.path(DEBTS), Node::Text(text))
    }

    fn going_back(&mut self, effect: go_back::Effect) -> Io<go_back::Reply> {
        let snapshot = self.memory.snapshot.clone().ok_or(Fault::Missing)?;
        match effect {
            go_back::Effect::Stage => self.stage(&snapshot.store(), &self.path(STAGED))?,
            go_back::Effect::RecordDebt => {
                let run = self.memory.finishes.ok_or(Fault::Missing)?;
                let mut debts = Debt::all(self.disk, &self.memory.home);
                debts.push(Debt { run, basis: self.memory.basis });
                self.save_debts(&debts)?;
            }
            go_back::Effect::Install => return Ok(self.callee_result()),
        }
        Ok(Ok(()))
    }

    fn adding_newer(&mut self, effect: Effect) -> Io<Reply> {
        let home = self.memory.home.clone();
        let debts = Debt::all(self.disk, &home);
        let damaged = debts.first().and_then(|debt| debt.store(self.disk, &home));
        Ok(match effect {
            Effect::ReadDebt => {
                self.disk.read(&self.path(DEBTS))?;
                match (debts.first(), damaged) {
                    (None, _) => Reply::NoDebt,
                    (Some(_), None) => Reply::NotSetAside,
                    (Some(_), Some(_)) => Reply::Done,
                }
            }
            Effect::Examine => self.recover().map(|()| Reply::Examined(self.examine_store()))?,
            Effect::Salvage => {
                let debt = debts.first().ok_or(Fault::Missing)?;
                self.salvage_replaced(&damaged.ok_or(Fault::Missing)?, debt.run)?
            }
            Effect::Merge { .. } => {
                self.callee_result().map_or_else(Reply::Failed, |()| Reply::Done)
            }
            Effect::CountLoss => {
                let newer = self.read_store(&self.path(SALVAGED))?;
                let live = self.read_store(&self.store())?;
                self.memory.reported.extend(newer.messages.difference(&live.messages));
                Reply::Done
            }
            Effect::GiveUp => Reply::Done,
            Effect::Clear => {
                self.save_debts(debts.get(1..).unwrap_or_default()).map(|()| Reply::Done)?
            }
        })
    }

    fn salvage_replaced(&mut self, damaged: &str, run: RunId) -> Io<Reply> {
        let Some(Node::Store(damaged)) = self.read(damaged)? else { return Ok(Reply::NothingLeft) };
        if damaged.messages.is_empty() {
            return Ok(Reply::NothingLeft);
        }
        let mut own = layout::snapshots(self.disk, &self.memory.home);
        own.retain(|one| one.run == Some(run) && one.facts(self.disk).is_good());
        let own = own.first().map(|own| self.read_store(&own.store())).transpose()?;
        let lineage = own.map(|own| layout::lineage(&damaged, &own));
        let salvaged = Store { damage: None, holes: Default::default(), ..damaged };
        self.write(&self.path(SALVAGED), Node::Store(salvaged))?;
        Ok(Reply::Salvaged(lineage))
    }
}

impl World<GoBack> for Sim<'_> {
    fn perform(&mut self, effect: go_back::Effect) -> go_back::Reply {
        self.going_back(effect).unwrap_or_else(|fault| Err(fault.failure()))
    }
}

impl Calls<GoBack> for Sim<'_> {
    fn callee(&mut self, effect: &go_back::Effect) -> Option<Frame> {
        (*effect == go_back::Effect::Install).then(|| self.replace(Some(self.path(STAGED)), false))
    }
}

impl World<AddNewer> for Sim<'_> {
    fn perform(&mut self, effect: Effect) -> Reply {
        self.adding_newer(effect).unwrap_or_else(|fault| Reply::Failed(fault.failure()))
    }
}

impl Calls<AddNewer> for Sim<'_> {
    fn callee(&mut self, effect: &Effect) -> Option<Frame> {
        let Effect::Merge { above } = *effect else { return None };
        (self.memory.source, self.memory.above) = (self.path(SALVAGED), above);
        Some(Frame::Merge(Merge::default()))
    }
}
