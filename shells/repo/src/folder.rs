//! A repository in a local folder. Unlike `rustic_backend`'s, it syncs its folders, keeps its files
//! private, and never makes again a folder whose disk has gone.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::PathBuf;
use std::time::Duration;

use bytes::Bytes;
use rustic_core::{ALL_FILE_TYPES, BytesList, FileType, Id};
use statekeep::Result;
use statekeep_sqlite::error::At;
use statekeep_sqlite::sys::fs;

use crate::storage::{Storage, name};

/// Until it is this old, a half-written file may be another machine's work.
const ABANDONED: Duration = Duration::from_secs(86_400);

#[derive(Debug)]
pub(crate) struct Folder(pub(crate) PathBuf);

impl Folder {
    fn files(&self, kind: FileType) -> Result<Vec<PathBuf>> {
        let dir = self.0.join(kind.dirname());
        Ok(match kind {
            FileType::Config => vec![dir],
            FileType::Pack => {
                fs::list(&dir)?.iter().map(|it| fs::list(it)).collect::<Result<Vec<_>>>()?.concat()
            }
            _ => fs::list(&dir)?,
        })
    }
}

impl Storage for Folder {
    fn create(&self) -> Result<()> {
        fs::create_dirs(self.0.ancestors().find(|dir| dir.is_dir()).unwrap_or(&self.0), &self.0)
    }

    fn list(&self, kind: FileType) -> Result<Vec<(Id, u32)>> {
        let mut listed = Vec::new();
        for path in self.files(kind)? {
            let id = match kind {
                FileType::Config => Some(Id::default()),
                _ => fs::name(&path).and_then(|name| name.parse().ok()),
            };
            if let Some(id) = id
                && let Some(found) = fs::metadata(&path)?.filter(|found| found.is_file())
            {
                listed.push((id, found.len().try_into().unwrap_or(u32::MAX)));
            }
        }
        Ok(listed)
    }

    fn read(&self, kind: FileType, id: &Id, part: Option<Range<u32>>) -> Result<Bytes> {
        let (path, mut bytes) = (self.0.join(name(kind, id)), Vec::new());
        let mut file = File::open(&path).at(&path)?;
        match part {
            None => file.read_to_end(&mut bytes),
            Some(part) => {
                bytes.reserve_exact(part.len());
                file.seek(SeekFrom::Start(part.start.into()))
                    .and_then(|_| file.take(part.len() as u64).read_to_end(&mut bytes))
            }
        }
        .at(&path)?;
        Ok(bytes.into())
    }

    fn write(&self, kind: FileType, id: &Id, content: BytesList, reserve: u64) -> Result<()> {
        let path = self.0.join(name(kind, id));
        // Every write but the first needs a key, which an empty mount point lacks.
        let base = if kind == FileType::Key { self.0.clone() } else { self.0.join("keys") };
        fs::require_space(&base, content.size() as u64 + reserve)?;
        fs::create_dirs(&self.0, fs::parent(&path))?;
        fs::replace_with(&path, |file| {
            let mut file = std::io::BufWriter::with_capacity(1 << 20, file);
            content.slice().iter().try_for_each(|bytes| file.write_all(bytes))?;
            Ok(file.flush()?)
        })
    }

    fn remove(&self, kind: FileType, id: &Id) -> Result<()> {
        fs::remove_file(&self.0.join(name(kind, id)))
    }

    fn sweep(&self) -> Result<()> {
        for kind in ALL_FILE_TYPES {
            let mut drafts = self.files(kind)?;
            drafts.retain(|path| fs::name(path).is_some_and(|it| it.starts_with(".statekeep-")));
            for draft in drafts {
                let age = fs::metadata(&draft)?.and_then(|it| it.modified().ok()?.elapsed().ok());
                if age.is_some_and(|age| age > ABANDONED) {
                    fs::remove_file(&draft)?;
                }
            }
        }
        Ok(())
    }
}
