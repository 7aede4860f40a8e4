//! Advice names the store that it is about, and `-v` shows the steps and none of the data.

use std::fs;

use statekeep_sample::{Accident, Layout};

use crate::support::{User, value};

/// The arguments of the command that stands between backticks.
fn advised(text: &str) -> Vec<&str> {
    text.split('`').nth(1).unwrap().split(' ').skip(1).collect()
}

#[test]
fn following_the_advice_cures_the_store_that_was_asked_about() {
    let (user, other) = (User::new(Layout::External), User::new(Layout::External));
    let (store, elsewhere) = (user.profile("mybot").join("state.db"), other.store());
    let (root, file) = (other.root.to_str().unwrap(), elsewhere.to_str().unwrap());
    for (target, store) in [
        (&["-p", "mybot"][..], &store),
        (&[store.to_str().unwrap()], &store),
        (&["--home", root], &elsewhere),
        (&[file], &elsewhere),
    ] {
        if cfg!(windows) && target[0] != "-p" {
            continue;
        }
        Accident::FtsStructure.apply(store, 1).unwrap();
        let check = [&["db", "check"], target].concat();
        let found = user.run(&check);
        assert_eq!(found.code, 3);
        assert_eq!(user.run(&advised(found.stdout.lines().last().unwrap())).code, 0);
        assert_eq!(user.run(&check).code, 0, "{found:?}");
    }
}

#[test]
fn the_default_profile_is_named_while_another_is_active() {
    let user = User::new(Layout::External);
    fs::write(user.root.join("active_profile"), "mybot\n").unwrap();
    Accident::Header.apply(&user.store(), 1).unwrap();
    let failure = user.json(&["-p", "default", "sessions", "list"], 3);
    assert_eq!(
        advised(failure["error"]["hint"].as_str().unwrap()),
        ["-p", "default", "db", "repair"]
    );
}

#[test]
fn a_trace_has_each_effect_and_reply_and_no_message_or_secret() {
    let user = User::new(Layout::External);
    fs::write(user.root.join(".env"), "PRIVATE_KEY=hunter2\n").unwrap();
    let said: String = value(
        &user.store(),
        "SELECT substr(content, 1, 12) FROM messages WHERE length(content) > 12",
    );
    let mut trace = String::new();
    for command in [&["backup"][..], &["backup"], &["snapshot", "prune", "--keep", "1", "--yes"]] {
        let ran = user.run(&[&["-v"], command].concat());
        assert_eq!(ran.code, 0, "{ran:?}");
        trace += &ran.stderr;
    }
    for step in ["TakeSnapshot}: effect=Publish", "reply=Checked(Ok)", "Prune}: reply=Holds"] {
        assert!(trace.contains(step), "{trace}");
    }
    assert!(![&said, "hunter2", "PRIVATE_KEY"].iter().any(|secret| trace.contains(secret)));
    assert_eq!(user.run(&["backup"]).stderr, "");
}
