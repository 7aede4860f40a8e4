//! `db size` and `db compact`.

use std::path::Path;

use statekeep::{Action, PartKind, Remedy, Result, Root, quoted};

use crate::advice;
use crate::args::Change;
use crate::report::Report;
use crate::table::{Cell, Table};
use crate::text::{grouped, size};

const MOST_PARTS: usize = 8;

pub fn compact_command(store: &Path) -> String {
    advice::command(&Remedy::from(Action::Compact).aimed_at(None, Some(store)))
}

pub fn sizes(root: &Root, store: &Path) -> Result<Report> {
    let sizes = root.sizes(store)?;
    let (mut report, space) = (Report::new(&sizes), &sizes.space);
    report
        .essential()
        .line(format!("{}: {}", store.display(), size(space.file + space.wal)))
        .line("");
    let mut table = Table::default();
    let mut row =
        |bytes, what: String| _ = table.row([format!("{:>9}", size(bytes)), what].map(Cell::new));
    let (largest, rest) = space.parts.split_at(space.parts.len().min(MOST_PARTS));
    for part in largest {
        let kind = match part.kind {
            PartKind::Index => "index",
            PartKind::SearchIndex => "search index",
            _ => "table",
        };
        row(part.size, format!("{kind} {}", part.name));
    }
    if !rest.is_empty() {
        row(
            rest.iter().map(|it| it.size).sum(),
            format!("in {} smaller tables and indexes", rest.len()),
        );
    }
    row(space.free, "free pages".into());
    row(space.wal, "WAL".into());
    row(sizes.snapshots, "snapshots in its home, besides".into());
    row(sizes.set_aside, "set-aside files, besides".into());
    report.table(&table);
    if !sizes.conversations.is_empty() {
        let mut table = Table::new(&["LARGEST CONVERSATIONS", "SIZE", "MESSAGES", "TITLE"]);
        for one in &sizes.conversations {
            table.row(
                [
                    one.id.clone(),
                    size(one.size),
                    grouped(one.messages),
                    one.title.clone().unwrap_or_default(),
                ]
                .map(Cell::new),
            );
        }
        report.line("").table(&table);
    }
    if space.dead > space.file / 10 {
        report.line("").line(format!(
            "`{}` gives back at least {}.",
            compact_command(store),
            size(space.dead)
        ));
    }
    Ok(report)
}

pub fn compact(root: &Root, store: &Path, change: Change) -> Result<Report> {
    if change.dry_run {
        let sizes = root.sizes(store)?;
        let (mut report, space) = (Report::new(&sizes), &sizes.space);
        report.field("dry_run", true).line(format!(
            "Would give back at least {} of {}.",
            size(space.dead),
            size(space.file + space.wal)
        ));
        return Ok(report);
    }
    let compacted = root.compact(store)?;
    let (mut report, before, after) =
        (Report::new(&compacted), size(compacted.before), size(compacted.after));
    let Some(folder) = compacted.set_aside.as_deref().and_then(Path::parent) else {
        report
            .line(format!("{} has no dead space to speak of, and takes {after}.", store.display()));
        return Ok(report);
    };
    let remove = if root.homes()?.iter().any(|home| home.store() == compacted.path) {
        advice::in_this_root(format!("statekeep snapshot remove {}", quoted(folder)))
    } else {
        format!("remove {}", quoted(folder))
    };
    report.line(format!("Compacted {} from {before} to {after}, with every row.", store.display()));
    report
        .line("The old file is kept, and takes its space until it is removed.")
        .line(format!("  next: {remove}"));
    Ok(report)
}
