//! A write that failed, which may give its work back.

use std::fmt;

use crate::error::Error;

/// A write that failed, with the work if it was never started.
///
/// If the work borrows, so does this, and it cannot go into a `Box<dyn Error>`. Use
/// [`Store::transaction`](super::StoreFor::transaction) then.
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
