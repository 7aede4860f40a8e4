//! Reads and writes that run on threads of the store's own, so that no caller's thread waits.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use rusqlite::{Connection, Transaction};

use super::gate::IfFull;
use super::inside::{Inside, Work};
use super::line::{self, Job};
use super::open::{Application, Link};
use super::pending::{Pending, Unclaimed, panicked};
use super::writer::Writer;
use super::{StoreFor, WriteError, refused, run_once, sync};
use crate::error::{At, Error, Result};

pub(super) type Read = Box<dyn FnOnce(&Link) + Send>;

// In both, a job may own the last reference to its handle, whose drop must then not wait.

pub(super) fn serve_writes(link: &Link, jobs: &mut dyn Iterator<Item = Job<Writer>>) {
    let _inside = Inside::enter(Work::Read);
    link.file.line.serve(jobs);
}

pub(super) fn serve_reads(link: &Link, jobs: &mut dyn Iterator<Item = Read>) {
    let _inside = Inside::enter(Work::Read);
    jobs.for_each(|job| job(link));
}

impl<A: Application> StoreFor<A> {
    /// As [`Self::write`], in the background and in order.
    ///
    /// It never waits: a full queue gives the work back with [`ErrorKind::Busy`](crate::ErrorKind).
    pub fn queue<T, F>(&self, work: F) -> Result<Pending<T>, WriteError<F>>
    where
        T: Send + 'static,
        F: FnOnce(&Transaction<'_>) -> Result<T> + Send + 'static,
    {
        let mut work = Some(work);
        self.enqueue(IfFull::Refuse, &mut work).map_err(|error| WriteError { error, work })
    }

    /// As [`Self::queue`], for a task that awaits the result, which has any refusal too.
    ///
    /// The write is accepted at once, however many are waiting, and runs even if it is not awaited.
    pub fn write_async<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Transaction<'_>) -> Result<T> + Send + 'static,
    ) -> Pending<T> {
        let queued = self.enqueue(IfFull::Accept, &mut Some(work));
        queued.unwrap_or_else(|error| failed(&self.unclaimed, error))
    }

    /// As [`Self::read`], in the background. It sees the writes that have been answered.
    pub fn read_async<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> Result<T> + Send + 'static,
    ) -> Pending<T> {
        // A read that fails unseen has lost nothing.
        let (unheard, path) = (Unclaimed::default(), Arc::clone(&self.path));
        let (promise, pending) = unheard.promise();
        let job: Read =
            Box::new(move |link| promise.keep(link.file.read(link.lenient, work).at(&path)));
        let queued = self.reads.enqueue(IfFull::Accept, || job).map_err(refused).at(&self.path);
        queued.map_or_else(|error| failed(&unheard, error), |()| pending)
    }

    /// As [`Self::close`], in the background. Further work is refused from now on.
    pub fn close_async(&self) -> Pending<()> {
        self.refuse_more();
        let (gate, reads) = (Arc::clone(&self.gate), Arc::clone(&self.reads));
        let ((promise, pending), unclaimed) = (self.unclaimed.promise(), self.unclaimed.clone());
        let waiting = sync::spawn(move || {
            reads.wait();
            gate.wait();
            promise.keep(unclaimed.take());
        });
        waiting.at(&self.path).map_or_else(|error| failed(&self.unclaimed, error), |()| pending)
    }

    /// Takes the work only if it is accepted.
    fn enqueue<T: Send + 'static>(
        &self,
        if_full: IfFull,
        work: &mut Option<impl FnOnce(&Transaction<'_>) -> Result<T> + Send + 'static>,
    ) -> Result<Pending<T>> {
        self.enter(|link| self.require_writable().and_then(|()| link.file.condition.look()))?;
        let ((promise, pending), path) = (self.unclaimed.promise(), Arc::clone(&self.path));
        let make = || {
            let mut work = work.take();
            let write = move |writer: &mut Writer| {
                let add = AssertUnwindSafe(move || writer.add(|db| run_once(&mut work, db)));
                catch_unwind(add).unwrap_or_else(|_| Err(panicked()))
            };
            line::job(write, move |result| promise.keep(result.at(&path)))
        };
        self.gate.enqueue(if_full, make).map_err(refused).at(&self.path).map(|()| pending)
    }
}

fn failed<T>(unclaimed: &Unclaimed, error: Error) -> Pending<T> {
    let (promise, pending) = unclaimed.promise();
    promise.keep(Err(error));
    pending
}
