//! `snapshot list` and `snapshot verify`.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::json;
use statekeep::{
    Change, Error, ErrorKind, Gone, Listing, Result, Root, Scope, Snapshot, Verdict, Verification,
};

use crate::context::Context;
use crate::report::{Report, Status};
use crate::table::{Cell, Table};
use crate::terminal::Tone;
use crate::text;

const NONE: &str = "There are no snapshots. `statekeep backup` takes one.";

/// Every snapshot in `place`, or else of the homes, and a report of those that cannot be listed.
pub fn all(root: &Root, place: Option<&Path>, context: &Context) -> Result<(Listing, Report)> {
    let (mut all, mut report) = (Listing::default(), Report::default());
    let listings = match place {
        Some(place) => vec![Ok(root.snapshots_in(place)?)],
        None => context.homes(root)?.iter().map(|home| root.snapshots(home)).collect(),
    };
    for listing in listings {
        match listing {
            Ok(listing) => {
                all.snapshots.extend(listing.snapshots);
                all.unreadable.extend(listing.unreadable);
                all.unreachable.extend(listing.unreachable);
            }
            Err(error) => _ = report.fail(&error),
        }
    }
    all.snapshots
        .retain(|one| context.global.profile.as_ref().is_none_or(|name| one.profile == *name));
    // Each profile meets the same destinations.
    let mut told = BTreeSet::new();
    for (name, errors) in
        [("unreadable", &mut all.unreadable), ("unreachable", &mut all.unreachable)]
    {
        errors.retain(|error| told.insert(error.to_string()));
        report.field(name, Vec::from_iter(errors.iter().map(Error::to_string)));
    }
    all.unreadable.iter().for_each(|problem| _ = report.warn(problem));
    all.unreachable.iter().for_each(|problem| _ = report.fail(problem));
    Ok((all, report))
}

pub fn list(all: &Listing, mut report: Report) -> Report {
    report.field("snapshots", &all.snapshots);
    if !all.snapshots.is_empty() {
        report.table(&table(&all.snapshots));
    } else if all.unreachable.is_empty() {
        report.line(NONE);
    }
    report
}

pub fn verify(root: &Root, all: Listing, mut report: Report) -> Result<Report> {
    #[derive(serde::Serialize)]
    struct Verified {
        #[serde(flatten)]
        snapshot: Snapshot,
        #[serde(flatten)]
        verification: Verification,
    }
    let (mut verified, mut is_ok) = (Vec::new(), all.unreachable.is_empty());
    for snapshot in all.snapshots {
        let verification = root.verify(&snapshot)?;
        let name = format!("{} of {}", snapshot.id, snapshot.profile);
        if !verification.ok {
            let line = format!("{name} would not restore: {}.", verification.problems.join("; "));
            report.status(Status::Damaged).toned(Tone::Bad, line);
        } else if snapshot.damaged.is_empty() {
            let store = store_in(&snapshot, verification.store.verdict);
            report.toned(Tone::Good, format!("{name} would restore; its store is {store}."));
        } else {
            let line = format!(
                "{name} would restore, but for what was damaged when it was taken: {}.",
                snapshot.damaged.join(", ")
            );
            report.status(Status::Damaged).toned(Tone::Bad, line);
        }
        if !snapshot.unread.is_empty() {
            let files = text::some_of(&Vec::from_iter(snapshot.unread.keys().cloned()));
            report.warn(format!("{name} lacks what could not be read when it was taken: {files}"));
        }
        is_ok &= verification.ok && snapshot.damaged.is_empty();
        verified.push(Verified { snapshot, verification });
    }
    // A folder with no manifest never was a snapshot.
    for error in all.unreadable.iter().filter(|it| it.kind() != ErrorKind::NotFound) {
        is_ok = false;
        match error.kind() {
            ErrorKind::Invalid => {
                report.status(Status::Damaged).toned(Tone::Bad, "A snapshot's manifest is damaged.")
            }
            _ => report.fail(error),
        };
    }
    if verified.is_empty() && is_ok {
        report.line(NONE);
    }
    report.extend(&json!({ "ok": is_ok })).field("snapshots", verified);
    Ok(report)
}

fn store_in(snapshot: &Snapshot, verdict: Verdict) -> String {
    match verdict {
        Verdict::Empty(_) if snapshot.scope == Scope::Part => "not in it".into(),
        _ => verdict.to_string(),
    }
}

pub fn table(snapshots: &[Snapshot]) -> Table {
    let mut table = Table::new(&["PROFILE", "ID", "TAKEN", "SIZE", "MESSAGES", "STORE"]);
    let hosts =
        BTreeSet::from_iter(snapshots.iter().filter_map(|one| Some(&one.source.as_ref()?.host)));
    let places = BTreeSet::from_iter(snapshots.iter().map(|one| &one.destination));
    for snapshot in snapshots {
        let store = match snapshot.verdict {
            Some(verdict) => store_in(snapshot, verdict),
            None => "unchecked, taken by Hermes".into(),
        };
        let behind = snapshot.behind.filter(|behind| *behind > 0);
        let behind = behind.map(|behind| format!("{} behind", text::count(behind, "message")));
        let mut notes = vec![store];
        notes.extend(snapshot.pinned.then(|| "pinned".into()));
        notes.extend(snapshot.damaged.iter().map(|file| format!("{file} damaged")).chain(behind));
        notes.extend(
            snapshot
                .source
                .iter()
                .filter(|_| hosts.len() > 1)
                .map(|it| format!("from {}", it.host)),
        );
        notes.extend(
            snapshot
                .destination
                .iter()
                .filter(|_| places.len() > 1)
                .map(|it| format!("in {}", it.display())),
        );
        let lacks = Vec::from_iter(snapshot.home_lacks.iter().flatten().map(lacked));
        notes.extend(
            (!lacks.is_empty())
                .then(|| format!("has what the home lacks: {}", text::some_of(&lacks))),
        );
        table.row([
            Cell::new(&snapshot.profile),
            Cell::new(&snapshot.id),
            Cell::new(text::age(snapshot.created)),
            Cell::new(text::size(snapshot.size)),
            Cell::new(snapshot.counts.map_or("?".into(), |counts| text::grouped(counts.messages))),
            Cell::toned(
                if snapshot.is_damaged() { Tone::Bad } else { Tone::Plain },
                notes.join(", "),
            ),
        ]);
    }
    table
}

fn lacked(gone: &Gone) -> String {
    match gone.change {
        Change::Thinned if gone.conversations > 0 => text::count(gone.count, "message"),
        Change::Thinned => {
            format!("{} of the {} in {}", text::grouped(gone.count), gone.what, gone.file)
        }
        _ => gone.file.clone(),
    }
}
