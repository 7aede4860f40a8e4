//! History that is at risk for want of a snapshot, or that a rollback has taken.

use statekeep_core::restore::retention::Shortfall;
use statekeep_sqlite::{Action, Result};

use super::{Finding, Visit};

/// A snapshot is far behind once it lacks this many messages, or any that are this much newer.
const MANY_MESSAGES: u64 = 500;
const LONG_TIME: f64 = 7.0 * 86_400.0;

pub(super) fn findings(
    visit @ Visit { home, listing, options, .. }: &Visit<'_>,
) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    let store = home.store();
    for problem in &listing.unreadable {
        findings.push(visit.warning(
            "unreadable-snapshot",
            home.dir(),
            problem.to_string(),
            "correct that snapshot, or remove it",
        ));
    }
    let Some(live) = visit.counts else { return Ok(findings) };

    match listing.snapshots.iter().find(|snapshot| snapshot.looks_good()) {
        None if live.messages > 0 && listing.unreachable.is_empty() => {
            findings.push(visit.warning(
                "no-snapshot",
                &store,
                match live.messages {
                    1 => "its one message is in no snapshot".into(),
                    count => format!("its {count} messages are in no snapshot"),
                },
                Action::Backup,
            ));
        }
        None => {}
        Some(newest) => {
            let behind = newest.behind(&store).unwrap_or(0);
            let gap = live.last_message_at.unwrap_or(0.0) - newest.created as f64;
            if behind >= MANY_MESSAGES || (behind > 0 && gap > LONG_TIME) {
                let message = format!(
                    "the newest good snapshot, {}, lacks {behind} of its messages",
                    newest.id
                );
                findings.push(visit.warning(
                    "stale-snapshot",
                    &newest.path,
                    message,
                    Action::Backup,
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
        findings.push(visit.problem("rolled-back", &store, message, next));
    }
    Ok(findings)
}
