//! Thinning a long history: the older the snapshots, the fewer stay.

use alloc::vec::Vec;

const HOUR: u64 = 3600;
const DAY: u64 = 24 * HOUR;

/// Which snapshots are wanted. Of each period that has any, the newest is.
///
/// Only periods with a snapshot are counted, so a machine that was off for a year, or a clock that
/// jumps ahead, costs no more than the recent ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Thinning {
    /// All that are younger than this many seconds. By default, a day.
    pub recent: u64,
    /// For how many hours. By default, 48.
    pub hours: usize,
    /// For how many days. By default, 30.
    pub days: usize,
    /// For how many weeks. By default, 26.
    pub weeks: usize,
    /// For how many months of 30 days. By default, 60.
    pub months: usize,
}

impl Default for Thinning {
    fn default() -> Self {
        Self { recent: DAY, hours: 48, days: 30, weeks: 26, months: 60 }
    }
}

impl Thinning {
    /// Whether each is wanted, given their ages from the newest on, and the time in Unix seconds.
    pub fn wanted(self, now: u64, ages: &[u64]) -> Vec<bool> {
        let mut wanted = Vec::from_iter(ages.iter().map(|age| *age < self.recent));
        let rules =
            [(HOUR, self.hours), (DAY, self.days), (7 * DAY, self.weeks), (30 * DAY, self.months)];
        for (length, count) in rules {
            let period = |at: usize| now.saturating_sub(ages[at]) / length;
            let newest = (0..ages.len()).filter(|at| *at == 0 || period(*at) != period(at - 1));
            newest.take(count).for_each(|at| wanted[at] = true);
        }
        wanted
    }
}
