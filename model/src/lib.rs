//! A simulated disk, and worlds that run the shipped machines on it.
//!
//! The properties, the exhaustive searches and the loom models are this crate's tests. Each has a
//! twin with one protection removed, in which the same checker must find the bug.

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
pub mod crash;
pub mod disk;
pub mod home;
pub mod oracle;
pub mod profile;
pub mod stores;
