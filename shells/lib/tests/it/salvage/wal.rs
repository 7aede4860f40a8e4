//! A file and a WAL that do not add up.

use std::fs;
use std::path::PathBuf;

use statekeep::rusqlite::config::DbConfig;
use statekeep::{BackupOptions, Damage, Depth, Health, Progress, Store, Verdict};
use statekeep_sample::{Layout, Spec};

use super::Scene;

const FRAME: usize = 24 + 4096;

fn scene() -> Scene {
    Scene::of(&Spec { messages: 40, ..Spec::new(Layout::External) })
}

fn wal(scene: &Scene) -> PathBuf {
    scene.dir.path().join("state.db-wal")
}

/// Commits each text as a message, and leaves the commits in the WAL as a crash does.
fn crash_after(scene: &Scene, texts: impl IntoIterator<Item = String>) {
    let db = scene.db();
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true).unwrap();
    for text in texts {
        let insert = "INSERT INTO messages(session_id, role, content, timestamp)
                      SELECT min(id), 'user', ?, 1 FROM sessions";
        db.execute(insert, [text]).unwrap();
    }
    drop(db);
    fs::remove_file(scene.dir.path().join("state.db-shm")).unwrap();
}

/// Leaves this many commits behind a flipped bit, and returns the WAL.
fn strand(scene: &Scene, commits: u32) -> Vec<u8> {
    crash_after(scene, (0..commits).map(|n| format!("stranded {n}")));
    let mut log = fs::read(wal(scene)).unwrap();
    log[200] ^= 1;
    fs::write(wal(scene), &log).unwrap();
    log
}

fn check(scene: &Scene) -> Health {
    statekeep::check(&scene.store, Depth::Pages, &Progress::default()).unwrap()
}

fn kept(scene: &Scene) -> Vec<Vec<u8>> {
    let copies = fs::read_dir(scene.dir.path().join("backups/statekeep/wal")).into_iter().flatten();
    copies.map(|copy| fs::read(copy.unwrap().path()).unwrap()).collect()
}

#[test]
fn commits_behind_a_bad_frame_are_reported_and_a_repair_owns_up_to_them() {
    let scene = scene();
    let log = strand(&scene, 5);
    let health = check(&scene);
    assert_eq!((health.lost_commits, health.is_trouble()), (5, true));
    let found = scene.root().salvage(&scene.store, scene.dir.path().join("found.db")).unwrap();
    assert!(found.wal_left_out && !found.lossless());
    assert!(fs::read(wal(&scene)).unwrap() == log && kept(&scene).is_empty());

    assert!(scene.repair().rows_lost);
    assert!(kept(&scene) == [log]);
    let health = check(&scene);
    assert!(!health.is_trouble() && health.warnings[0].contains("is kept at"));
}

#[test]
fn whatever_writes_to_the_store_keeps_such_a_wal_first() {
    let writers: [fn(&Scene); 3] = [
        |scene| drop(scene.root().reindex(&scene.store).unwrap()),
        |scene| drop(Store::open(&scene.store, |_| Ok(())).unwrap()),
        |scene| {
            let root = scene.root();
            let home = &root.homes().unwrap()[0];
            let snapshot = root.snapshots(home).unwrap().snapshots.remove(0);
            root.restore(home, &snapshot, |_| Ok(())).unwrap();
        },
    ];
    for (number, write) in writers.into_iter().enumerate() {
        for commits in [1, 3] {
            let scene = scene();
            scene.back_up();
            let log = strand(&scene, commits);
            write(&scene);
            assert!(kept(&scene) == [log], "writer {number}, {commits} commits");
        }
    }
}

#[test]
fn a_torn_tail_is_no_finding() {
    let scene = scene();
    crash_after(&scene, ["one".into(), "two".into(), "three".into()]);
    let log = fs::read(wal(&scene)).unwrap();
    fs::write(wal(&scene), &log[..log.len() - FRAME - 100]).unwrap();
    let health = check(&scene);
    assert_eq!((health.verdict, health.lost_commits, health.warnings), (Verdict::Ok, 0, vec![]));
    assert!(!scene.repair().rows_lost);
    scene.root().reindex(&scene.store).unwrap();
    assert!(kept(&scene).is_empty());
}

#[test]
fn a_file_is_salvaged_without_a_wal_that_is_another_files() {
    let (scene, other) = (Scene::small(Layout::External), scene());
    let before = scene.rows("messages");
    crash_after(&other, ["written to the other file ".repeat(400)]);
    fs::copy(wal(&other), wal(&scene)).unwrap();
    let repaired = scene.repair();
    assert!(repaired.rows_lost && repaired.salvage.unwrap().wal_left_out);
    assert!(scene.rows("messages") == before);
}

#[test]
fn a_damaged_file_is_salvaged_with_its_own_wal() {
    let scene = scene();
    let page = scene.leaf("messages", 0);
    crash_after(&scene, ["only in the log".into()]);
    scene.zap(&[page]);
    assert!(!scene.repair().salvage.unwrap().wal_left_out);
    assert_eq!(scene.one::<u32>("SELECT count(*) FROM messages WHERE content LIKE 'only%'"), 1);
}

#[test]
fn a_file_shorter_than_its_pages_is_corrupt_and_so_is_its_snapshot() {
    for (cut, has_wal) in [(4096, true), (2000, true), (2000, false)] {
        let scene = scene();
        scene
            .run("VACUUM; UPDATE messages SET reasoning = printf('%.*c', 30000, 'x') WHERE id = 2");
        if has_wal {
            crash_after(&scene, ["long ".repeat(2000)]);
        }
        let file = fs::OpenOptions::new().write(true).open(&scene.store).unwrap();
        file.set_len(file.metadata().unwrap().len() - cut).unwrap();
        for depth in [Depth::Probe, Depth::Deep] {
            assert_eq!(scene.verdict(depth), Verdict::Corrupt(Damage::Tables), "{cut} {has_wal}");
        }
        let root = scene.root();
        let snapshot = root.backup(&root.homes().unwrap()[0], &BackupOptions::default()).unwrap();
        assert!(snapshot.is_damaged());
        assert_eq!(scene.repair().salvage.unwrap().partial_messages, [2]);
    }
}

#[test]
fn a_snapshot_keeps_such_a_wal_and_says_what_it_lacks() {
    let scene = scene();
    let bytes = strand(&scene, 10);
    let root = scene.root();
    let snapshot = root.backup(&root.homes().unwrap()[0], &Default::default()).unwrap();
    assert_eq!(
        (snapshot.lost_commits, snapshot.warnings().count()),
        (check(&scene).lost_commits, 1)
    );
    assert!(kept(&scene) == [bytes]);
}
