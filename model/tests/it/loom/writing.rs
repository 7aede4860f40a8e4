//! Group commit against `close`, and against a future that is dropped.

use std::sync::{Arc, Mutex};

use super::{results, sync};

#[path = "../../../../shells/sqlite/src/store/gate.rs"]
#[allow(dead_code, reason = "a model uses only a part")]
mod gate;
#[path = "../../../../shells/sqlite/src/store/line.rs"]
#[allow(dead_code, reason = "a model uses only a part")]
mod line;
#[path = "../../../../shells/sqlite/src/store/pending.rs"]
#[allow(dead_code, reason = "a model uses only a part")]
mod pending;

/// The writes that are durable. It is only looked at, so it is no part of the race.
pub type Disk = Arc<Mutex<Vec<u8>>>;

/// A connection with room for two writes in a commit.
pub struct Connection {
    pub gathered: Vec<u8>,
    pub disk: Disk,
    pub commits: Arc<Mutex<usize>>,
    pub is_failing: bool,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Closed {
    pub accepted: usize,
    /// By the time that the close returned.
    pub stored: usize,
    pub commits: usize,
    /// Whether each write that was answered with success was durable then.
    pub is_truthful: bool,
}

/// The races, on the shipped files that the calling module has compiled.
macro_rules! define_races {
    () => {
        #[allow(dead_code, reason = "a twin runs only the race that it is the twin of")]
        mod races {
            use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
            use std::sync::{Arc, Mutex};
            use std::task::{Context, Poll, Wake, Waker};

            use ::loom::thread;
            use statekeep::{Error, ErrorKind, Result};

            use super::gate::{Gate, IfFull};
            use super::line::{Gathers, Job, Line, job};
            use super::pending::{Pending, Unclaimed};
            use $crate::loom::writing::{Closed, Connection, Disk};

            impl Gathers for Connection {
                fn has_room(&mut self) -> bool {
                    self.gathered.len() == 1
                }

                fn commit(&mut self) -> Result<()> {
                    if self.is_failing {
                        return Err(Error::new(ErrorKind::Io, "the disk is full"));
                    }
                    *self.commits.lock().unwrap() += 1;
                    self.disk.lock().unwrap().append(&mut self.gathered);
                    Ok(())
                }
            }

            type Handle = Arc<Gate<Line<Connection>, Job<Connection>>>;

            fn open(is_failing: bool) -> (Handle, Disk, Arc<Mutex<usize>>) {
                let (gathered, disk, commits) = Default::default();
                let db = Connection {
                    gathered,
                    disk: Arc::clone(&disk),
                    commits: Arc::clone(&commits),
                    is_failing,
                };
                (Gate::new(Line::new(db), 1, 1, Line::serve), disk, commits)
            }

            fn write(number: u8) -> impl FnOnce(&mut Connection) -> Result<()> {
                move |db| {
                    db.gathered.push(number);
                    Ok(())
                }
            }

            fn queue(handle: &Handle, unclaimed: &Unclaimed, number: u8) -> Pending<()> {
                let (promise, pending) = unclaimed.promise();
                let make = || job(write(number), |result| promise.keep(result));
                handle.enqueue(IfFull::Accept, make).unwrap();
                pending
            }

            /// A blocking write, and two queued ones that nobody waits for, against the close.
            pub fn closing() -> Closed {
                let (handle, disk, commits) = open(false);
                let (shared, seen) = (Arc::clone(&handle), Arc::clone(&disk));
                let blocking = thread::spawn(move || {
                    let is_answered = shared.enter(|line| line.write(write(0)).unwrap()).is_ok();
                    (usize::from(is_answered), !is_answered || seen.lock().unwrap().contains(&0))
                });
                drop([1, 2].map(|number| queue(&handle, &Unclaimed::default(), number)));
                handle.close();
                handle.wait();
                let stored = disk.lock().unwrap().len();
                let (accepted, is_truthful) = blocking.join().unwrap();
                let commits = *commits.lock().unwrap();
                Closed { accepted: accepted + 2, stored, commits, is_truthful }
            }

            #[derive(Default)]
            struct Task(AtomicBool);

            impl Wake for Task {
                fn wake(self: Arc<Self>) {
                    self.0.store(true, SeqCst);
                }
            }

            fn poll(pending: &mut Pending<()>, task: &Arc<Task>) -> Poll<Result<()>> {
                std::pin::Pin::new(pending)
                    .poll(&mut Context::from_waker(&Waker::from(Arc::clone(task))))
            }

            /// A future is polled once and dropped, and its commit fails. Whether it had the error,
            /// and whether the close did.
            pub fn dropping() -> (bool, bool) {
                let ((handle, ..), unclaimed) = (open(true), Unclaimed::default());
                let polled = poll(&mut queue(&handle, &unclaimed, 1), &Arc::default());
                handle.close();
                handle.wait();
                (matches!(polled, Poll::Ready(Err(_))), unclaimed.take().is_err())
            }

            /// Whether a future was ready when it was polled, and whether it was woken later.
            pub fn awaiting() -> (bool, bool) {
                let ((promise, mut pending), task) =
                    (Unclaimed::default().promise(), Arc::default());
                let worker = thread::spawn(move || promise.keep(Ok(())));
                let is_ready = poll(&mut pending, &task).is_ready();
                worker.join().unwrap();
                (is_ready, task.0.load(SeqCst))
            }
        }
    };
}
pub(super) use define_races;

define_races!();

#[test]
fn every_accepted_write_is_durable_before_its_answer_and_before_close_returns() {
    let endings = results(Some(3), races::closing);
    assert!(endings.iter().all(|end| end.stored == end.accepted && end.is_truthful));
    assert!(endings.iter().any(|end| end.accepted == 3 && end.commits == 2));
    assert!(endings.iter().any(|end| end.accepted == 2));
}

#[test]
fn a_failure_reaches_the_future_or_if_that_was_dropped_the_close() {
    assert_eq!(results(None, races::dropping), [(false, true), (true, false)].into());
}

#[test]
fn a_future_is_ready_or_is_woken() {
    assert_eq!(results(None, races::awaiting), [(false, true), (true, false)].into());
}
