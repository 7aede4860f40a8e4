//! Opening a repository, making one, and joining one.

use std::sync::{Arc, PoisonError};

use serde::Serialize;
use statekeep_sqlite::journal::Journal;
use statekeep_sqlite::sys::fs;
use statekeep_sqlite::{Action, Error, ErrorKind, Progress, Result};

use super::{Destination, Place, name_root, passwords};
use crate::home::Layout;
use crate::repository::{Opened, Repository, RepositoryFormat, Secret, is_remote};

/// A repository that a root now uses.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Joined {
    /// Which it is.
    #[serde(flatten)]
    pub destination: Destination,
    /// Whether it had to be made.
    pub created: bool,
    /// Whether its password was made up, so that the user has no copy yet.
    pub generated_password: bool,
    /// A sentence for each other root of the same name that it holds, such as one that was lost.
    pub namesakes: Vec<String>,
}

/// Why a repository is opened.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Asked {
    /// The user named it, so a password that they give is meant for it, and they may be asked.
    ByName,
    InPassing,
}

impl Place {
    pub(crate) fn open(&self, layout: &Layout, asked: Asked) -> Result<Arc<dyn Repository>> {
        Ok(self.opened(layout, asked)?.0)
    }

    fn opened(&self, layout: &Layout, asked: Asked) -> Result<Opened> {
        let means = &layout.repositories;
        let mut open = means.open.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(opened) = open.get(&self.location) {
            return Ok(opened.clone());
        }
        self.require_mounted()?;
        let is_given = asked == Asked::ByName && means.password.is_some();
        let mut stored = passwords::all(layout)?;
        stored.retain(|it| !is_given || Some(&it.password) == means.password.as_ref());
        // Any key is quickly tried, and a disk may have been mounted at another place.
        let keys = stored.iter().filter_map(|it| Some((Secret::Key(it.key.clone()?), None)));
        let own = stored.iter().filter(|it| it.key.is_none() && it.location == self.shown());
        let ask = means.ask.iter().filter(|_| asked == Asked::ByName && !is_given);
        let typed = ask.filter_map(|ask| ask(&self.shown().to_string_lossy()));
        let passwords =
            own.map(|it| it.password.clone()).chain(means.password.clone()).chain(typed);
        let mut fitting = None;
        let mut secrets = keys
            .chain(passwords.map(|it| (Secret::Password(it.clone()), Some(it))))
            .map(|(secret, password)| {
                fitting = password;
                secret
            });
        let repository = match self.format(layout)?.open(&self.location, &mut secrets) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Err(self.absence()),
            opened => opened?.ok_or_else(|| self.locked_out(is_given))?,
        };
        Ok(open.entry(self.location.clone()).or_insert((repository, fitting)).clone())
    }

    /// Remembers it, and stores the password that opened it.
    pub(crate) fn join(&self, layout: &Layout, journal: &Journal) -> Result<()> {
        if self.is_repository
            && let (repository, Some(password)) = self.opened(layout, Asked::ByName)?
        {
            passwords::store(layout, &self.location, &password, Some(repository.key()?))?;
        }
        name_root(layout, journal)?;
        self.remember(layout, journal)
    }

    /// Makes the repository if there is none, and joins it.
    pub(crate) fn init(
        self,
        layout: &Layout,
        dry_run: bool,
        progress: &Progress,
    ) -> Result<Joined> {
        self.require_mounted()?;
        let place = Self { is_repository: true, ..self };
        let (format, given) = (place.format(layout)?, &layout.repositories.password);
        let created = !format.exists(&place.location)?;
        if created {
            place.require_room()?;
        } else {
            place.opened(layout, Asked::ByName)?;
        }
        let generated_password = created && given.is_none();
        let joined = Joined {
            destination: place.public(),
            created,
            generated_password,
            namesakes: Vec::new(),
        };
        if dry_run {
            return Ok(joined);
        }
        let journal = layout.lock(progress)?;
        if created {
            let password = given.clone().map_or_else(passwords::random, Ok)?;
            // First, so that no repository is ever left that nothing opens.
            passwords::store(layout, &place.location, &password, None)?;
            let repository = format.create(&place.location, &password)?;
            let mut open = layout.repositories.open.lock().unwrap_or_else(PoisonError::into_inner);
            open.insert(place.location.clone(), (repository, Some(password)));
        }
        place.join(layout, &journal)?;
        Ok(joined)
    }

    /// The stored password, once it has been seen to open the repository.
    pub(crate) fn password(&self, layout: &Layout) -> Result<String> {
        let key = self.open(layout, Asked::InPassing).and_then(|repository| repository.key());
        let is_its = |it: &passwords::Password| match &key {
            Ok(key) => it.key.as_ref() == Some(key),
            // It is needed most when the repository is out of reach.
            Err(_) => it.location == self.shown(),
        };
        let Some(stored) = passwords::all(layout)?.into_iter().find(is_its) else {
            let init = Action::InitRepository(self.shown().display().to_string());
            let error = Error::new(ErrorKind::NotFound, "no password is stored for it");
            return Err(error.at(&self.shown()).with_remedy("`{}` stores one", init));
        };
        let mut secret = [Secret::Password(stored.password.clone())].into_iter();
        if key.is_ok() && self.format(layout)?.open(&self.location, &mut secret)?.is_none() {
            let message = "its password has been changed since it was stored here";
            let hint = "give the new one to `statekeep repo init`, with --password-file";
            return Err(Error::new(ErrorKind::Refused, message).at(&self.shown()).with_hint(hint));
        }
        Ok(stored.password)
    }

    fn require_room(&self) -> Result<()> {
        if is_remote(&self.location) {
            return if self.is_remembered { Err(self.absence()) } else { Ok(()) };
        }
        // A run that was killed may have left a key; a new disk has `lost+found`.
        let is_harmless =
            |name: &str| ["keys", "lost+found"].contains(&name) || name.starts_with('.');
        if fs::list(&self.location)?.iter().all(|path| fs::name(path).is_some_and(is_harmless)) {
            return Ok(());
        }
        Err(Error::new(ErrorKind::Refused, "it has other files in it, and is no repository")
            .at(&self.location)
            .with_hint("name a new or empty folder"))
    }

    fn format<'a>(&self, layout: &'a Layout) -> Result<&'a dyn RepositoryFormat> {
        layout.repositories.format.as_deref().ok_or_else(|| {
            Error::new(ErrorKind::Refused, "it is a repository, and this program opens none")
                .at(&self.shown())
                .with_hint("use the statekeep command, or `Root::with_repositories`")
        })
    }

    fn absence(&self) -> Error {
        if self.is_remembered {
            return self.unreachable("no repository answers there");
        }
        let init = Action::InitRepository(self.shown().display().to_string());
        Error::new(ErrorKind::NotFound, "there is no repository here")
            .at(&self.shown())
            .with_remedy("check the name; `{}` makes one", init)
    }

    fn locked_out(&self, is_given: bool) -> Error {
        let message =
            if is_given { "that password does not open it" } else { "it needs its password" };
        Error::new(ErrorKind::Refused, message)
            .at(&self.shown())
            .with_hint("give its password with --password-file or STATEKEEP_PASSWORD")
    }
}
