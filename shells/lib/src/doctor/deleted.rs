//! A process that goes on writing to a database or a WAL which was deleted under it.

use std::path::Path;

use statekeep_sqlite::replace::rescue;
use statekeep_sqlite::sys::holders;
use statekeep_sqlite::{Action, Advice, Result};

use super::{Finding, Visit};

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
        let kept = visit.locker.run(|locked| rescue::keep(home.dir(), database, locked.tools()))?;
        message += &format!("; all that it has written until now is kept at {}", kept.display());
        Advice::new("stop it now, then run `{}`", Action::Examine)
    } else {
        Advice::new(holders::LEAVE_RUNNING, Action::Fix)
    };
    Ok(Some(visit.problem("deleted-wal", database, message, next)))
}
