//! A home's note of its last good snapshot in each destination. It answers where opening that would
//! be slow or impossible, and follows the home through a rename.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use statekeep_core::Stored;
use statekeep_hermes::manifest::Counts;
use statekeep_sqlite::sys::fs;
use statekeep_sqlite::sys::paths::backups_dir;
use statekeep_sqlite::{ErrorKind, Result, versioned};

use super::Place;

#[derive(Default, Serialize, Deserialize)]
struct Notes {
    sent: Vec<Sent>,
}

impl Stored for Notes {
    const VERSION: u32 = 1;
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Sent {
    /// As it may be printed.
    pub(crate) destination: PathBuf,
    pub(crate) id: String,
    /// When the home was last seen to be as that snapshot has it, in Unix milliseconds.
    pub(crate) current_ms: i64,
    pub(crate) counts: Counts,
    pub(crate) is_off_disk: bool,
}

/// A note that cannot be understood is as good as none: the next backup writes it anew.
pub(crate) fn all(home: &Path) -> Result<Vec<Sent>> {
    match versioned::read::<Notes>(&file(home)) {
        Err(error) if error.kind() == ErrorKind::Invalid => Ok(Vec::new()),
        notes => Ok(notes?.unwrap_or_default().sent),
    }
}

pub(crate) fn note(home: &Path, new: Sent) -> Result<()> {
    let mut sent = all(home)?;
    sent.retain(|old| old.destination != new.destination);
    sent.push(new);
    fs::create_dirs(home, &backups_dir(home))?;
    versioned::write(&file(home), &Notes { sent })
}

pub(crate) fn forget(home: &Path, place: &Place) -> Result<()> {
    let (theirs, sent): (Vec<_>, _) =
        all(home)?.into_iter().partition(|it| it.destination == place.shown());
    if theirs.is_empty() { Ok(()) } else { versioned::write(&file(home), &Notes { sent }) }
}

fn file(home: &Path) -> PathBuf {
    backups_dir(home).join("sent.json")
}
