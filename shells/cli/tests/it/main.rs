//! The command, run as a process on sample homes.

#![allow(clippy::unwrap_used, reason = "a failed step is a failed test")]

mod bystanders;
mod formats;
mod guard;
mod health;
mod history;
mod merge;
mod places;
mod profile_gateway;
mod profile_lifecycle;
mod profile_rename;
mod profile_support;
mod snapshots;
mod soak;
mod support;
mod terminal;
