//! Repairing a store in a home, with the help of that home's snapshots.

use std::path::{Path, PathBuf};

use statekeep_core::health::Verdict;
use statekeep_core::health::repair::Repair;
use statekeep_hermes::files::STORE;
use statekeep_sqlite::repair::{Past, climb};
use statekeep_sqlite::salvage::{self, Donors};
use statekeep_sqlite::sys::fs;
use statekeep_sqlite::sys::paths::real_path;
use statekeep_sqlite::{Depth, Error, Progress, RebuiltIndex, RepairReport, Result, search};

use crate::health;
use crate::hermes::{Hermes, Salvaged};
use crate::home::{Home, Layout};
use crate::identity::renames;
use crate::locked::Locked;
use crate::snapshot::{self, Snapshot};

/// What a repair did.
pub type Repaired = RepairReport<Salvaged>;

/// Where a salvage gets the rows that the damage took.
#[derive(Clone, Copy)]
pub(crate) enum Filler<'a> {
    NewestGood,
    /// The store in a guard's own snapshot, and no other.
    Only(Option<&'a Path>),
}

pub(crate) fn repair(
    locked: Locked<'_>,
    machine: Repair,
    store: &Path,
    filler: Filler<'_>,
) -> Result<Repaired> {
    let past = Snapshots { layout: locked.layout, progress: locked.progress, store, filler };
    Ok(climb(machine, store, &past, locked.tools())?.map_salvage(Salvaged::from))
}

pub(crate) fn reindex(locked: Locked<'_>, store: &Path) -> Result<Vec<RebuiltIndex>> {
    recover(store, locked.progress)?;
    let health = health::check(store, Depth::Pages, locked.progress)?;
    match health.verdict {
        _ if health.allows_reindex() => {
            search::rebuild_store(store, None, &Hermes, locked.progress)
        }
        Verdict::Empty(_) if !health.is_trouble() => Ok(Vec::new()),
        _ => Err(health.refusal()),
    }
}

pub(crate) fn salvage(
    layout: &Layout,
    store: &Path,
    output: &Path,
    progress: &Progress,
) -> Result<Salvaged> {
    let donors = Snapshots { layout, progress, store, filler: Filler::NewestGood }.donors()?;
    salvage::with_donors(store, output, &Hermes, &donors, progress).map(Salvaged::from)
}

/// Lets SQLite roll back a hot journal, if there is one.
pub(crate) fn recover(store: &Path, progress: &Progress) -> Result<()> {
    statekeep_sqlite::repair::recover(store, &Hermes, progress)
}

/// The snapshots that lie beside a store.
struct Snapshots<'a> {
    layout: &'a Layout,
    progress: &'a Progress,
    store: &'a Path,
    filler: Filler<'a>,
}

impl Past for Snapshots<'_> {
    fn had_rows(&self) -> Result<bool> {
        snapshot::had_history(self.store)
    }

    fn donors(&self) -> Result<Donors> {
        let Self { layout, progress, store, filler } = *self;
        let listing = snapshot::of_home(fs::parent(store), None)?;
        if let Some(error) = listing.unreadable.into_iter().find(Error::is_obstacle) {
            return Err(error);
        }
        let snapshots = Vec::from_iter(listing.snapshots.into_iter().filter(Snapshot::looks_good));
        let rows = match filler {
            Filler::Only(own) => own.map(Path::to_owned),
            Filler::NewestGood if store.ends_with(STORE) => first_good(&snapshots, progress)?,
            // The snapshots in a home are of its state.db, and of no other file that lies there.
            Filler::NewestGood => None,
        };
        let mut schemas = Vec::from_iter(snapshots.iter().map(Snapshot::store));
        let mut kin =
            if store.ends_with(STORE) { Vec::new() } else { std::mem::take(&mut schemas) };
        kin.extend(layout.homes()?.iter().map(Home::store));
        kin.retain(|donor| real_path(donor) != real_path(store));
        Ok(Donors { schemas, kin, rows })
    }

    fn newest_copy(&self) -> Result<Option<PathBuf>> {
        let snapshots = snapshot::of_home(fs::parent(self.store), None)?.snapshots;
        let newest = snapshots.iter().find(|one| one.looks_good() && self.store.ends_with(STORE));
        Ok(newest.map(Snapshot::store))
    }

    fn update_old_rows(&self, staged: &Path) -> Result<()> {
        let home = self.layout.homes()?.into_iter().find(|home| home.store() == self.store);
        let Some(home) = home else { return Ok(()) };
        renames::since(self.layout, &home, None, self.progress)?.apply_to_store(staged)
    }
}

/// The store of the first snapshot that has history and proves good now.
fn first_good(snapshots: &[Snapshot], progress: &Progress) -> Result<Option<PathBuf>> {
    for snapshot in snapshots.iter().filter(|snapshot| snapshot.has_rows()) {
        if let Some(store) = snapshot.store_if_good(progress)? {
            return Ok(Some(store));
        }
    }
    Ok(None)
}
