//! Repositories and other destinations, the schedule, and bringing a root back.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use statekeep_sqlite::{Error, ErrorKind, Result};

use super::Root;
use crate::bring_back::{self, ProfileRestored, RootRestoreOptions, RootRestored};
use crate::destination::open::Joined;
use crate::destination::{self, Destination, Place};
use crate::home::Home;
use crate::protect::{self, Protection, Round, Schedule};
use crate::repository::RepositoryFormat;
use crate::snapshot::{Snapshot, Verification};
use crate::status::{self, Status};

impl Root {
    /// Lets it use repositories. The crate `statekeep-repo` has the format.
    pub fn with_repositories(mut self, format: impl RepositoryFormat) -> Self {
        self.layout.repositories.format = Some(Arc::new(format));
        self
    }

    /// Opens or makes a repository with this password, and not with a stored or a made-up one.
    pub fn with_password(mut self, password: impl Into<String>) -> Self {
        self.layout.repositories.password = Some(password.into());
        self
    }

    /// `ask` is given a repository's location, if no password is given and none that is stored fits.
    pub fn on_password_needed(
        mut self,
        ask: impl Fn(&str) -> Option<String> + Send + Sync + 'static,
    ) -> Self {
        self.layout.repositories.ask = Some(Arc::new(ask));
        self
    }

    /// Makes or joins the repository at `location`, remembers it, and stores its password. That is a
    /// folder, `rclone:REMOTE:PATH` or `rest:URL`.
    pub fn init_repository(&self, location: impl AsRef<Path>, dry_run: bool) -> Result<Joined> {
        if !dry_run {
            bring_back::make_root(&self.layout)?;
        }
        bring_back::join(&self.layout, self.place(location.as_ref())?, dry_run, &self.progress)
    }

    /// What `location` is, whether or not it is remembered.
    pub fn destination(&self, location: impl AsRef<Path>) -> Result<Destination> {
        Ok(self.place(location.as_ref())?.public())
    }

    /// The folders and repositories that it remembers.
    pub fn destinations(&self) -> Result<Vec<Destination>> {
        Ok(destination::remembered(&self.layout)?.iter().map(Place::public).collect())
    }

    /// Stops using a destination. Its snapshots and its stored password stay.
    pub fn forget_destination(
        &self,
        location: impl AsRef<Path>,
        dry_run: bool,
    ) -> Result<Destination> {
        let place = self.place(location.as_ref())?;
        let refuse =
            |kind, why, hint| Err(Error::new(kind, why).at(&place.shown()).with_hint(hint));
        if !place.is_remembered {
            return refuse(
                ErrorKind::NotFound,
                "it is not remembered",
                "`statekeep repo list` shows those that are",
            );
        }
        if Schedule::read(&self.layout)?
            .is_some_and(|it| it.scheduler.is_some() && it.destination == place.shown())
        {
            let hint =
                "run `statekeep protect --off`, or `statekeep protect` with another destination";
            return refuse(ErrorKind::Refused, "the schedule backs up to it", hint);
        }
        if !dry_run {
            self.change(|locked| place.forget(locked.layout, locked.journal))?;
        }
        Ok(place.public())
    }

    /// The password that is stored for a repository.
    pub fn repository_password(&self, location: impl AsRef<Path>) -> Result<String> {
        self.place(location.as_ref())?.password(&self.layout)
    }

    /// Brings back every profile from the folder or repository `source`, with its paths into the old
    /// root rewritten. The root need not exist: see [`Self::locate`].
    ///
    /// If anything would be lost, `confirm` is called first, and its error calls it all off.
    pub fn restore_root(
        &self,
        source: impl AsRef<Path>,
        options: &RootRestoreOptions,
        mut confirm: impl FnMut(&[ProfileRestored]) -> Result<()>,
    ) -> Result<RootRestored> {
        let done = bring_back::run(self.locker(), source.as_ref(), options, &mut confirm);
        let problems = done.as_ref().map_or_else(std::slice::from_ref, |done| &done.problems[..]);
        if !options.dry_run && problems.iter().any(|it| it.kind() == ErrorKind::Corrupt) {
            // The damage is reported now, whether or not the schedule can be told.
            let _ = protect::read_back_soon(&self.layout);
        }
        done
    }

    /// Makes the repository if need be, has the system run `program`, which is the statekeep command,
    /// at each interval, and takes the first backup. By default that is every hour, to the repository
    /// that is in use already or else to one in the user's folder.
    pub fn protect(
        &self,
        to: Option<&Path>,
        every: Option<Duration>,
        program: &Path,
        dry_run: bool,
    ) -> Result<Protection> {
        protect::turn_on(self.locker(), to, every, program, dry_run)
    }

    /// Does what the schedule does: backs up what has changed, thins the old snapshots, and once a
    /// week reads the newest back.
    pub fn protect_now(&self) -> Result<Round> {
        protect::round(self.locker())
    }

    /// As [`Snapshot::verify`]. Damage to a repository is noted, so that [`Self::status`] and
    /// [`Self::doctor`] report it, and the schedule reads back, until it is gone.
    pub fn verify(&self, snapshot: &Snapshot) -> Result<Verification> {
        let verification = snapshot.verify(&self.progress)?;
        // A root that is absent or read-only has no schedule to tell.
        let _ = protect::note_faults(&self.layout, snapshot, &verification);
        Ok(verification)
    }

    /// Removes the schedule, and returns it if there was one. The snapshots stay.
    pub fn stop_protecting(&self, dry_run: bool) -> Result<Option<Schedule>> {
        protect::turn_off(&self.layout, dry_run)
    }

    /// How well `homes` are protected, in a time that does not grow with their stores.
    pub fn status(&self, homes: &[Home], max_age: Duration) -> Result<Status> {
        status::of(&self.layout, homes, max_age, &self.progress)
    }

    pub(super) fn place(&self, location: &Path) -> Result<Place> {
        Place::named(&self.layout, location)
    }
}
