//! The effects of [`Restore`].

use serde::{Deserialize, Serialize};
use statekeep_core::World;
use statekeep_core::profile::ProfileName;
use statekeep_core::restore::files::InstallFiles;
use statekeep_core::restore::manual::{Advance, Effect, Reply, Restore};
use statekeep_core::restore::snapshot::TakeSnapshot;

use super::layout::{self, Fingerprint, NOTES, REPLACE_ENTRY, RESTORE_ENTRY};
use super::process::{Ended, Frame};
use super::world::{Calls, Sim};
use crate::disk::{Fault, Io};

pub(super) const STAGING: &str = "work/restore";

/// What the journal records of a restore.
#[derive(Serialize, Deserialize)]
pub(super) struct Intent {
    pub(super) home: ProfileName,
    pub(super) source: String,
    pub(super) undo: String,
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
            Effect::Preview if layout::lacking(self.disk, &source, &store) != Some(0) => {
                return Ok(Reply::WouldLose);
            }
            Effect::Preview | Effect::Ask => {}
            Effect::KeepPresent => {
                let Some(Ended::Snapshot(taken)) = self.memory.returned.take() else {
                    return Err(Fault::Io);
                };
                self.memory.last_copy = self.memory.kept.clone().unwrap_or_default();
                return Ok(taken.map_or_else(Reply::Failed, Reply::Examined));
            }
            Effect::Stage => {
                self.disk.remove(&self.path(STAGING))?;
                if self.disk.store(&source).is_some() {
                    self.stage(&source, &staged(self, "state.db"))?;
                }
                if let Some(notes) = self.disk.read(&layout::beside(&source, NOTES))? {
                    self.write(&staged(self, NOTES), notes)?;
                }
            }
            Effect::Record => {
                let (home, undo, basis) =
                    (self.memory.home.clone(), self.memory.last_copy.clone(), self.memory.basis);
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
            Effect::InstallFiles => {
                return Ok(self.callee_result().map_or_else(Reply::Failed, |()| Reply::Done));
            }
            Effect::Clear => {
                self.disk.remove(RESTORE_ENTRY)?;
                self.disk.remove(&self.path(STAGING))?;
            }
        }
        Ok(Reply::Done)
    }

    fn review(&mut self, store: &str, source: &str) -> Io<Advance> {
        self.recover()?;
        self.read(store)?;
        if layout::fingerprint(self.disk, store) == self.memory.basis {
            return Ok(Advance::NotStarted);
        }
        let (lacking, undo) =
            (|of, ahead| layout::lacking(self.disk, of, ahead), &self.memory.last_copy);
        Ok(Advance::of_changed_store(
            lacking(store, source),
            lacking(store, undo),
            lacking(source, undo),
        ))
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
            Effect::InstallFiles if self.memory.is_restore => {
                Some(Frame::Files(InstallFiles::new(1)))
            }
            Effect::InstallFiles => Some(Frame::Files(InstallFiles::resume_from_journal(1))),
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
