//! Finding a Hermes root and the homes in it.

use std::env;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use statekeep_core::profile::{IDENTITY_FILES, ProfileName};

use crate::error::At;
use crate::recovery::Listener;
use crate::sys::fs;
use crate::{Error, ErrorKind, Progress, Result};

/// The default profile's folder, which holds every other profile. Operations start here.
#[derive(Clone, Debug)]
pub struct Root {
    dir: PathBuf,
    /// The profile that `HERMES_HOME` names, which beats `active_profile`.
    pinned: Option<ProfileName>,
    user_home: Option<PathBuf>,
    progress: Progress,
    assume_stopped: bool,
    on_recovery: Option<Listener>,
}

/// One profile's folder.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Home {
    name: ProfileName,
    dir: PathBuf,
}

impl Root {
    /// Opens the root at `dir`. A profile's folder opens its root, with that profile active.
    pub fn open(dir: impl AsRef<Path>) -> Result<Self> {
        let named = std::path::absolute(dir.as_ref()).at(dir.as_ref())?;
        // A folder there whose name no profile can have, such as a copy, is a root of its own.
        let profiles = named.parent().filter(|up| up.ends_with("profiles"));
        let name = fs::name(&named).and_then(|name| ProfileName::exact(name).ok());
        let (dir, pinned) = match (profiles.and_then(Path::parent), name) {
            (Some(root), Some(name)) if !name.is_default() => (root, Some(name)),
            _ => (named.as_path(), None),
        };
        if fs::metadata(dir)?.is_none_or(|found| !found.is_dir()) {
            return Err(Error::new(ErrorKind::NotFound, "there is no Hermes home here")
                .at(dir)
                .with_hint("name the home with --home or HERMES_HOME"));
        }
        Self::at(dir, pinned)
    }

    /// The root whose lock and journal serve `store`: for one in no named profile, its own folder.
    pub(crate) fn around(store: &Path) -> Result<Self> {
        crate::profile::home_around(store)
            .map_or_else(|| Self::at(fs::parent(store), None), Self::open)
    }

    fn at(dir: &Path, pinned: Option<ProfileName>) -> Result<Self> {
        Ok(Self {
            dir: fs::resolve(dir)?,
            pinned,
            user_home: env::home_dir(),
            progress: Progress::default(),
            assume_stopped: false,
            on_recovery: None,
        })
    }

    /// Finds the root as Hermes does: from `HERMES_HOME`, or in the platform's usual place.
    pub fn discover() -> Result<Self> {
        let usual = platform_default();
        let named = env::var_os("HERMES_HOME").and_then(|value| match value.to_str() {
            Some(text) if text.trim().is_empty() => None,
            Some(text) => Some(expand(text.trim())),
            None => Some(value.into()),
        });
        match (named, usual) {
            (Some(named), Some(usual)) if named.starts_with(&usual) => {
                let in_profiles = named.parent().is_some_and(|up| up == usual.join("profiles"));
                Self::open(if in_profiles { named } else { usual })
            }
            (Some(dir), _) | (None, Some(dir)) => Self::open(dir),
            (None, None) => Err(Error::new(ErrorKind::NotFound, "this user has no home folder")
                .with_hint("name the Hermes home with --home or HERMES_HOME")),
        }
    }

    /// Reports long work to `progress`, which can also cancel it.
    pub fn with_progress(mut self, progress: Progress) -> Self {
        self.progress = progress;
        self
    }

    /// Every operation that changes something first finishes or drops what a killed run left.
    /// `listener` is given a sentence for each such thing.
    pub fn on_recovery(mut self, listener: impl Fn(&str) + Send + Sync + 'static) -> Self {
        self.on_recovery = Some(Listener(Arc::new(listener)));
        self
    }

    /// Looks for aliases and service files under `dir`, not under this user's home folder.
    pub fn with_user_home(mut self, dir: impl Into<PathBuf>) -> Self {
        self.user_home = Some(dir.into());
        self
    }

    /// Vouches that nobody has a store open where that cannot be seen, as on a network mount.
    /// Holders that can be seen still count.
    pub fn assume_stopped(mut self, stopped: bool) -> Self {
        self.assume_stopped = stopped;
        self
    }

    /// The root's folder, with links resolved.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// The default profile, then every live named one in order of name.
    pub fn homes(&self) -> Result<Vec<Home>> {
        let folders = fs::list(&self.dir.join("profiles"))?;
        let named = folders
            .iter()
            .filter_map(|dir| ProfileName::exact(fs::name(dir)?).ok())
            .filter(|name| !name.is_default() && self.is_live(name));
        let names = [ProfileName::default_profile()].into_iter().chain(named);
        Ok(names.map(|name| self.place_of(&name)).collect())
    }

    /// The home of a live profile.
    pub fn home(&self, name: &ProfileName) -> Result<Home> {
        if self.is_live(name) {
            return Ok(self.place_of(name));
        }
        Err(self.no_such_profile(name))
    }

    /// The home that Hermes would act on when given no `-p`.
    pub fn active_home(&self) -> Result<Home> {
        self.home(&self.active_name()?)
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
        let dir = match name.is_default() {
            true => self.dir.clone(),
            false => self.dir.join("profiles").join(name.as_str()),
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

    /// Where our lock and journal live.
    pub(crate) fn own_dir(&self) -> PathBuf {
        self.dir.join(".statekeep")
    }

    pub(crate) fn user_home(&self) -> Option<&Path> {
        self.user_home.as_deref()
    }

    pub(crate) fn progress(&self) -> &Progress {
        &self.progress
    }

    pub(crate) fn tell_recovered(&self, sentence: &str) {
        if let Some(Listener(listener)) = &self.on_recovery {
            listener(sentence);
        }
    }

    pub(crate) fn assumes_stopped(&self) -> bool {
        self.assume_stopped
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

fn platform_default() -> Option<PathBuf> {
    let (parent, name) = if cfg!(windows) {
        let local = env::var_os("LOCALAPPDATA").filter(|dir| !dir.is_empty()).map(PathBuf::from);
        (local.or_else(|| Some(env::home_dir()?.join("AppData").join("Local")))?, "hermes")
    } else {
        (env::home_dir()?, ".hermes")
    };
    Some(parent.join(format!("{name}{}", env::var("HERMES_DATA_DIR_SUFFIX").unwrap_or_default())))
}

/// Expands `~` and variables; one that is not set stays as written.
fn expand(text: &str) -> PathBuf {
    let home = || env::home_dir()?.into_os_string().into_string().ok();
    shellexpand::full_with_context_no_errors(text, home, |name| env::var(name).ok()).as_ref().into()
}
