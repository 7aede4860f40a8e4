//! `statekeep restore`.

use std::path::PathBuf;

use clap::Args;
use statekeep::{ProfileRestored, Result, RootRestoreOptions};

use super::snapshot::restore::{describe, describe_outcome};
use crate::args::Change;
use crate::context::Context;
use crate::report::Report;
use crate::terminal::Tone;
use crate::{text, times};

#[derive(Debug, Args)]
#[command(
    after_help = "With -p it brings back that profile alone, even if it has been deleted.\n\n\
                        Example: statekeep restore /mnt/disk/hermes --password-file secret.txt"
)]
pub struct Command {
    /// A repository, or a folder that `backup --to` wrote
    source: PathBuf,
    /// As things stood then: a day or a time in UTC, a snapshot's id, or so long ago, as in 3h
    #[arg(long, value_name = "TIME", value_parser = times::moment)]
    at: Option<i64>,
    /// The machine that it was taken on, where several share SOURCE; or a root as it is listed
    #[arg(long, value_name = "NAME")]
    host: Option<String>,
    /// Put the snapshots' logins in the place of the live ones; they may be spent
    #[arg(long)]
    old_logins: bool,
    #[command(flatten)]
    change: Change,
}

pub fn run(command: Command, context: &Context) -> Result<Report> {
    let (root, change) = (context.root_or_its_place()?, command.change);
    let mut options = RootRestoreOptions::default();
    (options.profile, options.at, options.host) =
        (context.global.profile.clone(), command.at, command.host);
    (options.restore.old_logins, options.dry_run) = (command.old_logins, change.dry_run);
    let done = root.restore_root(&command.source, &options, |profiles| {
        context.confirm(change, &plan(profiles), "yes")
    })?;

    let mut report = Report::default();
    report
        .field("root", root.dir())
        .field("dry_run", change.dry_run)
        .field("profiles", &done.profiles)
        .field("to_do", &done.to_do);
    if change.dry_run {
        report.line(plan(&done.profiles));
    }
    for one in &done.profiles {
        match &one.restored {
            Some(restored) if one.is_new && restored.verified => {
                let what = if done.problems.is_empty() { "" } else { "what could be read of " };
                report.toned(Tone::Good, format!("Restored and verified {what}{}.", origin(one)));
                restored
                    .warnings
                    .iter()
                    .for_each(|it| _ = report.warn(format!("{}: {it}", one.snapshot.profile)));
            }
            Some(restored) => {
                describe_outcome(&mut report, restored, &one.snapshot.profile, &one.snapshot)
            }
            None => {}
        }
    }
    if !done.to_do.is_empty() {
        report.toned(Tone::Heading, "Left to do:");
        done.to_do.iter().for_each(|thing| _ = report.line(format!("  - {thing}")));
    }
    report.field("problems", Vec::from_iter(done.problems.iter().map(ToString::to_string)));
    done.problems.iter().for_each(|problem| _ = report.fail(problem));
    Ok(report)
}

fn plan(profiles: &[ProfileRestored]) -> String {
    let each = profiles.iter().map(|one| {
        if one.is_new {
            format!("Restoring {}, loses nothing.", origin(one))
        } else {
            describe(&one.plan, &one.snapshot.profile, &one.snapshot)
        }
    });
    Vec::from_iter(each).join("\n")
}

fn origin(ProfileRestored { snapshot, .. }: &ProfileRestored) -> String {
    let messages = text::count(snapshot.counts.map_or(0, |counts| counts.messages), "message");
    format!(
        "{} from {}, taken {}, with {messages}",
        snapshot.profile,
        snapshot.id,
        text::age(snapshot.created)
    )
}
