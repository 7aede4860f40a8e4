//! Stores in rollback mode, with reserved bytes, and with every size of page.

use std::fs;

use statekeep::Rung;
use statekeep::rusqlite::ffi;
use statekeep_sample::{Layout, Spec};

use super::Scene;

fn scene(page_size: u32, mut reserved: i32, mode: &str) -> Scene {
    let spec = Spec { messages: 24, sessions: 4, page_size, ..Spec::new(Layout::External) };
    let scene = Scene::of(&spec);
    let db = scene.db();
    db.execute_batch("PRAGMA journal_mode = DELETE").unwrap();
    // SAFETY: the connection is open, and this opcode reads and writes one integer.
    unsafe {
        let (op, bytes) = (ffi::SQLITE_FCNTL_RESERVE_BYTES, (&raw mut reserved).cast());
        ffi::sqlite3_file_control(db.handle(), c"main".as_ptr(), op, bytes);
    }
    db.execute_batch(&format!("VACUUM; PRAGMA journal_mode = {mode}")).unwrap();
    scene
}

const SHAPES: [(u32, i32, &str); 6] = [
    (512, 32, "delete"),
    (1024, 0, "wal"),
    (4096, 12, "wal"),
    (4096, 0, "delete"),
    (16_384, 255, "delete"),
    (65_536, 8, "wal"),
];

fn cut(scene: &Scene, bytes: u64) {
    let file = fs::OpenOptions::new().write(true).open(&scene.store).unwrap();
    file.set_len(file.metadata().unwrap().len() - bytes).unwrap();
}

#[test]
fn a_lost_header_or_first_page_costs_no_row_whatever_the_geometry() {
    for shape @ (page_size, reserved, mode) in SHAPES {
        let original = scene(page_size, reserved, mode);
        assert_eq!(i32::from(fs::read(&original.store).unwrap()[20]), reserved);
        for lost in [24, 100, page_size as usize] {
            let scene = original.copy();
            scene.back_up();
            scene.overwrite(0, &vec![0; lost]);
            let salvaged = scene.repair().salvage;
            assert!(scene.rows("messages") == original.rows("messages"), "{shape:?} {lost}");
            let filled = salvaged.and_then(|it| Some(it.table("messages")?.from_snapshot));
            assert_eq!(filled, (lost > 100).then_some(0), "{shape:?} {lost}");
            assert_eq!(scene.one::<String>("PRAGMA journal_mode"), mode, "{shape:?} {lost}");
        }
    }
}

#[test]
fn a_cut_store_is_repaired_or_restored_whatever_the_geometry() {
    for shape @ (page_size, reserved, mode) in SHAPES {
        let original = scene(page_size, reserved, mode);
        for bytes in [page_size / 2, page_size * 2] {
            let [repaired, restored] = [original.copy(), original.copy()];
            for scene in [&repaired, &restored] {
                scene.back_up();
                cut(scene, bytes.into());
            }
            repaired.repair();
            let root = restored.root();
            let home = &root.homes().unwrap()[0];
            let snapshot = root.snapshots(home).unwrap().snapshots.remove(0);
            let restore = root.restore(home, &snapshot, |_| Ok(()));
            assert!(restore.is_ok(), "{shape:?} {bytes}: {restore:?}");
            for scene in [repaired, restored] {
                assert!(scene.rows("messages") == original.rows("messages"), "{shape:?} {bytes}");
                assert_eq!(scene.one::<String>("PRAGMA journal_mode"), mode, "{shape:?} {bytes}");
            }
        }
    }
}

#[test]
fn a_dead_writers_journal_and_a_lost_header_are_both_cured_in_rollback_mode() {
    let (original, scene) = (scene(4096, 0, "delete"), Scene::empty());
    let before = original.rows("messages");
    let writer = original.db();
    writer.execute_batch("PRAGMA cache_size = 1; BEGIN; UPDATE messages SET active = 0").unwrap();
    writer.cache_flush().unwrap();
    for name in ["state.db", "state.db-journal"] {
        fs::copy(original.dir.path().join(name), scene.dir.path().join(name)).unwrap();
    }
    scene.overwrite(0, &[7; 16]);
    assert_eq!(scene.repair().steps, [Rung::Recover, Rung::Mend]);
    assert!(scene.rows("messages") == before);
    assert_eq!(scene.one::<String>("PRAGMA journal_mode"), "delete");
}
