//! The crate, through its public interface.

#![allow(clippy::unwrap_used, reason = "a failed step is a failed test")]

mod chart;
mod charts;
mod comparing;
mod conversations;
mod decisions;
mod joining;
mod opening;
mod profile_machines;
mod profile_values;
mod pruning;
mod removals;
mod replacing;
mod repositories;
