//! The crate, through its public interface.

#![allow(clippy::unwrap_used, reason = "a failed step is a failed test")]

mod foreign;
mod guarded;
mod layers;
mod merging;
mod profile_kill;
#[cfg(target_os = "linux")]
mod read_errors;
mod reindex;
mod released;
mod salvage;
mod store;
mod store_kill;
mod store_races;
