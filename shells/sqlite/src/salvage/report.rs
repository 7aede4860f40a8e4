//! What a salvage kept, from where, and what is gone.

use std::path::PathBuf;

use serde::Serialize;

/// The outcome of a salvage.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct SalvageReport {
    /// The file has no trace of a database, as when it is all zeros. Nothing was written.
    pub holds_nothing: bool,
    /// Every table of the new store, but for search indexes.
    pub tables: Vec<SalvagedTable>,
    /// The groups known to have lost rows of the dialect's main table, or parts of them.
    pub affected_groups: Vec<GroupLoss>,
    /// The ids of the rows of that table that were kept in part, and marked so.
    pub partial_rows: Vec<i64>,
    /// The keys of lost groups for which a marked stand-in was made.
    pub placeholders: Vec<String>,
    /// Rows that fit no known table. They are kept in [`Self::lost_and_found`], or else as raw
    /// records in `statekeep_set_aside`.
    pub unplaced_rows: u64,
    /// Rows that were kept though they may have been deleted: the list of free pages is lost, and
    /// so is every index that could tell.
    pub unconfirmed_rows: u64,
    /// Part of the schema is lost together with other pages, which may have been whole tables.
    pub tables_may_be_missing: bool,
    /// The WAL has commits that were not used: it is another file's, or they lie behind damage.
    pub wal_left_out: bool,
    /// Indexes, views and triggers that could not be made again.
    pub skipped_objects: Vec<String>,
    /// Those of them that nothing will make again, and tables whose definitions cannot be read.
    pub lost_objects: Vec<String>,
    /// Indexes and virtual tables that are there and are not right. Only their program can mend them.
    pub unsound_objects: Vec<String>,
    /// Another program's search indexes that were rebuilt, and now cover every row of their tables.
    pub rebuilt_indexes: Vec<String>,
    /// Search indexes that are marked for their program to rebuild again; see [`crate::RebuiltIndex::handed_over`].
    pub handed_over: Vec<String>,
    /// The tables that were made for [`Self::unplaced_rows`].
    pub lost_and_found: Vec<String>,
    /// The pragmas whose values went with the header, and are now the defaults.
    pub lost_settings: Vec<&'static str>,
    /// Why the snapshot could not be used to fill the holes, or not to the end.
    pub snapshot_error: Option<String>,
}

/// What became of one table.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct SalvagedTable {
    /// Its name.
    pub name: String,
    /// Where its list of columns came from.
    pub definition: Definition,
    /// Rows that its tree still led to.
    pub from_tree: u64,
    /// Rows found on pages that nothing led to.
    pub from_orphans: u64,
    /// Rows that the damage took and the snapshot gave back.
    pub from_snapshot: u64,
    /// Rows that lost their end, and got it back from the snapshot.
    pub completed: u64,
    /// Of the rows kept, those that lack their end.
    pub partial: u64,
    /// Of the rows kept, those whose last page is all zeros, which may have been written over it.
    pub suspect: u64,
    /// Rows that break the table's constraints, kept as raw records in `statekeep_set_aside`.
    pub set_aside: u64,
    /// How many rows are known to be gone.
    pub lost: u64,
    /// Whether `lost` is exact. If not, it is a lower bound.
    pub lost_is_exact: bool,
    /// The ranges of row ids, now empty, in which the lost rows lay.
    pub lost_ids: Vec<IdRange>,
}

/// Where a table's list of columns came from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Definition {
    /// The damaged file itself.
    File,
    /// A snapshot, or another store of the same application.
    Donor(PathBuf),
    /// The dialect's layout that suits the rows best.
    KnownLayout,
}

/// Row ids from `first` to `last`, both included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct IdRange {
    /// The lowest id.
    pub first: i64,
    /// The highest id; `None` if the range has no known end.
    pub last: Option<i64>,
}

/// What one group of the [main table](crate::dialect::MainTable) lost.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct GroupLoss {
    /// The group's key.
    pub key: String,
    /// How many of its rows are known to be gone.
    pub lost: u64,
    /// How many were kept in part.
    pub partial: u64,
}

impl SalvageReport {
    pub(super) fn nothing() -> Self {
        Self { holds_nothing: true, ..Self::default() }
    }

    /// True only if it is certain that the new store has every row, whole, and every table, index,
    /// view and trigger.
    pub fn lossless(&self) -> bool {
        !self.holds_nothing
            && !self.tables_may_be_missing
            && !self.wal_left_out
            && self.unplaced_rows == 0
            && self.lost_objects.is_empty()
            && self.unsound_objects.is_empty()
            && self.tables.iter().all(SalvagedTable::lossless)
    }

    pub(super) fn leave_out(&mut self, object: &str) {
        self.skipped_objects.push(object.into());
        self.lost_objects.push(object.into());
    }

    pub(super) fn has_lost_rows_of(&self, table: &str) -> bool {
        self.table(table).is_some_and(|table| !table.lossless())
    }

    /// The table of this name.
    pub fn table(&self, name: &str) -> Option<&SalvagedTable> {
        self.tables.iter().find(|table| table.name == name)
    }
}

impl SalvagedTable {
    /// How many rows were kept, from all sources.
    pub fn kept(&self) -> u64 {
        self.from_tree + self.from_orphans + self.from_snapshot
    }

    /// True only if it is certain that the table has every row, whole.
    pub fn lossless(&self) -> bool {
        self.lost_is_exact && self.lost + self.partial + self.suspect + self.set_aside == 0
    }
}
