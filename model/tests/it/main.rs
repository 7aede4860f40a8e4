//! Properties of the shipped machines, each with a twin that must fail.

#![allow(clippy::unwrap_used, reason = "a failed step is a failed test")]

mod charts;
mod conformance;
mod decisions;
mod joining;
mod profile;
mod whole_homes;
