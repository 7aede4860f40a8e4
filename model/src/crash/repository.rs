//! Reading a repository for the oracle: each snapshot in it is shown as the folder that it would be.
//!
//! This goes through `rustic_core` alone, and nothing of ours. With `CRASH_RESTIC`, restic checks
//! each state of the repository too.

use std::collections::HashMap;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use anyhow::{Context, Result};
use bytes::Bytes;
use rustic_core::repofile::{MasterKey, SnapshotFile};
use rustic_core::{
    BytesList, Credentials, ErrorKind, FileType, Id, LsOptions, ReadBackend, Repository,
    RepositoryBackends, RepositoryOptions, RusticError, RusticResult, WriteBackend,
};
use serde_json::Value;

use super::tree::{Entry, Tree};
use super::user::PASSWORD;

/// The repository's folder, below the user's home.
pub(super) const REPOSITORY: &str = "repo";

/// Remembers what it has read, since most faults leave the repository alone.
#[derive(Default)]
pub(super) struct Unpacker {
    seen: HashMap<blake3::Hash, Result<Tree, String>>,
    /// By the bytes of the file `config`. A password is slow to try.
    keys: HashMap<Vec<u8>, MasterKey>,
}

impl Unpacker {
    /// The repository's snapshots, as `PROFILE/ID/FILE`; or what is wrong with it.
    pub(super) fn unpack(&mut self, home: &Tree, scratch: &Path) -> Result<Tree, String> {
        let prefix = format!("{REPOSITORY}/");
        let own = home
            .0
            .iter()
            .filter_map(|(path, it)| Some((path.strip_prefix(&prefix)?.to_owned(), it.clone())));
        let own = Tree(own.filter(|(path, _)| !path.contains(".statekeep-")).collect());
        if let Some(known) = self.seen.get(&own.hash()) {
            return known.clone();
        }
        let unpacked = self.read(&own, scratch).map_err(|error| format!("{error:#}"));
        self.seen.entry(own.hash()).or_insert(unpacked).clone()
    }

    fn read(&mut self, own: &Tree, scratch: &Path) -> Result<Tree> {
        let mut all = Tree::default();
        let Some(config) = own.file("config") else { return Ok(all) };
        check_with_restic(own, scratch)?;
        let key = self.keys.get(config).cloned();
        let credentials = key.map_or(Credentials::password(PASSWORD), Credentials::Masterkey);
        let backends = RepositoryBackends::new(Arc::new(Files(own.clone())), None);
        let repository = Repository::new(&RepositoryOptions::default().no_cache(true), &backends)?;
        let repository = repository.open(&credentials)?.to_indexed()?;
        self.keys.insert(config.into(), repository.key());
        for snapshot in repository.get_all_snapshots()? {
            let (folder, top) = names(&snapshot).context("a snapshot has no summary")?;
            let mut add = |file: &str, bytes| {
                all.0.insert(format!("{folder}/{file}"), Entry { mode: 0o600, bytes: Some(bytes) })
            };
            if snapshot.tags.contains("pinned") {
                add("pinned.json", Vec::new());
            }
            for found in repository.ls(
                &repository.node_from_snapshot_and_path(&snapshot, &top)?,
                &LsOptions::default(),
            )? {
                let ((path, node), mut bytes) = (found?, Vec::new());
                if node.is_file() {
                    repository.dump(&node, &mut bytes)?;
                    add(path.to_string_lossy().trim_start_matches(".statekeep-"), bytes);
                }
            }
        }
        Ok(all)
    }
}

/// `PROFILE/ID`, and where that profile's files are in the tree.
fn names(snapshot: &SnapshotFile) -> Option<(String, String)> {
    let summary: Value = serde_json::from_str(snapshot.description.as_ref()?).ok()?;
    let profile = summary["statekeep"]["profile"].as_str()?;
    let top = if profile == "default" { String::new() } else { format!("profiles/{profile}") };
    Some((format!("{profile}/{}", summary["id"].as_str()?), top))
}

fn check_with_restic(own: &Tree, scratch: &Path) -> Result<()> {
    let Some(restic) = std::env::var_os("CRASH_RESTIC") else { return Ok(()) };
    let copy = tempfile::tempdir_in(scratch)?;
    own.write(copy.path())?;
    let mut command = Command::new(restic);
    command.env_clear().env("HOME", scratch).env("RESTIC_PASSWORD", PASSWORD);
    let said =
        command.args(["check", "--read-data", "--no-cache", "--repo"]).arg(copy.path()).output()?;
    anyhow::ensure!(
        said.status.success(),
        "restic check: {}",
        String::from_utf8_lossy(&said.stderr)
    );
    Ok(())
}

/// A repository in memory, which is only read.
struct Files(Tree);

impl Files {
    fn of(&self, kind: FileType) -> impl Iterator<Item = (Id, &[u8])> {
        let own = self.0.files().filter(move |(path, _)| path.starts_with(kind.dirname()));
        own.map(|(path, bytes)| {
            (path.rsplit('/').next().and_then(|name| name.parse().ok()).unwrap_or_default(), bytes)
        })
    }
}

fn refusal(why: &'static str) -> Box<RusticError> {
    RusticError::new(ErrorKind::Backend, why)
}

impl ReadBackend for Files {
    fn location(&self) -> String {
        REPOSITORY.into()
    }

    fn list_with_size(&self, kind: FileType) -> RusticResult<Vec<(Id, u32)>> {
        Ok(self.of(kind).map(|(id, bytes)| (id, bytes.len() as u32)).collect())
    }

    fn read_full(&self, kind: FileType, id: &Id) -> RusticResult<Bytes> {
        let found = self.of(kind).find(|(it, _)| it == id);
        found
            .map(|(_, bytes)| Bytes::copy_from_slice(bytes))
            .ok_or_else(|| refusal("a file is missing"))
    }

    fn read_partial(
        &self,
        kind: FileType,
        id: &Id,
        _: bool,
        start: u32,
        length: u32,
    ) -> RusticResult<Bytes> {
        let whole = self.read_full(kind, id)?;
        let part = whole.get(start as usize..(start + length) as usize);
        part.map(Bytes::copy_from_slice).ok_or_else(|| refusal("a file is cut short"))
    }

    fn warmup_path(&self, _: FileType, _: &Id) -> String {
        String::new()
    }
}

impl WriteBackend for Files {
    fn write_bytes(&self, _: FileType, _: &Id, _: bool, _: BytesList) -> RusticResult<()> {
        Err(refusal("it is only read"))
    }

    fn remove(&self, _: FileType, _: &Id, _: bool) -> RusticResult<()> {
        Err(refusal("it is only read"))
    }
}
