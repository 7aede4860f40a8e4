//! The shipped gate under a rule that lets the connection go as soon as it is closed.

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
    use statekeep_core::health::writer::{self, Refusal};

    pub use crate::loom::sync::*;

    pub struct Admission(writer::Admission);

    impl Admission {
        pub fn new(capacity: usize) -> Self {
            Self(writer::Admission::new(capacity))
        }

        pub fn is_drained(&self) -> bool {
            self.0.clone().enter() == Err(Refusal::Closed)
        }
    }

    impl std::ops::Deref for Admission {
        type Target = writer::Admission;

        fn deref(&self) -> &Self::Target {
            &self.0
        }
    }

    impl std::ops::DerefMut for Admission {
        fn deref_mut(&mut self) -> &mut Self::Target {
            &mut self.0
        }
    }
}

#[test]
fn twin_a_close_that_does_not_wait_loses_accepted_writes() {
    assert!(super::results(Some(2), races::closing).iter().any(|end| end.stored < end.accepted));
}

#[test]
fn twin_a_close_that_does_not_wait_misses_the_failure_of_a_dropped_future() {
    assert!(super::results(None, races::dropping).contains(&(false, false)));
}
