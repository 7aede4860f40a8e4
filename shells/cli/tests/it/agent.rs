//! A snapshot holds the whole agent, and is good or bad for each database.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::json;
use statekeep_sample::Layout;

use crate::support::{User, sql, value};

const BOARD: &str = "CREATE TABLE tasks(title); INSERT INTO tasks VALUES ('Fix the parser')";

fn overwrite(user: &User, file: &str, from: usize, to: usize) {
    let mut bytes = fs::read(user.root.join(file)).unwrap();
    bytes[from..to].fill(0);
    user.write(file, bytes);
}

#[test]
fn files_that_we_have_never_heard_of_come_back_with_their_modes_links_and_empty_folders() {
    let user = User::new(Layout::External);
    let [repository, _] = user.repository();
    for options in [&[][..], &["--to", &repository]] {
        let mine = [
            "SOUL.md",
            "skills/é \"x\"/SKILL.md",
            "scripts/job.sh",
            "unheard/of.bin",
            "manifest.json",
        ];
        mine.iter().for_each(|file| user.write(file, file));
        fs::set_permissions(user.root.join(mine[2]), fs::Permissions::from_mode(0o750)).unwrap();
        fs::create_dir_all(user.root.join("hooks/empty")).unwrap();
        let _ = symlink("job.sh", user.root.join("scripts/latest"));
        user.backup(options);
        for top in ["skills", "scripts", "unheard", "hooks"] {
            fs::remove_dir_all(user.root.join(top)).unwrap();
        }
        user.write("SOUL.md", "the stock persona");

        user.json(&["snapshot", "restore", "latest", "--yes"], 0);
        assert_eq!(mine.map(|file| user.read(file)), mine);
        assert_eq!(user.root.join(mine[2]).metadata().unwrap().permissions().mode() & 0o777, 0o750);
        assert_eq!(user.root.join("scripts/latest").read_link().unwrap().to_str(), Some("job.sh"));
        assert!(user.root.join("hooks/empty").is_dir());
    }
}

#[test]
fn a_folder_names_the_bulk_that_only_a_repository_holds() {
    let user = User::new(Layout::External);
    user.write("workspace/report.txt", "twelve bytes");
    user.write("SOUL.md", "fond of airships");
    assert_eq!(user.backup(&[])["bulk"], json!({ "workspace": 12 }));
    let quick = user.backup(&["--quick"]);
    assert!(!std::path::Path::new(quick["path"].as_str().unwrap()).join("SOUL.md").exists());

    assert_eq!(user.backup(&["--to", &user.repository()[0]])["bulk"], json!({}));
    fs::remove_dir_all(user.root.join("workspace")).unwrap();
    user.json(&["snapshot", "restore", "latest", "--only", "workspace"], 0);
    assert_eq!(user.read("workspace/report.txt"), "twelve bytes");
}

#[test]
fn the_last_good_copy_of_each_database_stays_also_once_its_header_is_lost() {
    for (file, damage, is_sent) in
        [("kanban.db", 4096..8192, false), ("plugins/notes/data", 0..100, true)]
    {
        let user = User::new(Layout::External);
        let place = Vec::from_iter(is_sent.then(|| user.repository()[0].clone()));
        let place = Vec::from_iter(place.iter().map(String::as_str));
        let to = Vec::from_iter(place.iter().flat_map(|it| ["--to", it]));
        user.write(file, "");
        sql(&user.root.join(file), BOARD);
        let good = user.backup(&to);
        overwrite(&user, file, damage.start, damage.end);

        let backup = user.json(&[&["-p", "default", "backup"], &to[..]].concat(), 3);
        assert_eq!(backup["snapshots"][0]["damaged"], json!([file]));
        let prune =
            user.json(&[&["snapshot", "prune", "--keep", "1", "--yes"], &place[..]].concat(), 0);
        assert_eq!(json!([prune["removed"], prune["spared"][0]["file"]]), json!([[], file]));
        assert!(user.json(&["doctor"], 3)["findings"].to_string().contains("damaged-database"));
        user.json(&["status"], 3);

        user.json(&["snapshot", "restore", "latest", "--only", file, "--yes"], 3);
        user.json(
            &["snapshot", "restore", good["id"].as_str().unwrap(), "--only", file, "--yes"],
            0,
        );
        assert_eq!(
            value::<String>(&user.root.join(file), "SELECT title FROM tasks"),
            "Fix the parser"
        );
    }
}

#[test]
fn a_database_that_is_locked_is_reported_and_the_rest_is_taken() {
    let user = User::new(Layout::External);
    user.write("SOUL.md", "fond of airships");
    let holder = rusqlite::Connection::open(user.root.join("plugin.db")).unwrap();
    holder.execute_batch(&format!("{BOARD}; BEGIN EXCLUSIVE")).unwrap();
    let snapshot = user.json(&["-p", "default", "backup"], 75)["snapshots"][0].take();
    assert!(snapshot["unread"]["plugin.db"].is_object(), "{snapshot:#}");
    assert!(std::path::Path::new(snapshot["path"].as_str().unwrap()).join("SOUL.md").exists());
}

#[test]
fn the_guard_names_and_mends_a_database_that_the_update_broke() {
    let user = User::new(Layout::External);
    sql(&user.root.join("kanban.db"), BOARD);
    let token = user.json(&["-p", "default", "guard", "begin"], 0)["token"].take();
    overwrite(&user, "kanban.db", 4096, 8192);
    let said = user.run(&["guard", "finish", token.as_str().unwrap()]);
    assert!(said.code == 0 && said.stdout.contains("kanban.db: corrupt"), "{said:?}");
    assert_eq!(value::<u32>(&user.root.join("kanban.db"), "SELECT count(*) FROM tasks"), 1);
}
