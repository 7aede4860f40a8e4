//! The states of an open store: which work a handle accepts, and whether its file may be used.

use core::time::Duration;

use super::Signal;

/// Whether a commit that `writes` are waiting for, the first since `age`, may wait for one more.
///
/// The limits bound how long a write is kept from its answer, and other processes from the lock.
pub fn may_share_commit(writes: usize, age: Duration) -> bool {
    (1..512).contains(&writes) && age < Duration::from_millis(10)
}

/// Why a handle did not accept work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Refusal {
    /// It is closed, or closing.
    Closed,
    /// Its queue is full.
    Full,
}

/// The work that one handle has accepted. Its connections outlive all of it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Admission {
    capacity: usize,
    queued: usize,
    running: usize,
    closing: bool,
}

impl Admission {
    /// An open handle whose queue holds `capacity` jobs.
    pub fn new(capacity: usize) -> Self {
        Self { capacity, queued: 0, running: 0, closing: false }
    }

    /// Accepts work that starts at once.
    pub fn enter(&mut self) -> Result<(), Refusal> {
        if self.closing {
            return Err(Refusal::Closed);
        }
        self.running += 1;
        Ok(())
    }

    /// Accepts work for later.
    pub fn enqueue(&mut self) -> Result<(), Refusal> {
        if !self.closing && self.queued >= self.capacity {
            return Err(Refusal::Full);
        }
        self.enqueue_even_if_full()
    }

    /// Accepts work for later from a caller who waits for it, and so cannot pile more up.
    pub fn enqueue_even_if_full(&mut self) -> Result<(), Refusal> {
        if self.closing {
            return Err(Refusal::Closed);
        }
        self.queued += 1;
        Ok(())
    }

    /// A queued job starts, even if the handle is closing: it was accepted.
    pub fn start_queued(&mut self) {
        self.queued = self.queued.saturating_sub(1);
        self.running += 1;
    }

    /// Work that had started has ended.
    pub fn leave(&mut self) {
        self.running = self.running.saturating_sub(1);
    }

    /// Accepts nothing from now on.
    pub fn close(&mut self) {
        self.closing = true;
    }

    /// Whether the connections may go.
    pub fn is_drained(&self) -> bool {
        self.closing && self.queued == 0 && self.running == 0
    }
}

/// What a process knows of a file that it has open. It only ever gets worse.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Usability {
    /// It may be read and written.
    #[default]
    Usable,
    /// It or its WAL is no longer at its path, so a write would be lost.
    Displaced,
    /// Rows may be gone, so a read could mislead and a write could do more harm.
    Damaged,
}

impl Usability {
    /// The usability once SQLite has given this signal.
    ///
    /// A malformed page may be anyone's, so it counts as structural until a check says otherwise.
    pub fn after(self, signal: Signal) -> Self {
        match signal {
            Signal::Malformed | Signal::NotADatabase => Self::Damaged,
            _ => self,
        }
    }
}

#[doc(hidden)]
pub use Usability as Standing;
