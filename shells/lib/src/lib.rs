//! Keeps an AI agent's local state safe: checks, snapshots, repairs and renames Hermes Agent
//! homes, also while Hermes runs.

#![allow(dead_code, unused_imports)]

mod doctor;
mod error;
mod gateway;
mod identity;
mod journal;
mod profile;
mod progress;
mod root;
mod salvage;
mod sqlite;
mod sys;
mod versioned;
mod yaml;

pub use doctor::{Finding, Severity};
pub use error::{Error, ErrorKind, Result};
pub use gateway::{ControlServer, GatewayHost};
pub use identity::{Collision, Prefer, Reference};
pub use profile::{
    Contents, ProfileChange, ProfileDetails, ProfileOptions, ProfileSummary, write_guarded,
};
pub use progress::{Progress, ProgressEvent};
pub use root::{Home, Root};
pub use rusqlite;
pub use salvage::{Definition, IdRange, Salvaged, SalvagedTable, SessionLoss};
pub use statekeep_core::health::{Damage, Emptiness, Obstacle, Verdict};
pub use statekeep_core::profile::{
    InvalidKey, InvalidName, Lifecycle, ProfileName, Route, RouteCollision, RoutingIndex,
    RoutingKey,
};
pub use sys::holders::Holder;
