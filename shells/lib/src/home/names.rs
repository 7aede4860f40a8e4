//! What became of each name that is not live, and which operations on names are unfinished.

use std::collections::BTreeSet;

use statekeep_core::profile::{Intent, Lifecycle, ProfileName};
use statekeep_sqlite::journal::Journal;
use statekeep_sqlite::sys::fs;
use statekeep_sqlite::{Action, Advice, Error, ErrorKind, Remedy, Result};

use super::meta::previous_names;
use super::{Home, Layout};

/// How the journal's record of a profile operation is named, before the profile.
pub(crate) const ENTRY_PREFIX: &str = "profile-";

impl Layout {
    /// The profile operations in the journal.
    pub(crate) fn unfinished(&self) -> Result<Vec<Intent>> {
        let names =
            Journal::names(self.dir())?.into_iter().filter(|name| name.starts_with(ENTRY_PREFIX));
        names.filter_map(|name| Journal::peek(self.dir(), &name).transpose()).collect()
    }

    /// The names that are not live, and have a folder, a tombstone or an heir.
    pub(crate) fn dead_names(&self) -> Result<BTreeSet<ProfileName>> {
        let (profiles, homes) = (self.dir().join("profiles"), self.homes()?);
        let paths = [fs::list(&profiles)?, fs::list(&profiles.join(".deleted"))?].concat();
        let named = paths.iter().filter_map(|path| ProfileName::exact(fs::name(path)?).ok());
        let former = homes.iter().flat_map(|home| previous_names(home).unwrap_or_default());
        Ok(named
            .chain(former)
            .filter(|name| homes.iter().all(|home| home.name() != name))
            .collect())
    }

    pub(crate) fn lifecycle(&self, name: &ProfileName) -> Result<Lifecycle> {
        if self.is_live(name) {
            return Ok(Lifecycle::Live);
        }
        // A name can pass through several profiles; the one that left it last is its heir.
        let heir = (self.homes()?.into_iter())
            .filter(|home| previous_names(home).is_ok_and(|names| names.contains(name)))
            .max_by_key(|home| {
                home.dir().join("profile.yaml").metadata().and_then(|it| it.modified()).ok()
            });
        Ok(self.sight(name)?.lifecycle(heir.map(|home| home.name().clone())))
    }

    /// The error for a name that is not live, which says what became of it.
    pub(crate) fn no_such_profile(&self, name: &ProfileName) -> Error {
        let error = |message: String| Error::new(ErrorKind::NotFound, message);
        let unfinished = self.unfinished().unwrap_or_default();
        let moving = |intent: &&_| matches!(intent, &&Intent::Rename { .. });
        if let Some(intent) = unfinished.iter().filter(moving).find(|it| it.subject() == name) {
            return error(format!("the profile {name} is being renamed"))
                .with_remedy("if that was interrupted, run `{}`", intent);
        }
        if self.is_hidden(name).unwrap_or(false) {
            return error(format!(
                "the profile {name} was deleted, and its folder has been made again"
            ))
            .with_remedy("`{}` lifts its tombstone", Action::Unhide(name.clone()));
        }
        match self.lifecycle(name) {
            Ok(Lifecycle::Renamed { renamed_to }) => {
                error(format!("the profile {name} was renamed to {renamed_to}"))
                    .with_hint(format!("use the name {renamed_to}"))
            }
            Ok(Lifecycle::Tombstoned) => error(format!("the profile {name} was deleted"))
                .with_remedy("`{}` makes a new one", &Intent::Create { name: name.clone() }),
            _ => {
                let guess = self.nearest_name(name).map(|near| format!("did you mean {near}? "));
                let list = Advice::new("`{}` shows the profiles", Action::ListProfiles);
                error(format!("there is no profile named {name}"))
                    .with_advice(Advice::from(guess.unwrap_or_default()).and(list))
            }
        }
    }

    /// The live profile that `name` is most likely a slip for.
    fn nearest_name(&self, name: &ProfileName) -> Option<ProfileName> {
        let slips = |home: &Home| strsim::osa_distance(name.as_str(), home.name().as_str());
        let nearest = self.homes().ok()?.into_iter().min_by_key(slips)?;
        (slips(&nearest) <= name.as_str().len().div_ceil(3)).then(|| nearest.name().clone())
    }
}

/// The command that carries out `intent`.
pub(crate) fn command(intent: &Intent) -> String {
    Remedy::from(intent).to_string()
}
