//! The rungs that work on a copy.

use std::path::Path;

use statekeep_core::health::Verdict;
use statekeep_core::health::repair::Rung;
use statekeep_format::Header;

use crate::check::{self, Depth, Sharing};
use crate::db::{self, copy};
use crate::error::{At, Result};
use crate::repair::Past;
use crate::replace::Tools;
use crate::salvage::{self, SalvageReport};
use crate::search;
use crate::sys::{fs, paths};

/// Writes to `staged` what `rung` makes of `store`, as one file. Returns the report of a salvage.
pub(super) fn stage(
    rung: Rung,
    store: &Path,
    staged: &Path,
    past: &dyn Past,
    tools: Tools<'_>,
) -> Result<Option<SalvageReport>> {
    let salvaged = write(rung, store, staged, past, tools)?;
    if header_of(store)?.is_none()
        && header_of(staged)?.is_some()
        && had_rollback_journal(store, past)?
    {
        db::set_journal_mode(&db::open_private(staged)?, "DELETE").at(staged)?;
    }
    Ok(salvaged)
}

/// Only the header says which journal a store uses. A sidecar can tell too, or else a snapshot.
fn had_rollback_journal(store: &Path, past: &dyn Past) -> Result<bool> {
    if db::has_log(store)? {
        return fs::exists(&paths::sidecar(store, "-journal"));
    }
    let Some(newest) = past.newest_copy()? else { return Ok(false) };
    Ok(header_of(&newest)?.is_some_and(|header| !header.wal))
}

fn header_of(store: &Path) -> Result<Option<Header>> {
    if fs::size(store)? == 0 {
        return Ok(None);
    }
    Ok(Header::parse(&db::Image::open(store)?.opening()?))
}

fn write(
    rung: Rung,
    store: &Path,
    staged: &Path,
    past: &dyn Past,
    tools: Tools<'_>,
) -> Result<Option<SalvageReport>> {
    let Tools { dialect, progress, .. } = tools;
    if rung == Rung::Salvage {
        let salvaged = salvage::with_donors(store, staged, dialect, &past.donors()?, progress)?;
        if salvaged.tables.iter().any(|table| table.from_snapshot + table.completed > 0) {
            past.update_old_rows(staged)?;
        }
        return Ok(Some(salvaged));
    }
    fs::require_space(fs::parent(staged), copy::footprint(store)?)?;
    copy::consistent(store, staged, progress)?;
    if rung == Rung::Mend {
        salvage::mend(staged, dialect)?;
    }
    let health = check::examine(staged, dialect, Sharing::Still, Depth::Deep, progress)?;
    if let Verdict::Busy(_) = health.verdict {
        return Err(health.refusal());
    }
    let mut db = db::open_private(staged)?;
    progress.watch(&mut db)?;
    if rung == Rung::RebuildIndexes {
        db.execute_batch("REINDEX")?;
    }
    search::rebuild_private(&mut db, staged, Some(&health.stale_search), dialect, progress)?;
    db.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(None)).at(staged)
}
