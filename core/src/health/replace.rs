//! The one way of replacing a store: check the new, keep the old, install.
//!
//! Quarantine, repair and restore all end here. Pages are written into the same file whenever
//! SQLite can open it, which is safe beside a process that holds it. Files are moved only when it
//! cannot, and only if nobody holds them.

use serde::{Deserialize, Serialize};

use super::{Emptiness, Verdict};
use crate::{Failure, Holders, Machine, Step};

/// What takes the store's place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Successor {
    /// A database that was staged beside it.
    Staged,
    /// Nothing: this is a quarantine.
    Nothing,
}

/// What the machine asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Effect {
    /// Check the staged database.
    CheckStaged,
    /// Take the lock under which stores are created and, if SQLite can install into the store, its
    /// write lock. Both are held to the end.
    Seize,
    /// Compare the store with the bytes that the decision to replace it was about.
    Compare,
    /// Copy the store and its sidecars aside, whole or not at all.
    Keep,
    /// Write the staged pages into the store, in one transaction.
    InstallInPlace,
    /// Journal that files are about to move.
    Record,
    /// Remove the sidecars, lest they be replayed over the successor.
    RemoveSidecars,
    /// Rename the staged database over the store.
    MoveIn,
    /// Remove the store.
    RemoveStore,
    /// Clear the journal.
    Clear,
}

/// How the store compares with the bytes that the decision was about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Likeness {
    /// Every byte is the same.
    Same,
    /// The same, but that sidecars have gone.
    LessSidecars,
    /// Someone has written to it.
    Changed,
}

/// What the world answers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reply {
    /// The effect happened.
    Done,
    /// It did not.
    Failed(Failure),
    /// To [`Effect::CheckStaged`].
    Checked(Verdict),
    /// To [`Effect::Seize`]: we have the write lock.
    Locked,
    /// To [`Effect::Seize`]: pages cannot be installed there, and these have it open.
    Unopenable(Holders),
    /// To [`Effect::Compare`].
    Compared(Likeness),
}

/// How it ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Outcome {
    /// The successor is in place, and the old store is kept.
    Replaced,
    /// The staged database is not sound. The store is untouched.
    Unsound,
    /// Files would have to move under a holder. The store is untouched.
    Held,
    /// The store is no longer what the decision was about, and is untouched.
    Changed,
    /// An effect failed. The store is untouched.
    Failed(Failure),
    /// An effect failed while files were moving. The journal has what is needed to finish.
    Unfinished(Failure),
}

/// The machine.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Replace {
    successor: Successor,
    already_kept: bool,
    resumed: bool,
    in_place: bool,
    next: Step<Effect, Outcome>,
}

impl Replace {
    /// Replaces a store. `already_kept` says that a sound snapshot holds these very bytes.
    pub fn new(successor: Successor, already_kept: bool) -> Self {
        let first =
            if successor == Successor::Staged { Effect::CheckStaged } else { Effect::Seize };
        Self { successor, already_kept, resumed: false, in_place: false, next: Step::Do(first) }
    }

    /// Finishes a replacement whose [`Effect::Record`] was never cleared.
    pub fn resume_from_journal(successor: Successor) -> Self {
        Self { resumed: true, next: Step::Do(Effect::Seize), ..Self::new(successor, true) }
    }

    fn once_kept(&self) -> Step<Effect, Outcome> {
        Step::Do(if self.in_place { Effect::InstallInPlace } else { Effect::Record })
    }
}

impl Machine for Replace {
    type Effect = Effect;
    type Reply = Reply;
    type Outcome = Outcome;

    fn step(&self) -> Step<Effect, Outcome> {
        self.next.clone()
    }

    fn resume(&mut self, reply: Reply) {
        use Effect::*;
        use Step::{Do, Finish};

        let Do(effect) = self.next else { return };
        self.next = match (effect, reply) {
            (CheckStaged, Reply::Checked(Verdict::Busy(_))) => {
                Finish(Outcome::Failed(Failure::Busy))
            }
            (CheckStaged, Reply::Checked(verdict)) if verdict.rows_are_sound() => Do(Seize),
            (CheckStaged, Reply::Checked(Verdict::Empty(Emptiness::NoSchema))) => Do(Seize),
            (CheckStaged, Reply::Checked(_)) => Finish(Outcome::Unsound),

            (Seize, Reply::Locked) if self.successor == Successor::Staged && !self.resumed => {
                self.in_place = true;
                Do(Compare)
            }
            // What was to be moved away is now a working store: the move happened, or was overtaken.
            (Seize, Reply::Locked) => Finish(Outcome::Changed),
            (Seize, Reply::Unopenable(Holders::None)) => Do(Compare),
            (Seize, Reply::Unopenable(_)) => Finish(Outcome::Held),

            (Compare, Reply::Compared(Likeness::Same)) if !self.already_kept => Do(Keep),
            (Compare, Reply::Compared(Likeness::Same)) | (Keep, Reply::Done) => self.once_kept(),
            (Compare, Reply::Compared(Likeness::LessSidecars)) if self.resumed => self.once_kept(),
            (Compare, Reply::Compared(_)) => Finish(Outcome::Changed),

            (Record, Reply::Done) => Do(RemoveSidecars),
            (RemoveSidecars, Reply::Done) if self.successor == Successor::Staged => Do(MoveIn),
            (RemoveSidecars, Reply::Done) => Do(RemoveStore),
            (MoveIn | RemoveStore, Reply::Done) => Do(Clear),
            // A record that outlives its work is harmless, and the next run clears it.
            (InstallInPlace, Reply::Done) | (Clear, _) => Finish(Outcome::Replaced),

            (_, reply) => {
                let failure =
                    if let Reply::Failed(failure) = reply { failure } else { Failure::Error };
                let moving = matches!(effect, Record | RemoveSidecars | MoveIn | RemoveStore);
                Finish(if moving { Outcome::Unfinished(failure) } else { Outcome::Failed(failure) })
            }
        };
    }
}

impl Outcome {
    /// Whether a resumed replacement has nothing left to do, so that its record may be cleared.
    pub fn settles_journal(self) -> bool {
        matches!(self, Self::Replaced | Self::Changed)
    }
}
