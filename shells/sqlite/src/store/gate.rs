//! Keeping a handle's connections until all the work that it accepted is done.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use statekeep_core::health::writer::Refusal;

use super::sync::{Admission, Condvar, Mutex, MutexGuard, lock, spawn, wait_until};

/// Takes one job, or as many as it can do together, and is done with them when it returns.
pub(super) type Serve<R, J> = fn(&R, &mut dyn Iterator<Item = J>);

/// The only way to a resource `R`, which goes once the gate is closed and its jobs `J` are done.
pub(super) struct Gate<R, J> {
    state: Mutex<State<R, J>>,
    released: Condvar,
    serve: Serve<R, J>,
    most_workers: usize,
}

struct State<R, J> {
    admission: Admission,
    resource: Option<Arc<R>>,
    jobs: VecDeque<J>,
    workers: usize,
}

/// What becomes of a job that finds the queue full.
#[derive(Clone, Copy)]
pub(super) enum IfFull {
    Refuse,
    Accept,
}

/// Work in progress. It ends when this is dropped, so also by a panic.
struct Running<'a, R, J>(&'a Gate<R, J>);

impl<R, J> Drop for Running<'_, R, J> {
    fn drop(&mut self) {
        let mut state = lock(&self.0.state);
        state.admission.leave();
        self.0.release_if_drained(&mut state);
    }
}

impl<R, J> Gate<R, J> {
    pub(super) fn new(
        resource: R,
        capacity: usize,
        most_workers: usize,
        serve: Serve<R, J>,
    ) -> Arc<Self> {
        let state = State {
            admission: Admission::new(capacity),
            resource: Some(Arc::new(resource)),
            jobs: VecDeque::new(),
            workers: 0,
        };
        Arc::new(Self { state: Mutex::new(state), released: Condvar::new(), serve, most_workers })
    }

    /// Runs `work` on this thread.
    pub(super) fn enter<T>(&self, work: impl FnOnce(&R) -> T) -> Result<T, Refusal> {
        let mut state = lock(&self.state);
        state.admission.enter()?;
        self.run(state, work).ok_or(Refusal::Closed)
    }

    /// Accepts nothing more. What was accepted goes on.
    pub(super) fn close(&self) {
        let mut state = lock(&self.state);
        state.admission.close();
        self.release_if_drained(&mut state);
    }

    /// After [`Self::close`], waits until the work is done and the resource has gone.
    pub(super) fn wait(&self) {
        drop(wait_until(&self.released, &self.state, |state| state.resource.is_none()));
    }

    fn run<T>(&self, state: MutexGuard<'_, State<R, J>>, work: impl FnOnce(&R) -> T) -> Option<T> {
        // Dropped after `resource`, so that the gate's own reference is the last.
        let _running = Running(self);
        let resource = state.resource.clone();
        drop(state);
        resource.as_deref().map(work)
    }

    fn release_if_drained(&self, state: &mut State<R, J>) {
        if state.admission.is_drained() {
            state.resource = None;
            self.released.notify_all();
        }
    }
}

impl<R: Send + Sync + 'static, J: Send + 'static> Gate<R, J> {
    /// Queues the job that `make` returns. `make` is called only if the job is accepted.
    ///
    /// Jobs start in order, on threads that live while there are any.
    pub(super) fn enqueue(
        self: &Arc<Self>,
        if_full: IfFull,
        make: impl FnOnce() -> J,
    ) -> Result<(), Refusal> {
        let mut state = lock(&self.state);
        if state.workers < self.most_workers {
            let gate = Arc::clone(self);
            state.workers += usize::from(spawn(move || gate.work()).is_ok());
        }
        match if_full {
            // Without a thread there is no room for any job.
            _ if state.workers == 0 => Err(Refusal::Full),
            IfFull::Refuse => state.admission.enqueue(),
            IfFull::Accept => state.admission.enqueue_even_if_full(),
        }?;
        state.jobs.push_back(make());
        Ok(())
    }

    fn work(&self) {
        loop {
            let mut state = lock(&self.state);
            let Some(first) = state.jobs.pop_front() else {
                state.workers -= 1;
                return;
            };
            state.admission.start_queued();
            let jobs = &mut [first].into_iter().chain(std::iter::from_fn(|| self.one_more()));
            // A job reports its own end; its panic must not strand those behind it.
            self.run(state, |it| drop(catch_unwind(AssertUnwindSafe(|| (self.serve)(it, jobs)))));
        }
    }

    /// A job to be done with one that is running, and that keeps the gate open for both.
    fn one_more(&self) -> Option<J> {
        let mut state = lock(&self.state);
        let job = state.jobs.pop_front()?;
        state.admission.start_queued();
        state.admission.leave();
        Some(job)
    }
}
