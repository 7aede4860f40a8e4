//! Losses that nobody has been told of yet.
//!
//! Once a repair or a guard has put a store with fewer rows in place, that store looks sound, and a
//! kill before the report is out would hide the loss for good. So a note is written before the
//! step, and goes only with the report.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::journal::Journal;
use crate::replace::Fingerprint;
use crate::sys::fs;
use crate::{ErrorKind, Result, Root, versioned};

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Loss {
    pub(crate) store: PathBuf,
    /// What was lost, as the end of a sentence.
    pub(crate) what: String,
    /// The store's bytes before the step, if that has yet to be taken.
    pub(crate) before: Option<Fingerprint>,
}

impl versioned::Stored for Loss {
    const VERSION: u32 = 1;
}

/// A note on the disk.
#[derive(Debug)]
pub(crate) struct Note(PathBuf);

/// A note that travels in a report, and is removed when whoever got the report drops it.
#[derive(Debug)]
pub(crate) struct Told(PathBuf);

impl Loss {
    /// Durably notes it.
    pub(crate) fn note(&self, root: &Root, _locked: &Journal) -> Result<Note> {
        let name = blake3::hash(self.store.as_os_str().as_encoded_bytes()).to_hex();
        let path = folder(root).join(format!("{:.16}.json", name.as_str()));
        fs::create_dirs(root.dir(), fs::parent(&path))?;
        versioned::write(&path, self)?;
        Ok(Note(path))
    }

    pub(crate) fn sentence(&self) -> String {
        format!("{}: {}", self.store.display(), self.what)
    }
}

impl Note {
    /// The loss is in a report now.
    pub(crate) fn told(self) -> Told {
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
pub(crate) fn all(root: &Root) -> Result<Vec<(Loss, Note)>> {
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
            && Fingerprint::of(&loss.store, root.progress())? == *before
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

fn folder(root: &Root) -> PathBuf {
    root.own_dir().join("untold")
}
