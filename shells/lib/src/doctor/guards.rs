//! Guards that are not finished, and what their restores still owe.

use statekeep_sqlite::{Action, Result};

use super::{DoctorOptions, Finding, Severity};
use crate::guard::{self, Newer, debt};
use crate::home::{Home, Layout};
use crate::recovery::Locker;

/// Only a warning, and never fixed: the update may still be running.
pub(super) fn open(layout: &Layout, whole: &Home) -> Result<Vec<Finding>> {
    let finding = |token| {
        let message = "a guard has begun and is not finished; finish it once its update has ended";
        let next = Action::FinishGuard(token);
        Finding::new(
            "open-guard",
            Severity::Warning,
            whole.name(),
            &layout.own_dir(),
            message,
            next,
        )
    };
    Ok(guard::open_tokens(layout)?.into_iter().map(finding).collect())
}

pub(super) fn debts(
    locker: Locker<'_>,
    home: &Home,
    options: &DoctorOptions,
) -> Result<Vec<Finding>> {
    let Some((_, kept)) = debt::outstanding(home.dir())?.pop() else { return Ok(Vec::new()) };
    let message = format!(
        "a guard's restore is unfinished: messages newer than its snapshot may lie only in the set-aside {}",
        kept.display()
    );
    let mut owed = Finding::new(
        "newer-messages-owed",
        Severity::Problem,
        home.name(),
        &kept,
        message,
        Action::Fix,
    );
    if !options.fix {
        return Ok(vec![owed]);
    }
    let mut newer = Newer::default();
    if let Err(error) = locker.run(|locked| Ok(newer.add(locked, home)))? {
        return Ok(vec![owed, super::failure(home, error)?]);
    }
    owed.fixed = true;
    owed.message += &format!("; {} were added back", newer.messages_added);
    Ok(vec![owed])
}
