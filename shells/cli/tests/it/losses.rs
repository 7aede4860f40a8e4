//! Large losses are told with a command that undoes them, and everyday change is not.

use std::fs;

use serde_json::{Value, json};
use statekeep_sample::{Accident, Layout};

use crate::support::{User, sql, value};

const KEYS: &str = "A=secret\nB=secret\nC=secret\nD=secret\nE=secret\nF=secret\n";

fn furnished() -> User {
    let user = User::new(Layout::External);
    (0..6).for_each(|n| user.chat(&format!("chat{n}"), 60, n));
    (0..6).for_each(|n| user.write(&format!("skills/garden/skill{n}/SKILL.md"), "Dig."));
    user.write(".env", KEYS);
    user.write("memories/MEMORY.md", "one\n§\ntwo\n§\nthree\n§\nfour\n");
    user.write(
        "cron/jobs.json",
        json!({ "jobs": Vec::from_iter((0..4).map(|id| json!({ "id": id, "schedule": {} }))) })
            .to_string(),
    );
    let rows = "WITH RECURSIVE n(i) AS (SELECT 1 UNION SELECT i + 1 FROM n WHERE i < 200) SELECT i, hex(zeroblob(40)) FROM n";
    sql(
        &user.root.join("kanban.db"),
        &format!("CREATE TABLE tasks(id INTEGER PRIMARY KEY, body); INSERT INTO tasks {rows}"),
    );
    user
}

fn guarded(user: &User, code: i32, update: impl FnOnce(&User)) -> Value {
    let token = user.run(&["-p", "default", "guard", "begin"]).stdout;
    update(user);
    user.json(&["guard", "finish", token.trim()], code)["profiles"][0].take()
}

type Change = fn(&User);

const LOSSES: [(Change, &str); 10] = [
    (
        |user| {
            sql(
                &user.store(),
                "PRAGMA foreign_keys = OFF; DELETE FROM sessions WHERE id LIKE 'chat%'",
            )
        },
        "state.db lost 360 of",
    ),
    (|user| user.write(".env", KEYS.replace("secret", "your-key-here")), ".env has other keys"),
    (|user| user.forget("chat%"), "state.db lost 360 of"),
    (
        |user| {
            sql(
                &user.store(),
                "DELETE FROM messages WHERE id IN (SELECT id FROM messages WHERE session_id = 'chat2' LIMIT 40)",
            )
        },
        "in one conversation (chat2)",
    ),
    (
        |user| {
            sql(&user.store(), "UPDATE messages SET content = NULL WHERE session_id LIKE 'chat%'")
        },
        "state.db lost 360 of",
    ),
    (|user| user.write(".env", "A=1\nB=2\n"), ".env lost 4 of 6 keys (C, D, E, F)"),
    (|user| user.write("cron/jobs.json", "{\"jobs\": []}"), "lost 4 of 4 cron jobs"),
    (|user| fs::remove_dir_all(user.root.join("memories")).unwrap(), "memories/MEMORY.md is gone"),
    (|user| fs::remove_dir_all(user.root.join("skills/garden")).unwrap(), "skills/ is gone"),
    (
        |user| sql(&user.root.join("kanban.db"), "DELETE FROM tasks WHERE id > 100"),
        "kanban.db lost 100 of 200 rows",
    ),
];

#[test]
fn a_large_loss_outlives_later_backups_until_the_advice_is_followed() {
    for ((lose, said), is_sent) in LOSSES.into_iter().zip([true, false].into_iter().cycle()) {
        let user = furnished();
        let place = is_sent.then(|| user.repository()[0].clone());
        let to = place.as_ref().map_or(vec![], |place| vec!["--to", place]);
        user.backup(&to);
        lose(&user);
        for _ in 0..2 {
            let backup = user.run(&[&["backup"], &to[..]].concat());
            assert!(backup.code == 0 && backup.stderr.contains(said), "{said}: {backup:?}");
        }
        assert_eq!((user.run(&["status"]).code, user.run(&["doctor"]).code), (3, 3));
        let finding = user.cure("large-loss").to_string();
        assert!(finding.contains(said) && !finding.contains("secret"), "{finding}");
        assert_eq!((user.run(&["status"]).code, user.run(&["doctor"]).code), (0, 0), "{said}");
    }
}

#[test]
fn everyday_change_is_no_finding() {
    let user = furnished();
    user.write("config.yaml", "sessions:\n  auto_prune: true\n  retention_days: 3\n");
    let changes: [Change; 6] = [
        |user| ["chat3", "chat4", "chat5"].into_iter().for_each(|id| user.forget(id)),
        |user| user.forget("chat0"),
        |user| user.write(".env", &KEYS[9..]),
        |user| user.write("memories/MEMORY.md", "all in other words\n§\ntwo\n"),
        |user| {
            fs::rename(user.root.join("skills/garden"), user.root.join("skills/.archive")).unwrap()
        },
        |user| sql(&user.store(), "UPDATE messages SET active = 0"),
    ];
    for (number, change) in changes.into_iter().enumerate() {
        user.backup(&[]);
        change(&user);
        assert_eq!(user.findings("large-loss"), [] as [Value; 0], "{number}");
        assert_eq!(user.run(&["-p", "default", "status"]).code, 0, "{number}");
    }
}

#[test]
fn status_and_the_list_see_a_loss_that_nothing_has_noted() {
    let user = furnished();
    user.backup(&[]);
    user.forget("chat%");
    assert!(
        user.run(&["snapshot", "list"]).stdout.contains("has what the home lacks: 360 messages")
    );
    assert!(user.run(&["-p", "default", "status"]).stdout.contains("lost 360 of"));
}

#[test]
fn a_loss_that_was_meant_is_told_no_more_and_the_next_one_is() {
    let user = furnished();
    let first = user.backup(&[])["id"].as_str().unwrap().to_owned();
    ["chat0", "chat1", "chat2"].into_iter().for_each(|id| user.forget(id));
    user.json(&["doctor"], 3);
    user.json(&["doctor", "--accept"], 0);
    user.json(&["doctor"], 0);
    user.forget("chat%");
    user.cure("large-loss");

    (6..12).for_each(|n| user.chat(&format!("chat{n}"), 60, 0));
    user.backup(&[]);
    user.json(&["snapshot", "restore", &first, "--yes"], 0);
    user.json(&["doctor"], 0);
    user.forget("chat%");
    assert!(user.cure("large-loss")["next"].as_str().unwrap().ends_with(&first));
}

#[test]
fn the_guard_counts_what_is_gone_keeps_its_snapshot_and_says_how_to_bring_it_back() {
    let user = furnished();
    let before = user.messages();
    let report = guarded(&user, 0, |user| {
        user.forget("chat1");
        user.write(".env", &KEYS[9..]);
        user.write("SOUL.md", "New.");
        fs::remove_dir_all(user.root.join("skills/garden/skill3")).unwrap();
        user.write("skills/garden/skill4/SKILL.md", "Updated.");
    });
    let gone = report["gone"].as_array().unwrap();
    assert_eq!(
        Value::from_iter(gone.iter().map(|it| json!([it["file"], it["count"]]))),
        json!([["state.db", 60], [".env", 1], ["skills/", 1]])
    );
    assert_eq!(report["changed"], json!([".env", "SOUL.md", "skills/garden/skill4/SKILL.md"]));
    (0..3).for_each(|_| _ = guarded(&user, 0, |_| {}));
    gone.iter().for_each(|loss| _ = user.follow(&loss["next"]));
    assert_eq!((user.messages(), user.read(".env")), (before, KEYS.into()));
    assert_eq!(
        [3, 4].map(|n| user.read(&format!("skills/garden/skill{n}/SKILL.md"))),
        ["Dig.", "Updated."]
    );
    guarded(&user, 0, |_| {});
    assert!(
        !user
            .root
            .join("backups/statekeep/snapshots")
            .join(report["snapshot"].as_str().unwrap())
            .exists()
    );
}

#[test]
fn the_guard_puts_back_what_the_update_broke() {
    let header: Change = |user| {
        let board = user.root.join("kanban.db");
        sql(&board, "UPDATE tasks SET body = 'edited' WHERE id = 1");
        Accident::Header.apply(&board, 1).unwrap();
    };
    for (harm, outcome) in [
        (header, "repaired"),
        (|user| user.write("kanban.db", ""), "restored"),
        (|user| user.write("kanban.db", [7; 8192]), "restored"),
    ] {
        let user = furnished();
        user.write("auth.json", "{\"version\": 1}");
        let files = ["auth.json", "config.yaml", "cron/jobs.json", ".env"];
        let before = files.map(|file| user.read(file));
        let report = guarded(&user, 0, |user| {
            harm(user);
            files
                .into_iter()
                .zip(["{", "a: [1", "", "\0\0"])
                .for_each(|(file, text)| user.write(file, text));
        });
        assert_eq!(
            Value::from_iter(
                report["mended"].as_array().unwrap().iter().map(|it| it["outcome"].clone())
            ),
            json!([outcome, "restored"]),
            "{report:#}"
        );
        assert_eq!((files.map(|file| user.read(file)), &report["gone"]), (before, &json!([])));
        let rows: [i64; 2] = ["count(*)", "sum(body = 'edited')"]
            .map(|it| value(&user.root.join("kanban.db"), &format!("SELECT {it} FROM tasks")));
        assert_eq!(rows, [200, i64::from(outcome == "repaired")]);
    }
}

#[test]
fn the_setting_that_deletes_old_chats_is_named_before_and_after() {
    let user = furnished();
    user.chat("old", 5, 400);
    assert!(user.run(&["guard", "begin"]).stderr.contains("config set sessions.auto_prune false"));
    user.write("config.yaml", "sessions:\n  auto_prune: true\n");
    assert_eq!(
        user.findings("auto-prune")[0]["next"],
        "hermes -p default config set sessions.auto_prune false"
    );
    user.forget("old");
    assert!(user.run(&["snapshot", "restore", "latest", "--merge"]).stderr.contains("auto_prune"));
    user.write("config.yaml", "sessions:\n  auto_prune: false\n");
    assert_eq!(user.findings("auto-prune"), [] as [Value; 0]);
}

#[test]
fn the_guard_counts_the_files_of_a_skill() {
    let user = furnished();
    let script = "skills/garden/skill2/scripts/dig.py";
    user.write(script, "dig()");
    let report = guarded(&user, 0, |user| fs::remove_file(user.root.join(script)).unwrap());
    assert_eq!(report["gone"][0]["names"], json!(["skill2/scripts/dig.py"]));
    let next = Vec::from_iter(report["gone"][0]["next"].as_str().unwrap().split(' ').skip(1));
    assert_eq!(user.run(&next).code, 0);
    assert!(user.root.join(script).exists());
}

#[test]
fn a_small_loss_hides_no_large_one() {
    let user = furnished();
    let keys = |first, value| String::from_iter((first..6).map(|n| format!("KEY{n}={value}\n")));
    let script = |n| format!("skills/garden/skill2/scripts/{n}.py");
    user.write(".env", keys(0, "secret"));
    (0..12).for_each(|n| user.write(&script(n), "dig()"));
    user.backup(&[]);
    user.write(".env", keys(1, "your-key-here"));
    fs::remove_dir_all(user.root.join("skills/garden/skill2/scripts")).unwrap();
    fs::remove_dir_all(user.root.join("skills/garden/skill1")).unwrap();
    let said = json!(user.findings("large-loss")).to_string();
    assert!(said.contains(".env has other keys") && said.contains("12 of 12 files"), "{said}");
}

#[test]
fn a_restore_of_one_file_names_the_newer_keys_that_it_takes() {
    let user = furnished();
    let id = user.backup(&[]);
    user.write(".env", "NEW=secret\nA=secret\n");
    let asked = user
        .run(&["snapshot", "restore", id["id"].as_str().unwrap(), "--only", ".env", "--dry-run"])
        .stdout;
    assert!(
        asked.contains("with it 1 of its 2 keys (NEW)") && !asked.contains("secret"),
        "{asked}"
    );
}

#[test]
fn a_repair_of_another_database_takes_what_the_damage_took_from_a_snapshot() {
    let user = furnished();
    user.backup(&[]);
    let board = user.root.join("kanban.db");
    let mut bytes = fs::read(&board).unwrap();
    bytes[3 * 4096..4 * 4096].fill(0);
    fs::write(&board, bytes).unwrap();
    user.run(&["db", "repair", board.to_str().unwrap(), "--yes"]);
    assert_eq!(value::<i64>(&board, "SELECT count(*) FROM tasks"), 200);
}
