//! What a salvage kept and what is gone, for a person.

use statekeep::{IdRange, Salvaged};

use crate::report::Report;
use crate::table::{Cell, Table};
use crate::terminal::Tone;
use crate::text::{count, grouped};

/// What is said of a search index that only Hermes's own SQLite can get right.
pub const HANDED_OVER: &str = "restart Hermes, which then rebuilds with its own SQLite";

const MOST_LISTED: usize = 12;

pub fn describe(report: &mut Report, salvaged: &Salvaged) {
    if salvaged.holds_nothing {
        report.toned(Tone::Bad, "The file holds nothing to salvage. `statekeep snapshot list` shows what can be restored.");
        return;
    }
    let mut table = Table::new(&[
        "TABLE",
        "KEPT",
        "FROM LOOSE PAGES",
        "FROM SNAPSHOT",
        "PARTIAL",
        "GONE",
        "IN IDS",
    ]);
    for one in salvaged.tables.iter().filter(|one| one.kept() > 0 || !one.lossless()) {
        let gone = format!(
            "{}{}",
            grouped(one.lost + one.set_aside),
            if one.lost_is_exact { "" } else { " or more" }
        );
        let numbers =
            [one.kept(), one.from_orphans, one.from_snapshot + one.completed, one.partial]
                .map(|number| Cell::new(grouped(number)));
        let gone = Cell::toned(if one.lossless() { Tone::Plain } else { Tone::Bad }, gone);
        let ids = Cell::new(listed(one.lost_ids.iter().map(range)));
        table.row([Cell::new(&one.name)].into_iter().chain(numbers).chain([gone, ids]));
    }
    report.table(&table);
    if !salvaged.affected_sessions.is_empty() {
        let sessions = salvaged.affected_sessions.iter().map(|session| {
            format!(
                "{} ({} gone, {} partial)",
                session.session, session.lost_messages, session.partial_messages
            )
        });
        report.line(format!("Sessions that lost messages: {}", listed(sessions)));
    }
    if !salvaged.placeholder_sessions.is_empty() {
        report.line(format!(
            "Lost sessions, now placeholders: {}",
            listed(salvaged.placeholder_sessions.iter().cloned())
        ));
    }
    let doubts = [
        (salvaged.unplaced_rows > 0).then(|| {
            let place = match salvaged.lost_and_found.as_slice() {
                [] => "raw in statekeep_set_aside".into(),
                tables => format!("in {}", tables.join(", ")),
            };
            format!("{} fit no table, and are kept {place}", count(salvaged.unplaced_rows, "row"))
        }),
        (salvaged.unconfirmed_rows > 0).then(|| {
            format!(
                "{} that were kept may have been deleted earlier",
                count(salvaged.unconfirmed_rows, "row")
            )
        }),
        salvaged
            .tables_may_be_missing
            .then(|| "part of the schema is lost, so whole tables, indexes, views or triggers may be missing".into()),
        salvaged.wal_left_out.then(|| {
            "commits in the WAL were left out: it is damaged, or belongs to another file".into()
        }),
        named("could not be made again", &salvaged.skipped_objects),
        named("not right until their own program has rebuilt them", &salvaged.unsound_objects),
        named("rebuilt, and now cover every row of their tables", &salvaged.rebuilt_indexes),
        named(HANDED_OVER, &salvaged.handed_over),
        salvaged
            .snapshot_error
            .as_ref()
            .map(|error| format!("the snapshot could not fill the holes: {error}")),
    ];
    for table in salvaged.tables.iter().filter(|table| table.set_aside > 0) {
        let rows = count(table.set_aside, "row");
        report.warn(format!("{}: {rows} broke its rules; see statekeep_set_aside", table.name));
    }
    for table in salvaged.tables.iter().filter(|table| table.suspect > 0) {
        let rows = count(table.suspect, "row");
        report.warn(format!(
            "{}: a page of zeros ends {rows}, and may have replaced data",
            table.name
        ));
    }
    for doubt in doubts.into_iter().flatten() {
        report.warn(doubt);
    }
    if salvaged.lossless() {
        report.toned(Tone::Good, "No row is gone.");
    }
}

/// A warning of the settings that a lost header took.
pub fn lost_settings(report: &mut Report, settings: &[&str]) {
    if !settings.is_empty() {
        report.warn(format!(
            "the header was lost, and with it {}; the defaults are used, so set these pragmas \
             again before the file's program opens it",
            settings.join(", ")
        ));
    }
}

fn named(what: &str, objects: &[String]) -> Option<String> {
    (!objects.is_empty()).then(|| format!("{what}: {}", objects.join(", ")))
}

fn range(range: &IdRange) -> String {
    match range.last {
        Some(last) if range.first == i64::MIN => format!("up to {last}"),
        None if range.first == i64::MIN => "any".into(),
        Some(last) if last == range.first => last.to_string(),
        Some(last) => format!("{}-{last}", range.first),
        None => format!("{} on", range.first),
    }
}

fn listed(items: impl ExactSizeIterator<Item = String>) -> String {
    let more = items
        .len()
        .checked_sub(MOST_LISTED + 1)
        .map(|more| format!("and {} more (see --json)", more + 1));
    items.take(MOST_LISTED).chain(more).collect::<Vec<_>>().join(", ")
}
