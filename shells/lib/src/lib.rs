//! Keeps an AI agent's local state safe: checks, snapshots, repairs and renames Hermes Agent
//! homes, also while Hermes runs.
//!
//! - [`Root`] has the operations on a home: profiles, snapshots, repair, the update guard.
//! - [`check`] judges one SQLite file, and [`History`] reads its sessions.
//! - [`Store`] is a SQLite store for your own program, and [`write_guarded`] writes its other files.
//!
//! ```
//! use statekeep::{BackupOptions, Depth, Progress, Root, Verdict, check};
//!
//! # let dir = tempfile::tempdir()?;
//! # let hermes_home = dir.path();
//! # statekeep_sample::Spec::new(statekeep_sample::Layout::External).write(&hermes_home.join("state.db"))?;
//! let root = Root::open(hermes_home)?;
//! for home in root.homes()? {
//!     assert_eq!(check(home.store(), Depth::Pages, &Progress::default())?.verdict, Verdict::Ok);
//!     let snapshot = root.backup(&home, &BackupOptions::default())?;
//!     assert!(!snapshot.is_damaged());
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! While this process has a store open, it must not open that file by other means, such as
//! `File::open` or a second copy of SQLite: on Unix, closing that descriptor drops its locks.

mod doctor;
mod error;
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzzing;
mod gateway;
mod guard;
mod health;
mod history;
mod identity;
mod journal;
mod merge;
mod parallel;
mod profile;
mod progress;
mod recovery;
mod repair;
mod replace;
mod restore;
mod root;
mod salvage;
mod search;
mod snapshot;
mod sqlite;
mod store;
mod sys;
mod untold;
mod versioned;
mod yaml;

pub use doctor::{Checkup, DoctorOptions, Finding, Severity, StoreHealth};
pub use error::{Error, ErrorKind, Result};
pub use gateway::{ControlServer, GatewayHost};
pub use guard::{GuardBegun, GuardFinished, GuardOptions, GuardOutcome, Guarded};
pub use health::{Depth, Health, check};
pub use history::{Exported, History, Hit, Message, Query, Session};
pub use identity::{Collision, Prefer, Reference};
pub use merge::{ConversationSurplus, MergeOptions, Merged, Surplus};
pub use profile::{
    Contents, ProfileChange, ProfileDetails, ProfileOptions, ProfileSummary, create_dirs_guarded,
    edit_yaml_guarded, write_guarded, write_json_guarded,
};
pub use progress::{Progress, ProgressEvent};
pub use repair::{Repaired, Rung, Tolerance};
pub use restore::{Diff, Restored};
pub use root::{Home, Root};
pub use rusqlite;
pub use salvage::{Definition, IdRange, Salvaged, SalvagedTable, SessionLoss};
pub use search::{Builder, RebuiltIndex};
pub use snapshot::{
    BackupOptions, Counts, Listing, Origin, PruneOptions, PrunePlan, Pruned, Removal, Snapshot,
    SpareReason, Spared, Verification,
};
pub use statekeep_core::health::{Damage, Emptiness, Obstacle, Verdict};
pub use statekeep_core::profile::{
    InvalidKey, InvalidName, Lifecycle, ProfileName, Route, RouteCollision, RoutingIndex,
    RoutingKey,
};
pub use store::{Opened, Pending, Store, StoreOptions, WriteError};
pub use sys::holders::Holder;
pub use yaml::Yaml;
