//! A restore never costs a file that was written while it ran, or after it was cut short.

use std::fs;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use statekeep::{Progress, Restored, Root};
use statekeep_sample::{Layout, append, history};

use crate::support::{User, sql, value};

const MEMORY: &str = "memories/MEMORY.md";

/// A user with a snapshot, since which the store, two files and a board have changed.
fn user() -> (User, String) {
    let user = User::new(Layout::External);
    sql(&user.root.join("kanban.db"), "CREATE TABLE tasks(name); INSERT INTO tasks VALUES ('old')");
    let taken = user.json(&["-p", "default", "backup"], 0);
    append(&user.store(), "chat", "to be undone").unwrap();
    sql(&user.root.join("kanban.db"), "UPDATE tasks SET name = 'to be undone'");
    for file in [MEMORY, "config.yaml"] {
        fs::write(user.root.join(file), "to be undone\n").unwrap();
    }
    (user, taken["snapshots"][0]["id"].as_str().unwrap().into())
}

/// Restores, and calls `meddle` once, when the store is in place and no other file is.
fn restore(
    user: &User,
    id: &str,
    meddle: impl Fn(&Progress) + Send + Sync + 'static,
) -> statekeep::Result<Restored> {
    let (own, is_done) = (std::sync::Arc::new(std::sync::OnceLock::new()), AtomicBool::new(false));
    let known = std::sync::Arc::clone(&own);
    let progress = Progress::new(move |event| {
        if event.task == "Installing files" && !is_done.swap(true, Ordering::Relaxed) {
            meddle(known.get().unwrap());
        }
    });
    let root = Root::open(&user.root)?.with_progress(own.get_or_init(|| progress).clone());
    let home = root.homes()?.remove(0);
    root.restore(&home, &root.snapshot(id, &home, false)?, |_| Ok(()))
}

fn read(path: PathBuf) -> String {
    fs::read_to_string(path).unwrap()
}

#[test]
fn a_later_command_finishes_it_around_what_was_written_since_and_says_so() {
    let (user, id) = user();
    restore(&user, &id, Progress::cancel).unwrap_err();
    let rows = history(&user.store()).unwrap();
    fs::write(user.root.join(MEMORY), "written since\n").unwrap();
    sql(&user.root.join("kanban.db"), "INSERT INTO tasks VALUES ('written since')");

    let said = user.json(&["-q", "backup"], 0)["recovered"][0].to_string();
    assert!(
        ["finished the restore", MEMORY, "kanban.db"].iter().all(|it| said.contains(it)),
        "{said}"
    );
    assert_eq!(read(user.root.join(MEMORY)), "written since\n");
    assert_eq!(value::<u32>(&user.root.join("kanban.db"), "SELECT count(*) FROM tasks"), 2);
    assert!(read(user.root.join("config.yaml")).starts_with("model:"));
    assert_eq!(history(&user.store()).unwrap(), rows);
    assert!(user.json(&["backup"], 0).get("recovered").is_none());
}

#[test]
fn with_nothing_written_since_it_ends_as_an_undisturbed_one() {
    let (user, id) = user();
    restore(&user, &id, Progress::cancel).unwrap_err();
    let said = user.run(&["-q", "backup"]).stderr;
    assert!(said.contains("finished the restore") && !said.contains("not restored"), "{said}");
    assert_eq!(read(user.root.join(MEMORY)), "Prefers short answers.\n");
    assert_eq!(value::<String>(&user.root.join("kanban.db"), "SELECT name FROM tasks"), "old");
}

#[test]
fn a_file_that_is_written_while_it_runs_is_kept_before_it_is_replaced() {
    let (user, id) = user();
    let memory = user.root.join(MEMORY);
    let restored = restore(&user, &id, move |_| fs::write(&memory, "just now\n").unwrap()).unwrap();
    let kept = restored.warnings[0].rsplit_once("kept at ").unwrap().1;
    assert_eq!(read(kept.into()), "just now\n");
    assert_eq!(read(user.root.join(MEMORY)), "Prefers short answers.\n");
}

#[test]
fn files_whose_staged_copies_are_gone_are_not_called_restored() {
    let (user, id) = user();
    restore(&user, &id, Progress::cancel).unwrap_err();
    fs::remove_dir_all(user.root.join(".statekeep-work")).unwrap();
    let said = user.run(&["doctor", "--fix"]).stdout;
    assert!(
        said.contains(&format!("{MEMORY} was not restored")) && !said.contains(".env"),
        "{said}"
    );
}
