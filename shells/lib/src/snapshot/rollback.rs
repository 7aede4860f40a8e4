//! Seeing that a store was rolled back past a snapshot, and remembering it.
//!
//! The signs are in the message ids, and later chats can erase them. So whoever sees them leaves a
//! note on the last snapshot from before, which stays until the store has its messages again.

use std::path::{Path, PathBuf};

use serde::Serialize;
use statekeep_core::Stored;
use statekeep_core::restore::Lineage;
use statekeep_core::restore::retention::{LaterRestore, Shortfall};
use statekeep_hermes::manifest::Mark;
use statekeep_sqlite::sys::fs;
use statekeep_sqlite::sys::paths::backups_dir;
use statekeep_sqlite::{Result, versioned};

use super::{Snapshot, find};
use crate::hermes::{compare, marks};
use crate::home::{Home, Layout, birth};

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
        if !self.has_rows() || self.is_of_a_former(home) {
            return Shortfall::Nothing;
        }
        let store = home.store();
        let lacking = self.lacking_in(&store).ok();
        match fs::exists(&self.note(home)) {
            Ok(true) => return Shortfall::of_remembered(lacking),
            Ok(false) => {}
            Err(_) => return Shortfall::Unknown,
        }
        let as_restore = |undo: &Self| {
            let change = undo.manifest.statekeep.as_ref()?.restored?;
            let before = self.lineage(&undo.store(), compare::lineage_of_copy).ok()?;
            Some(LaterRestore { before, change })
        };
        Shortfall::of(
            lacking,
            || self.lineage(&store, compare::lineage).ok(),
            all.iter().filter(|other| other.age_key() >= self.age_key()).filter_map(as_restore),
        )
    }

    /// How many of its messages `store` lacks. Of one in a repository, only the last are looked for.
    fn lacking_in(&self, store: &Path) -> Result<u64> {
        let Some((sequence, last)) = self.marks() else {
            return compare::behind(store, &self.store());
        };
        let (lacking, ids) = (marks::lacking(store, last)?, marks::lineage(store, sequence, last)?);
        let unused_ids = sequence.saturating_sub(ids.store_sequence).max(0).unsigned_abs();
        Ok(if lacking == 0 { 0 } else { lacking.max(unused_ids) })
    }

    /// How many of the messages in `store` it lacks.
    pub(crate) fn behind(&self, store: &Path) -> Result<u64> {
        match self.marks() {
            Some((sequence, _)) => marks::newer(store, sequence),
            None => compare::behind(&self.store(), store),
        }
    }

    fn lineage(
        &self,
        store: &Path,
        compare: fn(&Path, &Path) -> Result<Lineage>,
    ) -> Result<Lineage> {
        match self.marks() {
            Some((sequence, last)) => marks::lineage(store, sequence, last),
            None => compare(store, &self.store()),
        }
    }

    /// All that is known of its messages, if its store is not at hand.
    fn marks(&self) -> Option<(i64, &[Mark])> {
        let record = self.held.as_ref().and(self.manifest.statekeep.as_ref())?;
        Some((record.counts.sequence, &record.last_messages))
    }

    /// Whether it is of a profile that was deleted, and whose name `home` has since been given.
    pub(crate) fn is_of_a_former(&self, home: &Home) -> bool {
        birth::of(home.dir()).is_some_and(|time| self.age_key().0 < time)
    }

    /// Whether the store of `home` was seen to be rolled back past it.
    pub(crate) fn has_note(&self, home: &Home) -> Result<bool> {
        fs::exists(&self.note(home))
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
        notes(home).join(name)
    }
}

/// Looks quickly whether the store has gone back past the first of `newest_first` that has history,
/// and remembers it if so.
pub(crate) fn watch(home: &Home, newest_first: &[Snapshot]) -> Result<()> {
    let Some(last) = newest_first.iter().find(|one| one.has_rows()) else { return Ok(()) };
    if !last.lineage(&home.store(), compare::recent_lineage)?.is_rolled_back() {
        return Ok(());
    }
    match last.shortfall(home, &find::listing(home)?.snapshots) {
        Shortfall::Lost(lacking) => last.remember_rollback(home, lacking),
        Shortfall::Nothing | Shortfall::Unknown => Ok(()),
    }
}

/// Forgets each rollback that has been made good, so that deleting a chat does not revive it.
pub(crate) fn forget_mended(layout: &Layout, home: &Home) -> Result<()> {
    if !is_noted(home)? {
        return Ok(());
    }
    let all = find::everywhere(layout, home)?.snapshots;
    for snapshot in &all {
        if fs::exists(&snapshot.note(home))? && snapshot.shortfall(home, &all) == Shortfall::Nothing
        {
            snapshot.forget_rollback(home)?;
        }
    }
    Ok(())
}

/// Whether any rollback of the store of `home` is still to be made good.
pub(crate) fn is_noted(home: &Home) -> Result<bool> {
    Ok(!fs::list(&notes(home))?.is_empty())
}

fn notes(home: &Home) -> PathBuf {
    backups_dir(home.dir()).join("rollbacks")
}
