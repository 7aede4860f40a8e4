//! The journaled part of a restore: its record, its staged files, and its store.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use statekeep_core::Stored;
use statekeep_core::health::Verdict;
use statekeep_core::health::replace::Likeness;
use statekeep_core::profile::ProfileName;
use statekeep_core::restore::InsidePath;
use statekeep_core::restore::manual::Advance;
use statekeep_hermes::files::{self, STORE};
use statekeep_sqlite::db::copy;
use statekeep_sqlite::replace::{Assured, Fingerprint, Replacement, Workspace};
use statekeep_sqlite::sys::fs;
use statekeep_sqlite::{Depth, Progress, Result};

use super::beside::{self, NewerChats};
use crate::hermes::{self, compare};
use crate::home::Home;
use crate::identity::renames;
use crate::locked::Locked;
use crate::repair;
use crate::snapshot::{Snapshot, stage};

/// What the journal records of a restore.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct RestoreRecord {
    pub(crate) profile: ProfileName,
    pub(super) snapshot: PathBuf,
    /// The snapshot that undoes it.
    pub(super) undo: PathBuf,
    /// The bytes of the store whose loss was agreed to.
    pub(super) basis: Fingerprint,
    pub(super) written: Vec<InsidePath>,
    pub(super) removed: Vec<InsidePath>,
    /// The bytes of the other databases before `undo` was taken. Its copies have their WALs folded
    /// in, so those cannot be compared with the live files as its plain files can.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) present: BTreeMap<InsidePath, Fingerprint>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) old_logins: bool,
}

impl Stored for RestoreRecord {
    const VERSION: u32 = 1;
}

/// Where the staged files lie, laid out like a home. They outlive a failure, for the next run.
pub(super) fn staging(home: &Home) -> PathBuf {
    Workspace::parent(&home.store()).join("restore")
}

/// Stages every file that is to be written. Returns them, and a warning for each that is left out.
pub(super) fn stage_files(
    locked @ Locked { layout, progress, .. }: Locked<'_>,
    home: &Home,
    snapshot: &Snapshot,
) -> Result<(Vec<InsidePath>, Vec<String>)> {
    let dir = staging(home);
    fs::remove_tree(&dir)?;
    let taken_of = snapshot.taken_of();
    let (mut written, mut warnings) = (Vec::new(), Vec::new());
    for file in snapshot.manifest.files.keys().filter(|file| files::is_restored(file)) {
        let (from, to) = (snapshot.path.join(file.as_str()), dir.join(file.as_str()));
        fs::create_dirs(fs::parent(fs::parent(&dir)), fs::parent(&to))?;
        if file.as_str() == STORE {
            stage::store(locked, home, &from, taken_of, &to)?;
        } else if !files::is_database(file) {
            copy::bytes(&from, &to, progress)?;
        } else {
            let health = hermes::check_copy(&from, Depth::Pages, progress)?;
            let verdict = health.verdict;
            if let Verdict::Busy(_) = verdict {
                return Err(health.refusal());
            }
            if !verdict.is_fit() {
                warnings.push(format!("{file} was not restored: the snapshot's copy is {verdict}"));
                continue;
            }
            stage::database(&from, &to, progress)?;
            stage::keep_journal_mode(home, &home.dir().join(file.as_str()), &to)?;
        }
        fs::sync_dir(fs::parent(&to))?;
        written.push(file.clone());
    }
    warnings.extend(
        renames::since(layout, home, taken_of, progress)?
            .and_deletes_since(layout, &snapshot.store(), progress)?
            .apply_to_files(home, &dir),
    );
    Ok((written, warnings))
}

impl RestoreRecord {
    /// Returns who must be restarted.
    pub(super) fn install_store(
        &self,
        locked: Locked<'_>,
        home: &Home,
        kept: bool,
    ) -> Result<Option<String>> {
        let lists = |files: &[InsidePath]| files.iter().any(|file| file.as_str() == STORE);
        if !lists(&self.written) && !lists(&self.removed) {
            return Ok(None);
        }
        let restart = beside::admit(
            locked.layout,
            &home.store(),
            &self.snapshot.join(STORE),
            NewerChats::Go,
        )?;
        let staged = lists(&self.written).then(|| staging(home).join(STORE));
        replacement(home, home.store(), staged, self.basis.clone())
            .perform(locked.tools(), Assured { kept, staged: None })
            .map(|_| restart)
    }

    pub(super) fn review(&self, home: &Home, progress: &Progress) -> Result<Advance> {
        let live = home.store();
        repair::recover(&live, progress)?;
        if Fingerprint::of(&live, progress)?.compared_with(&self.basis) == Likeness::Same {
            return Ok(Advance::NotStarted);
        }
        let (snapshot, undo) = (self.snapshot.join(STORE), self.undo.join(STORE));
        let behind = |store: &Path, ahead: &Path| match compare::behind(store, ahead) {
            Err(error) if !error.is_about_content() => Err(error),
            counted => Ok(counted.ok()),
        };
        Ok(Advance::of_changed_store(
            behind(&live, &snapshot)?,
            behind(&live, &undo)?,
            behind(&snapshot, &undo)?,
        ))
    }
}

pub(super) fn replacement(
    home: &Home,
    store: PathBuf,
    staged: Option<PathBuf>,
    basis: Fingerprint,
) -> Replacement {
    Replacement { store, home: home.dir().into(), staged, basis, reason: "restore".into() }
}
