//! The machines that check, copy, repair and restore stores, on the simulated disk.
//!
//! These machines call one another: a guard repairs, and a repair replaces. A [`StoreProcess`] keeps
//! them on a stack, so that a checker can stop it after any effect at any depth.

mod files;
mod guard;
pub mod layout;
mod merge;
mod newer;
mod process;
mod prune;
mod recovery;
mod repair;
mod replace;
mod restore;
mod snapshot;
mod world;

pub use process::{Command, Ended, Mark, StoreProcess};

/// A protection that a twin lacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Flaw {
    /// Takes a store that it cannot read, as after a sharing violation, for a corrupt one.
    BusyIsCorrupt,
    /// Takes any damage for the kind that loses rows.
    AllDamageIsGrave,
    /// Reads a broken store as one that has nothing: "not found".
    BrokenIsAbsent,
    /// Takes a store that was cut to no bytes for a new one.
    CutIsNew,
    /// Restores the oldest snapshot that is sound, whoever took it.
    AnySnapshot,
    /// The guard takes a store for whole if its own snapshot is gone or broken.
    ForgetsTheSequence,
    /// The guard goes back to its snapshot without first trying a salvage.
    SkipsTheSalvage,
    /// What a guard's restore owes is known only to the run that made it.
    ForgetsTheDebt,
    /// A restore installs its files without looking whether they have been written to.
    OverwritesFiles,
    /// A restore keeps the snapshot's `runtime_epoch`.
    LowersTheEpoch,
    /// Prune does not look what the later copies lack.
    PrunesByNumber,
    /// A rollback is known only while its signs last.
    ForgetsRollbacks,
    /// Sees no holders.
    IgnoresHolders,
    /// Keeps nothing of what it replaces.
    KeepsNothing,
    /// Installs a copy without looking whether the store has been written to since.
    IgnoresWrites,
    /// Leaves the old WAL beside the new file.
    LeavesTheWal,
    /// Merges into a store whatever its verdict.
    WritesToDamage,
}
