//! Handing a parcel to `rustic_core`. It passes over any file that fails, so each failure is noted
//! here.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use iter_read::IterRead;
use pariter::IteratorExt;
use rustic_core::jiff::Timestamp;
use rustic_core::repofile::{Metadata, Node, NodeType, SnapshotFile};
use rustic_core::{
    BackupOptions, OpenStatus, ReadSource, ReadSourceEntry, ReadSourceOpen, Repository,
    RusticResult, TreeId,
};
use statekeep::repository::{Content, Item, Parcel};
use statekeep::{Error, ErrorKind, Progress, Result};
use statekeep_sqlite::error::At;

use crate::backend::Backend;

/// How Go marks a folder and a link in a mode.
const FOLDER: u32 = 1 << 31;
const LINK: u32 = 1 << 27;
/// The time of all that is not read live: 2000-01-01. With the time of each copy, no folder would
/// ever be the same twice.
const NO_TIME: Timestamp = Timestamp::constant(946_684_800, 0);

/// Hashing is quickest on large pieces.
const PIECE: u64 = 1 << 19;

pub(crate) struct Archived {
    pub(crate) tree: TreeId,
    /// What the tree must have.
    pub(crate) paths: BTreeSet<PathBuf>,
    pub(crate) unread: Vec<(PathBuf, Error)>,
}

pub(crate) fn run(
    repository: Repository<OpenStatus>,
    backend: &Backend,
    mut parcel: Parcel,
    progress: &Progress,
) -> Result<Archived> {
    let above = BTreeSet::from_iter(
        parcel.items.keys().flat_map(|path| path.ancestors().skip(1)).map(Path::to_owned),
    );
    for folder in above.into_iter().filter(|folder| folder.file_name().is_some()) {
        parcel.items.entry(folder).or_insert(Item { mode: None, content: Content::Folder });
    }
    let (mut entries, mut notes) = (Vec::new(), Notes::default());
    for (path, item) in parcel.items {
        match node(&path, &item) {
            Ok(node) => entries.push((path, node, item.content)),
            Err(error) => notes.add(&path, &item.content, error),
        }
    }
    let mut paths = BTreeSet::from_iter(entries.iter().map(|(path, ..)| path.clone()));
    let total = entries.iter().map(|(_, node, _)| node.meta.size).sum();
    let shared = Arc::new(Shared {
        notes: Mutex::new(notes),
        done: AtomicU64::new(0),
        total,
        progress: progress.clone(),
    });
    let source = Source { entries: Mutex::new(entries), shared: shared.clone() };

    let mut options = BackupOptions::default().no_scan(true);
    options.parent_opts.force = parcel.parent.is_none();
    options.parent_opts.parents.extend(parcel.parent);
    let indexed = backend.outcome(repository.to_indexed_ids())?;
    backend.set_reserve(parcel.reserve);
    let archived =
        backend.outcome(indexed.archive(&options, &source, SnapshotFile::default(), &["/".into()]));
    let Notes { fatal, unread } = std::mem::take(&mut *shared.notes());
    fatal.map_or(Ok(()), Err)?;
    paths.retain(|path| unread.iter().all(|(missed, _)| missed != path));
    Ok(Archived { tree: archived?.tree, paths, unread })
}

/// A file is read only if its size or its times differ from those in the parent.
fn node(path: &Path, item: &Item) -> Result<Node> {
    let mut meta = Metadata { mtime: Some(NO_TIME), ..Metadata::default() };
    let (kind, mode) = match &item.content {
        Content::Folder => (NodeType::Dir, FOLDER | item.mode.unwrap_or(0o700)),
        Content::Link(target) => (NodeType::from_link(target), LINK | 0o777),
        Content::Copy(file, hash) => {
            // So its hash stands in for the time of its last change, which no restore sets.
            let digits = hash.get(..15).and_then(|digits| i128::from_str_radix(digits, 16).ok());
            meta.ctime = Some(
                digits
                    .and_then(|it| Timestamp::from_nanosecond(it).ok())
                    .unwrap_or_else(Timestamp::now),
            );
            meta.size = file.metadata().at(file)?.len();
            (NodeType::File, item.mode.unwrap_or(0o600))
        }
        Content::Live(file) => {
            let found = file.metadata().at(file)?;
            if !found.is_file() {
                return Err(Error::new(ErrorKind::NotFound, "it is no longer a file").at(file));
            }
            let modified = found.modified().ok().and_then(|time| time.try_into().ok());
            (meta.size, meta.mtime) = (found.len(), Some(modified.unwrap_or_else(Timestamp::now)));
            meta.ctime = Some(changed(&found).unwrap_or(NO_TIME));
            (NodeType::File, item.mode.unwrap_or(0o600))
        }
    };
    (meta.mode, meta.atime) = (Some(mode), meta.mtime);
    Ok(Node::new_node(path.file_name().unwrap_or_default(), kind, meta))
}

#[cfg(unix)]
fn changed(found: &std::fs::Metadata) -> Option<Timestamp> {
    use std::os::unix::fs::MetadataExt;
    Timestamp::new(found.ctime(), found.ctime_nsec().try_into().ok()?).ok()
}

#[cfg(not(unix))]
fn changed(_: &std::fs::Metadata) -> Option<Timestamp> {
    None
}

#[derive(Default)]
struct Notes {
    fatal: Option<Error>,
    unread: Vec<(PathBuf, Error)>,
}

impl Notes {
    fn add(&mut self, path: &Path, content: &Content, error: Error) {
        if matches!(content, Content::Live(_)) && error.kind() != ErrorKind::Cancelled {
            self.unread.push((path.into(), error));
        } else {
            self.fatal.get_or_insert(error);
        }
    }
}

struct Shared {
    notes: Mutex<Notes>,
    done: AtomicU64,
    total: u64,
    progress: Progress,
}

impl Shared {
    fn notes(&self) -> MutexGuard<'_, Notes> {
        self.notes.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

struct Source {
    entries: Mutex<Vec<(PathBuf, Node, Content)>>,
    shared: Arc<Shared>,
}

impl ReadSource for Source {
    type Open = Pieces;
    type Iter = Box<dyn Iterator<Item = RusticResult<ReadSourceEntry<Pieces>>> + Send>;

    fn size(&self) -> RusticResult<Option<u64>> {
        Ok(None)
    }

    fn entries(&self) -> Self::Iter {
        let entries =
            std::mem::take(&mut *self.entries.lock().unwrap_or_else(PoisonError::into_inner));
        let shared = self.shared.clone();
        Box::new(entries.into_iter().map_while(move |(path, node, content)| {
            let (left, hasher) = (node.meta.size, Box::default());
            let pieces = Pieces {
                path: path.clone(),
                content,
                file: None,
                left,
                hasher,
                shared: shared.clone(),
            };
            shared
                .notes()
                .fatal
                .is_none()
                .then(|| Ok(ReadSourceEntry { path, node, open: Some(pieces) }))
        }))
    }
}

impl ReadSourceOpen for Pieces {
    type Reader =
        IterRead<io::Result<Vec<u8>>, Box<dyn Iterator<Item = io::Result<Vec<u8>>> + Send>>;

    fn open(self) -> RusticResult<Self::Reader> {
        // `rustic_core` hashes each file on one thread, so ours runs beside it.
        let is_large = self.left > 16 * PIECE;
        Ok(IterRead::new(if is_large {
            Box::new(self.readahead_custom(|it| it.buffer_size(2)))
        } else {
            Box::new(self)
        }))
    }
}

/// Gives as many bytes as its node says, or fails.
struct Pieces {
    path: PathBuf,
    content: Content,
    file: Option<File>,
    left: u64,
    hasher: Box<blake3::Hasher>,
    shared: Arc<Shared>,
}

impl Pieces {
    fn read(&mut self) -> Result<Vec<u8>> {
        let (path, hash) = match &self.content {
            Content::Copy(path, hash) => (path, Some(hash)),
            Content::Live(path) => (path, None),
            Content::Folder | Content::Link(_) => return Ok(Vec::new()),
        };
        let file = match &mut self.file {
            Some(file) => file,
            None => self.file.insert(File::open(path).at(path)?),
        };
        let length = self.left.min(PIECE);
        let mut piece = vec![0; length as usize];
        match file.read_exact(&mut piece) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                return Err(Error::new(ErrorKind::Busy, "it shrank while it was read").at(path));
            }
            read => read.at(path)?,
        }
        self.left -= length;
        if let Some(hash) = hash {
            self.hasher.update(&piece);
            if self.left == 0 && self.hasher.finalize().to_hex().as_str() != hash {
                let error =
                    Error::new(ErrorKind::Io, "it does not read as it did when it was checked");
                return Err(error
                    .at(path)
                    .with_hint("check the disk and the memory, then try again"));
            }
        }
        let done = self.shared.done.fetch_add(length, Ordering::Relaxed);
        self.shared.progress.report("Storing", done, self.shared.total)?;
        Ok(piece)
    }
}

impl Iterator for Pieces {
    type Item = io::Result<Vec<u8>>;

    fn next(&mut self) -> Option<Self::Item> {
        let piece = (self.left > 0).then(|| self.read())?;
        Some(piece.map_err(|error| {
            self.left = 0;
            self.shared.notes().add(&self.path, &self.content, error);
            io::ErrorKind::Other.into()
        }))
    }
}
