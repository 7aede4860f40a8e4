//! The crate, through its public interface.

#![allow(clippy::unwrap_used, reason = "a failed step is a failed test")]

mod actions;
mod chart;
mod charts;
mod comparing;
mod comparing_files;
mod conversations;
mod decisions;
mod following;
mod joining;
mod opening;
mod outcomes;
mod profile_machines;
mod profile_values;
mod pruning;
mod removals;
mod replacing;
mod repositories;
