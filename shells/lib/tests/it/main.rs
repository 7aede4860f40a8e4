//! The crate, through its public interface.

#![allow(clippy::unwrap_used, reason = "a failed step is a failed test")]

mod guarded;
mod profile_kill;
mod reindex;
mod salvage;
mod store;
mod store_races;
mod merging;
mod profile_kill;
mod reindex;
mod salvage;
mod store_kill;
