//! Properties of the shipped machines, each with a twin that must fail.

#![allow(clippy::unwrap_used, reason = "a failed step is a failed test")]

mod conformance;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod crash;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod embedded;
mod looking;
mod loom;
mod profile;
mod reindex;
mod stores;
mod whole_homes;
