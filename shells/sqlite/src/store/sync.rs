//! The primitives of `gate` and `pool`. The loom models compile those two files beside loom's.

pub(super) use std::sync::{Condvar, Mutex, MutexGuard};

pub(super) use statekeep_core::health::writer::Admission;

pub(super) fn spawn(work: impl FnOnce() + Send + 'static) -> std::io::Result<()> {
    std::thread::Builder::new().name("statekeep-writer".into()).spawn(work).map(drop)
}
