//! Knowing that a thread is running a caller's closure, in which some waits would never end.

use std::cell::Cell;

use crate::error::{Error, ErrorKind, Result};

thread_local! {
    /// How many reads and writes this thread is inside, and whether one is a write.
    static INSIDE: Cell<(u32, bool)> = const { Cell::new((0, false)) };
}

/// Marks this thread until it is dropped.
pub(super) struct Inside((u32, bool));

/// What a closure may do.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Work {
    Read,
    Write,
}

impl Inside {
    pub(super) fn enter(work: Work) -> Self {
        let (depth, writing) = INSIDE.get();
        Self(INSIDE.replace((depth + 1, writing || work == Work::Write)))
    }

    pub(super) fn anything() -> bool {
        INSIDE.get().0 > 0
    }

    pub(super) fn refuse_within_a_write() -> Result<()> {
        if INSIDE.get().1 {
            return Err(Error::new(ErrorKind::Refused, "a write cannot wait for another write")
                .with_hint("use the transaction that the outer write was given"));
        }
        Ok(())
    }
}

impl Drop for Inside {
    fn drop(&mut self) {
        INSIDE.set(self.0);
    }
}
