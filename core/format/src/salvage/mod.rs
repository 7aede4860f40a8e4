//! The rules by which rows are taken from a damaged file.
//!
//! A row counts if its tree still leads to it, or if it lies on an orphan: a page that no tree and
//! no freelist claims, whose rows have the table's shape and fall in a range of keys that the tree
//! has lost. Everything else that is still legible was deleted, and stays so.

mod naming;
mod orphans;
mod payload;
mod shape;

pub use naming::{Beginning, Claim};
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
    /// What several say together.
    pub fn of_all(each: &[Self]) -> Self {
        each.iter().copied().max().unwrap_or(Self::Silent)
    }

    /// From the answer of [`contains`](crate::tree::contains).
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

/// Whether an id meant the same row when the damage came as it does in an older copy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Sameness {
    /// Nothing that survives can tell.
    #[default]
    Unknown,
    /// Something shows that it did.
    Same,
    /// Something shows that the id was given out again. This outweighs the rest.
    Other,
}

impl Sameness {
    /// From the nearest surviving rows, and from the row's length if an index has that.
    ///
    /// Ids rise, so two copies that agree on one row have the same past below it. An edit changes a
    /// length too, so that counts only where nothing vouches for the row.
    pub fn without_index(below: Self, above: Self, length: Self) -> Self {
        if above == Self::Unknown && (below == Self::Other || length == Self::Other) {
            return Self::Other;
        }
        above
    }

    /// Whether the older row may be used, given all that the indexes say of its keys.
    pub fn admits(self, testimonies: &[Testimony]) -> bool {
        self == Self::Same || (self == Self::Unknown && !testimonies.contains(&Testimony::Absent))
    }
}

/// How well a file reads, with or without its WAL.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Soundness {
    /// Whether the whole schema is legible.
    pub has_schema: bool,
    /// Bad pages, broken chains, and indexes that are out of step with their tables.
    pub faults: u64,
    /// The records that its trees lead to.
    pub entries: u64,
}

impl Soundness {
    /// Whether a file that reads like this alone should be salvaged without the WAL through which
    /// it reads like `together`. A file's own WAL hides damage and adds none; but a file that has
    /// most of its rows only there is never the better for leaving it out.
    pub fn disowns_wal(self, together: Self) -> bool {
        self.has_schema && self.faults < together.faults && self.entries >= together.entries / 2
    }
}
