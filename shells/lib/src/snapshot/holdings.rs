//! What a snapshot or a home holds, counted so that a large loss shows.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use jiff::Timestamp;
use statekeep_core::restore::InsidePath;
use statekeep_core::restore::compare::{self, Gone, Weight};
use statekeep_core::restore::loss::Entries;
use statekeep_core::restore::prune::{File, History, Holdings};
use statekeep_hermes::entries;
use statekeep_hermes::files::{self, STORE};
use statekeep_hermes::manifest::Scope;
use statekeep_sqlite::sys::fs;
use statekeep_sqlite::{ErrorKind, Result};

use super::Snapshot;
use super::contents::Walk;
use super::tables::Tables;
use crate::home::Home;

/// Its manifest is taken at its word.
pub(crate) fn of_snapshot(snapshot: &Snapshot, now: Timestamp) -> Result<Holdings> {
    let manifest = snapshot.whole()?;
    let (databases, plain): (Vec<_>, _) =
        manifest.files.keys().partition(|file| manifest.is_database(file));
    let mut holdings = of_plain_files(plain, |file| snapshot.read_file(file), now)?;
    if snapshot.looks_good() {
        let history = holdings.history.insert(History::default());
        history.messages = snapshot.counts.map_or(0, |counts| counts.messages);
        history.has_rows = snapshot.has_rows();
    }
    for file in databases.into_iter().filter(|file| file.as_str() != STORE) {
        let recorded = manifest.statekeep.as_ref().and_then(|record| record.databases.get(file));
        let entries = match recorded {
            Some(database) if !database.verdict.rows_are_sound() => Ok(None),
            _ if entries::is_passing_file(file.as_str()) => Ok(Some(Entries::default())),
            Some(database) if snapshot.held.is_some() => {
                Ok(Some(Entries::from_iter(database.rows.clone())))
            }
            _ => Tables::of(&snapshot.file(file)).map(|tables| Some(tables.entries())),
        };
        holdings.files.insert(file.to_string(), describe(true, entries)?);
    }
    // What it could not read is not thereby gone.
    for name in snapshot.unread.keys() {
        holdings.files.entry(entries::subject(name)).or_default();
    }
    Ok(holdings)
}

/// Its plain files. A live database is no copy of anything.
pub(crate) fn of_home(home: &Home, now: Timestamp) -> Result<Holdings> {
    let contents = Walk::new(home.dir(), Scope::Agent).run()?;
    if let Some(unread) = contents.unread.values().next() {
        return Err(statekeep_sqlite::Error::new(ErrorKind::Io, &unread.why));
    }
    let plain = contents.files.difference(&contents.databases).collect();
    of_plain_files(plain, |file| fs::read(&home.dir().join(file.as_str()), fs::JSON_LIMIT), now)
}

/// All that it has now. What cannot be read is there, with entries that are not known.
pub(crate) fn of_live(
    home: &Home,
    known: BTreeSet<InsidePath>,
    now: Timestamp,
) -> Result<Holdings> {
    let contents = Walk { known, ..Walk::new(home.dir(), Scope::Agent) }.run()?;
    let path = |file: &InsidePath| home.dir().join(file.as_str());
    let read = |file: &InsidePath| match fs::read(&path(file), fs::JSON_LIMIT) {
        Err(error) if error.is_obstacle() => Ok(None),
        read => read,
    };
    let mut holdings =
        of_plain_files(contents.files.difference(&contents.databases).collect(), read, now)?;
    for file in contents.databases.iter().filter(|file| file.as_str() != STORE) {
        let entries = Tables::of(&path(file)).ok().map(Tables::entries);
        holdings.files.insert(file.to_string(), describe(true, Ok(entries))?);
    }
    let unread = contents
        .unread
        .keys()
        .flat_map(|name| [name.clone(), format!("{name}/"), entries::subject(name)]);
    let links = contents.tree.links.keys().flat_map(|name| [name.to_string(), format!("{name}/")]);
    holdings.files.extend(unread.chain(links).map(|subject| (subject, File::default())));
    Ok(holdings)
}

/// The keys, cron jobs or memories that the first of two versions of `file` has and the other lacks.
pub(crate) fn only_in(file: &InsidePath, versions: [&Path; 2]) -> Option<Gone> {
    if entries::kind(file.as_str(), false).weight != Weight::Each {
        return None;
    }
    let read =
        |path| of_plain_files(vec![file], |_| fs::read(path, fs::JSON_LIMIT), Timestamp::now());
    let [first, other] = versions.map(read);
    compare::files(&first.ok()?, &other.ok()?, entries::kind).pop().filter(|gone| gone.count > 0)
}

fn of_plain_files(
    all: Vec<&InsidePath>,
    read: impl Fn(&InsidePath) -> Result<Option<Vec<u8>>>,
    now: Timestamp,
) -> Result<Holdings> {
    let (mut holdings, mut folders) = (Holdings::default(), BTreeMap::<_, Vec<_>>::new());
    for file in all.into_iter().filter(|file| files::is_restored(file)) {
        let name = file.as_str();
        if entries::is_passing_file(name) || files::bulk(name).is_some() {
            continue;
        }
        if let Some(folder) = entries::counted_in(name) {
            folders.entry(folder).or_default().push(name);
            continue;
        }
        let entries = match read(file) {
            // Too large to read: all that counts is that it is there.
            Err(error) if error.kind() == ErrorKind::Invalid => Ok(Some(entries::unnamed(1))),
            read => read
                .map(|bytes| Some(entries::of_text(name, &String::from_utf8_lossy(&bytes?), now))),
        };
        holdings.files.insert(name.into(), describe(false, entries)?);
    }
    for (folder, files) in folders {
        holdings.files.insert(
            format!("{folder}/"),
            describe(false, Ok(Some(entries::of_folder(folder, &files))))?,
        );
    }
    Ok(holdings)
}

fn describe(is_database: bool, entries: Result<Option<Entries>>) -> Result<File> {
    let mut file = File::default();
    file.is_database = is_database;
    file.entries = match entries {
        Err(error) if matches!(error.kind(), ErrorKind::Corrupt | ErrorKind::NotFound) => None,
        // It is sound as far as anyone knows, with rows that we cannot count.
        Err(error) if error.kind() == ErrorKind::Sql => Some(Entries::default()),
        entries => entries?,
    };
    Ok(file)
}
