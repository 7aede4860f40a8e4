//! What a restore would lose, and what it would bring back.

use serde::Serialize;
use statekeep_core::restore::InsidePath;
use statekeep_hermes::files::{self, STORE};
use statekeep_hermes::logins::{FILE as LOGINS, Logins};
use statekeep_sqlite::db::copy;
use statekeep_sqlite::sys::fs;
use statekeep_sqlite::{Error, ErrorKind, Progress, Result};

use super::{RestoreOptions, logins};
use crate::hermes::compare::{self, Surplus};
use crate::home::Home;
use crate::snapshot::Snapshot;

/// The difference between a profile as it is and as a snapshot has it.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Diff {
    /// History that only the live store has.
    pub lost: Surplus,
    /// History that only the snapshot has.
    pub regained: Surplus,
    /// False if the live store is too damaged to be read to the end, so that more may be lost.
    pub complete: bool,
    /// Files whose present content would be replaced or removed.
    pub files_replaced: Vec<String>,
    /// Files that would come back.
    pub files_regained: Vec<String>,
    /// Whether the snapshot has other logins than the live ones, which stay.
    pub keeps_logins: bool,
}

impl Diff {
    /// Whether anything would, or might, be lost.
    pub(crate) fn loses_anything(&self) -> bool {
        !self.lost.is_empty() || !self.complete || !self.files_replaced.is_empty()
    }
}

/// The files that restoring `snapshot` writes or removes, the store among them.
pub(super) fn touched(snapshot: &Snapshot) -> Vec<InsidePath> {
    let files = snapshot.manifest.files.keys().chain(snapshot.manifest.absent());
    files.filter(|file| files::is_restored(file)).cloned().collect()
}

pub(crate) fn of(
    home: &Home,
    snapshot: &Snapshot,
    options: RestoreOptions,
    progress: &Progress,
) -> Result<Diff> {
    let mut diff = Diff { complete: true, ..Diff::default() };
    for file in touched(snapshot) {
        let (live, old) = (home.dir().join(file.as_str()), snapshot.path.join(file.as_str()));
        if file.as_str() == STORE {
            add_history(home, snapshot, &mut diff, progress)?;
            continue;
        }
        let hash = |path| {
            Ok::<_, Error>(if fs::exists(path)? { Some(copy::hash(path, progress)?) } else { None })
        };
        match (hash(&live)?, hash(&old)?) {
            (None, Some(_)) => diff.files_regained.push(file.to_string()),
            (now, then)
                if now != then
                    && file.as_str() == LOGINS
                    && !options.old_logins
                    && logins::compare(&live, Some(&old))? != Logins::Old =>
            {
                diff.keeps_logins = true
            }
            (now, then) if now != then || copy::footprint(&live)? > fs::size(&live)? => {
                diff.files_replaced.push(file.to_string())
            }
            _ => {}
        }
    }
    Ok(diff)
}

fn add_history(
    home: &Home,
    snapshot: &Snapshot,
    diff: &mut Diff,
    progress: &Progress,
) -> Result<()> {
    let mut surplus = Default::default();
    match compare::surplus(&home.store(), &snapshot.store(), &mut surplus, progress) {
        Err(error) if error.kind() == ErrorKind::Corrupt && error.path() == Some(&home.store()) => {
            diff.complete = false
        }
        other => other?,
    }
    [diff.lost, diff.regained] = surplus;
    Ok(())
}
