//! Watching long work, and stopping it.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rusqlite::Connection;

use crate::error::{Error, ErrorKind, Result};

/// How far one task has come.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct ProgressEvent<'a> {
    /// What is being done, in a few words.
    pub task: &'a str,
    /// Units of work done.
    pub done: u64,
    /// Units of work in all, or 0 if that is not known.
    pub total: u64,
}

type Callback = dyn Fn(ProgressEvent<'_>) + Send + Sync;

/// A callback for long work, and a switch that stops it. Clones share both; the default is silent.
#[derive(Clone, Default)]
pub struct Progress {
    callback: Option<Arc<Callback>>,
    cancelled: Arc<AtomicBool>,
}

impl Progress {
    /// Calls `callback` as work goes on, from any thread.
    pub fn new(callback: impl Fn(ProgressEvent<'_>) + Send + Sync + 'static) -> Self {
        Self { callback: Some(Arc::new(callback)), cancelled: Arc::default() }
    }

    /// Makes running and later work end soon with [`ErrorKind::Cancelled`], leaving stores whole.
    pub fn cancel(&self) {
        self.cancelled.store(true, Ordering::Relaxed);
    }

    /// Takes back [`Self::cancel`], for work that must follow all the same.
    pub fn reset(&self) {
        self.cancelled.store(false, Ordering::Relaxed);
    }

    /// The same callback, with a switch that starts as this one's stands and is then its own.
    pub(crate) fn with_own_switch(&self) -> Self {
        let cancelled = Arc::new(AtomicBool::new(self.check().is_err()));
        Self { callback: self.callback.clone(), cancelled }
    }

    /// Tells the callback, and fails if the work was cancelled.
    #[doc(hidden)]
    pub fn report(&self, task: &str, done: u64, total: u64) -> Result<()> {
        if let Some(callback) = &self.callback {
            callback(ProgressEvent { task, done, total });
        }
        self.check()
    }

    /// Fails if the work was cancelled.
    #[doc(hidden)]
    pub fn check(&self) -> Result<()> {
        if self.cancelled.load(Ordering::Relaxed) {
            return Err(Error::new(ErrorKind::Cancelled, "interrupted"));
        }
        Ok(())
    }

    /// Lets a cancellation interrupt this connection's long statements.
    #[doc(hidden)]
    pub fn watch(&self, db: &mut Connection) -> Result<()> {
        let cancelled = Arc::clone(&self.cancelled);
        Ok(db.progress_handler(20_000, Some(move || cancelled.load(Ordering::Relaxed)))?)
    }
}

impl fmt::Debug for Progress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Progress").field("cancelled", &self.cancelled).finish_non_exhaustive()
    }
}
