//! Which snapshots may go.

use alloc::vec::Vec;

/// What to keep. A snapshot stays if either rule wants it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Retention {
    /// Keep this many of the newest.
    pub count: usize,
    /// Keep any that is younger than this many seconds.
    pub seconds: u64,
}

/// One of a profile's snapshots.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Candidate {
    /// Its age in seconds; 0 if the clock has since gone back.
    pub age: u64,
    /// Whether it is intact and sound.
    pub good: bool,
    /// Whether it has messages.
    pub has_rows: bool,
    /// Whether unfinished work needs it.
    pub needed: bool,
}

impl Retention {
    /// The positions of the snapshots that may go, given all of them, newest first.
    ///
    /// The last good one always stays. So does the last good one with messages, or a few snapshots
    /// of a store that had just been emptied would push out the only copy of its history.
    pub fn expendable(self, newest_first: &[Candidate]) -> Vec<usize> {
        let last_good = newest_first.iter().position(|one| one.good);
        let last_with_rows = newest_first.iter().position(|one| one.good && one.has_rows);
        let may_go = |(at, one): &(usize, &Candidate)| {
            *at >= self.count
                && one.age >= self.seconds
                && !one.needed
                && ![last_good, last_with_rows].contains(&Some(*at))
        };
        newest_first.iter().enumerate().filter(may_go).map(|(at, _)| at).collect()
    }
}
