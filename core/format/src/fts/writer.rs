//! Laying terms and doclists out on a segment's leaves.
//!
//! A leaf holds the offset of its first rowid, if that comes before any term; the offset of its
//! footer; terms and doclists; and a footer of steps between its terms' offsets.

use alloc::vec;
use alloc::vec::Vec;

use super::{LEAF_HEADER, Segment, Separator, leaf_id, skip_id};
use crate::varint;

/// The leaf size that FTS5 uses unless told otherwise. One such leaf fits a page of 4 KB.
pub const DEFAULT_LEAF_SIZE: usize = 4050;

const SEGMENT: u32 = 1;
/// A doclist gets an index once it fills this many leaves by itself.
const LEAVES_WORTH_SKIPPING: u32 = 4;

/// Where a segment's rows go.
pub trait Sink {
    /// Why a row could not be written.
    type Error;

    /// A row of `%_data` that holds a leaf. These come in order of `id`.
    fn leaf(&mut self, id: i64, block: &[u8]) -> Result<(), Self::Error>;

    /// A row of `%_data` that holds a page of a doclist index. Its `id` is above every leaf's.
    fn skips(&mut self, id: i64, block: &[u8]) -> Result<(), Self::Error>;

    /// A row of `%_idx`.
    fn separator(&mut self, segment: u32, separator: Separator) -> Result<(), Self::Error>;
}

/// The page being filled at one height of a doclist index.
#[derive(Default)]
struct SkipPage {
    number: u32,
    bytes: Vec<u8>,
    first_rowid: i64,
    last_rowid: i64,
}

impl SkipPage {
    /// `child` is the page below on which `rowid` comes first.
    fn push(&mut self, child: u32, rowid: i64, has_parent: bool) {
        if self.bytes.is_empty() {
            self.bytes.push(has_parent.into());
            varint::push(&mut self.bytes, child.into());
            (self.first_rowid, self.last_rowid) = (rowid, 0);
        }
        varint::push(&mut self.bytes, rowid.wrapping_sub(self.last_rowid) as u64);
        self.last_rowid = rowid;
    }
}

pub(super) struct SegmentWriter<'a, S> {
    sink: &'a mut S,
    leaf_size: usize,
    page: u32,
    leaf: Vec<u8>,
    footer: Vec<u8>,
    last_term_at: usize,
    term: Vec<u8>,
    /// The doclist's last rowid; `None` before its first.
    rowid: Option<i64>,
    /// Whether neither a term nor a rowid has yet begun on this leaf.
    leaf_is_fresh: bool,
    /// Leads to the last leaf that has a term. It waits until we know whether a skip list follows.
    separator: Separator,
    termless_leaves: u32,
    skips: Vec<SkipPage>,
}

impl<'a, S: Sink> SegmentWriter<'a, S> {
    pub(super) fn new(leaf_size: usize, sink: &'a mut S) -> Self {
        Self {
            sink,
            leaf_size: leaf_size.clamp(32, 32_000),
            page: 1,
            leaf: vec![0; LEAF_HEADER],
            footer: Vec::new(),
            last_term_at: 0,
            term: Vec::new(),
            rowid: None,
            leaf_is_fresh: true,
            separator: Separator { term: Vec::new(), page: 1, has_skips: false },
            termless_leaves: 0,
            skips: vec![SkipPage::default()],
        }
    }

    /// Terms must ascend.
    pub(super) fn begin_term(&mut self, term: &[u8]) -> Result<(), S::Error> {
        if term.len() + 2 >= self.room() && self.leaf.len() > LEAF_HEADER {
            self.end_leaf()?;
        }
        let mut shared = self.term.iter().zip(term).take_while(|(a, b)| a == b).count();
        let is_first = self.footer.is_empty();
        varint::push(&mut self.footer, (self.leaf.len() - self.last_term_at) as u64);
        self.last_term_at = self.leaf.len();
        if is_first {
            if self.page > 1 {
                self.end_separator()?;
                let term = term[..term.len().min(shared + 1)].to_vec();
                self.separator = Separator { term, page: self.page, has_skips: false };
            }
            shared = 0;
        } else {
            varint::push(&mut self.leaf, shared as u64);
        }
        varint::push(&mut self.leaf, (term.len() - shared) as u64);
        self.leaf.extend_from_slice(&term[shared..]);
        self.term.clear();
        self.term.extend_from_slice(term);
        (self.rowid, self.leaf_is_fresh) = (None, false);
        self.skips[0].number = self.page;
        Ok(())
    }

    /// Adds a run's doclist to the current term's.
    pub(super) fn append(&mut self, mut doclist: &[u8]) -> Result<(), S::Error> {
        let mut rowid = 0_i64;
        while let Some((step, positions, rest)) = split_entry(doclist) {
            rowid = rowid.wrapping_add(step);
            self.entry(rowid, positions)?;
            doclist = rest;
            if self.leaf_is_fresh {
                continue;
            }
            // Entries that fit on this leaf need no recoding, and are copied together.
            let (start, room) = (doclist, self.room());
            while let Some((step, _, rest)) = split_entry(doclist)
                && start.len() - rest.len() < room
            {
                (rowid, doclist) = (rowid.wrapping_add(step), rest);
            }
            self.leaf.extend_from_slice(&start[..start.len() - doclist.len()]);
            self.rowid = Some(rowid);
        }
        Ok(())
    }

    pub(super) fn finish(mut self) -> Result<Option<Segment>, S::Error> {
        if self.leaf.len() > LEAF_HEADER {
            self.end_leaf()?;
        }
        if self.page == 1 {
            return Ok(None);
        }
        self.end_separator()?;
        Ok(Some(Segment { id: SEGMENT, first_page: 1, last_page: self.page - 1 }))
    }

    fn room(&self) -> usize {
        self.leaf_size.saturating_sub(self.leaf.len() + self.footer.len())
    }

    fn entry(&mut self, rowid: i64, mut positions: &[u8]) -> Result<(), S::Error> {
        if self.room() == 0 {
            self.end_leaf()?;
        }
        let mut base = self.rowid.replace(rowid).unwrap_or(0);
        if core::mem::take(&mut self.leaf_is_fresh) {
            let at = self.leaf.len() as u16;
            self.leaf[..2].copy_from_slice(&at.to_be_bytes());
            self.add_skip(rowid)?;
            base = 0;
        }
        varint::push(&mut self.leaf, rowid.wrapping_sub(base) as u64);
        varint::push(&mut self.leaf, 2 * positions.len() as u64);
        while positions.len() > self.room() {
            // A leaf must end between two varints, and a varint ends at a byte below 0x80.
            let boundary = positions[..self.room()].iter().rposition(|byte| *byte < 0x80);
            let fitting;
            (fitting, positions) = positions.split_at(boundary.map_or(self.room(), |at| at + 1));
            let is_split = fitting.last().is_some_and(|byte| *byte >= 0x80);
            let tail = positions.iter().position(|byte| *byte < 0x80).filter(|_| is_split);
            let (tail, rest) = positions.split_at(tail.map_or(0, |at| at + 1));
            self.leaf.extend_from_slice(fitting);
            self.leaf.extend_from_slice(tail);
            positions = rest;
            self.end_leaf()?;
        }
        self.leaf.extend_from_slice(positions);
        Ok(())
    }

    fn end_leaf(&mut self) -> Result<(), S::Error> {
        let footer_at = self.leaf.len() as u16;
        self.leaf[2..LEAF_HEADER].copy_from_slice(&footer_at.to_be_bytes());
        if self.footer.is_empty() {
            self.termless_leaves += 1;
            if self.leaf_is_fresh && !self.skips[0].bytes.is_empty() {
                self.skips[0].bytes.push(0);
            }
        }
        self.leaf.append(&mut self.footer);
        self.sink.leaf(leaf_id(SEGMENT, self.page), &self.leaf)?;
        self.leaf.clear();
        self.leaf.resize(LEAF_HEADER, 0);
        (self.page, self.last_term_at, self.leaf_is_fresh) = (self.page + 1, 0, true);
        Ok(())
    }

    fn add_skip(&mut self, rowid: i64) -> Result<(), S::Error> {
        let mut child = self.page;
        for height in 0.. {
            let is_full = self.skips[height].bytes.len() >= self.leaf_size;
            if is_full {
                let full = &mut self.skips[height];
                let (number, first_rowid) = (full.number, full.first_rowid);
                full.bytes[0] = 1;
                self.sink.skips(skip_id(SEGMENT, height, number), &full.bytes)?;
                full.bytes.clear();
                full.number += 1;
                if self.skips.len() == height + 1 {
                    let mut root = SkipPage { number, ..SkipPage::default() };
                    root.push(number, first_rowid, false);
                    self.skips.push(root);
                }
            }
            self.skips[height].push(child, rowid, is_full);
            if !is_full {
                break;
            }
            child = self.skips[height].number;
        }
        Ok(())
    }

    fn end_separator(&mut self) -> Result<(), S::Error> {
        let is_long = core::mem::take(&mut self.termless_leaves) >= LEAVES_WORTH_SKIPPING;
        let has_skips = is_long && !self.skips[0].bytes.is_empty();
        for (height, page) in self.skips.iter().enumerate().filter(|_| has_skips) {
            self.sink.skips(skip_id(SEGMENT, height, page.number), &page.bytes)?;
        }
        self.skips.truncate(1);
        self.skips[0].bytes.clear();
        let term = core::mem::take(&mut self.separator.term);
        self.sink.separator(SEGMENT, Separator { term, has_skips, ..self.separator })
    }
}

/// The first entry's step in rowid and its positions, and the entries after it.
#[inline]
fn split_entry(mut doclist: &[u8]) -> Option<(i64, &[u8], &[u8])> {
    let (step, size) = (varint::take(&mut doclist)?, varint::take(&mut doclist)?);
    let (positions, rest) = doclist.split_at_checked(usize::try_from(size / 2).ok()?)?;
    Some((step as i64, positions, rest))
}
