//! Where things lie in a Hermes root, and which of its profiles are live.

pub(crate) mod birth;
mod find;
pub(crate) mod folder;
pub(crate) mod meta;
pub(crate) mod names;

use std::path::{Path, PathBuf};

use statekeep_core::profile::{Ghost, IDENTITY_FILES, Intent, ProfileName};
use statekeep_sqlite::error::At;
use statekeep_sqlite::journal::{self, Journal};
use statekeep_sqlite::sys::fs;
use statekeep_sqlite::{Progress, Result};

pub(crate) use self::find::{home_around, lies_in_a_home, profile_of};
use crate::repository::Repositories;

/// One root: the default profile's folder, which holds every other profile.
#[derive(Clone, Debug)]
pub(crate) struct Layout {
    dir: PathBuf,
    /// The profile that `HERMES_HOME` names, which beats `active_profile`.
    pinned: Option<ProfileName>,
    pub(crate) user_home: Option<PathBuf>,
    /// Whether the caller vouches that nobody has a store open where that cannot be seen.
    pub(crate) assume_stopped: bool,
    pub(crate) repositories: Repositories,
}

/// One profile's folder.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Home {
    name: ProfileName,
    dir: PathBuf,
}

impl Layout {
    /// The root's folder, with links resolved.
    pub(crate) fn dir(&self) -> &Path {
        &self.dir
    }

    /// The default profile, then every live named one in order of name.
    pub(crate) fn homes(&self) -> Result<Vec<Home>> {
        let folders = fs::list(&self.dir.join("profiles"))?;
        let named = folders
            .iter()
            .filter_map(|dir| ProfileName::exact(fs::name(dir)?).ok())
            .filter(|name| !name.is_default() && self.is_live(name));
        let names = [ProfileName::default_profile()].into_iter().chain(named);
        Ok(names.map(|name| self.place_of(&name)).collect())
    }

    /// Those, and the ones that a tombstone hides: a release that knows of none may be using them.
    pub(crate) fn homes_on_disk(&self) -> Result<Vec<Home>> {
        let mut homes = self.homes()?;
        for tombstone in fs::list(&self.dir.join("profiles").join(".deleted"))? {
            let name = fs::name(&tombstone).and_then(|name| ProfileName::exact(name).ok());
            if let Some(name) = name.filter(|name| !name.is_default())
                && self.is_hidden(&name)?
            {
                homes.push(self.place_of(&name));
            }
        }
        Ok(homes)
    }

    /// Whether a profile lies under a tombstone, and not because we are renaming or deleting it.
    pub(crate) fn is_hidden(&self, name: &ProfileName) -> Result<bool> {
        let is_moving = |it: &Intent| it.is_moving(name);
        Ok(!self.is_live(name)
            && self.sight(name)?.ghost() == Some(Ghost::Hidden)
            && !self.unfinished()?.iter().any(is_moving))
    }

    /// As [`Self::home`], or a hidden one.
    pub(crate) fn home_on_disk(&self, name: &ProfileName) -> Result<Home> {
        if self.is_hidden(name)? { Ok(self.place_of(name)) } else { self.home(name) }
    }

    /// The home of a live profile.
    pub(crate) fn home(&self, name: &ProfileName) -> Result<Home> {
        if self.is_live(name) {
            return Ok(self.place_of(name));
        }
        Err(self.no_such_profile(name))
    }

    pub(crate) fn active_name(&self) -> Result<ProfileName> {
        if let Some(name) = &self.pinned {
            return Ok(name.clone());
        }
        let path = self.dir.join("active_profile");
        match fs::read_text(&path, 4096)? {
            Some(text) if !text.trim().is_empty() => text.parse().at(&path),
            _ => Ok(ProfileName::default_profile()),
        }
    }

    /// Where the home of `name` is or would be, whatever its state.
    pub(crate) fn place_of(&self, name: &ProfileName) -> Home {
        let dir = if name.is_default() {
            self.dir.clone()
        } else {
            self.dir.join("profiles").join(name.as_str())
        };
        Home { name: name.clone(), dir }
    }

    pub(crate) fn tombstone(&self, name: &ProfileName) -> PathBuf {
        self.dir.join("profiles").join(".deleted").join(name.as_str())
    }

    /// A folder that cannot be read counts as live, so that it is reported and not passed over.
    pub(crate) fn is_live(&self, name: &ProfileName) -> bool {
        self.has_home(name).unwrap_or(true)
    }

    /// Whether `name` is a live profile, or an error if that cannot be seen.
    pub(crate) fn has_home(&self, name: &ProfileName) -> Result<bool> {
        if name.is_default() {
            return Ok(true);
        }
        if fs::metadata(&self.tombstone(name))?.is_some() {
            return Ok(false);
        }
        let dir = self.place_of(name).dir;
        for file in IDENTITY_FILES {
            if fs::exists(&dir.join(file))? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Takes the root's lock, and finishes nothing that a killed run left.
    pub(crate) fn lock(&self, progress: &Progress) -> Result<Journal> {
        let mut journal = Journal::lock(&self.dir, progress)?;
        journal.assume_stopped = self.assume_stopped;
        Ok(journal)
    }

    /// The name in `active_profile`, whatever `HERMES_HOME` says.
    pub(crate) fn chosen_name(&self) -> Result<Option<ProfileName>> {
        let bytes = fs::read_if_ours(&self.dir().join("active_profile"), 4096)?;
        Ok(bytes.and_then(|bytes| fs::decode(&bytes).ok()?.parse().ok()))
    }

    pub(crate) fn set_active(&self, name: &ProfileName) -> Result<()> {
        let path = self.dir().join("active_profile");
        if name.is_default() {
            fs::remove_file(&path)
        } else {
            fs::write_atomic(&path, format!("{name}\n").as_bytes())
        }
    }

    /// Where this user's Hermes keeps its root when told nothing else.
    pub(crate) fn usual_dir(&self) -> Option<PathBuf> {
        Some(self.user_home()?.join(if cfg!(windows) {
            "AppData\\Local\\hermes"
        } else {
            ".hermes"
        }))
    }

    /// Each way in which a path in a home's files may spell `<root>/profiles/`.
    pub(crate) fn spellings_of_profiles(&self) -> Vec<String> {
        let through_link = self.usual_dir().filter(|_| self.is_usual());
        let dirs = [self.dir()].into_iter().chain(through_link.as_deref());
        let spell = |dir: &Path| dir.join("profiles").join("").to_str().map(String::from);
        let mut spellings = Vec::from_iter(dirs.filter_map(spell));
        let user_homes = ["~", "$HOME", "${HOME}", "%h"].iter().filter(|_| through_link.is_some());
        spellings.extend(user_homes.map(|home| format!("{home}/.hermes/profiles/")));
        spellings.dedup();
        spellings
    }

    pub(crate) fn is_usual(&self) -> bool {
        let leads_here = |dir: &Path| fs::resolve(dir).is_ok_and(|dir| dir == self.dir());
        self.usual_dir().is_some_and(|dir| dir == self.dir() || leads_here(&dir))
    }

    /// The user's folder, if its aliases and settings for `name` mean this root's profile. They
    /// name no root, so work on a copy of a home must leave those of the original alone.
    pub(crate) fn user_home_for(&self, name: &ProfileName) -> Option<&Path> {
        let elsewhere = self.usual_dir()?.join("profiles").join(name.as_str());
        self.user_home().filter(|_| self.is_usual() || matches!(fs::metadata(&elsewhere), Ok(None)))
    }

    /// Where our lock and journal live.
    pub(crate) fn own_dir(&self) -> PathBuf {
        journal::own_dir(&self.dir)
    }

    pub(crate) fn user_home(&self) -> Option<&Path> {
        self.user_home.as_deref()
    }
}

impl Home {
    /// The profile's name.
    pub fn name(&self) -> &ProfileName {
        &self.name
    }

    /// The profile's folder.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// The path of its `state.db`, which need not exist.
    pub fn store(&self) -> PathBuf {
        self.dir.join("state.db")
    }
}
