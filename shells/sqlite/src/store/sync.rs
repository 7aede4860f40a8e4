//! What the files here that threads meet in are built on. The loom models compile those files
//! beside loom's primitives.

use std::sync::PoisonError;
pub(super) use std::sync::atomic::AtomicUsize;
pub(super) use std::sync::{Condvar, Mutex, MutexGuard};
use std::task::Waker;

pub(super) use statekeep_core::health::writer::Admission;

pub(super) use super::inside::Inside;
pub(super) use crate::error::{Error, ErrorKind, Result};

/// A panic in a caller's closure is rolled back, so a poisoned lock guards sound data.
pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Locks `mutex` once what it guards `is_ready`.
pub(super) fn wait_until<'a, T>(
    changed: &Condvar,
    mutex: &'a Mutex<T>,
    is_ready: impl Fn(&T) -> bool,
) -> MutexGuard<'a, T> {
    // Not `wait_while`, which gives up on a poisoned lock.
    let mut guard = lock(mutex);
    while !is_ready(&guard) {
        guard = changed.wait(guard).unwrap_or_else(PoisonError::into_inner);
    }
    guard
}

pub(super) fn wake(task: Waker) {
    task.wake();
}

pub(super) fn spawn(work: impl FnOnce() + Send + 'static) -> std::io::Result<()> {
    std::thread::Builder::new().name("statekeep".into()).spawn(work).map(drop)
}
