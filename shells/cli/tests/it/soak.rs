//! Real processes write, check, back up, rename and repair one home, and are killed at random.
//!
//! `STATEKEEP_SOAK_SECONDS` makes it long. `STATEKEEP_SOAK_DIR` names a small file system, which it
//! then fills up from time to time.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use fastrand::Rng;
use statekeep_sample::{Layout, append, history};

use crate::support::User;

const ROOT: &str = "STATEKEEP_TEST_WRITER_ROOT";
const ACKNOWLEDGED: &str = "acknowledged ";
/// One profile, which is renamed back and forth.
const NAMES: [&str; 2] = ["mybot", "helper"];

fn stores(root: &Path) -> Vec<PathBuf> {
    let live = NAMES.into_iter().filter(|name| !root.join("profiles/.deleted").join(name).exists());
    live.map(|name| root.join("profiles").join(name))
        .chain([root.into()])
        .map(|home| home.join("state.db"))
        .collect()
}

#[test]
#[ignore = "the child process of the soak"]
fn writer() {
    let Some(root) = env::var_os(ROOT) else { return };
    // Bounded, so that it cannot outlive a soak that has failed.
    for _ in 0..200 {
        for store in stores(Path::new(&root)) {
            let text = format!("{:032x}", fastrand::u128(..));
            if append(&store, "soak", &text).is_ok() {
                println!("\n{ACKNOWLEDGED}{text}.");
            }
        }
        thread::sleep(Duration::from_millis(fastrand::u64(..400)));
    }
}

fn write_until(end: Instant, user: &User, rng: &mut Rng) -> BTreeSet<Vec<u8>> {
    let mut acknowledged = BTreeSet::new();
    // On a slow machine a writer gets more and more time, until it has written something.
    while Instant::now() < end || (acknowledged.is_empty() && end.elapsed().as_secs() < 60) {
        let mut child = Command::new(env::current_exe().unwrap());
        child.args(["--exact", "soak::writer", "--ignored", "--nocapture"]).env(ROOT, &user.root);
        let mut child = child.stdout(Stdio::piped()).spawn().unwrap();
        thread::sleep(Duration::from_millis(rng.u64(20..1000)) + end.elapsed());
        child.kill().unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
        acknowledged.extend(
            lines.filter_map(|line| {
                Some(line.strip_prefix(ACKNOWLEDGED)?.strip_suffix('.')?.into())
            }),
        );
        child.wait().unwrap();
    }
    acknowledged
}

/// Returns how often each command ended in each way.
fn command_until(end: Instant, user: &User, rng: &mut Rng) -> BTreeMap<String, u32> {
    let ours = env!("CARGO_BIN_EXE_statekeep");
    let commands: [&[&str]; 9] = [
        &["db", "check", "--deep"],
        &["backup", "--quick"],
        &["profile", "rename", NAMES[0], NAMES[1]],
        &["profile", "rename", NAMES[1], NAMES[0]],
        &["db", "repair"],
        &["db", "reindex"],
        &["doctor", "--fix"],
        &["guard", "--wait=1", "--", ours, "--version"],
        &["snapshot", "prune", "--keep=1", "--older-than=0", "--set-aside", "--yes"],
    ];
    let damage = [
        "DELETE FROM messages_fts_docsize WHERE id = 1",
        "PRAGMA writable_schema = ON; INSERT INTO sqlite_master SELECT * FROM sqlite_master WHERE name = 'idx_sessions_source'",
    ];
    let mut ends = BTreeMap::new();
    while Instant::now() < end {
        let words = commands[rng.usize(..commands.len())];
        if words == ["db", "repair"] {
            // It fails if the store is damaged already, or the disk is full.
            let _ = rusqlite::Connection::open(user.store())
                .and_then(|db| db.execute_batch(damage[rng.usize(..5) / 4]));
        }
        if words[1] == "prune" {
            finish_killed_guards(user);
        }
        let mut child =
            user.command(words).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        if rng.u8(..3) == 0 {
            let horizon = 1000 << rng.u8(3..10);
            thread::sleep(Duration::from_micros(rng.u64(..horizon)));
            child.kill().unwrap();
        }
        let code = child.wait().unwrap().code();
        assert!(code.is_none_or(|code| [0, 1, 3, 75].contains(&code)), "{words:?} exited {code:?}");
        *ends.entry(format!("{} {}: {code:?}", words[0], words[1])).or_default() += 1;
    }
    ends
}

/// As `doctor` advises. Their snapshots would otherwise stay for a week, and fill the disk for good.
fn finish_killed_guards(user: &User) {
    let open = statekeep::Root::open(&user.root).and_then(|root| root.open_guards());
    for token in open.unwrap_or_default() {
        user.run(&["guard", "finish", &token, "--wait=1"]);
    }
}

fn fill_until(end: Instant, dir: &Path, rng: &mut Rng) {
    while Instant::now() < end {
        thread::sleep(Duration::from_millis(rng.u64(..12_000)));
        let mut filler = tempfile::tempfile_in(dir).unwrap();
        let chunk = vec![1; 1 << 16];
        // Bounded, in case the file system is not a small one after all.
        let is_full = (0..16_384).any(|_| filler.write_all(&chunk).is_err());
        assert!(is_full, "STATEKEEP_SOAK_DIR must be on a file system of less than 1 GB");
        filler
            .set_len(filler.metadata().unwrap().len().saturating_sub(rng.u64(..2_000_000)))
            .unwrap();
        thread::sleep(Duration::from_millis(rng.u64(..3000)));
    }
}

#[test]
fn every_acknowledged_message_survives_random_kills() {
    let seconds = env::var("STATEKEEP_SOAK_SECONDS").map_or(4, |seconds| seconds.parse().unwrap());
    let small = env::var_os("STATEKEEP_SOAK_DIR").map(PathBuf::from);
    let user =
        &User::within(small.as_deref().unwrap_or(&env::temp_dir()), "user", Layout::External);
    let end = Instant::now() + Duration::from_secs(seconds);
    let acknowledged = thread::scope(|scope| {
        let writers = [1, 2]
            .map(|seed| scope.spawn(move || write_until(end, user, &mut Rng::with_seed(seed))));
        let commands = [3, 4]
            .map(|seed| scope.spawn(move || command_until(end, user, &mut Rng::with_seed(seed))));
        small.iter().for_each(|dir| fill_until(end, dir, &mut Rng::with_seed(5)));
        commands.into_iter().for_each(|commands| println!("{:#?}", commands.join().unwrap()));
        writers.into_iter().flat_map(|writer| writer.join().unwrap()).collect::<BTreeSet<_>>()
    });

    user.json(&["doctor", "--fix"], 0);
    let mut stores = stores(&user.root);
    stores.retain(|store| fs::exists(store).unwrap());
    assert_eq!(stores.len(), 2, "the profile must have exactly one of its names");
    let stored: BTreeSet<_> = stores
        .iter()
        .flat_map(|store| history(store).unwrap())
        .map(|message| message.content)
        .collect();
    println!("{} messages were acknowledged", acknowledged.len());
    assert!(!acknowledged.is_empty());
    assert_eq!(acknowledged.difference(&stored).count(), 0);
}
