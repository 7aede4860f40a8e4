//! `statekeep guard`.

use std::ffi::OsString;
use std::process::{self, ExitStatus};
use std::time::Duration;

use clap::{Args, Subcommand};
use serde_json::json;
use statekeep::{Error, ErrorKind, GuardBegun, GuardOutcome, Guarded, Result, Root, Verdict};

use crate::args::Change;
use crate::context::Context;
use crate::report::{Report, Status};
use crate::terminal::Tone;
use crate::text::count;

#[derive(Debug, Args)]
#[command(subcommand_negates_reqs = true, after_help = "Example: statekeep guard -- hermes update")]
pub struct Command {
    #[command(subcommand)]
    half: Option<Half>,
    /// How long to wait afterwards for a busy store
    #[arg(long, global = true, value_name = "SECONDS", default_value_t = 10)]
    wait: u64,
    /// Go on even if a profile gets no good snapshot
    #[arg(long, global = true)]
    force: bool,
    #[command(flatten)]
    change: Change,
    /// The update, or any other command that might harm the stores
    #[arg(last = true, required = true, value_name = "COMMAND")]
    words: Vec<OsString>,
}

#[derive(Debug, Subcommand)]
enum Half {
    /// Snapshot every profile, and print the token for `finish`
    #[command(after_help = "Example: token=$(statekeep guard begin)")]
    Begin,
    /// Look at every store, and put right what has gone wrong since `begin`
    #[command(after_help = "Example: statekeep guard finish \"$token\"")]
    Finish {
        /// What `begin` printed
        token: String,
    },
}

pub fn run(command: Command, context: &Context) -> Result<Report> {
    let root = context.root()?;
    let wait = Duration::from_secs(command.wait);
    let begin = || -> Result<GuardBegun> {
        let mut options = statekeep::GuardOptions::default();
        options.force = command.force;
        let begun = root.guard_begin(&context.homes(&root)?, options)?;
        begun.warnings.iter().for_each(|warning| context.warn(warning));
        Ok(begun)
    };
    match &command.half {
        Some(Half::Finish { token })
            if command.change.dry_run && !root.open_guards()?.contains(token) =>
        {
            Err(Error::new(
                ErrorKind::NotFound,
                format!("no guard is waiting with the token {token:?}"),
            ))
        }
        half if command.change.dry_run => {
            let names: Vec<_> =
                context.homes(&root)?.iter().map(|home| home.name().to_string()).collect();
            let mut report = Report::new(&json!({ "dry_run": true }));
            let plan = match half {
                None => "snapshot, run the command, and then check",
                Some(Half::Begin) => "snapshot",
                Some(Half::Finish { .. }) => "check, and if need be put right,",
            };
            report.line(format!("Would {plan} these profiles: {}.", names.join(", ")));
            Ok(report)
        }
        Some(Half::Begin) => {
            let begun = begin()?;
            let mut report = Report::new(&begun);
            report.line(&begun.token).essential();
            Ok(report)
        }
        Some(Half::Finish { token }) => finish(&root, token, wait),
        None => {
            let begun = begin()?;
            let ran = execute(&command.words, &root, context);
            // Ctrl-C was meant for the command, and an interrupted update needs looking at most of all.
            context.rearm();
            let mut report = finish(&root, &begun.token, wait).map_err(|error| {
                let hint =
                    format!("{}; then run `statekeep guard finish {}`", error.hint(), begun.token);
                error.with_hint(hint)
            })?;
            report.field("snapshots", &begun.snapshots);
            match ran {
                Ok(0) => report.field("command_status", 0),
                Ok(code) => report.field("command_status", code).status(Status::Passed(code)),
                Err(error) => report.fail(&error),
            };
            Ok(report)
        }
    }
}

fn execute(words: &[OsString], root: &Root, context: &Context) -> Result<u8> {
    let mut words = words.iter();
    let program = words.next().cloned().unwrap_or_default();
    let mut child = process::Command::new(&program);
    if context.global.home.is_some() {
        // The update must act on the home that we are guarding.
        child.env("HERMES_HOME", root.dir());
    }
    if context.global.json {
        child.stdout(std::io::stderr());
    }
    context.clear_progress();
    child.args(words).status().map(exit_code).map_err(|error| {
        Error::new(ErrorKind::NotFound, format!("cannot run {}: {error}", program.display()))
            .with_hint("check the command after `--`")
    })
}

/// As a shell reports it: 128 and the signal, for a command that was killed.
fn exit_code(status: ExitStatus) -> u8 {
    #[cfg(unix)]
    if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&status) {
        return u8::try_from(128 + signal).unwrap_or(1);
    }
    status.code().and_then(|code| u8::try_from(code).ok()).unwrap_or(1)
}

fn finish(root: &Root, token: &str, wait: Duration) -> Result<Report> {
    let finished = root.guard_finish(token, wait)?;
    let mut report = Report::new(&finished);
    report.field("token", token);
    for guarded in &finished.profiles {
        describe(&mut report, guarded, token);
    }
    if !finished.retired.is_empty() {
        report.line(format!(
            "Removed {} of earlier runs.",
            count(finished.retired.len() as u64, "snapshot")
        ));
    }
    Ok(report)
}

fn describe(report: &mut Report, guarded: &Guarded, token: &str) {
    use GuardOutcome::*;

    let verdict = guarded.found.as_ref().map(|health| health.verdict);
    let found = verdict.map_or("unchecked".into(), |verdict| verdict.to_string());
    let (snapshot, added) =
        (guarded.snapshot.as_deref().unwrap_or("?"), count(guarded.messages_added, "message"));
    let restored = format!("{found}; restored from this run's snapshot {snapshot}");
    let (status, what) = match guarded.outcome {
        Untouched => (Status::Done, found),
        Busy => (Status::Busy, format!("{found}; left alone")),
        Repaired => (Status::Done, format!("{found}; repaired, with nothing lost")),
        Restored if guarded.messages_lost > 0 => (
            Status::Damaged,
            format!(
                "{restored}, and verified; of what was newer, the damage took {}",
                count(guarded.messages_lost, "message")
            ),
        ),
        Restored if guarded.problem.is_some() => (
            Status::Damaged,
            format!(
                "{restored}, and verified; what was newer is still in the old file, for `db salvage` and `sessions merge`"
            ),
        ),
        Restored => (Status::Done, format!("{restored}, and verified")),
        RestoredUnverified => (Status::Busy, format!("{restored}, but not verified")),
        Merged => (
            Status::Done,
            format!("rolled back to an older store; merged {added} back from {snapshot}"),
        ),
        MergePending => (
            Status::Damaged,
            format!(
                "rolled back to an older store; {snapshot} has the history, and is not merged yet"
            ),
        ),
        RestorePending => (
            Status::Damaged,
            format!("{found}; {snapshot} has the history, and is not restored yet"),
        ),
        Unrepaired => {
            (Status::Damaged, format!("{found}; it could not be repaired, and was left alone"))
        }
        NoGoodSnapshot => (
            Status::Damaged,
            format!(
                "{found}, with history at stake; this run has no good snapshot, so it was left alone"
            ),
        ),
        other => (Status::Damaged, format!("{found}; {other:?}")),
    };
    let tone = match (status, guarded.outcome) {
        (_, Untouched) => Tone::Plain,
        (Status::Damaged, _) => Tone::Bad,
        _ => Tone::Warning,
    };
    report.status(status).toned(tone, format!("{}: {what}", guarded.profile));
    if guarded.outcome != Untouched {
        report.essential();
    }
    if matches!(guarded.outcome, Restored | RestoredUnverified) && guarded.messages_added > 0 {
        report.line(format!("  salvaged {added} newer than the snapshot"));
    }
    if let (Some(Verdict::Busy(_)), Some(health)) = (verdict, &guarded.found) {
        for holder in &health.holders {
            report.line(format!("  held by {holder}"));
        }
    }
    let kept = guarded
        .set_aside
        .as_ref()
        .map(|kept| format!("the old file is kept at {}", kept.display()));
    let next = match guarded.outcome {
        Unrepaired | NoGoodSnapshot => {
            Some(format!("next: statekeep -p {} doctor", guarded.profile))
        }
        outcome if outcome.is_settled() => None,
        _ => Some(format!("next, once nothing is in the way: statekeep guard finish {token}")),
    };
    for line in kept.iter().chain(&guarded.problem).chain(&next) {
        report.line(format!("  {line}"));
    }
}
