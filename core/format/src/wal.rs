//! The write-ahead log: which frames are committed, and where each page's newest copy lies.

use alloc::collections::BTreeMap;
use alloc::vec;
use alloc::vec::Vec;
use core::ops::Range;

use crate::{Bytes, Geometry, be32};

/// The length of a WAL's header, which changes whenever the log starts again from its beginning.
pub const HEADER_LENGTH: usize = 32;

const FRAME_HEADER_LENGTH: usize = 24;
const SALT: Range<usize> = 8..16;
const MAGIC: u32 = 0x377f_0682;
const VERSION: u32 = 3_007_000;

/// The committed part of a WAL.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WalIndex {
    page_size: usize,
    database_pages: u32,
    offsets: BTreeMap<u32, u64>,
}

/// The commits that lie behind a WAL's first bad frame, where SQLite does not look.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stranded {
    /// Where the good frames end.
    pub offset: u64,
    /// How many commit frames after that are whole and of this round of the log. If there is
    /// one, a bad frame that is itself a commit counts too.
    pub commits: u32,
}

impl Stranded {
    /// Whether finished writes are among them. A power cut can leave the last frame of one
    /// unfinished write without those before it, so a single commit proves nothing.
    pub fn is_loss(self) -> bool {
        self.commits > 1
    }
}

impl WalIndex {
    /// Reads frames up to the first that fails its checksum. `None` if no commit comes before it.
    pub fn scan<B: Bytes>(wal: &B) -> Result<Option<Self>, B::Error> {
        Ok(Self::scan_all(wal)?.0)
    }

    /// As [`Self::scan`], and also looks at what lies behind that frame.
    pub fn scan_all<B: Bytes>(wal: &B) -> Result<(Option<Self>, Stranded), B::Error> {
        let mut header = [0; HEADER_LENGTH];
        wal.read_at(0, &mut header)?;
        let mut sum = Checksum { big_endian: word(&header, 0) & 1 == 1, sums: [0; 2] };
        sum.add(&header[..24]);
        let page_size = word(&header, 8) as usize;
        let known = word(&header, 0) & !1 == MAGIC && word(&header, 4) == VERSION;
        if !known || Geometry::new(page_size, 0).is_none() || !sum.is(&header[24..]) {
            return Ok((None, Stranded { offset: 0, commits: commits_without_header(wal)? }));
        }

        let mut index = Self { page_size, database_pages: 0, offsets: BTreeMap::new() };
        let mut frame = vec![0; FRAME_HEADER_LENGTH + page_size];
        let (mut at, mut uncommitted) = (HEADER_LENGTH as u64, Vec::new());
        while at + frame.len() as u64 <= wal.size() {
            wal.read_at(at, &mut frame)?;
            sum.add_frame(&frame);
            let (page, pages_after_commit) = (word(&frame, 0), word(&frame, 4));
            if page == 0 || frame[SALT] != header[16..24] || !sum.is(&frame[16..]) {
                break;
            }
            uncommitted.push((page, at + FRAME_HEADER_LENGTH as u64));
            if pages_after_commit != 0 {
                index.offsets.extend(uncommitted.drain(..));
                index.database_pages = pages_after_commit;
            }
            at += frame.len() as u64;
        }
        let behind = commits_behind(wal, at, page_size, Some(&header[16..24]), &[sum])?;
        // A later commit shows that this one was finished, and not torn.
        let is_commit = behind > 0 && word(&frame, 4) != 0 && frame[SALT] == header[16..24];
        let commits = behind.saturating_add(is_commit.into());
        Ok(((index.database_pages != 0).then_some(index), Stranded { offset: at, commits }))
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

/// Counts the commit frames after the frame at `bad` that follow from the frame before them.
///
/// `through_bad` has the sums that were computed over the bad frame, since its stored ones may be
/// what is damaged; there is one for each byte order that is possible. Without `salt`, the first
/// that two frames in a row have is taken: older rounds of the log lie further on.
fn commits_behind<B: Bytes>(
    wal: &B,
    bad: u64,
    page_size: usize,
    salt: Option<&[u8]>,
    through_bad: &[Checksum],
) -> Result<u32, B::Error> {
    let mut frame = vec![0; FRAME_HEADER_LENGTH + page_size];
    let (mut salt, length) = (salt.map(<[u8]>::to_vec), frame.len() as u64);
    let (mut before, mut commits) = ([0; FRAME_HEADER_LENGTH], 0_u32);
    let frames = (bad..).step_by(frame.len()).take_while(|at| at + length <= wal.size());
    for at in frames {
        let mut header = [0; FRAME_HEADER_LENGTH];
        wal.read_at(at, &mut header)?;
        if salt.is_none() && word(&header, 0) != 0 && header[SALT] == before[SALT] {
            salt = Some(header[SALT].into());
        }
        if at > bad && word(&header, 4) != 0 && salt.as_deref() == Some(&header[SALT]) {
            wal.read_at(at, &mut frame)?;
            let sums = [word(&before, 16), word(&before, 20)];
            let mut starts = through_bad.iter().flat_map(|sum| [*sum, Checksum { sums, ..*sum }]);
            let follows = starts.any(|mut sum| {
                sum.add_frame(&frame);
                sum.is(&frame[16..])
            });
            commits = commits.saturating_add(follows.into());
        }
        before = header;
    }
    Ok(commits)
}

/// With the header goes the page size, so each is tried.
fn commits_without_header<B: Bytes>(wal: &B) -> Result<u32, B::Error> {
    let orders = [false, true].map(|big_endian| Checksum { big_endian, sums: [0; 2] });
    for page_size in (9..=16).map(|power| 1 << power) {
        let commits = commits_behind(wal, HEADER_LENGTH as u64, page_size, None, &orders)?;
        if commits > 0 {
            return Ok(commits);
        }
    }
    Ok(0)
}

fn word(bytes: &[u8], at: usize) -> u32 {
    be32(bytes, at).unwrap_or(0)
}

#[derive(Clone, Copy)]
struct Checksum {
    big_endian: bool,
    sums: [u32; 2],
}

impl Checksum {
    fn add_frame(&mut self, frame: &[u8]) {
        self.add(&frame[..8]);
        self.add(&frame[FRAME_HEADER_LENGTH..]);
    }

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
