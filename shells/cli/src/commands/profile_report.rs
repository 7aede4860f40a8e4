//! How a change to a profile is told.

use std::path::Path;

use statekeep::{Contents, Error, ErrorKind, ProfileChange, ProfileName, Reference, Root, quoted};

use crate::advice;
use crate::report::Report;
use crate::table::{Cell, Table};
use crate::terminal::Tone;
use crate::text::{age, count, grouped, size};

const COLLISIONS_SHOWN: usize = 10;
const MENTIONS_SHOWN: usize = 50;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Create,
    Rename,
    Delete,
    Migrate,
    Purge,
}

pub fn of(verb: Verb, change: &ProfileChange, root: &Root) -> Report {
    let mut report = Report::new(change);
    let is_whole = change.retry.is_none() && change.problems.is_empty();
    report.toned(if is_whole { Tone::Good } else { Tone::Warning }, headline(verb, change));
    report.table(&details(verb, change, root));
    for Reference { path, place, count: times, .. } in change.mentions.iter().take(MENTIONS_SHOWN) {
        let place = format!("{} {place}", path.display());
        report.warn(format!(
            "{}: {} to {} left; edit it if it matters",
            place.trim_end(),
            count(*times, "reference"),
            change.name
        ));
    }
    if let Some(more @ 1..) = change.mentions.len().checked_sub(MENTIONS_SHOWN) {
        report.warn(format!("{more} more places point at {}; --json lists them all", change.name));
    }
    for note in &change.notes {
        report.line(format!("Note: {note}"));
    }
    // The rows are all that these two are for; for the others they are a warning.
    let fails = change.retry.is_some() && matches!(verb, Verb::Migrate | Verb::Purge);
    for problem in change.problems.iter().skip(usize::from(fails)) {
        report.warn(format!("{problem}\n  {}", advice::words(&problem.advice())));
    }
    if let Some(retry) = change.retry.as_ref().map(advice::in_this_root) {
        let left = format!("some rows still carry the name {}", change.name);
        let unexplained = Error::new(ErrorKind::Busy, &left).with_hint(format!("run `{retry}`"));
        if fails {
            report.fail(change.problems.first().unwrap_or(&unexplained))
        } else {
            report.warn(format!("{left}; to finish, run:\n  {retry}"))
        };
    }
    report
}

fn headline(verb: Verb, change: &ProfileChange) -> String {
    let (name, new) = (&change.name, change.new_name.as_ref().unwrap_or(&change.name));
    let is_idle = change.references.is_empty() && !change.delegated && change.problems.is_empty();
    let (would, did, what) = match verb {
        Verb::Create => ("create", "Created", format!("{name} in {}", change.path.display())),
        Verb::Rename => ("rename", "Renamed", format!("{name} to {new}")),
        Verb::Delete => match change.contents.filter(|held| held.files > 0) {
            Some(held) => ("delete", "Deleted", format!("{name}: {}", contents(&held))),
            None => ("delete", "Deleted", name.to_string()),
        },
        _ if change.retry.is_some() => return format!("Some rows of {name} are left."),
        Verb::Migrate if is_idle => return format!("Nothing carries the name {name}."),
        Verb::Purge if is_idle => return format!("{name} has no routes."),
        Verb::Migrate => ("give", "Gave", format!("the rows of {name} to {new}")),
        Verb::Purge => ("drop", "Dropped", format!("the routes of {name}; its history stays")),
    };
    if change.dry_run { format!("Would {would} {what}.") } else { format!("{did} {what}.") }
}

fn details(verb: Verb, change: &ProfileChange, root: &Root) -> Table {
    let mut table = Table::default();
    let mut row = |what: &str, path: &Path, detail: String| {
        let path = path.strip_prefix(root.dir()).unwrap_or(path).display();
        table.row([Cell::new(""), Cell::new(what), Cell::new(path), Cell::new(detail)]);
    };
    let done = if matches!(verb, Verb::Delete | Verb::Purge) { "purge" } else { "rewrite" };
    for file in change.references.chunk_by(|a, b| a.path == b.path) {
        if change.dry_run {
            for place in file {
                let detail = format!("{} {}", grouped(place.count), place.place);
                row(done, &place.path, detail.trim_end().into());
            }
        } else {
            let total = file.iter().map(|place| place.count).sum();
            row(done, &file[0].path, count(total, "reference"));
        }
    }
    if change.delegated {
        row(done, Path::new("the live gateway"), "its own routes".into());
    }
    for collision in change.collisions.iter().take(COLLISIONS_SHOWN) {
        row(
            "collision",
            &collision.path,
            format!("{} {}", collision.place, collision.key).trim().into(),
        );
    }
    if let Some(more @ 1..) = change.collisions.len().checked_sub(COLLISIONS_SHOWN) {
        row("collision", Path::new("..."), format!("{more} more; --json lists them all"));
    }
    for (what, paths) in
        [("receipt", &change.receipts), ("alias", &change.aliases), ("service", &change.services)]
    {
        paths.iter().for_each(|path| row(what, path, String::new()));
    }
    if let Some(pid) = change.stopped_gateway {
        row("stop", Path::new("its gateway"), format!("pid {pid}"));
    }
    table
}

/// What a person is shown before they confirm a delete.
pub fn loss(plan: &ProfileChange) -> String {
    let held = contents(&plan.contents.unwrap_or_default());
    let mut lines = vec![format!("This destroys {} for good: {held}.", plan.path.display())];
    let removed = plan.aliases.iter().chain(&plan.services);
    lines.extend(removed.map(|path| format!("It removes {}.", path.display())));
    lines.extend(plan.stopped_gateway.map(|pid| format!("It stops the gateway, pid {pid}.")));
    lines.push("Snapshots inside the folder go with it. Sessions in the root's store stay.".into());
    lines.join("\n")
}

/// Whether a profile could be had back after a delete.
pub fn copies_elsewhere(root: &Root, name: &ProfileName) -> String {
    let Ok(listing) = root.home(name).and_then(|home| root.snapshots(&home)) else {
        return "Whether a copy of it is kept elsewhere is not known.".into();
    };
    let mut good = listing.snapshots.iter().filter(|one| !one.is_damaged());
    match (good.find_map(|one| Some((one, one.destination.as_ref()?))), listing.unreachable.first())
    {
        (Some((copy, source)), _) => {
            let behind = copy
                .behind
                .filter(|it| *it > 0)
                .map(|it| format!(", which lacks its last {}", count(it, "message")));
            let restore =
                advice::in_this_root(format!("statekeep restore {} -p {name}", quoted(source)));
            format!(
                "`{restore}` brings back a copy taken {}{}.",
                age(copy.created),
                behind.unwrap_or_default()
            )
        }
        (None, Some(error)) => format!(
            "No copy of it was found elsewhere, but one place could not be looked at: {error}."
        ),
        (None, None) => "No copy of it is kept elsewhere.".into(),
    }
}

pub fn contents(held: &Contents) -> String {
    let history = match held.sessions.zip(held.messages) {
        Some((sessions, messages)) => {
            format!("{}, {}", count(sessions, "session"), count(messages, "message"))
        }
        None => "a store that cannot be read".into(),
    };
    format!("{history}, {} ({})", count(held.files, "file"), size(held.bytes))
}
