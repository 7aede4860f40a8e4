//! `statekeep db`.

mod salvage_report;
mod space;

use std::path::{Path, PathBuf};

use clap::Subcommand;
use serde_json::json;
use statekeep::{
    Action, Advice, Depth, Error, ErrorKind, Health, Repaired, Result, Root, Rung, Tolerance,
    Verdict,
};

pub use self::salvage_report::HANDED_OVER;
use crate::advice;
use crate::args::Change;
use crate::context::Context;
use crate::report::{Report, Status};
use crate::terminal::Tone;

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Say whether a store is ok, busy, empty or corrupt, and change nothing
    #[command(after_help = "Example: statekeep -p mybot db check --deep")]
    Check {
        /// A SQLite file [default: the profile's state.db]
        file: Option<PathBuf>,
        /// Also compare each index with its rows, and check that text is UTF-8
        #[arg(long)]
        deep: bool,
    },
    /// Repair a store in the least harmful way that works, and keep the original
    #[command(after_help = "Example: statekeep db repair")]
    Repair {
        /// A SQLite file [default: the profile's state.db]
        file: Option<PathBuf>,
        #[command(flatten)]
        change: Change,
    },
    /// Rebuild the search indexes from the messages
    #[command(after_help = "Example: statekeep db reindex")]
    Reindex {
        /// A SQLite file [default: the profile's state.db]
        file: Option<PathBuf>,
        #[command(flatten)]
        change: Change,
    },
    /// Show where a store's bytes are
    #[command(after_help = "Example: statekeep db size")]
    Size {
        /// A SQLite file [default: the profile's state.db]
        file: Option<PathBuf>,
    },
    /// Give dead space back, with every row and id kept, and keep the original
    #[command(after_help = "Example: statekeep db compact")]
    Compact {
        /// A SQLite file [default: the profile's state.db]
        file: Option<PathBuf>,
        #[command(flatten)]
        change: Change,
    },
    /// Copy every row that still exists in a damaged file to a new one
    #[command(after_help = "Example: statekeep db salvage broken.db --output found.db")]
    Salvage {
        /// The damaged file, which is only read
        file: PathBuf,
        /// The new file, which must not exist
        #[arg(short, long, value_name = "NEW")]
        output: PathBuf,
        #[command(flatten)]
        change: Change,
    },
}

pub fn run(command: Command, context: &Context) -> Result<Report> {
    let check = |store: &Path, depth| statekeep::check(store, depth, context.progress());
    match command {
        Command::Check { file, deep } => {
            let health =
                check(&locate(file, context)?.1, if deep { Depth::Deep } else { Depth::Pages })?;
            let mut report = Report::new(&health);
            describe(&mut report, &health);
            Ok(report)
        }
        Command::Repair { file, change } if change.dry_run => {
            let health = check(&locate(file, context)?.1, Depth::Deep)?;
            let mut report = Report::new(&health);
            report.field("dry_run", true).field("steps", Vec::from_iter(health.first_repair()));
            describe(&mut report, &health);
            report.line(match health.first_repair() {
                Some(rung) => format!("A repair would begin with this: {}.", step_name(rung)),
                None if health.lost_commits > 0 => "A repair would set the WAL aside.".into(),
                None => "A repair would change nothing.".into(),
            });
            Ok(report)
        }
        Command::Repair { file, .. } => {
            let (root, store) = locate(file, context)?;
            let repaired = root.repair(store, Tolerance::BestEffort)?;
            let mut report = repair_report(&repaired);
            report.hold(repaired);
            Ok(report)
        }
        Command::Reindex { file, change } if change.dry_run => {
            let health = check(&locate(file, context)?.1, Depth::Pages)?;
            let mut report = Report::new(&health);
            report.field("dry_run", true);
            if health.allows_reindex() {
                _ = report
                    .line(format!("Would rebuild the search indexes of {}.", health.path.display()))
            } else {
                describe(&mut report, &health)
            }
            Ok(report)
        }
        Command::Reindex { file, .. } => {
            let (root, store) = locate(file, context)?;
            let rebuilt = root.reindex(&store)?;
            let mut report =
                Report::new(&json!({ "path": store.to_string_lossy(), "rebuilt": rebuilt }));
            report.line(if rebuilt.is_empty() {
                format!("{} has no FTS5 index to rebuild.", store.display())
            } else {
                format!(
                    "Rebuilt {} in {}.",
                    rebuilt.iter().map(ToString::to_string).collect::<Vec<_>>().join(" and "),
                    store.display()
                )
            });
            for index in rebuilt.iter().filter(|index| index.handed_over) {
                report.warn(format!("{HANDED_OVER}: {}", index.name));
            }
            if !rebuilt.is_empty() {
                report.line(format!(
                    "That leaves dead space, which `{}` gives back.",
                    space::compact_command(&store)
                ));
            }
            // Writing may have ended a damaged WAL, or a full disk the tidying up.
            match check(&store, Depth::Probe) {
                Ok(after) if !matches!(after.verdict, Verdict::Busy(_)) => {
                    after.warnings.iter().for_each(|warning| _ = report.warn(warning));
                }
                _ => _ = report.warn("it could not be checked afterwards; run `statekeep doctor`"),
            }
            Ok(report)
        }
        Command::Size { file } => {
            let (root, store) = locate(file, context)?;
            space::sizes(&root, &store)
        }
        Command::Compact { file, change } => {
            let (root, store) = locate(file, context)?;
            space::compact(&root, &store, change)
        }
        Command::Salvage { file, output, change } => {
            let (around, file) = locate(Some(file), context)?;
            if change.dry_run && !output.exists() {
                let mut report =
                    Report::new(&json!({ "dry_run": true, "output": output.to_string_lossy() }));
                report.line(format!(
                    "Would copy what is left of {} to {}.",
                    file.display(),
                    output.display()
                ));
                return Ok(report);
            }
            // A file that was set aside lies outside the homes whose stores can lend it a schema.
            let salvaged = context.root().unwrap_or(around).salvage(&file, &output)?;
            let mut report = Report::new(&salvaged);
            salvage_report::describe(&mut report, &salvaged);
            salvage_report::lost_settings(&mut report, &salvaged.lost_settings);
            if !salvaged.holds_nothing {
                report.field("output", &output).line(format!("Wrote {}.", output.display()));
            }
            report.status(if salvaged.lossless() { Status::Done } else { Status::Damaged });
            Ok(report)
        }
    }
}

/// The store to act on, and the root whose lock and journal go with it.
fn locate(file: Option<PathBuf>, context: &Context) -> Result<(Root, PathBuf)> {
    let Some(file) = file else {
        let root = context.root()?;
        let store = context.home(&root)?.store();
        return Ok((root, store));
    };
    if file.try_exists().is_ok_and(|exists| !exists) {
        return Err(Error::new(ErrorKind::NotFound, "there is no such file").at(&file));
    }
    let folder = file.parent().filter(|dir| !dir.as_os_str().is_empty()).unwrap_or(Path::new("."));
    Ok((context.configure(Root::open(folder)?), file))
}

pub fn tone(health: &Health) -> Tone {
    match status(health) {
        Status::Done => Tone::Good,
        Status::Busy => Tone::Warning,
        _ => Tone::Bad,
    }
}

fn status(health: &Health) -> Status {
    match health.verdict {
        Verdict::Busy(_) => Status::Busy,
        _ if health.is_trouble() => Status::Damaged,
        _ => Status::Done,
    }
}

fn describe(report: &mut Report, health: &Health) {
    show(report, health);
    if let Some(advice) = health.next_step() {
        report.line(format!("next: {}", advice::words(&advice)));
    }
}

fn show(report: &mut Report, health: &Health) {
    report
        .status(status(health))
        .toned(tone(health), format!("{}: {}", health.path.display(), health.verdict));
    if health.lost_commits > 0 {
        report.toned(Tone::Bad, "  Its latest commits are lost.");
    }
    if health.history_lost {
        report.line("  It once had history.");
    }
    for detail in &health.details {
        report.line(format!("  {detail}"));
    }
    for holder in &health.holders {
        report.line(format!("  held by {holder}"));
    }
    for warning in &health.warnings {
        report.warn(warning);
    }
}

fn step_name(rung: Rung) -> &'static str {
    match rung {
        Rung::Recover => "roll back a dead writer's transaction",
        Rung::RebuildSearch => "rebuild the search index",
        Rung::RebuildIndexes => "rebuild the ordinary indexes",
        Rung::Mend => "mend the schema or header",
        Rung::Salvage => "salvage every row that still exists",
        Rung::Quarantine => "set the file aside, since it holds nothing",
        _ => "repair it",
    }
}

fn repair_report(repaired: &Repaired) -> Report {
    let mut report = Report::new(&repaired.after);
    report.extend(repaired);
    if !repaired.steps.is_empty() {
        report.line(format!("Found: {}", repaired.before.verdict));
    }
    if repaired.before.lost_commits > 0 {
        let commits = repaired.before.lost_commits;
        report.toned(
            Tone::Bad,
            format!("{commits} commits behind a damaged frame of the WAL are lost."),
        );
    }
    for (step, number) in repaired.steps.iter().zip(1..) {
        report.line(format!("Step {number}: {}", step_name(*step)));
    }
    if let Some(salvaged) = repaired.salvage.as_ref().filter(|_| repaired.set_aside.is_some()) {
        salvage_report::describe(&mut report, salvaged);
    }
    salvage_report::lost_settings(&mut report, &repaired.lost_settings);
    for index in repaired.rebuilt.iter().filter(|index| index.handed_over) {
        report.warn(format!("{HANDED_OVER}: {}", index.name));
    }
    if let Some(kept) = &repaired.set_aside {
        report.line(format!("The original is kept at {}.", kept.display()));
    }
    if repaired.set_aside.is_none() && repaired.after.is_trouble() && repaired.salvage.is_some() {
        show(&mut report, &repaired.after);
        let salvage = Advice::new("`{}` copies what is left", Action::Salvage("found.db".into()));
        report.line(format!(
            "Nothing worked, and the file is as it was. Trying again will not help: restore a snapshot, or {}.",
            advice::words(&salvage.aimed_at(None, Some(&repaired.after.path)))
        ));
    } else {
        describe(&mut report, &repaired.after);
    }
    report.status(if repaired.rows_lost { Status::Damaged } else { Status::Done });
    report
}
