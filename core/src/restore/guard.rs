//! The second half of the update guard, for one profile: look, and put right what the update broke.
//!
//! A busy store is waited for, and a sound one is compared with the snapshot in case an older one
//! was put in its place. Any damage first gets a repair that may lose nothing, since that keeps
//! every edit since the snapshot. Only if rows are still damaged or gone does the guard go back to
//! its snapshot, and it then owes whatever was newer.

use serde::Serialize;

use super::{Decision, Lineage, ProofOfLoss, SnapshotFacts, Ticket, Warrant, decide};
use crate::health::{Obstacle, Verdict};
use crate::{Failure, Machine, Step};

/// What the machine asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Effect {
    /// Check the store.
    Examine,
    /// Pause, unless the time for waiting is used up.
    Wait,
    /// Run [`Repair::before_restoring`](crate::health::repair::Repair::before_restoring).
    Repair,
    /// Compare the store's message ids with the snapshot's.
    CompareHistory,
    /// Hash and check the snapshot again.
    VerifySnapshot,
    /// Merge the snapshot's history into the store.
    Merge,
    /// Run [`GoBack`](super::go_back::GoBack).
    Restore(Warrant),
    /// Run [`AddNewer`](super::newer::AddNewer).
    AddNewer,
    /// Check the restored store.
    Confirm,
}

/// What the world answers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reply {
    /// The effect happened.
    Done,
    /// It did not; to [`Effect::Wait`], the time is up.
    Failed(Failure),
    /// To [`Effect::Examine`] and [`Effect::Confirm`].
    Examined(Verdict),
    /// To [`Effect::CompareHistory`].
    Compared(Lineage),
    /// To the same, if the snapshot is gone or broken: the last id that the store has given out.
    Uncompared(i64),
    /// To [`Effect::VerifySnapshot`].
    Verified(SnapshotFacts),
    /// To the same: the snapshot is gone, or was never taken.
    NoSnapshot,
}

/// What happened to the disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Outcome {
    /// The store is fine, and was not touched.
    Untouched,
    /// The store could not be examined, and was not touched.
    Busy,
    /// The store was repaired, and no row was lost.
    Repaired,
    /// The snapshot is in place, and a check of it passed.
    Restored,
    /// The snapshot is in place, and the check after that did not pass or could not run.
    RestoredUnverified,
    /// The store had been rolled back, and has its history again.
    Merged,
    /// The store was rolled back, and the merge has yet to be done.
    MergePending,
    /// The store is damaged or gone, and the restore has yet to be done.
    RestorePending,
    /// The store is damaged, and repairing it did not work.
    Unrepaired,
    /// History is damaged or gone, and this run has no good snapshot. No other is used.
    NoGoodSnapshot,
    /// The snapshot is in place, and what was newer has yet to be added from the replaced store.
    NewerPending,
    /// The profile's folder is gone, and this run's snapshot with it. Nothing made it again.
    ProfileGone,
}

impl Outcome {
    /// Whether the run is over for this profile, so that its snapshot need not be held for it.
    pub fn is_settled(self) -> bool {
        matches!(self, Self::Untouched | Self::Repaired | Self::Restored | Self::Merged)
    }

    /// Whether running the guard again could do any more for this profile.
    pub fn is_worth_retrying(self) -> bool {
        !self.is_settled() && !matches!(self, Self::NoGoodSnapshot | Self::ProfileGone)
    }

    /// The same for a file other than the store. `found` is its verdict if it is a database.
    ///
    /// A database that is only locked is not worth it, since a plugin may keep it so for as long as it
    /// runs. One that `is_displaced` is: its holder writes to a file that was deleted.
    pub fn is_worth_retrying_file(self, found: Option<Verdict>, is_displaced: bool) -> bool {
        let is_locked = matches!(found, Some(Verdict::Busy(Obstacle::Locked | Obstacle::InUse)));
        self == Self::RestorePending || (self == Self::Busy && (is_displaced || !is_locked))
    }
}

/// The machine.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Guard {
    ticket: Ticket,
    /// Whether a repair has run to its end.
    repaired: bool,
    /// Whether one has begun. It may have cured the store before something else stopped it.
    touched: bool,
    /// Whether an earlier run left a debt.
    owes: bool,
    /// From the last look that could read the store.
    loss: Option<ProofOfLoss>,
    next: Step<Effect, Outcome>,
}

impl Guard {
    /// Starts once the update has ended.
    pub fn new(ticket: Ticket) -> Self {
        Self {
            ticket,
            repaired: false,
            touched: false,
            owes: false,
            loss: None,
            next: Step::Do(Effect::Examine),
        }
    }

    /// Starts where an earlier run may have gone back to the snapshot, and still owes what was newer.
    pub fn owing(ticket: Ticket) -> Self {
        Self { owes: true, ..Self::new(ticket) }
    }

    fn act_on(&mut self, verdict: Verdict) -> Step<Effect, Outcome> {
        let decision = decide(verdict, self.ticket.had_rows);
        match decision {
            Decision::Restore(proof) => self.loss = Some(proof),
            Decision::Wait => {}
            _ => self.loss = None,
        }
        Step::Do(match decision {
            Decision::Leave => return self.end(self.as_it_is()),
            Decision::CompareHistory => Effect::CompareHistory,
            Decision::Wait => Effect::Wait,
            // Going back to the snapshot would cost rows, which derived damage must never do.
            Decision::Repair if self.repaired => return Step::Finish(Outcome::Unrepaired),
            Decision::Repair => {
                self.touched = true;
                Effect::Repair
            }
            Decision::Restore(_) if !self.repaired && matches!(verdict, Verdict::Corrupt(_)) => {
                self.touched = true;
                Effect::Repair
            }
            Decision::Restore(_) => Effect::VerifySnapshot,
        })
    }

    fn rely_on(&self, snapshot: SnapshotFacts) -> Option<Effect> {
        match self.loss {
            Some(proof) => Warrant::issue(proof, self.ticket, snapshot).map(Effect::Restore),
            None => snapshot.honours(self.ticket).then_some(Effect::Merge),
        }
    }

    fn as_it_is(&self) -> Outcome {
        if self.touched { Outcome::Repaired } else { Outcome::Untouched }
    }

    /// A store that looks sound may be the snapshot, which a killed run put there.
    fn end(&self, outcome: Outcome) -> Step<Effect, Outcome> {
        if self.owes { Step::Do(Effect::AddNewer) } else { Step::Finish(outcome) }
    }
}

impl Machine for Guard {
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
            (Examine, Reply::Examined(verdict)) => self.act_on(verdict),
            (Wait, Reply::Done) => Do(Examine),
            (Examine | Wait, _) if self.loss.is_some() => Finish(Outcome::RestorePending),
            (Examine | Wait, _) => Finish(Outcome::Busy),

            (Repair, Reply::Done) => {
                self.repaired = true;
                Do(Examine)
            }
            (Repair, Reply::Failed(Failure::Busy)) => Do(Wait),
            (Repair, _) if self.loss.is_some() => Finish(Outcome::RestorePending),
            (Repair, _) => Finish(Outcome::Unrepaired),

            (CompareHistory, Reply::Compared(lineage)) if lineage.is_rolled_back() => {
                Do(VerifySnapshot)
            }
            (CompareHistory, Reply::Uncompared(last)) if last < self.ticket.sequence => {
                Do(VerifySnapshot)
            }
            (CompareHistory, Reply::Compared(_) | Reply::Uncompared(_)) => {
                self.end(self.as_it_is())
            }
            (CompareHistory, _) => Do(Wait),

            (VerifySnapshot, Reply::Verified(snapshot)) => {
                self.rely_on(snapshot).map_or(Finish(Outcome::NoGoodSnapshot), Do)
            }
            (VerifySnapshot, Reply::NoSnapshot) => Finish(Outcome::NoGoodSnapshot),
            (VerifySnapshot, _) if self.loss.is_some() => Finish(Outcome::RestorePending),

            (Merge, Reply::Done) => self.end(Outcome::Merged),
            (VerifySnapshot | Merge, _) => Finish(Outcome::MergePending),

            (Restore(_), Reply::Done) => Do(AddNewer),
            (Restore(_), _) => Finish(Outcome::RestorePending),
            (AddNewer, Reply::Done) => Do(Confirm),
            (AddNewer, _) => Finish(Outcome::NewerPending),
            (Confirm, Reply::Examined(verdict)) if verdict.rows_are_sound() => {
                Finish(Outcome::Restored)
            }
            (Confirm, _) => Finish(Outcome::RestoredUnverified),
        };
    }
}
