//! `snapshot prune`.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use statekeep::{PruneOptions, Pruned, Result, Root, SpareReason, Spared};

use crate::args::Change;
use crate::context::Context;
use crate::report::Report;
use crate::text::{self, count};
use crate::times;

#[derive(Debug, Args)]
#[command(
    after_help = "With neither rule given, it keeps the newest 10 and all of the last 30 days; a repository is thinned by hour, day, week and month.\n\n\
                        Example: statekeep snapshot prune --keep 5 --older-than 14d"
)]
pub struct Command {
    /// A repository, or a folder that `backup --to` wrote [default: the homes]
    dir: Option<PathBuf>,
    /// Keep this many of each profile's newest snapshots
    #[arg(long, value_name = "N")]
    keep: Option<usize>,
    /// Remove only what is older than this: days, or a number with h, d or w
    #[arg(long, value_name = "AGE", value_parser = times::age)]
    older_than: Option<Duration>,
    /// Also remove stores that a repair set aside, once older than AGE or 30 days
    #[arg(long)]
    set_aside: bool,
    #[command(flatten)]
    change: Change,
}

pub fn run(command: Command, root: &Root, context: &Context) -> Result<Report> {
    let mut options = PruneOptions::default();
    if command.keep.is_some() || command.older_than.is_some() {
        (options.keep, options.younger_than) =
            (command.keep.unwrap_or(0), command.older_than.unwrap_or_default());
    } else if let Some(dir) = &command.dir {
        options.thin = root.destination(dir)?.is_repository;
    }
    options.set_aside_age = command.older_than.unwrap_or(options.set_aside_age);
    (options.set_aside, options.elsewhere) = (command.set_aside, command.dir);
    let homes = context.homes(root)?;
    let mut plan = root.plan_prune(&homes, &options)?;
    if !command.change.dry_run && !plan.removed.is_empty() {
        context.confirm(
            command.change,
            &describe("This removes for good", &plan.removed),
            "yes",
        )?;
    }
    // Pruning also remembers a rollback that it has seen.
    let is_rollback = |one: &Spared| matches!(one.reason, SpareReason::RolledBack { .. });
    if !command.change.dry_run && (!plan.removed.is_empty() || plan.spared.iter().any(is_rollback))
    {
        plan = root.prune(&homes, &options, &plan)?;
    }
    let mut report = Report::new(&plan);
    report.field("dry_run", command.change.dry_run).line(
        match (plan.removed.is_empty(), command.change.dry_run) {
            (true, _) => "No snapshot needs removing.".into(),
            (false, true) => describe("Would remove", &plan.removed),
            (false, false) => describe("Removed", &plan.removed),
        },
    );
    describe_spared(&mut report, &plan.spared);
    plan.unreadable.iter().for_each(|problem| _ = report.warn(problem));
    if !plan.offered.is_empty() {
        report.line(describe("With --set-aside it would also remove", &plan.offered));
    }
    Ok(report)
}

fn describe(opening: &str, all: &[Pruned]) -> String {
    let size = text::size(all.iter().fold(0, |sum: u64, one| sum.saturating_add(one.size)));
    let lines = all
        .iter()
        .map(|one| format!("\n  {}  {}  {}", one.profile, one.id, text::age(one.created)));
    format!(
        "{opening} {} ({size}):{}",
        count(all.len() as u64, "folder"),
        lines.collect::<String>()
    )
}

pub fn describe_spared(report: &mut Report, all: &[Spared]) {
    if all.is_empty() {
        return;
    }
    let folders = count(all.len() as u64, "older folder");
    report.line(format!("Kept {folders}, which only `statekeep snapshot remove ID` removes:"));
    for Spared { folder, reason, .. } in all {
        report.line(format!("  {}  {}  {}", folder.profile, folder.id, why(reason)));
    }
}

pub fn why(reason: &SpareReason) -> String {
    match reason {
        SpareReason::Pinned => "it is pinned".into(),
        SpareReason::Needed => "an unfinished guard needs it".into(),
        SpareReason::LastGoodCopy { file } => format!("it has the last good copy of {file}"),
        SpareReason::RolledBack { messages } => {
            format!("it has {} that the store lost to a rollback", count(*messages, "message"))
        }
        SpareReason::LostMessages { messages } => {
            format!("it is the last from before the store lost {}", count(*messages, "message"))
        }
        SpareReason::LostEntries { file } => {
            format!("it is the last from before {file} lost a fifth or more of its entries")
        }
        SpareReason::TakenByUpdate => "it has what an update took, and stays for 30 days".into(),
        _ => "it could not be compared with the later copies just now".into(),
    }
}
