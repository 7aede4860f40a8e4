//! SQLite's file formats, read and written without SQLite: pages, records, overflow chains,
//! freelists, WAL frames and FTS5 segments.
//!
//! Nothing here touches a file, and no input causes a panic, an endless loop or an allocation out
//! of proportion to the input. Bytes come in through [`Bytes`], and pages through [`Pages`].
//!
//! ```
//! use statekeep_format::varint;
//!
//! let mut bytes = Vec::new();
//! varint::push(&mut bytes, 300);
//! assert_eq!(bytes, [0x82, 0x2c]);
//! assert_eq!(varint::take(&mut &bytes[..]), Some(300));
//! assert_eq!(varint::take(&mut &bytes[..1]), None);
//! ```

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod encoding;
pub mod freelist;
pub mod fts;
pub mod header;
pub mod page;
mod page_set;
mod read_ahead;
pub mod record;
pub mod salvage;
pub mod schema;
mod source;
pub mod sql;
pub mod tree;
pub mod varint;
pub mod wal;

pub use encoding::Encoding;
pub use header::{Geometry, Header};
pub use page_set::PageSet;
pub use read_ahead::{ReadAhead, Stretches};
pub use source::{Bytes, Database, Pages};

fn be16(bytes: &[u8], at: usize) -> Option<usize> {
    Some(u16::from_be_bytes(*bytes.get(at..)?.first_chunk()?).into())
}

fn be32(bytes: &[u8], at: usize) -> Option<u32> {
    Some(u32::from_be_bytes(*bytes.get(at..)?.first_chunk()?))
}
