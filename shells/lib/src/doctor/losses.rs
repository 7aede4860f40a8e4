//! Large losses since a snapshot, and the one that Hermes is about to cause.

use statekeep_hermes::pruning::SETTING;
use statekeep_sqlite::{Advice, Result};

use super::{Finding, Visit};
use crate::hermes::chats::{self, Release};
use crate::snapshot::loss::{self, Loss, Review, State};

pub(super) fn findings(
    visit @ Visit { home, listing, options, .. }: &Visit<'_>,
) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    if !listing.snapshots.is_empty() {
        let now = State::of_home(home, &listing.snapshots, visit.counts)?;
        let review = Review::of(visit.locker.layout, home, &listing.snapshots, &now)?;
        for (snapshot, gone) in review.newest() {
            let mut message = format!("{gone} since the snapshot {}", snapshot.id);
            if let Some(pruning) = chats::pruning_behind(home, gone) {
                message += &format!(
                    "; Hermes deletes chats after {} idle days, unless {SETTING} is false",
                    pruning.days
                );
            }
            let next = Advice::new("{}", Loss::new(home, snapshot, gone.clone())?.remedy);
            let finding = visit.problem("large-loss", &home.dir().join(&gone.file), message, next);
            findings.push(Finding { fixed: options.accept, may_be_meant: true, ..finding });
        }
        if options.accept {
            review.accept(home)?;
        } else if !options.dry_run {
            // A home that we may not write to is still worth looking at.
            let _ = review.remember(home);
        }
    }
    if !options.dry_run {
        let _ = loss::forget_removed(home, listing);
    }
    Ok(findings)
}

pub(super) fn pruning(visit @ Visit { home, .. }: &Visit<'_>) -> Result<Vec<Finding>> {
    let overdue =
        visit.counts.map(|_| chats::overdue(home, Release::Present)).transpose()?.flatten();
    Ok(Vec::from_iter(overdue.map(|it| {
        visit.warning("auto-prune", &home.dir().join("config.yaml"), it, chats::keep_command(home))
    })))
}
