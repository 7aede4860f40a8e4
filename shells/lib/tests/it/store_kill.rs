//! A real process that dies, or whose disk refuses to grow, at each step of a backup, a restore and
//! a merge. Afterwards the home is in the old state or the new one, with nothing half made.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Mutex;

use statekeep::{BackupOptions, DoctorOptions, Progress, Root};
use statekeep_sample::{Accident, Layout, Message, Spec, append, history};

const ORDERS: &str = "STATEKEEP_TEST_STORE_VICTIM";
/// The child's exit status if the operation had fewer steps than the one to fail at.
const NOT_REACHED: i32 = 42;

fn carry_out(root: &Root, operation: &str) -> statekeep::Result<()> {
    let home = root.active_home()?;
    let oldest = root.snapshots(&home)?.snapshots.pop().unwrap();
    match operation {
        "backup" => root.backup(&home, &BackupOptions::default()).map(drop),
        "merge" => root.merge_snapshot(&home, &oldest, Default::default()).map(drop),
        _ => root.restore(&home, &oldest, |_| Ok(())).map(drop),
    }
}

#[test]
#[ignore = "the child process of the other tests here"]
fn victim() {
    let Ok(orders) = std::env::var(ORDERS) else { return };
    let [operation, fault, last] =
        orders.split(' ').map(String::from).collect::<Vec<_>>().try_into().unwrap();
    static STEPS: Mutex<(usize, String)> = Mutex::new((0, String::new()));
    let last: usize = last.parse().unwrap();
    let progress = Progress::new(move |event| {
        let (steps, task) = &mut *STEPS.lock().unwrap();
        // Reading changes nothing, so a run of reports from one check is one step.
        let writes =
            ["Installing", "Copying", "Merging"].iter().any(|word| event.task.starts_with(word));
        *steps += usize::from(writes || task != event.task);
        *task = event.task.into();
        match fault.as_str() {
            _ if *steps <= last => {}
            "death" => std::process::exit(0),
            _ => refuse_to_grow_files(),
        }
    });
    let _ = carry_out(&Root::open(".").unwrap().with_progress(progress), &operation);
    std::process::exit(if STEPS.lock().unwrap().0 <= last { NOT_REACHED } else { 0 });
}

/// From here on every write to a file fails, as on a disk that is full to the last block.
fn refuse_to_grow_files() {
    #[cfg(unix)]
    rustix::process::setrlimit(
        rustix::process::Resource::Fsize,
        rustix::process::Rlimit { current: Some(0), maximum: None },
    )
    .unwrap();
}

fn state(dir: &Path) -> (Option<Vec<Message>>, String) {
    (history(&dir.join("state.db")).ok(), fs::read_to_string(dir.join("config.yaml")).unwrap())
}

/// A home that has both lost and gained history since its snapshot.
fn prepare(dir: &Path, operation: &str) -> Root {
    let (store, root) = (dir.join("state.db"), Root::open(dir).unwrap().with_user_home(dir));
    Spec { sessions: 2, messages: 8, ..Spec::new(Layout::External) }.write(&store).unwrap();
    fs::write(dir.join("config.yaml"), "then: 1\n").unwrap();
    root.backup(&root.active_home().unwrap(), &BackupOptions::default()).unwrap();
    fs::write(dir.join("config.yaml"), "now: 2\n").unwrap();
    append(&store, "later", "gained").unwrap();
    rusqlite::Connection::open(&store)
        .unwrap()
        .execute_batch("DELETE FROM messages WHERE id < 3")
        .unwrap();
    if operation == "swap" {
        Accident::ZeroByte.apply(&store, 0).unwrap();
    }
    root
}

fn survives(operation: &str, fault: &str) {
    let undisturbed = tempfile::tempdir().unwrap();
    let (root, old) = (prepare(undisturbed.path(), operation), state(undisturbed.path()));
    carry_out(&root, operation).unwrap();
    let new = state(undisturbed.path());
    for step in 0.. {
        let dir = tempfile::tempdir().unwrap();
        let root = prepare(dir.path(), operation);
        let ours = std::env::current_exe().unwrap();
        let mut child = Command::new(if fault == "death" { &ours } else { Path::new("sh") });
        if fault != "death" {
            // A write past the limit then fails, where it would have raised a signal.
            child.args(["-c", "trap '' XFSZ; exec \"$0\" \"$@\""]).arg(&ours);
        }
        child
            .args(["--exact", "store_kill::victim", "--ignored"])
            .env(ORDERS, format!("{operation} {fault} {step}"));
        match child.current_dir(dir.path()).stdout(Stdio::null()).status().unwrap().code() {
            Some(NOT_REACHED) => return assert!(step > 3, "{operation} has only {step} steps"),
            code => assert_eq!(code, Some(0)),
        }
        let mut fix = DoctorOptions::default();
        fix.fix = true;
        let findings = root.doctor(&fix).unwrap().findings;
        assert!(
            findings.iter().all(|finding| finding.fixed
                || finding.kind == "lost-history"
                || finding.severity == statekeep::Severity::Warning),
            "{findings:#?}"
        );
        assert!([&old, &new].contains(&&state(dir.path())), "{operation}: {fault} at step {step}");
        assert!(!dir.path().join(".statekeep-work").exists());
        let listing = root.snapshots(&root.active_home().unwrap()).unwrap();
        assert!(listing.unreadable.is_empty());
        assert!(
            listing.snapshots.iter().all(|snapshot| snapshot.is_damaged()
                || snapshot.verify(&Progress::default()).unwrap().ok)
        );
    }
}

#[test]
fn death_at_any_step_of_a_backup_or_a_merge() {
    survives("backup", "death");
    survives("merge", "death");
}

#[test]
fn death_at_any_step_of_a_restore_in_place_or_by_moving_files() {
    survives("restore", "death");
    survives("swap", "death");
}

#[test]
#[cfg(unix)]
fn a_full_disk_at_any_step_of_a_backup_a_merge_or_a_restore() {
    ["backup", "merge", "restore"].into_iter().for_each(|operation| survives(operation, "full"));
}
