//! What a program with a schema of its own relies on.

#![allow(clippy::unwrap_used, reason = "a failed step is a failed test")]

mod checks;
mod connections;
mod errors;
mod groups;
mod migrations;
mod rekey;
mod snapshots;
mod support;
mod tasks;
