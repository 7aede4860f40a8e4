//! `statekeep doctor`.

use std::path::Path;

use clap::Args;
use statekeep::{Action, Aim, DoctorOptions, Finding, Result, Severity};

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
    /// Take the losses that are reported as meant, and report them no more; their snapshots stay
    #[arg(long)]
    accept: bool,
    #[command(flatten)]
    change: Change,
}

pub fn run(command: Command, context: &Context) -> Result<Report> {
    let mut options = DoctorOptions::default();
    (options.deep, options.fix) = (command.deep, command.fix);
    options.accept = command.accept;
    options.dry_run = command.change.dry_run;
    options.only = context.global.profile.clone();
    let root = context.root()?;
    let (mut checkup, active) = (root.doctor(&options)?, root.active_home().ok());
    for finding in &mut checkup.findings {
        // Findings are about many profiles, so each names its own.
        finding.next = finding.advice.worded(|remedy| match (remedy.action.aim(), &remedy.path) {
            (Aim::Store | Aim::Profile, None) => advice::in_this_root(remedy),
            _ => advice::command(remedy),
        });
    }

    let mut report = Report::new(&checkup);
    let mut table = Table::new(&["", "PROFILE", "STORE", "SIZE", "HELD BY"]);
    for store in &checkup.stores {
        let health = &store.health;
        table.row([
            Cell::new(if active.as_ref().is_some_and(|it| *it.name() == store.profile) {
                "*"
            } else {
                ""
            }),
            Cell::new(&store.profile),
            Cell::toned(db::tone(health), health.verdict),
            Cell::new(size_with_wal(&health.path).map(text::size).unwrap_or_default()),
            Cell::new(
                health.holders.iter().map(ToString::to_string).collect::<Vec<_>>().join(", "),
            ),
        ]);
    }
    report.table(&table).line("");
    if checkup.findings.is_empty() {
        report.toned(Tone::Good, "Nothing needs doing.");
    }
    for (next, findings) in by_advice(&checkup.findings) {
        findings.iter().for_each(|finding| describe(&mut report, finding));
        next.iter().for_each(|next| _ = report.line(format!("  next: {next}")));
    }
    if checkup.findings.iter().any(|it| it.may_be_meant && !it.fixed) {
        report.line("").line(format!(
            "If things are as you want them: {}",
            advice::command(&Action::Accept.into())
        ));
    }
    report.hold(checkup);
    Ok(report)
}

fn size_with_wal(store: &Path) -> Option<u64> {
    let mut wal = store.canonicalize().ok()?.into_os_string();
    wal.push("-wal");
    Some(store.metadata().ok()?.len() + Path::new(&wal).metadata().map_or(0, |it| it.len()))
}

/// The findings that one step ends, together. A backup takes in every profile.
fn by_advice(findings: &[Finding]) -> Vec<(Option<String>, Vec<&Finding>)> {
    let backs_up = |it: &Finding| it.advice.remedies().map(|it| &it.action).eq([&Action::Backup]);
    let is_one_backup = findings.iter().filter(|it| backs_up(it)).count() > 1;
    let mut groups: Vec<(_, Vec<_>)> = Vec::new();
    for finding in findings {
        let next = if is_one_backup && backs_up(finding) {
            advice::in_this_root("statekeep backup")
        } else {
            finding.next.clone()
        };
        let next = Some(next).filter(|_| !finding.fixed);
        match groups.iter_mut().find(|(other, _)| *other == next) {
            Some((_, group)) => group.push(finding),
            None => groups.push((next, vec![finding])),
        }
    }
    groups
}

fn describe(report: &mut Report, finding: &Finding) {
    let (label, tone, status) = match finding.severity {
        _ if finding.fixed && finding.may_be_meant => ("accepted", Tone::Plain, Status::Done),
        _ if finding.fixed => ("fixed", Tone::Good, Status::Done),
        Severity::Warning => ("warning", Tone::Warning, Status::Done),
        Severity::Busy => ("busy", Tone::Warning, Status::Busy),
        Severity::Problem => ("problem", Tone::Bad, Status::Damaged),
    };
    let line = format!("{label}: {}: {}", finding.profile, finding.message);
    report.status(status).essential().prose(tone, line);
}
