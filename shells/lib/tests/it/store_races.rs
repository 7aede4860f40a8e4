//! The races that the loom models explore, with real threads and processes on real files.
//!
//! With `STATEKEEP_LONG=1` they run their full number of rounds.

use std::io::{BufRead, BufReader, Read};
use std::process::{Command, Stdio};
use std::sync::Barrier;
use std::{env, fs, thread};

use statekeep::{ErrorKind, ProfileOptions, Root, write_guarded};

use crate::store::{insert, open, rows, scratch};

fn rounds(usual: usize, full: usize) -> usize {
    if env::var_os("STATEKEEP_LONG").is_some() { full } else { usual }
}

/// Not a test: one of the processes of the test below. It starts when its input ends.
#[test]
#[ignore = "run as a child"]
fn opener() {
    let Some(path) = env::var_os("STATEKEEP_TEST_STORE") else { return };
    eprintln!("ready");
    std::io::stdin().read_to_end(&mut Vec::new()).unwrap();
    let store = open(path.as_ref());
    store.write(insert(std::process::id().into())).unwrap();
    println!("quarantined: {}", store.opened().set_aside.is_some());
}

#[test]
fn sixteen_processes_quarantine_a_cut_store_once_and_an_absent_one_never() {
    for is_cut in [true, false].repeat(rounds(2, 50)) {
        let (_dir, path) = scratch();
        let mut command = Command::new(env::current_exe().unwrap());
        command.args(["store_races::opener", "--exact", "--ignored", "--nocapture"]);
        command.env("STATEKEEP_TEST_STORE", &path);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut children: Vec<_> = (0..16).map(|_| command.spawn().unwrap()).collect();
        if is_cut {
            fs::write(&path, "").unwrap();
        }
        for child in &mut children {
            BufReader::new(child.stderr.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
        }
        children.iter_mut().for_each(|child| child.stdin = None);
        let mut pids: Vec<i64> = children.iter().map(|child| child.id().into()).collect();
        let mut quarantines = 0;
        for output in children.into_iter().map(|child| child.wait_with_output().unwrap()) {
            assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
            quarantines +=
                String::from_utf8_lossy(&output.stdout).matches("quarantined: true").count();
        }
        pids.sort_unstable();
        assert_eq!((quarantines, rows(&path)), (usize::from(is_cut), pids));
    }
}

#[test]
fn eight_threads_quarantine_a_cut_store_once() {
    for _ in 0..rounds(3, 50) {
        let ((_dir, path), start) = (scratch(), Barrier::new(8));
        fs::write(&path, "").unwrap();
        let opener = |n| {
            start.wait();
            let store = open(&path);
            store.write(insert(n)).unwrap();
            usize::from(store.opened().set_aside.is_some())
        };
        let quarantines: usize = thread::scope(|scope| {
            let threads = [0, 1, 2, 3, 4, 5, 6, 7].map(|n| scope.spawn(move || opener(n)));
            threads.map(|thread| thread.join().unwrap()).iter().sum()
        });
        assert_eq!((quarantines, rows(&path)), (1, Vec::from_iter(0..8)));
    }
}

#[test]
fn closing_against_four_writers_stores_exactly_the_acknowledged_writes() {
    let (mut stored, mut refused) = (0, 0);
    for round in 0..rounds(30, 1000) {
        let (_dir, path) = scratch();
        let (store, start) = (open(&path), Barrier::new(5));
        let writer = |first: i64| {
            start.wait();
            let is_accepted = |n: &i64| match n % 2 {
                0 => store.write(insert(*n)).is_ok(),
                _ => store.queue(insert(*n)).is_ok(),
            };
            (first..first + 6).filter(is_accepted).collect::<Vec<_>>()
        };
        let acknowledged = thread::scope(|scope| {
            let threads = [0, 11, 20, 31].map(|first| scope.spawn(move || writer(first)));
            start.wait();
            thread::sleep(std::time::Duration::from_micros(round as u64 % 30 * 100));
            store.close().unwrap();
            // Read before the writers end: all that they were promised is there by now.
            (rows(&path), threads.map(|thread| thread.join().unwrap()).concat())
        });
        assert_eq!(acknowledged.0, acknowledged.1, "round {round}");
        stored += acknowledged.1.len();
        refused += 24 - acknowledged.1.len();
    }
    assert!(stored > 0 && refused > 0, "the close must fall among the writes");
}

#[cfg(target_os = "linux")]
#[test]
fn two_hundred_handles_stay_within_the_cap() {
    let (dir, path) = scratch();
    drop(open(&path));
    let (real, link) = (path.canonicalize().unwrap(), dir.path().join("link.db"));
    std::os::unix::fs::symlink(&path, &link).unwrap();
    let descriptors = || {
        let all = fs::read_dir("/proc/self/fd").unwrap().flatten();
        all.filter(|entry| entry.path().read_link().is_ok_and(|target| target == real)).count()
    };
    let all_open = Barrier::new(200);
    let most = thread::scope(|scope| {
        let reader = |n: usize| {
            let store = if n < 100 {
                open(&path)
            } else {
                statekeep::Store::open_read_only(&link).unwrap()
            };
            all_open.wait();
            store.read(|db| {
                db.execute_batch("SELECT * FROM t")?;
                thread::sleep(std::time::Duration::from_millis(5));
                Ok(descriptors())
            })
        };
        let threads: Vec<_> = (0..200).map(|n| scope.spawn(move || reader(n))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap().unwrap()).max().unwrap()
    });
    // The readers, the writer, and the probe of a handle that is opening.
    assert!((3..=statekeep::Store::MOST_READERS + 2).contains(&most), "{most} descriptors");
    assert_eq!(descriptors(), 0);
}

#[test]
fn a_writer_that_races_a_delete_leaves_nothing() {
    for _ in 0..rounds(5, 200) {
        let dir = tempfile::tempdir().unwrap();
        let (home, start) = (dir.path().join(".hermes/profiles/old"), Barrier::new(2));
        fs::create_dir_all(&home).unwrap();
        fs::write(home.join("config.yaml"), "").unwrap();
        let root = Root::open(dir.path().join(".hermes")).unwrap().with_user_home(dir.path());
        let ended = thread::scope(|scope| {
            let writer = scope.spawn(|| {
                start.wait();
                (0..5000)
                    .find_map(|n| write_guarded(home.join(format!("cache/{n}/f")), "late").err())
            });
            start.wait();
            drop(root.delete_profile(&"old".parse().unwrap(), ProfileOptions::default()).unwrap());
            writer.join().unwrap()
        });
        assert_eq!(ended.unwrap().kind(), ErrorKind::NotFound);
        assert!(!home.exists());
    }
}
