//! `snapshot diff` and `snapshot restore`.

use statekeep::{
    Action, Diff, Error, ErrorKind, Home, Remedy, RestoreOptions, Result, Root, Snapshot, Surplus,
};

use crate::advice;
use crate::args::Change;
use crate::context::Context;
use crate::report::{Report, Status};
use crate::terminal::Tone;
use crate::text::{self, count, one_line};

const MOST_LISTED: usize = 10;
const KEEPS_LOGINS: &str =
    "The live logins stay; `--old-logins` takes the snapshot's, which may be spent.";

pub fn preview(root: &Root, home: &Home, snapshot: &Snapshot) -> Result<Report> {
    Ok(show(&root.diff(home, snapshot)?, home, snapshot))
}

fn show(diff: &Diff, home: &Home, snapshot: &Snapshot) -> Report {
    let mut report = Report::new(diff);
    report
        .field("id", &snapshot.id)
        .field("profile", home.name())
        .line(describe(diff, home, snapshot));
    report
}

pub fn run(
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
        let loss = format!(
            "{}\n`--merge` would bring its history back and lose nothing.",
            describe(diff, home, snapshot)
        );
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
    report.line(format!(
        "Restored {} from {}: {} lost, {} back.",
        home.name(),
        snapshot.id,
        if restored.diff.complete {
            amount(&restored.diff.lost)
        } else {
            "an unknown amount".into()
        },
        amount(&restored.diff.regained)
    ));
    match (restored.verified, &restored.store) {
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
                    on_profile(Action::Check, home)
                ),
            )
        }
    };
    let undo = format!("statekeep -p {} snapshot restore {}", home.name(), restored.set_aside);
    report.line(match &restored.damaged_store {
        None => format!("To undo: {}", advice::in_this_root(undo)),
        Some(damaged) => format!(
            "The damaged store is kept at {}. `statekeep db salvage` and then `sessions merge` \
             bring back what it has that is newer.",
            damaged.display()
        ),
    });
    if restored.diff.keeps_logins {
        report.line(KEEPS_LOGINS);
    }
    if let Some(who) = &restored.restart {
        report.warn(text::restart(who));
    }
    for warning in &restored.warnings {
        report.warn(warning);
    }
    Ok(report)
}

fn amount(surplus: &Surplus) -> String {
    format!("{} and {}", count(surplus.sessions, "session"), count(surplus.messages, "message"))
}

fn describe(diff: &Diff, home: &Home, snapshot: &Snapshot) -> String {
    let mut lines = vec![format!(
        "Restoring {} from {}, taken {}:",
        home.name(),
        snapshot.id,
        text::age(snapshot.created)
    )];
    if !diff.complete {
        lines.push(format!(
            "The store is damaged, so more may be lost than this shows. `{}` would keep more.",
            on_profile(Action::Repair, home)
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
        lines.push(format!("It {verb} {}{}.", amount(surplus), dates.unwrap_or_default()));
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
        lines.extend(files.iter().map(|file| one_line(&format!("  this version of {file}"))));
    }
    lines.extend(diff.keeps_logins.then(|| KEEPS_LOGINS.into()));
    lines.join("\n")
}

fn on_profile(action: Action, home: &Home) -> String {
    advice::command(&Remedy::from(action).aimed_at(Some(home.name()), None))
}
