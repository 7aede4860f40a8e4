//! `snapshot pin`, `unpin` and `remove`.

use std::path::PathBuf;

use serde_json::json;
use statekeep::{Result, Root, Snapshot};

use super::prune::why;
use crate::args::Change;
use crate::context::Context;
use crate::report::Report;
use crate::text;

pub fn pin(root: &Root, snapshot: &Snapshot, change: Change) -> Result<Report> {
    let mut report = about(snapshot, change);
    let name = format!("{} of {}", snapshot.id, snapshot.profile);
    if change.dry_run {
        report.field("pinned", snapshot.pinned).line(format!("Would pin {name}."));
        return Ok(report);
    }
    root.pin_snapshot(snapshot)?;
    report.field("pinned", true).line(format!("Pinned {name}: no rule will remove it."));
    Ok(report)
}

pub fn unpin(root: &Root, snapshot: &Snapshot, change: Change) -> Result<Report> {
    let mut report = about(snapshot, change);
    let name = format!("{} of {}", snapshot.id, snapshot.profile);
    if change.dry_run {
        report.field("pinned", snapshot.pinned).line(format!("Would unpin {name}."));
        return Ok(report);
    }
    root.unpin_snapshot(snapshot)?;
    report.field("pinned", false).line(format!("Unpinned {name}: the usual rules apply to it."));
    Ok(report)
}

fn about(snapshot: &Snapshot, change: Change) -> Report {
    let Snapshot { id, profile, .. } = snapshot;
    Report::new(&json!({ "id": id, "profile": profile, "dry_run": change.dry_run }))
}

pub fn remove(root: &Root, id: PathBuf, change: Change, context: &Context) -> Result<Report> {
    let removal = root.plan_removal(id, &context.home(root)?, context.global.profile.is_none())?;
    let folder = &removal.folder;
    let (age, size) = (text::age(folder.created), text::size(folder.size));
    let what = format!("{} of {} (made {age}, {size})", folder.id, folder.profile);
    let last_copy = removal.last_copy.as_ref();
    let warning = last_copy.map(|reason| format!("\nNo rule would remove it: {}.", why(reason)));
    let warning = warning.unwrap_or_default();

    let mut report = Report::new(&removal);
    report.field("dry_run", change.dry_run).field("removed", !change.dry_run);
    if change.dry_run {
        report.line(format!("Would remove {what}.{warning}"));
        return Ok(report);
    }
    context.confirm(change, &format!("This removes {what} for good.{warning}"), "yes")?;
    root.remove_snapshot(&removal)?;
    report.line(format!("Removed {what} for good."));
    if let Some(reason) = last_copy {
        report.warn(format!("it was a last copy: {}", why(reason)));
    }
    Ok(report)
}
