//! Getting things back: a root, a profile, one file, one conversation.

use std::fs;

use serde_json::json;
use statekeep_sample::{Layout, PROFILES, append, history};

use crate::support::{User, contents, sql};

#[test]
fn one_command_brings_every_profile_to_another_user_with_its_paths_moved() {
    let old = User::new(Layout::External);
    let jobs = |user: &User| {
        json!({ "jobs": [{ "id": "a", "script": user.root.join("scripts") }] }).to_string()
    };
    old.write("profiles/mybot/cron/jobs.json", jobs(&old));
    old.write("profiles/mybot/.env", "KEY=mine\n");
    old.json(&["profile", "use", "mybot"], 0);
    let [repository, password] = old.repository();
    for place in [repository, old.dir.join("plain").display().to_string()] {
        old.json(&["backup", "--to", &place], 0);
        let (new, words) = (User::bare(), ["restore", &place, "--password-file", &password]);
        new.json(&[&words[..], &["--dry-run"]].concat(), 0);
        assert!(!new.root.exists());

        assert!(!new.json(&words, 0)["to_do"].as_array().unwrap().is_empty());
        assert!(history(&new.store()).unwrap() == history(&old.store()).unwrap());
        for name in PROFILES {
            let [now, then] =
                [&new, &old].map(|user| history(&user.profile(name).join("state.db")).unwrap());
            assert!(now == then);
        }
        assert_eq!(
            [new.read("profiles/mybot/cron/jobs.json"), new.read("profiles/mybot/.env")],
            [jobs(&new), "KEY=mine\n".into()]
        );
        let shown = new.json(&["profile", "show", "mybot"], 0);
        assert!(shown["active"] == true && shown["aliases"][0].is_string(), "{shown:#}");
        // A sample's root has chats of every profile.
        let findings = new.json(&["doctor"], 0)["findings"].take();
        assert!(
            findings.as_array().unwrap().iter().all(|it| it["kind"] == "misplaced-history"),
            "{findings}"
        );
    }
}

#[test]
fn over_a_home_with_data_it_asks_and_can_be_undone() {
    let user = User::new(Layout::External);
    let [place, _] = user.repository();
    user.json(&["backup", "--to", &place], 0);
    let then = history(&user.store()).unwrap();
    append(&user.store(), "later", "said since").unwrap();
    let now = history(&user.store()).unwrap();

    let refused = user.run(&["restore", &place]);
    assert!(
        refused.code == 1 && refused.stderr.contains("loses 1 session and 1 message"),
        "{refused:?}"
    );
    assert_eq!(
        user.json(&["restore", &place, "--at", "2001-01-01"], 1)["error"]["code"],
        "not-found"
    );
    assert!(history(&user.store()).unwrap() == now);
    let undo =
        user.json(&["restore", &place, "--yes"], 0)["profiles"][0]["restored"]["set_aside"].take();
    assert!(history(&user.store()).unwrap() == then);
    user.json(&["-p", "default", "snapshot", "restore", undo.as_str().unwrap(), "--yes"], 0);
    assert!(history(&user.store()).unwrap() == now);
}

#[test]
fn a_deleted_profile_comes_back_only_by_name_and_the_prompt_says_whether_it_can() {
    let user = User::new(Layout::External);
    let before = history(&user.profile("mybot").join("state.db")).unwrap();
    assert!(
        user.run(&["profile", "delete", "mybot"])
            .stderr
            .contains("No copy of it is kept elsewhere")
    );
    let [place, _] = user.repository();
    user.json(&["backup", "--to", &place], 0);
    assert!(
        user.run(&["profile", "delete", "mybot"]).stderr.contains("-p mybot` brings back a copy")
    );
    user.json(&["profile", "delete", "mybot", "--yes"], 0);

    user.json(&["restore", &place, "--yes"], 0);
    assert!(!user.profile("mybot").exists());
    user.json(&["restore", &place, "-p", "mybot"], 0);
    assert!(history(&user.profile("mybot").join("state.db")).unwrap() == before);
}

#[test]
fn one_file_has_versions_and_comes_back_alone() {
    let (user, file) = (User::new(Layout::External), "memories/MEMORY.md");
    let [place, _] = user.repository();
    let mut taken = Vec::new();
    for (text, options) in
        [("first\n", &["--to", &place][..]), ("first\n", &[]), ("second\n", &["--to", &place])]
    {
        user.write(file, text);
        taken
            .push(user.backup(&[options, &["-l", &taken.len().to_string()]].concat())["id"].take());
    }
    let versions = user.json(&["snapshot", "log", file], 0)["versions"].take();
    let seen = versions
        .as_array()
        .unwrap()
        .iter()
        .map(|it| json!([it["snapshot"]["id"], it["is_current"]]));
    assert_eq!(Vec::from_iter(seen), [json!([taken[2], true]), json!([taken[1], false])]);
    let first = taken[0].as_str().unwrap();
    assert_eq!(
        user.json(&["snapshot", "diff", first, file], 0)["lines"],
        json!(["@@ -1 +1 @@", "-first", "+second"])
    );
    user.write(".env", "KEY=hunter2\n");
    let shown = user.run(&["snapshot", "diff", first, ".env"]).stdout;
    assert!(shown.contains("+KEY=") && !shown.contains("hunter2"), "{shown}");

    append(&user.store(), "later", "said since").unwrap();
    let others = || {
        let mut all = contents(&user.root);
        all.retain(|path, _| !path.ends_with(file) && !path.starts_with(user.root.join("backups")));
        all
    };
    let before = others();
    let undo =
        user.json(&["snapshot", "restore", first, "--only", file, "--yes"], 0)["set_aside"].take();
    assert!(user.read(file) == "first\n" && others() == before);
    assert!(user.run(&["snapshot", "verify"]).stdout.contains("its store is not in it"));
    user.json(&["snapshot", "restore", undo.as_str().unwrap(), "--yes"], 0);
    assert!(user.read(file) == "second\n" && others() == before);
    for missing in ["nowhere.md", "../password.txt"] {
        user.json(&["snapshot", "restore", first, "--only", missing, "--yes"], 1);
    }
    let refusal = user.run(&["snapshot", "restore", first, "--only", "nowhere.md", "--yes"]).stderr;
    assert!(refusal.contains("-p default snapshot log nowhere.md"), "{refusal}");
}

#[test]
fn a_conversation_that_only_a_snapshot_has_is_found_and_comes_back_alone() {
    for is_sent in [false, true] {
        let user = User::new(Layout::External);
        let to = if is_sent {
            vec!["--to".into(), user.repository()[0].clone()]
        } else {
            Vec::<String>::new()
        };
        let to = Vec::from_iter(to.iter().map(String::as_str));
        append(&user.store(), "wanted", "a quokka").unwrap();
        let wanted = history(&user.store()).unwrap();
        append(&user.store(), "unwanted", "an axolotl").unwrap();
        user.backup(&to);
        sql(
            &user.store(),
            "DELETE FROM messages WHERE session_id LIKE '%wanted'; DELETE FROM sessions WHERE id LIKE '%wanted'",
        );
        user.backup(&to);

        let search = || user.json(&["sessions", "search", "quokka", "--everywhere"], 0);
        user.follow(&search()["commands"][0]);
        assert!(history(&user.store()).unwrap() == wanted);
        assert_eq!(
            json!([search()["commands"], search()["matches"][0]["snapshot"]]),
            json!([[], null])
        );
    }
}

#[test]
fn a_backup_of_a_lost_store_never_stands_in_for_its_history() {
    let user = User::new(Layout::External);
    let ([place, _], before) = (user.repository(), history(&user.store()).unwrap());
    user.json(&["backup", "--to", &place], 0);
    fs::remove_file(user.store()).unwrap();
    user.json(&["backup", "--to", &place], 3);
    fs::remove_dir_all(&user.root).unwrap();
    // The password has outlived the root, in the user's settings.
    user.json(&["restore", &place], 0);
    assert!(history(&user.store()).unwrap() == before);
}

#[test]
fn a_root_that_was_made_anew_does_not_pass_for_the_lost_one() {
    let user = User::new(Layout::External);
    let ([place, password], before) = (user.repository(), history(&user.store()).unwrap());
    user.json(&["backup", "--to", &place], 0);
    fs::remove_dir_all(&user.root).unwrap();
    user.write("config.yaml", "{}");
    let told = user.json(&["repo", "init", &place], 0)["namesakes"][0].take();
    user.json(&["backup", "--to", &place], 0);
    let new = User::bare();
    assert_eq!(
        new.json(&["restore", &place, "--password-file", &password], 1)["error"]["code"],
        "refused"
    );
    user.follow(&told.as_str().unwrap().split('`').nth(1).unwrap().into());
    assert!(history(&user.store()).unwrap() == before && user.profile("mybot").exists());
}

#[test]
fn a_store_that_was_made_anew_is_restored_with_the_command_that_adds_its_past() {
    let user = User::new(Layout::External);
    let ([place, password], before) = (user.repository(), history(&user.store()).unwrap());
    user.json(&["backup", "--to", &place], 0);
    sql(&user.store(), "DELETE FROM messages; DELETE FROM sessions; DELETE FROM sqlite_sequence");
    append(&user.store(), "anew", "where is it all?").unwrap();
    user.json(&["protect", "--now"], 3);
    let new = User::bare();
    let hint =
        new.json(&["restore", &place, "--password-file", &password], 3)["error"]["hint"].take();
    new.follow(&hint.as_str().unwrap().split('`').nth(1).unwrap().into());
    assert_eq!(history(&new.store()).unwrap().len(), before.len() + 1);
}

#[test]
fn damage_to_one_file_in_a_repository_is_remembered_and_costs_only_that_file() {
    let user = User::new(Layout::External);
    let [place, password] = user.repository();
    user.json(&["backup", "--to", &place], 0);
    user.write("skills/a/blob", Vec::from_iter((0..2_000_000).map(|_| fastrand::u8(..))));
    user.json(&["protect", "--now"], 0);
    let (pack, mut bytes) =
        contents(&user.dir.join("disk/data")).into_iter().max_by_key(|it| it.1.len()).unwrap();
    bytes[1_000_000] ^= 1;
    fs::write(&pack, bytes).unwrap();
    user.json(&["snapshot", "verify"], 3);
    let next = user.json(&["doctor"], 3)["findings"][0]["next"].to_string();
    assert!(
        next.contains(&format!("repair packs {}", pack.file_name().unwrap().display())),
        "{next}"
    );
    user.json(&["protect", "--now"], 3);
    user.json(&["status"], 3);

    let new = User::bare();
    let said = new.json(&["restore", &place, "--password-file", &password], 3);
    assert!(
        said["problems"].to_string().contains("skills/a/blob")
            && !new.root.join("skills/a/blob").exists()
    );
    assert!(history(&new.store()).unwrap() == history(&user.store()).unwrap());
}

#[test]
fn the_snapshots_of_a_deleted_profile_are_not_the_past_of_a_new_one_of_its_name() {
    let user = User::new(Layout::External);
    let [place, _] = user.repository();
    user.json(&["backup", "--to", &place], 0);
    user.json(&["profile", "delete", "mybot", "--yes"], 0);
    user.json(&["profile", "create", "mybot"], 0);
    user.json(&["protect", "--now"], 0);
    user.json(&["status"], 0);
}

#[test]
fn a_restored_root_is_the_heir_of_the_old_one_and_never_prunes_it() {
    let user = User::new(Layout::External);
    let [place, password] = user.repository();
    let restore = |code| user.json(&["restore", &place, "--password-file", &password], code);
    let send = |persona| {
        user.write("SOUL.md", persona);
        user.json(&["-p", "default", "backup", "--to", &place], 0)["snapshots"][0]["id"].take()
    };
    user.json(&["backup", "--to", &place], 0);
    fs::rename(&user.root, user.dir.join("old")).unwrap();
    restore(0);
    send("the heir");
    fs::remove_dir_all(&user.root).unwrap();
    restore(0);
    assert_eq!(user.read("SOUL.md"), "the heir");

    // The old machine, of the same name, has been running all along.
    fs::rename(&user.root, user.dir.join("new")).unwrap();
    fs::rename(user.dir.join("old"), &user.root).unwrap();
    let olds = send("the old one");
    fs::remove_dir_all(&user.root).unwrap();
    fs::rename(user.dir.join("new"), &user.root).unwrap();
    send("the heir again");
    user.json(&["snapshot", "prune", &place, "--keep", "1", "--yes"], 0);
    assert!(user.run(&["--json", "snapshot", "list", &place]).stdout.contains(&olds.to_string()));
    fs::remove_dir_all(&user.root).unwrap();
    assert_eq!(restore(1)["error"]["code"], "refused");
}

#[test]
fn a_file_stays_only_for_a_token_that_the_snapshot_lacks_and_is_then_named() {
    let user = User::new(Layout::External);
    let file = |token, rest| json!({ "refresh_token": token, "rest": rest }).to_string();
    user.write("plugins/a/state", file("one", "good"));
    let id = user.backup(&[])["id"].take();
    let restore =
        ["snapshot", "restore", id.as_str().unwrap(), "--only", "plugins/a/state", "--yes"];
    user.write("plugins/a/state", file("one", "broken"));
    user.json(&restore, 0);
    assert_eq!(user.read("plugins/a/state"), file("one", "good"));
    user.write("plugins/a/state", file("two", "broken"));
    let said = user.run(&restore).stdout;
    assert!(said.contains("all of plugins/a/state") && !said.contains("already"), "{said}");
    assert_eq!(user.read("plugins/a/state"), file("two", "broken"));
}
