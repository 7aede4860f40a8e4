//! Checks, salvages, repairs and embeds any SQLite file, also while other processes use it.
//!
//! - [`check`] judges a file, [`salvage`] copies what is left of one, and [`repair`] puts it right.
//! - [`space`] says where its bytes are, and [`compact`] gives the dead ones back.
//! - [`Store`] is a store for your own program.
//! - A [`Dialect`] tells these what one application's files should hold. [`Plain`] knows nothing.
//!
//! ```
//! use statekeep_sqlite::{Depth, Plain, Progress, Store, Verdict, check};
//!
//! # let dir = tempfile::tempdir()?;
//! let path = dir.path().join("notes.db");
//! let store = Store::open(&path, |db| Ok(db.execute_batch("CREATE TABLE notes(text)")?))?;
//! store.write(|db| Ok(db.execute("INSERT INTO notes VALUES ('kept')", [])?))?;
//! assert_eq!(check(&path, &Plain, Depth::Deep, &Progress::default())?.verdict, Verdict::Ok);
//! # Ok::<(), statekeep_sqlite::Error>(())
//! ```
//!
//! While this process has a store open, it must not open that file by other means, such as
//! `File::open` or a second copy of SQLite: on Unix, closing that descriptor drops its locks.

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
pub mod repair;
#[doc(hidden)]
pub mod replace;
#[doc(hidden)]
pub mod salvage;
#[doc(hidden)]
pub mod search;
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
pub use statekeep_core::{Action, Aim};
pub use store::{Application, Opened, Pending, Store, StoreFor, StoreOptions, WriteError};
#[doc(inline)]
pub use {
    check::{Depth, Health, check},
    compact::{Compacted, compact},
    dialect::{Dialect, Plain},
    error::advice::{Advice, Remedy},
    error::{Error, ErrorKind, Result},
    repair::{RepairReport, repair},
    salvage::{Definition, GroupLoss, IdRange, SalvageReport, SalvagedTable, salvage},
    search::{Builder, RebuiltIndex},
    space::{Part, PartKind, Space, space},
    sys::holders::Holder,
};
