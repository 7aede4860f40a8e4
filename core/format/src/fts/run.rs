//! Inverting a batch of rows in memory.
//!
//! A run lists terms in order. Each is a length and its bytes, then a length and its doclist: for
//! each row the step in rowid, twice the length of its positions, and the positions.

use alloc::vec::Vec;
use core::hint::select_unpredictable;

use super::terms::Terms;
use super::{NEW_COLUMN, Oracle, Tokenizer};
use crate::varint;

/// Gathers rows, and turns them into a run. It takes about 12 bytes of memory for each token.
#[derive(Default)]
pub struct RunBuilder {
    terms: Terms,
    /// The term of each token, in the order read.
    tokens: Vec<u32>,
    values: Vec<ValueSpan>,
    /// For each token in order of term, its value's number and then its position.
    sorted: Vec<u64>,
}

/// One column of one row.
struct ValueSpan {
    rowid: i64,
    column: u32,
    tokens: u32,
}

impl RunBuilder {
    /// Adds one column's text, and returns how many tokens it has.
    ///
    /// Rowids must ascend, and columns within a row; a row may not be split between runs.
    pub fn add<O: Oracle>(
        &mut self,
        tokenizer: &mut Tokenizer<O>,
        (rowid, column): (i64, u32),
        text: &[u8],
    ) -> Result<u32, O::Error> {
        let before = self.tokens.len();
        let outcome = tokenizer.run(
            text,
            #[inline(always)]
            |token| self.tokens.push(self.terms.count(token)),
        );
        let tokens = (self.tokens.len() - before) as u32;
        if tokens > 0 {
            self.values.push(ValueSpan { rowid, column, tokens });
        }
        outcome.map(|()| tokens)
    }

    /// Roughly how many bytes the rows so far will need while they are sorted.
    pub fn footprint(&self) -> usize {
        self.tokens.len() * 12 + self.terms.footprint()
    }

    /// Appends the run to `out`, and starts afresh.
    pub fn finish(&mut self, out: &mut Vec<u8>) {
        let (order, mut places) = (self.terms.in_order(), self.terms.counts());
        // A counting sort: each term's count becomes the place of its next token.
        let mut next = 0;
        for &term in &order {
            next += core::mem::replace(&mut places[term as usize], next);
        }
        self.sorted.resize(self.tokens.len().max(self.sorted.len()), 0);
        let mut rest = &self.tokens[..];
        for (number, value) in (0_u64..).zip(&self.values) {
            let own;
            (own, rest) = rest.split_at(value.tokens as usize);
            for (position, &term) in (number << 32..).zip(own) {
                let place = &mut places[term as usize];
                self.sorted[*place as usize] = position;
                *place += 1;
            }
        }

        let (mut start, mut doclist) = (0, Vec::new());
        for &term in &order {
            let end = places[term as usize] as usize;
            let length = self.encode(&self.sorted[start..end], &mut doclist);
            for part in [self.terms.bytes(term), &doclist[..length]] {
                varint::push(out, part.len() as u64);
                out.extend_from_slice(part);
            }
            start = end;
        }
        self.terms.clear();
        self.tokens.clear();
        self.values.clear();
    }

    /// Writes one term's doclist at the start of `out`, and returns its length.
    fn encode(&self, hits: &[u64], out: &mut Vec<u8>) -> usize {
        /// The most that one hit adds: a rowid, a size, a column and a position.
        const ROOM: usize = 32;
        let (mut rowid, mut at, mut size_at, mut previous) = (0_i64, 0, 0, u64::MAX);
        for &hit in hits {
            if out.len() < at + ROOM {
                out.resize(2 * (at + ROOM), 0);
            }
            if hit >> 32 != previous >> 32 {
                let value = &self.values[(hit >> 32) as usize];
                if at == 0 || rowid != value.rowid {
                    if at > 0 {
                        at = close_entry(out, size_at, at);
                    }
                    size_at = put(out, at, value.rowid.wrapping_sub(rowid) as u64);
                    (rowid, at) = (value.rowid, size_at + 1);
                }
                if value.column != 0 {
                    out[at] = NEW_COLUMN;
                    at = put(out, at + 1, value.column.into());
                }
                previous = hit >> 32 << 32;
            }
            at = put(out, at, hit - previous + 2);
            previous = hit;
        }
        close_entry(out, size_at, at)
    }
}

/// Writes a varint, and returns where it ends. Whether it takes one byte or two cannot be
/// predicted, so that is computed without a branch.
#[inline(always)]
fn put(out: &mut [u8], at: usize, value: u64) -> usize {
    if value >= 0x4000 {
        return put_long(out, at, value);
    }
    let (high, low, is_long) = ((value >> 7) as u8 | 0x80, value as u8 & 0x7f, value >= 0x80);
    out[at..at + 2].copy_from_slice(&[select_unpredictable(is_long, high, low), low]);
    at + 1 + usize::from(is_long)
}

#[inline(never)]
fn put_long(out: &mut [u8], at: usize, value: u64) -> usize {
    let (bytes, length) = varint::encode(value);
    out[at..at + length].copy_from_slice(&bytes[..length]);
    at + length
}

/// Writes the size of an entry's positions into the byte left for it, which is seldom too small.
/// Returns where the entry then ends.
#[inline(always)]
fn close_entry(out: &mut [u8], size_at: usize, end: usize) -> usize {
    let size = 2 * (end - size_at - 1) as u64;
    if size < 0x80 {
        out[size_at] = size as u8;
        return end;
    }
    let extra = varint::len(size) - 1;
    out.copy_within(size_at + 1..end, size_at + 1 + extra);
    put_long(out, size_at, size);
    end + extra
}
