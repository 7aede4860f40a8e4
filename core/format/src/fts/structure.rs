//! The two records that describe a whole index: its list of segments, and its totals.

use alloc::vec;
use alloc::vec::Vec;

use crate::varint;

/// The rowid in `%_data` of the [`Totals`].
pub const AVERAGES_ID: i64 = 1;
/// The rowid in `%_data` of the [`Structure`].
pub const STRUCTURE_ID: i64 = 10;

const MOST_SEGMENTS: u64 = 2000;
const MOST_LEVELS: u64 = 64;

/// One sorted sequence of leaves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Segment {
    /// Its number, which is part of its blocks' rowids.
    pub id: u32,
    /// Its first leaf. A merge in progress has consumed any before it; 0 if it has consumed all.
    pub first_page: u32,
    /// Its last leaf.
    pub last_page: u32,
}

/// An index's segments.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Structure {
    /// Newest first: where two speak of the same term and row, the earlier is right.
    pub segments: Vec<Segment>,
}

impl Structure {
    /// `None` if the record is malformed, or is of the kind that contentless-delete tables use.
    pub fn parse(record: &[u8]) -> Option<Self> {
        let mut rest = record.get(4..)?;
        let mut take = |most: u64| varint::take(&mut rest).filter(|value| *value <= most);
        let (levels, total) = (take(MOST_LEVELS)?, take(MOST_SEGMENTS)?);
        let _writes = take(u64::MAX)?;
        let (mut segments, mut merging) = (Vec::<Segment>::new(), 0);
        for _ in 0..levels {
            let receives_merge = merging > 0;
            merging = take(total)?;
            let count = take(total).filter(|n| *n >= merging.max(receives_merge.into()))?;
            let newer = segments.len();
            for _ in 0..count {
                let id = take(MOST_SEGMENTS)? as u32;
                let first_page = take(i32::MAX as u64)? as u32;
                let last_page = take(i32::MAX as u64)? as u32;
                if id == 0 || last_page < first_page || segments.iter().any(|s| s.id == id) {
                    return None;
                }
                segments.push(Segment { id, first_page, last_page });
            }
            segments[newer..].reverse();
        }
        (merging == 0 && segments.len() as u64 == total).then_some(Self { segments })
    }

    /// The record of an index that holds `rows` rows in one segment, or in none.
    pub fn encode_single(segment: Option<Segment>, rows: u64) -> Vec<u8> {
        let mut record = vec![0; 4];
        let Some(Segment { id, first_page, last_page }) = segment else {
            record.extend([0; 3]);
            return record;
        };
        // FTS5 merges four segments into one of the next level. This is the level that so many
        // single-row commits would have reached, so later ones do not soon rewrite it.
        let level = u64::from(rows.max(1).ilog2() / 2 + 1);
        let empty_levels = (0..2 * level).map(|_| 0);
        let own_level = [0, 1, id, first_page, last_page].map(u64::from);
        for value in
            [level + 1, 1, last_page.into()].into_iter().chain(empty_levels).chain(own_level)
        {
            varint::push(&mut record, value);
        }
        record
    }
}

/// How many rows an index has, and how many tokens in each column. Ranking needs them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Totals {
    rows: u64,
    tokens: Vec<u64>,
}

impl Totals {
    /// Totals of no rows.
    pub fn new(columns: usize) -> Self {
        Self { rows: 0, tokens: vec![0; columns] }
    }

    /// Reads the record. That of a new index is empty.
    pub fn parse(mut record: &[u8], columns: usize) -> Option<Self> {
        if record.is_empty() {
            return Some(Self::new(columns));
        }
        let rows = varint::take(&mut record)?;
        let tokens = (0..columns).map(|_| varint::take(&mut record)).collect::<Option<_>>()?;
        record.is_empty().then_some(Self { rows, tokens })
    }

    /// The number of rows.
    pub fn rows(&self) -> u64 {
        self.rows
    }

    /// Counts one row, given its record in `%_docsize`: a varint for each column.
    pub fn add_row(&mut self, mut sizes: &[u8]) {
        self.rows += 1;
        for total in &mut self.tokens {
            *total = total.wrapping_add(varint::take(&mut sizes).unwrap_or(0));
        }
    }

    /// The record.
    pub fn encode(&self) -> Vec<u8> {
        let mut record = Vec::new();
        for value in [&self.rows].into_iter().chain(&self.tokens) {
            varint::push(&mut record, *value);
        }
        record
    }
}
