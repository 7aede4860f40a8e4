//! What a home remembers of its losses, since the next snapshot would hide them.
//!
//! Each note is a file of its own, so that writing one needs no lock.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use statekeep_core::Stored;
use statekeep_core::restore::compare::Gone;
use statekeep_sqlite::sys::fs;
use statekeep_sqlite::sys::paths::backups_dir;
use statekeep_sqlite::{ErrorKind, Result, versioned};

use crate::home::Home;
use crate::snapshot::Snapshot;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Standing {
    /// A large loss, which is reported until it is made good or accepted.
    Open,
    /// A small one, by an update.
    Taken,
    /// Someone has said that it was meant, or has dealt with it.
    Accepted,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Note {
    pub(crate) standing: Standing,
    /// The file or folder, or for history outside the store what tells that from any other.
    pub(crate) subject: String,
    /// When the snapshot from before was taken; if accepted, when that was. In Unix milliseconds.
    pub(crate) time_ms: i64,
    pub(crate) count: u64,
    pub(crate) sentence: String,
}

impl Stored for Note {
    const VERSION: u32 = 1;
}

impl Note {
    pub(crate) fn of(snapshot: &Snapshot, gone: &Gone, standing: Standing) -> Self {
        let sentence = format!("{gone} since the snapshot {}", snapshot.id);
        Self {
            standing,
            subject: gone.file.clone(),
            time_ms: snapshot.age_key().0,
            count: gone.count,
            sentence,
        }
    }

    pub(crate) fn accepting(subject: &str, count: u64) -> Self {
        let time_ms = Timestamp::now().as_millisecond();
        Self {
            standing: Standing::Accepted,
            subject: subject.into(),
            time_ms,
            count,
            sentence: String::new(),
        }
    }

    pub(crate) fn is_of(&self, snapshot: &Snapshot) -> bool {
        self.standing != Standing::Accepted && self.time_ms == snapshot.age_key().0
    }

    pub(crate) fn write(&self, home: &Home) -> Result<()> {
        fs::create_dirs(home.dir(), &folder(home))?;
        versioned::write(&self.file(home), self)
    }

    pub(crate) fn remove(&self, home: &Home) -> Result<()> {
        fs::remove_file(&self.file(home))
    }

    fn file(&self, home: &Home) -> PathBuf {
        let subject = blake3::hash(self.subject.as_bytes()).to_hex();
        folder(home).join(format!("{}-{:.12}.json", self.time_ms, subject.as_str()))
    }
}

/// Oldest first. One that cannot be understood is as good as none.
pub(crate) fn all(home: &Home) -> Result<Vec<Note>> {
    let mut notes = Vec::new();
    for file in
        fs::list(&folder(home))?.iter().filter(|it| it.extension().is_some_and(|end| end == "json"))
    {
        match versioned::read::<Note>(file) {
            Err(error) if error.kind() == ErrorKind::Invalid => {}
            note => notes.extend(note?.filter(|note| note.file(home) == *file)),
        }
    }
    Ok(notes)
}

/// How much of `subject` has been given up since a time.
pub(crate) fn accepted(notes: &[Note], subject: &str, since_ms: i64) -> u64 {
    let later = notes.iter().filter(|it| {
        it.standing == Standing::Accepted && it.subject == subject && it.time_ms >= since_ms
    });
    later.fold(0, |sum: u64, note| sum.saturating_add(note.count.max(1)))
}

fn folder(home: &Home) -> PathBuf {
    backups_dir(home.dir()).join("losses")
}
