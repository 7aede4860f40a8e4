//! A home's databases, other than its store.

use statekeep_core::health::Verdict;
use statekeep_core::restore::InsidePath;
use statekeep_hermes::files::STORE;
use statekeep_hermes::manifest::Scope;
use statekeep_sqlite::{Action, Advice, Result};

use super::{Finding, Severity, Visit, deleted};
use crate::health;
use crate::snapshot::contents::Walk;
use crate::snapshot::{Snapshot, take};

pub(super) fn findings(visit @ Visit { home, .. }: &Visit<'_>) -> Result<Vec<Finding>> {
    let (snapshots, depth, progress) =
        (&visit.listing.snapshots, visit.options.depth(), visit.locker.progress);
    let walk = Walk {
        known: take::known_databases(snapshots.iter()),
        ..Walk::new(home.dir(), Scope::Agent)
    };
    let mut findings = Vec::new();
    for file in walk.run()?.databases.iter().filter(|file| file.as_str() != STORE) {
        let health = health::check(home.dir().join(file.as_str()), depth, progress)?;
        if !health.holders.is_empty() {
            findings.extend(deleted::finding(visit, &health.path)?);
        }
        if health.verdict.rows_are_sound() {
            findings.extend(deleted::rescued(visit, &health.path)?);
        }
        let repair = Advice::from(Action::Repair).aimed_at(None, Some(&health.path));
        let restore = last_good(snapshots, file)
            .map(|it| Action::RestoreOnly(vec![file.to_string()], it.reference()));
        let (kind, severity, next) = match (health.verdict, restore) {
            (Verdict::Busy(_), _) if health.is_displaced => continue,
            (Verdict::Busy(_), _) => {
                ("busy-database", Severity::Warning, health.next_step().unwrap_or_default())
            }
            (Verdict::Empty(_), Some(restore)) => {
                ("damaged-database", Severity::Problem, restore.into())
            }
            (Verdict::Empty(_), None) => continue,
            _ if health.is_trouble() => ("damaged-database", Severity::Problem, repair),
            _ => continue,
        };
        let mut message = format!("{file} is {}", health.verdict);
        message.extend(health.details.first().map(|detail| format!(": {detail}")));
        message.extend(last_good(snapshots, file).map(|it| format!("; {} has a good copy", it.id)));
        findings.push(Finding::new(kind, severity, home.name(), &health.path, message, next));
    }
    Ok(findings)
}

fn last_good<'a>(newest_first: &'a [Snapshot], file: &InsidePath) -> Option<&'a Snapshot> {
    newest_first.iter().find(|one| one.has_good_database(file))
}
