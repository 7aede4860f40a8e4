//! The effects of [`Recovery`].

use statekeep_core::World;
use statekeep_core::health::replace::Replace;
use statekeep_core::recovery::{Effect, Recovery, Reply};
use statekeep_core::restore::manual::Restore;

use super::Flaw;
use super::layout::{self, DEBTS, REPLACE_ENTRY, RESTORE_ENTRY};
use super::process::{Ended, Frame};
use super::replace::Job;
use super::restore::Intent;
use super::world::{Calls, Sim};
use crate::disk::{Fault, Io};

impl Sim<'_> {
    fn recovering(&mut self, effect: Effect) -> Io<Reply> {
        match effect {
            Effect::ReadReplacement => {
                let Some(job) = self.pending::<Job>(REPLACE_ENTRY)? else {
                    return Ok(Reply::NoRecord);
                };
                let is_gone = job.staged.as_ref().is_some_and(|it| self.disk.peek(it).is_none());
                (self.memory.home, self.memory.job) = (job.home.clone(), Some(job));
                return Ok(if is_gone { Reply::NothingStaged } else { Reply::Pending });
            }
            Effect::RollBack => self.recover()?,
            Effect::CompareStore => return self.compare_with_basis().map(Reply::Compared),
            Effect::ClearReplacement(_) => self.disk.remove(REPLACE_ENTRY)?,
            Effect::ReadRestore => {
                let Some(Intent { home, source, undo, basis }) = self.pending(RESTORE_ENTRY)?
                else {
                    return Ok(Reply::NoRecord);
                };
                let memory = &mut *self.memory;
                (memory.home, memory.source, memory.basis) = (home, source, basis);
                memory.last_copy = undo;
                return Ok(Reply::Pending);
            }
            Effect::ResumeReplacement | Effect::ResumeRestore => {
                return match self.memory.returned.take() {
                    Some(Ended::Replace(outcome)) => Ok(Reply::Replaced(outcome)),
                    Some(Ended::Restore(outcome)) => Ok(Reply::Restored(outcome)),
                    _ => Err(Fault::Io),
                };
            }
            Effect::ClearRestore => self.disk.remove(RESTORE_ENTRY)?,
            Effect::Sweep => {
                let forgets = self.has(Flaw::ForgetsTheDebt).then_some(DEBTS);
                for home in layout::homes(self.disk) {
                    for litter in forgets.into_iter().chain(["work"]) {
                        let path = layout::in_home(&home, litter);
                        if self.disk.peek(&path).is_some() {
                            self.disk.remove(&path)?;
                        }
                    }
                }
            }
        }
        Ok(Reply::Done)
    }
}

impl World<Recovery> for Sim<'_> {
    fn perform(&mut self, effect: Effect) -> Reply {
        self.recovering(effect).unwrap_or_else(|fault| Reply::Failed(fault.failure()))
    }
}

impl Calls<Recovery> for Sim<'_> {
    fn callee(&mut self, effect: &Effect) -> Option<Frame> {
        match effect {
            Effect::ResumeReplacement => {
                let successor = self.memory.job.as_ref()?.successor();
                Some(Frame::Replace(Replace::resume_from_journal(successor)))
            }
            Effect::ResumeRestore => Some(Frame::Restore(Restore::resume_from_journal())),
            _ => None,
        }
    }
}
