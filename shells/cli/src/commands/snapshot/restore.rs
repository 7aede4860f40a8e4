//! `snapshot diff` and `snapshot restore`.

use std::path::PathBuf;

use clap::Args;
use statekeep::{
    Action, Diff, Error, ErrorKind, Home, Origin, ProfileName, Remedy, RestoreOptions, Restored,
    Result, Root, Scope, Snapshot, Surplus,
};

use crate::advice;
use crate::args::{Change, Place};
use crate::commands::sessions::merge_report;
use crate::context::Context;
use crate::report::{Report, Status};
use crate::terminal::Tone;
use crate::text::{self, count, one_line};

const MOST_LISTED: usize = 10;
const MOST_FILES: usize = 30;
fn kept_logins(diff: &Diff) -> String {
    let files = if diff.files_kept.is_empty() {
        String::new()
    } else {
        format!(", and with them all of {}", text::some_of(&diff.files_kept))
    };
    format!("The live logins stay{files}; `--old-logins` takes the snapshot's, which may be spent.")
}

#[derive(Debug, Args)]
#[command(after_help = "Example: statekeep snapshot restore latest --only memories/MEMORY.md")]
pub struct Command {
    /// A snapshot's id or folder, or `latest`
    pub id: PathBuf,
    #[command(flatten)]
    pub place: Place,
    /// Add the snapshot's history to the present one, and lose nothing
    #[arg(long)]
    merge: bool,
    /// Bring back this file or folder, and touch nothing else; may be repeated
    #[arg(long, value_name = "PATH", conflicts_with_all = ["merge", "sessions"])]
    only: Vec<PathBuf>,
    /// Bring back this conversation, and touch nothing else; may be repeated
    #[arg(long = "session", value_name = "ID")]
    sessions: Vec<String>,
    /// Put the snapshot's logins in the place of the live ones; they may be spent
    #[arg(long, conflicts_with_all = ["merge", "sessions"])]
    old_logins: bool,
    #[command(flatten)]
    change: Change,
}

pub fn preview(root: &Root, home: &Home, snapshot: &Snapshot) -> Result<Report> {
    Ok(show(&root.diff(home, snapshot)?, home, snapshot))
}

fn show(diff: &Diff, home: &Home, snapshot: &Snapshot) -> Report {
    let mut report = Report::new(diff);
    report.field("id", &snapshot.id).field("profile", home.name()).line(describe(
        diff,
        home.name(),
        snapshot,
    ));
    report
}

pub fn run(
    root: &Root,
    snapshot: &Snapshot,
    command: &Command,
    context: &Context,
) -> Result<Report> {
    let (change, mut options) = (command.change, RestoreOptions::default());
    options.old_logins = command.old_logins;
    if command.merge || !command.sessions.is_empty() {
        let merged = root.merge_sessions(
            &root.home(&snapshot.profile)?,
            snapshot,
            &command.sessions,
            change.into(),
        )?;
        return Ok(merge_report(&merged, change));
    }
    if command.only.is_empty() {
        return replace(
            root,
            &root.home_for(snapshot, change.dry_run)?,
            snapshot,
            options,
            change,
            context,
        );
    }
    let home = root.home(&snapshot.profile)?;
    replace(root, &home, &root.part_of(&home, snapshot, &command.only)?, options, change, context)
}

fn replace(
    root: &Root,
    home: &Home,
    snapshot: &Snapshot,
    options: RestoreOptions,
    change: Change,
    context: &Context,
) -> Result<Report> {
    if change.dry_run {
        let verification = snapshot.verify(context.progress())?;
        if !verification.ok {
            let message =
                format!("this snapshot would not restore: {}", verification.problems.join("; "));
            return Err(Error::new(ErrorKind::Corrupt, message)
                .at(&snapshot.path)
                .with_hint("use another snapshot"));
        }
        let mut report = show(&root.plan_restore(home, snapshot, options)?, home, snapshot);
        report.field("dry_run", true);
        return Ok(report);
    }
    let mut refused = None;
    let confirm = |diff: &Diff| {
        let mut loss = describe(diff, home.name(), snapshot);
        if snapshot.scope != Scope::Part {
            loss += "\n`--merge` would bring its history back and lose nothing.";
        }
        context.confirm(change, &loss, "yes").inspect_err(|_| refused = Some(diff.clone()))
    };
    let restored = match (root.restore_with(home, snapshot, options, confirm), refused) {
        (Ok(restored), _) => restored,
        (Err(error), None) => return Err(error),
        (Err(error), Some(diff)) => {
            let mut report = Report::new(&diff);
            report.field("restored", false).fail(&error);
            return Ok(report);
        }
    };
    let mut report = Report::new(&restored);
    report.field("id", &snapshot.id).field("profile", home.name()).field("restored", true);
    describe_outcome(&mut report, &restored, home.name(), snapshot);
    Ok(report)
}

pub fn describe_outcome(
    report: &mut Report,
    restored: &Restored,
    profile: &ProfileName,
    snapshot: &Snapshot,
) {
    let files = [&restored.diff.files_replaced[..], &restored.diff.files_regained].concat();
    if snapshot.scope != Scope::Part || restored.store.is_some() {
        describe_store(report, restored, profile, snapshot);
    } else if files.is_empty() && restored.diff.keeps_logins {
        report.line(format!("No file of {profile} is restored."));
    } else if files.is_empty() {
        report.line(format!("{profile} has those files as {} does already.", snapshot.id));
    } else {
        report.line(format!(
            "Restored {} from {}, and nothing else.",
            text::some_of(&files),
            snapshot.id
        ));
    }
    if snapshot.scope == Scope::Quick && !matches!(snapshot.origin, Origin::Restore | Origin::Merge)
    {
        report.line("That snapshot has no persona, skills, scripts, hooks or plugins; those are as they were.");
    }
    for file in snapshot.unread.keys().filter(|_| snapshot.scope != Scope::Part) {
        report.warn(format!(
            "{file} was not restored: it could not be read when the snapshot was taken"
        ));
    }
    let undo = format!("statekeep -p {} snapshot restore {}", profile, restored.set_aside);
    report.line(match &restored.damaged_store {
        None => format!("To undo: {}", advice::in_this_root(undo)),
        Some(damaged) => format!(
            "The damaged store is kept at {}. `statekeep db salvage` and then `sessions merge` \
             bring back what it has that is newer.",
            damaged.display()
        ),
    });
    if restored.diff.keeps_logins {
        report.line(kept_logins(&restored.diff));
    }
    if let Some(who) = &restored.restart {
        report.warn(text::restart(who));
    }
    for warning in &restored.warnings {
        report.warn(warning);
    }
}

fn describe_store(
    report: &mut Report,
    restored: &Restored,
    profile: &ProfileName,
    snapshot: &Snapshot,
) {
    report.line(format!(
        "Restored {} from {}: {} lost, {} back.",
        profile,
        snapshot.id,
        if restored.diff.complete {
            amount(&restored.diff.lost)
        } else {
            "an unknown amount".into()
        },
        amount(&restored.diff.regained)
    ));
    match (restored.verified, &restored.store) {
        (true, Some(store)) if store.is_trouble() => report.toned(
            Tone::Warning,
            format!(
                "Its rows are sound, but the store is {}. Run `{}`.",
                store.verdict,
                on_profile(Action::Repair, profile)
            ),
        ),
        (true, _) => report.toned(Tone::Good, "Verified: the store passes its check."),
        (false, store) => {
            let status = if store.as_ref().is_some_and(|store| store.is_trouble()) {
                Status::Damaged
            } else {
                Status::Busy
            };
            let why = store
                .as_ref()
                .map_or("could not be checked".into(), |store| format!("is {}", store.verdict));
            report.status(status).toned(
                Tone::Warning,
                format!(
                    "Restored, not verified: the store {why}. Run `{}`.",
                    on_profile(Action::Check, profile)
                ),
            )
        }
    };
}

fn amount(surplus: &Surplus) -> String {
    format!("{} and {}", count(surplus.sessions, "session"), count(surplus.messages, "message"))
}

pub fn describe(diff: &Diff, profile: &ProfileName, snapshot: &Snapshot) -> String {
    let mut lines = vec![format!(
        "Restoring {} from {}, taken {}:",
        profile,
        snapshot.id,
        text::age(snapshot.created)
    )];
    if !diff.complete {
        lines.push(format!(
            "The store is damaged, so more may be lost than this shows. `{}` would keep more.",
            on_profile(Action::Repair, profile)
        ));
    }
    for (verb, surplus, files) in [
        ("loses", &diff.lost, &diff.files_replaced),
        ("brings back", &diff.regained, &diff.files_regained),
    ] {
        let dates = surplus.first_at.zip(surplus.last_at);
        let dates = dates.map(|(first, last)| {
            format!(", from {} to {} UTC", text::date(first), text::date(last))
        });
        if (snapshot.scope != Scope::Part && files.is_empty())
            || surplus.sessions + surplus.messages > 0
        {
            lines.push(format!("It {verb} {}{}.", amount(surplus), dates.unwrap_or_default()));
        } else if !files.is_empty() {
            lines.push(format!("It {verb}:"));
        }
        for one in surplus.conversations.iter().take(MOST_LISTED) {
            let title = one.title.as_deref().unwrap_or("(no title)");
            lines.push(one_line(&format!(
                "  {}  {title}  ({})",
                one.id,
                count(one.messages, "message")
            )));
        }
        if surplus.conversations.len() > MOST_LISTED {
            lines.push("  and more (see --json)".into());
        }
        lines.extend(
            surplus
                .titles
                .iter()
                .take(MOST_LISTED)
                .map(|title| one_line(&format!("  the title \"{title}\""))),
        );
        lines.extend(
            files
                .iter()
                .take(MOST_FILES)
                .map(|file| one_line(&format!("  this version of {file}{}", with_it(diff, file)))),
        );
        if let Some(more @ 1..) = files.len().checked_sub(MOST_FILES) {
            lines.push(format!("  and {} (see --json)", count(more as u64, "other file")));
        }
    }
    lines.extend(diff.keeps_logins.then(|| kept_logins(diff)));
    lines.join("\n")
}

fn with_it(diff: &Diff, file: &str) -> String {
    let Some(gone) = diff.entries_lost.iter().find(|it| it.file == file) else {
        return String::new();
    };
    let names = if gone.names.is_empty() {
        String::new()
    } else {
        format!(" ({})", text::some_of(&gone.names))
    };
    format!(", and with it {} of its {} {}{names}", gone.count, gone.of, gone.what)
}

fn on_profile(action: Action, profile: &ProfileName) -> String {
    advice::command(&Remedy::from(action).aimed_at(Some(profile), None))
}
