//! `statekeep guard`.

use std::ffi::OsString;
use std::process::{self, ExitStatus};
use std::time::Duration;

use clap::{Args, Subcommand};
use serde_json::json;
use statekeep::{Action, Advice, Error, ErrorKind, GuardBegun, Result, Root};

use super::guard_report;
use crate::args::Change;
use crate::context::Context;
use crate::report::{Report, Status};
use crate::signals;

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
        Some(Half::Finish { token }) => {
            Ok(guard_report::of(root.guard_finish(token, wait)?, token))
        }
        None => {
            let begun = begin()?;
            // An update that is interrupted needs looking after most of all.
            signals::shield();
            let ran = execute(&command.words, &root, context);
            context.progress().reset();
            let mut report = look_after(&root, &begun.token, wait, context).map_err(|error| {
                let finish =
                    Advice::new("; then run `{}`", Action::FinishGuard(begun.token.clone()));
                let advice = error.advice().and(finish);
                error.with_advice(advice)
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
    child.args(words).spawn().and_then(signals::wait_for).map(exit_code).map_err(|error| {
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

/// A signal may have stopped only the update's first process, so the run then stays open.
fn look_after(root: &Root, token: &str, wait: Duration, context: &Context) -> Result<Report> {
    if !signals::was_deferred() {
        return Ok(guard_report::of(root.guard_finish(token, wait)?, token));
    }
    context.warn("the update was interrupted; checking the stores before leaving");
    let mut report = guard_report::of(root.guard_check(token, wait)?, token);
    report.line("Parts of the update may still be running, so the guard stays open.");
    report.line(format!("  next, once they have ended: statekeep guard finish {token}"));
    Ok(report)
}
