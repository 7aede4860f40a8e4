//! Seeing that a store was rolled back past a snapshot, and remembering it.
//!
//! The signs are in the message ids, and later chats can erase them. So whoever sees them leaves a
//! note on the last snapshot from before, which stays until the store has its messages again.

use std::path::PathBuf;

use serde::Serialize;
use statekeep_core::Stored;
use statekeep_core::restore::retention::{LaterRestore, Shortfall};
use statekeep_sqlite::sys::fs;
use statekeep_sqlite::sys::paths::backups_dir;
use statekeep_sqlite::{Result, versioned};

use super::{Snapshot, find};
use crate::hermes::compare;
use crate::home::Home;

/// Only its being there counts; the fields are for people.
#[derive(Serialize)]
struct Note<'a> {
    snapshot: &'a str,
    lacking: u64,
}

impl Stored for Note<'_> {
    const VERSION: u32 = 1;
}

impl Snapshot {
    /// What the store of `home`, whose snapshots are `all`, would lose with this one.
    pub(crate) fn shortfall(&self, home: &Home, all: &[Self]) -> Shortfall {
        if !self.has_rows() {
            return Shortfall::Nothing;
        }
        let (store, own) = (home.store(), self.store());
        let lacking = compare::behind(&store, &own).ok();
        match fs::exists(&self.note(home)) {
            Ok(true) => return Shortfall::of_remembered(lacking),
            Ok(false) => {}
            Err(_) => return Shortfall::Unknown,
        }
        let as_restore = |undo: &Self| {
            let change = undo.manifest.statekeep.as_ref()?.restored?;
            let before = compare::lineage_of_copy(&undo.store(), &own).ok()?;
            Some(LaterRestore { before, change })
        };
        Shortfall::of(
            lacking,
            || compare::lineage(&store, &own).ok(),
            all.iter().filter(|other| other.age_key() >= self.age_key()).filter_map(as_restore),
        )
    }

    /// Notes that the store of `home` lacks so many of its messages through a rollback.
    pub(crate) fn remember_rollback(&self, home: &Home, lacking: u64) -> Result<()> {
        let note = self.note(home);
        if fs::exists(&note)? {
            return Ok(());
        }
        fs::create_dirs(home.dir(), fs::parent(&note))?;
        versioned::write(&note, &Note { snapshot: &self.id, lacking })
    }

    pub(crate) fn forget_rollback(&self, home: &Home) -> Result<()> {
        fs::remove_file(&self.note(home))
    }

    /// In our own folder, since the snapshot may be Hermes's or on another disk.
    fn note(&self, home: &Home) -> PathBuf {
        let name = format!("{}-{:.100}.json", self.age_key().0, self.id);
        backups_dir(home.dir()).join("rollbacks").join(name)
    }
}

/// Looks quickly whether the store has gone back past the first of `newest_first` that has history,
/// and remembers it if so.
pub(crate) fn watch(home: &Home, newest_first: &[Snapshot]) -> Result<()> {
    let Some(last) = newest_first.iter().find(|one| one.has_rows()) else { return Ok(()) };
    if !compare::recent_lineage(&home.store(), &last.store())?.is_rolled_back() {
        return Ok(());
    }
    match last.shortfall(home, &find::listing(home, None)?.snapshots) {
        Shortfall::Lost(lacking) => last.remember_rollback(home, lacking),
        Shortfall::Nothing | Shortfall::Unknown => Ok(()),
    }
}

/// Forgets each rollback that has been made good, so that deleting a chat does not revive it.
pub(crate) fn forget_mended(home: &Home) -> Result<()> {
    let all = find::listing(home, None)?.snapshots;
    for snapshot in &all {
        if fs::exists(&snapshot.note(home))? && snapshot.shortfall(home, &all) == Shortfall::Nothing
        {
            snapshot.forget_rollback(home)?;
        }
    }
    Ok(())
}
