//! What a restore would lose, and what it would bring back.

use serde::Serialize;
use statekeep_core::restore::InsidePath;
use statekeep_core::restore::compare::Gone;
use statekeep_hermes::files::{self, STORE};
use statekeep_hermes::logins::{FILE as LOGINS, Logins};
use statekeep_sqlite::db::copy;
use statekeep_sqlite::snapshot::rows;
use statekeep_sqlite::sys::fs;
use statekeep_sqlite::{ErrorKind, Progress, Result};

use statekeep_format::schema::SchemaObject;
use statekeep_sqlite::db;

use super::{RestoreOptions, logins};
use crate::hermes::Hermes;
use crate::hermes::compare::{self, Surplus};
use crate::home::Home;
use crate::snapshot::{Snapshot, holdings};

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
    /// The keys, cron jobs and memories that only the present content of those files has.
    pub entries_lost: Vec<Gone>,
    /// Files that would come back.
    pub files_regained: Vec<String>,
    /// Whether the snapshot has other logins than the live ones, which stay.
    pub keeps_logins: bool,
    /// The files that differ and stay as they are, since they hold such a login.
    pub files_kept: Vec<String>,
    /// The files that a restore writes or removes, the store among them.
    #[serde(skip)]
    pub(crate) touched: Vec<InsidePath>,
}

impl Diff {
    /// Whether anything would, or might, be lost.
    pub(crate) fn loses_anything(&self) -> bool {
        !self.lost.is_empty() || !self.complete || !self.files_replaced.is_empty()
    }

    /// Whether it loses no more than `agreed` did.
    pub(crate) fn is_within(&self, agreed: &Self) -> bool {
        self.lost.messages <= agreed.lost.messages
            && self.lost.sessions <= agreed.lost.sessions
            && self.complete >= agreed.complete
            && self.files_replaced.iter().all(|file| agreed.files_replaced.contains(file))
    }
}

/// The files that `snapshot` has something to say about, the store among them.
pub(super) fn covered(snapshot: &Snapshot) -> impl Iterator<Item = &InsidePath> {
    let files = snapshot.manifest.files.keys().chain(snapshot.manifest.absent());
    files.filter(|file| files::is_restored(file))
}

pub(crate) fn of(
    home: &Home,
    snapshot: &Snapshot,
    options: RestoreOptions,
    progress: &Progress,
) -> Result<Diff> {
    let mut diff = Diff { complete: true, ..Diff::default() };
    let blank = blake3::hash(files::BLANK_SECRETS.as_bytes()).to_string();
    for file in covered(snapshot) {
        let (live, old) = (home.dir().join(file.as_str()), snapshot.file(file));
        if file.as_str() == STORE {
            add_history(home, snapshot, &mut diff, progress)?;
            diff.touched.push(file.clone());
            continue;
        }
        let hash = |path| fs::metadata(path)?.map(|_| copy::hash(path, progress)).transpose();
        let (now, then) = (hash(&live)?, hash(&old)?);
        let has_log =
            snapshot.manifest.is_database(file) && copy::footprint(&live)? > fs::size(&live)?;
        if now == then && !has_log {
            continue;
        }
        let may_be_spent = now.is_some() && !options.old_logins;
        // A database is not read as a file, which would cost this process its locks on it.
        let is_plain = file.as_str() != LOGINS && !snapshot.manifest.is_database(file);
        let is_login = files::is_login(file)
            || (is_plain && !logins::grants(&live)?.is_subset(&logins::grants(&old)?));
        if may_be_spent && is_login && fs::size(&live)? > 0 {
            diff.keeps_logins = true;
            diff.files_kept.push(file.to_string());
            continue;
        }
        if may_be_spent
            && file.as_str() == LOGINS
            && logins::compare(&live, Some(&old))? != Logins::Old
        {
            diff.keeps_logins = true;
        } else if now.is_none_or(|now| then.is_some() && now == blank) {
            diff.files_regained.push(file.to_string());
        } else {
            diff.files_replaced.push(file.to_string());
            diff.entries_lost
                .extend(is_plain.then(|| holdings::only_in(file, [&live, &old])).flatten());
        }
        diff.touched.push(file.clone());
    }
    for link in snapshot.manifest.tree().into_iter().flat_map(|tree| tree.links.keys()) {
        if !fs::exists(&home.dir().join(link.as_str()))? {
            diff.files_regained.push(link.to_string());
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
    if loses_other_rows(home, snapshot, progress)? {
        diff.files_replaced.push(STORE.into());
    }
    Ok(())
}

/// Whether the store is another program's, and has rows that the snapshot lacks.
fn loses_other_rows(home: &Home, snapshot: &Snapshot, progress: &Progress) -> Result<bool> {
    let is_foreign = |schema: Vec<SchemaObject>| !statekeep_hermes::schema::is_hermes(&schema);
    match db::open_read_only(&home.store()).and_then(|db| db::schema(&db)).map(is_foreign) {
        Ok(true) => {
            let states = [home.store(), snapshot.store()];
            Ok(rows::between([&states[0], &states[1]], &Hermes, progress)?.loses_anything())
        }
        Err(error) if error.is_obstacle() => Err(error),
        _ => Ok(false),
    }
}
