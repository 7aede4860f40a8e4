//! The command, run as a process on sample homes.

#![allow(clippy::unwrap_used, reason = "a failed step is a failed test")]

mod advice;
#[cfg(unix)]
mod agent;
mod bringing_back;
mod bystanders;
mod carrying_on;
mod compact;
#[cfg(unix)]
mod findings;
mod formats;
mod guard;
mod health;
mod history;
mod interrupted_restore;
mod last_copy;
#[cfg(unix)]
mod losses;
mod merge;
#[cfg(unix)]
mod odd_files;
mod page_owners;
mod places;
mod profile_damage;
mod profile_gateway;
mod profile_leftovers;
mod profile_lifecycle;
mod profile_rename;
mod profile_support;
#[cfg(target_os = "linux")]
mod protect;
mod repositories;
mod snapshots;
mod soak;
mod support;
#[cfg(target_os = "linux")]
mod swapped;
mod terminal;
