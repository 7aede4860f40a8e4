//! The effects of [`Replace`].

use serde::{Deserialize, Serialize};
use statekeep_core::World;
use statekeep_core::health::Damage;
use statekeep_core::health::replace::{Effect, Likeness, Replace, Reply, Successor};
use statekeep_core::profile::ProfileName;

use super::Flaw;
use super::layout::{self, Fingerprint, REPLACE_ENTRY};
use super::process::Frame;
use super::world::{Calls, Sim};
use crate::disk::{Fault, Io};

/// One replacement, as the journal records it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Job {
    pub(super) home: ProfileName,
    pub(super) staged: Option<String>,
    basis: Fingerprint,
}

impl Job {
    pub(super) fn successor(&self) -> Successor {
        if self.staged.is_some() { Successor::Staged } else { Successor::Nothing }
    }
}

impl Sim<'_> {
    /// The machine that replaces the store, as it was at the basis, with `staged`.
    pub(super) fn replace(&mut self, staged: Option<String>, already_kept: bool) -> Frame {
        let job = Job { home: self.memory.home.clone(), staged, basis: self.memory.basis };
        Frame::Replace(Replace::new(self.memory.job.insert(job).successor(), already_kept))
    }

    pub(super) fn compare_with_basis(&mut self) -> Io<Likeness> {
        let (basis, store) = (self.memory.job.as_ref().ok_or(Fault::Missing)?.basis, self.store());
        self.disk.read(&store)?;
        Ok(match layout::fingerprint(self.disk, &store) {
            now if now == basis => Likeness::Same,
            (digest, false) if digest == basis.0 => Likeness::LessSidecars,
            _ => Likeness::Changed,
        })
    }

    fn replacing(&mut self, effect: Effect) -> Io<Reply> {
        let (job, store) = (self.memory.job.clone().ok_or(Fault::Missing)?, self.store());
        let staged = job.staged.clone().unwrap_or_default();
        match effect {
            Effect::CheckStaged => return Ok(Reply::Checked(self.examine(&staged))),
            Effect::Seize => return self.seize(&store, job.staged.is_some()),
            Effect::Compare if self.has(Flaw::IgnoresWrites) => {
                return Ok(Reply::Compared(Likeness::Same));
            }
            Effect::Compare => return self.compare_with_basis().map(Reply::Compared),
            Effect::Keep if self.has(Flaw::KeepsNothing) => {}
            Effect::Keep => self.memory.kept = Some(self.set_aside(&["state.db", "state.db-wal"])?),
            Effect::InstallInPlace => {
                let successor = self.read_store(&staged)?;
                self.disk.transact(&store, |store| *store = successor)?;
            }

            Effect::Record => self.record(REPLACE_ENTRY, &job)?,
            Effect::RemoveSidecars if self.has(Flaw::LeavesTheWal) => {}
            Effect::RemoveSidecars => self.disk.remove(&layout::wal(&store))?,
            Effect::MoveIn => self.disk.rename(&staged, &store)?,
            Effect::RemoveStore => self.disk.remove(&store)?,
            Effect::Clear => self.disk.remove(REPLACE_ENTRY)?,
        }
        Ok(Reply::Done)
    }

    fn seize(&mut self, store: &str, has_successor: bool) -> Io<Reply> {
        let pid = self.memory.pid;
        if !self.disk.try_lock(pid, &layout::creation_lock(store)) {
            return Err(Fault::Sharing);
        }
        self.read(store)?;
        match self.disk.store(store) {
            Some(found) if found.hot_journal => Err(Fault::Sharing),
            Some(found) if has_successor && found.damage != Some(Damage::Header) => {
                self.disk.try_lock(pid, &layout::write_lock(store));
                Ok(Reply::Locked)
            }
            _ => Ok(Reply::Unopenable(self.holders(store))),
        }
    }
}

impl World<Replace> for Sim<'_> {
    fn perform(&mut self, effect: Effect) -> Reply {
        self.replacing(effect).unwrap_or_else(|fault| Reply::Failed(fault.failure()))
    }
}

impl Calls<Replace> for Sim<'_> {}
