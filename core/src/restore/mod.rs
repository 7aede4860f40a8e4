//! Snapshots, and going back to them without losing anything.

pub mod align;
mod decision;
pub mod guard;
pub mod manual;
pub mod merge;
mod path;
pub mod retention;
pub mod snapshot;

pub use decision::{
    Decision, Epochs, Lineage, ProofOfLoss, RunId, SnapshotFacts, Ticket, Warrant, decide,
};
pub use path::{EscapingPath, InsidePath};
