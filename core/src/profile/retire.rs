//! Rename and delete: both take a folder away from its name, then see to all that pointed at it.
//!
//! Moving the folder is the point of no return. A failure before it is undone; after it, the
//! remaining steps are all tried, and the journal keeps what they leave.

use super::{
    Folder, Intent, Options, Outcome, ProfileName, Refusal, Reply, SettleEffect, Standing, Survey,
    settle::Settle,
};
use crate::{Failure, Holders, Machine, Step};

/// What [`Retire`] asks for. Every one can be repeated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum RetireEffect {
    /// Take the root's lock, and keep it to the end.
    Lock,
    /// Answered by [`Reply::Surveyed`].
    Survey,
    /// Write the intent to the journal.
    Record,
    /// Stop the profile's own gateway, and the service that would restart it.
    StopGateway,
    /// Put a tombstone on the old name.
    Tombstone,
    /// Ask a multiplexer to let the profile go.
    Release,
    /// Who holds the store and has not agreed to let it go? Answered by [`Reply::Held`].
    FindHolders,
    /// Remove the shell that a late write left under the new name. Fails on any data.
    SweepTarget,
    /// Rename the folder: to the new name, or for a delete, aside.
    Move,
    /// After a failed move, look where the folder is. Answered by [`Reply::Surveyed`].
    Resurvey,
    /// Make sure that the move is durable, then say so in the journal.
    RecordMoved,
    /// Remove the new name's tombstone, if it has one.
    LiftTargetTombstone,
    /// Add the old name to the profile's `previous_names`.
    NotePreviousName,
    /// Remove the old name's service, and in a rename give the new name one like it.
    RemoveService,
    /// Point the aliases and `active_profile` at the new name, or remove them.
    Repoint,
    /// Work on one home's rows.
    Settle(SettleEffect),
    /// Destroy the folder that was put aside.
    Erase,
    /// Has a late write brought the old folder back? Answered by [`Reply::Seen`].
    LookBack,
    /// Remove the shell under the old name. Fails on any data.
    SweepSubject,
    /// Remove the old name's tombstone.
    LiftTombstone,
    /// Tell a live gateway, and start the service again if it ran. A failure does not undo anything.
    Announce,
    /// Replace the intent in the journal with its [remainder](Intent::remainder).
    Remember,
    /// Remove the intent from the journal.
    Clear,
}

use RetireEffect as E;
use Step::{Do, Finish};

type Next = Step<RetireEffect, Outcome>;

/// Renames or deletes a profile.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Retire {
    next: Next,
    renaming: bool,
    options: Options,
    settle: Settle,
    shell_in_the_way: bool,
    /// A delete must not bring to life what was already under a tombstone.
    keep_tombstone: bool,
    resuming: bool,
    /// A new profile took the old name while this was unfinished; what bears the name is its own.
    name_reused: bool,
    /// The first failure since the move.
    failure: Option<Failure>,
    ending: Outcome,
}

impl Retire {
    /// Renames `old` to `new`, or finishes doing so.
    pub fn rename(old: &ProfileName, new: &ProfileName, options: Options) -> Self {
        Self::new(&Intent::Rename { old: old.clone(), new: new.clone(), moved: false }, options)
    }

    /// Deletes `name`, or finishes doing so.
    pub fn delete(name: &ProfileName, options: Options) -> Self {
        Self::new(&Intent::Delete { name: name.clone(), moved: false }, options)
    }

    fn new(intent: &Intent, options: Options) -> Self {
        let next = match Refusal::of_names(intent) {
            Some(refusal) => Finish(Outcome::Refused(refusal)),
            None if options.dry_run => Do(E::Survey),
            None => Do(E::Lock),
        };
        Self {
            next,
            renaming: intent.target().is_some(),
            options,
            settle: Settle::new(intent),
            shell_in_the_way: false,
            keep_tombstone: false,
            resuming: false,
            name_reused: false,
            failure: None,
            ending: Outcome::Done,
        }
    }

    fn admit(&mut self, survey: Survey) -> Next {
        self.settle.cover(survey.homes);
        self.shell_in_the_way = self.renaming && survey.target.folder == Folder::Shell;
        self.keep_tombstone = !self.renaming && survey.subject.tombstone;
        self.resuming = survey.is_resuming();
        let moved = self.resuming && self.has_moved(&survey);
        self.name_reused = moved && survey.subject.is_live();
        let refusal = if moved {
            (self.renaming && survey.target.folder != Folder::Profile).then_some(Refusal::NoTarget)
        } else {
            self.obstacle(&survey)
        };
        match refusal {
            None if self.options.dry_run => Finish(Outcome::Planned),
            None if moved => Do(E::RecordMoved),
            None => Do(E::Record),
            Some(refusal) if self.options.dry_run || !self.resuming => {
                Finish(Outcome::Refused(refusal))
            }
            // The profile is gone by other means, so its tombstone is not ours to lift.
            Some(refusal @ (Refusal::NoSubject | Refusal::NoTarget)) => {
                self.ending = Outcome::Refused(refusal);
                Do(E::Clear)
            }
            Some(refusal) => self.undo(Outcome::Refused(refusal)),
        }
    }

    fn has_moved(&self, survey: &Survey) -> bool {
        survey.standing == Standing::Moved
            || if self.renaming {
                survey.target.folder == Folder::Profile && !survey.subject_is_profile()
            } else {
                survey.target.folder != Folder::Absent || survey.subject.folder == Folder::Absent
            }
    }

    fn obstacle(&self, survey: &Survey) -> Option<Refusal> {
        let exists = match survey.standing {
            _ if !self.renaming => survey.subject.folder != Folder::Absent,
            Standing::Begun => survey.subject_is_profile(),
            _ => survey.subject.is_live(),
        };
        [
            (survey.standing == Standing::Blocked, Refusal::Blocked),
            (!exists, Refusal::NoSubject),
            (self.renaming && !survey.target.is_vacant(), Refusal::Taken),
            (self.options.strict && survey.collisions, Refusal::Collision),
            (survey.strangers != Holders::None, Refusal::InUse),
        ]
        .into_iter()
        .find_map(|(applies, refusal)| applies.then_some(refusal))
    }

    fn undo(&mut self, ending: Outcome) -> Next {
        self.ending = ending;
        match ending {
            _ if !self.keep_tombstone => Do(E::LiftTombstone),
            _ if !self.resuming => Do(E::Announce),
            // The tombstone may be the earlier run's, and then only the journal explains it.
            Outcome::Failed(failure) => Finish(Outcome::Unfinished(failure)),
            _ => Finish(Outcome::Unfinished(Failure::Busy)),
        }
    }

    /// Goes on to `next` whatever the reply, noting a failure.
    fn press_on(&mut self, reply: Reply, next: RetireEffect) -> Next {
        if reply != Reply::Done {
            self.failure.get_or_insert(reply.failure());
        }
        Do(next)
    }

    fn after_sweep(&self) -> RetireEffect {
        // Hermes's rename back onto a tombstoned name would hide the profile, so none is left.
        if self.renaming { E::LiftTombstone } else { E::Announce }
    }

    fn conclude(&self) -> Next {
        match self.failure {
            Some(failure) => Finish(Outcome::Unfinished(failure)),
            None if self.settle.is_complete() => Do(E::Clear),
            None => Do(E::Remember),
        }
    }
}

impl Machine for Retire {
    type Effect = RetireEffect;
    type Reply = Reply;
    type Outcome = Outcome;

    fn step(&self) -> Next {
        self.next.clone()
    }

    fn resume(&mut self, reply: Reply) {
        use Reply::{Done, Held, Seen, Surveyed};
        let Do(effect) = self.next else { return };
        self.next = match (effect, reply) {
            (E::Lock, Done) => Do(E::Survey),
            (E::Survey, Surveyed(survey)) => self.admit(survey),
            (E::Lock | E::Survey, _) => Finish(Outcome::Failed(reply.failure())),

            (E::Record, Done) => Do(E::StopGateway),
            (E::StopGateway, Done) => Do(E::Tombstone),
            (E::Tombstone, Done) => Do(E::Release),
            // A multiplexer that did not agree shows up among the holders.
            (E::Release, _) => Do(E::FindHolders),
            (E::FindHolders, Held(Holders::None)) if self.shell_in_the_way => Do(E::SweepTarget),
            (E::FindHolders, Held(Holders::None)) | (E::SweepTarget, Done) => Do(E::Move),
            (E::FindHolders, Held(_)) => self.undo(Outcome::Refused(Refusal::InUse)),
            (E::Record | E::StopGateway | E::Tombstone | E::FindHolders | E::SweepTarget, _) => {
                self.undo(Outcome::Failed(reply.failure()))
            }

            (E::Move, Done) => Do(E::RecordMoved),
            (E::Move, _) => {
                self.ending = Outcome::Failed(reply.failure());
                Do(E::Resurvey)
            }
            (E::Resurvey, Surveyed(survey)) if self.has_moved(&survey) => {
                self.ending = Outcome::Done;
                Do(E::RecordMoved)
            }
            (E::Resurvey, Surveyed(_)) => self.undo(self.ending),

            (E::RecordMoved, Done) if self.renaming => Do(E::LiftTargetTombstone),
            (E::RecordMoved, Done) if self.name_reused => Do(E::Erase),
            (E::RecordMoved, Done) => Do(E::RemoveService),
            (E::LiftTargetTombstone, Done) => Do(E::NotePreviousName),
            (E::NotePreviousName, _) if self.name_reused => self.press_on(reply, E::Announce),
            (E::NotePreviousName, _) => self.press_on(reply, E::RemoveService),
            (E::RemoveService, _) => self.press_on(reply, E::Repoint),
            (E::Repoint, _) => self.press_on(reply, E::Settle(Settle::FIRST)),
            (E::Settle(step), _) => match self.settle.after(step, reply) {
                Some(step) => Do(E::Settle(step)),
                None if self.renaming => Do(E::LookBack),
                None => Do(E::Erase),
            },
            (E::Erase, _) => self.press_on(reply, E::LookBack),
            (E::LookBack, Seen(old)) => match old.folder {
                Folder::Absent => Do(self.after_sweep()),
                Folder::Shell => Do(E::SweepSubject),
                // Data is never swept; the tombstone stays, so that it is not taken for a profile.
                Folder::Stray | Folder::Profile => Do(E::Announce),
            },
            (E::LookBack, _) => self.press_on(Reply::Failed(reply.failure()), E::Announce),
            (E::SweepSubject, Done) => Do(self.after_sweep()),
            (E::SweepSubject | E::LiftTombstone, _) => self.press_on(reply, E::Announce),
            (E::Announce, _) => self.conclude(),
            (E::Remember, Done) => Finish(Outcome::RowsLeft),
            (E::Clear, Done) => Finish(self.ending),
            (E::Resurvey | E::RecordMoved | E::LiftTargetTombstone | E::Remember | E::Clear, _) => {
                Finish(Outcome::Unfinished(reply.failure()))
            }
        };
    }
}
