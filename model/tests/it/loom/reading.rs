//! Three handles that read one file, whose cap is two connections.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use loom::thread;

use self::pool::Pool;
use super::{results, sync};

#[path = "../../../../shells/lib/src/store/pool.rs"]
mod pool;

const CAP: usize = 2;

/// Returns how many connections were opened; none is ever closed. One reader's open fails.
fn race(pools: [Arc<Pool<()>>; 3], fails: bool) -> usize {
    let opened = Arc::new(AtomicUsize::new(0));
    let mut outcomes = [if fails { Err(()) } else { Ok(()) }, Ok(()), Ok(())].into_iter();
    let readers = pools.map(|pool| {
        let (opened, outcome) = (Arc::clone(&opened), outcomes.next().unwrap());
        thread::spawn(move || {
            let open = || outcome.inspect(|()| _ = opened.fetch_add(1, Ordering::Relaxed));
            let _ = pool.lend(Duration::MAX).unwrap().get_or_open(open);
        })
    });
    // Loom's waits never time out, so a reader that is never served shows as a deadlock.
    readers.into_iter().for_each(|reader| reader.join().unwrap());
    opened.load(Ordering::Relaxed)
}

#[test]
fn readers_of_one_file_stay_within_the_cap_and_all_are_served() {
    for fails in [false, true] {
        let opened = results(Some(2), move || {
            let pool = Arc::new(Pool::new(CAP));
            race([(); 3].map(|()| Arc::clone(&pool)), fails)
        });
        assert_eq!(opened, [1, CAP].into());
    }
}

#[test]
fn twin_a_pool_for_each_handle_passes_the_cap() {
    let opened = results(Some(2), || race([(); 3].map(|()| Arc::new(Pool::new(CAP))), false));
    assert!(opened.last() > Some(&CAP));
}
