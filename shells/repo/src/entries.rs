//! Our snapshots among a repository's. Each is a restic snapshot with our tag, and has its summary
//! for a description.

use std::collections::BTreeMap;

use rustic_core::jiff::Timestamp;
use rustic_core::jiff::tz::TimeZone;
use rustic_core::repofile::SnapshotFile;
use rustic_core::{FileType, Id, OpenStatus, Repository};
use statekeep::repository::Entry;
use statekeep::{Error, ErrorKind, Result};

use crate::backend::Backend;
use crate::storage::name;

const TAG: &str = "statekeep";
/// How many are asked for at once, since a server may be far away.
const READERS: usize = 8;

/// Those that have been read, since none ever changes. `None` stands for another program's.
#[derive(Debug, Default)]
pub(crate) struct Entries(BTreeMap<Id, Option<Entry>>);

impl Entries {
    pub(crate) fn list(
        &mut self,
        repository: &Repository<OpenStatus>,
        backend: &Backend,
    ) -> Result<Vec<Result<Entry>>> {
        let list = || {
            Ok::<_, Error>(Vec::from_iter(
                backend.storage.list(FileType::Snapshot)?.into_iter().map(|(id, _)| id),
            ))
        };
        let ids = list()?;
        let new = Vec::from_iter(ids.iter().filter(|id| !self.0.contains_key(id)));
        let read = |id: &&Id| (**id, repository.get_file::<SnapshotFile>(&(**id).into()));
        let files: Vec<_> = std::thread::scope(|scope| {
            let shares = new.chunks(new.len().div_ceil(READERS).max(16));
            let readers = Vec::from_iter(
                shares.map(|ids| scope.spawn(|| Vec::from_iter(ids.iter().map(read)))),
            );
            readers
                .into_iter()
                .flat_map(|it| it.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
                .collect()
        });
        backend.take_failure()?;
        let mut entries = Vec::new();
        for (id, file) in files {
            match file {
                Ok(file) => drop(self.0.insert(id, entry(&id, file))),
                // Another machine has pruned it meanwhile.
                Err(_) if !list()?.contains(&id) => {}
                Err(_) => entries.push(Err(backend
                    .damage(format!("{} is damaged", name(FileType::Snapshot, &id)))
                    .with_hint("remove that file; the other snapshots do not need it"))),
            }
        }
        entries.extend(ids.iter().filter_map(|id| self.0.get(id)?.clone().map(Ok)));
        Ok(entries)
    }
}

fn entry(id: &Id, file: SnapshotFile) -> Option<Entry> {
    file.tags.contains(TAG).then(|| Entry {
        key: id.to_hex().to_string(),
        tree: file.tree.to_hex().to_string(),
        created_ms: file.time.timestamp().as_millisecond(),
        host: file.hostname,
        folder: file.paths.iter().next().cloned().unwrap_or_default(),
        tags: file.tags.iter().filter(|tag| *tag != TAG).cloned().collect(),
        summary: file.description.unwrap_or_default(),
    })
}

pub(crate) fn file(entry: &Entry) -> Result<SnapshotFile> {
    let mut file = SnapshotFile {
        time: Timestamp::from_millisecond(entry.created_ms)
            .unwrap_or_default()
            .to_zoned(TimeZone::UTC),
        program_version: concat!("statekeep ", env!("CARGO_PKG_VERSION")).into(),
        tree: id(&entry.tree)?.into(),
        hostname: entry.host.clone(),
        description: Some(entry.summary.clone()),
        ..SnapshotFile::default()
    };
    file.paths.add(entry.folder.clone());
    entry.tags.iter().cloned().chain([TAG.into()]).for_each(|tag| file.tags.add(tag));
    Ok(file)
}

pub(crate) fn id(hex: &str) -> Result<Id> {
    hex.parse().map_err(|_| Error::new(ErrorKind::Invalid, format!("{hex:?} is no id")))
}
