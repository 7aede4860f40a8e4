//! Where a repository's files lie.

use std::fmt::Debug;
use std::ops::Range;

use bytes::Bytes;
use rustic_core::{BytesList, FileType, Id};
use statekeep::Result;

/// A file is written once, whole and durably, and is named by its hash.
pub(crate) trait Storage: Debug + Send + Sync {
    /// Makes room for a new repository.
    fn create(&self) -> Result<()>;

    /// Each file of this kind, with its size.
    fn list(&self, kind: FileType) -> Result<Vec<(Id, u32)>>;

    /// All of a file, or a part.
    fn read(&self, kind: FileType, id: &Id, part: Option<Range<u32>>) -> Result<Bytes>;

    /// Fails unless `reserve` bytes stay free, where that can be told.
    fn write(&self, kind: FileType, id: &Id, content: BytesList, reserve: u64) -> Result<()>;

    fn remove(&self, kind: FileType, id: &Id) -> Result<()>;

    /// Removes the half-written files of runs that were killed.
    fn sweep(&self) -> Result<()> {
        Ok(())
    }
}

/// A file's path in its repository.
pub(crate) fn name(kind: FileType, id: &Id) -> String {
    let hex = id.to_hex();
    match kind {
        FileType::Config => "config".into(),
        FileType::Pack => format!("data/{:.2}/{}", hex.as_str(), hex.as_str()),
        _ => format!("{}/{}", kind.dirname(), hex.as_str()),
    }
}
