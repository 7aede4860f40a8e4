//! `close` against a blocking write and queued writes.

use std::sync::Arc;

use loom::sync::Mutex;

use super::{results, sync};

#[path = "../../../../shells/sqlite/src/store/gate.rs"]
mod gate;

/// A connection, which can tell how many writes it had committed when it was closed.
pub struct Connection {
    pub rows: Mutex<usize>,
    pub rows_at_close: Arc<std::sync::Mutex<Option<usize>>>,
}

impl Connection {
    pub fn write(&self) {
        *self.rows.lock().unwrap() += 1;
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        *self.rows_at_close.lock().unwrap() = Some(*self.rows.lock().unwrap());
    }
}

/// Returns how many writes were accepted, and how many were stored when the close returned.
macro_rules! race {
    ($gate:ty) => {
        || {
            use std::sync::Arc;

            use ::loom::{sync::Mutex, thread};
            use $crate::loom::closing::Connection;

            let stored = Arc::default();
            let connection = Connection { rows: Mutex::new(0), rows_at_close: Arc::clone(&stored) };
            let gate = <$gate>::new(connection, 1);
            let (blocking, queueing) = (Arc::clone(&gate), Arc::clone(&gate));
            let blocking =
                thread::spawn(move || usize::from(blocking.enter(Connection::write).is_ok()));
            let queueing = thread::spawn(move || {
                (0..2).filter(|_| queueing.enqueue(|| Box::new(Connection::write)).is_ok()).count()
            });
            gate.close();
            gate.wait();
            let stored = *stored.lock().unwrap();
            (blocking.join().unwrap() + queueing.join().unwrap(), stored)
        }
    };
}
pub(super) use race;

#[test]
fn every_accepted_write_is_stored_before_close_returns() {
    let expected = [0, 1, 2, 3].map(|accepted| (accepted, Some(accepted)));
    assert_eq!(results(Some(3), race!(gate::Gate<_>)), expected.into());
}
