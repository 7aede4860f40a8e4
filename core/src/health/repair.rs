//! The repair ladder: try what harms least, and stop at the first rung that verifies.
//!
//! The store is examined, and its verdict names the rungs that could help. A rung that is safe in
//! place is applied, and the store examined again. Any other is staged on a copy, which is examined
//! and only then installed. A rung that fails leads to the next.

use serde::Serialize;

use super::{Damage, Emptiness, Obstacle, Verdict};
use crate::{Failure, Machine, Step};

/// A way of repairing, least harmful first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Rung {
    /// Let SQLite roll back a dead writer's transaction.
    Recover,
    /// Rebuild the damaged search indexes, in place.
    RebuildSearch,
    /// Rebuild the ordinary indexes, on a copy.
    RebuildIndexes,
    /// Mend the schema or the header, on a copy.
    Mend,
    /// Copy every row that still exists into a new file.
    Salvage,
    /// Set aside a file that holds nothing.
    Quarantine,
}

/// What a deep check says.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Diagnosis {
    /// The verdict.
    pub verdict: Verdict,
    /// Whether a search index needs rebuilding and its pages are sound enough to do so in place.
    pub search_rebuildable: bool,
    /// Whether its name is a database's. If not, a file with no rows may have been named by mistake.
    pub named_as_store: bool,
}

impl Diagnosis {
    /// Whether the search indexes may be rebuilt in place: nothing else is wrong.
    pub fn allows_reindex(self) -> bool {
        matches!(self.verdict, Verdict::Ok | Verdict::Corrupt(Damage::Text))
            || self.next_rung(None) == Some(Rung::RebuildSearch)
    }

    /// The lowest rung above `after` that could help.
    pub fn next_rung(self, after: Option<Rung>) -> Option<Rung> {
        use Rung::*;
        let ladder: &[Rung] = match (self.verdict, self.search_rebuildable) {
            (Verdict::Busy(Obstacle::NeedsRecovery), _) => &[Recover],
            (Verdict::Empty(Emptiness::Abandoned), _) if self.named_as_store => &[Quarantine],
            (Verdict::Corrupt(Damage::Text), true) => &[RebuildSearch],
            (Verdict::Corrupt(Damage::SearchIndex), true) => &[RebuildSearch, Salvage],
            (Verdict::Corrupt(Damage::Index), _) => &[RebuildIndexes, Salvage],
            (Verdict::Corrupt(Damage::Schema | Damage::Header), _) => &[Mend, Salvage],
            (Verdict::Corrupt(Damage::SearchIndex | Damage::Tables), _) => &[Salvage],
            _ => &[],
        };
        ladder.iter().copied().find(|rung| Some(*rung) > after)
    }
}

/// Whether a repair may install a store from which rows are missing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Tolerance {
    /// Only what is certain to lose nothing.
    Lossless,
    /// Whatever keeps the most.
    BestEffort,
}

/// What the machine asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Effect {
    /// Check the store deeply.
    Examine,
    /// Apply a rung to the store itself: recovery, a search rebuild or a quarantine.
    Apply(Rung),
    /// Apply a rung to a new copy, and leave the store alone.
    Stage(Rung),
    /// Check the copy deeply.
    ExamineStaged,
    /// Run [`Replace`](super::replace::Replace) with the copy.
    Install,
}

/// What the world answers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reply {
    /// To either examination.
    Examined(Diagnosis),
    /// The effect happened, and no row is gone.
    Done,
    /// To [`Effect::Stage`]: there is a copy, and rows are or may be missing from it.
    Lossy,
    /// To [`Effect::Stage`]: the file holds no row at all.
    NothingLeft,
    /// The damage defeated this rung.
    Defeated,
    /// Something other than the damage did: a lock, a full disk.
    Failed(Failure),
}

/// How it ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Outcome {
    /// Nothing needed doing.
    Sound,
    /// This rung cured it.
    Repaired(Rung),
    /// A salvaged store is in place, and rows are or may be gone.
    RepairedWithLoss,
    /// It held nothing, and was set aside.
    Quarantined,
    /// Only a repair that loses rows would work, and that was not allowed.
    WouldLose,
    /// No rung cures it.
    Incurable,
    /// It could not be examined.
    Busy,
    /// An effect failed.
    Failed(Failure),
}

/// The machine.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Repair {
    tolerance: Tolerance,
    /// Whether a damaged file with no row left in it is set aside.
    quarantines: bool,
    diagnosis: Option<Diagnosis>,
    rung: Option<Rung>,
    lossy: bool,
    next: Step<Effect, Outcome>,
}

impl Repair {
    /// Starts with an examination.
    pub fn new(tolerance: Tolerance) -> Self {
        Self {
            tolerance,
            quarantines: true,
            diagnosis: None,
            rung: None,
            lossy: false,
            next: Step::Do(Effect::Examine),
        }
    }

    /// A lossless repair for a caller that has a snapshot to go back to, and so wants a damaged
    /// file with no row in it left where it is.
    pub fn before_restoring() -> Self {
        Self { quarantines: false, ..Self::new(Tolerance::Lossless) }
    }

    fn climb(&mut self) -> Step<Effect, Outcome> {
        let Some(diagnosis) = self.diagnosis else { return Step::Finish(Outcome::Incurable) };
        let Some(rung) = diagnosis.next_rung(self.rung) else {
            return Step::Finish(match diagnosis.verdict {
                Verdict::Busy(_) => Outcome::Busy,
                Verdict::Corrupt(_) | Verdict::Empty(Emptiness::Abandoned) => Outcome::Incurable,
                Verdict::Ok | Verdict::Empty(_) => {
                    self.rung.map_or(Outcome::Sound, Outcome::Repaired)
                }
            });
        };
        self.rung = Some(rung);
        Step::Do(match rung {
            Rung::Recover | Rung::RebuildSearch | Rung::Quarantine => Effect::Apply(rung),
            Rung::RebuildIndexes | Rung::Mend | Rung::Salvage => Effect::Stage(rung),
        })
    }
}

impl Machine for Repair {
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
            (Examine, Reply::Examined(diagnosis)) => {
                self.diagnosis = Some(diagnosis);
                self.climb()
            }
            (Apply(Rung::Quarantine), Reply::Done) => Finish(Outcome::Quarantined),
            (Apply(_), Reply::Done) => Do(Examine),
            (Apply(_) | Stage(_), Reply::Defeated) => self.climb(),

            (Stage(_), Reply::Lossy) if self.tolerance == Tolerance::Lossless => {
                Finish(Outcome::WouldLose)
            }
            (Stage(_), Reply::Done | Reply::Lossy) => {
                self.lossy = reply == Reply::Lossy;
                Do(ExamineStaged)
            }
            (Stage(_), Reply::NothingLeft) if !self.quarantines => Finish(Outcome::WouldLose),
            (Stage(_), Reply::NothingLeft)
                if !self.diagnosis.is_some_and(|it| it.named_as_store) =>
            {
                Finish(Outcome::Incurable)
            }
            (Stage(_), Reply::NothingLeft) => {
                self.rung = Some(Rung::Quarantine);
                Do(Apply(Rung::Quarantine))
            }
            (ExamineStaged, Reply::Examined(copy)) => match copy.verdict {
                // Text that is not UTF-8 is carried as it is; no rung changes what a row says.
                Verdict::Ok | Verdict::Corrupt(Damage::Text) => Do(Install),
                Verdict::Busy(_) => Finish(Outcome::Busy),
                Verdict::Corrupt(_) | Verdict::Empty(_) => self.climb(),
            },
            (Install, Reply::Done) if self.lossy => Finish(Outcome::RepairedWithLoss),
            (Install, Reply::Done) => Finish(self.rung.map_or(Outcome::Sound, Outcome::Repaired)),

            (_, Reply::Failed(failure)) => Finish(Outcome::Failed(failure)),
            _ => Finish(Outcome::Failed(Failure::Error)),
        };
    }
}
