//! The facade. Each method of [`Root`] takes the lock if it needs it, and calls one module.

mod destinations;
mod guards;
mod profiles;
mod snapshots;
mod stores;

use std::path::{Path, PathBuf};

use statekeep_core::profile::ProfileName;
use statekeep_sqlite::{Progress, Result};

use crate::home::{Home, Layout};
use crate::locked::Locked;
use crate::recovery::{Listener, Locker};

/// The default profile's folder, which holds every other profile. Operations start here.
#[derive(Clone, Debug)]
pub struct Root {
    layout: Layout,
    progress: Progress,
    listener: Listener,
}

impl Root {
    /// Opens the root at `dir`. A profile's folder opens its root, with that profile active.
    pub fn open(dir: impl AsRef<Path>) -> Result<Self> {
        Layout::open(dir.as_ref()).map(Self::new)
    }

    /// Finds the root as Hermes does: from `HERMES_HOME`, or in the platform's usual place.
    pub fn discover() -> Result<Self> {
        Self::open(Layout::expected_dir()?)
    }

    /// As [`Self::open`], or with `None` as [`Self::discover`], where the root need not exist yet. It
    /// can then list, verify and restore the snapshots in a destination.
    pub fn locate(dir: Option<&Path>) -> Result<Self> {
        let dir = dir.map_or_else(Layout::expected_dir, |dir| Ok(dir.into()))?;
        Layout::locate(&dir).map(Self::new)
    }

    /// Reports long work to `progress`, which can also cancel it.
    pub fn with_progress(mut self, progress: Progress) -> Self {
        self.progress = progress;
        self
    }

    /// Every operation that changes something first finishes or drops what a killed run left.
    /// `listener` is given a sentence for each such thing.
    pub fn on_recovery(mut self, listener: impl Fn(&str) + Send + Sync + 'static) -> Self {
        self.listener = Listener::new(listener);
        self
    }

    /// Looks for aliases and service files under `dir`, not under this user's home folder.
    pub fn with_user_home(mut self, dir: impl Into<PathBuf>) -> Self {
        self.layout.user_home = Some(dir.into());
        self
    }

    /// Vouches that nobody has a store open where that cannot be seen, as on a network mount.
    /// Holders that can be seen still count.
    pub fn assume_stopped(mut self, stopped: bool) -> Self {
        self.layout.assume_stopped = stopped;
        self
    }

    /// The root's folder, with links resolved.
    pub fn dir(&self) -> &Path {
        self.layout.dir()
    }

    /// The default profile, then every live named one in order of name.
    pub fn homes(&self) -> Result<Vec<Home>> {
        self.layout.homes()
    }

    /// The homes to protect: [`Self::homes`], and any profile that lies under a tombstone. Hermes 0.19
    /// and older neither see nor clear those, so they can make a deleted profile again and use it.
    pub fn homes_on_disk(&self) -> Result<Vec<Home>> {
        self.layout.homes_on_disk()
    }

    /// The home of a live profile.
    pub fn home(&self, name: &ProfileName) -> Result<Home> {
        self.layout.home(name)
    }

    /// The home that Hermes would act on when given no `-p`.
    pub fn active_home(&self) -> Result<Home> {
        self.home(&self.layout.active_name()?)
    }

    fn new(layout: Layout) -> Self {
        Self { layout, progress: Progress::default(), listener: Listener::default() }
    }

    pub(crate) fn locker(&self) -> Locker<'_> {
        Locker { layout: &self.layout, progress: &self.progress, listener: &self.listener }
    }

    fn change<T>(&self, work: impl FnOnce(Locked<'_>) -> Result<T>) -> Result<T> {
        self.locker().run(work)
    }
}
