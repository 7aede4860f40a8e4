//! Which snapshots may go.

use alloc::vec::Vec;

use super::Lineage;

/// What to keep. A snapshot stays if either rule wants it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Retention {
    /// Keep this many of the newest.
    pub count: usize,
    /// Keep any that is younger than this many seconds.
    pub seconds: u64,
}

/// One of a profile's snapshots.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Candidate {
    /// Its age in seconds; 0 if the clock has since gone back.
    pub age: u64,
    /// Whether it is intact and sound.
    pub good: bool,
    /// Whether it has messages.
    pub has_rows: bool,
    /// Whether unfinished work needs it.
    pub needed: bool,
}

impl Retention {
    /// Whether either rule wants the snapshot of this age that has `newer` newer ones.
    pub(super) fn wants(self, newer: usize, age: u64) -> bool {
        newer < self.count || age < self.seconds
    }

    /// The positions of the snapshots that may go, given all of them, newest first.
    ///
    /// The last good one always stays. So does the last good one with messages, or a few snapshots
    /// of a store that had just been emptied would push out the only copy of its history.
    #[deprecated(note = "`prune::Prune` also spares the last copy from before a loss")]
    pub fn expendable(self, newest_first: &[Candidate]) -> Vec<usize> {
        let last_good = newest_first.iter().position(|one| one.good);
        let last_with_rows = newest_first.iter().position(|one| one.good && one.has_rows);
        let may_go = |(at, one): &(usize, &Candidate)| {
            !self.wants(*at, one.age)
                && !one.needed
                && ![last_good, last_with_rows].contains(&Some(*at))
        };
        newest_first.iter().enumerate().filter(may_go).map(|(at, _)| at).collect()
    }
}

/// Whether a snapshot has messages that the store lost without anyone choosing so.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Shortfall {
    /// It has none.
    Nothing,
    /// The store was rolled back, and lacks this many.
    Lost(u64),
    /// One of the two cannot be read. That is reason to keep the snapshot, and none to cry loss.
    Unknown,
}

/// A restore that was made after a snapshot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LaterRestore {
    /// The store that it replaced, against the snapshot.
    pub before: Lineage,
    /// The store that it installed, against the one that it replaced.
    pub change: Lineage,
}

impl LaterRestore {
    /// Whether it was this restore that took the store back past the snapshot.
    fn chose_the_rollback(self) -> bool {
        let after = Lineage { snapshot_sequence: self.before.snapshot_sequence, ..self.change };
        !self.before.is_rolled_back() && after.is_rolled_back()
    }
}

impl Shortfall {
    /// Of a snapshot past which the store was once seen to be rolled back. Later chats can hide
    /// every sign of that, so only having its messages again ends it.
    pub fn of_remembered(lacking: Option<u64>) -> Self {
        match lacking {
            Some(0) => Self::Nothing,
            Some(count) => Self::Lost(count),
            None => Self::Unknown,
        }
    }

    /// `lacking` counts the snapshot's messages that the store lacks, and `lineage` sets the store
    /// against it. `None` stands for what could not be read.
    pub fn of(
        lacking: Option<u64>,
        lineage: impl FnOnce() -> Option<Lineage>,
        mut restores: impl Iterator<Item = LaterRestore>,
    ) -> Self {
        if lacking == Some(0) || restores.any(LaterRestore::chose_the_rollback) {
            return Self::Nothing;
        }
        match (lacking, lineage().map(Lineage::is_rolled_back)) {
            (Some(_), Some(false)) => Self::Nothing,
            (Some(count), Some(true)) => Self::Lost(count),
            _ => Self::Unknown,
        }
    }
}

#[doc(hidden)]
pub use Shortfall as Stake;
