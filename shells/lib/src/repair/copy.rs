//! The rungs that work on a copy.

use std::path::Path;

use super::{Filler, Rung};
use crate::error::At;
use crate::health::{self, Depth, Sharing};
use crate::restore::renames;
use crate::salvage::{self, Donors};
use crate::snapshot::{self, contents::STORE};
use crate::sqlite::{self, copy};
use crate::sys::fs;
use crate::{Result, Root, Salvaged, search};

/// Writes to `staged` what `rung` makes of `store`, as one file. Returns the report of a salvage.
pub(super) fn stage(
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
        if let Some(home) =
            home.filter(|_| salvaged.tables.iter().any(|table| table.from_snapshot > 0))
        {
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
    let home = fs::parent(store);
    let rows = match filler {
        Filler::Only(own) => own.map(Path::to_owned),
        Filler::NewestGood if store.ends_with(STORE) => {
            snapshot::newest_good(home, root.progress())?.map(|one| one.store())
        }
        // The snapshots in a home are of its state.db, and of no other file that lies there.
        Filler::NewestGood => None,
    };
    let snapshots =
        snapshot::of_home(home, None)?.snapshots.into_iter().filter(|one| one.looks_good());
    let siblings = root.homes()?.into_iter().map(|home| home.store());
    let mut schemas: Vec<_> = snapshots.map(|one| one.store()).chain(siblings).collect();
    schemas.retain(|donor| donor.is_file() && sqlite::real_path(donor) != sqlite::real_path(store));
    Ok(Donors { schemas, rows })
}
