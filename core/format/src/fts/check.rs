//! Checking an index: that it is well formed, and that it says what its rows say.

use alloc::vec::Vec;
use core::hint::select_unpredictable;

use super::reader::{LeafWatcher, Read, SegmentReader};
use super::tokenizer::Token;
use super::{Blocks, Fault, NEW_COLUMN, Oracle, Segment, Tokenizer, mix, skip_id};
use crate::varint;

/// A row of `%_idx`, which leads a search to the leaf where a term would be.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Separator {
    /// Above every term on earlier leaves, and at most the first on this one.
    pub term: Vec<u8>,
    /// The leaf.
    pub page: u32,
    /// Whether the leaf's last doclist has an index of its own.
    pub has_skips: bool,
}

impl Separator {
    /// From the row's `term` and `pgno`.
    pub fn from_row(term: Vec<u8>, pgno: i64) -> Self {
        Self { term, page: u32::try_from(pgno >> 1).unwrap_or(u32::MAX), has_skips: pgno & 1 == 1 }
    }

    /// The row's `pgno`.
    pub fn pgno(&self) -> i64 {
        i64::from(self.page) << 1 | i64::from(self.has_skips)
    }
}

/// A segment, and its rows of `%_idx` in order of term.
pub type Charted = (Segment, Vec<Separator>);

type Checker<'a, B> = SegmentReader<'a, B, Landmarks<'a>>;

/// Checks each segment's layout: its terms, rowids and sizes, and all that leads a search to them.
/// Positions are not decoded.
pub fn verify<B: Blocks>(blocks: &B, segments: &[Charted]) -> Read<(), B> {
    for mut reader in checkers(blocks, segments) {
        while next_term(&mut reader)? {
            reader.skip_entries()?;
        }
    }
    Ok(())
}

fn checkers<'a, B: Blocks>(
    blocks: &'a B,
    segments: &'a [Charted],
) -> impl Iterator<Item = Checker<'a, B>> {
    segments.iter().filter(|(segment, _)| segment.first_page != 0).map(|(segment, rows)| {
        let first_page = segment.first_page;
        let merged_away = rows.iter().take_while(|row| row.page < first_page).count();
        let live = &rows[merged_away..];
        let landmarks = Landmarks { first_page, live, ahead: live, rowids: Vec::new() };
        SegmentReader::new(blocks, *segment, landmarks)
    })
}

/// Steps to the next term. After the last, it checks the landmarks against the leaves that it saw.
#[inline]
fn next_term<B: Blocks>(reader: &mut Checker<'_, B>) -> Read<bool, B> {
    if reader.next_term()? { Ok(true) } else { check_landmarks(reader).map(|()| false) }
}

fn check_landmarks<B: Blocks>(reader: &Checker<'_, B>) -> Read<(), B> {
    let (blocks, segment, live) = (reader.blocks, reader.segment, reader.watcher.live);
    if !reader.watcher.ahead.is_empty() {
        return Err(reader.fault());
    }
    let mut page = Vec::new();
    for (index, separator) in live.iter().enumerate().filter(|(_, row)| row.has_skips) {
        let end = live.get(index + 1).map_or(segment.last_page, |next| next.page);
        let rowids = &reader.watcher.rowids;
        let upto = |page| rowids.partition_point(|(leaf, _)| *leaf <= page);
        let mut expected = &rowids[upto(separator.page)..upto(end)];
        // Each page of the lowest level lists the first rowids of some more leaves.
        for number in separator.page.. {
            let id = skip_id(segment.id, 0, number);
            page.clear();
            blocks.read(id, &mut page).map_err(Fault::Unread)?;
            expected = match_skips(&page, expected).ok_or(Fault::Malformed(id))?;
            if expected.is_empty() {
                break;
            }
        }
    }
    Ok(())
}

struct Landmarks<'a> {
    first_page: u32,
    live: &'a [Separator],
    ahead: &'a [Separator],
    rowids: Vec<(u32, i64)>,
}

impl LeafWatcher for Landmarks<'_> {
    fn first_term(&mut self, page: u32, previous: &[u8], term: &[u8]) -> bool {
        match self.ahead.split_first() {
            Some((row, rest)) if row.page == page => {
                self.ahead = rest;
                *row.term <= *term && (page == self.first_page || *previous < *row.term)
            }
            // A merge in progress rewrites the first leaf that it leaves, and adds no row for it.
            _ => page == self.first_page && page > 1,
        }
    }

    fn first_rowid(&mut self, page: u32, rowid: i64) {
        self.rowids.push((page, rowid));
    }
}

/// Matches one page of a doclist index with the start of `expected`, and returns the rest.
fn match_skips<'a>(page: &[u8], mut expected: &'a [(u32, i64)]) -> Option<&'a [(u32, i64)]> {
    let mut rest = page.get(1..)?;
    let (mut leaf, mut rowid) = (varint::take(&mut rest)?, varint::take(&mut rest)? as i64);
    loop {
        let first = expected.split_off_first()?;
        (u64::from(first.0) == leaf && first.1 == rowid).then_some(())?;
        // A zero stands for a leaf on which no entry starts.
        let Some(skipped) = rest.iter().position(|byte| *byte != 0) else { return Some(expected) };
        rest = &rest[skipped..];
        leaf += skipped as u64 + 1;
        rowid = rowid.wrapping_add(varint::take(&mut rest)? as i64);
    }
}

/// A checksum of a set of tokens with their rows, columns and positions, whatever their order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Digest(u64);

impl Digest {
    /// Adds one column's text, and returns how many tokens it has.
    pub fn add<O: Oracle>(
        &mut self,
        tokenizer: &mut Tokenizer<O>,
        (rowid, column): (i64, u32),
        text: &[u8],
    ) -> Result<u32, O::Error> {
        let (row, start) = (mix(rowid as u64), u64::from(column) << 32);
        let (mut place, mut sum) = (start, self.0);
        tokenizer.run(text, |token| {
            sum = sum.wrapping_add(mix(token.key ^ row).wrapping_mul(weight(place)));
            place += 1;
        })?;
        self.0 = sum;
        Ok((place - start) as u32)
    }

    /// Adds the tokens of another digest.
    pub fn absorb(&mut self, other: Self) {
        self.0 = self.0.wrapping_add(other.0);
    }

    #[inline]
    fn add_entry(&mut self, key: u64, rowid: i64, weights: u64) {
        self.0 = self.0.wrapping_add(mix(key ^ mix(rowid as u64)).wrapping_mul(weights));
    }
}

/// Not linear, so that moving two tokens by opposite amounts shows.
#[inline]
fn weight(place: u64) -> u64 {
    let shifted = place.wrapping_add(0x9e37_79b9_7f4a_7c15);
    shifted.wrapping_mul(shifted)
}

/// The sum of the weights of a list of positions. It goes byte by byte with no branch on where a
/// varint ends, which cannot be predicted.
#[inline]
fn weigh(positions: &[u8]) -> Option<u64> {
    let (mut place, mut sum, mut value, mut bytes) = (0_u64, 0_u64, 0_u64, positions.iter());
    while let Some(&byte) = bytes.next() {
        value = value << 7 | u64::from(byte & 0x7f);
        let is_last = byte < 0x80;
        if value | u64::from(byte & 0x80) == u64::from(NEW_COLUMN) {
            let mut rest = bytes.as_slice();
            (place, value) = (varint::take(&mut rest)? << 32, 0);
            bytes = rest.iter();
            continue;
        }
        place = place.wrapping_add(select_unpredictable(is_last, value.wrapping_sub(2), 0));
        sum = sum.wrapping_add(select_unpredictable(is_last, weight(place), 0));
        value = select_unpredictable(is_last, 0, value);
    }
    (value == 0).then_some(sum)
}

/// Checks all that [`verify`] does, and digests everything that a search of the index could find.
/// `segments` are in the order of [`Structure::segments`](super::Structure::segments).
pub fn digest<B: Blocks>(blocks: &B, segments: &[Charted]) -> Read<Digest, B> {
    let mut readers = Vec::new();
    for mut reader in checkers(blocks, segments) {
        if next_term(&mut reader)? {
            readers.push(reader);
        }
    }
    let (mut digest, mut tied, mut heads) = (Digest::default(), Vec::new(), Vec::new());
    while let Some(least) = readers.iter().map(|reader| reader.term_prefix).min() {
        tied.clear();
        tied.extend((0..readers.len()).filter(|index| readers[*index].term_prefix == least));
        let term = tied.iter().map(|index| &readers[*index].term[1..]).min().unwrap_or_default();
        let key = Token::new(term).key;
        tied.retain(|index| readers[*index].term[1..] == *term);
        for &index in &tied {
            heads.extend(next_weighed(&mut readers[index])?.map(|entry| (entry, index)));
        }
        let mut counted = None;
        // Of equal rowids this picks the first, which is the newest segment's.
        while let Some(at) = (0..heads.len()).min_by_key(|at| heads[*at].0.0) {
            let ((rowid, weights), index) = heads[at];
            if counted.replace(rowid) != Some(rowid) {
                digest.add_entry(key, rowid, weights);
            }
            // Segments seldom interleave, so this one is followed until another has a say.
            let others = heads.iter().filter(|head| head.1 != index);
            let limit = others.map(|head| head.0.0).min().unwrap_or(i64::MAX);
            let mut next = next_weighed(&mut readers[index])?;
            while let Some((rowid, weights)) = next.filter(|entry| entry.0 < limit) {
                digest.add_entry(key, rowid, weights);
                next = next_weighed(&mut readers[index])?;
            }
            match next {
                Some(entry) => heads[at].0 = entry,
                None => _ = heads.remove(at),
            }
        }
        for &index in tied.iter().rev() {
            if !next_term(&mut readers[index])? {
                readers.remove(index);
            }
        }
    }
    Ok(digest)
}

#[inline(always)]
fn next_weighed<B: Blocks>(reader: &mut Checker<'_, B>) -> Read<Option<(i64, u64)>, B> {
    let Some((rowid, positions)) = reader.next_entry()? else { return Ok(None) };
    let weights = weigh(positions).ok_or_else(|| reader.fault())?;
    Ok(Some((rowid, weights)))
}
