//! Snapshots, and going back to them without losing anything.

pub mod align;
pub mod beside;
mod decision;
pub mod files;
pub mod go_back;
pub mod guard;
pub mod join;
pub mod loss;
pub mod manual;
pub mod merge;
pub mod newer;
mod path;
pub mod prune;
pub mod retention;
pub mod snapshot;

pub use decision::{
    Decision, Epochs, Lineage, ProofOfLoss, RunId, SnapshotFacts, Ticket, Warrant, decide,
};
pub use path::{EscapingPath, InsidePath};
