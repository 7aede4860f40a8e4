//! Spreading work over the machine's cores.

use std::panic::resume_unwind;
use std::sync::{Mutex, MutexGuard, PoisonError, mpsc};
use std::thread;

use crate::error::failed_reads;

/// Each worker may hold some 35 MB, and a command is to stay under 256.
const MOST_WORKERS: usize = 4;

/// Runs `work` once on each core, this thread's included, and returns what each run returned.
/// A read that failed unchecked on another thread counts as this one's.
pub(crate) fn on_every_core<T: Send>(work: impl Fn() -> T + Sync) -> Vec<T> {
    let workers = thread::available_parallelism().map_or(1, usize::from).min(MOST_WORKERS);
    thread::scope(|scope| {
        // If the system has no thread to spare, the work is shared among fewer.
        let apart = || (work(), failed_reads::has_failed());
        let spawn = |_| thread::Builder::new().spawn_scoped(scope, apart).ok();
        let others: Vec<_> = (1..workers).filter_map(spawn).collect();
        let own = work();
        let others = others.into_iter().map(|other| {
            let (result, has_failed) = other.join().unwrap_or_else(|panic| resume_unwind(panic));
            if has_failed {
                failed_reads::note();
            }
            result
        });
        others.chain([own]).collect()
    })
}

/// Gives `take` each of `items`, which another thread makes a little ahead of it.
pub(crate) fn ahead<T: Send, E: From<std::io::Error>>(
    mut items: impl Iterator<Item = T> + Send,
    take: impl FnMut(T) -> Result<(), E>,
) -> Result<(), E> {
    let (made, waiting) = mpsc::sync_channel(2);
    thread::scope(|scope| {
        thread::Builder::new()
            .spawn_scoped(scope, move || items.all(|it| made.send(it).is_ok()))?;
        waiting.into_iter().try_for_each(take)
    })
}

/// Locks what workers share. A panic in one reaches the caller when it is joined.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
