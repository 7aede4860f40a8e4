//! `migrate-identity` and `purge-identity`: the rows of a name whose folder is already gone.
//!
//! It locks the root, surveys the name and records its intent, then settles each home in turn. The
//! record is cleared only when no row is left, so that the same command can finish the job.

use super::{
    Intent, Options, Outcome, ProfileName, Refusal, Reply, SettleEffect, Standing, Survey,
    settle::Settle,
};
use crate::{Machine, Step};

/// What [`Identity`] asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum IdentityEffect {
    /// Take the root's lock, and keep it to the end.
    Lock,
    /// Answered by [`Reply::Surveyed`].
    Survey,
    /// Write the intent to the journal.
    Record,
    /// Work on one home's rows.
    Settle(SettleEffect),
    /// Remove the intent from the journal.
    Clear,
}

/// Gives a dead name's rows to a live profile, or drops its routes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Identity {
    next: Step<IdentityEffect, Outcome>,
    has_target: bool,
    dry_run: bool,
    settle: Settle,
    ending: Outcome,
}

impl Identity {
    /// Rewrites `old` to `new` wherever it is kept.
    pub fn migrate(old: &ProfileName, new: &ProfileName, options: Options) -> Self {
        Self::new(&Intent::Migrate { old: old.clone(), new: new.clone() }, options)
    }

    /// Drops the routes of `name`, and keeps its history.
    pub fn purge(name: &ProfileName, options: Options) -> Self {
        Self::new(&Intent::Purge { name: name.clone() }, options)
    }

    fn new(intent: &Intent, Options { dry_run, .. }: Options) -> Self {
        let next = match Refusal::of_names(intent) {
            Some(refusal) => Step::Finish(Outcome::Refused(refusal)),
            None if dry_run => Step::Do(IdentityEffect::Survey),
            None => Step::Do(IdentityEffect::Lock),
        };
        let has_target = intent.target().is_some();
        Self { next, has_target, dry_run, settle: Settle::new(intent), ending: Outcome::Done }
    }

    fn admit(&mut self, survey: Survey) -> Step<IdentityEffect, Outcome> {
        self.settle.cover(survey.homes);
        let refusal = if survey.standing == Standing::Blocked {
            Refusal::Blocked
        } else if survey.subject_is_profile() {
            Refusal::StillLive
        } else if self.has_target && !survey.target.is_live() {
            Refusal::NoTarget
        } else if self.dry_run {
            return Step::Finish(Outcome::Planned);
        } else {
            return Step::Do(IdentityEffect::Record);
        };
        self.ending = Outcome::Refused(refusal);
        // A remembered job that has been overtaken would otherwise stay in the journal for ever.
        if survey.is_resuming() && !self.dry_run {
            Step::Do(IdentityEffect::Clear)
        } else {
            Step::Finish(self.ending)
        }
    }
}

impl Machine for Identity {
    type Effect = IdentityEffect;
    type Reply = Reply;
    type Outcome = Outcome;

    fn step(&self) -> Step<IdentityEffect, Outcome> {
        self.next.clone()
    }

    fn resume(&mut self, reply: Reply) {
        use IdentityEffect as E;
        use Step::{Do, Finish};
        let Do(effect) = self.next else { return };
        self.next = match (effect, reply) {
            (E::Lock, Reply::Done) => Do(E::Survey),
            (E::Survey, Reply::Surveyed(survey)) => self.admit(survey),
            (E::Record, Reply::Done) => Do(E::Settle(Settle::FIRST)),
            (E::Lock | E::Survey | E::Record, _) => Finish(Outcome::Failed(reply.failure())),
            (E::Settle(step), _) => match self.settle.after(step, reply) {
                Some(step) => Do(E::Settle(step)),
                None if self.settle.is_complete() => Do(E::Clear),
                None => Finish(Outcome::RowsLeft),
            },
            (E::Clear, Reply::Done) => Finish(self.ending),
            (E::Clear, _) => Finish(Outcome::Unfinished(reply.failure())),
        };
    }
}
