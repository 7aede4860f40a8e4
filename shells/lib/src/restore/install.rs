//! The journaled part of a restore: its record, its staged files, and its store.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use statekeep_core::Stored;
use statekeep_core::health::Verdict;
use statekeep_core::health::replace::Likeness;
use statekeep_core::profile::ProfileName;
use statekeep_core::restore::InsidePath;
use statekeep_core::restore::manual::Advance;
use statekeep_hermes::files::STORE;
use statekeep_hermes::logins::{FILE as LOGINS, Logins};
use statekeep_sqlite::db::copy;
use statekeep_sqlite::replace::{Assured, Fingerprint, Replacement, Workspace};
use statekeep_sqlite::sys::fs;
use statekeep_sqlite::{Depth, Progress, Result};

use super::beside::{self, NewerChats};
use super::tree::Missing;
use super::{logins, moved};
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
    /// Which of the files are databases. Older records leave that to the name.
    #[serde(default)]
    pub(super) databases: Option<BTreeSet<InsidePath>>,
    #[serde(default)]
    pub(super) missing: Missing,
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
    touched: &[InsidePath],
) -> Result<(Vec<InsidePath>, Vec<String>)> {
    let dir = staging(home);
    fs::remove_tree(&dir)?;
    let taken_of = snapshot.taken_of();
    let (mut written, mut warnings) = (Vec::new(), Vec::new());
    let (moved, mut folders) = (moved::of(layout, home, snapshot), BTreeSet::new());
    for file in touched.iter().filter(|file| snapshot.manifest.files.contains_key(file)) {
        let is_database = snapshot.manifest.is_database(file);
        let (from, to) = (snapshot.file(file), dir.join(file.as_str()));
        fs::create_dirs(fs::parent(fs::parent(&dir)), fs::parent(&to))?;
        if file.as_str() == STORE {
            stage::store(locked, home, &from, taken_of, &to)?;
        } else if !is_database {
            copy::bytes(&from, &to, progress)?;
            let live = home.dir().join(file.as_str());
            let takes_old =
                file.as_str() != LOGINS || logins::compare(&live, Some(&from))? == Logins::Old;
            if takes_old
                && fs::exists(&home.store())?
                && !logins::grants(&from)?.is_empty()
                && logins::grants(&live)?.is_empty()
            {
                warnings.push(format!("{file} had no login, and now has the snapshot's; if that is spent, log in again"));
            }
        } else {
            let health = hermes::check_copy(&from, Depth::Pages, progress)?;
            let verdict = health.verdict;
            if let Verdict::Busy(_) = verdict {
                return Err(health.refusal());
            }
            let was_damaged = snapshot.damaged.iter().any(|name| name == file.as_str());
            if was_damaged || (!verdict.is_fit() && fs::size(&from)? > 0) {
                warnings.push(format!("{file} was not restored: the snapshot's copy is {verdict}"));
                continue;
            }
            stage::database(&from, &to, progress)?;
            stage::keep_journal_mode(home, &home.dir().join(file.as_str()), &to)?;
        }
        match &moved {
            Some(moved) if is_database && fs::size(&to)? > 0 => moved::database(moved, file, &to)?,
            Some(moved) => warnings.extend(moved::text_file(moved, file, &to)?),
            None => {}
        }
        if let Some(mode) = snapshot.manifest.tree().and_then(|tree| tree.modes.get(file)) {
            fs::set_mode(&to, mode & 0o777 | if is_database { 0o600 } else { 0o400 })?;
        }
        folders.insert(fs::parent(&to).to_owned());
        written.push(file.clone());
    }
    folders.iter().try_for_each(|folder| fs::sync_dir(folder))?;
    warnings.extend(
        renames::since(layout, home, taken_of, progress)?
            .and_deletes_since(layout, &snapshot.store(), progress)?
            .apply_to_files(home, &dir),
    );
    Ok((written, warnings))
}

impl RestoreRecord {
    pub(super) fn is_database(&self, file: &InsidePath) -> bool {
        self.databases
            .as_ref()
            .map_or_else(|| file.as_str().ends_with(".db"), |all| all.contains(file))
    }

    fn touches_store(&self) -> bool {
        self.written.iter().chain(&self.removed).any(|file| file.as_str() == STORE)
    }

    /// Returns who must be restarted.
    pub(super) fn install_store(
        &self,
        locked: Locked<'_>,
        home: &Home,
        kept: bool,
    ) -> Result<Option<String>> {
        if !self.touches_store() {
            return Ok(None);
        }
        let restart = beside::admit(
            locked.layout,
            &home.store(),
            &self.snapshot.join(STORE),
            NewerChats::Go,
        )?;
        let staged = self
            .written
            .iter()
            .any(|file| file.as_str() == STORE)
            .then(|| staging(home).join(STORE));
        replacement(home, home.store(), staged, self.basis.clone())
            .perform(locked.tools(), Assured { kept, staged: None })
            .map(|_| restart)
    }

    pub(super) fn review(&self, home: &Home, progress: &Progress) -> Result<Advance> {
        let live = home.store();
        if !self.touches_store() {
            return Ok(Advance::NotStarted);
        }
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
