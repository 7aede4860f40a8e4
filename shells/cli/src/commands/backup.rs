//! `statekeep backup`.

use std::path::PathBuf;

use clap::Args;
use serde_json::json;
use statekeep::{Action, BackupOptions, ErrorKind, Remedy, Result, Scope, Snapshot, Verdict};

use super::snapshot;
use crate::args::Change;
use crate::context::Context;
use crate::report::{Report, Status};
use crate::{advice, text};

#[derive(Debug, Args)]
#[command(after_help = "Example: statekeep backup --label \"before the move\" --to /mnt/backups")]
pub struct Command {
    /// Take only the databases, settings, logins and memories
    #[arg(long)]
    quick: bool,
    /// What to call the snapshots
    #[arg(short, long, value_name = "TEXT")]
    label: Option<String>,
    /// Put them in a repository, or as plain files in DEST/PROFILE/, and not in the home
    #[arg(long, value_name = "DEST")]
    to: Option<PathBuf>,
    #[command(flatten)]
    change: Change,
}

pub fn run(command: Command, context: &Context) -> Result<Report> {
    let root = context.root()?;
    let homes = context.homes(&root)?;
    let mut report = Report::new(&json!({ "snapshots": [] }));
    let mut options = BackupOptions::default();
    (options.label, options.to, options.quick) = (command.label, command.to, command.quick);
    if command.change.dry_run {
        report.field("dry_run", true);
        for home in &homes {
            let size = text::size(root.backup_size_with(home, &options)?);
            report.line(format!("Would snapshot {} ({size}).", home.name()));
        }
        return Ok(report);
    }
    let mut snapshots = Vec::new();
    for home in &homes {
        match root.backup(home, &options) {
            Ok(snapshot) => snapshots.push(snapshot),
            Err(error) if error.kind() == ErrorKind::Cancelled => return Err(error),
            Err(error) => _ = report.fail(&error),
        }
    }
    for snapshot in &snapshots {
        let troubles = root.troubles(snapshot).unwrap_or_else(|error| vec![error]);
        troubles.iter().for_each(|trouble| _ = report.fail(trouble));
    }
    describe(&mut report, &snapshots);
    let mut losses = Vec::new();
    for home in &homes {
        let known = root.known_losses(home).unwrap_or_default();
        losses.extend(known.iter().map(|sentence| format!("{}: {sentence}", home.name())));
    }
    if !losses.is_empty() {
        let doctor = advice::command(&Action::Examine.into());
        report
            .warn(format!("{}\n  `{doctor}` says how to bring that back", losses.join("\n  ")))
            .field("losses", losses);
    }
    Ok(report)
}

/// Lists snapshots that were just taken, with what they lack.
pub fn describe(report: &mut Report, snapshots: &[Snapshot]) {
    if snapshots.is_empty() {
        return;
    }
    report.field("snapshots", snapshots).table(&snapshot::table(snapshots));
    for snapshot @ Snapshot { profile, .. } in snapshots {
        if let Some(verdict @ Verdict::Corrupt(_)) =
            snapshot.verdict.filter(|_| !snapshot.is_damaged())
        {
            let repair =
                advice::in_this_root(Remedy::from(Action::Repair).aimed_at(Some(profile), None));
            report.warn(format!(
                "the state.db of {profile} is {verdict}, though every row is safe; run `{repair}`"
            ));
        }
        if snapshot.lost_commits > 0 {
            report.status(Status::Damaged);
        }
        snapshot.warnings().for_each(|warning| _ = report.warn(warning));
        if !snapshot.links_out.is_empty() {
            report.line(format!(
                "Only as links, since they lead out of the root, {profile} has: {}.",
                text::some_of(&snapshot.links_out)
            ));
        }
        let bulk =
            snapshot.bulk.iter().map(|(name, size)| format!("{name} ({})", text::size(*size)));
        if !snapshot.bulk.is_empty() {
            report.line(format!("Left out of {profile}: {}.", Vec::from_iter(bulk).join(", ")));
        }
    }
    if snapshots.iter().any(|one| one.scope == Scope::Quick) {
        report.line("A quick snapshot has no persona, skills, scripts, hooks or plugins.");
    } else if snapshots.iter().any(|one| !one.bulk.is_empty()) {
        report.line("A repository holds those too: see `statekeep protect --help`.");
    }
}
