//! Finishing what a killed run left. [`Recovery`] decides; this performs.

use std::path::Path;

use statekeep_core::World;
use statekeep_core::recovery::{Effect, Ending, Recovery, Reply};

use crate::dialect::Dialect;
use crate::error::{Error, ErrorKind, LastError, Result};
use crate::journal::Journal;
use crate::progress::Progress;
use crate::replace::{self, Fingerprint, Replacement, Tools, Workspace};
use crate::sys::fs;
use crate::traced::run;

/// Takes the lock of the folder that `store` lies in, with no store there half replaced.
pub(crate) fn lock_folder(
    store: &Path,
    dialect: &dyn Dialect,
    progress: &Progress,
) -> Result<Journal> {
    let journal = Journal::lock(&fs::resolve(fs::parent(store))?, progress)?;
    let mut rest = |effect| match effect {
        Effect::Sweep => Workspace::sweep(store).map(|()| Reply::Done),
        _ => Ok(Reply::NoRecord),
    };
    finish(Tools { journal: &journal, dialect, progress }, &mut rest, &|_| {})?;
    Ok(journal)
}

/// Settles a replacement, and has `rest` perform the effects that come after that. It calls `tell`
/// with a sentence for what became of the replacement.
pub fn finish(
    tools: Tools<'_>,
    rest: &mut dyn FnMut(Effect) -> Result<Reply>,
    tell: &dyn Fn(String),
) -> Result<()> {
    let mut shell = Shell { tools, rest, tell, replacement: None, error: LastError::default() };
    run(Recovery::default(), &mut shell).map_err(|_| shell.error.take())
}

struct Shell<'a> {
    tools: Tools<'a>,
    rest: &'a mut dyn FnMut(Effect) -> Result<Reply>,
    tell: &'a dyn Fn(String),
    replacement: Option<Replacement>,
    error: LastError,
}

impl World<Recovery> for Shell<'_> {
    fn perform(&mut self, effect: Effect) -> Reply {
        self.attempt(effect).unwrap_or_else(|error| Reply::Failed(self.error.keep(error)))
    }
}

impl Shell<'_> {
    fn attempt(&mut self, effect: Effect) -> Result<Reply> {
        let Tools { journal, dialect, progress } = self.tools;
        let unread = || Error::new(ErrorKind::Refused, "the recovery lost its place");
        let replacement = self.replacement.as_ref().ok_or_else(unread);
        match effect {
            Effect::ReadReplacement => return self.read_replacement(),
            Effect::RollBack => super::recover(&replacement?.store, dialect, progress)?,
            Effect::ResumeReplacement => {
                let (outcome, result) = replacement?.resume(self.tools);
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
            _ => return (self.rest)(effect),
        }
        Ok(Reply::Done)
    }

    fn read_replacement(&mut self) -> Result<Reply> {
        self.replacement = self.tools.journal.pending(replace::ENTRY)?;
        let Some(job) = &self.replacement else { return Ok(Reply::NoRecord) };
        // In a copy of a root, the record is about the original, which is not ours to touch.
        let is_inside = |home: &Path| home.starts_with(self.tools.journal.root());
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
