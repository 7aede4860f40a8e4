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
mod error;
mod history;
mod home;
mod pages;
mod store;
mod text;

pub use accident::Accident;
pub use error::{Error, Result};
pub use history::{Message, append, history, search};
pub use home::{PROFILES, write_hermes_snapshot, write_home};
pub use store::{Layout, Spec};
