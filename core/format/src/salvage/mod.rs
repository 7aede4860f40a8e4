//! The rules by which rows are taken from a damaged file.
//!
//! A row counts if its tree still leads to it, or if it lies on an orphan: a page that no tree and
//! no freelist claims, whose rows have the table's shape and fall in a range of keys that the tree
//! has lost. Everything else that is still legible was deleted, and stays so.

mod orphans;
mod payload;
mod shape;

pub use orphans::{Orphan, Orphans};
pub use payload::{Payloads, Recovery};
pub use shape::{Affinity, Column, Fit, Shape};

/// What the surviving indexes say of a row that no tree leads to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Testimony {
    /// None could be asked.
    Silent,
    /// One is sound where the row would be, and lacks it.
    Absent,
    /// One lists it. This outweighs another's lacking it.
    Present,
}

impl Testimony {
    /// From the answer of [`contains`](crate::tree::contains). Several combine by `max`.
    pub fn from_lookup(found: Option<bool>) -> Self {
        found.map_or(Self::Silent, |found| if found { Self::Present } else { Self::Absent })
    }

    /// Whether a row counts that lies on an orphan which may be a free page, the freelist being lost.
    pub fn admits_doubtful_orphan(self) -> bool {
        self != Self::Absent
    }

    /// Whether an older copy's row, missing here, was taken by the damage rather than deleted.
    pub fn admits_older_row(self, in_lost_range: bool) -> bool {
        self == Self::Present || (self == Self::Silent && in_lost_range)
    }
}
