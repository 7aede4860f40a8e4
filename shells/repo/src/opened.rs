//! An open repository, as the library asks for one.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rustic_core::jiff::Span;
use rustic_core::{Credentials, FileType, OpenStatus, PruneOptions, TreeId};
use statekeep::repository::{Entry, Parcel, Repository, Uploaded};
use statekeep::{Error, ErrorKind, Progress, Result};

use crate::backend::Backend;
use crate::entries::{self, Entries};
use crate::view::View;
use crate::{fetch, upload};

/// It does one thing at a time, so that a failure of its storage belongs to that.
pub(crate) struct Opened(Mutex<State>);

struct State {
    repository: rustic_core::Repository<OpenStatus>,
    backend: Arc<Backend>,
    entries: Entries,
    /// It is read when it is needed, and must be no older than the last listing or upload.
    view: Option<View>,
}

impl Opened {
    pub(crate) fn new(
        repository: rustic_core::Repository<OpenStatus>,
        backend: Arc<Backend>,
    ) -> Self {
        Self(Mutex::new(State { repository, backend, entries: Entries::default(), view: None }))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        let state = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        // The threads of work that has failed may have gone on to fail again.
        let _ = state.backend.take_failure();
        state
    }

    fn look<T>(&self, tree: &str, work: impl FnOnce(&mut View, TreeId) -> Result<T>) -> Result<T> {
        work(self.state().view()?, entries::id(tree)?.into())
    }
}

impl State {
    /// Reading the index uses one up.
    fn another(&self) -> Result<rustic_core::Repository<OpenStatus>> {
        let key = Credentials::Masterkey(self.repository.key());
        self.backend.outcome(self.backend.closed()?.open(&key))
    }

    fn view(&mut self) -> Result<&mut View> {
        let view =
            self.view.take().map_or_else(|| View::new(self.another()?, &self.backend), Ok)?;
        Ok(self.view.insert(view))
    }
}

/// Without its key.
impl std::fmt::Debug for Opened {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Opened").finish_non_exhaustive()
    }
}

impl Repository for Opened {
    fn key(&self) -> Result<String> {
        Ok(serde_json::to_string(&self.state().repository.key())?)
    }

    fn entries(&self) -> Result<Vec<Result<Entry>>> {
        let State { repository, backend, entries, view } = &mut *self.state();
        *view = None;
        entries.list(repository, backend)
    }

    fn upload(&self, parcel: Parcel, progress: &Progress) -> Result<Uploaded> {
        let state = &mut *self.state();
        state.view = None;
        let mut archived = upload::run(state.another()?, &state.backend, parcel, progress)?;
        state.view()?.walk(
            archived.tree,
            |_| true,
            |_, path, _| {
                archived.paths.remove(&path);
                Ok(())
            },
        )?;
        match archived.paths.first() {
            None => {
                Ok(Uploaded { tree: archived.tree.to_hex().to_string(), unread: archived.unread })
            }
            Some(path) => {
                Err(Error::new(ErrorKind::Io, format!("{} was not stored", path.display()))
                    .at(state.backend.shown()))
            }
        }
    }

    fn publish(&self, entry: &Entry) -> Result<String> {
        let State { repository, backend, .. } = &*self.state();
        backend.outcome(repository.save_snapshots(vec![entries::file(entry)?]))?;
        Ok(backend.publish()?.to_hex().to_string())
    }

    fn remove(&self, key: &str) -> Result<()> {
        self.state().backend.storage.remove(FileType::Snapshot, &entries::id(key)?)
    }

    fn faults(&self, tree: &str, read: bool, progress: &Progress) -> Result<Vec<String>> {
        let backend = self.state().backend.clone();
        match self.look(tree, |view, top| view.faults(top, read, progress)) {
            Err(error) => Ok(Vec::from_iter(backend.fault::<()>(Err(error))?)),
            faults => faults,
        }
    }

    fn read(&self, tree: &str, path: &str) -> Result<Option<Vec<u8>>> {
        self.look(tree, |view, top| view.read(top, Path::new(path)))
    }

    fn fetch(
        &self,
        tree: &str,
        files: &BTreeMap<String, PathBuf>,
        progress: &Progress,
    ) -> Result<BTreeMap<PathBuf, Error>> {
        self.look(tree, |view, top| fetch::run(view, top, files, progress))
    }

    fn tidy(&self) -> Result<()> {
        let State { repository, backend, view, .. } = &mut *self.state();
        *view = None;
        backend.set_reserve(0);
        // There are no locks. A young pack may be of a backup that is still running, and any other
        // is only marked at first, and taken back if a snapshot has come to need it.
        let options = PruneOptions::default().keep_pack(Span::new().hours(23));
        let plan = backend.outcome(repository.prune_plan(&options))?;
        backend.outcome(repository.prune(&options, plan))?;
        backend.storage.sweep()
    }
}
