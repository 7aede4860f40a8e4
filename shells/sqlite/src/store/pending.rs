//! The result of work that runs in the background, for a thread to wait for or a task to await.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use super::sync::{Condvar, Error, ErrorKind, Inside, Mutex, Result, lock, wait_until, wake};

/// Work that was accepted. Await it on any runtime, or [`wait`](Self::wait) for it.
///
/// If this is dropped the work still runs, and [`Store::close`](super::StoreFor::close) reports the
/// failure of a write.
pub struct Pending<T>(Arc<Slot<T>>);

/// The other end. If it is dropped unkept, the work counts as having panicked.
pub(super) struct Promise<T>(Arc<Slot<T>>);

struct Slot<T> {
    state: Mutex<State<T>>,
    ended: Condvar,
    unclaimed: Unclaimed,
}

struct State<T> {
    has_ended: bool,
    result: Option<Result<T>>,
    task: Option<Waker>,
}

impl<T> State<T> {
    fn claim(&mut self) -> Result<T> {
        self.result.take().unwrap_or_else(|| Err(panicked()))
    }
}

impl<T> Pending<T> {
    /// Waits until the work is done, and a write committed, or until it has failed.
    pub fn wait(self) -> Result<T> {
        Inside::refuse_within_a_write()?;
        wait_until(&self.0.ended, &self.0.state, |state| state.has_ended).claim()
    }
}

impl<T> Future for Pending<T> {
    type Output = Result<T>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<T>> {
        let mut state = lock(&self.0.state);
        if state.has_ended {
            return Poll::Ready(state.claim());
        }
        Inside::refuse_within_a_write()?;
        state.task = Some(context.waker().clone());
        Poll::Pending
    }
}

impl<T> fmt::Debug for Pending<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pending").finish_non_exhaustive()
    }
}

impl<T> Promise<T> {
    pub(super) fn keep(self, result: Result<T>) {
        lock(&self.0.state).result = Some(result);
    }
}

impl<T> Drop for Promise<T> {
    fn drop(&mut self) {
        let mut state = lock(&self.0.state);
        state.has_ended = true;
        let task = state.task.take();
        drop(state);
        self.0.ended.notify_one();
        task.into_iter().for_each(wake);
    }
}

impl<T> Drop for Slot<T> {
    fn drop(&mut self) {
        if let Some(Err(error)) = lock(&self.state).result.take() {
            lock(&self.unclaimed.0).get_or_insert((0, error)).0 += 1;
        }
    }
}

/// The failures that nobody waited for: how many, and the first.
#[derive(Clone, Default)]
pub(super) struct Unclaimed(Arc<Mutex<Option<(u64, Error)>>>);

impl Unclaimed {
    /// The two ends of one result.
    pub(super) fn promise<T>(&self) -> (Promise<T>, Pending<T>) {
        let state = Mutex::new(State { has_ended: false, result: None, task: None });
        let slot = Arc::new(Slot { state, ended: Condvar::new(), unclaimed: self.clone() });
        (Promise(Arc::clone(&slot)), Pending(slot))
    }

    pub(super) fn take(&self) -> Result<()> {
        let Some((count, first)) = lock(&self.0).take() else { return Ok(()) };
        let message = format!("{count} of the queued writes failed; the first: {first}");
        Err(Error::new(first.kind(), message).with_advice(first.advice()).with_source(first))
    }
}

pub(super) fn panicked() -> Error {
    Error::new(ErrorKind::Refused, "queued work panicked, and was rolled back")
        .with_hint("mend the closure; the store is still usable")
}
