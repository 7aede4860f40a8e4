//! The operating system: files, locks and processes. Platform differences end here.

pub(crate) mod fs;
pub(crate) mod holders;
pub(crate) mod lock;
pub(crate) mod mount;
pub(crate) mod owner;
