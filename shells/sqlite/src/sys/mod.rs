//! The operating system: files, locks and processes. Platform differences end here.

pub mod draft;
pub mod fs;
pub mod holders;
pub mod lock;
pub mod mount;
pub mod owner;
pub(crate) mod parallel;
pub mod paths;
pub mod room;
