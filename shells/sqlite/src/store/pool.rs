//! A capped pool of connections.

use std::sync::PoisonError;
use std::time::Duration;

use super::sync::{Condvar, Mutex, lock};

pub(super) struct Pool<C> {
    state: Mutex<State<C>>,
    returned: Condvar,
}

struct State<C> {
    idle: Vec<C>,
    /// How many more may be lent. A connection is opened only for a loan that finds none idle.
    free: usize,
    waiting: usize,
}

/// A place in the pool, and its connection once it has one. Dropping it gives both back.
pub(super) struct Loan<'a, C> {
    pool: &'a Pool<C>,
    connection: Option<C>,
}

impl<C> Pool<C> {
    pub(super) fn new(cap: usize) -> Self {
        Self {
            state: Mutex::new(State { idle: Vec::new(), free: cap, waiting: 0 }),
            returned: Condvar::new(),
        }
    }

    /// Waits for a place. `None` if no loan came back for as long as `patience`.
    pub(super) fn lend(&self, patience: Duration) -> Option<Loan<'_, C>> {
        let mut state = lock(&self.state);
        while state.free == 0 {
            state.waiting += 1;
            let woken = self.returned.wait_timeout(state, patience);
            let (guard, wait) = woken.unwrap_or_else(PoisonError::into_inner);
            state = guard;
            state.waiting -= 1;
            if wait.timed_out() && state.free == 0 {
                return None;
            }
        }
        state.free -= 1;
        Some(Loan { pool: self, connection: state.idle.pop() })
    }
}

impl<C> Loan<'_, C> {
    pub(super) fn get_or_open<E>(
        &mut self,
        open: impl FnOnce() -> Result<C, E>,
    ) -> Result<&mut C, E> {
        let connection = self.connection.take().map_or_else(open, Ok)?;
        Ok(self.connection.insert(connection))
    }
}

impl<C> Drop for Loan<'_, C> {
    fn drop(&mut self) {
        let mut state = lock(&self.pool.state);
        state.idle.extend(self.connection.take());
        state.free += 1;
        // Telling nobody is a system call too.
        if state.waiting > 0 {
            self.pool.returned.notify_one();
        }
    }
}
