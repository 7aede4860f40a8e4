//! The copy of a store that a benchmark is free to change.

use std::fmt;
use std::fs;
use std::path::{Path, PathBuf};

use rusqlite::{Connection, OpenFlags};
use statekeep::Root;
use statekeep_benches::{RENAMED, Shape};
use tempfile::TempDir;

/// On the disk of the build, since the system's temporary folder may be memory.
const SCRATCH: &str = env!("CARGO_TARGET_TMPDIR");

pub enum Source {
    Generated(Shape),
    /// The user's, which may be in use.
    Own(PathBuf),
}

impl fmt::Display for Source {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Generated(shape) => shape.fmt(out),
            Self::Own(_) => out.write_str("own"),
        }
    }
}

fn read_only(store: &Path) -> Connection {
    assert!(store.is_file(), "{} is no file: name a state.db by its whole path", store.display());
    Connection::open_with_flags(store, OpenFlags::SQLITE_OPEN_READ_ONLY).unwrap()
}

impl Source {
    pub fn sessions(&self) -> u64 {
        let count = "SELECT count(*) FROM sessions";
        match self {
            Self::Generated(shape) => shape.sessions as u64,
            Self::Own(store) => {
                read_only(store).query_row(count, [], |row| row.get::<_, u32>(0)).unwrap().into()
            }
        }
    }

    pub fn bytes(&self) -> u64 {
        match self {
            Self::Generated(shape) => shape.megabytes as u64 * 1_000_000,
            Self::Own(store) => store.metadata().unwrap().len(),
        }
    }
}

/// A root with one store.
pub struct Sample {
    _dir: TempDir,
    pub root: Root,
    pub store: PathBuf,
}

impl Sample {
    pub fn of(source: &Source) -> Self {
        let dir = tempfile::tempdir_in(SCRATCH).unwrap();
        let store = dir.path().join("state.db");
        match source {
            Source::Generated(shape) => {
                let kept = shape.kept_in(&Path::new(SCRATCH).join("stores")).unwrap();
                fs::copy(kept, &store).unwrap();
            }
            Source::Own(own) => {
                read_only(own).backup("main", &store, None::<fn(_)>).unwrap();
                // So that a rekey has something to do.
                let sql = "UPDATE sessions SET profile_name = ? WHERE rowid % 4 = 1";
                Connection::open(&store).unwrap().execute(sql, [RENAMED]).unwrap();
            }
        }
        // Or the first commit would pay for writing the whole file out.
        fs::File::options().write(true).open(&store).unwrap().sync_all().unwrap();
        eprintln!("(on a store of {} MB)", store.metadata().unwrap().len() / 1_000_000);
        let root = Root::open(dir.path()).unwrap().with_user_home(dir.path());
        Self { _dir: dir, root, store }
    }

    pub fn connect(&self) -> Connection {
        Connection::open(&self.store).unwrap()
    }
}
