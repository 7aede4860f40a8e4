//! Inverting a row whose tokens would not fit in memory together.
//!
//! A row's positions for one term must lie in one run. So the terms are dealt into shares, and the
//! text is read once for each.

use alloc::vec::Vec;

use super::terms::Terms;
use super::{NEW_COLUMN, Oracle, Tokenizer, mix};
use crate::varint;

/// One term's positions, and the last of them.
#[derive(Default)]
struct Positions {
    bytes: Vec<u8>,
    column: u32,
    last: u32,
}

/// Appends to `out` the run of one row's terms that fall to this one of so many shares. Returns how
/// many tokens each column has in all.
pub fn run_of_long_row<O: Oracle>(
    tokenizer: &mut Tokenizer<O>,
    rowid: i64,
    columns: &[impl AsRef<[u8]>],
    (share, shares): (u64, u64),
    out: &mut Vec<u8>,
) -> Result<Vec<u32>, O::Error> {
    let (mut terms, mut lists, mut sizes) = (Terms::default(), Vec::new(), Vec::new());
    for (column, text) in (0..).zip(columns) {
        let mut position = 0;
        tokenizer.run(text.as_ref(), |token| {
            // The upper half, since the dictionary goes by the lower.
            if ((mix(token.key) >> 32) * shares) >> 32 == share {
                let term = terms.count(token) as usize;
                lists.resize_with(lists.len().max(term + 1), Positions::default);
                lists[term].push(column, position);
            }
            position += 1;
        })?;
        sizes.push(position);
    }
    let mut header = Vec::new();
    for term in terms.in_order() {
        let (text, list) = (terms.bytes(term), core::mem::take(&mut lists[term as usize].bytes));
        header.clear();
        varint::push(&mut header, rowid as u64);
        varint::push(&mut header, 2 * list.len() as u64);
        varint::push(out, text.len() as u64);
        out.extend_from_slice(text);
        varint::push(out, (header.len() + list.len()) as u64);
        out.extend_from_slice(&header);
        out.extend_from_slice(&list);
    }
    Ok(sizes)
}

impl Positions {
    fn push(&mut self, column: u32, position: u32) {
        if column != self.column {
            self.bytes.push(NEW_COLUMN);
            varint::push(&mut self.bytes, column.into());
            (self.column, self.last) = (column, 0);
        }
        varint::push(&mut self.bytes, u64::from(position - self.last) + 2);
        self.last = position;
    }
}
