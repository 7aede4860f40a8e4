//! Spreading work over the machine's cores.

use std::panic::resume_unwind;
use std::sync::mpsc;
use std::thread;

/// Each worker may hold some 35 MB, and a command is to stay under 256.
const MOST_WORKERS: usize = 4;

/// Runs `work` once on each core, this thread's included, and returns what each run returned.
pub(crate) fn on_every_core<T: Send>(work: impl Fn() -> T + Sync) -> Vec<T> {
    let workers = thread::available_parallelism().map_or(1, usize::from).min(MOST_WORKERS);
    thread::scope(|scope| {
        // If the system has no thread to spare, the work is shared among fewer.
        let spawn = |_| thread::Builder::new().spawn_scoped(scope, &work).ok();
        let others: Vec<_> = (1..workers).filter_map(spawn).collect();
        let own = work();
        let others =
            others.into_iter().map(|other| other.join().unwrap_or_else(|p| resume_unwind(p)));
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
