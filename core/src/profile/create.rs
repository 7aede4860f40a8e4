//! Making a profile: built out of sight, then put in place by one rename.
//!
//! It locks the root, surveys the name and records its intent. It stages the folder, sweeps an empty
//! one that is in the way, and installs it. Then it lifts any tombstone, makes the alias, tells the
//! gateway, and clears the record. After a crash the survey shows where to go on.

use super::{Folder, Intent, Options, Outcome, ProfileName, Refusal, Reply, Standing, Survey};
use crate::{Machine, Step};

/// What [`Create`] asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CreateEffect {
    /// Take the root's lock, and keep it to the end.
    Lock,
    /// Answered by [`Reply::Surveyed`].
    Survey,
    /// Write the intent to the journal.
    Record,
    /// Build the profile in a hidden folder, from nothing.
    Stage,
    /// Remove the shell that a late write left under the name. Fails on any data.
    Sweep,
    /// Rename the hidden folder into place.
    Install,
    /// Remove the name's tombstone, if it has one.
    LiftTombstone,
    /// Make the command that runs the profile.
    MakeAlias,
    /// Tell a live gateway. It also looks by itself, so a failure does not matter.
    Announce,
    /// Remove the intent from the journal.
    Clear,
}

/// Makes a profile.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Create {
    next: Step<CreateEffect, Outcome>,
    dry_run: bool,
    shell_in_the_way: bool,
    ending: Outcome,
}

impl Create {
    /// Makes `name`, or finishes making it.
    pub fn new(name: &ProfileName, Options { dry_run, .. }: Options) -> Self {
        let next = match Refusal::of_names(&Intent::Create { name: name.clone() }) {
            Some(refusal) => Step::Finish(Outcome::Refused(refusal)),
            None if dry_run => Step::Do(CreateEffect::Survey),
            None => Step::Do(CreateEffect::Lock),
        };
        Self { next, dry_run, shell_in_the_way: false, ending: Outcome::Done }
    }

    fn admit(&mut self, survey: Survey) -> Step<CreateEffect, Outcome> {
        self.shell_in_the_way = survey.subject.folder == Folder::Shell;
        let first = match survey.standing {
            Standing::Blocked => return Step::Finish(Outcome::Refused(Refusal::Blocked)),
            _ if survey.subject.is_vacant() => CreateEffect::Record,
            Standing::Fresh => return Step::Finish(Outcome::Refused(Refusal::Taken)),
            _ if survey.subject_is_profile() => CreateEffect::LiftTombstone,
            _ => {
                self.ending = Outcome::Refused(Refusal::Taken);
                CreateEffect::Clear
            }
        };
        match self.ending {
            _ if !self.dry_run => Step::Do(first),
            Outcome::Done => Step::Finish(Outcome::Planned),
            refused => Step::Finish(refused),
        }
    }
}

impl Machine for Create {
    type Effect = CreateEffect;
    type Reply = Reply;
    type Outcome = Outcome;

    fn step(&self) -> Step<CreateEffect, Outcome> {
        self.next.clone()
    }

    fn resume(&mut self, reply: Reply) {
        use CreateEffect as E;
        use Step::{Do, Finish};
        let Do(effect) = self.next else { return };
        self.next = match (effect, reply) {
            (E::Lock, Reply::Done) => Do(E::Survey),
            (E::Survey, Reply::Surveyed(survey)) => self.admit(survey),
            (E::Lock | E::Survey, _) => Finish(Outcome::Failed(reply.failure())),
            (E::Record, Reply::Done) => Do(E::Stage),
            (E::Stage, Reply::Done) if self.shell_in_the_way => Do(E::Sweep),
            (E::Stage | E::Sweep, Reply::Done) => Do(E::Install),
            // Lifted last, so that until now a late write to the deleted profile is refused.
            (E::Install, Reply::Done) => Do(E::LiftTombstone),
            (E::LiftTombstone, Reply::Done) => Do(E::MakeAlias),
            (E::MakeAlias, Reply::Done) => Do(E::Announce),
            (E::Announce, _) => Do(E::Clear),
            (E::Clear, Reply::Done) => Finish(self.ending),
            _ => Finish(Outcome::Unfinished(reply.failure())),
        };
    }
}
