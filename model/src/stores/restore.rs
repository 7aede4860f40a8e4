//! The effects of [`Restore`].

use serde::{Deserialize, Serialize};
use statekeep_core::World;
use statekeep_core::profile::ProfileName;
use statekeep_core::restore::manual::{Advance, Effect, Reply, Restore};
use statekeep_core::restore::snapshot::TakeSnapshot;

use super::layout::{self, Fingerprint, REPLACE_ENTRY, RESTORE_ENTRY};
use super::process::{Ended, Frame};
use super::world::{Calls, Sim};
use crate::disk::{Fault, Io};

const STAGING: &str = "work/restore";

/// What the journal records of a restore.
#[derive(Serialize, Deserialize)]
pub(super) struct Intent {
    pub(super) home: ProfileName,
    pub(super) source: String,
    pub(super) undo: Option<String>,
    pub(super) basis: Fingerprint,
}

impl Sim<'_> {
    fn restoring(&mut self, effect: Effect) -> Io<Reply> {
        let (store, source) = (self.store(), self.memory.source.clone());
        let staged = |sim: &Self, name: &str| sim.path(&format!("{STAGING}/{name}"));
        match effect {
            Effect::VerifySnapshot => {
                self.disk.read(&source)?;
                return Ok(Reply::Verified(
                    self.memory.snapshot.as_ref().ok_or(Fault::Missing)?.facts(self.disk),
                ));
            }
            Effect::Examine => {
                return self.recover().map(|()| Reply::Examined(self.examine_store()));
            }
            Effect::Confirm => return Ok(Reply::Examined(self.examine(&store))),
            Effect::Preview if self.lacking(&source, &store) > 0 => return Ok(Reply::WouldLose),
            Effect::Preview | Effect::Ask => {}
            Effect::KeepPresent => {
                let Some(Ended::Snapshot(taken)) = self.memory.returned.take() else {
                    return Err(Fault::Io);
                };
                return Ok(taken.map_or_else(Reply::Failed, Reply::Examined));
            }
            Effect::Stage => {
                self.disk.remove(&self.path(STAGING))?;
                if self.disk.store(&source).is_some() {
                    self.stage(&source, &staged(self, "state.db"))?;
                }
                if let Some(config) = self.disk.read(&source.replace("state.db", "config.yaml"))? {
                    self.write(&staged(self, "config.yaml"), config)?;
                }
            }
            Effect::Record => {
                let (home, undo, basis) =
                    (self.memory.home.clone(), self.memory.kept.clone(), self.memory.basis);
                self.record(RESTORE_ENTRY, &Intent { home, source, undo, basis })?;
            }
            Effect::Review => return self.review(&store, &source).map(Reply::Reviewed),
            Effect::InstallStore { .. } if self.disk.peek(&source).is_none() => {}
            Effect::InstallStore { .. } => {
                return Ok(match self.callee_result() {
                    Ok(()) => Reply::Done,
                    Err(failure) if self.disk.peek(REPLACE_ENTRY).is_some() => {
                        Reply::Unfinished(failure)
                    }
                    Err(failure) => Reply::Failed(failure),
                });
            }
            Effect::InstallFiles if self.disk.peek(&staged(self, "config.yaml")).is_none() => {}
            Effect::InstallFiles => {
                self.disk.rename(&staged(self, "config.yaml"), &self.path("config.yaml"))?
            }
            Effect::Clear => {
                self.disk.remove(RESTORE_ENTRY)?;
                self.disk.remove(&self.path(STAGING))?;
            }
        }
        Ok(Reply::Done)
    }

    /// How many of the messages in `ahead` are not in `store`.
    fn lacking(&self, store: &str, ahead: &str) -> usize {
        let has =
            |message| self.disk.store(store).is_some_and(|store| store.messages.contains(message));
        self.disk
            .store(ahead)
            .map_or(0, |ahead| ahead.messages.iter().filter(|message| !has(message)).count())
    }

    fn review(&mut self, store: &str, source: &str) -> Io<Advance> {
        self.recover()?;
        self.read(store)?;
        let undo = self.memory.kept.clone().unwrap_or_default();
        let is_installed = self.lacking(store, source) == 0
            && self.lacking(store, &undo) >= self.lacking(source, &undo);
        Ok(match layout::fingerprint(self.disk, store) == self.memory.basis {
            true => Advance::NotStarted,
            false if is_installed => Advance::StoreInstalled,
            false => Advance::Overtaken,
        })
    }
}

impl World<Restore> for Sim<'_> {
    fn perform(&mut self, effect: Effect) -> Reply {
        self.restoring(effect).unwrap_or_else(|fault| Reply::Failed(fault.failure()))
    }
}

impl Calls<Restore> for Sim<'_> {
    fn callee(&mut self, effect: &Effect) -> Option<Frame> {
        match *effect {
            Effect::KeepPresent => Some(Frame::Snapshot(TakeSnapshot::default())),
            Effect::InstallStore { already_kept }
                if self.disk.peek(&self.memory.source).is_some() =>
            {
                Some(self.replace(Some(self.path(&format!("{STAGING}/state.db"))), already_kept))
            }
            _ => None,
        }
    }
}
