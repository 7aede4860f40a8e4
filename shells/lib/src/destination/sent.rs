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
    #[serde(default)]
    damage: Option<Damage>,
}

/// The databases that a backup found damaged.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Damage {
    /// When, in Unix milliseconds.
    pub(crate) found_ms: i64,
    pub(crate) files: Vec<String>,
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

pub(crate) fn all(home: &Path) -> Result<Vec<Sent>> {
    Ok(read(home)?.sent)
}

/// What the last backup to any destination found, unless that was a good one.
pub(crate) fn damage(home: &Path) -> Result<Option<Damage>> {
    Ok(read(home)?.damage)
}

pub(crate) fn note(home: &Path, new: Sent) -> Result<()> {
    let mut sent = all(home)?;
    sent.retain(|old| old.destination != new.destination);
    sent.push(new);
    write(home, &Notes { sent, damage: None })
}

pub(crate) fn note_damage(home: &Path, damage: Damage) -> Result<()> {
    write(home, &Notes { sent: all(home)?, damage: Some(damage) })
}

pub(crate) fn forget(home: &Path, place: &Place) -> Result<()> {
    let mut notes = read(home)?;
    let removed = notes.sent.extract_if(.., |it| it.destination == place.shown()).count();
    if removed == 0 { Ok(()) } else { write(home, &notes) }
}

/// A note that cannot be understood is as good as none: the next backup writes it anew.
fn read(home: &Path) -> Result<Notes> {
    match versioned::read(&file(home)) {
        Err(error) if error.kind() == ErrorKind::Invalid => Ok(Notes::default()),
        notes => Ok(notes?.unwrap_or_default()),
    }
}

fn write(home: &Path, notes: &Notes) -> Result<()> {
    fs::create_dirs(home, &backups_dir(home))?;
    versioned::write(&file(home), notes)
}

fn file(home: &Path) -> PathBuf {
    backups_dir(home).join("sent.json")
}
