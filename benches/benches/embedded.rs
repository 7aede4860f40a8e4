//! `cargo bench -p statekeep-benches --bench embedded`: a `Store` beside plain rusqlite behind a mutex.
//!
//! Both are in WAL mode and sync every commit. The files lie in Cargo's target folder, since the
//! system's temporary one may be memory.

#![allow(clippy::unwrap_used, reason = "a failed step is a failed benchmark")]

use std::sync::Mutex;
use std::time::{Duration, Instant};

use criterion::{Criterion, Throughput};
use rusqlite::Connection;
use statekeep::{Result, Store};

const SCHEMA: &str =
    "CREATE TABLE notes(id INTEGER PRIMARY KEY, text); INSERT INTO notes VALUES (1, 'first')";
const THREADS: u64 = 8;

fn insert(db: &Connection) -> Result<usize> {
    let sql = "INSERT INTO notes(text) VALUES (?)";
    Ok(db.prepare_cached(sql)?.execute(["Lift the dahlias before the first frost."])?)
}

fn select(db: &Connection) -> Result<String> {
    Ok(db
        .prepare_cached("SELECT text FROM notes WHERE id = ?")?
        .query_row([1], |row| row.get(0))?)
}

fn select_unprepared(db: &Connection) -> Result<String> {
    Ok(db.query_row("SELECT text FROM notes WHERE id = ?", [1], |row| row.get(0))?)
}

/// How long it takes so many threads to do `work` `count` times between them.
fn shared<T>(threads: u64, count: u64, work: impl Fn() -> T + Sync) -> Duration {
    let (started, work) = (Instant::now(), &work);
    std::thread::scope(|scope| {
        for thread in 0..threads {
            scope.spawn(move || {
                (thread..count).step_by(threads as usize).for_each(|_| drop(work()))
            });
        }
    });
    started.elapsed()
}

fn queued(store: &Store, count: u64) -> Duration {
    let (started, mut waiting) = (Instant::now(), std::collections::VecDeque::new());
    for _ in 0..count {
        waiting.push_back(store.queue(|db| insert(db)).unwrap());
        // The queue holds 1,024.
        if waiting.len() == 1000 {
            waiting.pop_front().unwrap().wait().unwrap();
        }
    }
    assert!(waiting.into_iter().all(|pending| pending.wait().is_ok()));
    started.elapsed()
}

fn main() {
    let dir = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let store =
        Store::open(dir.path().join("ours.db"), |db| Ok(db.execute_batch(SCHEMA)?)).unwrap();
    let plain = Connection::open(dir.path().join("plain.db")).unwrap();
    let durable = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON";
    plain.execute_batch(&format!("{durable}; {SCHEMA}")).unwrap();
    let plain = Mutex::new(plain);

    let criterion = &mut Criterion::default()
        .sample_size(20)
        .warm_up_time(Duration::from_secs(1))
        .measurement_time(Duration::from_secs(3))
        .configure_from_args();
    let mut compare =
        |name: &str, ours: &dyn Fn(u64) -> Duration, theirs: &dyn Fn(u64) -> Duration| {
            let mut group = criterion.benchmark_group(name);
            group.throughput(Throughput::Elements(1));
            group.bench_function("statekeep", |it| it.iter_custom(ours));
            group.bench_function("rusqlite", |it| it.iter_custom(theirs));
        };
    let our_write = || store.write(|db| insert(db)).unwrap();
    let their_write = || insert(&plain.lock().unwrap()).unwrap();
    compare("queue", &|n| queued(&store, n), &|n| shared(1, n, their_write));
    compare("write-8-threads", &|n| shared(THREADS, n, our_write), &|n| {
        shared(THREADS, n, their_write)
    });
    compare("write-1-thread", &|n| shared(1, n, our_write), &|n| shared(1, n, their_write));
    for (name, read) in [("read-prepared", select as fn(&_) -> _), ("read", select_unprepared)] {
        let theirs = |n| shared(1, n, || read(&plain.lock().unwrap()).unwrap());
        compare(name, &|n| shared(1, n, || store.read(read).unwrap()), &theirs);
    }
    criterion.final_summary();
}
