//! Snapshots, and going back to them without losing anything.

pub mod align;
pub mod beside;
pub mod choice;
pub mod compare;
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
pub mod send;
pub mod snapshot;
pub mod thin;

pub use decision::{
    Decision, Epochs, Lineage, ProofOfLoss, RunId, SnapshotFacts, Ticket, Warrant, decide,
};
pub use path::{EscapingPath, InsidePath};
