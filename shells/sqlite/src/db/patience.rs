//! Keeping the write lock no longer than other writers wait for it.

use std::time::{Duration, Instant};

use rusqlite::{Connection, TransactionBehavior};

use crate::error::failed_reads::checked_reads;
use crate::error::{Error, ErrorKind, Result};
use crate::progress::Progress;

/// A patient writer gives up after about 15 seconds. The rest is left for our commit.
const LONGEST_LOCK: Duration = Duration::from_secs(10);

/// Runs `work` in one write transaction. If the store is `in_use` and the work takes so long that
/// other writers would fail, it is rolled back as busy.
pub fn within_patience<T>(
    db: &mut Connection,
    in_use: bool,
    progress: &Progress,
    work: impl FnOnce(&Connection) -> Result<T>,
) -> Result<T> {
    limit(db, in_use, progress)?;
    let result = db
        .transaction_with_behavior(TransactionBehavior::Immediate)
        .map_err(Error::from)
        .and_then(|transaction| {
            let value = checked_reads(|| work(&transaction))?;
            transaction.commit()?;
            Ok(value)
        });
    progress.watch(db)?;
    result.map_err(|error| explain(error, progress))
}

/// Starts the clock: statements are interrupted once it has run out, until the next `watch`.
pub fn limit(db: &mut Connection, in_use: bool, progress: &Progress) -> Result<()> {
    let (started, watched) = (Instant::now(), progress.clone());
    let overdue = move || in_use && started.elapsed() > LONGEST_LOCK;
    Ok(db.progress_handler(2_000, Some(move || overdue() || watched.check().is_err()))?)
}

/// An interruption that nobody asked for was the clock's.
pub fn explain(error: Error, progress: &Progress) -> Error {
    if error.kind() != ErrorKind::Cancelled || progress.check().is_err() {
        return error;
    }
    let message = "this would lock writers out for longer than they wait; nothing was changed";
    Error::new(ErrorKind::Busy, message)
        .with_source(error)
        .with_hint("stop the program that uses it, then run this command again")
}
