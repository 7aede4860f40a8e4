//! A folder and all in it, held in memory.
//!
//! This is what a fault leaves, and what the next command starts from. It has names, modes and
//! bytes, and no times. Nor has it the bytes of a `-shm`, which SQLite throws away when it is the
//! first to open a store, as it is after every fault.

use std::collections::BTreeMap;
use std::fs::{self, Metadata, Permissions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Entry {
    pub mode: u32,
    /// `None` for a folder.
    pub bytes: Option<Vec<u8>>,
}

impl Entry {
    pub(super) fn read(path: &Path, found: &Metadata) -> io::Result<Self> {
        let mode = found.mode() & 0o7777;
        if found.is_dir() {
            return Ok(Self { mode, bytes: None });
        }
        if !found.is_file() {
            return Err(io::Error::other(format!("{} is no plain file", path.display())));
        }
        let is_shared_memory = path.as_os_str().as_bytes().ends_with(b"-shm");
        Ok(Self { mode, bytes: Some(if is_shared_memory { Vec::new() } else { fs::read(path)? }) })
    }
}

/// Entries by their relative paths. A folder sorts before what is in it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Tree(pub BTreeMap<String, Entry>);

impl Tree {
    pub(super) fn read(top: &Path) -> io::Result<Self> {
        let mut entries = BTreeMap::new();
        let mut folders = vec![(PathBuf::from(top), String::new())];
        while let Some((folder, prefix)) = folders.pop() {
            for child in fs::read_dir(folder)? {
                let child = child?;
                let name = format!("{prefix}{}", child.file_name().display());
                let entry = Entry::read(&child.path(), &child.metadata()?)?;
                if entry.bytes.is_none() {
                    folders.push((child.path(), format!("{name}/")));
                }
                entries.insert(name, entry);
            }
        }
        Ok(Self(entries))
    }

    /// Makes `top` hold this and nothing else.
    pub(super) fn write(&self, top: &Path) -> io::Result<()> {
        fs::remove_dir_all(top)?;
        fs::create_dir(top)?;
        for (name, entry) in &self.0 {
            let path = top.join(name);
            match &entry.bytes {
                Some(bytes) => fs::write(&path, bytes)?,
                None => fs::create_dir(&path)?,
            }
            fs::set_permissions(&path, Permissions::from_mode(entry.mode))?;
        }
        Ok(())
    }

    pub(super) fn file(&self, path: &str) -> Option<&[u8]> {
        self.0.get(path)?.bytes.as_deref()
    }

    pub(super) fn files(&self) -> impl Iterator<Item = (&str, &[u8])> {
        self.0.iter().filter_map(|(path, entry)| Some((path.as_str(), entry.bytes.as_deref()?)))
    }

    pub(super) fn hash(&self) -> blake3::Hash {
        let mut hasher = blake3::Hasher::new();
        for (path, Entry { mode, bytes }) in &self.0 {
            let length = bytes.as_ref().map(Vec::len);
            hasher.update(format!("{path}\0{mode} {length:?}\0").as_bytes());
            hasher.update(bytes.as_deref().unwrap_or_default());
        }
        hasher.finalize()
    }
}
