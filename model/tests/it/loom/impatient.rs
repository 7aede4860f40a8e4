//! The shipped pool on a condition variable that never waits.

#[path = "../../../../shells/sqlite/src/store/pool.rs"]
mod shipped;

mod sync {
    use std::sync::LockResult;
    use std::time::Duration;

    pub use crate::loom::sync::{Mutex, lock};

    pub struct Condvar;
    pub struct TimedOut;

    impl Condvar {
        pub fn new() -> Self {
            Self
        }

        pub fn wait_timeout<G>(&self, guard: G, _: Duration) -> LockResult<(G, TimedOut)> {
            Ok((guard, TimedOut))
        }

        pub fn notify_one(&self) {}
    }

    impl TimedOut {
        pub fn timed_out(&self) -> bool {
            true
        }
    }
}

#[test]
fn twin_a_pool_that_does_not_wait_turns_a_reader_away() {
    let results = super::results(Some(2), super::reading::race!(shipped::Pool<()>, 2, false));
    assert!(results.iter().any(|(_, served)| *served < 3));
}
