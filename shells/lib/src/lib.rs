//! Keeps an AI agent's local state safe: checks, snapshots, repairs and renames Hermes Agent
//! homes, also while Hermes runs.

#![allow(dead_code, unused_imports)]

mod doctor;
mod error;
mod journal;
mod progress;
mod root;
mod sqlite;
mod sys;
mod versioned;

pub use doctor::{Finding, Severity};
pub use error::{Error, ErrorKind, Result};
pub use progress::{Progress, ProgressEvent};
pub use root::{Home, Root};
pub use rusqlite;
pub use statekeep_core::health::{Damage, Emptiness, Obstacle, Verdict};
pub use statekeep_core::profile::{InvalidName, ProfileName};
pub use sys::holders::Holder;
