//! The rungs that work on a copy.

use std::path::Path;

use statekeep_core::health::Verdict;
use statekeep_core::health::repair::Rung;
use statekeep_format::Header;

use super::RepairReport;
use crate::check::{self, Depth, Sharing};
use crate::db::{self, copy};
use crate::dialect::prepared;
use crate::error::{At, Result};
use crate::repair::Past;
use crate::replace::Tools;
use crate::sys::{fs, paths};
use crate::{salvage, search};

/// Writes to `staged` what `rung` makes of `store`, as one file, and says in `report` what that lacks.
pub(super) fn stage(
    rung: Rung,
    store: &Path,
    staged: &Path,
    past: &dyn Past,
    tools: Tools<'_>,
    report: &mut RepairReport,
) -> Result<()> {
    (report.salvage, report.lost_settings) = (None, Vec::new());
    if rung == Rung::Salvage {
        let salvaged =
            salvage::with_donors(store, staged, tools.dialect, &past.donors()?, tools.progress)?;
        if salvaged.tables.iter().any(|table| table.from_snapshot + table.completed > 0) {
            past.update_old_rows(staged)?;
        }
        report.lost_settings = salvaged.lost_settings.clone();
        report.salvage = Some(salvaged);
    } else {
        report.lost_settings = mend_copy(rung, store, staged, tools)?;
    }
    if header_of(store)?.is_none() && header_of(staged)?.is_some_and(|header| header.wal) {
        let is_unknown = !report.lost_settings.is_empty();
        if had_rollback_journal(store, past)?.unwrap_or(is_unknown) {
            db::set_journal_mode(&db::open_private(staged)?, "DELETE").at(staged)?;
        }
    }
    Ok(())
}

/// Only the header says which journal a store uses. A sidecar can tell too, or else a snapshot.
fn had_rollback_journal(store: &Path, past: &dyn Past) -> Result<Option<bool>> {
    if db::has_log(store)? {
        return fs::exists(&paths::sidecar(store, "-journal")).map(Some);
    }
    let Some(newest) = past.newest_copy()? else { return Ok(None) };
    Ok(header_of(&newest)?.map(|header| !header.wal))
}

fn header_of(store: &Path) -> Result<Option<Header>> {
    if fs::size(store)? == 0 {
        return Ok(None);
    }
    Ok(Header::parse(&db::Image::open(store)?.opening()?))
}

/// Returns the settings that went with the header.
fn mend_copy(
    rung: Rung,
    store: &Path,
    staged: &Path,
    tools: Tools<'_>,
) -> Result<Vec<&'static str>> {
    let Tools { dialect, progress, .. } = tools;
    fs::require_space(fs::parent(staged), copy::footprint(store)?)?;
    copy::consistent(store, staged, progress)?;
    let lost = if rung == Rung::Mend { salvage::mend(staged, dialect)? } else { Vec::new() };
    let health = check::examine(staged, dialect, Sharing::Still, Depth::Deep, progress)?;
    if let Verdict::Busy(_) = health.verdict {
        return Err(health.refusal());
    }
    let mut db = prepared(db::open_private(staged)?, dialect)?;
    progress.watch(&mut db)?;
    if rung == Rung::RebuildIndexes {
        db.execute_batch("REINDEX")?;
    }
    let hint = search::nul::likely(&db, dialect, header_of(store)?.is_some_and(|it| it.wal));
    search::rebuild_private(&mut db, staged, Some(&health.stale_search), dialect, hint, progress)?;
    db.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(lost)).at(staged)
}
