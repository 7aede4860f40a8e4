//! Properties of the shipped machines, each with a twin that must fail.

#![allow(clippy::unwrap_used, reason = "a failed step is a failed test")]

mod conformance;
mod loom;
mod profile;
mod stores;
mod whole_homes;
