//! The places outside the homes that snapshots are sent to, and which of them a root remembers.

pub(crate) mod open;
mod passwords;
pub(crate) mod sent;

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use statekeep_core::Stored;
use statekeep_hermes::manifest::Source;
use statekeep_sqlite::error::At;
use statekeep_sqlite::journal::Journal;
use statekeep_sqlite::sys::{fs, paths};
use statekeep_sqlite::{Action, Error, ErrorKind, Result, versioned};

use crate::home::Layout;
use crate::repository::{is_remote, shown};

/// A folder of snapshots, or a repository.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Destination {
    /// Where it is. An address is without its password.
    pub location: PathBuf,
    /// Whether it is a repository.
    pub is_repository: bool,
}

/// A destination, with all that it takes to use it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Place {
    pub(crate) location: PathBuf,
    pub(crate) is_repository: bool,
    /// The roots that this one was restored from. Their snapshots up to that time, in Unix
    /// milliseconds, are its past.
    #[serde(default)]
    pub(crate) adopted: Vec<(Source, i64)>,
    #[serde(skip)]
    pub(crate) is_remembered: bool,
}

#[derive(Debug, Default, Serialize, Deserialize)]
struct Register {
    /// See [`Source::id`].
    root_id: Option<String>,
    destinations: Vec<Place>,
}

impl Stored for Register {
    const VERSION: u32 = 1;
}

impl Register {
    fn read(layout: &Layout) -> Result<Self> {
        let hint = "remove that file; `repo init` and `backup --to` remember each place anew";
        match versioned::read(&Self::file(layout)) {
            Err(error) if error.kind() == ErrorKind::Invalid => Err(error.with_hint(hint)),
            read => Ok(read?.unwrap_or_default()),
        }
    }

    fn edit(layout: &Layout, _: &Journal, change: impl FnOnce(&mut Self)) -> Result<()> {
        let mut register = Self::read(layout)?;
        change(&mut register);
        versioned::write(&Self::file(layout), &register)
    }

    fn file(layout: &Layout) -> PathBuf {
        layout.own_dir().join("destinations.json")
    }
}

pub(crate) fn remembered(layout: &Layout) -> Result<Vec<Place>> {
    let all = Register::read(layout)?.destinations.into_iter();
    Ok(all.map(|place| Place { is_remembered: true, ..place }).collect())
}

/// This root, as its snapshots name it.
pub(crate) fn source(layout: &Layout) -> Result<Source> {
    // A container gets a new name each time that it starts.
    let host = std::env::var_os("STATEKEEP_HOST").unwrap_or_else(gethostname::gethostname);
    let (host, root) = (host.to_string_lossy(), layout.dir().to_string_lossy());
    Ok(Source::new(host.into(), root.into(), Register::read(layout)?.root_id))
}

/// The roots that this one was restored from, as [`Place::adopted`] has them.
pub(crate) fn earlier_roots(layout: &Layout) -> Result<Vec<(Source, i64)>> {
    Ok(remembered(layout)?.into_iter().flat_map(|place| place.adopted).collect())
}

/// Gives the root its id, if it has none.
pub(crate) fn name_root(layout: &Layout, journal: &Journal) -> Result<()> {
    if Register::read(layout)?.root_id.is_some() {
        return Ok(());
    }
    let id = passwords::random()?;
    Register::edit(layout, journal, |register| register.root_id = Some(id))
}

impl Place {
    /// What the user means by `given`. There may be nothing there.
    pub(crate) fn named(layout: &Layout, given: &Path) -> Result<Self> {
        let scheme = given.to_str().and_then(|text| Some(text.split_once(':')?.0));
        // One letter is a drive.
        let is_address = scheme.is_some_and(|it| it.len() > 1 && !it.contains(['/', '\\']));
        if is_address && !is_remote(given) && !fs::exists(given)? {
            return Err(Error::new(
                ErrorKind::Invalid,
                "it looks like an address, and is none that we know",
            )
            .at(&shown(given))
            .with_hint(
                "write rclone:REMOTE:PATH or rest:URL; for a folder of that name, put ./ before it",
            ));
        }
        let location = if is_remote(given) { given.into() } else { real(given)? };
        let is_it = |it: &Self| shown(&it.location) == shown(&location);
        let has = |name| fs::exists(&location.join(name));
        let is_repository = is_remote(given) || (has("config")? && has("keys")?);
        Ok(match remembered(layout)?.into_iter().find(is_it) {
            Some(known) if location == known.location || location == known.shown() => {
                Self { is_repository: is_repository || known.is_repository, ..known }
            }
            // The same server, with a new login.
            Some(known) => Self { location, is_remembered: false, ..known },
            None => Self { location, is_repository, adopted: Vec::new(), is_remembered: false },
        })
    }

    pub(crate) fn shown(&self) -> PathBuf {
        shown(&self.location)
    }

    pub(crate) fn public(&self) -> Destination {
        Destination { location: self.shown(), is_repository: self.is_repository }
    }

    /// Fails as busy if it is a folder that we have filled and that is not there now. The folder that
    /// a disk is mounted on is there without the disk, and empty.
    pub(crate) fn require_mounted(&self) -> Result<()> {
        let is_gone = self.is_remembered
            && !is_remote(&self.location)
            && (fs::list(&self.location)?.is_empty()
                || (self.is_repository && !fs::exists(&self.location.join("config"))?));
        if is_gone { Err(self.unreachable("its snapshots are not there just now")) } else { Ok(()) }
    }

    /// Fails if it is a folder that was never there.
    pub(crate) fn require_present(&self) -> Result<()> {
        if self.is_repository || self.is_remembered {
            Ok(())
        } else {
            fs::resolve(&self.location).map(drop)
        }
    }

    pub(crate) fn unreachable(&self, why: &str) -> Error {
        let forget = Action::Forget(self.shown().display().to_string());
        Error::new(ErrorKind::Busy, format!("it cannot be reached: {why}"))
            .at(&self.shown())
            .with_remedy("connect its disk; if it is gone for good, run `{}`", forget)
    }

    /// Whether it would outlast the disk that `dir` is on.
    pub(crate) fn is_off_disk_of(&self, dir: &Path) -> Result<bool> {
        Ok(is_remote(&self.location) || !fs::share_a_disk(&self.location, dir)?)
    }

    /// Whether a snapshot from `theirs` is of the root `ours`, or of one that it was restored from.
    pub(crate) fn is_past_of(&self, ours: &Source, theirs: Option<&Source>, time: i64) -> bool {
        let is_adopted =
            |theirs| self.adopted.iter().any(|(root, until)| root == theirs && time <= *until);
        theirs.is_none_or(|theirs| theirs == ours || is_adopted(theirs))
    }

    pub(crate) fn remember(&self, layout: &Layout, journal: &Journal) -> Result<()> {
        // JSON cannot hold such a path.
        if self.is_remembered || self.location.to_str().is_none() {
            return Ok(());
        }
        Register::edit(layout, journal, |register| {
            register.destinations.retain(|other| other.shown() != self.shown());
            register.destinations.push(self.clone());
        })
    }

    /// Remembers it, with the snapshots of these roots as this root's past. It takes none of their
    /// ids, since one of them may still be running.
    pub(crate) fn adopt(
        &self,
        layout: &Layout,
        journal: &Journal,
        earlier: Vec<(Source, i64)>,
    ) -> Result<()> {
        let (mut place, ours) = (Self { is_remembered: false, ..self.clone() }, source(layout)?);
        let is_new = |it: &(Source, i64)| it.0 != ours && !self.adopted.contains(it);
        place.adopted.extend(earlier.into_iter().filter(is_new));
        place.remember(layout, journal)
    }

    /// Its password stays, since that may be the only copy.
    pub(crate) fn forget(&self, layout: &Layout, journal: &Journal) -> Result<()> {
        for home in layout.homes()? {
            sent::forget(home.dir(), self)?;
        }
        Register::edit(layout, journal, |register| {
            register.destinations.retain(|other| other.location != self.location)
        })
    }
}

/// The same however it is spelled, also where its last parts do not exist.
fn real(given: &Path) -> Result<PathBuf> {
    let whole = PathBuf::from_iter(std::path::absolute(given).at(given)?.components());
    let Some(existing) = whole.ancestors().find(|dir| dir.symlink_metadata().is_ok()) else {
        return Ok(whole);
    };
    let below = whole.strip_prefix(existing).unwrap_or(&whole).components();
    Ok(paths::real_path(existing).components().chain(below).collect())
}
