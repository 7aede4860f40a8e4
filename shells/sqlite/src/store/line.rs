//! Group commit: writers take turns at one open transaction, and the last in line commits for all.
//!
//! A writer that ends its turn with others waiting leaves the transaction open, and waits for its
//! [`Receipt`]. Whoever is counted as waiting does get a turn, and every turn ends in that same
//! choice, so no transaction is left open. Nobody is answered before the commit.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use super::sync::{AtomicUsize, Condvar, Error, Mutex, MutexGuard, Result, lock, wait_until};

/// A connection that gathers writes in a transaction.
pub(super) trait Gathers {
    /// Whether the commit may wait for one more write.
    fn has_room(&mut self) -> bool;

    /// Durably commits what it has gathered, or says why that is not stored.
    fn commit(&mut self) -> Result<()>;
}

/// A queued write. It runs, and returns what to do once its group's fate is known.
pub(super) type Job<W> = Box<dyn FnOnce(&mut W) -> Box<dyn FnOnce(Result<()>)> + Send>;

/// The job that runs `work`, and gives `answer` its result if that is committed.
pub(super) fn job<W, T: 'static>(
    work: impl FnOnce(&mut W) -> Result<T> + Send + 'static,
    answer: impl FnOnce(Result<T>) + Send + 'static,
) -> Job<W> {
    Box::new(|writer| {
        let result = work(writer);
        Box::new(|committed| answer(result.and_then(|value| committed.map(|()| value))))
    })
}

pub(super) struct Line<W> {
    waiting: AtomicUsize,
    desk: Mutex<Desk<W>>,
}

struct Desk<W> {
    writer: W,
    /// That of the writes which are not committed yet.
    receipt: Option<Arc<Receipt>>,
}

/// How one group's commit ended.
#[derive(Default)]
struct Receipt {
    fate: Mutex<Fate>,
    known: Condvar,
}

#[derive(Default)]
struct Fate {
    is_known: bool,
    failure: Option<Error>,
}

/// It ends when this is dropped, so also by a panic.
struct Turn<'a, W: Gathers> {
    desk: MutexGuard<'a, Desk<W>>,
    waiting: &'a AtomicUsize,
}

impl<W: Gathers> Line<W> {
    pub(super) fn new(writer: W) -> Self {
        Self { waiting: AtomicUsize::new(0), desk: Mutex::new(Desk { writer, receipt: None }) }
    }

    /// Runs `work` on this thread, and if it succeeds, waits for its commit.
    pub(super) fn write<T>(&self, work: impl FnOnce(&mut W) -> Result<T>) -> Result<T> {
        let mut turn = self.turn();
        let value = work(&mut turn.desk.writer)?;
        turn.end().wait().map(|()| value)
    }

    /// Runs as many of `jobs` as one commit has room for, and answers them once that is over.
    pub(super) fn serve(&self, jobs: &mut dyn Iterator<Item = Job<W>>) {
        let (mut turn, mut answers) = (self.turn(), Vec::new());
        for job in jobs {
            answers.push(job(&mut turn.desk.writer));
            if !turn.desk.writer.has_room() {
                break;
            }
        }
        let receipt = turn.end();
        for answer in answers {
            drop(catch_unwind(AssertUnwindSafe(|| answer(receipt.wait()))));
        }
    }

    /// Runs `work` with no transaction open. It must leave none.
    pub(super) fn alone<T>(&self, work: impl FnOnce(&mut W) -> T) -> T {
        let mut turn = self.turn();
        turn.desk.commit();
        work(&mut turn.desk.writer)
    }

    fn turn(&self) -> Turn<'_, W> {
        self.waiting.fetch_add(1, SeqCst);
        let desk = lock(&self.desk);
        self.waiting.fetch_sub(1, SeqCst);
        Turn { desk, waiting: &self.waiting }
    }
}

impl<W: Gathers> Desk<W> {
    fn commit(&mut self) {
        if let Some(receipt) = self.receipt.take() {
            let failure = self.writer.commit().err();
            *lock(&receipt.fate) = Fate { is_known: true, failure };
            receipt.known.notify_all();
        }
    }
}

impl<W: Gathers> Turn<'_, W> {
    fn end(mut self) -> Arc<Receipt> {
        Arc::clone(self.desk.receipt.get_or_insert_default())
    }
}

impl<W: Gathers> Drop for Turn<'_, W> {
    fn drop(&mut self) {
        if self.waiting.load(SeqCst) == 0 || !self.desk.writer.has_room() {
            self.desk.commit();
        }
    }
}

impl Receipt {
    fn wait(&self) -> Result<()> {
        let fate = wait_until(&self.known, &self.fate, |fate| fate.is_known);
        fate.failure.as_ref().map_or(Ok(()), |error| Err(error.duplicate()))
    }
}
