//! Homes as people have them: oddly named, linked, read-only, someone else's, or partly broken.

use std::fs;
use std::process::Stdio;

use statekeep_sample::{Accident, Layout, append, history};

use crate::support::{User, value};

/// Uses each way in which we write to a home, and ends with the history that it began with.
fn live_through_a_bad_week(user: &User) {
    let store = user.profile("mybot").join("state.db");
    let rows = history(&store).unwrap();
    let mybot = |words: &[&str]| user.json(&[&["-p", "mybot"], words].concat(), 0);
    let taken = mybot(&["backup", "--label", "50% \"done\"?"]);
    Accident::FtsData.apply(&store, 1).unwrap();
    mybot(&["db", "repair"]);
    append(&store, "later", "to be undone").unwrap();
    mybot(&["snapshot", "restore", taken["snapshots"][0]["id"].as_str().unwrap(), "--yes"]);
    let begun = mybot(&["guard", "begin"]);
    Accident::Header.apply(&store, 1).unwrap();
    mybot(&["guard", "finish", begun["token"].as_str().unwrap()]);
    let export = user.dir.join("export #1.jsonl");
    mybot(&["sessions", "export", export.to_str().unwrap()]);
    let imported = user.json(&["-p", "mybot2", "sessions", "import", export.to_str().unwrap()], 0);
    assert_eq!(imported["added"]["messages"], rows.len());

    user.json(&["profile", "rename", "mybot", "helper"], 0);
    let store = user.profile("helper").join("state.db");
    assert_eq!(history(&store).unwrap(), rows);
    assert_eq!(value::<String>(&store, "SELECT DISTINCT profile_name FROM sessions"), "helper");
    user.json(&["-p", "helper", "db", "check", "--deep"], 0);
}

#[test]
fn no_character_of_a_path_has_a_meaning() {
    let name = if cfg!(windows) {
        "Zoë's 家 #1 100%41 &mode=ro"
    } else {
        "Zoë's \"家\" #1 100%41 ?mode=ro \\ $x"
    };
    let user = User::named(name, Layout::External);
    live_through_a_bad_week(&user);
    let beside = fs::read_dir(user.dir.parent().unwrap()).unwrap();
    assert_eq!(beside.count(), 1, "a path was cut short, and a file made there");
}

#[test]
fn one_broken_profile_hides_no_other() {
    let user = User::new(Layout::External);
    let broken = user.profile("my_bot");
    fs::write(broken.join("profile.yaml"), "display_name: [unclosed").unwrap();
    fs::write(broken.join("sessions/sessions.json"), "{\"cut").unwrap();
    fs::remove_file(broken.join("state.db")).unwrap();
    fs::create_dir(broken.join("state.db")).unwrap();
    fs::create_dir_all(broken.join("state-snapshots/old")).unwrap();
    fs::write(broken.join("state-snapshots/old/manifest.json"), "[").unwrap();

    let profiles = |list: &serde_json::Value, field| -> Vec<String> {
        let names = list.as_array().unwrap().iter().map(|entry| entry[field].as_str().unwrap());
        names.filter(|name| *name != "my_bot").map(String::from).collect()
    };
    let others = ["default", "mybot", "mybot2"];
    assert_eq!(profiles(&user.json(&["profile", "list"], 0)["profiles"], "name"), others);
    let checkup = user.json(&["doctor"], 3);
    assert_eq!(profiles(&checkup["stores"], "profile"), others);
    assert!(checkup["findings"].as_array().unwrap().iter().any(|it| it["profile"] == "my_bot"));
    assert_eq!(profiles(&user.json(&["backup"], 1)["snapshots"], "profile"), others);
    let mut listed = profiles(&user.json(&["snapshot", "list"], 0)["snapshots"], "profile");
    listed.sort();
    assert_eq!(listed, others);
}

#[test]
fn numbers_that_only_python_calls_json_are_carried_as_they_are() {
    let user = User::new(Layout::External);
    let routes = user.root.join("sessions/sessions.json");
    let route = |name| format!(r#""agent:{name}:sms:dm:1": {{"a\"NaN": NaN, "b": -Infinity}}"#);
    fs::write(&routes, format!("{{{},{}}}", route("mybot"), route("my_bot"))).unwrap();
    user.json(&["profile", "rename", "mybot", "helper"], 0);
    user.json(&["profile", "delete", "my_bot", "--yes"], 0);
    assert_eq!(fs::read_to_string(&routes).unwrap(), format!("{{{}}}", route("helper")));
}

#[test]
fn an_export_that_was_saved_another_way_is_refused_with_the_cause() {
    let user = User::new(Layout::External);
    let line = r#"{"id": "a", "source": "cli", "started_at": 1, "messages": []}"#;
    for (text, cause) in [
        (format!("[{line}]"), "JSON array"),
        (format!("{line}\r{line}\r"), "CR alone"),
        (line.replace(", ", ",\n"), "several lines"),
        (line.replace("[]", "[],"), "trailing comma"),
        (format!("```json\n{line}\n```"), "```json"),
    ] {
        fs::write(user.dir.join("saved"), text).unwrap();
        let ran = user.run(&["sessions", "import", "saved"]);
        assert!(ran.code == 1 && ran.stderr.contains(cause), "{cause}: {ran:?}");
    }
}

#[test]
fn a_closed_pipe_ends_us_quietly() {
    let user = User::new(Layout::External);
    let commands: [&[&str]; 5] = [
        &["sessions", "list"],
        &["--json", "profile", "list"],
        &["sessions", "export", "-"],
        &["completions", "bash"],
        &["--help"],
    ];
    for words in commands {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = user.command(words).stdout(writer).stderr(Stdio::piped()).output().unwrap();
        let complaint = String::from_utf8_lossy(&output.stderr);
        assert_eq!((output.status.code(), &*complaint), (Some(0), ""), "{words:?}");
    }
}

#[cfg(unix)]
mod unix {
    use std::os::unix::fs::{MetadataExt, symlink};
    use std::os::unix::process::CommandExt;
    use std::path::Path;
    use std::process::Command;

    use super::*;
    use crate::support::{Ran, contents};

    const NOBODY: u32 = 65534;

    fn is_root(user: &User) -> bool {
        user.dir.metadata().unwrap().uid() == 0
    }

    #[track_caller]
    fn tool(program: &str, words: &[&str], path: &Path) {
        assert!(Command::new(program).args(words).arg(path).status().unwrap().success());
    }

    #[test]
    fn a_linked_root_and_a_linked_store_stay_links() {
        let user = User::new(Layout::External);
        let (real_root, real_store) = (user.dir.join("dotfiles"), user.dir.join("big disk/my.db"));
        fs::create_dir(user.dir.join("big disk")).unwrap();
        for (link, real) in
            [(&user.profile("mybot").join("state.db"), &real_store), (&user.root, &real_root)]
        {
            fs::rename(link, real).unwrap();
            symlink(real, link).unwrap();
        }
        live_through_a_bad_week(&user);
        assert_eq!(user.root.read_link().unwrap(), real_root);
        assert_eq!(user.profile("helper").join("state.db").read_link().unwrap(), real_store);
    }

    #[test]
    fn root_leaves_nothing_of_its_own_in_another_users_home() {
        let user = User::new(Layout::External);
        if !is_root(&user) {
            return eprintln!("skipped: only root can act on another user's home");
        }
        tool("chown", &["-R", &format!("{NOBODY}:{NOBODY}")], &user.dir);
        live_through_a_bad_week(&user);
        user.json(&["profile", "create", "fresh"], 0);
        user.json(&["profile", "use", "fresh"], 0);
        user.json(&["profile", "rename", "default", "Main"], 0);
        user.json(&["profile", "delete", "my_bot", "--yes"], 0);
        user.json(&["-p", "helper", "db", "reindex"], 0);
        let mut find = Command::new("find");
        find.arg(&user.dir).args(["-user", "0", "-o", "-group", "0"]);
        assert_eq!(Ran::of(&mut find).stdout, "");
    }

    #[test]
    fn a_read_only_home_is_read_and_every_change_is_refused() {
        let user = User::new(Layout::External);
        // Permissions do not bind root, so it runs a copy of the command as another user.
        let (binary, as_root) = (user.dir.join("statekeep"), is_root(&user));
        tool("cp", &[env!("CARGO_BIN_EXE_statekeep")], &binary);
        if as_root {
            tool("chown", &["-R", &NOBODY.to_string()], user.dir.parent().unwrap());
        }
        let run = |words: &[&str]| {
            let mut command = Command::new(&binary);
            command.args(words).current_dir(&user.dir);
            command.env("HOME", &user.dir).env("HERMES_HOME", &user.root);
            Ran::of(if as_root { command.uid(NOBODY).gid(NOBODY) } else { &mut command })
        };
        let before = contents(&user.root);
        tool("chmod", &["-R", "a-w"], &user.root);
        let looks = [
            run(&["doctor"]),
            run(&["sessions", "export", "all.jsonl"]),
            run(&["-p", "mybot", "backup", "--to", "elsewhere"]),
        ];
        let changes = [
            run(&["backup"]),
            run(&["db", "reindex"]),
            run(&["profile", "rename", "mybot", "new"]),
        ];
        tool("chmod", &["-R", "u+w"], &user.root);

        for ran in looks {
            assert_eq!(ran.code, 0, "{ran:?}");
        }
        for ran in changes {
            assert!(ran.code == 1 && ran.stderr.contains("Permission denied"), "{ran:?}");
        }
        assert!(contents(&user.root) == before);
    }
}

#[cfg(windows)]
#[test]
fn a_store_held_without_sharing_is_busy_and_the_guard_changes_nothing() {
    use std::os::windows::fs::OpenOptionsExt;

    let user = User::new(Layout::External);
    let begun = user.json(&["-p", "default", "guard", "begin"], 0);
    let finish = ["guard", "finish", begun["token"].as_str().unwrap(), "--wait", "0"];
    append(&user.store(), "during", "a restore would lose this").unwrap();
    let before = crate::support::contents(&user.root);

    let holder = fs::OpenOptions::new().read(true).share_mode(0).open(user.store()).unwrap();
    let health = user.json(&["db", "check"], 75);
    assert_eq!([&health["verdict"], &health["cause"]], ["busy", "in-use"]);
    assert_eq!(user.json(&finish, 75)["profiles"][0]["outcome"], "busy");
    user.json(&["--assume-stopped", "db", "repair", "--yes"], 75);
    drop(holder);

    assert!(crate::support::contents(&user.root) == before);
    assert_eq!(user.json(&finish, 0)["profiles"][0]["outcome"], "untouched");
}
