//! Telling a profile from what a late write leaves, and sweeping the latter.

use std::path::{Path, PathBuf};

use statekeep_core::profile::{Folder, IDENTITY_FILES, ProfileName, Sighting, is_disposable};
use statekeep_sqlite::error::At;
use statekeep_sqlite::sys::{fs, holders};
use statekeep_sqlite::{Error, ErrorKind, Result};

use super::Layout;

impl Layout {
    pub(crate) fn sight(&self, name: &ProfileName) -> Result<Sighting> {
        let folder = classify(self.place_of(name).dir())?;
        Ok(Sighting { folder, tombstone: fs::exists(&self.tombstone(name))? })
    }
}

pub(crate) fn classify(dir: &Path) -> Result<Folder> {
    if !fs::exists(dir)? {
        return Ok(Folder::Absent);
    }
    for file in IDENTITY_FILES {
        if fs::exists(&dir.join(file))? {
            return Ok(Folder::Profile);
        }
    }
    Ok(if disposable(dir)?.is_some() { Folder::Shell } else { Folder::Stray })
}

/// Removes a shell entry by entry, so that data written meanwhile stops it and survives.
pub(crate) fn sweep(dir: &Path) -> Result<()> {
    if !fs::exists(dir)? {
        return Ok(());
    }
    let Some(entries) = disposable(dir)? else {
        return Err(Error::new(ErrorKind::Refused, "it holds data, so it is not swept").at(dir));
    };
    for path in entries.iter().rev() {
        let removed =
            if path.is_dir() { std::fs::remove_dir(path) } else { std::fs::remove_file(path) };
        match fs::if_present(removed) {
            Err(error) if error.kind() == std::io::ErrorKind::DirectoryNotEmpty => {
                return Err(holders::of_file(path).in_use(dir));
            }
            other => other.at(path)?,
        };
    }
    fs::sync_dir(fs::parent(dir))
}

/// `dir` and all in it, folders before what they hold; `None` if any of it is data or a link.
fn disposable(dir: &Path) -> Result<Option<Vec<PathBuf>>> {
    let mut entries = vec![dir.to_owned()];
    let mut next = 0;
    while let Some(path) = entries.get(next).cloned() {
        next += 1;
        let Some(found) = fs::if_present(path.symlink_metadata()).at(&path)? else { continue };
        let below = path.strip_prefix(dir).unwrap_or(&path).iter();
        let below: Vec<_> = below.map(|part| part.to_str().unwrap_or_default()).collect();
        if found.is_dir() {
            entries.extend(fs::list(&path)?);
        } else if path == dir || !found.is_file() || !is_disposable(&below, found.len()) {
            return Ok(None);
        }
    }
    Ok(Some(entries))
}
