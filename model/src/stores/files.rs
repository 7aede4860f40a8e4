//! The effects of [`InstallFiles`]. A simulated snapshot has one file besides the store.

use statekeep_core::World;
use statekeep_core::restore::files::{Effect, InstallFiles, Live, Reply};

use super::Flaw;
use super::layout::{self, NOTES};
use super::restore::STAGING;
use super::world::{Calls, Sim};
use crate::disk::Io;

impl Sim<'_> {
    fn installing(&mut self, effect: Effect) -> Io<Reply> {
        let (live, staged) = (self.path(NOTES), self.path(&format!("{STAGING}/{NOTES}")));
        match effect {
            Effect::Compare(_) => {
                let copy = layout::beside(&self.memory.last_copy, NOTES);
                return Ok(Reply::Compared(match self.disk.read(&live)? {
                    _ if self.disk.peek(&staged).is_none() => Live::Installed,
                    _ if self.has(Flaw::OverwritesFiles) => Live::Kept,
                    now if now.as_ref() == self.disk.peek(&copy) => Live::Kept,
                    _ => Live::Changed,
                }));
            }
            Effect::Keep(_) => self.memory.last_copy = self.set_aside(&[NOTES])?,
            Effect::Install(_) => self.disk.rename(&staged, &live)?,
            Effect::Leave(_) => {}
        }
        Ok(Reply::Done)
    }
}

impl World<InstallFiles> for Sim<'_> {
    fn perform(&mut self, effect: Effect) -> Reply {
        self.installing(effect).unwrap_or_else(|fault| Reply::Failed(fault.failure()))
    }
}

impl Calls<InstallFiles> for Sim<'_> {}
