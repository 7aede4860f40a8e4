//! Finding, making and opening a repository.

use std::path::Path;
use std::sync::Arc;

use bytesize::ByteSize;
use rustic_core::repofile::Chunker;
use rustic_core::{ConfigOptions, Credentials, FileType, KeyOptions};
use statekeep::repository::{Repository, Secret};
use statekeep::{Error, ErrorKind, RepositoryFormat, Result};

use crate::backend::Backend;
use crate::opened::Opened;

/// SQLite changes pages in place, so small fixed chunks cost a tenth of restic's own.
const CHUNK: ByteSize = ByteSize::kib(32);
/// Several packs are in memory at once, so they do not grow with the repository.
const PACK: ByteSize = ByteSize::mib(8);

/// Restic's format, for [`Root::with_repositories`](statekeep::Root::with_repositories).
#[derive(Clone, Copy, Debug, Default)]
pub struct Restic;

impl RepositoryFormat for Restic {
    fn exists(&self, location: &Path) -> Result<bool> {
        Backend::connect(location)?.has_config()
    }

    fn create(&self, location: &Path, password: &str) -> Result<Arc<dyn Repository>> {
        let backend = Arc::new(Backend::connect(location)?);
        backend.storage.create()?;
        for kind in [FileType::Config, FileType::Snapshot, FileType::Index, FileType::Pack] {
            if !backend.storage.list(kind)?.is_empty() {
                return Err(Error::new(
                    ErrorKind::Refused,
                    "it holds parts of a repository already",
                )
                .at(backend.shown())
                .with_hint("put its file `config` back, or name a new place"));
            }
        }
        // The key of a run that was killed opens nothing, and would take the same password.
        for (key, _) in backend.storage.list(FileType::Key)? {
            backend.storage.remove(FileType::Key, &key)?;
        }
        let config = ConfigOptions::default()
            .set_chunker(Chunker::FixedSize)
            .set_chunk_size(CHUNK)
            .set_datapack_size(PACK)
            .set_datapack_growfactor(0_u32)
            .set_treepack_growfactor(0_u32);
        let made = backend.closed()?.init(
            &Credentials::password(password),
            &KeyOptions::default(),
            &config,
        );
        Ok(Arc::new(Opened::new(backend.outcome(made)?, backend)))
    }

    fn open(
        &self,
        location: &Path,
        secrets: &mut dyn Iterator<Item = Secret>,
    ) -> Result<Option<Arc<dyn Repository>>> {
        let backend = Arc::new(Backend::connect(location)?);
        if !backend.has_config()? {
            return Err(
                Error::new(ErrorKind::NotFound, "there is no repository").at(backend.shown())
            );
        }
        for secret in secrets {
            let credentials = match secret {
                Secret::Password(password) => Credentials::Password(password),
                Secret::Key(key) => Credentials::Masterkey(serde_json::from_str(&key)?),
            };
            let is_key = matches!(credentials, Credentials::Masterkey(_));
            match backend.closed()?.open(&credentials) {
                Err(error) if is_key || error.is_incorrect_password() => backend.take_failure()?,
                opened => {
                    return Ok(Some(Arc::new(Opened::new(backend.outcome(opened)?, backend))));
                }
            }
        }
        Ok(None)
    }
}
