//! Turning what someone names into a store that can be merged.

use std::path::{Path, PathBuf};

use statekeep_core::restore::join::Rewrites;
use statekeep_hermes::files::STORE;
use statekeep_sqlite::error::At;
use statekeep_sqlite::journal::Journal;
use statekeep_sqlite::replace::Workspace;
use statekeep_sqlite::sys::fs;
use statekeep_sqlite::{Depth, Error, ErrorKind, Progress, Result};

use super::{Job, Merged, archive, import, transcripts};
use crate::home::{Home, Layout};
use crate::snapshot::contents::modified_ms;
use crate::snapshot::loss::notes::Note;
use crate::{health, repair};

/// A merge into one home. Without the root's lock it is a dry run.
pub(crate) struct Target<'a> {
    pub(crate) layout: &'a Layout,
    pub(crate) home: &'a Home,
    pub(crate) journal: Option<&'a Journal>,
    pub(crate) progress: &'a Progress,
}

impl Target<'_> {
    /// From a store, a folder that has one, or a zip.
    pub(crate) fn merge(&self, named: &Path, salvages: bool) -> Result<Merged> {
        let Self { layout, home, journal, progress } = *self;
        let file = if named.is_dir() { named.join(STORE) } else { named.into() };
        file.metadata().at(&file)?;
        let room = |is_needed: bool, purpose| {
            is_needed.then(|| Scratch::new(&home.store(), purpose, journal)).transpose()
        };
        let (unpacked, salvaged) =
            (room(archive::is_one(&file), "unpack")?, room(salvages, "salvage")?);
        let (mut source, mut others, mut is_whole) = (file.clone(), Vec::new(), true);
        if let Some(room) = &unpacked {
            others = archive::unpack(&file, home.name(), &room.file(), progress)?;
            source = room.file();
        }
        if let Some(room) = &salvaged {
            let report = repair::salvage(layout, &source, &room.file(), progress)?;
            if report.holds_nothing {
                return Err(Error::new(ErrorKind::Invalid, "nothing is left in it to salvage")
                    .at(&file)
                    .with_hint("remove it"));
            }
            (source, is_whole) = (room.file(), report.lossless());
        }
        let mut job = Job::new(&source);
        job.named = &file;
        let merged = Merged {
            other_profiles: others,
            source_was_partial: !is_whole,
            ..job.run(layout, home, journal, progress)?
        };
        if journal.is_some() {
            // Without the note, the doctor at worst points to it again.
            let _ = identity(&file).and_then(|file| Note::accepting(&file, 0).write(home));
        }
        Ok(merged)
    }

    /// From an export, a transcript or a folder of those.
    pub(crate) fn import(&self, path: &Path) -> Result<Merged> {
        let Self { layout, home, journal, progress } = *self;
        let scratch = Scratch::new(&home.store(), "import", journal)?;
        let (file, are_transcripts) = (scratch.file(), transcripts::are_at(path)?);
        import::to_store(path, are_transcripts, &home.store(), &file, progress)?;
        let mut job = Job::new(&file);
        job.rewrites = if are_transcripts { Rewrites::Ignored } else { Rewrites::Followed };
        job.run(layout, home, journal, progress)
    }
}

/// What tells a file from any other, and from itself once it is written to.
pub(crate) fn identity(file: &Path) -> Result<String> {
    let found = file.metadata().at(file)?;
    Ok(format!("{} {} {}", fs::name(file).unwrap_or_default(), found.len(), modified_ms(&found)))
}

/// Fails unless there is such an export, and a store to import it into.
pub(crate) fn check_import(export: &Path, home: &Home, progress: &Progress) -> Result<()> {
    export.metadata().at(export)?;
    let health = health::check(home.store(), Depth::Probe, progress)?;
    if !health.verdict.rows_are_sound() {
        let error = health.refusal();
        // We never make up Hermes's schema.
        return Err(if error.kind() == ErrorKind::NotFound {
            error.with_hint("start Hermes once, so that it makes the store")
        } else {
            error
        });
    }
    Ok(())
}

/// Room for one database: beside the store, or in a dry run outside the home.
pub(super) enum Scratch<'a> {
    Beside(Workspace<'a>),
    Outside(tempfile::TempDir),
}

impl<'a> Scratch<'a> {
    pub(super) fn new(store: &Path, purpose: &str, journal: Option<&'a Journal>) -> Result<Self> {
        match journal {
            Some(journal) => Workspace::beside(store, purpose, journal).map(Self::Beside),
            None => tempfile::tempdir().map(Self::Outside).at(&std::env::temp_dir()),
        }
    }

    pub(super) fn file(&self) -> PathBuf {
        match self {
            Self::Beside(workspace) => workspace.file("source.db"),
            Self::Outside(dir) => dir.path().join("source.db"),
        }
    }
}
