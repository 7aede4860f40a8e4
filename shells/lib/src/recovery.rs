//! Taking the root's lock, and first finishing what a killed run left. [`Recovery`] decides; this
//! performs what concerns homes.
//!
//! [`Recovery`]: statekeep_core::recovery::Recovery

use std::fmt;
use std::sync::Arc;

use statekeep_core::recovery::{Effect, Reply};
use statekeep_sqlite::journal::Journal;
use statekeep_sqlite::repair::{recovery, untold};
use statekeep_sqlite::replace::Workspace;
use statekeep_sqlite::{Action, Error, ErrorKind, Progress, Remedy, Result};

use crate::home::{Home, Layout, profile_of};
use crate::locked::Locked;
use crate::restore::{self, RestoreRecord};
use crate::snapshot;

/// Who hears of interrupted work that an operation settles on its way.
#[derive(Clone, Default)]
pub(crate) struct Listener(Option<Arc<Callback>>);

type Callback = dyn Fn(&str) + Send + Sync;

impl Listener {
    pub(crate) fn new(callback: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(callback)))
    }

    fn tell(&self, sentence: String) {
        self.0.iter().for_each(|callback| callback(&sentence));
    }
}

impl fmt::Debug for Listener {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Listener")
    }
}

/// The way to a root's lock.
#[derive(Clone, Copy)]
pub(crate) struct Locker<'a> {
    pub(crate) layout: &'a Layout,
    pub(crate) progress: &'a Progress,
    pub(crate) listener: &'a Listener,
}

impl Locker<'_> {
    /// Takes the lock, with no store half replaced and no restore half done.
    pub(crate) fn lock(self) -> Result<Journal> {
        let journal = self.lock_telling(&|sentence| self.listener.tell(sentence))?;
        for (loss, _) in untold::all(self.layout.dir(), self.progress)? {
            let (doctor, sentence) = (Remedy::from(Action::Examine), loss.sentence());
            self.listener.tell(format!("it never reported a loss (see `{doctor}`): {sentence}"));
        }
        Ok(journal)
    }

    /// Does `work` under the lock.
    pub(crate) fn run<T>(self, work: impl FnOnce(Locked<'_>) -> Result<T>) -> Result<T> {
        let locked =
            Locked { layout: self.layout, journal: &self.lock()?, progress: self.progress };
        work(locked).map_err(|error| {
            let profile = error.path().and_then(profile_of);
            error.of_profile(profile)
        })
    }

    /// As [`Self::lock`], calling `tell` with a sentence for each thing that it finishes or drops.
    pub(crate) fn lock_telling(self, tell: &dyn Fn(String)) -> Result<Journal> {
        let journal = self.layout.lock(self.progress)?;
        let locked = Locked { layout: self.layout, journal: &journal, progress: self.progress };
        let mut shell = Shell { locked, tell, restore: None, error: None };
        let result = recovery::finish(locked.tools(), &mut |effect| shell.attempt(effect), tell);
        result.map_err(|error| shell.error.unwrap_or(error))?;
        Ok(journal)
    }
}

struct Shell<'a> {
    locked: Locked<'a>,
    tell: &'a dyn Fn(String),
    restore: Option<RestoreRecord>,
    /// Why a restore could not be finished.
    error: Option<Error>,
}

impl Shell<'_> {
    fn attempt(&mut self, effect: Effect) -> Result<Reply> {
        let Locked { layout, journal, .. } = self.locked;
        match (effect, self.restore.take()) {
            (Effect::ReadRestore, _) => {
                self.restore = journal.pending(restore::ENTRY)?;
                return Ok(match &self.restore {
                    None => Reply::NoRecord,
                    Some(record) if layout.has_home(&record.profile)? => Reply::Pending,
                    Some(_) => Reply::NoHome,
                });
            }
            (Effect::ResumeRestore, Some(record)) => {
                let (outcome, said) = restore::resume(self.locked, record);
                self.error = said.map(self.tell).err();
                return Ok(Reply::Restored(outcome));
            }
            (Effect::ClearRestore, Some(RestoreRecord { profile, .. })) => {
                journal.clear(restore::ENTRY)?;
                (self.tell)(format!("dropped the restore of {profile}, which no longer exists"));
            }
            (Effect::Sweep, _) => {
                let sweep =
                    |home: Home| Workspace::sweep(&home.store()).and(snapshot::sweep(&home));
                layout.homes()?.into_iter().map(sweep).fold(Ok(()), Result::and)?;
            }
            _ => return Err(Error::new(ErrorKind::Refused, "the recovery lost its place")),
        }
        Ok(Reply::Done)
    }
}
