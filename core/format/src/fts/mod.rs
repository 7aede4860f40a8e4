//! FTS5 indexes with full detail and no prefix indexes: tokenizing, building and reading.
//!
//! To build one, feed rows in rowid order to any number of [`RunBuilder`]s, then [`merge`] their
//! runs into one segment. To check one, [`verify`] its segments, or to go deeper compare their
//! [`digest`] with a [`Digest`] of the rows.

mod check;
mod declaration;
mod long_row;
mod merge;
mod nul;
mod reader;
mod run;
mod structure;
mod terms;
mod tokenizer;
mod writer;

pub use check::{Charted, Digest, Separator, digest, verify};
pub use declaration::{Content, Declaration};
pub use long_row::run_of_long_row;
pub use merge::merge;
pub use nul::NulRule;
pub use reader::{Blocks, Fault};
pub use run::RunBuilder;
pub use structure::{AVERAGES_ID, STRUCTURE_ID, Segment, Structure, Totals};
pub use tokenizer::{Oracle, Scheme, Tokenizer};
pub use writer::{DEFAULT_LEAF_SIZE, Sink};

/// The byte before every term of the main index; prefix indexes would use later digits.
const MAIN_INDEX: u8 = b'0';
/// In a list of positions, this introduces a column number. Steps are stored plus two.
const NEW_COLUMN: u8 = 1;
const LEAF_HEADER: usize = 4;

/// The rowid in `%_data` of a segment's leaf.
fn leaf_id(segment: u32, page: u32) -> i64 {
    (i64::from(segment) << 37) + i64::from(page)
}

/// The rowid in `%_data` of a page of a doclist index, which lists the first rowid on each leaf
/// of one long doclist.
fn skip_id(segment: u32, height: usize, page: u32) -> i64 {
    leaf_id(segment, page) + (1 << 36) + ((height as i64) << 31)
}

/// Spreads the bits of a number.
#[inline]
fn mix(value: u64) -> u64 {
    let product = u128::from(value ^ 0x2545_f491_4f6c_dd1d) * 0x9e37_79b9_7f4a_7c15;
    product as u64 ^ (product >> 64) as u64
}
