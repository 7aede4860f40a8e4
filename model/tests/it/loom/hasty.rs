//! The shipped gate under a rule that lets the connection go as soon as it is closed.

#[path = "../../../../shells/sqlite/src/store/gate.rs"]
mod shipped;

mod sync {
    use statekeep_core::health::writer::{self, Refusal};

    pub use crate::loom::sync::{Condvar, Mutex, MutexGuard, spawn};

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
    let results = super::results(Some(2), super::closing::race!(shipped::Gate<_>));
    assert!(
        results.iter().any(|(accepted, stored)| stored.is_some_and(|stored| stored < *accepted))
    );
}
