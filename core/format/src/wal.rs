//! The write-ahead log: which frames are committed, and where each page's newest copy lies.

use alloc::collections::BTreeMap;
use alloc::vec;
use alloc::vec::Vec;

use crate::{Bytes, Geometry, be32};

/// The length of a WAL's header, which changes whenever the log starts again from its beginning.
pub const HEADER_LENGTH: usize = 32;

const FRAME_HEADER_LENGTH: usize = 24;
const MAGIC: u32 = 0x377f_0682;
const VERSION: u32 = 3_007_000;

/// The committed part of a WAL.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WalIndex {
    page_size: usize,
    database_pages: u32,
    offsets: BTreeMap<u32, u64>,
}

impl WalIndex {
    /// Reads frames up to the first that fails its checksum. `None` if no commit comes before it.
    pub fn scan<B: Bytes>(wal: &B) -> Result<Option<Self>, B::Error> {
        let mut header = [0; HEADER_LENGTH];
        wal.read_at(0, &mut header)?;
        let word = |bytes: &[u8], at| be32(bytes, at).unwrap_or(0);
        let mut sum = Checksum { big_endian: word(&header, 0) & 1 == 1, sums: [0; 2] };
        sum.add(&header[..24]);
        let page_size = word(&header, 8) as usize;
        let known = word(&header, 0) & !1 == MAGIC && word(&header, 4) == VERSION;
        if !known || Geometry::new(page_size, 0).is_none() || !sum.is(&header[24..]) {
            return Ok(None);
        }

        let mut index = Self { page_size, database_pages: 0, offsets: BTreeMap::new() };
        let mut frame = vec![0; FRAME_HEADER_LENGTH + page_size];
        let (mut at, mut uncommitted) = (HEADER_LENGTH as u64, Vec::new());
        while at + frame.len() as u64 <= wal.size() {
            wal.read_at(at, &mut frame)?;
            sum.add(&frame[..8]);
            sum.add(&frame[FRAME_HEADER_LENGTH..]);
            let (page, pages_after_commit) = (word(&frame, 0), word(&frame, 4));
            if page == 0 || frame[8..16] != header[16..24] || !sum.is(&frame[16..]) {
                break;
            }
            uncommitted.push((page, at + FRAME_HEADER_LENGTH as u64));
            if pages_after_commit != 0 {
                index.offsets.extend(uncommitted.drain(..));
                index.database_pages = pages_after_commit;
            }
            at += frame.len() as u64;
        }
        Ok((index.database_pages != 0).then_some(index))
    }

    /// The size of the pages in it.
    pub fn page_size(&self) -> usize {
        self.page_size
    }

    /// The length of the database after the last commit, in pages.
    pub fn database_pages(&self) -> u32 {
        self.database_pages
    }

    /// How many different pages it holds.
    pub fn page_total(&self) -> u32 {
        self.offsets.len() as u32
    }

    /// Where in the WAL the newest committed copy of a page starts.
    pub fn offset(&self, page: u32) -> Option<u64> {
        self.offsets.get(&page).copied()
    }
}

struct Checksum {
    big_endian: bool,
    sums: [u32; 2],
}

impl Checksum {
    fn add(&mut self, bytes: &[u8]) {
        let word = if self.big_endian { u32::from_be_bytes } else { u32::from_le_bytes };
        let [mut a, mut b] = self.sums;
        for [first, second] in bytes.as_chunks::<4>().0.as_chunks::<2>().0 {
            a = a.wrapping_add(word(*first)).wrapping_add(b);
            b = b.wrapping_add(word(*second)).wrapping_add(a);
        }
        self.sums = [a, b];
    }

    fn is(&self, stored: &[u8]) -> bool {
        [be32(stored, 0), be32(stored, 4)] == self.sums.map(Some)
    }
}
