//! `statekeep backup`.

use std::path::PathBuf;

use clap::Args;
use serde_json::json;
use statekeep::{Action, BackupOptions, Depth, Error, ErrorKind, Remedy, Result, Verdict};

use super::snapshot;
use crate::args::Change;
use crate::context::Context;
use crate::report::{Report, Status};
use crate::{advice, text};

#[derive(Debug, Args)]
#[command(after_help = "Example: statekeep backup --label \"before the move\" --to /mnt/backups")]
pub struct Command {
    /// Snapshot the state files. This is the default, and the only kind
    #[arg(long)]
    quick: bool,
    /// What to call the snapshots
    #[arg(short, long, value_name = "TEXT")]
    label: Option<String>,
    /// Put them in DIR/PROFILE/, and not in the home
    #[arg(long, value_name = "DIR")]
    to: Option<PathBuf>,
    #[command(flatten)]
    change: Change,
}

pub fn run(command: Command, context: &Context) -> Result<Report> {
    let root = context.root()?;
    let homes = context.homes(&root)?;
    let mut report = Report::new(&json!({ "snapshots": [] }));
    if command.change.dry_run {
        report.field("dry_run", true);
        for home in &homes {
            report.line(format!(
                "Would snapshot {} ({}).",
                home.name(),
                text::size(root.backup_size(home)?)
            ));
        }
        return Ok(report);
    }
    let mut options = BackupOptions::default();
    (options.label, options.to) = (command.label, command.to);
    let mut snapshots = Vec::new();
    for home in &homes {
        let snapshot = match root.backup(home, &options) {
            Ok(snapshot) => snapshot,
            Err(error) if error.kind() == ErrorKind::Cancelled => return Err(error),
            Err(error) => {
                report.fail(&error);
                continue;
            }
        };
        let repair =
            advice::in_this_root(Remedy::from(Action::Repair).aimed_at(Some(home.name()), None));
        let repair = format!("run `{repair}`");
        match snapshot.verdict {
            Some(verdict) if snapshot.is_damaged() => {
                let message = format!("it is {verdict}, so {} is not a good snapshot", snapshot.id);
                report.fail(
                    &Error::new(ErrorKind::Corrupt, message).at(&home.store()).with_hint(repair),
                );
            }
            Some(Verdict::Empty(_))
                if statekeep::check(home.store(), Depth::Probe, context.progress())?
                    .history_lost =>
            {
                let error = Error::new(ErrorKind::Corrupt, "it is empty, and once had history")
                    .at(&home.store());
                report.fail(&error.with_remedy(
                    "run `{}`, and restore the newest good one",
                    Action::ListSnapshots,
                ));
            }
            Some(verdict @ Verdict::Corrupt(_)) => {
                report.warn(format!(
                    "{} is {verdict}, though every row is safe; {repair}",
                    home.store().display()
                ));
            }
            _ => {}
        }
        if snapshot.lost_commits > 0 {
            report.status(Status::Damaged);
        }
        snapshot.warnings().for_each(|warning| _ = report.warn(warning));
        snapshots.push(snapshot);
    }
    if !snapshots.is_empty() {
        report.field("snapshots", &snapshots).table(&snapshot::table(&snapshots));
    }
    Ok(report)
}
