//! Full-text indexes: finding them, checking them and rebuilding them.

mod check;
mod layout;
mod lost_text;
mod native;
pub mod nul;
mod online;
mod other;
mod rebuild;
mod settings;
mod tokenizer;

pub(crate) use check::{Condition, check, probe};
pub use layout::{SearchIndex, indexes, real_tables};
pub(crate) use lost_text::lost_text;
pub(crate) use native::{Inspection, Reach, STAGING, inspect};
pub(crate) use other::other_tables;
pub use rebuild::rebuild_store;
pub use rebuild::{Builder, RebuiltIndex};
pub(crate) use rebuild::{lock_repairs, rebuild_private};
