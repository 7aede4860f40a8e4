//! A real process, killed before each step of a create, a rename and a delete.

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};

use rusqlite::Connection;
use statekeep::{ErrorKind, ProfileOptions, Progress, Root};
use statekeep_sample::{Layout, write_home};

const ORDERS: &str = "STATEKEEP_TEST_VICTIM";
const WAITING: &str = "waiting to be killed";

fn carry_out(user: &Path, operation: &str, progress: Progress) -> statekeep::Result<()> {
    let root = Root::open(user.join(".hermes"))?.with_user_home(user).with_progress(progress);
    let (old, new, options) = ("mybot".parse()?, "helper".parse()?, ProfileOptions::default());
    let change = match operation {
        "create" => root.create_profile(&new, options),
        "rename" => root.rename_profile(&old, &new, options),
        _ => root.delete_profile(&old, options),
    };
    change.map(|change| assert_eq!(change.retry, None))
}

#[test]
#[ignore = "the child process of the other tests here"]
fn victim() {
    let Ok(orders) = std::env::var(ORDERS) else { return };
    let (operation, last) = orders.split_once(' ').unwrap();
    let (last, steps) = (last.parse::<usize>().unwrap(), AtomicUsize::new(0));
    let stop_at_last = Progress::new(move |_| {
        if steps.fetch_add(1, Ordering::Relaxed) == last {
            println!("{WAITING}");
            let _ = std::io::stdin().read_line(&mut String::new());
            std::process::abort();
        }
    });
    carry_out(&std::env::current_dir().unwrap(), operation, stop_at_last).unwrap();
}

/// Returns whether the child got as far as `step`, and was killed there.
fn kill_before(user: &Path, operation: &str, step: usize) -> bool {
    let mut child = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", "profile_kill::victim", "--ignored", "--nocapture"])
        .env(ORDERS, format!("{operation} {step}"))
        .current_dir(user)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    let is_waiting = lines.any(|line| line.unwrap().contains(WAITING));
    if is_waiting {
        child.kill().unwrap();
    }
    assert_eq!(child.wait().unwrap().success(), !is_waiting);
    is_waiting
}

/// Every file and folder; a folder has no bytes.
fn files(dir: &Path) -> BTreeMap<PathBuf, Option<Vec<u8>>> {
    let mut found = BTreeMap::new();
    for path in fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            found.extend(files(&path));
        }
        found.insert(path.clone(), fs::read(path).ok());
    }
    found
}

/// The files, with each store as its rows. When a delivery was abandoned is left out.
fn state(dir: &Path) -> BTreeMap<PathBuf, String> {
    let rows = |path: &Path| {
        let db = Connection::open(path).unwrap();
        db.execute("UPDATE delivery_obligations SET updated_at = 0", []).unwrap();
        let mut tables = db
            .prepare(
                "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE '%fts%'",
            )
            .unwrap();
        let mut text = String::new();
        for table in tables.query_map([], |row| row.get::<_, String>(0)).unwrap().flatten() {
            let mut all = db.prepare(&format!("SELECT * FROM {table}")).unwrap();
            text.extend(all.query_map([], |row| Ok(format!("{row:?}"))).unwrap().flatten());
        }
        text
    };
    let described = files(dir).into_iter().filter_map(|(path, bytes)| {
        let text = match path.file_name()?.to_str()? {
            "state.db" => rows(&path),
            "born.json" => "the time at which it was made".into(),
            "state.db-wal" | "state.db-shm" => return None,
            _ => String::from_utf8(bytes.unwrap_or_default()).unwrap(),
        };
        Some((path, text))
    });
    described.collect()
}

fn survives_a_kill_at_every_step(operation: &str) {
    let scratch = tempfile::tempdir().unwrap();
    let (user, root) = (scratch.path().join("user"), scratch.path().join("user/.hermes"));
    write_home(&root, Layout::External).unwrap();
    fs::remove_dir_all(root.join("profiles/my_bot")).unwrap();
    for (file, text) in [
        (".hermes/active_profile", "mybot\n"),
        (".hermes/profiles/.deleted/helper", "deleted\n"),
        (".hermes/profiles/helper/logs/agent.log", "late\n"),
        (".local/bin/mybot", "#!/bin/sh\nexec hermes -p mybot \"$@\"\n"),
    ] {
        fs::create_dir_all(user.join(file).parent().unwrap()).unwrap();
        fs::write(user.join(file), text).unwrap();
    }
    let before = files(&user);
    carry_out(&user, operation, Progress::default()).unwrap();
    let wanted = state(&user);
    for step in 0.. {
        fs::remove_dir_all(&user).unwrap();
        for (path, bytes) in &before {
            bytes
                .as_ref()
                .map_or_else(|| fs::create_dir_all(path), |bytes| fs::write(path, bytes))
                .unwrap();
        }
        if !kill_before(&user, operation, step) {
            assert!(step > 8 && state(&user) == wanted);
            let again = carry_out(&user, operation, Progress::default()).unwrap_err();
            assert!(matches!(again.kind(), ErrorKind::NotFound | ErrorKind::Refused));
            return;
        }
        let unfinished = Root::open(&root).unwrap().unfinished_commands().unwrap();
        assert_eq!(unfinished.len(), usize::from(step > 2), "{operation}, step {step}");
        carry_out(&user, operation, Progress::default()).unwrap();
        assert!(state(&user) == wanted, "{operation}, killed before step {step}");
    }
}

#[test]
fn a_create_survives_a_kill_at_every_step() {
    survives_a_kill_at_every_step("create");
}

#[test]
fn a_rename_survives_a_kill_at_every_step() {
    survives_a_kill_at_every_step("rename");
}

#[test]
fn a_delete_survives_a_kill_at_every_step() {
    survives_a_kill_at_every_step("delete");
}
