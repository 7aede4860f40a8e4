//! The rungs that work on a copy.

use std::path::{Path, PathBuf};

use statekeep_format::Header;

use super::{Filler, Rung};
use crate::error::At;
use crate::health::{self, Depth, Sharing};
use crate::restore::renames;
use crate::salvage::{self, Donors};
use crate::snapshot::{self, contents::STORE};
use crate::sqlite::{self, copy};
use crate::sys::fs;
use crate::{Error, Progress, Result, Root, Salvaged, Snapshot, Verdict, search};

/// Writes to `staged` what `rung` makes of `store`, as one file. Returns the report of a salvage.
pub(super) fn stage(
    root: &Root,
    rung: Rung,
    store: &Path,
    filler: Filler<'_>,
    staged: &Path,
) -> Result<Option<Salvaged>> {
    let salvaged = write(root, rung, store, filler, staged)?;
    if header_of(store)?.is_none() && header_of(staged)?.is_some() && had_rollback_journal(store)? {
        sqlite::set_journal_mode(&sqlite::open_private(staged)?, "DELETE").at(staged)?;
    }
    Ok(salvaged)
}

/// Only the header says which journal a store uses. A sidecar can tell too, or else a snapshot.
fn had_rollback_journal(store: &Path) -> Result<bool> {
    if sqlite::has_log(store)? {
        return fs::exists(&sqlite::sidecar(store, "-journal"));
    }
    let snapshots = snapshot::of_home(fs::parent(store), None)?.snapshots;
    let Some(newest) = snapshots.iter().find(|one| one.looks_good() && store.ends_with(STORE))
    else {
        return Ok(false);
    };
    Ok(header_of(&newest.store())?.is_some_and(|header| !header.wal))
}

fn header_of(store: &Path) -> Result<Option<Header>> {
    if fs::size(store)? == 0 {
        return Ok(None);
    }
    Ok(Header::parse(&sqlite::Image::open(store)?.opening()?))
}

fn write(
    root: &Root,
    rung: Rung,
    store: &Path,
    filler: Filler<'_>,
    staged: &Path,
) -> Result<Option<Salvaged>> {
    let progress = root.progress();
    if rung == Rung::Salvage {
        let salvaged = salvage::salvage(store, staged, &donors(root, store, filler)?, progress)?;
        let home = root.homes()?.into_iter().find(|home| home.store() == store);
        if let Some(home) = home.filter(|_| salvaged.rows_from_snapshot() > 0) {
            renames::since(root, &home, None)?.apply_to_store(staged)?;
        }
        return Ok(Some(salvaged));
    }
    fs::require_space(fs::parent(staged), copy::footprint(store)?)?;
    copy::consistent(store, staged, progress)?;
    if rung == Rung::Mend {
        salvage::mend(staged)?;
    }
    let health = health::examine(staged, Sharing::Still, Depth::Deep, progress)?;
    if let Verdict::Busy(_) = health.verdict {
        return Err(health.refusal());
    }
    let mut db = sqlite::open_private(staged)?;
    progress.watch(&mut db)?;
    if rung == Rung::RebuildIndexes {
        db.execute_batch("REINDEX")?;
    }
    search::rebuild_private(&mut db, staged, Some(&health.stale_search), progress)?;
    db.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(None)).at(staged)
}

/// The sound stores that can make up for what `store` has lost.
pub(super) fn donors(root: &Root, store: &Path, filler: Filler<'_>) -> Result<Donors> {
    let listing = snapshot::of_home(fs::parent(store), None)?;
    if let Some(error) = listing.unreadable.into_iter().find(Error::is_obstacle) {
        return Err(error);
    }
    let snapshots = Vec::from_iter(listing.snapshots.into_iter().filter(Snapshot::looks_good));
    let rows = match filler {
        Filler::Only(own) => own.map(Path::to_owned),
        Filler::NewestGood if store.ends_with(STORE) => first_good(&snapshots, root.progress())?,
        // The snapshots in a home are of its state.db, and of no other file that lies there.
        Filler::NewestGood => None,
    };
    let siblings = root.homes()?.into_iter().map(|home| home.store());
    let mut schemas: Vec<_> = snapshots.iter().map(Snapshot::store).chain(siblings).collect();
    schemas.retain(|donor| sqlite::real_path(donor) != sqlite::real_path(store));
    Ok(Donors { schemas, rows })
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
