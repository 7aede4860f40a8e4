//! Keeping a handle's connections until all the work that it accepted is done.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, PoisonError};

use statekeep_core::health::writer::Refusal;

use super::sync::{Admission, Condvar, Mutex, MutexGuard, spawn};

pub(super) type Job<R> = Box<dyn FnOnce(&R) + Send>;

/// The only way to a resource `R`, which goes once the gate is closed and drained.
pub(super) struct Gate<R> {
    state: Mutex<State<R>>,
    released: Condvar,
}

struct State<R> {
    admission: Admission,
    resource: Option<Arc<R>>,
    jobs: VecDeque<Job<R>>,
    has_worker: bool,
}

/// Work in progress. It ends when this is dropped, so also by a panic.
struct Running<'a, R>(&'a Gate<R>);

impl<R> Drop for Running<'_, R> {
    fn drop(&mut self) {
        let mut state = self.0.lock();
        state.admission.leave();
        self.0.release_if_drained(&mut state);
    }
}

impl<R> Gate<R> {
    pub(super) fn new(resource: R, capacity: usize) -> Arc<Self> {
        let state = State {
            admission: Admission::new(capacity),
            resource: Some(Arc::new(resource)),
            jobs: VecDeque::new(),
            has_worker: false,
        };
        Arc::new(Self { state: Mutex::new(state), released: Condvar::new() })
    }

    /// Runs `work` on this thread.
    pub(super) fn enter<T>(&self, work: impl FnOnce(&R) -> T) -> Result<T, Refusal> {
        let mut state = self.lock();
        state.admission.enter()?;
        self.run(state, work).ok_or(Refusal::Closed)
    }

    /// Accepts nothing more. What was accepted goes on.
    pub(super) fn close(&self) {
        let mut state = self.lock();
        state.admission.close();
        self.release_if_drained(&mut state);
    }

    /// After [`Self::close`], waits until the work is done and the resource has gone.
    pub(super) fn wait(&self) {
        let mut state = self.lock();
        while state.resource.is_some() {
            state = self.released.wait(state).unwrap_or_else(PoisonError::into_inner);
        }
    }

    fn run<T>(&self, state: MutexGuard<'_, State<R>>, work: impl FnOnce(&R) -> T) -> Option<T> {
        // Dropped after `resource`, so that the gate's own reference is the last.
        let _running = Running(self);
        let resource = state.resource.clone();
        drop(state);
        resource.as_deref().map(work)
    }

    fn release_if_drained(&self, state: &mut State<R>) {
        if state.admission.is_drained() {
            state.resource = None;
            self.released.notify_all();
        }
    }

    fn lock(&self) -> MutexGuard<'_, State<R>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<R: Send + Sync + 'static> Gate<R> {
    /// Queues the job that `make` returns. `make` is called only if the job is accepted.
    ///
    /// Jobs run in order, on a thread that lives while there are any.
    pub(super) fn enqueue(self: &Arc<Self>, make: impl FnOnce() -> Job<R>) -> Result<(), Refusal> {
        let mut state = self.lock();
        if !state.has_worker {
            let gate = Arc::clone(self);
            // Without a thread there is no room for any job.
            spawn(move || gate.work()).map_err(|_| Refusal::Full)?;
            state.has_worker = true;
        }
        state.admission.enqueue()?;
        state.jobs.push_back(make());
        Ok(())
    }

    fn work(&self) {
        loop {
            let mut state = self.lock();
            let Some(job) = state.jobs.pop_front() else {
                state.has_worker = false;
                return;
            };
            state.admission.start_queued();
            // A job reports its own end; its panic must not strand those behind it.
            self.run(state, |resource| drop(catch_unwind(AssertUnwindSafe(|| job(resource)))));
        }
    }
}
