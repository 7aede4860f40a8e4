//! The versions of one file, and how two of them differ.

use std::path::{Component, Path};

use serde::Serialize;
use statekeep_core::restore::InsidePath;
use statekeep_hermes::changes;
use statekeep_hermes::manifest::Scope;
use statekeep_sqlite::db::{self, copy};
use statekeep_sqlite::sys::{fs, paths};
use statekeep_sqlite::{Action, Error, ErrorKind, Progress, Result};

use super::Snapshot;
use crate::home::Home;

/// One state of a file, which one snapshot or several in a row have.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Version {
    /// The newest snapshot that has it.
    pub snapshot: Snapshot,
    /// When the oldest that has it was taken, in Unix seconds.
    pub since: i64,
    /// Its length; `None` if the file did not exist.
    pub size: Option<u64>,
    /// Whether the live file is the same.
    pub is_current: bool,
}

/// A file or folder of `home`, as the user names it: from the home, or by its whole path.
pub(crate) fn inside(home: &Home, given: &Path) -> Result<InsidePath> {
    let real = paths::real_path(fs::parent(given)).join(given.file_name().unwrap_or_default());
    let below = [given, &real]
        .into_iter()
        .filter(|_| given.is_absolute())
        .find_map(|it| it.strip_prefix(home.dir()).ok());
    let parts = below.unwrap_or(given).components().filter(|part| *part != Component::CurDir);
    let parts = Vec::from_iter(parts.map(|part| part.as_os_str().to_string_lossy()));
    InsidePath::try_from(parts.join("/")).map_err(|_| {
        Error::new(ErrorKind::Invalid, format!("it is not in the home of {}", home.name()))
            .at(given)
            .with_hint("name it from the home, as in memories/MEMORY.md, and its profile with -p")
    })
}

pub(crate) fn of(
    home: &Home,
    file: &InsidePath,
    newest_first: Vec<Snapshot>,
    progress: &Progress,
) -> Result<Vec<Version>> {
    let live = home.dir().join(file.as_str());
    let live = live.is_file().then(|| copy::hash(&live, progress)).transpose()?;
    let (mut versions, mut last) = (Vec::<Version>::new(), None);
    for (done, snapshot) in (0..).zip(&newest_first) {
        progress.report("Reading manifests", done, newest_first.len() as u64)?;
        let state = state(snapshot, file, progress)?;
        if state.is_none() && !would_hold(snapshot, file) {
            continue;
        }
        match versions.last_mut() {
            Some(version) if last.as_ref() == Some(&state) => version.since = snapshot.created,
            _ => versions.push(Version {
                snapshot: snapshot.clone(),
                since: snapshot.created,
                size: state.as_ref().map(|(size, _)| *size),
                is_current: state.as_ref().map(|(_, hash)| hash) == live.as_ref(),
            }),
        }
        last = Some(state);
    }
    // The time before it was first made is no version.
    versions.pop_if(|version| version.size.is_none());
    Ok(versions)
}

/// Its size, and what tells it from other versions.
fn state(
    snapshot: &Snapshot,
    file: &InsidePath,
    progress: &Progress,
) -> Result<Option<(u64, String)>> {
    let manifest = snapshot.whole()?;
    let Some(size) = manifest.files.get(file).copied() else {
        let loose = manifest.tree().and_then(|tree| tree.loose.get(file));
        return Ok(loose.map(|(size, modified)| (*size, modified.to_string())));
    };
    let recorded = manifest.statekeep.as_ref().and_then(|record| record.blake3.get(file)).cloned();
    Ok(Some((size, recorded.map_or_else(|| copy::hash(&snapshot.file(file), progress), Ok)?)))
}

/// Whether its lacking the file shows that there was none.
fn would_hold(snapshot: &Snapshot, file: &InsidePath) -> bool {
    use statekeep_hermes::files::{bulk, is_quick};
    let name = file.as_str();
    !snapshot.unread.contains_key(name)
        && match snapshot.scope {
            Scope::Everything => true,
            Scope::Agent => bulk(name).is_none(),
            Scope::Quick => is_quick(name) && snapshot.taken_of().is_some(),
            _ => false,
        }
}

/// The lines by which the live file differs from the snapshot's, with secrets masked.
pub(crate) fn changes(home: &Home, snapshot: &Snapshot, file: &InsidePath) -> Result<Vec<String>> {
    let path = home.dir().join(file.as_str());
    let not_text = || {
        Error::new(ErrorKind::Invalid, "it is not a text file")
            .at(&path)
            .with_hint("`statekeep snapshot diff ID` compares the history")
    };
    // Reading a database as a file would cost this process its locks on it.
    if snapshot.manifest.is_database(file) || (path.is_file() && db::has_header(&path)?) {
        return Err(not_text());
    }
    let (then, now) = (snapshot.read_file(file)?, fs::read(&path, fs::JSON_LIMIT)?);
    if then.is_none() && now.is_none() {
        let message = format!("neither the home nor {} has {file}", snapshot.id);
        return Err(Error::new(ErrorKind::NotFound, message)
            .with_remedy("`{}` shows the others", Action::ListSnapshots));
    }
    let [then, now] = [then, now].map(Option::unwrap_or_default);
    if then.contains(&0) || now.contains(&0) {
        return Err(not_text());
    }
    Ok(changes::unified(
        file.as_str(),
        &String::from_utf8_lossy(&then),
        &String::from_utf8_lossy(&now),
    ))
}
