//! A repository with its index read: the files of a tree, and the packs that they need.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustic_core::repofile::{BlobType, Node, Tree};
use rustic_core::{
    DataId, FileType, Id, IndexedFullStatus, OpenStatus, PackedId, Repository, TreeId,
};
use statekeep::{ErrorKind, Progress, Result};
use statekeep_sqlite::sys::fs::JSON_LIMIT;

use crate::backend::Backend;
use crate::storage::name;

/// The folder that lists a large store is slow to parse, and each of its files is asked for in turn.
const RECENT_FOLDERS: usize = 6;

pub(crate) struct View {
    repository: Repository<IndexedFullStatus>,
    pub(crate) backend: Arc<Backend>,
    recent: Vec<(TreeId, Arc<Tree>)>,
    /// Snapshots share most of their packs, so those that have been read back are not read again.
    sound_packs: BTreeSet<Id>,
    read_back: BTreeSet<TreeId>,
}

/// Where a chunk lies.
pub(crate) struct Spot {
    pub(crate) pack: Id,
    pub(crate) start: u32,
    pub(crate) end: u32,
    /// Its length once it is unpacked.
    pub(crate) length: u32,
}

impl View {
    pub(crate) fn new(repository: Repository<OpenStatus>, backend: &Arc<Backend>) -> Result<Self> {
        backend.forget_packs();
        let repository = backend.outcome(repository.to_indexed())?;
        let (recent, sound_packs, read_back) = Default::default();
        Ok(Self { repository, backend: backend.clone(), recent, sound_packs, read_back })
    }

    /// Calls `visit` with each file, link and folder below `top` that is `wanted`.
    pub(crate) fn walk(
        &mut self,
        top: TreeId,
        wanted: impl Fn(&Path) -> bool,
        mut visit: impl FnMut(&Self, PathBuf, &Node) -> Result<()>,
    ) -> Result<()> {
        let mut pending = vec![(PathBuf::new(), top)];
        while let Some((folder, id)) = pending.pop() {
            for node in &self.folder(id)?.nodes {
                let path = folder.join(node.name());
                if wanted(&path) {
                    pending.extend(node.subtree.map(|below| (path.clone(), below)));
                    visit(self, path, node)?;
                }
            }
        }
        Ok(())
    }

    pub(crate) fn read(&mut self, top: TreeId, path: &Path) -> Result<Option<Vec<u8>>> {
        let mut file = None;
        self.walk(
            top,
            |it| path.starts_with(it),
            |_, found, node| {
                file = (found == path && node.is_file()).then(|| node.clone());
                Ok(())
            },
        )?;
        let Some(file) = file else { return Ok(None) };
        if file.meta.size > JSON_LIMIT {
            let message = format!("it has {} bytes, and the limit is {JSON_LIMIT}", file.meta.size);
            return Err(statekeep::Error::new(ErrorKind::Invalid, message).at(path));
        }
        let chunks = file.content.iter().flatten().map(|id| self.chunk(id));
        Ok(Some(chunks.collect::<Result<Vec<_>>>()?.concat()))
    }

    pub(crate) fn chunk(&self, id: &DataId) -> Result<bytes::Bytes> {
        let (spot, chunk) =
            (self.spot(id)?, self.repository.get_blob_cached(&(**id).into(), BlobType::Data));
        self.backend.outcome(chunk).map_err(|error| self.blame(&spot, error))
    }

    pub(crate) fn spot(&self, id: &impl PackedId) -> Result<Spot> {
        let entry = self
            .repository
            .get_index_entry(id)
            .map_err(|_| self.backend.damage("its index lacks some of the chunks"))?;
        let (start, length) = (entry.location.offset, entry.data_length());
        Ok(Spot {
            pack: *entry.pack,
            start,
            end: start.saturating_add(entry.location.length),
            length,
        })
    }

    /// A sentence for each pack of `top` that is missing or short, or with `read`, altered.
    pub(crate) fn faults(
        &mut self,
        top: TreeId,
        read: bool,
        progress: &Progress,
    ) -> Result<Vec<String>> {
        // Whoever asks again wants a fresh look.
        if read && !self.read_back.insert(top) {
            self.sound_packs.clear();
        }
        let (mut needed, mut faults) = (BTreeMap::<Id, u32>::new(), Vec::new());
        let mut need = |spot: Spot| {
            let end = needed.entry(spot.pack).or_default();
            *end = spot.end.max(*end);
        };
        let walked = self.spot(&top).map(&mut need).and_then(|()| {
            self.walk(
                top,
                |_| true,
                |view, _, node| {
                    node.subtree.iter().try_for_each(|id| view.spot(id).map(&mut need))?;
                    node.content.iter().flatten().try_for_each(|id| view.spot(id).map(&mut need))
                },
            )
        });
        faults.extend(self.backend.fault(walked)?);
        let sizes = BTreeMap::from_iter(self.backend.storage.list(FileType::Pack)?);
        for (done, (pack, end)) in (0..).zip(&needed) {
            // Reading it tells what is wrong, and that the repository is not merely out of reach.
            let last_byte =
                sizes.get(pack).is_none_or(|size| size < end).then(|| end.saturating_sub(1)..*end);
            if last_byte.is_some() || (read && !self.sound_packs.contains(pack)) {
                progress.report("Reading back", done, needed.len() as u64)?;
                match self.backend.fault(self.backend.read(
                    FileType::Pack,
                    pack,
                    last_byte.clone(),
                ))? {
                    Some(fault) if !faults.contains(&fault) => faults.push(fault),
                    None if last_byte.is_none() => drop(self.sound_packs.insert(*pack)),
                    _ => {}
                }
            }
        }
        Ok(faults)
    }

    fn folder(&mut self, id: TreeId) -> Result<Arc<Tree>> {
        let tree = match self.recent.iter().position(|(it, _)| *it == id) {
            Some(at) => self.recent.remove(at).1,
            None => {
                let (spot, tree) = (self.spot(&id)?, self.repository.get_tree(&id));
                Arc::new(self.backend.outcome(tree).map_err(|error| self.blame(&spot, error))?)
            }
        };
        self.recent.truncate(RECENT_FOLDERS - 1);
        self.recent.insert(0, (id, tree.clone()));
        Ok(tree)
    }

    /// Names the pack, if a chunk from it could not be unpacked.
    fn blame(&self, spot: &Spot, error: statekeep::Error) -> statekeep::Error {
        if error.kind() != ErrorKind::Corrupt {
            return error;
        }
        let altered =
            || self.backend.damage(format!("{} is altered", name(FileType::Pack, &spot.pack)));
        self.backend
            .read(FileType::Pack, &spot.pack, Some(spot.start..spot.end))
            .err()
            .unwrap_or_else(altered)
    }
}
