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

mod bring_back;
mod control;
mod destination;
mod doctor;
mod gateway;
mod guard;
mod guarded;
mod health;
mod hermes;
mod history;
mod home;
mod identity;
mod locked;
mod merge;
mod profile;
mod protect;
mod prune;
mod recovery;
mod repair;
#[doc(hidden)]
pub mod repository;
mod restore;
mod root;
mod sizes;
mod snapshot;
mod status;
mod store;
mod yaml;

pub use bring_back::{ProfileRestored, RootRestoreOptions, RootRestored};
pub use control::ControlServer;
pub use destination::Destination;
pub use destination::open::Joined;
pub use doctor::{Checkup, DoctorOptions, Finding, Severity, StoreHealth};
pub use guard::{GuardBegun, GuardFinished, GuardOptions, GuardOutcome, Guarded, Mended};
pub use guarded::{create_dirs_guarded, edit_yaml_guarded, write_guarded, write_json_guarded};
pub use health::check;
pub use hermes::compare::{ConversationSurplus, Surplus};
pub use hermes::{Hermes, Salvaged, SessionLoss};
pub use history::everywhere::{Found, Search};
pub use history::{Exported, History, Hit, Message, Query, Session};
pub use home::Home;
pub use identity::{Collision, Prefer, Reference};
pub use merge::{MergeOptions, Merged};
pub use profile::{Contents, ProfileChange, ProfileDetails, ProfileOptions, ProfileSummary};
pub use protect::{Outcome as RoundOutcome, Protection, Round, Schedule, Scheduler};
pub use prune::by_hand::Removal;
pub use prune::{PruneOptions, PrunePlan, Pruned, SpareReason, Spared};
pub use repair::Repaired;
pub use repository::RepositoryFormat;
pub use restore::{Diff, RestoreOptions, Restored};
pub use root::Root;
pub use rusqlite;
pub use sizes::{ConversationSize, Sizes};
pub use snapshot::loss::Loss;
pub use snapshot::versions::Version;
pub use snapshot::{BackupOptions, Listing, Snapshot, Verification};
pub use statekeep_core::profile::{
    InvalidKey, InvalidName, Lifecycle, ProfileName, Route, RouteCollision, RoutingIndex,
    RoutingKey,
};
pub use statekeep_core::restore::compare::{Change, Gone};
pub use statekeep_hermes::control::GatewayHost;
pub use statekeep_hermes::manifest::{Counts, Origin, Scope, Source, Unread};
/// Snapshots, restores and rekeys of a file that is not Hermes's.
pub use statekeep_sqlite as sqlite;
#[doc(hidden)]
pub use statekeep_sqlite::error::advice::quoted;
pub use statekeep_sqlite::{
    Action, Advice, Aim, Builder, Compacted, Damage, Definition, Depth, Emptiness, Error,
    ErrorKind, Health, Holder, IdRange, Migrated, Migrations, Obstacle, OnConnect, Opened, Part,
    PartKind, Pending, Progress, ProgressEvent, Reason, RebuiltIndex, Remedy, RepairReport, Result,
    Rung, SalvagedTable, Space, StoreFor, StoreOptions, Tolerance, Verdict, WriteError,
};
pub use status::{ProfileStatus, SavedCopy, Status};
pub use store::Store;
pub use yaml::Yaml;
