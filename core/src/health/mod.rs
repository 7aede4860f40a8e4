//! Store health: from evidence to a verdict, and from a verdict to a repair.

pub mod compact;
mod confirm;
pub mod migrate;
pub mod open;
pub mod reindex;
pub mod repair;
pub mod replace;
mod signal;
mod verdict;
pub mod writer;

pub use confirm::{Confirmation, Readings};
pub use signal::{Obstacle, Platform, Signal};
pub use verdict::{Damage, DamageSet, Emptiness, Evidence, FileState, Verdict};
