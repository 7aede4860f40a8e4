//! `statekeep doctor`.

use clap::Args;
use statekeep::{Aim, DoctorOptions, Result, Severity};

use super::db;
use crate::args::Change;
use crate::context::Context;
use crate::report::{Report, Status};
use crate::table::{Cell, Table};
use crate::terminal::Tone;
use crate::{advice, text};

#[derive(Debug, Args)]
#[command(after_help = "Example: statekeep doctor --fix")]
pub struct Command {
    /// Also compare each index with its rows, and check that text is UTF-8
    #[arg(long)]
    deep: bool,
    /// Put right whatever can be without losing anything; checks as --deep does
    #[arg(long)]
    fix: bool,
    #[command(flatten)]
    change: Change,
}

pub fn run(command: Command, context: &Context) -> Result<Report> {
    let mut options = DoctorOptions::default();
    (options.deep, options.fix) = (command.deep, command.fix);
    options.dry_run = command.change.dry_run;
    options.only = context.global.profile.clone();
    let mut checkup = context.root()?.doctor(&options)?;
    for finding in &mut checkup.findings {
        // Findings are about many profiles, so each names its own.
        finding.next = finding.advice.worded(|remedy| match (remedy.action.aim(), &remedy.path) {
            (Aim::Store | Aim::Profile, None) => advice::in_this_root(remedy),
            _ => advice::command(remedy),
        });
    }

    let mut report = Report::new(&checkup);
    let mut table = Table::new(&["PROFILE", "STORE", "SIZE", "HELD BY"]);
    for store in &checkup.stores {
        let health = &store.health;
        table.row([
            Cell::new(&store.profile),
            Cell::toned(db::tone(health), health.verdict),
            Cell::new(
                health.path.metadata().map(|found| text::size(found.len())).unwrap_or_default(),
            ),
            Cell::new(
                health.holders.iter().map(ToString::to_string).collect::<Vec<_>>().join(", "),
            ),
        ]);
    }
    report.table(&table).line("");
    if checkup.findings.is_empty() {
        report.toned(Tone::Good, "Nothing needs doing.");
    }
    for finding in &checkup.findings {
        let (label, tone, status) = match finding.severity {
            _ if finding.fixed => ("fixed", Tone::Good, Status::Done),
            Severity::Warning => ("warning", Tone::Warning, Status::Done),
            Severity::Busy => ("busy", Tone::Warning, Status::Busy),
            Severity::Problem => ("problem", Tone::Bad, Status::Damaged),
        };
        report
            .status(status)
            .essential()
            .toned(tone, format!("{label}: {}: {}", finding.profile, finding.message));
        if !finding.fixed {
            report.line(format!("  next: {}", finding.next));
        }
    }
    report.hold(checkup);
    Ok(report)
}
