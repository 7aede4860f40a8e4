//! What to do with a store after an update, and the proofs that a restore needs.

use serde::{Deserialize, Serialize};

use crate::health::{Damage, Emptiness, Obstacle, Verdict};

/// Tells one profile's part in one guarded run from every other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RunId(pub u64);

/// What a guard knew of one profile before the update.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Ticket {
    /// What its snapshot is stamped with.
    pub run: RunId,
    /// Whether the store had history then, or could not be read to tell.
    pub had_rows: bool,
    /// The last message id that the store had given out.
    #[serde(default)]
    pub sequence: i64,
}

impl Ticket {
    /// Whether a damaged store that says `sequence` may hold messages that the snapshot lacks.
    #[deprecated(note = "rows may have been edited with no new message; see `newer::AddNewer`")]
    pub fn may_lack_messages_of(self, sequence: Option<i64>) -> bool {
        sequence.is_none_or(|last| last != 0 && last != self.sequence)
    }
}

/// What a fresh look at a snapshot found.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SnapshotFacts {
    /// Its stamp, if a guard took it.
    pub run: Option<RunId>,
    /// Whether its files are the ones that were written.
    pub intact: bool,
    /// The verdict on its store.
    pub verdict: Verdict,
}

impl SnapshotFacts {
    /// Whether its history can be relied on.
    pub fn is_good(self) -> bool {
        self.intact && self.verdict.rows_are_sound()
    }

    /// Whether it can be restored: it is good, or its profile had no history yet.
    pub fn is_restorable(self) -> bool {
        self.intact && self.verdict.is_fit()
    }

    /// Whether it is good, and the very snapshot that `ticket` was issued with.
    pub fn honours(self, ticket: Ticket) -> bool {
        self.is_good() && self.run == Some(ticket.run)
    }
}

/// Evidence that rows are damaged or gone. Only [`decide`] makes one, and never of a busy store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ProofOfLoss(());

/// The right to restore without asking anyone.
///
/// ```compile_fail
/// let forged = statekeep_core::restore::Warrant(());
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Warrant(());

impl Warrant {
    /// Granted only with proof of loss, and only for this run's own snapshot, still good.
    pub fn issue(_: ProofOfLoss, ticket: Ticket, snapshot: SnapshotFacts) -> Option<Self> {
        snapshot.honours(ticket).then_some(Self(()))
    }
}

/// What a verdict calls for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Decision {
    /// There is no history, and there was none.
    Leave,
    /// The rows are sound; see whether they are the right ones.
    CompareHistory,
    /// Look again later.
    Wait,
    /// Repair it, in ways that lose nothing.
    Repair,
    /// Restore it, if no repair keeps every row and a [`Warrant`] can be had.
    Restore(ProofOfLoss),
}

/// Decides from the verdict after an update, and whether there was history before it.
pub fn decide(verdict: Verdict, had_rows: bool) -> Decision {
    match verdict {
        Verdict::Ok | Verdict::Corrupt(Damage::Text) if had_rows => Decision::CompareHistory,
        Verdict::Busy(Obstacle::NeedsRecovery) => Decision::Repair,
        Verdict::Busy(_) => Decision::Wait,
        Verdict::Corrupt(damage) if damage.is_derived() => Decision::Repair,
        Verdict::Corrupt(damage) if damage.is_structural() => Decision::Restore(ProofOfLoss(())),
        Verdict::Empty(_) if had_rows => Decision::Restore(ProofOfLoss(())),
        Verdict::Empty(Emptiness::Abandoned) => Decision::Repair,
        _ => Decision::Leave,
    }
}

/// How a sound store's message ids relate to a snapshot's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Lineage {
    /// The last id that the store has given out.
    pub store_sequence: i64,
    /// The last id that had been given out when the snapshot was taken.
    pub snapshot_sequence: i64,
    /// Whether some id holds one message in the snapshot and another in the store.
    pub id_reused: bool,
}

impl Lineage {
    /// Whether an older store was put in this one's place. Ids are never given out twice, so
    /// deleting messages can cause neither sign.
    pub fn is_rolled_back(self) -> bool {
        self.store_sequence < self.snapshot_sequence || self.id_reused
    }

    /// The id above which the store's messages are newer than the snapshot. After a rollback there
    /// is none, since new messages have taken ids that the snapshot used.
    pub fn newer_above(self) -> Option<i64> {
        (!self.is_rolled_back()).then_some(self.snapshot_sequence)
    }
}

/// The `runtime_epoch` values known at a restore. Hermes refuses writes from older epochs, so
/// lowering it would let a dead owner write again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Epochs {
    /// The store's, if it can be read.
    pub live: Option<i64>,
    /// The highest that any snapshot recorded.
    pub recorded: Option<i64>,
    /// That of the database being restored.
    pub restored: Option<i64>,
}

impl Epochs {
    /// The epoch that the restored store must have, if this Hermes has epochs at all.
    pub fn after_restore(self) -> Option<i64> {
        self.live.max(self.recorded).max(self.restored)
    }
}
