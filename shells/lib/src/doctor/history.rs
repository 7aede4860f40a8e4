//! History that is at risk for want of a snapshot, or that lies in a file that was set aside.

use std::path::{Path, PathBuf};

use statekeep_core::restore::retention::Shortfall;
use statekeep_hermes::manifest::Counts;
use statekeep_sqlite::replace::set_aside;
use statekeep_sqlite::sys::{fs, paths};
use statekeep_sqlite::{Action, Advice, Depth, Progress, Result, db};

use super::{DoctorOptions, Finding, Severity};
use crate::hermes::{self, compare, counts};
use crate::home::Home;
use crate::snapshot::Listing;

/// A snapshot is far behind once it lacks this many messages, or any that are this much newer.
const MANY_MESSAGES: u64 = 500;
const LONG_TIME: f64 = 7.0 * 86_400.0;

pub(super) fn findings(
    home: &Home,
    listing: &Listing,
    options: &DoctorOptions,
    progress: &Progress,
) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    let warning = |kind, path: &Path, message: String, next: Advice| {
        Finding::new(kind, Severity::Warning, home.name(), path, message, next)
    };
    let store = home.store();
    for problem in &listing.unreadable {
        findings.push(warning(
            "unreadable-snapshot",
            home.dir(),
            problem.to_string(),
            "correct that snapshot, or remove it".into(),
        ));
    }
    let live = match fs::size(&store)? {
        0 => Counts::default(),
        // A store that cannot be read has its own finding, and cannot be compared with anything.
        _ => match db::open_read_only(&store).and_then(|db| counts::of(&db)) {
            Ok(counts) => counts,
            Err(_) => return Ok(findings),
        },
    };

    match listing.snapshots.iter().find(|snapshot| snapshot.looks_good()) {
        None if live.messages > 0 && listing.unreachable.is_empty() => {
            findings.push(warning(
                "no-snapshot",
                &store,
                format!("its {} messages are in no snapshot", live.messages),
                Action::Backup.into(),
            ));
        }
        None => {}
        Some(newest) => {
            let (behind, counts) =
                (newest.behind(&store).unwrap_or(0), newest.counts.unwrap_or_default());
            let gap = live.last_message_at.unwrap_or(0.0)
                - counts.last_message_at.unwrap_or(f64::MAX).min(newest.created as f64);
            if behind >= MANY_MESSAGES || (behind > 0 && gap > LONG_TIME) {
                let message = format!(
                    "the newest good snapshot, {}, lacks {behind} of its messages",
                    newest.id
                );
                findings.push(warning(
                    "stale-snapshot",
                    &newest.path,
                    message,
                    Action::Backup.into(),
                ));
            }
        }
    }
    let lost = listing.snapshots.iter().filter(|_| live.has_rows()).find_map(|one| {
        let Shortfall::Lost(lacking) = one.shortfall(home, &listing.snapshots) else { return None };
        Some((one, lacking))
    });
    if let Some((ahead, lacking)) = lost {
        if !options.dry_run {
            // A home that we may not write to is still worth looking at.
            let _ = ahead.remember_rollback(home, lacking);
        }
        let message = format!(
            "the store was rolled back, and lacks {lacking} messages of the snapshot {}",
            ahead.id
        );
        let next = Action::MergeSnapshot(ahead.reference());
        findings.push(Finding::new(
            "rolled-back",
            Severity::Problem,
            home.name(),
            &store,
            message,
            next,
        ));
    }

    for (file, is_salvaged) in set_aside_files(home)? {
        let is_sound = || {
            hermes::check_copy(&file, Depth::Pages, progress)
                .is_ok_and(|health| health.verdict.rows_are_sound())
        };
        match compare::behind(&store, &file) {
            Ok(0) => {}
            Ok(lacking) if is_sound() => {
                let message =
                    format!("{} holds {lacking} messages that the store lacks", file.display());
                findings.push(warning(
                    "set-aside-history",
                    &file,
                    message,
                    Action::Merge(file.display().to_string()).into(),
                ));
            }
            _ if is_salvaged || fs::name(&file).is_some_and(|name| name.contains(".zeroed-")) => {}
            _ => {
                let message = format!(
                    "{} was set aside as damaged; it may hold history that the store lacks",
                    file.display()
                );
                let salvage = Advice::new("{}; ", Action::Salvage("found.db".into()));
                findings.push(warning(
                    "set-aside-history",
                    &file,
                    message,
                    salvage.aimed_at(None, Some(&file)).and(Action::Merge("found.db".into())),
                ));
            }
        }
    }
    Ok(findings)
}

/// Each earlier store that we or Hermes kept, and whether it has been salvaged already.
fn set_aside_files(home: &Home) -> Result<Vec<(PathBuf, bool)>> {
    let ours =
        set_aside::list(home.dir())?.into_iter().filter(|(_, receipt)| receipt.file == "state.db");
    let is_kept = |name: &str| {
        let is_sidecar = paths::SIDECARS.iter().any(|suffix| name.ends_with(suffix));
        name.starts_with("state.db.")
            && !is_sidecar
            && (name.ends_with(".bak") || name.contains(".malformed-backup-"))
    };
    let hermes =
        fs::list(home.dir())?.into_iter().filter(|file| fs::name(file).is_some_and(is_kept));
    Ok(ours
        .map(|(dir, receipt)| (dir.join(receipt.file), receipt.reason != "restore"))
        .chain(hermes.map(|file| (file, false)))
        .collect())
}
