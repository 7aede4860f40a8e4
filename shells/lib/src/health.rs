//! Checking a store, with what its home's snapshots show of its past.

use std::path::Path;

use statekeep_core::health::Verdict;
use statekeep_sqlite::{Depth, Health, Progress, Result};

use crate::hermes::Hermes;
use crate::home::profile_of;
use crate::snapshot;

/// Checks the SQLite file at `path`, which may be in use, and changes no byte of it or its WAL.
///
/// A file that cannot be read gets the verdict [`Busy`](Verdict::Busy), and one that does not
/// exist [`Empty`](Verdict::Empty); neither is an error.
pub fn check(path: impl AsRef<Path>, depth: Depth, progress: &Progress) -> Result<Health> {
    let mut health = statekeep_sqlite::check(&path, &Hermes, depth, progress)?;
    if let (Verdict::Empty(_), false) = (health.verdict, health.history_lost) {
        health.history_lost = snapshot::had_history(path.as_ref())?;
    }
    health.profile = profile_of(path.as_ref());
    Ok(health)
}
