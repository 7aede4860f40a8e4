//! `cargo bench -p statekeep-benches [GROUP]`: rekey, fts-repair, check and backup, each beside
//! the plain way of doing it.
//!
//! `STATEKEEP_BENCH_MB` sets the stores' size, 10 by default. They are made under `TMPDIR`.
//! With `-- --test` each way runs once and prints its time, which suits stores of gigabytes.

#![allow(clippy::unwrap_used, reason = "a failed step is a failed benchmark")]

use std::cell::LazyCell;
use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use criterion::{Criterion, SamplingMode};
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
    /// A quarter of the sessions are the profile's that is renamed.
    fn new(layout: Layout, sessions: usize, megabytes: usize) -> Self {
        let profiles = ["mybot", "default", "mybot2", "my_bot"].map(String::from).into();
        let spec = Spec { sessions, profiles, routes: 0, ..Spec::megabytes(layout, megabytes) };
        let dir = tempfile::tempdir().unwrap();
        let store = dir.path().join("state.db");
        spec.write(&store).unwrap();
        // Or the first commit would pay for writing the whole file out.
        fs::File::options().write(true).open(&store).unwrap().sync_all().unwrap();
        eprintln!("(made a store of {} MB)", store.metadata().unwrap().len() / 1_000_000);
        let root = Root::open(dir.path()).unwrap().with_user_home(dir.path());
        Self { _dir: dir, root, store }
    }

    fn connect(&self) -> Connection {
        Connection::open(&self.store).unwrap()
    }
}

/// One way of doing a job. It prepares, and returns how long the job itself took.
type Way = (&'static str, fn(&Sample) -> Duration);

const REKEY: &[Way] = &[("statekeep", rekey), ("row-by-row", rekey_row_by_row)];
const FTS_REPAIR: &[Way] = &[("statekeep", reindex), ("fts5-rebuild", fts5_rebuild)];
const CHECK: &[Way] = &[
    ("statekeep", |sample| check(sample, Depth::Pages)),
    ("statekeep-deep", |sample| check(sample, Depth::Deep)),
    ("integrity-check", |sample| time(|| integrity_check(&sample.connect()))),
];
const BACKUP: &[Way] = &[("statekeep", backup), ("copy-and-check", copy_and_check)];

fn time(work: impl FnOnce()) -> Duration {
    let started = Instant::now();
    work();
    started.elapsed()
}

/// Benchmarks each job on one store, which is made only if the filter leaves any of them.
fn compare(
    criterion: &mut Criterion,
    (layout, sessions, megabytes): (Layout, usize, usize),
    jobs: &[(&str, &[Way])],
) {
    let sample = LazyCell::new(|| Sample::new(layout, sessions, megabytes));
    let runs_once = std::env::args().any(|argument| argument == "--test");
    for (job, ways) in jobs {
        let name = format!("{job}/{layout:?}/{megabytes}MB/{sessions}-sessions");
        let mut group = criterion.benchmark_group(name);
        group.sampling_mode(SamplingMode::Flat);
        for (name, way) in *ways {
            let run = |_| {
                let took = way(&sample);
                if runs_once {
                    println!("{took:.3?}");
                }
                took
            };
            group.bench_function(*name, |it| it.iter_custom(|runs| (0..runs).map(run).sum()));
        }
    }
}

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

fn rekey(sample: &Sample) -> Duration {
    let (old, new) = rename(sample);
    let (old, new) = (old.parse().unwrap(), new.parse().unwrap());
    time(|| {
        let change = sample.root.migrate_identity(&old, &new, ProfileOptions::default()).unwrap();
        assert!(change.retry.is_none() && !change.references.is_empty());
    })
}

/// It rewrites three columns of `sessions`, where ours looks at every place that holds a name.
fn rekey_row_by_row(sample: &Sample) -> Duration {
    let (old, new) = rename(sample);
    time(|| {
        let db = sample.connect();
        db.execute_batch("BEGIN IMMEDIATE").unwrap();
        let mut all = db.prepare("SELECT rowid, session_key, origin_json FROM sessions").unwrap();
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
    })
}

fn reindex(sample: &Sample) -> Duration {
    Accident::FtsData.apply(&sample.store, 1).unwrap();
    time(|| assert_eq!(sample.root.reindex(&sample.store).unwrap().len(), 2))
}

fn fts5_rebuild(sample: &Sample) -> Duration {
    let sql = "BEGIN; INSERT INTO messages_fts(messages_fts) VALUES ('rebuild');
               INSERT INTO messages_fts_trigram(messages_fts_trigram) VALUES ('rebuild'); COMMIT";
    Accident::FtsData.apply(&sample.store, 1).unwrap();
    time(|| sample.connect().execute_batch(sql).unwrap())
}

fn check(sample: &Sample, depth: Depth) -> Duration {
    let verdict = || statekeep::check(&sample.store, depth, &Progress::default()).unwrap().verdict;
    time(|| assert_eq!(verdict(), Verdict::Ok))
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

fn backup(sample: &Sample) -> Duration {
    let (home, options) = (sample.root.active_home().unwrap(), BackupOptions::default());
    clear_backups(sample);
    time(|| assert!(!sample.root.backup(&home, &options).unwrap().is_damaged()))
}

fn copy_and_check(sample: &Sample) -> Duration {
    let copy = clear_backups(sample).join("state.db");
    time(|| {
        sample.connect().backup("main", &copy, None::<fn(_)>).unwrap();
        integrity_check(&Connection::open(copy).unwrap());
    })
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

    // For rekey, ten times the sessions and ten times the file, each from the same start.
    let (sessions, tenth) = ((megabytes * 200).min(20_000), megabytes.div_ceil(10));
    compare(criterion, (Layout::External, sessions, tenth), &[("rekey", REKEY)]);
    compare(criterion, (Layout::External, sessions * 10, tenth), &[("rekey", REKEY)]);
    let jobs = [("rekey", REKEY), ("check", CHECK), ("backup", BACKUP), ("fts-repair", FTS_REPAIR)];
    compare(criterion, (Layout::External, sessions, megabytes), &jobs);
    compare(criterion, (Layout::Inline, sessions, megabytes), &[("fts-repair", FTS_REPAIR)]);
    criterion.final_summary();
}
