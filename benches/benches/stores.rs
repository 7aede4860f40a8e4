//! `cargo bench -p statekeep-benches [GROUP]`: rekey, fts-repair, check and backup, each beside
//! the plain way of doing it.
//!
//! `STATEKEEP_BENCH_MB` sets the stores' size, 10 by default. They are made under `TMPDIR`.

#![allow(clippy::unwrap_used, reason = "a failed step is a failed benchmark")]

use std::cell::LazyCell;
use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use criterion::{Bencher, Criterion, SamplingMode};
use rusqlite::Connection;
use serde_json::Value;
use statekeep::{BackupOptions, Depth, ProfileOptions, Progress, Root, Verdict};
use statekeep_sample::{Accident, Layout, Spec};
use tempfile::TempDir;

/// A root with one generated store.
struct Sample {
    _dir: TempDir,
    root: Root,
    store: PathBuf,
}

impl Sample {
    fn new(spec: &Spec) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let store = dir.path().join("state.db");
        spec.write(&store).unwrap();
        let root = Root::open(dir.path()).unwrap().with_user_home(dir.path());
        Self { _dir: dir, root, store }
    }

    fn connect(&self) -> Connection {
        Connection::open(&self.store).unwrap()
    }
}

/// Times `work` alone, after `prepare` each time.
fn time<T>(bencher: &mut Bencher<'_>, mut prepare: impl FnMut() -> T, work: impl Fn(T)) {
    bencher.iter_custom(|runs| {
        let run = |_| {
            let (input, started) = (prepare(), Instant::now());
            work(input);
            started.elapsed()
        };
        (0..runs).map(run).sum()
    });
}

/// Benchmarks each way on one store, which is made only if the filter leaves any of them.
fn compare(criterion: &mut Criterion, name: &str, spec: &Spec, ways: &[(&str, Way)]) {
    let (sample, mut group) =
        (LazyCell::new(|| Sample::new(spec)), criterion.benchmark_group(name));
    group.sampling_mode(SamplingMode::Flat);
    for (name, way) in ways {
        group.bench_function(*name, |bencher| way(bencher, &sample));
    }
}

type Way = fn(&mut Bencher<'_>, &Sample);

/// Moves the profile's folder to its other name, and returns the old name and the new.
fn rename(sample: &Sample) -> (&'static str, &'static str) {
    let sql = "SELECT 1 FROM sessions WHERE profile_name = 'mybot'";
    let is_first = sample.connect().prepare(sql).unwrap().exists([]).unwrap();
    let (old, new) = if is_first { ("mybot", "helper") } else { ("helper", "mybot") };
    let profiles = sample.root.dir().join("profiles");
    let _ = fs::remove_dir_all(&profiles);
    fs::create_dir_all(profiles.join(new)).unwrap();
    fs::write(profiles.join(new).join("config.yaml"), "").unwrap();
    (old, new)
}

fn rekey(bencher: &mut Bencher<'_>, sample: &Sample) {
    time(
        bencher,
        || rename(sample),
        |(old, new)| {
            let (old, new) = (old.parse().unwrap(), new.parse().unwrap());
            let change =
                sample.root.migrate_identity(&old, &new, ProfileOptions::default()).unwrap();
            assert!(change.retry.is_none());
        },
    );
}

/// It rewrites three columns of `sessions`, where ours looks at every place that holds a name.
fn rekey_row_by_row(bencher: &mut Bencher<'_>, sample: &Sample) {
    time(
        bencher,
        || rename(sample),
        |(old, new)| {
            let db = sample.connect();
            db.execute_batch("BEGIN IMMEDIATE").unwrap();
            let mut all =
                db.prepare("SELECT rowid, session_key, origin_json FROM sessions").unwrap();
            let sql = "UPDATE sessions SET profile_name = ?, session_key = ?, origin_json = ? WHERE rowid = ?";
            let mut update = db.prepare(sql).unwrap();
            let (old_prefix, new_prefix) = (format!("agent:{old}:"), format!("agent:{new}:"));
            for row in all.query_map([], |row| row.try_into()).unwrap() {
                let (rowid, key, origin): (i64, Option<String>, Option<String>) = row.unwrap();
                let mut origin: Value =
                    origin.and_then(|it| serde_json::from_str(&it).ok()).unwrap_or_default();
                if origin["profile"] == old {
                    origin["profile"] = new.into();
                    let key = key.map(|key| key.replacen(&old_prefix, &new_prefix, 1));
                    update.execute((new, key, origin.to_string(), rowid)).unwrap();
                }
            }
            db.execute_batch("COMMIT").unwrap();
        },
    );
}

fn break_index(sample: &Sample) {
    Accident::FtsData.apply(&sample.store, 1).unwrap();
}

fn reindex(bencher: &mut Bencher<'_>, sample: &Sample) {
    time(
        bencher,
        || break_index(sample),
        |()| assert_eq!(sample.root.reindex(&sample.store).unwrap().len(), 2),
    );
}

fn fts5_rebuild(bencher: &mut Bencher<'_>, sample: &Sample) {
    let sql = "BEGIN; INSERT INTO messages_fts(messages_fts) VALUES ('rebuild');
               INSERT INTO messages_fts_trigram(messages_fts_trigram) VALUES ('rebuild'); COMMIT";
    time(bencher, || break_index(sample), |()| sample.connect().execute_batch(sql).unwrap());
}

fn check(bencher: &mut Bencher<'_>, sample: &Sample, depth: Depth) {
    let verdict = || statekeep::check(&sample.store, depth, &Progress::default()).unwrap().verdict;
    bencher.iter(|| assert_eq!(verdict(), Verdict::Ok));
}

fn integrity_check(db: &Connection) {
    let finding: String = db.query_row("PRAGMA integrity_check", [], |row| row.get(0)).unwrap();
    assert_eq!(finding, "ok");
}

fn clear_backups(sample: &Sample) -> PathBuf {
    let dir = sample.root.dir().join("backups");
    let _ = fs::remove_dir_all(&dir);
    fs::create_dir(&dir).unwrap();
    dir
}

fn backup(bencher: &mut Bencher<'_>, sample: &Sample) {
    let home = sample.root.active_home().unwrap();
    time(
        bencher,
        || clear_backups(sample),
        |_| {
            assert!(!sample.root.backup(&home, &BackupOptions::default()).unwrap().is_damaged());
        },
    );
}

fn copy_and_check(bencher: &mut Bencher<'_>, sample: &Sample) {
    time(
        bencher,
        || clear_backups(sample).join("state.db"),
        |copy| {
            sample.connect().backup("main", &copy, None::<fn(_)>).unwrap();
            integrity_check(&Connection::open(copy).unwrap());
        },
    );
}

fn main() {
    let size = std::env::var("STATEKEEP_BENCH_MB").map_or(Ok(10), |size| size.parse::<usize>());
    let megabytes =
        size.ok().filter(|size| *size > 0).expect("STATEKEEP_BENCH_MB is a whole number above 0");
    let criterion = &mut Criterion::default()
        .sample_size(10)
        .warm_up_time(Duration::from_millis(200))
        .measurement_time(Duration::from_secs(1))
        .configure_from_args();

    // Ten times the sessions with the same messages, then a tenth of the messages with the same sessions.
    let few = (megabytes * 200).min(20_000);
    for (sessions, megabytes) in
        [(few * 10, megabytes), (few, megabytes), (few, megabytes.div_ceil(10))]
    {
        let profiles = ["mybot", "default", "mybot2", "my_bot"].map(String::from).into();
        let spec =
            Spec { sessions, profiles, routes: 0, ..Spec::megabytes(Layout::External, megabytes) };
        let name = format!("rekey/{sessions}-sessions/{megabytes}MB");
        compare(criterion, &name, &spec, &[("statekeep", rekey), ("row-by-row", rekey_row_by_row)]);
    }
    for layout in Layout::ALL {
        let (name, spec) =
            (format!("fts-repair/{layout:?}/{megabytes}MB"), Spec::megabytes(layout, megabytes));
        compare(criterion, &name, &spec, &[("statekeep", reindex), ("fts5-rebuild", fts5_rebuild)]);
    }
    let spec = Spec::megabytes(Layout::External, megabytes);
    let checks: [(&str, Way); 3] = [
        ("statekeep", |bencher, sample| check(bencher, sample, Depth::Pages)),
        ("statekeep-deep", |bencher, sample| check(bencher, sample, Depth::Deep)),
        ("integrity-check", |bencher, sample| bencher.iter(|| integrity_check(&sample.connect()))),
    ];
    compare(criterion, &format!("check/{megabytes}MB"), &spec, &checks);
    compare(
        criterion,
        &format!("backup/{megabytes}MB"),
        &spec,
        &[("statekeep", backup), ("copy-and-check", copy_and_check)],
    );
    criterion.final_summary();
}
