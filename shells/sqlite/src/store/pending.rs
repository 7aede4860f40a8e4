//! What comes back from a write: its result, or the work itself.

use std::fmt;
use std::sync::{Arc, Mutex, mpsc};

use super::file::{Inside, lock};
use crate::error::{Error, ErrorKind, Result};

/// A write that failed, with the work if it was never started.
#[non_exhaustive]
pub struct WriteError<F> {
    /// Why it failed.
    pub error: Error,
    /// The work, to be tried again or elsewhere. `None` if it ran.
    pub work: Option<F>,
}

impl<F> fmt::Debug for WriteError<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WriteError").field("error", &self.error).finish_non_exhaustive()
    }
}

impl<F> fmt::Display for WriteError<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(f)
    }
}

impl<F> std::error::Error for WriteError<F> {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.error.source()
    }
}

impl<F> From<WriteError<F>> for Error {
    fn from(failed: WriteError<F>) -> Self {
        failed.error
    }
}

/// A queued write. If this is dropped, the write still runs, and
/// [`Store::close`](super::StoreFor::close) reports its failure.
#[derive(Debug)]
pub struct Pending<T>(mpsc::Receiver<Delivery<T>>);

impl<T> Pending<T> {
    /// Waits until the write has committed or failed.
    pub fn wait(self) -> Result<T> {
        Inside::refuse_within_a_write()?;
        let result = self.0.recv().ok().and_then(|mut delivery| delivery.result.take());
        result.unwrap_or_else(|| Err(panicked()))
    }
}

/// The failures of queued writes that nobody waited for: how many, and the first.
#[derive(Clone, Debug, Default)]
pub(super) struct Unclaimed(Arc<Mutex<Option<(u64, Error)>>>);

impl Unclaimed {
    /// The two ends of one queued write's result.
    pub(super) fn channel<T>(&self) -> (impl FnOnce(Result<T>) + use<T>, Pending<T>) {
        let ((sender, receiver), unclaimed) = (mpsc::channel(), self.clone());
        let deliver = move |result| drop(sender.send(Delivery { result: Some(result), unclaimed }));
        (deliver, Pending(receiver))
    }

    pub(super) fn take(&self) -> Result<()> {
        let Some((count, first)) = lock(&self.0).take() else { return Ok(()) };
        let message = format!("{count} of the queued writes failed; the first: {first}");
        Err(Error::new(first.kind(), message).with_advice(first.advice()).with_source(first))
    }
}

#[derive(Debug)]
struct Delivery<T> {
    result: Option<Result<T>>,
    unclaimed: Unclaimed,
}

impl<T> Drop for Delivery<T> {
    fn drop(&mut self) {
        if let Some(Err(error)) = self.result.take() {
            lock(&self.unclaimed.0).get_or_insert((0, error)).0 += 1;
        }
    }
}

pub(super) fn panicked() -> Error {
    Error::new(ErrorKind::Refused, "a queued write panicked, and was rolled back")
        .with_hint("mend the closure; the store is still usable")
}
