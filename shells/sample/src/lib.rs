//! Sample Hermes homes of any size, and accidents to apply to them.
//!
//! The stores have the tables, columns and search layouts of real ones, filled with generated
//! text. Nothing here uses the `statekeep` library, so tests can judge it by these.
//!
//! ```
//! use statekeep_sample::{Accident, Layout, Spec, history};
//!
//! # let dir = tempfile::tempdir()?;
//! let store = dir.path().join("state.db");
//! Spec { messages: 100, ..Spec::new(Layout::External) }.write(&store)?;
//! Accident::FtsData.apply(&store, 1)?;
//! assert_eq!(history(&store)?.len(), 100);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod accident;
mod history;
mod home;
mod identity;
mod pages;
mod store;
mod text;

pub use accident::Accident;
pub use history::{Message, append, history, search};
pub use home::{PROFILES, write_hermes_snapshot, write_home};
pub use store::{Layout, Spec};

/// Why a sample could not be made.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A file could not be read or written.
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// SQLite refused.
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
    /// The store lacks what the accident would hit.
    #[error("this store has no {0}")]
    Unsuitable(&'static str),
}

/// The result of making a sample.
pub type Result<T> = std::result::Result<T, Error>;
