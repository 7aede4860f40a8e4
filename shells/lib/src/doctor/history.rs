//! History that is at risk for want of a snapshot, or that lies in a file that was set aside.

use std::path::{Path, PathBuf};

use super::{Finding, Severity, command};
use crate::merge::compare;
use crate::replace::set_aside;
use crate::snapshot::{self, Counts};
use crate::sys::fs;
use crate::{Depth, Home, Result, Root, health, sqlite};

/// A snapshot is far behind once it lacks this many messages, or any that are this much newer.
const MANY_MESSAGES: u64 = 500;
const LONG_TIME: f64 = 7.0 * 86_400.0;

pub(super) fn findings(root: &Root, home: &Home) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    let mut warn = |kind, path: &Path, message: String, next: String| {
        findings.push(Finding::new(kind, Severity::Warning, home.name(), path, message, next));
    };
    let store = home.store();
    let listing = snapshot::of_home(home.dir(), Some(home.name()))?;
    for problem in listing.unreadable {
        warn(
            "unreadable-snapshot",
            home.dir(),
            problem,
            "correct that snapshot, or remove it".into(),
        );
    }
    let live = match fs::size(&store)? {
        0 => Counts::default(),
        // A store that cannot be read has its own finding, and cannot be compared with anything.
        _ => match sqlite::open_read_only(&store).and_then(|db| Counts::of(&db)) {
            Ok(counts) => counts,
            Err(_) => return Ok(findings),
        },
    };

    match listing.snapshots.iter().find(|snapshot| snapshot.looks_good()) {
        None if live.messages > 0 => {
            warn(
                "no-snapshot",
                &store,
                format!("its {} messages are in no snapshot", live.messages),
                command(home, "backup"),
            );
        }
        None => {}
        Some(newest) => {
            let (behind, counts) = (
                compare::behind(&newest.store(), &store).unwrap_or(0),
                newest.counts.unwrap_or_default(),
            );
            let gap = live.last_message_at.unwrap_or(0.0)
                - counts.last_message_at.unwrap_or(f64::MAX).min(newest.created as f64);
            if behind >= MANY_MESSAGES || (behind > 0 && gap > LONG_TIME) {
                let message = format!(
                    "the newest good snapshot, {}, lacks {behind} of its messages",
                    newest.id
                );
                warn("stale-snapshot", &newest.path, message, command(home, "backup"));
            }
            let lacking = compare::behind(&store, &newest.store()).unwrap_or(0);
            if live.has_rows() && live.sequence < counts.sequence && lacking > 0 {
                let message = format!(
                    "the store is older than the snapshot {}, and lacks {lacking} of its messages",
                    newest.id
                );
                warn(
                    "rolled-back",
                    &store,
                    message,
                    command(
                        home,
                        &format!("snapshot restore --merge {}", quoted(Path::new(&newest.id))),
                    ),
                );
            }
        }
    }

    for (file, is_ours) in set_aside_files(home)? {
        let is_sound = || {
            health::examine(&file, health::Sharing::Still, Depth::Pages, root.progress())
                .is_ok_and(|health| health.verdict.rows_are_sound())
        };
        match compare::behind(&store, &file) {
            Ok(0) => {}
            Ok(lacking) if is_sound() => {
                let message =
                    format!("{} holds {lacking} messages that the store lacks", file.display());
                warn(
                    "set-aside-history",
                    &file,
                    message,
                    command(home, &format!("sessions merge {}", quoted(&file))),
                );
            }
            // What we set aside as damaged has been salvaged already.
            _ if is_ours || fs::name(&file).is_some_and(|name| name.contains(".zeroed-")) => {}
            _ => {
                let message = format!(
                    "Hermes set {} aside as damaged; it may hold history that the store lacks",
                    file.display()
                );
                let salvage = format!("statekeep db salvage {} --output found.db", quoted(&file));
                warn(
                    "set-aside-history",
                    &file,
                    message,
                    format!("{salvage}; {}", command(home, "sessions merge found.db")),
                );
            }
        }
    }
    Ok(findings)
}

/// Each earlier store that we or Hermes kept, and whether it was we.
fn set_aside_files(home: &Home) -> Result<Vec<(PathBuf, bool)>> {
    let ours =
        set_aside::list(home.dir())?.into_iter().filter(|(_, receipt)| receipt.file == "state.db");
    let is_kept = |name: &str| {
        let is_sidecar = sqlite::SIDECARS.iter().any(|suffix| name.ends_with(suffix));
        name.starts_with("state.db.")
            && !is_sidecar
            && (name.ends_with(".bak") || name.contains(".malformed-backup-"))
    };
    let hermes =
        fs::list(home.dir())?.into_iter().filter(|file| fs::name(file).is_some_and(is_kept));
    Ok(ours
        .map(|(dir, receipt)| (dir.join(receipt.file), true))
        .chain(hermes.map(|file| (file, false)))
        .collect())
}

/// A path as one word of a shell command.
pub(super) fn quoted(path: &Path) -> String {
    let text = path.to_string_lossy();
    match text.chars().all(|c| c.is_alphanumeric() || "/._-".contains(c)) {
        true => text.into(),
        false if cfg!(windows) => format!("\"{text}\""),
        false => format!("'{}'", text.replace('\'', "'\\''")),
    }
}
