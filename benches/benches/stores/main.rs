//! `cargo bench -p statekeep-benches --bench stores [FILTER]`: rekey, fts-repair, check and backup,
//! each beside the plain way of doing it.
//!
//! `STATEKEEP_BENCH_MB` sets the size of the generated stores, 10 by default; they are kept in
//! `target/tmp/stores`. `STATEKEEP_BENCH_STORE` names a store of your own instead, which is only
//! copied. With `-- --test` each way runs once and prints its time, which suits stores of gigabytes.

#![allow(clippy::unwrap_used, reason = "a failed step is a failed benchmark")]

mod rekey;
mod sample;

use std::cell::LazyCell;
use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{env, fs};

use criterion::{Criterion, SamplingMode, Throughput};
use rusqlite::Connection;
use statekeep::{BackupOptions, Depth, Progress, Verdict};
use statekeep_benches::Shape;
use statekeep_sample::{Accident, Layout};

use crate::sample::{Sample, Source};

/// One way of doing a job. It prepares, and returns how long the job itself took.
type Way = (&'static str, fn(&Sample) -> Duration);
type Job = (&'static str, &'static [Way]);

const REKEY: Job = ("rekey", &[("statekeep", rekey::ours), ("plain", rekey::plain)]);
const REKEY_LOCK: Job = (
    "rekey-lock",
    &[
        ("statekeep", |sample| rekey::longest_lock(sample, rekey::ours)),
        ("plain", |sample| rekey::longest_lock(sample, rekey::plain)),
    ],
);
const FTS_REPAIR: Job = ("fts-repair", &[("statekeep", reindex), ("plain", fts5_rebuild)]);
const CHECK: Job = (
    "check",
    &[
        ("statekeep", |sample| check(sample, Depth::Pages)),
        ("statekeep-deep", |sample| check(sample, Depth::Deep)),
        ("plain", |sample| time(|| integrity_check(&sample.connect()))),
    ],
);
const BACKUP: Job = ("backup", &[("statekeep", backup), ("plain", copy_and_check)]);

fn time(work: impl FnOnce()) -> Duration {
    let started = Instant::now();
    work();
    started.elapsed()
}

/// Benchmarks each job on one store, which is made only if the filter leaves any of them.
fn compare(criterion: &mut Criterion, source: &Source, jobs: &[Job]) {
    let sample = LazyCell::new(|| Sample::of(source));
    let runs_once = env::args().any(|argument| argument == "--test");
    for (job, ways) in jobs {
        let mut group = criterion.benchmark_group(format!("{job}/{source}"));
        group.sampling_mode(SamplingMode::Flat);
        if *job == REKEY.0 {
            group.throughput(Throughput::Elements(source.sessions()));
        } else if *job != REKEY_LOCK.0 {
            group.throughput(Throughput::BytesDecimal(source.bytes()));
        }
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

fn reindex(sample: &Sample) -> Duration {
    Accident::FtsData.apply(&sample.store, 1).unwrap();
    time(|| assert!(!sample.root.reindex(&sample.store).unwrap().is_empty()))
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

fn generated(criterion: &mut Criterion) {
    let size = env::var("STATEKEEP_BENCH_MB").map_or(Ok(10), |size| size.parse::<usize>());
    let megabytes =
        size.ok().filter(|size| *size > 0).expect("STATEKEEP_BENCH_MB is a whole number above 0");
    let usual = Shape { layout: Layout::External, megabytes, sessions: megabytes * 6, percent: 25 };
    let all = [REKEY, REKEY_LOCK, CHECK, BACKUP, FTS_REPAIR];
    compare(criterion, &Source::Generated(usual), &all);
    let inline = Shape { layout: Layout::Inline, ..usual };
    compare(criterion, &Source::Generated(inline), &[FTS_REPAIR]);
    // A rekey's work follows the sessions, and not the size of the file.
    for percent in [1, 90] {
        let sessions = (megabytes * 200).min(200_000);
        let crowded = Shape { megabytes: 10, sessions, percent, ..usual };
        compare(criterion, &Source::Generated(crowded), &[REKEY, REKEY_LOCK]);
    }
}

fn main() {
    let criterion = &mut Criterion::default()
        .sample_size(10)
        .warm_up_time(Duration::from_millis(200))
        .measurement_time(Duration::from_secs(1))
        .configure_from_args();
    match env::var_os("STATEKEEP_BENCH_STORE") {
        Some(store) => {
            let all = [REKEY, REKEY_LOCK, CHECK, BACKUP, FTS_REPAIR];
            compare(criterion, &Source::Own(store.into()), &all);
        }
        None => generated(criterion),
    }
    criterion.final_summary();
}
