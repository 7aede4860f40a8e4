//! Guards that are not finished, and what their restores still owe.

use super::{DoctorOptions, FIX, Finding, Severity, command};
use crate::guard::{Newer, debt};
use crate::sys::quoted;
use crate::{Home, Result, Root};

/// Only a warning, and never fixed: the update may still be running.
pub(super) fn open(root: &Root, whole: &Home) -> Result<Vec<Finding>> {
    let finding = |token| {
        let message = "a guard has begun and is not finished; finish it once its update has ended";
        let next = format!("statekeep guard finish {token}");
        Finding::new("open-guard", Severity::Warning, whole.name(), &root.own_dir(), message, next)
    };
    Ok(root.open_guards()?.into_iter().map(finding).collect())
}

pub(super) fn debts(root: &Root, home: &Home, options: &DoctorOptions) -> Result<Vec<Finding>> {
    let Some((_, kept)) = debt::outstanding(home.dir())?.pop() else { return Ok(Vec::new()) };
    let problem = |kind, message: String, next: String| {
        Finding::new(kind, Severity::Problem, home.name(), &kept, message, next)
    };
    let message = format!(
        "a guard's restore is unfinished: messages newer than its snapshot may lie only in the set-aside {}",
        kept.display()
    );
    let mut owed = problem("newer-messages-owed", message, FIX.into());
    if !options.fix {
        return Ok(vec![owed]);
    }
    let mut newer = Newer::default();
    if let Err(error) = newer.add(root, home, &root.lock_for_change()?) {
        return Ok(vec![owed, super::failure(home, error)?]);
    }
    owed.fixed = true;
    owed.message += &format!("; {} were added back", newer.messages_added);
    let missing = match (newer.problem, newer.messages_lost, newer.changes_undone) {
        (None, 0, 0) => return Ok(vec![owed]),
        (Some(problem), ..) => problem,
        (None, lost, undone) => {
            format!("the damage took {lost} messages, and {undone} other changes are undone")
        }
    };
    let message = format!("the store lacks some of what was newer than that snapshot: {missing}");
    let next = command(home, &format!("db salvage {} --output found.db", quoted(&kept)));
    Ok(vec![owed, problem("newer-rows-lost", message, next)])
}
