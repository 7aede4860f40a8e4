//! Every interleaving of the store's races, under loom.
//!
//! The files that a `#[path]` names are the library's own, compiled here beside loom's primitives.
//! For opening and deleting, loom's threads stand for processes that run the shipped machines.

#![allow(clippy::duplicate_mod, reason = "the shipped files are compiled again for their twins")]

mod deleting;
mod eager;
mod hasty;
mod impatient;
mod opening;
mod reading;
mod sharing;
mod unguarded;
mod writing;

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::sync::{Arc, Mutex};

/// What `shells/sqlite/src/store/sync.rs` is to the library.
mod sync {
    pub use loom::sync::atomic::AtomicUsize;
    pub use loom::sync::{Condvar, Mutex, MutexGuard};
    pub use statekeep::{Error, ErrorKind, Result};
    pub use statekeep_core::health::writer::Admission;

    /// No model waits inside a write.
    pub struct Inside;

    impl Inside {
        pub fn refuse_within_a_write() -> Result<()> {
            Ok(())
        }
    }

    pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
        mutex.lock().unwrap()
    }

    pub fn wait_until<'a, T>(
        changed: &Condvar,
        mutex: &'a Mutex<T>,
        is_ready: impl Fn(&T) -> bool,
    ) -> MutexGuard<'a, T> {
        let mut guard = lock(mutex);
        while !is_ready(&guard) {
            guard = changed.wait(guard).unwrap();
        }
        guard
    }

    pub fn wake(task: std::task::Waker) {
        task.wake();
    }

    pub fn spawn(work: impl FnOnce() + Send + 'static) -> std::io::Result<()> {
        loom::thread::spawn(work);
        Ok(())
    }
}

/// Every result that `race` can have, with at most so many preemptions if there is a bound.
///
/// A model and its twin are judged on their results, so the one must show what the other rules out.
fn results<T: Ord + Debug + Send + 'static>(
    preemptions: Option<usize>,
    race: impl Fn() -> T + Send + Sync + 'static,
) -> BTreeSet<T> {
    let all = Arc::new(Mutex::new((0, BTreeSet::new())));
    let (mut builder, seen) = (loom::model::Builder::new(), Arc::clone(&all));
    builder.preemption_bound = preemptions;
    builder.check(move || {
        let result = race();
        let mut seen = seen.lock().unwrap();
        seen.0 += 1;
        seen.1.insert(result);
    });
    let (runs, results) = std::mem::take(&mut *all.lock().unwrap());
    println!("{runs} interleavings: {results:?}");
    results
}
