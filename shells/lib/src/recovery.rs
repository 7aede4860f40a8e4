//! Taking the root's lock, and first finishing what a killed run left. [`Recovery`] decides; this
//! performs.

use std::fmt;
use std::sync::Arc;

use statekeep_core::recovery::{Effect, Ending, Recovery, Reply};
use statekeep_core::{World, run};

use crate::error::LastError;
use crate::journal::Journal;
use crate::replace::{self, Fingerprint, Replacement, Workspace};
use crate::restore::{self, Intent};
use crate::sys::fs;
use crate::{Error, ErrorKind, Result, Root, repair, snapshot, untold};

/// Who hears of interrupted work that an operation settles on its way.
#[derive(Clone)]
pub(crate) struct Listener(pub(crate) Arc<dyn Fn(&str) + Send + Sync>);

impl fmt::Debug for Listener {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Listener")
    }
}

impl Root {
    /// Takes the root's lock, with no store half replaced and no restore half done.
    pub(crate) fn lock_for_change(&self) -> Result<Journal> {
        let journal = Journal::lock(self)?;
        finish_store_work(self, &journal, &mut |sentence| self.tell_recovered(&sentence))?;
        for (loss, _) in untold::all(self)? {
            let sentence = loss.sentence();
            self.tell_recovered(&format!(
                "it never reported a loss (see `statekeep doctor`): {sentence}"
            ));
        }
        Ok(journal)
    }
}

/// Calls `tell` with a sentence for each thing that it finishes or drops.
pub(crate) fn finish_store_work(
    root: &Root,
    journal: &Journal,
    tell: &mut dyn FnMut(String),
) -> Result<()> {
    let mut shell =
        Shell { root, journal, tell, replacement: None, restore: None, error: Default::default() };
    run(Recovery::default(), &mut shell).map_err(|_| shell.error.take())
}

struct Shell<'a> {
    root: &'a Root,
    journal: &'a Journal,
    tell: &'a mut dyn FnMut(String),
    replacement: Option<Replacement>,
    restore: Option<Intent>,
    error: LastError,
}

impl World<Recovery> for Shell<'_> {
    fn perform(&mut self, effect: Effect) -> Reply {
        self.attempt(effect).unwrap_or_else(|error| Reply::Failed(self.error.keep(error)))
    }
}

impl Shell<'_> {
    fn attempt(&mut self, effect: Effect) -> Result<Reply> {
        let (root, journal, progress) = (self.root, self.journal, self.root.progress());
        let unread = || Error::new(ErrorKind::Refused, "the recovery lost its place");
        let replacement = self.replacement.as_ref().ok_or_else(unread);
        match effect {
            Effect::ReadReplacement => return self.read_replacement(),
            Effect::RollBack => repair::recover(&replacement?.store, progress)?,
            Effect::ResumeReplacement => {
                let (outcome, result) = replacement?.resume(root, journal);
                if let Err(error) = result {
                    self.error.keep(error);
                }
                return Ok(Reply::Replaced(outcome));
            }
            Effect::CompareStore => {
                let job = replacement?;
                let likeness = Fingerprint::of(&job.store, progress)?.compared_with(&job.basis);
                return Ok(Reply::Compared(likeness));
            }
            Effect::ClearReplacement(ending) => {
                let store = replacement?.store.display();
                journal.clear(replace::ENTRY)?;
                (self.tell)(match ending {
                    Ending::Finished => format!("finished replacing {store}"),
                    _ => format!("dropped the replacement of {store}, which is left as it is"),
                });
            }
            Effect::ReadRestore => {
                self.restore = journal.pending(restore::ENTRY)?;
                return Ok(match &self.restore {
                    None => Reply::NoRecord,
                    Some(intent) if root.has_home(&intent.profile)? => Reply::Pending,
                    Some(_) => Reply::NoHome,
                });
            }
            Effect::ResumeRestore => {
                let intent = self.restore.take().ok_or_else(unread)?;
                let (outcome, said) = restore::resume(root, journal, intent);
                match said {
                    Ok(sentence) => (self.tell)(sentence),
                    Err(error) => _ = self.error.keep(error),
                }
                return Ok(Reply::Restored(outcome));
            }
            Effect::ClearRestore => {
                let profile = self.restore.take().ok_or_else(unread)?.profile;
                journal.clear(restore::ENTRY)?;
                (self.tell)(format!("dropped the restore of {profile}, which no longer exists"));
            }
            Effect::Sweep => {
                let homes = root.homes()?;
                let swept = homes
                    .iter()
                    .map(|home| Workspace::sweep(&home.store()).and(snapshot::sweep(home)));
                swept.fold(Ok(()), Result::and)?;
            }
        }
        Ok(Reply::Done)
    }

    fn read_replacement(&mut self) -> Result<Reply> {
        self.replacement = self.journal.pending(replace::ENTRY)?;
        let Some(job) = &self.replacement else { return Ok(Reply::NoRecord) };
        // In a copy of a root, the record is about the original, which is not ours to touch.
        let is_inside = |home: &std::path::Path| home.starts_with(self.root.dir());
        if !fs::exists(&job.home)? || !(is_inside(&job.home) || is_inside(&fs::resolve(&job.home)?))
        {
            return Ok(Reply::NoHome);
        }
        match &job.staged {
            Some(staged) if !fs::exists(staged)? => Ok(Reply::NothingStaged),
            _ => Ok(Reply::Pending),
        }
    }
}
