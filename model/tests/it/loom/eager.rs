//! The shipped group commit and futures where nobody waits, and nobody is woken.

#[path = "../../../../shells/sqlite/src/store/gate.rs"]
#[allow(dead_code, reason = "a model uses only a part")]
mod gate;
#[path = "../../../../shells/sqlite/src/store/line.rs"]
#[allow(dead_code, reason = "a model uses only a part")]
mod line;
#[path = "../../../../shells/sqlite/src/store/pending.rs"]
#[allow(dead_code, reason = "a model uses only a part")]
mod pending;

super::writing::define_races!();

mod sync {
    pub use crate::loom::sync::*;

    pub fn wait_until<'a, T>(
        _: &Condvar,
        mutex: &'a Mutex<T>,
        _: impl Fn(&T) -> bool,
    ) -> MutexGuard<'a, T> {
        lock(mutex)
    }

    pub fn wake(_: std::task::Waker) {}
}

#[test]
fn twin_a_writer_that_does_not_wait_for_its_receipt_is_answered_before_the_commit() {
    assert!(super::results(Some(3), races::closing).iter().any(|end| !end.is_truthful));
}

#[test]
fn twin_a_future_that_is_not_woken_hangs() {
    assert!(super::results(None, races::awaiting).contains(&(false, false)));
}
