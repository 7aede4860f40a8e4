//! Losses that nobody has been told of yet.
//!
//! Once a repair or a restore has put a store with fewer rows in place, that store looks sound, and a
//! kill before the report is out would hide the loss for good. So a note is written before the
//! step, and goes only with the report.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use statekeep_core::Stored;

use crate::error::{ErrorKind, Result};
use crate::journal::{self, Journal};
use crate::progress::Progress;
use crate::replace::Fingerprint;
use crate::sys::fs;
use crate::versioned;

#[derive(Debug, Serialize, Deserialize)]
pub struct Loss {
    pub store: PathBuf,
    /// What was lost, as the end of a sentence.
    pub what: String,
    /// The store's bytes before the step, if that has yet to be taken.
    pub before: Option<Fingerprint>,
}

impl Stored for Loss {
    const VERSION: u32 = 1;
}

/// A note on the disk.
#[derive(Debug)]
pub struct Note(PathBuf);

/// A note that travels in a report, and is removed when whoever got the report drops it.
#[derive(Debug)]
pub struct Told(PathBuf);

impl Loss {
    /// Durably notes it.
    pub fn note(&self, journal: &Journal) -> Result<Note> {
        let root = journal.root();
        let name = blake3::hash(self.store.as_os_str().as_encoded_bytes()).to_hex();
        let path = folder(root).join(format!("{:.16}.json", name.as_str()));
        fs::create_dirs(root, fs::parent(&path))?;
        versioned::write(&path, self)?;
        Ok(Note(path))
    }

    pub fn sentence(&self) -> String {
        format!("{}: {}", self.store.display(), self.what)
    }
}

impl Note {
    /// The loss is in a report now.
    pub fn told(self) -> Told {
        Told(self.0)
    }
}

impl Drop for Told {
    fn drop(&mut self) {
        // Not synced: at worst the loss is told twice.
        let _ = std::fs::remove_file(&self.0);
    }
}

/// Each loss that has happened and was never reported.
pub fn all(root: &Path, progress: &Progress) -> Result<Vec<(Loss, Note)>> {
    let mut losses = Vec::new();
    for path in fs::list(&folder(root))?.into_iter().filter(|path| is_note(path)) {
        let loss = match versioned::read::<Loss>(&path) {
            Err(error) if error.kind() == ErrorKind::Invalid => {
                let what = "this note of a loss that was never reported cannot be read".into();
                Some(Loss { store: path.clone(), what, before: None })
            }
            read => read?,
        };
        let Some(loss) = loss else { continue };
        if let Some(before) = &loss.before
            && Fingerprint::of(&loss.store, progress)? == *before
        {
            continue;
        }
        losses.push((loss, Note(path)));
    }
    Ok(losses)
}

fn is_note(path: &Path) -> bool {
    path.extension().is_some_and(|end| end == "json")
}

fn folder(root: &Path) -> PathBuf {
    journal::own_dir(root).join("untold")
}
