//! `protect` and `status`, with stand-ins for the schedulers.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::{Value, json};
use statekeep_sample::{Layout, append};

use crate::support::{Ran, User, contents};

const CRONTAB: &str =
    r#"if [ "$1" = -l ]; then /bin/cat "$HOME/table"; else /bin/cat > "$HOME/table"; fi"#;

/// Runs a command where the only programs are these.
#[track_caller]
fn with(programs: &[(&str, &str)], user: &User, words: &[&str], code: i32) -> Value {
    let bin = user.dir.join("bin");
    fs::create_dir_all(&bin).unwrap();
    for (name, script) in programs {
        // Written by a child, so that no other test's child inherits it open and keeps it busy.
        let mut write = Command::new("/bin/sh");
        write
            .args(["-c", r#"printf '#!/bin/sh\n%s\n' "$1" > "$0""#])
            .arg(bin.join(name))
            .arg(script);
        assert!(write.status().unwrap().success());
        fs::set_permissions(bin.join(name), fs::Permissions::from_mode(0o700)).unwrap();
    }
    let ran = Ran::of(user.command(&[&["--json"], words].concat()).env("PATH", bin));
    assert_eq!(ran.code, code, "{ran:?}");
    serde_json::from_str(&ran.stdout).unwrap()
}

#[test]
fn the_line_in_the_crontab_backs_up_what_has_changed_and_nothing_else() {
    let user = User::named("it's $me", Layout::External);
    let (table, theirs) = (user.dir.join("table"), "0 3 * * * their-own-job\n");
    fs::write(&table, theirs).unwrap();
    user.json(&["status"], 1);
    with(&[("crontab", CRONTAB)], &user, &["protect", "disk", "--every", "7m"], 1);
    with(&[], &user, &["protect", "disk", "--dry-run"], 0);
    assert!(!user.dir.join("disk").exists());
    for _ in 0..2 {
        assert_eq!(with(&[], &user, &["protect", "disk"], 0)["schedule"]["scheduler"], "cron");
    }
    let lines = fs::read_to_string(&table).unwrap();
    let ours = lines.strip_prefix(theirs).unwrap();
    assert_eq!(ours.lines().count(), 1);
    let run = || {
        Ran::of(
            Command::new("/bin/sh")
                .env_clear()
                .env("HOME", &user.dir)
                .args(["-c", ours.splitn(6, ' ').last().unwrap()]),
        )
    };

    let before = contents(&user.dir.join("disk"));
    assert!(run().code == 0 && contents(&user.dir.join("disk")) == before);
    user.json(&["status", "--max-age", "0s"], 0);
    append(&user.store(), "later", "said since").unwrap();
    assert_eq!(user.json(&["status", "--max-age", "0s"], 1)["profiles"][0]["unsaved_messages"], 1);
    let ran = run();
    assert_eq!((ran.code, ran.stdout + &ran.stderr), (0, String::new()));
    user.json(&["status", "--max-age", "0s"], 0);
    assert_eq!(user.json(&["snapshot", "list"], 0)["snapshots"].as_array().unwrap().len(), 5);

    with(&[], &user, &["protect", "--off"], 0);
    assert_eq!(fs::read_to_string(table).unwrap(), theirs);
}

#[test]
fn a_timer_is_enabled_and_a_run_that_fails_shows_in_the_status() {
    let user = User::new(Layout::External);
    with(
        &[("systemctl", r#"echo "$@" >> "$HOME/asked""#)],
        &user,
        &["protect", "disk", "--every", "6h"],
        0,
    );
    let units = || contents(&user.dir.join(".config/systemd/user"));
    assert!(
        units().len() == 2
            && fs::read_to_string(user.dir.join("asked"))
                .unwrap()
                .contains("--user enable --now statekeep-")
    );

    fs::rename(user.dir.join("disk"), user.dir.join("unplugged")).unwrap();
    user.json(&["protect", "--now"], 75);
    assert!(
        user.json(&["status"], 1)["last_round"]["problems"]
            .to_string()
            .contains("cannot be reached")
    );
    fs::rename(user.dir.join("unplugged"), user.dir.join("disk")).unwrap();
    user.write("kanban.db", [0xaa; 8192]);
    user.json(&["protect", "--now"], 3);
    user.json(&["status"], 3);

    with(&[], &user, &["protect", "--off"], 0);
    assert!(units().is_empty());
}

#[test]
fn with_no_scheduler_it_takes_the_backup_and_does_not_say_ok() {
    let user = User::new(Layout::External);
    let said = with(&[], &user, &["-p", "default", "protect"], 1);
    assert_eq!(
        json!([said["schedule"]["scheduler"], said["snapshots"].as_array().unwrap().len()]),
        json!([null, 4])
    );
}
