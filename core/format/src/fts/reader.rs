//! Reading a segment from its first term to its last, trusting nothing in it.

use alloc::vec::Vec;

use super::terms::prefix;
use super::{LEAF_HEADER, MAIN_INDEX, Segment, leaf_id};
use crate::{be16, varint};

/// The rows of an index's `%_data` table.
pub trait Blocks {
    /// Why a row could not be read.
    type Error;

    /// Appends the block with this rowid to `out`; nothing if there is none.
    fn read(&self, id: i64, out: &mut Vec<u8>) -> Result<(), Self::Error>;
}

/// Why an index was not read to its end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault<E> {
    /// The block with this rowid is missing, malformed, or at odds with the others.
    Malformed(i64),
    /// [`Blocks::read`] failed.
    Unread(E),
}

pub(super) type Read<T, B> = Result<T, Fault<<B as Blocks>::Error>>;

/// Hears of each leaf as it is reached.
pub(super) trait LeafWatcher {
    /// False if that should not be the leaf's first term, after `previous` on an earlier leaf.
    fn first_term(&mut self, page: u32, previous: &[u8], term: &[u8]) -> bool;

    /// The leaf goes on with an earlier leaf's doclist, at this rowid.
    fn first_rowid(&mut self, page: u32, rowid: i64);
}

pub(super) struct SegmentReader<'a, B, W> {
    pub(super) blocks: &'a B,
    pub(super) segment: Segment,
    pub(super) watcher: W,
    page: u32,
    leaf: Vec<u8>,
    at: usize,
    /// Where the leaf's next term starts, or its footer if it has no more.
    stop: usize,
    footer: usize,
    footer_at: usize,
    /// Whether neither a term nor a rowid has yet begun on this leaf.
    leaf_is_fresh: bool,
    leaf_has_term: bool,
    pub(super) term: Vec<u8>,
    /// Sorts as the start of `term` does, and is quicker to compare.
    pub(super) term_prefix: u64,
    rowid: Option<i64>,
    spanning: Vec<u8>,
}

impl<'a, B: Blocks, W: LeafWatcher> SegmentReader<'a, B, W> {
    pub(super) fn new(blocks: &'a B, segment: Segment, watcher: W) -> Self {
        Self {
            blocks,
            segment,
            watcher,
            page: segment.first_page.checked_sub(1).unwrap_or(segment.last_page),
            leaf: Vec::new(),
            at: 0,
            stop: 0,
            footer: 0,
            footer_at: 0,
            leaf_is_fresh: false,
            leaf_has_term: false,
            term: Vec::new(),
            term_prefix: 0,
            rowid: None,
            spanning: Vec::new(),
        }
    }

    /// Steps to the next term, once the last one's entries have all been read. False at the end.
    pub(super) fn next_term(&mut self) -> Read<bool, B> {
        if self.at == self.footer && !self.next_leaf()? {
            return Ok(false);
        }
        self.read_term().ok_or_else(|| self.fault())?;
        Ok(true)
    }

    /// The current term's next row, and its positions. None at all mark it as deleted.
    #[inline(always)]
    pub(super) fn next_entry(&mut self) -> Read<Option<(i64, &[u8])>, B> {
        if self.at == self.stop {
            let goes_on = self.at == self.footer && self.next_leaf()? && self.at < self.stop;
            if !goes_on {
                return if self.rowid.is_some() { Ok(None) } else { Err(self.fault()) };
            }
        }
        let (rowid, size) = self.read_entry_header().ok_or_else(|| self.fault())?;
        if size > self.stop - self.at {
            self.gather(size)?;
            return Ok(Some((rowid, &self.spanning)));
        }
        self.at += size;
        Ok(Some((rowid, &self.leaf[self.at - size..self.at])))
    }

    /// Passes over the rest of the current term's entries, checking only how they are laid out.
    pub(super) fn skip_entries(&mut self) -> Read<(), B> {
        while let Some((mut rowid, _)) = self.next_entry()? {
            if self.leaf_is_fresh {
                continue;
            }
            // Nearly every entry has a short step and size, and ends on its own leaf.
            let mut rest = &self.leaf[self.at..self.stop];
            while let Some((step @ 1..0x4000, length)) = varint::read(rest)
                && let Some(&size @ ..0x80) = rest.get(length)
                && let Some(after) = rest.get(length + 1 + usize::from(size / 2)..)
                && let Some(next) = rowid.checked_add(step as i64)
            {
                (rest, rowid) = (after, next);
            }
            (self.at, self.rowid) = (self.stop - rest.len(), Some(rowid));
        }
        Ok(())
    }

    pub(super) fn fault(&self) -> Fault<B::Error> {
        Fault::Malformed(leaf_id(self.segment.id, self.page))
    }

    fn read_term(&mut self) -> Option<()> {
        let start = Some(self.at).filter(|at| *at == self.stop && *at < self.footer)?;
        self.find_stop(start)?;
        let mut rest = self.leaf.get(start..self.stop)?;
        let mut length = || usize::try_from(varint::take(&mut rest)?).ok();
        let shared = if self.leaf_has_term { length()? } else { 0 };
        let added = length()?;
        let (suffix, rest) = rest.split_at_checked(added)?;
        let in_order = suffix > self.term.get(shared..)?;
        let in_place = self.leaf_has_term || self.watcher.first_term(self.page, &self.term, suffix);
        let misleads = self.leaf_is_fresh && be16(&self.leaf, 0) != Some(0);
        self.term.truncate(shared);
        self.term.extend_from_slice(suffix);
        self.term_prefix = prefix(&self.term);
        self.at = self.stop - rest.len();
        (self.rowid, self.leaf_is_fresh, self.leaf_has_term) = (None, false, true);
        (in_order && in_place && !misleads && self.term.first() == Some(&MAIN_INDEX)).then_some(())
    }

    #[inline(always)]
    fn read_entry_header(&mut self) -> Option<(i64, usize)> {
        let mut rest = &self.leaf[self.at..self.stop];
        let (step, size) = (varint::take(&mut rest)? as i64, varint::take(&mut rest)?);
        let mut rowid = step.wrapping_add(self.rowid.unwrap_or(0));
        if self.leaf_is_fresh {
            be16(&self.leaf, 0).filter(|first| *first == self.at)?;
            (rowid, self.leaf_is_fresh) = (step, false);
            self.watcher.first_rowid(self.page, rowid);
        }
        self.at = self.stop - rest.len();
        let previous = self.rowid.replace(rowid);
        (previous < Some(rowid)).then_some((rowid, usize::try_from(size / 2).ok()?))
    }

    /// Collects positions that run on over later leaves.
    #[inline(never)]
    fn gather(&mut self, size: usize) -> Read<(), B> {
        self.spanning.clear();
        loop {
            let length = (size - self.spanning.len()).min(self.stop - self.at);
            self.spanning.extend_from_slice(&self.leaf[self.at..self.at + length]);
            self.at += length;
            if self.spanning.len() == size {
                return Ok(());
            }
            if self.at < self.footer || !self.next_leaf()? {
                return Err(self.fault());
            }
        }
    }

    #[inline(never)]
    fn next_leaf(&mut self) -> Read<bool, B> {
        if self.leaf_is_fresh && be16(&self.leaf, 0) != Some(0) {
            return Err(self.fault());
        }
        if self.page >= self.segment.last_page {
            return Ok(false);
        }
        self.page += 1;
        self.leaf.clear();
        self.blocks
            .read(leaf_id(self.segment.id, self.page), &mut self.leaf)
            .map_err(Fault::Unread)?;
        let footer =
            be16(&self.leaf, 2).filter(|at| (LEAF_HEADER + 1..=self.leaf.len()).contains(at));
        self.footer = footer.ok_or_else(|| self.fault())?;
        (self.at, self.footer_at) = (LEAF_HEADER, self.footer);
        (self.leaf_is_fresh, self.leaf_has_term) = (true, false);
        self.find_stop(0).ok_or_else(|| self.fault())?;
        Ok(true)
    }

    /// Finds the term after the one at `previous`.
    fn find_stop(&mut self, previous: usize) -> Option<()> {
        self.stop = self.footer;
        if self.footer_at < self.leaf.len() {
            let (step, length) = varint::read(&self.leaf[self.footer_at..])?;
            self.footer_at += length;
            let next = previous.checked_add(usize::try_from(step).ok()?)?;
            self.stop = Some(next).filter(|next| (self.at..self.footer).contains(next))?;
        }
        Some(())
    }
}
