//! Repositories: what is stored is what was checked, and nothing is made in the place of a disk.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use statekeep_sample::{Layout, append, history};

use crate::support::{Ran, User, contents, sql};

fn ids(listed: &Value) -> Vec<&str> {
    listed.as_array().unwrap().iter().map(|one| one["id"].as_str().unwrap()).collect()
}

fn size(dir: &str) -> usize {
    contents(Path::new(dir)).values().map(Vec::len).sum()
}

#[test]
fn a_repository_shows_no_secret_and_grows_only_by_what_changed() {
    let user = User::new(Layout::External);
    let [place, _] = user.repository();
    user.write(".env", "KEY=a-very-secret-value\n");
    sql(&user.store(), "INSERT INTO state_meta VALUES ('noise', randomblob(2000000))");
    user.backup(&["--to", &place]);
    let first = size(&place);
    append(&user.store(), "later", "one more message").unwrap();
    user.backup(&["--to", &place]);
    assert!(first > 2_000_000 && size(&place) - first < first / 10);
    let shows = |bytes: &Vec<u8>| bytes.windows(6).any(|it| it == b"secret" || it == b"SQLite");
    assert!(!contents(Path::new(&place)).values().any(shows));
    assert_eq!(user.json(&["repo", "password", &place], 0)["password"], "open sesame");
}

#[test]
fn each_flipped_cut_or_missing_file_is_named_and_nothing_is_restored_from_it() {
    let user = User::new(Layout::External);
    let [place, _] = user.repository();
    user.backup(&["--to", &place]);
    append(&user.store(), "later", "said after the snapshot").unwrap();
    let (before, mut files) = (history(&user.store()).unwrap(), contents(Path::new(&place)));
    files.retain(|path, _| !path.ends_with("config") && !path.parent().unwrap().ends_with("keys"));
    assert_eq!(files.len(), 4, "two packs, an index and a snapshot");
    for (path, bytes) in files {
        let is_pack = path.starts_with(Path::new(&place).join("data"));
        let mut flipped = bytes.clone();
        flipped[40] ^= 1;
        for harmed in [Some(&flipped[..]), Some(&bytes[..bytes.len() / 3]), None] {
            match harmed {
                Some(bytes) => fs::write(&path, bytes).unwrap(),
                None if is_pack => fs::remove_file(&path).unwrap(),
                None => continue,
            }
            let said = user.run(&["snapshot", "verify", "--from", &place]);
            let name = path.file_name().unwrap().to_str().unwrap();
            assert!(said.code == 3 && format!("{said:?}").contains(name), "{name}: {said:?}");
            assert_ne!(user.run(&["restore", &place, "--yes"]).code, 0);
            assert!(history(&user.store()).unwrap() == before);
        }
        fs::write(path, bytes).unwrap();
    }
    user.json(&["snapshot", "verify", &place], 0);
}

#[test]
fn no_snapshot_is_listed_that_needs_a_missing_pack() {
    let user = User::new(Layout::External);
    let [place, _] = user.repository();
    user.backup(&["--to", &place]);
    let packs = contents(&Path::new(&place).join("data"));
    fs::remove_file(packs.iter().max_by_key(|(_, bytes)| bytes.len()).unwrap().0).unwrap();
    assert_eq!(user.json(&["-p", "default", "backup", "--to", &place], 3)["snapshots"], json!([]));
    assert_eq!(ids(&user.json(&["snapshot", "list"], 0)["snapshots"]).len(), 1);
}

#[test]
fn a_disk_that_is_not_mounted_is_busy_and_nothing_is_made_in_its_place() {
    let user = User::new(Layout::External);
    let ([repository, _], folder) =
        (user.repository(), user.dir.join("plain").display().to_string());
    for place in [&repository, &folder] {
        user.backup(&["--to", place]);
        fs::rename(place, user.dir.join("unplugged")).unwrap();
        for has_mount_point in [false, true] {
            for words in [
                &["backup", "--to", place][..],
                &["snapshot", "list"],
                &["repo", "init", place],
                &["restore", place],
            ] {
                assert_eq!(user.json(words, 75)["error"]["code"], "busy");
                assert_eq!(
                    fs::read_dir(place).ok().map(Iterator::count),
                    has_mount_point.then_some(0)
                );
            }
            fs::create_dir_all(place).unwrap();
        }
        assert!(
            user.json(&["doctor"], 0)["findings"].to_string().contains("unreachable-destination")
        );
        user.json(&["repo", "forget", place], 0);
        user.json(&["snapshot", "list"], 0);
        fs::remove_dir_all(user.dir.join("unplugged")).unwrap();
    }
}

#[test]
fn each_machine_prunes_only_its_own_and_a_pin_holds() {
    let (laptop, server) = (User::new(Layout::External), User::new(Layout::Inline));
    let [place, password] = laptop.repository();
    assert_eq!(server.json(&["repo", "init", &place], 1)["error"]["code"], "refused");
    assert_eq!(
        server.json(&["repo", "init", &place, "--password-file", &password], 0)["created"],
        false
    );
    let [pinned, old, newest] =
        ["a", "b", "c"].map(|label| laptop.backup(&["--to", &place, "-l", label]));
    let theirs = server.backup(&["--to", &place, "-l", "d"]);
    laptop.json(&["snapshot", "pin", pinned["id"].as_str().unwrap()], 0);

    assert_eq!(
        ids(&laptop.json(&["snapshot", "prune", &place, "--keep", "1", "--yes"], 0)["removed"]),
        [&old["id"]]
    );
    let left = laptop.json(&["snapshot", "verify", "--from", &place], 0);
    assert_eq!(ids(&left["snapshots"]), [&theirs["id"], &newest["id"], &pinned["id"]]);
    assert_eq!(ids(&server.json(&["snapshot", "list"], 0)["snapshots"]), [&theirs["id"]]);

    let mut command = User::bare().command(&["restore", &place, "--password-file", &password]);
    let said = Ran::of(command.current_dir(&laptop.dir));
    assert!(said.code == 1 && said.stderr.contains("--host"), "{said:?}");
}

#[test]
fn the_last_snapshot_from_before_a_large_loss_or_a_rollback_stays() {
    for is_rollback in [false, true] {
        let user = User::new(Layout::External);
        let ([place, _], older) = (user.repository(), fs::read(user.store()).unwrap());
        append(&user.store(), "autumn", "all that was said since").unwrap();
        let before = user.backup(&["--to", &place, "-l", "before"]);
        if is_rollback {
            user.write("state.db", older);
            append(&user.store(), "winter", "takes the same id").unwrap();
        } else {
            sql(&user.store(), "DELETE FROM messages WHERE id % 2");
        }
        user.backup(&["--to", &place]);
        let pruned = user.json(&["snapshot", "prune", &place, "--keep", "1", "--yes"], 0);
        assert_eq!(ids(&pruned["spared"]), [&before["id"]], "{pruned:#}");
    }
}

#[test]
fn a_repair_takes_lost_rows_from_a_repository() {
    let user = User::new(Layout::External);
    user.backup(&["--to", &user.repository()[0]]);
    let before = history(&user.store()).unwrap();
    let page =
        "SELECT pageno FROM dbstat WHERE name = 'messages' AND pagetype = 'leaf' LIMIT 1 OFFSET 2";
    let start = (crate::support::value::<u32>(&user.store(), page) as usize - 1) * 4096;
    let mut bytes = fs::read(user.store()).unwrap();
    bytes[start..start + 4096].fill(0);
    user.write("state.db", bytes);
    user.json(&["db", "repair"], 0);
    assert!(history(&user.store()).unwrap() == before);
}

#[test]
fn a_bad_password_file_or_place_is_refused_with_its_cause() {
    let user = User::new(Layout::External);
    for (bytes, cause) in
        [(&b"\n"[..], "empty"), (b"\xff\xfea\0", "UTF-8"), (b"one\ntwo", "several lines")]
    {
        fs::write(user.dir.join("bad"), bytes).unwrap();
        let error =
            user.json(&["repo", "init", "disk", "--password-file", "bad"], 1)["error"].to_string();
        assert!(error.contains(cause) && !user.dir.join("disk").exists(), "{error}");
    }
    assert_eq!(user.json(&["repo", "init", ".hermes/memories"], 1)["error"]["code"], "refused");
}
