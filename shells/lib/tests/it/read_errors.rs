//! A read that fails is never damage. The failures are put into SQLite's own `pread`.

use std::ffi::{c_int, c_void};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Mutex, Once};

use statekeep::rusqlite::ffi;
use statekeep::{
    BackupOptions, Damage, Depth, ErrorKind, Obstacle, Progress, Store, Tolerance, Verdict,
};
use statekeep_sample::{Layout, Spec};

use crate::salvage::Scene;

const EIO: c_int = 5;

unsafe extern "C" {
    fn pread64(descriptor: c_int, buffer: *mut c_void, length: usize, offset: i64) -> isize;
    fn __errno_location() -> *mut c_int;
}

#[derive(Clone, Copy, PartialEq)]
enum Fault {
    Fails,
    /// It succeeds, with zeros for data.
    Lies,
}

struct Burst {
    inode: u64,
    fault: Fault,
    reads: usize,
    hit: std::ops::Range<usize>,
}

static BURSTS: Mutex<Vec<Burst>> = Mutex::new(Vec::new());

fn fault_of(descriptor: c_int) -> Option<Fault> {
    let mut bursts = BURSTS.lock().unwrap();
    bursts.first()?;
    let inode = fs::metadata(format!("/proc/self/fd/{descriptor}")).ok()?.ino();
    let burst = bursts.iter_mut().find(|burst| burst.inode == inode)?;
    burst.reads += 1;
    burst.hit.contains(&(burst.reads - 1)).then_some(burst.fault)
}

unsafe extern "C" fn read(descriptor: c_int, buffer: *mut c_void, length: usize, at: i64) -> isize {
    // SAFETY: the arguments are those of a call to `pread64`.
    unsafe {
        match fault_of(descriptor) {
            None => pread64(descriptor, buffer, length, at),
            Some(Fault::Lies) => {
                buffer.write_bytes(0, length);
                length as isize
            }
            Some(Fault::Fails) => {
                *__errno_location() = EIO;
                -1
            }
        }
    }
}

/// Runs `work` while these reads of `file` go wrong. Returns also how many reads there were.
fn during<T>(
    (file, fault): (&Path, Fault),
    hit: std::ops::Range<usize>,
    work: impl FnOnce() -> T,
) -> (T, usize) {
    static HOOK: Once = Once::new();
    // SAFETY: SQLite calls these two with the signature that `read` has.
    HOOK.call_once(|| unsafe {
        let vfs = ffi::sqlite3_vfs_find(std::ptr::null());
        let hook = std::mem::transmute::<*const (), unsafe extern "C" fn()>(read as *const ());
        for name in [c"pread", c"pread64"] {
            (*vfs).xSetSystemCall.unwrap()(vfs, name.as_ptr(), Some(hook));
        }
    });
    let inode = file.metadata().unwrap().ino();
    BURSTS.lock().unwrap().push(Burst { inode, fault, reads: 0, hit });
    let result = work();
    let mut bursts = BURSTS.lock().unwrap();
    let at = bursts.iter().position(|burst| burst.inode == inode).unwrap();
    (result, bursts.remove(at).reads)
}

/// Bursts of several lengths: at each of the first reads, and spread over the rest.
fn bursts(reads: usize) -> impl Iterator<Item = std::ops::Range<usize>> {
    assert!(reads > 0);
    let firsts = (0..reads.min(12)).chain((12..reads).step_by(reads / 24 + 1));
    firsts.zip([1, 3, 40].into_iter().cycle()).map(|(first, length)| first..first + length)
}

fn scene() -> Scene {
    Scene::of(&Spec { messages: 30, ..Spec::new(Layout::External) })
}

#[test]
fn a_check_that_meets_a_failed_read_is_busy() {
    let scene = scene();
    for depth in [Depth::Probe, Depth::Deep] {
        let check = |hit| during((&scene.store, Fault::Fails), hit, || scene.verdict(depth));
        // It takes one read less once the store has its sidecars.
        for burst in bursts(check(0..0).1 - 1) {
            assert_eq!(check(burst.clone()).0, Verdict::Busy(Obstacle::Io), "{burst:?}");
        }
    }
}

#[test]
fn a_failed_read_does_not_make_mild_damage_grave() {
    let scene = scene();
    scene.run("UPDATE messages_fts_data SET block = zeroblob(length(block)) WHERE id > 10");
    scene.zap(&[scene.leaf("messages_fts_docsize", 0)]);
    let check = |hit| during((&scene.store, Fault::Fails), hit, || scene.verdict(Depth::Pages));
    let (verdict, reads) = check(0..0);
    assert_eq!(verdict, Verdict::Corrupt(Damage::SearchIndex));
    for burst in bursts(reads) {
        assert_eq!(check(burst.clone()).0, Verdict::Busy(Obstacle::Io), "{burst:?}");
    }
}

#[test]
fn damage_that_a_second_reading_does_not_find_is_none() {
    let scene = scene();
    let check = |hit| during((&scene.store, Fault::Lies), hit, || scene.verdict(Depth::Probe));
    let reads = check(0..0).1;
    let mut read_again = 0;
    for first in 0..reads {
        let (verdict, made) = check(first..first + 1);
        assert!(!matches!(verdict, Verdict::Corrupt(_)), "read {first}: {verdict}");
        read_again += usize::from(made > 2 * reads);
    }
    assert!(read_again > 0);
}

#[test]
fn a_backup_that_meets_a_failed_read_fails_or_is_sound_and_never_copies_bare_bytes() {
    let scene = scene();
    let holder = scene.db();
    holder.execute("DELETE FROM messages WHERE id = 3", []).unwrap();
    let root = scene.root();
    let home = &root.homes().unwrap()[0];
    let back_up = |hit| {
        during((&scene.store, Fault::Fails), hit, || root.backup(home, &BackupOptions::default()))
    };
    let mut made = 1;
    for burst in bursts(back_up(0..0).1) {
        match back_up(burst.clone()).0 {
            Ok(snapshot) => {
                assert!(!snapshot.is_damaged() && !snapshot.path.join("state.db-wal").exists());
                made += 1;
            }
            Err(error) => assert_eq!(error.kind(), ErrorKind::Io, "{burst:?}"),
        }
    }
    assert_eq!(root.snapshots(home).unwrap().snapshots.len(), made);
}

#[test]
fn a_repair_that_meets_a_failed_read_leaves_a_sound_store_alone() {
    let scene = scene();
    let before = fs::read(&scene.store).unwrap();
    let repair = |hit| {
        let work = || scene.root().repair(&scene.store, Tolerance::BestEffort);
        during((&scene.store, Fault::Fails), hit, work)
    };
    for burst in bursts(repair(0..0).1) {
        assert_eq!(repair(burst.clone()).0.unwrap_err().kind(), ErrorKind::Busy, "{burst:?}");
    }
    assert!(fs::read(&scene.store).unwrap() == before);
}

#[test]
fn a_salvage_fails_rather_than_do_without_what_it_could_not_read() {
    let scene = scene();
    scene.back_up();
    let root = scene.root();
    let snapshot = root.snapshots(&root.homes().unwrap()[0]).unwrap().snapshots[0].store();
    scene.zap(&[1, scene.leaf("messages", 1)]);
    let output = scene.dir.path().join("found.db");
    for file in [&scene.store, &snapshot] {
        let salvage =
            |hit| during((file, Fault::Fails), hit, || root.salvage(&scene.store, &output));
        let (undisturbed, reads) = salvage(0..0);
        assert!(undisturbed.unwrap().table("messages").unwrap().from_snapshot > 0);
        fs::remove_file(&output).unwrap();
        for burst in bursts(reads).step_by(2).chain((1..40).step_by(6).map(|n| reads - n..reads)) {
            let kind = salvage(burst.clone()).0.unwrap_err().kind();
            assert!(matches!(kind, ErrorKind::Io | ErrorKind::Busy), "{burst:?}: {kind:?}");
            assert!(!output.exists());
        }
    }
}

#[test]
fn an_open_store_reports_a_failed_read_and_stays_usable() {
    let scene = scene();
    let store = Store::open(&scene.store, |_| Ok(())).unwrap();
    let sql = "SELECT count(*) FROM messages_fts_trigram('the')";
    let ask =
        |db: &statekeep::rusqlite::Connection| db.query_row(sql, [], |row| row.get::<_, i64>(0));
    // The closure makes light of the failure, and the store must not.
    let careless = || store.read(|db| Ok(ask(db).ok()));
    for first in 2..6 {
        let (result, _) = during((&scene.store, Fault::Fails), first..usize::MAX, careless);
        assert_eq!(result.unwrap_err().kind(), ErrorKind::Io);
        store.read(|db| Ok(db.execute_batch("PRAGMA shrink_memory")?)).unwrap();
    }
    assert_eq!(careless().unwrap(), Some(ask(&scene.db()).unwrap()));
    store.write(|db| Ok(db.execute("DELETE FROM messages WHERE id = 1", [])?)).unwrap();
    assert!(store.heal(&Progress::default()).unwrap().is_empty());
}
