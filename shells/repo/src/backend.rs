//! What stands between `rustic_core` and a [`Storage`].
//!
//! That crate passes over some failures, and words the rest alike. So the first failure of the
//! storage is kept here, and only an error without one is taken for damage.

use std::collections::VecDeque;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use rustic_core::{
    BytesList, FileType, Id, ReadBackend, Repository, RepositoryBackends, RepositoryOptions,
    RusticError, RusticResult, WriteBackend,
};
use statekeep::repository::{is_remote, mend, shown};
use statekeep::{Error, ErrorKind, Result};

use crate::folder::Folder;
use crate::storage::{Storage, name};

/// How many bytes of packs are kept in memory.
const MOST_HELD: usize = 32 << 20;

#[derive(Debug)]
pub(crate) struct Backend {
    pub(crate) storage: Box<dyn Storage>,
    shown: PathBuf,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    failure: Option<Error>,
    /// Parts of packs, each with where it starts.
    held: VecDeque<(Id, u32, Bytes)>,
    /// The last snapshot that was saved, which only [`Backend::publish`] writes.
    withheld: Option<(Id, BytesList)>,
    reserve: u64,
}

impl Backend {
    pub(crate) fn connect(location: &Path) -> Result<Self> {
        let storage =
            if is_remote(location) { remote(location)? } else { Box::new(Folder(location.into())) };
        Ok(Self { storage, shown: shown(location), state: Mutex::default() })
    }

    pub(crate) fn closed(self: &Arc<Self>) -> Result<Repository<()>> {
        // A cache would hide damage, and be one more thing to keep whole.
        let options = RepositoryOptions::default().no_cache(true);
        self.outcome(Repository::new(&options, &RepositoryBackends::new(self.clone(), None)))
    }

    pub(crate) fn shown(&self) -> &Path {
        &self.shown
    }

    pub(crate) fn has_config(&self) -> Result<bool> {
        Ok(!self.storage.list(FileType::Config)?.is_empty())
    }

    /// What came of a call into `rustic_core`.
    pub(crate) fn outcome<T>(&self, result: RusticResult<T>) -> Result<T> {
        self.take_failure()?;
        result.map_err(|error| self.damage(why(&error)).with_source(error))
    }

    pub(crate) fn take_failure(&self) -> Result<()> {
        self.state().failure.take().map_or(Ok(()), Err)
    }

    pub(crate) fn damage(&self, what: impl std::fmt::Display) -> Error {
        Error::new(ErrorKind::Corrupt, &what)
            .at(&self.shown)
            .with_hint(mend(&self.shown, &what.to_string()))
    }

    /// The damage that `result` shows, in words. Any other failure stays one.
    pub(crate) fn fault<T>(&self, result: Result<T>) -> Result<Option<String>> {
        match result {
            Err(error) if error.kind() == ErrorKind::Corrupt => Ok(Some(self.words(&error))),
            other => other.map(|_| None),
        }
    }

    /// Leaves so many bytes free from now on.
    pub(crate) fn set_reserve(&self, bytes: u64) {
        self.state().reserve = bytes;
    }

    /// Writes the snapshot that was saved last, and returns its id.
    pub(crate) fn publish(&self) -> Result<Id> {
        let withheld = self.state().withheld.take();
        let (id, content) =
            withheld.ok_or_else(|| Error::new(ErrorKind::Refused, "no snapshot was made"))?;
        self.storage.write(FileType::Snapshot, &id, content, 0).map(|()| id)
    }

    /// Reads a file or a part. One that is missing, short or altered is damage.
    pub(crate) fn read(&self, kind: FileType, id: &Id, part: Option<Range<u32>>) -> Result<Bytes> {
        let damage = |what| self.damage(format!("{} {what}", name(kind, id)));
        let bytes = match self.storage.read(kind, id, part.clone()) {
            Ok(bytes) => bytes,
            Err(error) => {
                let size = self.storage.list(kind)?.into_iter().find(|(it, _)| it == id);
                return Err(match size {
                    None if self.has_config()? => damage("is missing"),
                    None => Error::new(ErrorKind::Busy, "it has gone out of reach").at(&self.shown),
                    Some((_, size)) if part.is_some_and(|it| it.end > size) => {
                        damage("is cut short")
                    }
                    Some(_) => error,
                });
            }
        };
        let is_as_named = || id.blob_matches_reader(bytes.len() as u64, &mut &bytes[..]);
        match part {
            Some(part) if bytes.len() != part.len() => Err(damage("is cut short")),
            None if kind != FileType::Config && !is_as_named() => Err(damage("is altered")),
            _ => Ok(bytes),
        }
    }

    /// Reads at once what is about to be asked for piece by piece.
    pub(crate) fn hold(&self, pack: &Id, part: Range<u32>) -> Result<()> {
        let bytes = self.read(FileType::Pack, pack, Some(part.clone()))?;
        self.keep(*pack, part.start, bytes);
        Ok(())
    }

    pub(crate) fn forget_packs(&self) {
        self.state().held.clear();
    }

    fn keep(&self, pack: Id, start: u32, bytes: Bytes) {
        let held = &mut self.state().held;
        while held.iter().map(|(.., bytes)| bytes.len()).sum::<usize>() + bytes.len() > MOST_HELD
            && held.pop_back().is_some()
        {}
        held.push_front((pack, start, bytes));
    }

    fn held(&self, pack: &Id, part: &Range<u32>) -> Option<Bytes> {
        self.state().held.iter().filter(|(id, ..)| id == pack).find_map(|(_, start, bytes)| {
            let from = part.start.checked_sub(*start)? as usize;
            (from + part.len() <= bytes.len()).then(|| bytes.slice(from..from + part.len()))
        })
    }

    fn for_rustic<T>(&self, result: Result<T>) -> RusticResult<T> {
        result.map_err(|error| {
            let cause = std::io::Error::other(self.words(&error));
            if error.kind() != ErrorKind::Corrupt {
                self.state().failure.get_or_insert(error);
            }
            RusticError::with_source(rustic_core::ErrorKind::Backend, "the storage failed", cause)
        })
    }

    fn words(&self, error: &Error) -> String {
        error.to_string().trim_start_matches(&format!("{}: ", self.shown.display())).into()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The storage's own words if there are any, and else those of `rustic_core` on one line.
fn why(error: &RusticError) -> String {
    let causes = std::iter::successors(Some(error as &dyn std::error::Error), |it| (*it).source());
    let ours = causes.filter_map(|it| it.downcast_ref::<std::io::Error>()).next();
    ours.map(ToString::to_string).unwrap_or_else(|| {
        let text = error.display_log();
        let text = text.trim_start_matches("Error: ").split(" (kind:").next().unwrap_or_default();
        format!("it is damaged: {}", text.replace('\n', " "))
    })
}

#[cfg(feature = "remote")]
fn remote(location: &Path) -> Result<Box<dyn Storage>> {
    Ok(Box::new(crate::remote::Remote::connect(location)?))
}

#[cfg(not(feature = "remote"))]
fn remote(location: &Path) -> Result<Box<dyn Storage>> {
    Err(Error::new(ErrorKind::Refused, "this statekeep was built without remote repositories")
        .at(&shown(location))
        .with_hint("install it with `--features remote`"))
}

impl ReadBackend for Backend {
    fn location(&self) -> String {
        self.shown.display().to_string()
    }

    fn list_with_size(&self, kind: FileType) -> RusticResult<Vec<(Id, u32)>> {
        self.for_rustic(self.storage.list(kind))
    }

    fn read_full(&self, kind: FileType, id: &Id) -> RusticResult<Bytes> {
        self.for_rustic(self.read(kind, id, None))
    }

    fn read_partial(
        &self,
        kind: FileType,
        id: &Id,
        is_tree: bool,
        start: u32,
        length: u32,
    ) -> RusticResult<Bytes> {
        let part = start..start.saturating_add(length);
        // A home has hundreds of folders, and a request for each would be slow.
        if is_tree
            && self.held(id, &part).is_none()
            && let Ok(whole) = self.storage.read(kind, id, None)
        {
            self.keep(*id, 0, whole);
        }
        self.held(id, &part).map_or_else(|| self.for_rustic(self.read(kind, id, Some(part))), Ok)
    }

    fn warmup_path(&self, kind: FileType, id: &Id) -> String {
        name(kind, id)
    }
}

impl WriteBackend for Backend {
    fn write_bytes(
        &self,
        kind: FileType,
        id: &Id,
        _: bool,
        content: BytesList,
    ) -> RusticResult<()> {
        if kind == FileType::Snapshot {
            self.state().withheld = Some((*id, content));
            return Ok(());
        }
        let reserve = if kind == FileType::Pack { self.state().reserve } else { 0 };
        self.for_rustic(self.storage.write(kind, id, content, reserve))
    }

    fn remove(&self, kind: FileType, id: &Id, _: bool) -> RusticResult<()> {
        self.for_rustic(self.storage.remove(kind, id))
    }
}
