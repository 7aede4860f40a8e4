//! The update guard.

use std::time::Duration;

use statekeep_sqlite::Result;

use super::Root;
use crate::guard::{self, GuardBegun, GuardFinished, GuardOptions, Guarded};
use crate::home::Home;

impl Root {
    /// Snapshots `homes` before an update, whether or not the update will change anything.
    ///
    /// It fails if any of them gets no good snapshot, unless it is forced. A broken search index
    /// or a bad text value is only a warning.
    pub fn guard_begin(&self, homes: &[Home], options: GuardOptions) -> Result<GuardBegun> {
        self.change(|locked| guard::begin(locked, homes, options))
    }

    /// Looks at every store after the update, waiting up to `wait` for those that are busy.
    ///
    /// A sound store is left alone. A damaged one is repaired if that loses no row, and otherwise
    /// restored from this run's snapshot and no other. It can be called again for the profiles that
    /// are [worth retrying](Guarded::is_worth_retrying).
    pub fn guard_finish(&self, token: &str, wait: Duration) -> Result<GuardFinished> {
        let stays_open = Guarded::is_worth_retrying;
        self.change(|locked| guard::look_after(locked, token, wait, stays_open))
    }

    /// As [`Self::guard_finish`], for an update of which parts may still be running: the run stays
    /// open for every profile that is there, to be finished once they have ended.
    pub fn guard_check(&self, token: &str, wait: Duration) -> Result<GuardFinished> {
        let stays_open = |it: &Guarded| it.outcome.is_settled() || it.is_worth_retrying();
        self.change(|locked| guard::look_after(locked, token, wait, stays_open))
    }

    /// The tokens of the guarded runs that have begun and are not settled.
    pub fn open_guards(&self) -> Result<Vec<String>> {
        guard::open_tokens(&self.layout)
    }
}
