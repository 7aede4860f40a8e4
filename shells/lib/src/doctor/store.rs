//! The health of a profile's store, and its repair.

use statekeep_core::health::repair::{Repair, Tolerance};
use statekeep_core::health::{Obstacle, Verdict};
use statekeep_sqlite::check::Topic;
use statekeep_sqlite::{Action, Advice, Health, Result};

use super::{DoctorOptions, Finding, Severity, StoreHealth, failure};
use crate::health;
use crate::home::Home;
use crate::locked::Locked;
use crate::recovery::Locker;
use crate::repair::{self, Filler};

pub(super) fn examine(
    locker: Locker<'_>,
    home: &Home,
    options: &DoctorOptions,
    stores: &mut Vec<StoreHealth>,
) -> Result<Vec<Finding>> {
    let mut health = health::check(home.store(), options.depth(), locker.progress)?;
    let mut findings = Vec::from_iter(store_finding(home, &health));
    let repair = |locked: Locked<'_>| {
        repair::repair(locked, Repair::new(Tolerance::Lossless), &home.store(), Filler::NewestGood)
    };
    let repaired = (options.fix && health.first_repair().is_some()).then(|| locker.run(repair));
    match (repaired, findings.first_mut()) {
        (Some(Ok(repaired)), Some(first)) if repaired.after.verdict != health.verdict => {
            first.fixed = true;
            if let Some(kept) = &repaired.set_aside {
                first.message += &format!("; the old file is kept at {}", kept.display());
            }
            health = repaired.after;
            findings.extend(store_finding(home, &health));
        }
        (Some(Err(error)), _) => findings.push(failure(home, error)?),
        _ => {}
    }
    for (topic, text) in health.warnings_by_topic() {
        let warning = |kind, advice: Advice| {
            Finding::new(kind, Severity::Warning, home.name(), &health.path, text, advice)
        };
        findings.push(match topic {
            Topic::UnfinishedRebuild => {
                let fixed =
                    options.fix && locker.run(|it| repair::reindex(it, &health.path)).is_ok();
                Finding { fixed, ..warning("unfinished", Action::Reindex.into()) }
            }
            Topic::SearchDrift => warning("search-drift", "nothing needs doing".into()),
            Topic::NotChecked => {
                warning("not-checked", "only the program that made it can check it".into())
            }
            Topic::Text => {
                warning("odd-text", "read that row, and correct it if it is wrong".into())
            }
            Topic::Wal if health.lost_commits > 0 => continue,
            Topic::Wal => {
                let advice =
                    "see whether the last messages are there; a kept WAL may then be removed";
                warning("damaged-wal", advice.into())
            }
        });
    }
    stores.push(StoreHealth { profile: home.name().clone(), health });
    Ok(findings)
}

fn store_finding(home: &Home, health: &Health) -> Option<Finding> {
    let (kind, severity) = match health.verdict {
        // That has a finding of its own.
        Verdict::Busy(_) if health.is_displaced => return None,
        Verdict::Busy(Obstacle::NeedsRecovery) => ("needs-recovery", Severity::Busy),
        Verdict::Busy(_) => ("busy-store", Severity::Busy),
        Verdict::Corrupt(_) => ("damaged-store", Severity::Problem),
        _ if health.lost_commits > 0 => {
            let commits = health.lost_commits;
            let message = format!(
                "{commits} commits lie behind a damaged frame of the WAL, where SQLite ignores them"
            );
            let next = Action::Repair;
            return Some(Finding::new(
                "lost-commits",
                Severity::Problem,
                home.name(),
                &health.path,
                message,
                next,
            ));
        }
        _ if health.history_lost => ("lost-history", Severity::Problem),
        _ if health.is_trouble() => ("empty-store", Severity::Problem),
        _ => return None,
    };
    let mut message = format!("the store is {}", health.verdict);
    if health.history_lost {
        message += ", and it once had history";
    }
    if let Some(detail) = health.details.first() {
        message += &format!(": {detail}");
    }
    let next = match (health.first_repair(), health.history_lost) {
        (Some(_), _) => Action::Repair.into(),
        (None, true) => Action::ListSnapshots.into(),
        (None, false) => health.next_step().unwrap_or_default(),
    };
    Some(Finding::new(kind, severity, home.name(), &health.path, message, next))
}
