//! The real world of the profile machines: what they share, and how an outcome is told.

use std::fmt::Debug;
use std::path::PathBuf;

use statekeep_core::profile::{
    Identity, IdentityEffect, Intent, Outcome, Prefer, Refusal, Reply, Sighting, Standing, Survey,
};
use statekeep_core::{Holders, Machine, World};
use statekeep_sqlite::error::LastError;
use statekeep_sqlite::journal::Journal;
use statekeep_sqlite::{Action, Advice, Error, ErrorKind, Result, traced};

use super::{ProfileChange, ProfileOptions};
use crate::gateway;
use crate::home::names::{ENTRY_PREFIX, command};
use crate::home::{Home, Layout};
use crate::identity::{Part, Tally};
use crate::recovery::Locker;

/// One run of one operation.
pub(super) struct Operation<'a> {
    pub(super) layout: &'a Layout,
    pub(super) locker: Locker<'a>,
    pub(super) intent: Intent,
    pub(super) options: ProfileOptions,
    pub(super) change: ProfileChange,
    /// The homes that may refer to the name, where they are once any folder has moved.
    pub(super) homes: Vec<Home>,
    /// The gateway of the home that is being worked on.
    pub(super) gateway: Option<gateway::Running>,
    /// The multiplexer that agreed to let the profile go, though it may keep a descriptor.
    pub(super) released_by: Option<u32>,
    /// How the routes' files looked after we rewrote them.
    pub(super) routes_stamp: Option<super::settle::Stamp>,
    /// What a refusal is about, where the machine was told only that there is something.
    pub(super) obstacle: Option<Error>,
    journal: Option<Journal>,
    last_error: LastError,
}

impl<'a> Operation<'a> {
    pub(super) fn new(locker: Locker<'a>, intent: Intent, options: ProfileOptions) -> Self {
        let layout = locker.layout;
        let path = layout.place_of(intent.target().unwrap_or(intent.subject())).dir().into();
        Self {
            change: ProfileChange::new(&intent, path, options.dry_run),
            layout,
            locker,
            intent,
            options,
            homes: Vec::new(),
            gateway: None,
            released_by: None,
            routes_stamp: None,
            obstacle: None,
            journal: None,
            last_error: LastError::default(),
        }
    }

    pub(super) fn run<M>(mut self, machine: M) -> Result<ProfileChange>
    where
        M: Machine<Effect: Debug, Reply = Reply, Outcome = Outcome>,
        Self: World<M>,
    {
        let outcome = traced::run(machine, &mut self);
        if matches!(
            (&self.intent, outcome),
            (Intent::Rename { .. }, Outcome::Done | Outcome::RowsLeft)
        ) {
            let (mentions, gaps) = self.job(Part::All).mentions();
            self.change.mentions = mentions;
            self.change.notes.extend(gaps);
        }
        let error = match outcome {
            Outcome::Planned | Outcome::Done => return Ok(self.change),
            Outcome::RowsLeft => {
                self.change.retry = Some(command(&self.intent.remainder()));
                return Ok(self.change);
            }
            Outcome::Refused(refusal) => self.explain(refusal),
            Outcome::Failed(_) => self.last_error.take().followed_by("every profile is as it was"),
            Outcome::Unfinished(_) => {
                let cause = self.obstacle.take().unwrap_or_else(|| self.last_error.take());
                let advice = cause.advice().and(Advice::new(": `{}` finishes it", &self.intent));
                cause.followed_by("the operation is unfinished").with_advice(advice)
            }
        };
        Err(match self.change.stopped_gateway {
            Some(pid) => error.followed_by(&format!("its gateway, pid {pid}, was stopped")),
            None => error,
        })
    }

    /// Announces a step, does it, and answers the machine. It goes on after a cancellation, as
    /// undoing and tidying up must.
    pub(super) fn step(
        &mut self,
        task: &str,
        work: impl FnOnce(&mut Self) -> Result<Reply>,
    ) -> Reply {
        let _ = self.locker.progress.report(task, 0, 0);
        work(self).unwrap_or_else(|error| Reply::Failed(self.last_error.keep(error)))
    }

    /// As [`Self::step`], for one that a cancellation prevents.
    pub(super) fn stoppable_step(
        &mut self,
        task: &str,
        work: impl FnOnce(&mut Self) -> Result<Reply>,
    ) -> Reply {
        self.step(task, |this| this.locker.progress.check().and_then(|()| work(this)))
    }

    /// As [`Self::step`], for work with nothing to say but that it is done.
    pub(super) fn act(&mut self, task: &str, work: impl FnOnce(&mut Self) -> Result<()>) -> Reply {
        self.step(task, |this| work(this).map(|()| Reply::Done))
    }

    pub(super) fn lock(&mut self) -> Reply {
        self.stoppable_step("Waiting for the root's lock", |this| {
            this.journal = Some(this.locker.lock()?);
            Ok(Reply::Done)
        })
    }

    pub(super) fn record(&self, intent: &Intent) -> Result<()> {
        self.locked()?.record(&self.entry_name(), intent)
    }

    pub(super) fn clear(&mut self) -> Reply {
        self.act("Clearing the journal", |this| this.locked()?.clear(&this.entry_name()))
    }

    /// Tells a live multiplexer to look at the profiles again.
    pub(super) fn announce(&mut self) -> Reply {
        self.act("Telling the gateway", |this| {
            if let Some(client) =
                gateway::find(this.layout.dir()).and_then(|running| running.client)
            {
                // It rescans by itself in time, and this must not hide an earlier error.
                let _ = client.rescan(this.intent.subject());
            }
            Ok(())
        })
    }

    /// The folder of the name that the operation is about.
    pub(super) fn subject_dir(&self) -> PathBuf {
        self.layout.place_of(self.intent.subject()).dir().into()
    }

    /// A survey of the names and the journal alone.
    pub(super) fn survey(&mut self) -> Result<Survey> {
        let standing = self.intent.standing(&self.layout.unfinished()?);
        self.change.resumed = matches!(standing, Standing::Begun | Standing::Moved);
        let (subject, target) = (self.intent.subject(), self.intent.target());
        self.homes = self.layout.homes()?;
        self.homes.retain(|home| home.name() != subject && Some(home.name()) != target);
        self.homes.extend(target.map(|name| self.layout.place_of(name)));
        Ok(Survey {
            subject: self.layout.sight(subject)?,
            target: target.map_or(Ok(Sighting::default()), |name| self.layout.sight(name))?,
            standing,
            strangers: Holders::None,
            collisions: false,
            homes: self.homes.len(),
        })
    }

    pub(super) fn absorb(&mut self, tally: Tally) {
        self.change.references.extend(tally.references);
        self.change.collisions.extend(tally.collisions);
        self.change.receipts.extend(tally.receipts);
        self.change.problems.extend(tally.errors);
    }

    pub(super) fn locked(&self) -> Result<&Journal> {
        self.journal
            .as_ref()
            .ok_or_else(|| Error::new(ErrorKind::Refused, "the root is not locked"))
    }

    fn entry_name(&self) -> String {
        format!("{ENTRY_PREFIX}{}", self.intent.subject())
    }

    fn explain(&mut self, refusal: Refusal) -> Error {
        let refuse =
            |message: String, hint: &str| Error::new(ErrorKind::Refused, message).with_hint(hint);
        let subject = self.intent.subject();
        let wanted = self.intent.target().unwrap_or(subject);
        match refusal {
            Refusal::Default => refuse(
                "the default profile is the Hermes root itself".into(),
                match self.intent {
                    Intent::Delete { .. } => "to remove everything, use `hermes uninstall`",
                    _ => "name another profile; renaming this one sets only what it is shown as",
                },
            ),
            Refusal::Reserved => {
                refuse(format!("the name {wanted} is reserved"), "choose another name")
            }
            Refusal::SameName => {
                refuse(format!("both names are {subject}"), "give two different names")
            }
            Refusal::NoSubject => self.layout.no_such_profile(subject),
            Refusal::NoTarget => self.layout.no_such_profile(wanted),
            Refusal::Taken => refuse(
                format!("{} already exists", self.change.path.display()),
                "choose another name, or rename or delete that profile first",
            ),
            Refusal::StillLive => refuse(
                format!("the profile {subject} still exists, and its rows are its own"),
                "rename or delete the profile instead",
            ),
            Refusal::Blocked => {
                let journal = self.layout.unfinished().unwrap_or_default();
                let other = journal.iter().find(|entry| self.intent.waits_for(entry));
                let message = format!("`{}` is unfinished", other.map(command).unwrap_or_default());
                Error::new(ErrorKind::Refused, message)
                    .with_remedy("run that command again first, or `{}`", Action::Fix)
            }
            Refusal::Collision => {
                let shown = self.change.collisions.iter().take(3).map(|collision| {
                    format!("{} in {} {}", collision.key, collision.path.display(), collision.place)
                });
                let shown = shown.collect::<Vec<_>>().join("; ");
                let count = self.change.collisions.len();
                let keys = if count == 1 { "key is" } else { "keys are" };
                let message =
                    format!("{count} {keys} already taken under {wanted}: {}", shown.trim_end());
                let settle = Action::Change(self.intent.remainder(), Some(Prefer::Existing));
                let sentence =
                    "choose another name, or rename without --strict and settle them with `{}`";
                Error::new(ErrorKind::Refused, message).with_remedy(sentence, settle)
            }
            Refusal::InUse => {
                let cause = self.obstacle.take().unwrap_or_else(|| self.last_error.take());
                cause.followed_by("nothing was moved")
            }
        }
    }
}

impl World<Identity> for Operation<'_> {
    fn perform(&mut self, effect: IdentityEffect) -> Reply {
        match effect {
            IdentityEffect::Lock => self.lock(),
            IdentityEffect::Survey => self.stoppable_step("Looking at the profiles", |this| {
                let survey = this.survey()?;
                if this.options.dry_run {
                    let plan = this.plan(&this.homes);
                    this.absorb(plan);
                }
                Ok(Reply::Surveyed(survey))
            }),
            IdentityEffect::Record => {
                self.act("Recording the intent", |this| this.record(&this.intent))
            }
            IdentityEffect::Settle(effect) => self.settle(effect),
            IdentityEffect::Clear => self.clear(),
        }
    }
}
