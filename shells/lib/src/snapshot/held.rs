//! A snapshot that a repository holds, and fetching it into a folder like any other's.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use jiff::Timestamp;
use statekeep_core::profile::ProfileName;
use statekeep_core::restore::InsidePath;
use statekeep_hermes::files::{self, STORE};
use statekeep_hermes::manifest::{Manifest, Scope};
use statekeep_sqlite::db::copy;
use statekeep_sqlite::error::At;
use statekeep_sqlite::error::advice::quoted;
use statekeep_sqlite::journal::Journal;
use statekeep_sqlite::sys::fs;
use statekeep_sqlite::sys::room::Room;
use statekeep_sqlite::{Error, ErrorKind, Progress, Result};

use super::{Snapshot, manifest};
use crate::destination::Place;
use crate::home::Layout;
use crate::repository::{Entry, Repository};

/// The manifest's name among the files of its home.
pub(super) const MANIFEST: &str = ".statekeep-manifest.json";
const PINNED: &str = "pinned";
/// The tag that names its profile begins so.
pub(super) const PROFILE: &str = "profile=";

/// A tree is laid out like a root, so that restic restores every profile to one target.
pub(super) fn folder_of(profile: &ProfileName) -> String {
    if profile.is_default() { String::new() } else { format!("profiles/{profile}/") }
}

#[derive(Clone, Debug)]
pub(crate) struct Held {
    pub(crate) repository: Arc<dyn Repository>,
    pub(super) entry: Entry,
    /// A pin that was cut short leaves one snapshot listed twice.
    pub(super) twins: Vec<String>,
}

impl Held {
    pub(super) fn new(repository: Arc<dyn Repository>, entry: Entry) -> Self {
        Self { repository, entry, twins: Vec::new() }
    }

    pub(super) fn snapshot(self, place: &Place) -> Result<Snapshot> {
        let mut manifest = manifest::parse(&self.summary()?, &place.shown())?;
        manifest.retain(|_| false);
        let profile = manifest.statekeep.as_ref().map(|record| record.profile.to_string());
        let path = place.shown().join(profile.unwrap_or_default()).join(&manifest.id);
        let (size, pinned) = (manifest.total_size, self.entry.tags.iter().any(|tag| tag == PINNED));
        Ok(Snapshot { size, pinned, held: Some(self), ..Snapshot::described(manifest, path) })
    }

    /// `restic copy` and `restic tag` drop the summary, and the tree has the manifest.
    fn summary(&self) -> Result<String> {
        let profile =
            self.entry.tags.iter().find_map(|tag| tag.strip_prefix(PROFILE)?.parse().ok());
        let Some(profile) = profile.filter(|_| self.entry.summary.is_empty()) else {
            return Ok(self.entry.summary.clone());
        };
        let bytes = self.repository.read(&self.entry.tree, &(folder_of(&profile) + MANIFEST))?;
        Ok(fs::decode(&bytes.unwrap_or_default())?.into())
    }

    pub(crate) fn faults(&self, read: bool, progress: &Progress) -> Result<Vec<String>> {
        self.repository.faults(&self.entry.tree, read, progress)
    }

    pub(crate) fn remove(&self) -> Result<()> {
        self.twins.iter().chain([&self.entry.key]).try_for_each(|key| self.repository.remove(key))
    }

    /// A listed snapshot never changes, so it is listed anew.
    pub(crate) fn set_pinned(&self, pinned: bool) -> Result<()> {
        let mut entry = self.entry.clone();
        entry.tags.retain(|tag| tag != PINNED);
        entry.tags.extend(pinned.then(|| PINNED.into()));
        self.repository.publish(&entry)?;
        self.remove()
    }
}

/// Room for a snapshot on its way to or from a repository.
#[derive(Debug)]
pub(crate) struct Fetched {
    room: Room,
    root: PathBuf,
}

impl Fetched {
    /// In the root if that can be written: the system's temporary folder may be memory.
    pub(crate) fn room(layout: &Layout, size: u64) -> Result<Self> {
        let own = layout.own_dir();
        let make = |folder: &Path| {
            if !has_unfinished_work(layout.dir()) {
                Room::sweep(folder)?;
            }
            Room::new(folder, size)
        };
        let room = match fs::create_dirs(layout.dir(), &own).and_then(|()| make(&own)) {
            Err(error) if error.kind() == ErrorKind::NotFound || is_forbidden(&error) => {
                make(&std::env::temp_dir())
            }
            made => made,
        };
        Ok(Self { room: room?, root: layout.dir().into() })
    }

    pub(crate) fn path(&self) -> &Path {
        self.room.path()
    }
}

impl Drop for Fetched {
    fn drop(&mut self) {
        if has_unfinished_work(&self.root) {
            self.room.keep();
        }
    }
}

/// A restore that was cut short still needs the snapshot that it was given.
fn has_unfinished_work(root: &Path) -> bool {
    Journal::names(root).map_or(true, |names| names.iter().any(|name| name == "restore"))
}

fn is_forbidden(error: &Error) -> bool {
    use statekeep_core::health::{Obstacle, Signal};
    error.signal() == Some(Signal::Obstructed(Obstacle::Permission))
}

impl Snapshot {
    /// Its manifest, with the lists of files.
    pub(crate) fn whole(&self) -> Result<Cow<'_, Manifest>> {
        if self.held.is_none() {
            return Ok(Cow::Borrowed(&self.manifest));
        }
        let bytes = self.read_held(MANIFEST)?.unwrap_or_default();
        Ok(Cow::Owned(manifest::parse(fs::decode(&bytes).at(&self.path)?, &self.path)?))
    }

    /// One of its files, of at most [`fs::JSON_LIMIT`] bytes; `None` if it has none.
    pub(crate) fn read_file(&self, file: &InsidePath) -> Result<Option<Vec<u8>>> {
        match self.held {
            Some(_) => self.read_held(file.as_str()),
            None if self.manifest.files.contains_key(file) => {
                fs::read(&self.file(file), fs::JSON_LIMIT)
            }
            None => Ok(None),
        }
    }

    fn read_held(&self, name: &str) -> Result<Option<Vec<u8>>> {
        let Some(held) = &self.held else { return Ok(None) };
        held.repository.read(&held.entry.tree, &self.in_tree(name))
    }

    fn in_tree(&self, name: &str) -> String {
        folder_of(self.taken_of().unwrap_or(&self.profile)) + name
    }

    /// The same with its files in a folder.
    pub(crate) fn at_hand(&self, layout: &Layout, progress: &Progress) -> Result<Cow<'_, Self>> {
        match self.held {
            None => Ok(Cow::Borrowed(self)),
            Some(_) => self.fetch(self.whole()?.into_owned(), layout, progress).map(Cow::Owned),
        }
    }

    /// As [`Self::at_hand`], without the files that damage to its repository has taken. It fails if
    /// the store is among those.
    pub(crate) fn remains(
        &self,
        layout: &Layout,
        progress: &Progress,
    ) -> Result<(Self, BTreeMap<InsidePath, Error>)> {
        let (fetched, mut lost) =
            self.fetch_what_is_left(self.whole()?.into_owned(), layout, progress)?;
        let store = lost.extract_if(.., |file, _| file.as_str() == STORE).next();
        store.map_or(Ok((fetched, lost)), |(_, error)| Err(error))
    }

    /// As [`Self::at_hand`], with only what is `wanted`.
    pub(crate) fn part(
        &self,
        wanted: impl Fn(&InsidePath) -> bool,
        layout: &Layout,
        progress: &Progress,
    ) -> Result<Self> {
        let mut manifest = self.whole()?.into_owned();
        manifest.retain(wanted);
        Ok(Self { scope: Scope::Part, ..self.fetch(manifest, layout, progress)? })
    }

    /// As [`Self::part`], with these files and folders, each of which it must have.
    pub(crate) fn only(
        &self,
        paths: &[InsidePath],
        layout: &Layout,
        progress: &Progress,
    ) -> Result<Self> {
        let is_in =
            |file: &InsidePath, path: &InsidePath| files::is_within(file.as_str(), path.as_str());
        let part =
            self.part(|file| paths.iter().any(|path| is_in(file, path)), layout, progress)?;
        let tree = part
            .manifest
            .tree()
            .into_iter()
            .flat_map(|it| it.folders.iter().chain(it.links.keys()));
        let all =
            Vec::from_iter(part.manifest.files.keys().chain(part.manifest.absent()).chain(tree));
        for path in paths {
            let is_damaged = self.damaged.iter().any(|file| file == path.as_str());
            let kind = if is_damaged { ErrorKind::Corrupt } else { ErrorKind::NotFound };
            if is_damaged || !all.iter().any(|file| is_in(file, path) && files::is_restored(file)) {
                return Err(Error::new(kind, format!("{} has no good copy of {path}", self.id))
                    .with_hint(format!(
                        "`statekeep -p {} snapshot log {}` shows which have one",
                        self.profile,
                        quoted(path.as_str())
                    )));
            }
        }
        Ok(part)
    }

    /// As [`Self::at_hand`], where only the store is needed.
    pub(crate) fn store_at_hand(
        &self,
        layout: &Layout,
        progress: &Progress,
    ) -> Result<Cow<'_, Self>> {
        match self.held {
            None => Ok(Cow::Borrowed(self)),
            Some(_) => self.part(|file| file.as_str() == STORE, layout, progress).map(Cow::Owned),
        }
    }

    fn fetch(&self, manifest: Manifest, layout: &Layout, progress: &Progress) -> Result<Self> {
        let (fetched, mut lost) = self.fetch_what_is_left(manifest, layout, progress)?;
        lost.pop_first().map_or(Ok(fetched), |(file, error)| {
            Err(error.followed_by(&format!("{} has lost {file}", self.id)))
        })
    }

    fn fetch_what_is_left(
        &self,
        mut manifest: Manifest,
        layout: &Layout,
        progress: &Progress,
    ) -> Result<(Self, BTreeMap<InsidePath, Error>)> {
        let (Some(held), Some(record)) = (&self.held, &mut manifest.statekeep) else {
            return Ok((Self { manifest, ..self.clone() }, BTreeMap::new()));
        };
        let loose = std::mem::take(&mut record.tree.loose);
        let sizes = manifest.files.values().chain(loose.values().map(|(size, _)| size));
        let fetched = Fetched::room(layout, sizes.fold(0, |sum: u64, it| sum.saturating_add(*it)))?;
        let (path, mut files) = (fetched.path().join("fetched"), BTreeMap::new());
        fs::create_dirs(fetched.path(), &path)?;
        for file in manifest.files.keys().chain(loose.keys()) {
            let place = manifest::place(&path, file);
            fs::create_dirs(&path, fs::parent(&place))?;
            files.insert(self.in_tree(file.as_str()), place);
        }
        let mut damage = held.repository.fetch(&held.entry.tree, &files, progress)?;
        let lost = manifest.files.keys().chain(loose.keys());
        let lost = BTreeMap::from_iter(lost.filter_map(|file| {
            Some((file.clone(), damage.remove(&manifest::place(&path, file))?))
        }));
        // Only the repository knows what the bulk held at the moment that it was read.
        for file in loose.into_keys() {
            let place = manifest::place(&path, &file);
            if let Some(found) = fs::metadata(&place)? {
                record.blake3.insert(file.clone(), copy::hash(&place, progress)?);
                manifest.files.insert(file, found.len());
            }
        }
        // Its age tells which profiles have been deleted since.
        let taken = UNIX_EPOCH
            + Duration::from_millis(
                record.created_ms.clamp(0, Timestamp::MAX.as_millisecond()).unsigned_abs(),
            );
        let store = std::fs::File::options().write(true).open(path.join(STORE));
        fs::if_present(store.and_then(|store| store.set_modified(taken))).at(&path)?;
        manifest.retain(|file| !lost.contains_key(file));
        Ok((
            Self { path, manifest, held: None, _fetched: Some(Arc::new(fetched)), ..self.clone() },
            lost,
        ))
    }
}
