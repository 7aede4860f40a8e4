//! Things that are no files where a store's files should be, and paths too long for SQLite.

use std::fs;
use std::os::unix::fs::symlink;
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::process::Command;

use statekeep_sample::Layout;

use crate::support::User;

type Make = fn(&Path);

#[test]
fn a_pipe_socket_device_or_folder_is_refused_by_name_and_nothing_is_left_unfinished() {
    let oddities: [(&str, Make); 5] = [
        ("", |path| assert!(Command::new("mkfifo").arg(path).status().unwrap().success())),
        ("-journal", |path| assert!(Command::new("mkfifo").arg(path).status().unwrap().success())),
        ("-wal", |path| fs::create_dir(path).unwrap()),
        ("-shm", |path| drop(UnixListener::bind(path).unwrap())),
        ("", |path| symlink("/dev/null", path).unwrap()),
    ];
    let user = User::new(Layout::External);
    let backup = user.json(&["-p", "default", "backup"], 0);
    let id = backup["snapshots"][0]["id"].as_str().unwrap();
    let sound = fs::read(user.store()).unwrap();
    for (suffix, make) in oddities {
        let odd = user.root.join(format!("state.db{suffix}"));
        let _ = fs::remove_file(&odd);
        make(&odd);
        for command in [
            &["db", "check"][..],
            &["db", "repair"],
            &["db", "reindex"],
            &["db", "salvage", ".hermes/state.db", "--output", "found.db"],
            &["snapshot", "restore", id, "--yes"],
            &["sessions", "list"],
        ] {
            let ran = user.run(command);
            let said = format!("state.db{suffix}: it is not a regular file");
            assert!(ran.code == 1 && ran.stderr.contains(&said), "{command:?}: {ran:?}");
        }
        fs::remove_file(&odd).or_else(|_| fs::remove_dir(&odd)).unwrap();
        if suffix.is_empty() {
            fs::write(user.store(), &sound).unwrap();
        }
        assert!(fs::read(user.store()).unwrap() == sound);
        assert!(!user.has("found.db") && !user.has(".hermes/.statekeep-work"));
        assert!(!user.run(&["doctor"]).stdout.contains("unfinished"));
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_home_with_a_path_of_600_bytes_is_like_any_other() {
    let mut user = User::new(Layout::External);
    let before = statekeep_sample::history(&user.store()).unwrap();
    let (short, deep) = (user.root.clone(), user.dir.join(vec!["d".repeat(199); 3].join("/")));
    fs::create_dir_all(&deep).unwrap();
    user.root = deep.join(".hermes");
    fs::rename(&short, &user.root).unwrap();

    let backup = user.json(&["-p", "default", "backup"], 0);
    let id = backup["snapshots"][0]["id"].as_str().unwrap();
    user.json(&["db", "reindex"], 0);
    let mut bytes = fs::read(user.store()).unwrap();
    bytes[..4096].fill(0);
    fs::write(user.store(), bytes).unwrap();
    assert_eq!(user.json(&["db", "repair"], 0)["verdict"], "ok");
    user.json(&["snapshot", "restore", id, "--yes"], 0);
    user.json(&["profile", "rename", statekeep_sample::PROFILES[1], "helper"], 0);

    fs::rename(&user.root, &short).unwrap();
    assert!(statekeep_sample::history(&short.join("state.db")).unwrap() == before);
}
