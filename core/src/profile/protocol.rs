//! What the profile machines are told, and how they end.
//!
//! Each of them asks first for the lock, unless it is a dry run, and then for a [`Survey`]. From that
//! it refuses or plans. Every later effect is answered by one [`Reply`], and the end is an [`Outcome`]
//! that says whether anything is left in the journal.

use super::{Folder, Intent, Sighting, Standing};
use crate::{Failure, Holders};

/// How to run an operation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Options {
    /// Look and decide, but take no lock and change nothing.
    pub dry_run: bool,
    /// Refuse a rename whose rows would collide, instead of warning.
    pub strict: bool,
}

/// Everything that decides whether an operation may start.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Survey {
    /// The [subject](Intent::subject).
    pub subject: Sighting,
    /// The [target](Intent::target). For a delete, the place where the folder is put aside.
    pub target: Sighting,
    /// What the journal says.
    pub standing: Standing,
    /// Who holds the subject's store, leaving out gateways that can be stopped or asked to let go.
    pub strangers: Holders,
    /// Whether some row's new key is already taken.
    pub collisions: bool,
    /// How many homes may refer to the subject. The root is number 0.
    pub homes: usize,
}

/// Whether a process keeps a home's routes in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Gateway {
    /// None runs.
    Stopped,
    /// One runs, and has a control socket.
    Listening,
    /// One runs, and cannot be asked anything.
    Deaf,
}

/// The answer to an effect of a profile machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reply {
    /// It was done, durably.
    Done,
    /// It was not done, or not wholly.
    Failed(Failure),
    /// Answers a survey.
    Surveyed(Survey),
    /// Answers a look at one name.
    Seen(Sighting),
    /// Answers a look for holders.
    Held(Holders),
    /// Answers a look for a gateway.
    Found(Gateway),
    /// Answers a check of the routes: whether any still carries the old name.
    RoutesLeft(bool),
}

/// How an operation ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Outcome {
    /// A dry run found nothing in the way.
    Planned,
    /// All is done, and the journal is clear.
    Done,
    /// Folders and files are done, but some rows still carry the name. The journal remembers.
    RowsLeft,
    /// It may not be done. Every profile is as it was.
    Refused(Refusal),
    /// It could not be done. Every profile is as it was.
    Failed(Failure),
    /// It stopped part of the way. The journal remembers, and running it again goes on.
    Unfinished(Failure),
}

/// Why an operation may not be done.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Refusal {
    /// The default profile is the root itself.
    Default,
    /// The new name is reserved.
    Reserved,
    /// The two names are the same.
    SameName,
    /// The subject is not a profile.
    NoSubject,
    /// The target is not a live profile.
    NoTarget,
    /// The new name has a folder with data.
    Taken,
    /// The rows belong to a profile that exists.
    StillLive,
    /// An unfinished operation has one of the names.
    Blocked,
    /// Rows would collide, and the run is strict.
    Collision,
    /// A process holds the profile's store, or may.
    InUse,
}

impl Reply {
    /// The failure that this reply stands for when it is not the one hoped for.
    pub(super) fn failure(self) -> Failure {
        match self {
            Self::Failed(failure) => failure,
            _ => Failure::Error,
        }
    }
}

impl Survey {
    pub(super) fn is_resuming(&self) -> bool {
        matches!(self.standing, Standing::Begun | Standing::Moved)
    }

    pub(super) fn subject_is_profile(&self) -> bool {
        self.subject.folder == Folder::Profile
    }
}

impl Refusal {
    /// What can be refused from the names alone.
    pub(super) fn of_names(intent: &Intent) -> Option<Self> {
        match intent {
            Intent::Create { name } => (!name.is_available()).then_some(Self::Reserved),
            _ if intent.subject().is_default() => Some(Self::Default),
            _ if intent.target() == Some(intent.subject()) => Some(Self::SameName),
            Intent::Rename { new, .. } if !new.is_available() => Some(Self::Reserved),
            Intent::Migrate { new, .. } if new.is_default() => Some(Self::Default),
            _ => None,
        }
    }
}
