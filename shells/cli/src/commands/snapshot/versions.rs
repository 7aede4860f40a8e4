//! `snapshot log`, and `snapshot diff` of one file.

use std::path::Path;

use serde_json::json;
use statekeep::{Action, Error, ErrorKind, Home, Remedy, Result, Root, Snapshot};

use crate::advice;
use crate::report::Report;
use crate::table::{Cell, Table};
use crate::terminal::Tone;
use crate::text;

pub fn log(root: &Root, home: &Home, file: &Path, place: Option<&Path>) -> Result<Report> {
    let mut listing =
        place.map_or_else(|| root.snapshots(home), |place| root.snapshots_in(place))?;
    let mut report = Report::default();
    listing.unreadable.iter().for_each(|problem| _ = report.warn(problem));
    let unreachable = std::mem::take(&mut listing.unreachable);
    unreachable.iter().for_each(|problem| _ = report.fail(problem));
    let versions = root.versions(home, file, listing)?;
    if versions.is_empty() && unreachable.is_empty() {
        let message = format!("no snapshot of {} has a file {}", home.name(), file.display());
        return Err(Error::new(ErrorKind::NotFound, message)
            .with_hint("name it from the home, as in memories/MEMORY.md"));
    }
    let mut table = Table::new(&["SNAPSHOT", "FIRST SEEN (UTC)", "LAST SEEN (UTC)", "SIZE", ""]);
    for version in &versions {
        table.row([
            Cell::new(&version.snapshot.id),
            Cell::new(text::date(version.since as f64)),
            Cell::new(text::date(version.snapshot.created as f64)),
            Cell::new(version.size.map_or("absent".into(), text::size)),
            Cell::new(if version.is_current { "as it is now" } else { "" }),
        ]);
    }
    report.essential().field("path", file).field("versions", &versions).table(&table);
    if let Some(last) = versions.iter().find(|one| one.size.is_some() && !one.is_current) {
        let action =
            Action::RestoreOnly(vec![file.display().to_string()], last.snapshot.reference());
        let command = advice::command(&Remedy::from(action).aimed_at(Some(home.name()), None));
        report.line(format!("To have the last other version back: {command}"));
    }
    Ok(report)
}

pub fn changes(root: &Root, home: &Home, snapshot: &Snapshot, file: &Path) -> Result<Report> {
    let lines = root.changes(home, snapshot, file)?;
    let mut report =
        Report::new(&json!({ "id": snapshot.id, "profile": home.name(), "lines": lines }));
    report.field("path", file).essential();
    if lines.is_empty() {
        report.line(format!("{} has the same text as in {}.", file.display(), snapshot.id));
    } else {
        report.toned(
            Tone::Heading,
            format!("--- {0} in {1}\n+++ {0} now", file.display(), snapshot.id),
        );
    }
    for line in &lines {
        let tone = match line.chars().next() {
            Some('+') => Tone::Good,
            Some('-') => Tone::Bad,
            _ => Tone::Plain,
        };
        report.toned(tone, line);
    }
    Ok(report)
}
