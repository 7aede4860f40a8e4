//! Three handles that read one file, whose cap is two connections.

#[path = "../../../../shells/sqlite/src/store/pool.rs"]
mod pool;

use super::{results, sync};

const CAP: usize = 2;

/// A race whose result is how many connections were opened, none of which is ever closed, and how
/// many readers got a place. If it `fails`, one reader's open does.
macro_rules! race {
    ($pool:ty, $cap:expr, $fails:expr) => {
        move || {
            use std::sync::Arc;
            use std::sync::atomic::{AtomicUsize, Ordering};

            let (pool, opened) = (Arc::new(<$pool>::new($cap)), Arc::new(AtomicUsize::new(0)));
            let readers = [if $fails { Err(()) } else { Ok(()) }, Ok(()), Ok(())].map(|outcome| {
                let (pool, opened) = (Arc::clone(&pool), Arc::clone(&opened));
                loom::thread::spawn(move || {
                    let open = || outcome.inspect(|()| _ = opened.fetch_add(1, Ordering::Relaxed));
                    let loan = pool.lend(std::time::Duration::MAX);
                    loan.map(|mut loan| _ = loan.get_or_open(open)).is_some()
                })
            });
            // Loom's waits never time out, so a reader that is never woken shows as a deadlock.
            let served = readers.map(|reader| usize::from(reader.join().unwrap()));
            (opened.load(Ordering::Relaxed), served.iter().sum::<usize>())
        }
    };
}
pub(super) use race;

#[test]
fn readers_of_one_file_stay_within_the_cap_and_all_are_served() {
    for fails in [false, true] {
        assert_eq!(results(Some(2), race!(pool::Pool<()>, CAP, fails)), [(1, 3), (CAP, 3)].into());
    }
}

#[test]
fn twin_a_pool_with_no_cap_opens_more() {
    let results = results(Some(2), race!(pool::Pool<()>, usize::MAX, false));
    assert!(results.iter().any(|(opened, _)| *opened > CAP));
}
