//! The journaled part of a restore: staged files, and putting them in place.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use statekeep_core::health::replace::Likeness;
use statekeep_core::restore::InsidePath;
use statekeep_core::restore::manual::Advance;

use super::{renames, stage};
use crate::error::At;
use crate::health::{self, Depth, Sharing};
use crate::journal::Journal;
use crate::merge::compare;
use crate::replace::{Assured, Fingerprint, Replacement, Workspace};
use crate::snapshot::contents::{self, STORE};
use crate::sqlite::copy;
use crate::sys::{fs, owner};
use crate::{ErrorKind, Home, ProfileName, Result, Root, Snapshot, versioned};

/// What the journal records of a restore.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Intent {
    pub(crate) profile: ProfileName,
    pub(super) snapshot: PathBuf,
    /// The snapshot that undoes it.
    pub(super) undo: PathBuf,
    /// The bytes of the store whose loss was agreed to.
    pub(super) basis: Fingerprint,
    pub(super) written: Vec<InsidePath>,
    pub(super) removed: Vec<InsidePath>,
}

impl versioned::Stored for Intent {
    const VERSION: u32 = 1;
}

/// Where the staged files lie, laid out like a home. They outlive a failure, for the next run.
pub(super) fn staging(home: &Home) -> PathBuf {
    Workspace::parent(&home.store()).join("restore")
}

/// Stages every file that is to be written. Returns them, and a warning for each that is left out.
pub(super) fn stage_files(
    root: &Root,
    home: &Home,
    snapshot: &Snapshot,
) -> Result<(Vec<InsidePath>, Vec<String>)> {
    let dir = staging(home);
    fs::remove_tree(&dir)?;
    let taken_of = snapshot.manifest.statekeep.as_ref().map(|record| &record.profile);
    let (mut written, mut warnings) = (Vec::new(), Vec::new());
    for file in snapshot.manifest.files.keys().filter(|file| contents::is_restored(file)) {
        let (from, to) = (snapshot.path.join(file.as_str()), dir.join(file.as_str()));
        fs::create_dirs(fs::parent(fs::parent(&dir)), fs::parent(&to))?;
        if file.as_str() == STORE {
            stage::store(root, home, &from, taken_of, &to)?;
        } else if !contents::is_database(file) {
            copy::bytes(&from, &to, root.progress())?;
        } else {
            let verdict =
                health::examine(&from, Sharing::Still, Depth::Pages, root.progress())?.verdict;
            if !verdict.is_fit() {
                warnings.push(format!("{file} was not restored: the snapshot's copy is {verdict}"));
                continue;
            }
            stage::database(&from, &to, root)?;
        }
        fs::sync_dir(fs::parent(&to))?;
        written.push(file.clone());
    }
    warnings.extend(
        renames::since(root, home, taken_of)?
            .and_deletes_since(root, &snapshot.store())?
            .apply_to_files(home, &dir),
    );
    Ok((written, warnings))
}

impl Intent {
    pub(super) fn install_store(
        &self,
        root: &Root,
        home: &Home,
        journal: &Journal,
        kept: bool,
    ) -> Result<()> {
        let lists = |files: &[InsidePath]| files.iter().any(|file| file.as_str() == STORE);
        if !lists(&self.written) && !lists(&self.removed) {
            return Ok(());
        }
        let staged = lists(&self.written).then(|| staging(home).join(STORE));
        replacement(home, home.store(), staged, self.basis.clone())
            .perform(root, journal, Assured { kept, staged: None })
            .map(drop)
    }

    /// Each file leaves the staging folder as it is installed, so this can be repeated.
    pub(super) fn install_files(&self, root: &Root, home: &Home, journal: &Journal) -> Result<()> {
        for file in self.written.iter().chain(&self.removed).filter(|file| file.as_str() != STORE) {
            let (staged, live) =
                (staging(home).join(file.as_str()), home.dir().join(file.as_str()));
            let staged = self.written.contains(file).then_some(staged);
            if !fs::exists(staged.as_ref().unwrap_or(&live))? {
                continue;
            }
            root.progress().report("Installing files", 0, 0)?;
            fs::create_dirs(home.dir(), fs::parent(&live))?;
            match (&staged, contents::is_database(file)) {
                (_, true) => {
                    let basis = Fingerprint::of(&live, root.progress())?;
                    replacement(home, live, staged.clone(), basis).perform(
                        root,
                        journal,
                        Assured::default(),
                    )?;
                    staged.map_or(Ok(()), |staged| fs::remove_file(&staged))?;
                }
                (Some(staged), false) => move_over(staged, &live)?,
                (None, false) => fs::remove_file(&live)?,
            }
        }
        Ok(())
    }

    pub(super) fn review(&self, root: &Root, home: &Home) -> Result<Advance> {
        let live = home.store();
        crate::repair::recover(&live, root.progress())?;
        if Fingerprint::of(&live, root.progress())?.compared_with(&self.basis) == Likeness::Same {
            return Ok(Advance::NotStarted);
        }
        let (snapshot, undo) = (self.snapshot.join(STORE), self.undo.join(STORE));
        let behind = |store: &Path, ahead: &Path| match compare::behind(store, ahead) {
            Err(error) if error.kind() == ErrorKind::Busy => Err(error),
            counted => Ok(counted.ok()),
        };
        Ok(Advance::of_changed_store(
            behind(&live, &snapshot)?,
            behind(&live, &undo)?,
            behind(&snapshot, &undo)?,
        ))
    }
}

fn replacement(
    home: &Home,
    store: PathBuf,
    staged: Option<PathBuf>,
    basis: Fingerprint,
) -> Replacement {
    Replacement { store, home: home.dir().into(), staged, basis, reason: "restore".into() }
}

/// Renames, which needs no free space. An existing file keeps its mode, and a link its target.
fn move_over(staged: &Path, live: &Path) -> Result<()> {
    let Some(old) = fs::metadata(live)? else {
        return fs::rename(staged, live).or_else(|_| copy_over(staged, live));
    };
    owner::adopt(staged, &old)
        .and_then(|()| std::fs::set_permissions(staged, old.permissions()))
        .at(staged)?;
    fs::rename(staged, &fs::resolve(live)?).or_else(|_| copy_over(staged, live))
}

/// For a file that lies on another file system.
fn copy_over(staged: &Path, live: &Path) -> Result<()> {
    fs::replace_with(live, |file| Ok(std::io::copy(&mut std::fs::File::open(staged)?, file)?))?;
    fs::remove_file(staged)
}
