//! The note of when a profile was made under the name of a deleted one, whose snapshots are not its past.

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use statekeep_core::Stored;
use statekeep_sqlite::sys::fs;
use statekeep_sqlite::sys::paths::backups_dir;
use statekeep_sqlite::{Result, versioned};

#[derive(Serialize, Deserialize)]
struct Birth {
    created_ms: i64,
}

impl Stored for Birth {
    const VERSION: u32 = 1;
}

/// In Unix milliseconds. A note that cannot be read costs only a false alarm.
pub(crate) fn of(home: &Path) -> Option<i64> {
    Some(versioned::read::<Birth>(&file(home)).ok()??.created_ms)
}

pub(crate) fn note(home: &Path) -> Result<()> {
    set(home, Some(Timestamp::now().as_millisecond()))
}

pub(crate) fn set(home: &Path, created_ms: Option<i64>) -> Result<()> {
    let Some(created_ms) = created_ms else { return fs::remove_file(&file(home)) };
    fs::create_dirs(home, &backups_dir(home))?;
    versioned::write(&file(home), &Birth { created_ms })
}

fn file(home: &Path) -> PathBuf {
    backups_dir(home).join("born.json")
}
