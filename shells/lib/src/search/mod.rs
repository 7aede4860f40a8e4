//! Full-text indexes: finding them, checking them and rebuilding them.

mod check;
mod hermes;
mod layout;
mod native;
mod online;
mod rebuild;

pub(crate) use check::{Condition, check, probe};
pub(crate) use hermes::{declare_missing, detach_foreign, is_detached};
#[cfg(feature = "fuzzing")]
pub(crate) use layout::Source;
pub(crate) use layout::{SearchIndex, indexes, real_tables};
pub(crate) use native::{Inspection, STAGING, inspect};
pub use rebuild::{Builder, RebuiltIndex};
pub(crate) use rebuild::{rebuild_private, rebuild_store};
