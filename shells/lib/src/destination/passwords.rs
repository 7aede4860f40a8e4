//! The passwords of repositories. None is ever removed: it may be the only copy.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use statekeep_core::Stored;
use statekeep_core::health::{Obstacle, Signal};
use statekeep_sqlite::sys::fs;
use statekeep_sqlite::{Error, ErrorKind, Result, versioned};

use crate::home::Layout;
use crate::repository::shown;

const FILE: &str = "passwords.json";

#[derive(Default, Serialize, Deserialize)]
struct Passwords {
    passwords: Vec<Password>,
}

impl Stored for Passwords {
    const VERSION: u32 = 1;
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Password {
    pub(super) location: PathBuf,
    pub(super) password: String,
    /// See [`Secret::Key`](crate::repository::Secret::Key). It is known once the repository is made.
    pub(super) key: Option<String>,
}

/// In the root, and in the user's settings, which outlive a root that is removed by mistake.
fn files(layout: &Layout) -> impl Iterator<Item = (&Path, PathBuf)> {
    let in_settings = |home| (home, Path::join(home, ".config").join("statekeep").join(FILE));
    [(layout.dir(), layout.own_dir().join(FILE))]
        .into_iter()
        .chain(layout.user_home().map(in_settings))
}

/// Every one, the newest first.
pub(super) fn all(layout: &Layout) -> Result<Vec<Password>> {
    let mut all = Vec::new();
    for (_, file) in files(layout) {
        all.extend(read(&file).or_else(unless_forbidden)?.passwords.into_iter().rev());
    }
    Ok(all)
}

pub(super) fn store(
    layout: &Layout,
    location: &Path,
    password: &str,
    key: Option<String>,
) -> Result<()> {
    let new = Password { location: shown(location), password: password.into(), key };
    let add = |(base, file): (&Path, PathBuf)| {
        let mut stored = read(&file)?;
        stored.passwords.retain(|old| *old != new && *old != Password { key: None, ..new.clone() });
        stored.passwords.push(new.clone());
        fs::create_dirs(base, fs::parent(&file))?;
        versioned::write(&file, &stored)
    };
    let mut files = files(layout);
    files.next().map_or(Ok(()), add)?;
    files.try_for_each(|file| add(file).or_else(unless_forbidden))
}

fn read(file: &Path) -> Result<Passwords> {
    Ok(versioned::read(file)?.unwrap_or_default())
}

/// A user may have no folder, or one that is not theirs to use.
fn unless_forbidden<T: Default>(error: Error) -> Result<T> {
    let is_forbidden = error.signal() == Some(Signal::Obstructed(Obstacle::Permission));
    if is_forbidden || error.kind() == ErrorKind::NotFound { Ok(T::default()) } else { Err(error) }
}

/// 128 random bits, in hex.
pub(super) fn random() -> Result<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|error| Error::new(ErrorKind::Io, error))?;
    Ok(format!("{:032x}", u128::from_le_bytes(bytes)))
}
