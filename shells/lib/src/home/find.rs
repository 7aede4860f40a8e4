//! Finding a root.

use std::env;
use std::path::{Path, PathBuf};

use statekeep_core::profile::{IDENTITY_FILES, ProfileName, enclosing_home};
use statekeep_hermes::files::STORE;
use statekeep_sqlite::error::At;
use statekeep_sqlite::sys::{fs, paths};
use statekeep_sqlite::{Action, Error, ErrorKind, Result};

use super::Layout;

impl Layout {
    pub(crate) fn open(dir: &Path) -> Result<Self> {
        let layout = Self::locate(dir)?;
        if fs::metadata(layout.dir())?.is_none_or(|found| !found.is_dir()) {
            return Err(Error::new(ErrorKind::NotFound, "there is no Hermes home here")
                .at(layout.dir())
                .with_remedy("name the home with {} or HERMES_HOME", Action::NameRoot));
        }
        Ok(layout)
    }

    /// As [`Self::open`], also where there is no such folder yet.
    pub(crate) fn locate(dir: &Path) -> Result<Self> {
        let named = std::path::absolute(dir).at(dir)?;
        // A folder there whose name no profile can have, such as a copy, is a root of its own.
        let profiles = named.parent().filter(|up| up.ends_with("profiles"));
        let name = fs::name(&named).and_then(|name| ProfileName::exact(name).ok());
        let (dir, pinned) = match (profiles.and_then(Path::parent), name) {
            (Some(layout), Some(name)) if !name.is_default() => (layout, Some(name)),
            _ => (named.as_path(), None),
        };
        Self::at(dir, pinned)
    }

    /// The root whose lock and journal serve `store`: for one in no named profile, its own folder.
    pub(crate) fn around(store: &Path) -> Result<Self> {
        home_around(store)
            .map_or_else(|| Self::at(fs::parent(store), None), |home| Self::open(&home))
    }

    fn at(dir: &Path, pinned: Option<ProfileName>) -> Result<Self> {
        Ok(Self {
            dir: if fs::metadata(dir)?.is_some() {
                fs::resolve(dir)?
            } else {
                paths::real_path(dir)
            },
            pinned,
            user_home: env::home_dir(),
            assume_stopped: false,
            repositories: Default::default(),
        })
    }

    /// The folder that Hermes would use.
    pub(crate) fn expected_dir() -> Result<PathBuf> {
        let usual = platform_default();
        let named = env::var_os("HERMES_HOME").and_then(|value| match value.to_str() {
            Some(text) if text.trim().is_empty() => None,
            Some(text) => Some(expand(text.trim())),
            None => Some(value.into()),
        });
        match (named, usual) {
            (Some(named), Some(usual)) if named.starts_with(&usual) => {
                let in_profiles = named.parent().is_some_and(|up| up == usual.join("profiles"));
                Ok(if in_profiles { named } else { usual })
            }
            (Some(dir), _) | (None, Some(dir)) => Ok(dir),
            (None, None) => Err(Error::new(ErrorKind::NotFound, "this user has no home folder")
                .with_remedy("name the Hermes home with {} or HERMES_HOME", Action::NameRoot)),
        }
    }
}

/// The named profile's home that an absolute path lies in.
pub(crate) fn home_around(path: &Path) -> Option<PathBuf> {
    let parts: Vec<_> = path.iter().map(|part| part.to_str().unwrap_or_default()).collect();
    let first = |count: usize| path.iter().take(count).collect::<PathBuf>();
    let is_root = |count| {
        let marks = ["config.yaml", ".env", "state.db", "profiles/.deleted"];
        marks.iter().any(|mark| first(count).join(mark).exists())
    };
    enclosing_home(&parts, is_root).map(first)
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

/// The profile that a file belongs to, as far as its path tells.
pub(crate) fn profile_of(path: &Path) -> Option<ProfileName> {
    let path = std::path::absolute(path).ok()?;
    match home_around(&path) {
        Some(home) => ProfileName::exact(fs::name(&home)?).ok(),
        None => path.ends_with(STORE).then(ProfileName::default_profile),
    }
}

/// Whether a folder above `path` is plainly a Hermes home. Many programs have a `config.yaml`.
pub(crate) fn lies_in_a_home(path: &Path) -> bool {
    let is_home = |dir: &Path| {
        let has = |name: &&str| dir.join(name).exists();
        fs::name(dir).is_some_and(|name| name.starts_with(".hermes"))
            || has(&"SOUL.md")
            || (IDENTITY_FILES.iter().any(has)
                && ["memories", "skills", "cron", "state-snapshots"].iter().any(has))
    };
    std::path::absolute(path).is_ok_and(|path| path.ancestors().skip(1).any(is_home))
}
