//! Where bytes and pages come from.

use core::convert::Infallible;

use crate::wal::WalIndex;
use crate::{Geometry, Stretches};

/// A file, or anything that reads like one.
pub trait Bytes {
    /// Why a read can fail. A failed read is never taken for damage.
    type Error;

    /// The length in bytes.
    fn size(&self) -> u64;

    /// Fills `buffer` from `offset`. What lies past the end reads as zeros.
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<(), Self::Error>;
}

impl Bytes for &[u8] {
    type Error = Infallible;

    fn size(&self) -> u64 {
        self.len() as u64
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<(), Infallible> {
        let rest = usize::try_from(offset).ok().and_then(|at| self.get(at..)).unwrap_or_default();
        let (present, absent) = buffer.split_at_mut(rest.len().min(buffer.len()));
        present.copy_from_slice(&rest[..present.len()]);
        absent.fill(0);
        Ok(())
    }
}

/// The pages of one database, numbered from 1.
pub trait Pages {
    /// Why a read can fail.
    type Error;

    /// How large they are.
    fn geometry(&self) -> Geometry;

    /// How many there are.
    fn count(&self) -> u32;

    /// Reads as much of the start of a page as fits `buffer`, and returns the part that exists:
    /// less at the end of a cut file, and nothing for a number that is no page's.
    fn read<'b>(&self, page: u32, buffer: &'b mut [u8]) -> Result<&'b [u8], Self::Error>;
}

/// A database file, seen through the commits in its WAL.
#[derive(Debug)]
pub struct Database<'a, B> {
    file: B,
    wal: Option<(B, &'a WalIndex)>,
    geometry: Geometry,
    count: u32,
}

impl<'a, B: Bytes> Database<'a, B> {
    /// A WAL with another page size is some other file's, and is left out.
    pub fn new(file: B, geometry: Geometry, wal: Option<(B, &'a WalIndex)>) -> Self {
        let wal = wal.filter(|(_, index)| index.page_size() == geometry.page_size());
        let in_file = file.size().div_ceil(geometry.page_size() as u64);
        let in_file = u32::try_from(in_file).unwrap_or(u32::MAX);
        let count = wal.as_ref().map_or(in_file, |(_, index)| {
            // A commit may claim any length. Believe no more than a badly cut file could explain.
            let present = in_file.saturating_add(index.page_total());
            index.database_pages().min(present.saturating_mul(64).max(1 << 16))
        });
        Self { file, wal, geometry, count }
    }

    /// Leaves out the pages past `count`, the header's figure, unless the WAL has the last word.
    pub fn limited_to(mut self, count: u32) -> Self {
        if self.wal.is_none() {
            self.count = self.count.min(count);
        }
        self
    }
}

impl<B: Bytes> Pages for Database<'_, B> {
    type Error = B::Error;

    fn geometry(&self) -> Geometry {
        self.geometry
    }

    fn count(&self) -> u32 {
        self.count
    }

    fn read<'b>(&self, page: u32, buffer: &'b mut [u8]) -> Result<&'b [u8], B::Error> {
        if page == 0 || page > self.count {
            return Ok(&[]);
        }
        let logged = self.wal.as_ref().and_then(|(wal, index)| Some((wal, index.offset(page)?)));
        let (source, offset) = logged.unwrap_or((&self.file, self.geometry.offset(page)));
        let wanted = buffer.len().min(self.geometry.usable());
        let length = source.size().saturating_sub(offset).min(wanted as u64) as usize;
        source.read_at(offset, &mut buffer[..length])?;
        Ok(&buffer[..length])
    }
}

impl<B: Bytes> Stretches for Database<'_, B> {
    fn read_stretch(&self, first: u32, buffer: &mut [u8]) -> Result<bool, B::Error> {
        let more = (buffer.len() / self.geometry.page_size()).saturating_sub(1) as u32;
        let Some(last) = first.checked_add(more).filter(|last| first > 0 && *last <= self.count)
        else {
            return Ok(false);
        };
        let (offset, wal) = (self.geometry.offset(first), self.wal.as_ref());
        let is_logged = |page| wal.is_some_and(|(_, index)| index.offset(page).is_some());
        if offset + buffer.len() as u64 > self.file.size() || (first..=last).any(is_logged) {
            return Ok(false);
        }
        self.file.read_at(offset, buffer).map(|()| true)
    }
}
