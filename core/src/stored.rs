//! The versions of what is written to disk.

/// A kind of file that we store.
pub trait Stored {
    /// The version that this release writes. It reads every lower one too.
    const VERSION: u32;
}
