//! The shipped table of open files behind a lock that keeps nobody out.

#[path = "../../../../shells/sqlite/src/store/open_files.rs"]
mod shipped;

mod sync {
    use std::ops::{Deref, DerefMut};

    pub use crate::loom::sync::Mutex;

    /// A copy, which is written back at the end.
    pub struct Guard<'a, T: Clone>(&'a Mutex<T>, T);

    pub fn lock<T: Clone>(mutex: &Mutex<T>) -> Guard<'_, T> {
        Guard(mutex, mutex.lock().unwrap().clone())
    }

    impl<T: Clone> Deref for Guard<'_, T> {
        type Target = T;

        fn deref(&self) -> &T {
            &self.1
        }
    }

    impl<T: Clone> DerefMut for Guard<'_, T> {
        fn deref_mut(&mut self) -> &mut T {
            &mut self.1
        }
    }

    impl<T: Clone> Drop for Guard<'_, T> {
        fn drop(&mut self) {
            *self.0.lock().unwrap() = self.1.clone();
        }
    }
}

#[test]
fn twin_without_the_lock_one_file_gets_two_write_connections() {
    let endings = super::results(None, super::sharing::race!(shipped::OpenFiles<_, _>));
    assert!(endings.iter().any(|(is_shared, _)| !is_shared));
}
