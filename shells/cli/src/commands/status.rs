//! `statekeep status`.

use std::time::Duration;

use clap::Args;
use statekeep::{Action, ProfileStatus, Remedy, Result, SavedCopy};

use super::{db, protect};
use crate::advice::in_this_root;
use crate::context::Context;
use crate::report::{Report, Status};
use crate::table::{Cell, Table};
use crate::terminal::Tone;
use crate::{text, times};

#[derive(Debug, Args)]
#[command(
    after_help = "It exits 0 if every profile is sound and has a good snapshot that is current or young enough, \
                        3 on damage or loss, and otherwise 1.\n\nExample: statekeep status --max-age 2h"
)]
pub struct Command {
    /// How old the last good snapshot of a profile that has changed since may be
    #[arg(long, value_name = "SPAN", default_value = "1d", value_parser = times::span)]
    max_age: Duration,
}

pub fn run(command: Command, context: &Context) -> Result<Report> {
    let root = context.root()?;
    let status = root.status(&context.homes(&root)?, command.max_age)?;
    let mut report = Report::new(&status);
    let mut table =
        Table::new(&["", "PROFILE", "STORE", "LAST SNAPSHOT", "OFF THIS DISK", "NOT SAVED"]);
    for one in &status.profiles {
        let age = |copy: &Option<SavedCopy>| {
            copy.as_ref().map_or("none".into(), |it| text::age(it.current_at))
        };
        table.row([
            Cell::new(if one.active { "*" } else { "" }),
            Cell::new(&one.profile),
            Cell::toned(db::tone(&one.store), one.store.verdict),
            Cell::toned(
                if one.protected { Tone::Good } else { Tone::Warning },
                age(&one.last_good),
            ),
            Cell::new(age(&one.off_disk)),
            Cell::new(unsaved(one)),
        ]);
    }
    report.table(&table).line("");
    let schedule =
        status.schedule.as_ref().and_then(|it| Some((protect::when(it)?, &it.destination)));
    report.line(match &schedule {
        Some((when, destination)) => format!("Backs up to {} {when}.", destination.display()),
        None => "There is no schedule.".into(),
    });
    let mut is_damaged = false;
    if let Some(last) = &status.last_round {
        let how = if last.problems.is_empty() { "went well." } else { "had trouble:" };
        report.line(format!("The last run, {}, {how}", text::age(last.time)));
        last.problems
            .iter()
            .for_each(|problem| _ = report.toned(Tone::Warning, format!("  {problem}")));
        is_damaged = last.found_damage;
    }
    for one in &status.profiles {
        is_damaged |= !one.troubles.is_empty();
        one.troubles
            .iter()
            .for_each(|trouble| _ = report.prose(Tone::Bad, format!("{}: {trouble}", one.profile)));
    }
    let is_protected = !is_damaged && status.profiles.iter().all(|one| one.protected);
    let command = |action: Action| in_this_root(Remedy::from(action));
    let back_up = command(if schedule.is_some() { Action::ProtectNow } else { Action::Protect });
    report.field("protected", is_protected);
    if is_damaged {
        let next = format!(
            "There is damage or loss. Run `{}`.\nOnce that is put right, run `{back_up}`.",
            command(Action::Examine)
        );
        report.status(Status::Damaged).toned(Tone::Bad, next);
    } else if is_protected {
        report.toned(Tone::Good, "Every profile is protected.");
    } else {
        report
            .status(Status::Failed)
            .toned(Tone::Warning, format!("Not every profile is protected. Run `{back_up}`."));
    }
    Ok(report)
}

fn unsaved(one: &ProfileStatus) -> String {
    let counts =
        [(one.unsaved_messages, "message"), (one.unsaved_files.len() as u64, "changed file")];
    let parts = counts
        .into_iter()
        .filter(|(number, _)| *number > 0)
        .map(|(number, noun)| text::count(number, noun));
    if one.last_good.is_some() { Vec::from_iter(parts).join(", ") } else { "everything".into() }
}
