//! A store's pages, read without SQLite: the file, seen through the commits in its WAL.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use statekeep_format::wal::{self, Stranded, WalIndex};
use statekeep_format::{Bytes, Database, Geometry, Header, header};

use super::RawFile;
use crate::error::{Error, ErrorKind, Result};
use crate::sys::fs;
use crate::sys::paths::{real_path, sidecar};

/// The pages of an [`Image`].
pub type ImagePages<'a> = Database<'a, &'a Extent>;

/// A file, up to the length that it had when it was opened.
#[derive(Debug)]
pub struct Extent {
    file: RawFile,
    size: u64,
}

impl Extent {
    fn open(path: &Path) -> Result<Self> {
        let file = RawFile::open(path)?;
        Ok(Self { size: file.size()?, file })
    }

    fn reopen(&self) -> Result<Self> {
        Ok(Self { file: self.file.reopen()?, size: self.size })
    }
}

impl Bytes for &Extent {
    type Error = Error;

    fn size(&self) -> u64 {
        self.size
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        self.file.read_at(offset, buffer)
    }
}

/// A store as of one commit.
///
/// Beside a writer it stays so only while a read transaction that began earlier keeps checkpoints
/// from passing that commit, and until `Image::wal_restarted`.
#[derive(Debug)]
pub struct Image {
    path: PathBuf,
    file: Extent,
    wal: Option<(Extent, Arc<WalIndex>)>,
    wal_header: [u8; wal::HEADER_LENGTH],
    stranded: Stranded,
}

impl Image {
    pub fn open(path: &Path) -> Result<Self> {
        Self::with_wal(path, &sidecar(path, "-wal"))
    }

    /// As [`Self::open`], with a WAL that lies elsewhere.
    pub(super) fn with_wal(path: &Path, wal_path: &Path) -> Result<Self> {
        let (path, mut wal, mut wal_header) = (real_path(path), None, [0; _]);
        let mut stranded = Stranded::default();
        let log = match (fs::size(wal_path)? > 0).then(|| Extent::open(wal_path)) {
            // The last connection has closed meanwhile, and folded it in.
            Some(Err(error)) if error.kind() == ErrorKind::NotFound => None,
            log => log.transpose()?,
        };
        if let Some(log) = log {
            (&log).read_at(0, &mut wal_header)?;
            let index;
            (index, stranded) = WalIndex::scan_all(&&log)?;
            wal = index.map(|index| (log, Arc::new(index)));
        }
        Ok(Self { file: Extent::open(&path)?, path, wal, wal_header, stranded })
    }

    /// The same commit, for another thread to read.
    pub(crate) fn reopen(&self) -> Result<Self> {
        let wal = match &self.wal {
            Some((log, index)) => Some((log.reopen()?, Arc::clone(index))),
            None => None,
        };
        Ok(Self { file: self.file.reopen()?, path: self.path.clone(), wal, ..*self })
    }

    /// The file as it would be with no WAL; `None` if that makes no difference.
    pub(crate) fn without_wal(&self) -> Result<Option<Self>> {
        if self.wal.is_none() {
            return Ok(None);
        }
        let (file, path) = (Extent::open(&self.path)?, self.path.clone());
        Ok(Some(Self { file, path, wal: None, ..*self }))
    }

    /// What this one scan saw behind the WAL's good frames. Beside a writer it may be wrong.
    pub fn stranded(&self) -> Stranded {
        self.stranded
    }

    /// Whether a page, or the end of one, is in neither the file nor the WAL. SQLite reads zeros
    /// there, and notices only if there is no WAL and a whole page is missing.
    pub(crate) fn is_cut(&self) -> Result<bool> {
        let Some(header) = Header::parse(&self.opening()?) else { return Ok(false) };
        let page_size = header.geometry.page_size() as u64;
        let wal = self.wal.as_ref().map(|(_, index)| &**index);
        let count = wal.map(WalIndex::database_pages).or(header.page_count);
        let count = count.map_or(self.file.size.div_ceil(page_size), u64::from);
        let beyond = self.file.size / page_size + 1..=count;
        let is_missing = |page: u32| {
            page != header.geometry.lock_page() && wal.is_none_or(|wal| wal.offset(page).is_none())
        };
        let is_cut = beyond.filter_map(|page| page.try_into().ok()).any(is_missing);
        Ok(is_cut && !self.wal_restarted()?)
    }

    pub fn pages(&self, geometry: Geometry) -> ImagePages<'_> {
        let wal = self.wal.as_ref().map(|(log, index)| (log, &**index));
        Database::new(&self.file, geometry, wal)
    }

    /// The length that the file would have after a checkpoint.
    pub(super) fn size(&self) -> u64 {
        let length = |wal: &WalIndex| u64::from(wal.database_pages()) * wal.page_size() as u64;
        self.wal.as_ref().map_or(self.file.size, |(_, index)| length(index))
    }

    /// Fills `buffer` with the bytes that the file would have then. Both are of whole pages.
    pub(super) fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        (&self.file).read_at(offset, buffer)?;
        let Some((log, index)) = &self.wal else { return Ok(()) };
        let numbers = offset / index.page_size() as u64 + 1..;
        for (page, number) in buffer.chunks_mut(index.page_size()).zip(numbers) {
            if let Some(at) = number.try_into().ok().and_then(|number| index.offset(number)) {
                log.read_at(at, page)?;
            }
        }
        Ok(())
    }

    /// The first bytes of the newest page 1.
    pub fn opening(&self) -> Result<[u8; header::LENGTH]> {
        let logged = self.wal.as_ref().and_then(|(log, index)| Some((log, index.offset(1)?)));
        let ((source, offset), mut bytes) = (logged.unwrap_or((&self.file, 0)), [0; _]);
        source.read_at(offset, &mut bytes)?;
        Ok(bytes)
    }

    /// The page size that the pages themselves bear out; `None` if nothing looks like a page.
    pub(crate) fn infer_geometry(&self) -> Result<Option<Geometry>> {
        let of_header = Header::parse(&self.opening()?).map(|header| header.geometry);
        let of_wal = self.wal.as_ref().and_then(|(_, index)| Geometry::new(index.page_size(), 0));
        Geometry::infer(&&self.file, of_header.or(of_wal))
    }

    /// Whether a writer has begun the WAL anew, over frames that this image reads.
    pub(crate) fn wal_restarted(&self) -> Result<bool> {
        let Some((log, _)) = &self.wal else { return Ok(false) };
        let mut now = [0; wal::HEADER_LENGTH];
        log.read_at(0, &mut now)?;
        Ok(now != self.wal_header)
    }
}
