//! A SQLite store that does not lose writes, and the means to keep any SQLite file safe.
//!
//! - [`Store`] is a store for your own program, with [`Migrations`], group commit and async calls.
//! - [`Snapshots`] copies a file, goes back to a copy, and guards a risky step.
//! - [`Rekey`] changes a name wherever a file keeps it.
//! - [`check`] judges a file, [`salvage`] copies what is left of one, and [`repair`] puts it right.
//! - [`space`] says where its bytes are, and [`compact`] gives the dead ones back.
//! - A [`Dialect`] tells these what one application's files should hold. [`Plain`] knows nothing.
//!
//! ```
//! use statekeep_sqlite::{Migrations, Reason, Store, StoreOptions};
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let dir = tempfile::tempdir()?;
//! # let path = dir.path().join("notes.db");
//! let migrations = Migrations::new()
//!     .sql("CREATE TABLE notes(title TEXT PRIMARY KEY)")
//!     .sql("ALTER TABLE notes ADD body");
//! let store = Store::open_migrated(&path, &StoreOptions::default(), &migrations)?;
//!
//! let add = "INSERT INTO notes VALUES ('first', 'on the disk when this returns')";
//! store.transaction(|db| Ok(db.execute(add, [])?))?;
//!
//! let again = store.write_async(|db| Ok(db.execute(add, [])?)).await;
//! assert_eq!(again.unwrap_err().reason(), Reason::Unique);
//! store.close_async().await?;
//! # Ok(()) }
//! ```
//!
//! While this process has a store open, it must not open that file by other means, such as
//! `File::open` or a second copy of SQLite: on Unix, closing that descriptor drops its locks.
//!
//! The feature `bundled`, which is on by default, compiles SQLite in. Without it the system's is
//! used, which must be 3.45.3 or later, with FTS5.

// The hidden modules are for the other statekeep crates, and are no part of the API.
#[doc(hidden)]
pub mod check;
#[doc(hidden)]
pub mod compact;
#[doc(hidden)]
pub mod db;
pub mod dialect;
#[doc(hidden)]
pub mod error;
#[doc(hidden)]
pub mod journal;
mod progress;
#[doc(hidden)]
pub mod rekey;
#[doc(hidden)]
pub mod repair;
#[doc(hidden)]
pub mod replace;
#[doc(hidden)]
pub mod salvage;
#[doc(hidden)]
pub mod search;
#[doc(hidden)]
pub mod snapshot;
#[doc(hidden)]
pub mod space;
mod store;
#[doc(hidden)]
pub mod sys;
#[doc(hidden)]
pub mod traced;
#[doc(hidden)]
pub mod versioned;

pub use progress::{Progress, ProgressEvent};
pub use rusqlite;
pub use statekeep_core::health::repair::{Rung, Tolerance};
pub use statekeep_core::health::{Damage, Emptiness, Obstacle, Verdict};
pub use statekeep_core::restore::guard::Outcome as GuardOutcome;
pub use statekeep_core::{Action, Aim};
pub use store::{
    Application, Migrated, Migrations, Opened, Pending, Store, StoreFor, StoreOptions, WriteError,
};
#[doc(inline)]
pub use {
    check::{Depth, Health, check},
    compact::{Compacted, compact},
    db::hook::OnConnect,
    dialect::{Dialect, Plain},
    error::advice::{Advice, Remedy},
    error::{Error, ErrorKind, Reason, Result},
    rekey::{NameRule, Rekey, Rekeyed},
    repair::{RepairReport, repair},
    salvage::{Definition, GroupLoss, IdRange, SalvageReport, SalvagedTable, salvage},
    search::{Builder, RebuiltIndex},
    snapshot::rows::{Difference, TableDifference},
    snapshot::{Guarded, Occasion, Restored, Snapshot, Snapshots},
    space::{Part, PartKind, Space, space},
    sys::holders::Holder,
};
