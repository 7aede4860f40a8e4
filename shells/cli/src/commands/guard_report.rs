//! What the guard says of each profile.

use std::collections::BTreeMap;

use statekeep::{
    Action, Damage, GuardFinished, GuardOutcome, Guarded, Mended, Remedy, SpareReason, Verdict,
};

use super::snapshot;
use crate::advice::in_this_root;
use crate::report::{Report, Status};
use crate::terminal::Tone;
use crate::text::{count, restart, some_of};

const WAL_IS_DELETED: &str =
    "its WAL was deleted; next, before you stop any process: statekeep doctor --fix";

pub fn of(finished: GuardFinished, token: &str) -> Report {
    let mut report = Report::new(&finished);
    report.field("token", token);
    for guarded in &finished.profiles {
        describe(&mut report, guarded, token);
    }
    if !finished.retired.is_empty() {
        let retired = count(finished.retired.len() as u64, "snapshot");
        report.line(format!("Removed {retired} of earlier runs."));
    }
    let mut last_copies = finished.spared.clone();
    last_copies.retain(|one| !matches!(one.reason, SpareReason::Pinned | SpareReason::Needed));
    snapshot::describe_spared(&mut report, &last_copies);
    report.hold(finished);
    report
}

fn describe(report: &mut Report, guarded: &Guarded, token: &str) {
    use GuardOutcome::*;

    let (status, what) = summary(guarded);
    let tone = match (status, guarded.outcome) {
        (_, Untouched) if guarded.gone.is_empty() => Tone::Plain,
        (Status::Damaged, _) => Tone::Bad,
        _ => Tone::Warning,
    };
    report.status(status).toned(tone, format!("{}: {what}", guarded.profile));
    if guarded.outcome != Untouched {
        report.essential();
    }
    if let Some(commits @ 1..) = guarded.found.as_ref().map(|health| health.lost_commits) {
        let commits = count(commits.into(), "commit");
        let line = format!("  its WAL lost {commits} to a damaged frame; see `statekeep doctor`");
        report.status(Status::Damaged).toned(Tone::Bad, line);
    }
    if matches!(guarded.outcome, Restored | RestoredUnverified) {
        describe_newer(report, guarded);
    }
    if let Some(who) = &guarded.restart {
        report.toned(Tone::Warning, format!("  {}", restart(who)));
    }
    if let Some(health) = guarded.found.as_ref().filter(|it| matches!(it.verdict, Verdict::Busy(_)))
    {
        for holder in &health.holders {
            report.line(format!("  held by {holder}"));
        }
    }
    guarded.mended.iter().for_each(|mended| describe_mended(report, guarded, mended));
    describe_changes(report, guarded);
    let kept = guarded.set_aside.as_ref();
    let kept = kept.map(|kept| format!("the old file is kept at {}", kept.display()));
    let found = guarded.found.as_ref().map(|health| health.verdict);
    let next = match guarded.outcome {
        _ if guarded.found.as_ref().is_some_and(|health| health.is_displaced) => {
            Some(WAL_IS_DELETED.into())
        }
        Unrepaired | NoGoodSnapshot => {
            Some(format!("next: statekeep -p {} doctor", guarded.profile))
        }
        Untouched | Repaired if found == Some(Verdict::Corrupt(Damage::Text)) => {
            Some(format!("next: statekeep -p {} db check --deep", guarded.profile))
        }
        _ if guarded.is_worth_retrying() => {
            Some(format!("next, once nothing is in the way: statekeep guard finish {token}"))
        }
        _ => None,
    };
    for line in kept.iter().chain(&guarded.problem).chain(&next.map(in_this_root)) {
        report.line(format!("  {line}"));
    }
}

fn describe_mended(report: &mut Report, guarded: &Guarded, mended: &Mended) {
    let files = some_of(&mended.files);
    let plain =
        if mended.outcome == GuardOutcome::Busy { "unreadable" } else { "emptied or unparseable" };
    let found = mended.found.as_ref().map_or(plain.into(), |it| it.verdict.to_string());
    let (status, what) = match (mended.outcome, mended.rows_from_snapshot) {
        _ if mended.found.as_ref().is_some_and(|it| it.is_displaced) => {
            (Status::Busy, in_this_root(WAL_IS_DELETED))
        }
        (GuardOutcome::Busy, _) if mended.is_worth_retrying() => {
            (Status::Busy, "not checked".into())
        }
        (GuardOutcome::Busy, _) => (Status::Done, "not checked".into()),
        (GuardOutcome::Repaired, 0) => (Status::Done, "repaired, with nothing lost".into()),
        (GuardOutcome::Repaired, rows) => (
            Status::Done,
            format!("repaired, with {} as in this run's snapshot", count(rows, "row")),
        ),
        (GuardOutcome::Restored, _) if mended.found.is_some() => (
            Status::Done,
            "put back as before the update, without any row that was written since".into(),
        ),
        (GuardOutcome::Restored, _) => (Status::Done, "put back as before the update".into()),
        _ => (Status::Damaged, "sound before the update, and not put right".to_owned()),
    };
    let tone = if status == Status::Done { Tone::Warning } else { Tone::Bad };
    report.essential().status(status).prose(tone, format!("  {files}: {found}; {what}"));
    let kept = mended
        .set_aside
        .iter()
        .map(|kept| format!("what the update left is kept at {}", kept.display()));
    let restore = guarded.snapshot.clone().filter(|_| status == Status::Damaged);
    let restore = restore.map(|id| Remedy::from(Action::RestoreOnly(mended.files.clone(), id)));
    let next = restore
        .map(|it| format!("next: {}", in_this_root(it.aimed_at(Some(&guarded.profile), None))));
    kept.chain(mended.problem.clone())
        .chain(next)
        .for_each(|line| _ = report.line(format!("    {line}")));
}

fn describe_changes(report: &mut Report, guarded: &Guarded) {
    let mut folders = BTreeMap::<_, Vec<_>>::new();
    for file in &guarded.changed {
        folders.entry(file.split('/').next()).or_default().push(file);
    }
    let name = |(folder, files): (Option<&str>, Vec<&String>)| match files[..] {
        [file] => file.clone(),
        _ => format!("{} in {}/", count(files.len() as u64, "file"), folder.unwrap_or_default()),
    };
    if !folders.is_empty() {
        report.line(format!(
            "  changed: {}",
            some_of(&Vec::from_iter(folders.into_iter().map(name)))
        ));
    }
    for loss in &guarded.gone {
        let tone = if loss.gone.is_large { Tone::Bad } else { Tone::Warning };
        report.essential().prose(tone, format!("  {}", loss.gone));
        report.line(format!("    next: {}", in_this_root(&loss.remedy)));
    }
    if let Some(command) = &guarded.stop_pruning {
        report.line(format!(
            "  Hermes deletes old chats by itself. To keep them, first run: {command}"
        ));
    }
    if let Some(id) = guarded.snapshot.as_ref().filter(|_| !guarded.gone.is_empty()) {
        report.prose(
            Tone::Plain,
            format!("  That may have been meant, so it was not put back. {id} has it."),
        );
    }
}

fn summary(guarded: &Guarded) -> (Status, String) {
    use GuardOutcome::*;
    use Status::{Damaged, Done};

    let found = guarded.found.as_ref();
    let was_cut_short = found.is_some_and(|health| health.verdict == Verdict::Ok);
    let found = found.map_or("unchecked".into(), |health| health.verdict.to_string());
    let snapshot = guarded.snapshot.as_deref().unwrap_or("?");
    let restored = if was_cut_short {
        format!("an earlier run was cut short while it restored {snapshot}; went on with that")
    } else {
        format!("{found}; restored from this run's snapshot {snapshot}")
    };
    let rolled_back = "rolled back to an older store";
    match guarded.outcome {
        Untouched if !guarded.gone.is_empty() => {
            (Done, "its store is sound, but something is gone".into())
        }
        Untouched if !guarded.mended.is_empty() => (Done, "its store is sound".into()),
        Untouched => (Done, found),
        Busy => (Status::Busy, format!("{found}; left alone")),
        Repaired if guarded.rows_from_snapshot > 0 => {
            let rows = count(guarded.rows_from_snapshot, "row");
            let limit = "any edit to those since then is lost";
            (
                Done,
                format!("{found}; repaired, with {rows} taken from this run's snapshot; {limit}"),
            )
        }
        Repaired => (Done, format!("{found}; repaired, with nothing lost")),
        Restored if guarded.problem.is_some() => {
            (Damaged, format!("{restored}, and verified; what was newer could not all be read"))
        }
        Restored => (Done, format!("{restored}, and verified")),
        RestoredUnverified => (Status::Busy, format!("{restored}, but not verified")),
        NewerPending => (Damaged, format!("{restored}; what was newer is not added back yet")),
        Merged => {
            let added = count(guarded.messages_added, "message");
            (Done, format!("{rolled_back}; merged {added} back from {snapshot}"))
        }
        MergePending => {
            (Damaged, format!("{rolled_back}; {snapshot} has the history, and is not merged yet"))
        }
        RestorePending => {
            (Damaged, format!("{found}; {snapshot} has the history, and is not restored yet"))
        }
        Unrepaired => (Damaged, format!("{found}; it could not be repaired, and was left alone")),
        NoGoodSnapshot => {
            let why = "this run has no good snapshot, so none was used";
            (Damaged, format!("{found}, with history at stake; {why}"))
        }
        ProfileGone => {
            let advice = "if that was not meant, `statekeep restore SOURCE -p NAME` brings back a copy that is kept elsewhere";
            (Damaged, format!("the profile is gone, with its snapshots; {advice}"))
        }
        other => (Damaged, format!("{found}; {other:?}")),
    }
}

/// What became of the rows that were newer than a snapshot which was restored.
fn describe_newer(report: &mut Report, guarded: &Guarded) {
    if guarded.messages_added > 0 {
        let added = count(guarded.messages_added, "message");
        report.line(format!("  salvaged {added} newer than the snapshot"));
    }
    if guarded.messages_lost > 0 {
        let lost = count(guarded.messages_lost, "message");
        report.status(Status::Damaged);
        report.toned(Tone::Bad, format!("  of what was newer, the damage took {lost}"));
    }
    if guarded.changes_undone > 0 {
        let rows = count(guarded.changes_undone, "other row");
        let line =
            format!("  changes to {rows} are undone; `db salvage` reads what is left of them");
        report.status(Status::Damaged).toned(Tone::Bad, line);
    }
    if !guarded.newer_is_counted {
        report
            .line("  too little is left to tell if more was written after the snapshot, and lost");
    }
}
