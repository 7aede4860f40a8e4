//! `statekeep protect`.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use serde_json::json;
use statekeep::{Result, Round, Schedule, Scheduler, SpareReason};

use super::{backup, repo, snapshot};
use crate::args::Change;
use crate::context::Context;
use crate::report::Report;
use crate::terminal::Tone;
use crate::{text, times};

#[derive(Debug, Args)]
#[command(
    after_help = "It makes the repository if need be, has the system run `protect --now` at each interval, and takes the first backup.\n\n\
                        Example: statekeep protect /mnt/disk/hermes"
)]
pub struct Command {
    /// A folder, rclone:REMOTE:PATH or rest:URL [default: the one in use, or ~/.local/share/statekeep/repository]
    dest: Option<PathBuf>,
    /// How often: minutes that divide an hour, or hours that divide a day [default: 1h]
    #[arg(long, value_name = "SPAN", value_parser = times::span)]
    every: Option<Duration>,
    /// Do what the schedule does: back up what has changed, thin, and once a week read back
    #[arg(long, conflicts_with_all = ["dest", "every", "off"])]
    now: bool,
    /// Remove the schedule; the snapshots stay
    #[arg(long, conflicts_with_all = ["dest", "every"])]
    off: bool,
    #[command(flatten)]
    change: Change,
}

pub fn run(command: Command, context: &Context) -> Result<Report> {
    let (root, dry_run) = (context.root()?, command.change.dry_run);
    let mut report = Report::new(&json!({ "dry_run": dry_run }));
    if command.off {
        let schedule = root.stop_protecting(dry_run)?;
        report.field("removed", &schedule).line(match (schedule, dry_run) {
            (None, _) => "There is no schedule.",
            (Some(_), true) => "Would remove the schedule. The snapshots stay.",
            (Some(_), false) => "Removed the schedule. The snapshots stay.",
        });
    } else if command.now && dry_run {
        report.line("Would back up what has changed, and thin the old snapshots.");
    } else if command.now {
        describe(&mut report, &root.protect_now()?);
    } else {
        let done = root.protect(
            command.dest.as_deref(),
            command.every,
            &std::env::current_exe()?,
            dry_run,
        )?;
        report
            .field("repository", &done.repository)
            .field("schedule", &done.schedule)
            .field("is_off_disk", done.is_off_disk);
        describe(&mut report, &done.round);
        if let Some(when) = when(&done.schedule) {
            let verb = if dry_run { "Would back up" } else { "Backs up" };
            report.toned(
                if done.round.problems.is_empty() { Tone::Good } else { Tone::Plain },
                format!("{verb} {when}."),
            );
        }
        repo::describe(&mut report, &done.repository, command.change);
        if !done.is_off_disk {
            report.warn("the repository is on the same disk as the home, and would be lost with it; name another disk, or rclone:REMOTE:PATH");
        }
    }
    Ok(report)
}

/// `every hour, by cron`, unless it is off.
pub fn when(schedule: &Schedule) -> Option<String> {
    let scheduler = match schedule.scheduler? {
        Scheduler::Systemd => "a systemd timer",
        Scheduler::Launchd => "launchd",
        Scheduler::TaskScheduler => "Task Scheduler",
        _ => "cron",
    };
    Some(format!("every {}, by {scheduler}", text::interval(schedule.every)))
}

fn describe(report: &mut Report, round: &Round) {
    backup::describe(report.extend(round), &round.snapshots);
    for snapshot in &round.unchanged {
        report.line(format!("{} has not changed since {}.", snapshot.profile, snapshot.id));
    }
    if round.read_back && round.problems.is_empty() {
        report.line("Read the newest snapshots back.");
    }
    if !round.removed.is_empty() {
        report.line(format!(
            "Thinned away {}.",
            text::count(round.removed.len() as u64, "old snapshot")
        ));
    }
    let mut last_copies = round.spared.clone();
    last_copies.retain(|one| one.reason != SpareReason::Pinned);
    snapshot::describe_spared(report, &last_copies);
    report.field("problems", Vec::from_iter(round.problems.iter().map(ToString::to_string)));
    round.problems.iter().for_each(|problem| _ = report.fail(problem));
}
