//! What a salvage kept, in terms of sessions and messages.

use serde::Serialize;
use statekeep_sqlite::{GroupLoss, SalvageReport, SalvagedTable};

/// The outcome of a salvage.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Salvaged {
    /// The file has no trace of a database, as when it is all zeros. Nothing was written.
    pub holds_nothing: bool,
    /// Every table of the new store, but for search indexes.
    pub tables: Vec<SalvagedTable>,
    /// The sessions known to have lost messages, or parts of them.
    pub affected_sessions: Vec<SessionLoss>,
    /// The ids of messages that were kept in part, and marked so.
    pub partial_messages: Vec<i64>,
    /// The ids of lost sessions for which a marked stand-in was made.
    pub placeholder_sessions: Vec<String>,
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
    #[serde(skip)]
    is_lossy: bool,
}

/// What one session lost.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct SessionLoss {
    /// The session's id.
    pub session: String,
    /// How many of its messages are known to be gone.
    pub lost_messages: u64,
    /// How many were kept in part.
    pub partial_messages: u64,
}

impl Salvaged {
    /// True only if it is certain that the new store has every row, whole, and every table, index,
    /// view and trigger.
    pub fn lossless(&self) -> bool {
        !self.is_lossy
    }

    /// The table of this name.
    pub fn table(&self, name: &str) -> Option<&SalvagedTable> {
        self.tables.iter().find(|table| table.name == name)
    }

    /// How many rows came from a snapshot, in whole or in part.
    pub(crate) fn rows_from_snapshot(&self) -> u64 {
        self.tables.iter().map(|table| table.from_snapshot + table.completed).sum()
    }
}

impl From<SalvageReport> for Salvaged {
    fn from(report: SalvageReport) -> Self {
        let session = |group: GroupLoss| SessionLoss {
            session: group.key,
            lost_messages: group.lost,
            partial_messages: group.partial,
        };
        Self {
            is_lossy: !report.lossless(),
            holds_nothing: report.holds_nothing,
            tables: report.tables,
            affected_sessions: report.affected_groups.into_iter().map(session).collect(),
            partial_messages: report.partial_rows,
            placeholder_sessions: report.placeholders,
            unplaced_rows: report.unplaced_rows,
            unconfirmed_rows: report.unconfirmed_rows,
            tables_may_be_missing: report.tables_may_be_missing,
            wal_left_out: report.wal_left_out,
            skipped_objects: report.skipped_objects,
            lost_objects: report.lost_objects,
            unsound_objects: report.unsound_objects,
            rebuilt_indexes: report.rebuilt_indexes,
            handed_over: report.handed_over,
            lost_and_found: report.lost_and_found,
            lost_settings: report.lost_settings,
            snapshot_error: report.snapshot_error,
        }
    }
}
