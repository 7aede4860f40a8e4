use std::fs;

use statekeep_sample::{Layout, write_home};
use tempfile::TempDir;

use super::*;
use crate::root::Root;

fn sample(files: &[(&str, &str)]) -> (TempDir, Root) {
    let user = tempfile::tempdir().unwrap();
    let dir = user.path().join(".hermes");
    write_home(&dir, Layout::External).unwrap();
    for (file, text) in files {
        fs::create_dir_all(dir.join(file).parent().unwrap()).unwrap();
        fs::write(dir.join(file), text).unwrap();
    }
    let root = Root::open(dir).unwrap().with_user_home(user.path());
    (user, root)
}

fn found(root: &Root, fix: bool) -> Vec<String> {
    let tell = |it: &Finding| {
        format!("{} {}{}", it.kind, it.profile, if it.fixed { " fixed" } else { "" })
    };
    findings(root.locker(), fix).unwrap().iter().map(tell).collect()
}

#[test]
fn a_fix_sweeps_only_what_holds_no_data() {
    let (_user, root) = sample(&[
        ("profiles/.deleted/a", ""),
        ("profiles/a/logs/agent.log", "late"),
        ("profiles/b/memories/MEMORY.md", "mine"),
        ("profiles/.deleted/mybot", ""),
        ("active_profile", "a\n"),
        ("../.local/bin/a", "#!/bin/sh\nexec hermes -p a \"$@\"\n"),
    ]);
    let kept = ["stray-folder b", "hidden-profile mybot"];
    let all = |fixed: &str| {
        let [folder, active, alias] = ["ghost-folder", "dangling-active-profile", "dangling-alias"]
            .map(|kind| format!("{kind} a{fixed}"));
        [folder, kept[0].into(), kept[1].into(), active, alias]
    };
    assert_eq!(found(&root, false), all(""));
    assert_eq!(found(&root, true), all(" fixed"));
    assert_eq!(found(&root, true), kept);
    assert!(root.dir().join("profiles/b/memories/MEMORY.md").exists());
}

#[test]
fn the_advice_clears_what_a_bare_move_or_removal_leaves() {
    let (_user, root) = sample(&[]);
    assert_eq!(found(&root, false), [""; 0]);
    let profiles = root.dir().join("profiles");
    fs::rename(profiles.join("mybot"), profiles.join("helper")).unwrap();
    fs::remove_dir_all(profiles.join("my_bot")).unwrap();
    let advice: Vec<_> =
        findings(root.locker(), true).unwrap().into_iter().map(|it| it.next).collect();
    assert_eq!(
        advice,
        [
            "statekeep profile purge-identity my_bot",
            "statekeep profile migrate-identity mybot helper"
        ]
    );
    let [gone, old, new] = ["my_bot", "mybot", "helper"].map(|name| name.parse().unwrap());
    assert_eq!(root.purge_identity(&gone, ProfileOptions::default()).unwrap().retry, None);
    assert_eq!(root.migrate_identity(&old, &new, ProfileOptions::default()).unwrap().retry, None);
    assert_eq!(found(&root, false), [""; 0]);
}

#[test]
fn a_fix_finishes_what_the_journal_holds() {
    let entry =
        r#"{"format_version":1,"operation":"rename","old":"mybot","new":"helper","moved":false}"#;
    let (_user, root) = sample(&[
        (".statekeep/journal/profile-mybot.json", entry),
        ("profiles/.deleted/mybot", ""),
    ]);
    assert_eq!(found(&root, false), ["unfinished mybot"]);
    assert_eq!(found(&root, true), ["unfinished mybot fixed"]);
    assert!(found(&root, false).is_empty() && root.home(&"helper".parse().unwrap()).is_ok());
}

#[test]
fn a_staged_copy_is_rekeyed_and_gains_no_sidecars() {
    let (user, root) = sample(&[]);
    let staged = user.path().join("staged");
    fs::rename(root.dir().join("profiles/mybot"), &staged).unwrap();
    let [old, new] = ["mybot", "helper"].map(|name| name.parse().unwrap());
    Rewrite::rename(root.locker().layout, &old, &new, &Default::default())
        .for_staged()
        .home(&staged, &mut Default::default());
    assert!(!staged.join("state.db-wal").exists());
    fs::rename(&staged, root.dir().join("profiles/helper")).unwrap();
    let home = root.home(&new).unwrap();
    assert_eq!(identity::routed_names(&home).unwrap(), [new].into());
}
