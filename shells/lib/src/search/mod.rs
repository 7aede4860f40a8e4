//! Full-text indexes: finding them, checking them and rebuilding them.

mod check;
mod hermes;
mod layout;
mod rebuild;

pub(crate) use check::{Condition, check, probe};
pub(crate) use hermes::detach_foreign;
pub(crate) use layout::{SearchIndex, indexes};
pub(crate) use rebuild::{rebuild, rebuild_store};
