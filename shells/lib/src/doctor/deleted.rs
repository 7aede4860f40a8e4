//! A process that goes on writing to a database or a WAL which was deleted under it.

use std::path::Path;

use statekeep_sqlite::error::advice::quoted;
use statekeep_sqlite::replace::{rescue, set_aside};
use statekeep_sqlite::snapshot::rows;
use statekeep_sqlite::sys::{fs, holders};
use statekeep_sqlite::{Action, Advice, Result};

use super::{Finding, Visit};
use crate::hermes;

pub(super) fn finding(
    visit @ Visit { home, .. }: &Visit<'_>,
    database: &Path,
) -> Result<Option<Finding>> {
    let scan = holders::of_store(database);
    if !scan.displaced {
        return Ok(None);
    }
    let (file, what) = (
        database.strip_prefix(home.dir()).unwrap_or(database).display(),
        if scan.deleted[0].is_some() { "copy" } else { "WAL" },
    );
    let mut message = format!(
        "{scan} holds a deleted {what} of {file}, and what it has written there exists only while it runs"
    );
    let next = if visit.options.fix {
        let kept = visit
            .locker
            .run(|locked| rescue::keep(fs::parent(database), database, locked.tools()))?;
        message += &format!("; all that it has written until now is kept at {}", kept.display());
        Advice::new("stop it now, then run `{}`", Action::Examine)
    } else {
        Advice::new(holders::LEAVE_RUNNING, Action::Fix)
    };
    Ok(Some(visit.problem("deleted-wal", database, message, next)))
}

/// Each rescue of a database that cannot be merged, if it has rows which the database lacks.
pub(super) fn rescued(visit: &Visit<'_>, database: &Path) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    for (folder, receipt) in set_aside::list(fs::parent(database))? {
        if receipt.reason == rescue::REASON && fs::name(database) == Some(&receipt.file) {
            findings.extend(judge(visit, &folder.join(&receipt.file), database)?);
        }
    }
    Ok(findings)
}

fn judge(visit: &Visit<'_>, kept: &Path, database: &Path) -> Result<Option<Finding>> {
    visit.unless_accepted(&kept.display().to_string(), || {
        let difference = rows::between([kept, database], &hermes::Hermes, visit.locker.progress)?;
        let lacking = difference.rows_lost();
        let newer: u64 = difference.tables.iter().map(|table| table.gained).sum();
        let message = format!(
            "{} was rescued from a process; rows that only it has: {lacking}; rows that only {} has, \
             and that putting it back would take: {newer}",
            kept.display(),
            database.display()
        );
        let restore = quoted(format!(".restore {:?}", kept.display().to_string()));
        let next = Advice::from(Action::Backup)
            .and(format!(" && sqlite3 {} {restore}", quoted(database)));
        Ok((lacking > 0).then(|| visit.warning("set-aside-history", kept, message, next)))
    })
}
