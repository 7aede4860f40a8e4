//! Reading a snapshot's manifest.

use std::path::{Path, PathBuf};

use statekeep_core::restore::InsidePath;
use statekeep_hermes::manifest::Manifest;
use statekeep_sqlite::error::At;
use statekeep_sqlite::sys::fs;
use statekeep_sqlite::{Action, Error, ErrorKind, Result, versioned};

pub(super) const FILE: &str = "manifest.json";
/// The file in a snapshot's folder that pins it. Only its being there counts.
pub(crate) const PIN: &str = "pinned.json";

/// Where the snapshot in `dir` keeps a home's file. A home may have one that is named like ours.
pub(crate) fn place(dir: &Path, file: &InsidePath) -> PathBuf {
    let is_taken = [FILE, PIN].iter().any(|ours| file.as_str().eq_ignore_ascii_case(ours));
    dir.join(format!("{}{file}", if is_taken { ".statekeep." } else { "" }))
}

/// Fails at once if a manifest of these files would be too large to read.
pub(super) fn require_room<'a>(files: impl Iterator<Item = &'a InsidePath>) -> Result<()> {
    // Each is named three times, with its size, its hash and its mode.
    let (count, bytes) = files.fold((0, 0), |(count, bytes), file| {
        (count + 1, bytes + 3 * file.as_str().len() as u64 + 120)
    });
    if bytes <= fs::JSON_LIMIT {
        return Ok(());
    }
    let message = format!("it has {count} state files, more than one snapshot's manifest can list");
    Err(Error::new(ErrorKind::Invalid, message)
        .with_hint("move what is not the agent's out of the home, or use --quick"))
}

pub(super) fn read(dir: &Path) -> Result<Manifest> {
    let path = dir.join(FILE);
    let Some(text) = fs::read_text(&path, fs::JSON_LIMIT)? else {
        let message = format!("it has no {FILE}, so it is not a snapshot");
        return Err(Error::new(ErrorKind::NotFound, message).at(dir));
    };
    parse(&text, &path)
}

/// `path` says in an error where the text came from.
pub(super) fn parse(text: &str, path: &Path) -> Result<Manifest> {
    let manifest: Manifest = match versioned::parse(text).at(path) {
        Err(error) if error.kind() == ErrorKind::Invalid => {
            return Err(
                error.with_remedy("use another snapshot; `{}` shows them", Action::ListSnapshots)
            );
        }
        parsed => parsed?,
    };
    if let Some(file) = manifest.forbidden_file() {
        let message = format!("{file} is not among a profile's own files");
        return Err(Error::new(ErrorKind::Invalid, message).at(path));
    }
    Ok(manifest)
}
