//! A restore that a person asked for: show the loss, keep the present, then go back.
//!
//! It verifies the snapshot and examines the store, previews the change, and asks if anything would
//! be lost. It snapshots the present, stages every file and records its intent. Then it installs the
//! store and the other files, clears the record, and checks the result. After a crash it first
//! reviews how far the store had come.

use super::SnapshotFacts;
use crate::health::Verdict;
use crate::{Failure, Machine, Step};

/// What the machine asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Effect {
    /// Hash and check the snapshot.
    VerifySnapshot,
    /// Let SQLite recover from any crash, note the store's bytes, and check it.
    Examine,
    /// Work out what would be lost.
    Preview,
    /// Ask whether to lose it.
    Ask,
    /// Snapshot the present state, so that the restore can be undone.
    KeepPresent,
    /// Copy the snapshot's files next to where they will go, so that installing needs no space.
    Stage,
    /// Journal the intent.
    Record,
    /// After a crash: find out how far the store's installation came.
    Review,
    /// Run [`Replace`](crate::health::replace::Replace) with the staged store.
    InstallStore {
        /// Whether the snapshot that undoes the restore is a sound copy of the store.
        already_kept: bool,
    },
    /// Run [`InstallFiles`](super::files::InstallFiles) with the other staged files.
    InstallFiles,
    /// Remove what is staged, and clear the journal.
    Clear,
    /// Check the restored store.
    Confirm,
}

/// How far an interrupted restore had come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Advance {
    /// The store is, byte for byte, the one whose loss was agreed to.
    NotStarted,
    /// The store has the snapshot's history.
    StoreInstalled,
    /// The store is the old one, and has been written to since.
    Overtaken,
}

impl Advance {
    /// Judges a store whose bytes have changed, by how many messages it lacks of the snapshot's and
    /// of the old store's, and how many the restore was to lose. `None`: that cannot be counted.
    pub fn of_changed_store(
        lacks_of_snapshot: Option<u64>,
        lacks_of_old: Option<u64>,
        to_lose: Option<u64>,
    ) -> Self {
        // A store that can be read is not the old one, if that cannot be.
        let has_lost_them = to_lose.is_none_or(|count| lacks_of_old.unwrap_or(0) >= count);
        if lacks_of_snapshot == Some(0) && has_lost_them {
            Self::StoreInstalled
        } else {
            Self::Overtaken
        }
    }
}

/// What the world answers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reply {
    /// The effect happened; to [`Effect::Ask`], yes; to [`Effect::Preview`], nothing would be lost.
    Done,
    /// It did not happen, and changed nothing; to [`Effect::Ask`], no.
    Failed(Failure),
    /// To [`Effect::InstallStore`]: it failed part of the way.
    Unfinished(Failure),
    /// To [`Effect::VerifySnapshot`].
    Verified(SnapshotFacts),
    /// To [`Effect::Examine`], [`Effect::KeepPresent`] and [`Effect::Confirm`].
    Examined(Verdict),
    /// To [`Effect::Preview`]: something would be lost, or there is no telling.
    WouldLose,
    /// To [`Effect::Review`].
    Reviewed(Advance),
}

/// How it ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Outcome {
    /// The snapshot is in place.
    Restored {
        /// Whether a check of the restored store passed.
        verified: bool,
    },
    /// The snapshot is damaged or has been altered. Nothing changed.
    BadSnapshot,
    /// The store could not be read. Nothing changed.
    Busy,
    /// An interrupted restore was dropped, since it can no longer be done as it was agreed.
    Abandoned,
    /// An effect failed, or the answer was no. Nothing changed.
    Failed(Failure),
    /// An effect failed part of the way. The journal has what is needed to finish.
    Unfinished(Failure),
}

/// The machine.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Restore {
    already_kept: bool,
    resumed: bool,
    /// How it will end once [`Effect::Clear`] is done, if it is being called off.
    called_off: Option<Outcome>,
    next: Step<Effect, Outcome>,
}

impl Default for Restore {
    fn default() -> Self {
        Self {
            already_kept: false,
            resumed: false,
            called_off: None,
            next: Step::Do(Effect::VerifySnapshot),
        }
    }
}

impl Restore {
    /// Finishes a restore whose [`Effect::Record`] was never cleared.
    pub fn resume_from_journal() -> Self {
        Self { resumed: true, next: Step::Do(Effect::Review), ..Self::default() }
    }

    fn call_off(&mut self, outcome: Outcome) -> Step<Effect, Outcome> {
        self.called_off = Some(outcome);
        Step::Do(Effect::Clear)
    }
}

impl Machine for Restore {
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
        let failure = match reply {
            Reply::Failed(failure) | Reply::Unfinished(failure) => failure,
            _ => Failure::Error,
        };
        self.next = match (effect, reply) {
            (VerifySnapshot, Reply::Verified(snapshot)) if snapshot.is_restorable() => Do(Examine),
            (VerifySnapshot, Reply::Verified(_)) => Finish(Outcome::BadSnapshot),
            (Examine, Reply::Examined(Verdict::Busy(_))) => Finish(Outcome::Busy),
            (Examine, Reply::Examined(_)) => Do(Preview),
            (Preview, Reply::WouldLose) => Do(Ask),
            (Preview | Ask, Reply::Done) => Do(KeepPresent),
            (KeepPresent, Reply::Examined(verdict)) => {
                self.already_kept = verdict.rows_are_sound();
                Do(Stage)
            }
            (VerifySnapshot | Examine | Preview | Ask | KeepPresent, _) => {
                Finish(Outcome::Failed(failure))
            }

            (Stage, Reply::Done) => Do(Record),
            (Record, Reply::Done) | (Review, Reply::Reviewed(Advance::NotStarted)) => {
                Do(InstallStore { already_kept: self.already_kept })
            }
            (InstallStore { .. }, Reply::Done)
            | (Review, Reply::Reviewed(Advance::StoreInstalled)) => Do(InstallFiles),
            (Review, Reply::Reviewed(Advance::Overtaken)) => self.call_off(Outcome::Abandoned),
            // Whoever found the record has other work to do, and must not fail for this.
            (InstallStore { .. }, Reply::Failed(_)) if self.resumed => {
                self.call_off(Outcome::Abandoned)
            }
            (Stage | Record, _) | (InstallStore { .. }, Reply::Failed(_)) => {
                self.call_off(Outcome::Failed(failure))
            }
            (InstallFiles, Reply::Done) => Do(Clear),
            (Review | InstallStore { .. } | InstallFiles, _) => {
                Finish(Outcome::Unfinished(failure))
            }

            (Clear, Reply::Done) => self.called_off.map_or(Do(Confirm), Finish),
            // A record that stays would be acted on later, so it must not be reported as nothing.
            (Clear, _) if self.called_off.is_some() => Finish(Outcome::Unfinished(failure)),
            (Clear, _) => Do(Confirm),
            (Confirm, Reply::Examined(verdict)) => {
                Finish(Outcome::Restored { verified: verdict.is_fit() })
            }
            (Confirm, _) => Finish(Outcome::Restored { verified: false }),
        };
    }
}
