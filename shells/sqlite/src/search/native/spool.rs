//! A temporary file for sorted runs. It has no name, and vanishes with its last stretch.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::{Arc, Mutex};

use statekeep_format::Bytes;

use crate::error::{At, Error, Result};
use crate::sys::parallel::lock;

#[derive(Clone)]
pub(super) struct Spool(Arc<Mutex<File>>);

/// A stretch of a spool.
pub(super) struct Spooled {
    spool: Spool,
    start: u64,
    size: u64,
}

impl Spool {
    pub(super) fn in_folder(folder: &Path) -> Result<Self> {
        Ok(Self(Arc::new(Mutex::new(tempfile::tempfile_in(folder).at(folder)?))))
    }

    pub(super) fn append(&self, bytes: &[u8]) -> Result<Spooled> {
        let mut file = lock(&self.0);
        let start = file.seek(SeekFrom::End(0))?;
        file.write_all(bytes)?;
        Ok(Spooled { spool: self.clone(), start, size: bytes.len() as u64 })
    }
}

impl Bytes for Spooled {
    type Error = Error;

    fn size(&self) -> u64 {
        self.size
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        let mut file = lock(&self.spool.0);
        file.seek(SeekFrom::Start(self.start + offset))?;
        Ok(file.read_exact(buffer)?)
    }
}
