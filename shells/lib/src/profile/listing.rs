//! Every name that the root knows, and what became of it.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde::Serialize;
use statekeep_core::profile::Lifecycle;

use super::meta::Meta;
use super::{Contents, alias, previous_names};
use crate::sys::fs;
use crate::{Error, ErrorKind, ProfileName, Result, Root, gateway};

/// One name, and its state.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ProfileSummary {
    /// The name that everything refers to it by.
    pub name: ProfileName,
    /// Live, renamed or deleted.
    #[serde(flatten)]
    pub state: Lifecycle,
    /// What it is shown as.
    pub display_name: Option<String>,
    /// Whether commands act on it when given no `-p`.
    pub active: bool,
}

/// A live profile.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ProfileDetails {
    /// Its name and state.
    #[serde(flatten)]
    pub summary: ProfileSummary,
    /// Its folder.
    pub path: PathBuf,
    /// What it is for.
    pub description: Option<String>,
    /// The names it has had, oldest first.
    pub previous_names: Vec<ProfileName>,
    /// The commands that run it.
    pub aliases: Vec<PathBuf>,
    /// Whether a gateway runs from its folder.
    pub gateway_running: bool,
    /// How much it holds.
    pub contents: Contents,
}

impl Root {
    /// The default profile, the other live ones, then the names that were renamed or deleted.
    pub fn profiles(&self) -> Result<Vec<ProfileSummary>> {
        let live: Vec<_> = self.homes()?.iter().map(|home| home.name().clone()).collect();
        let dead = self.dead_names()?;
        let mut all =
            live.iter().chain(&dead).map(|name| self.summary(name)).collect::<Result<Vec<_>>>()?;
        all.retain(|summary| summary.state != Lifecycle::Absent);
        Ok(all)
    }

    /// A live profile. For any other name, the error says what became of it.
    pub fn profile(&self, name: &ProfileName) -> Result<ProfileDetails> {
        let home = self.home(name)?;
        let meta = Meta::read(home.dir())?;
        Ok(ProfileDetails {
            summary: self.summary(name)?,
            path: home.dir().into(),
            description: meta.description,
            previous_names: previous_names(&home)?,
            aliases: alias::of(self, name)?.into_iter().map(|alias| alias.path).collect(),
            gateway_running: gateway::find(home.dir()).is_some(),
            contents: Contents::of(&home),
        })
    }

    /// The names that are not live, and have a folder, a tombstone or an heir.
    pub(super) fn dead_names(&self) -> Result<BTreeSet<ProfileName>> {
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
        let unfinished = super::operation::unfinished(self).unwrap_or_default();
        let moving =
            |intent: &&_| matches!(intent, &&statekeep_core::profile::Intent::Rename { .. });
        if let Some(intent) = unfinished.iter().filter(moving).find(|it| it.subject() == name) {
            return error(format!("the profile {name} is being renamed")).with_hint(format!(
                "if that was interrupted, run `{}`",
                super::change::command(intent)
            ));
        }
        match self.lifecycle(name) {
            Ok(Lifecycle::Renamed { renamed_to }) => {
                error(format!("the profile {name} was renamed to {renamed_to}"))
                    .with_hint(format!("use the name {renamed_to}"))
            }
            Ok(Lifecycle::Tombstoned) => error(format!("the profile {name} was deleted"))
                .with_hint(format!("`statekeep profile create {name}` makes a new one")),
            _ => {
                let guess = self.nearest_name(name).map(|near| format!("did you mean {near}? "));
                error(format!("there is no profile named {name}")).with_hint(format!(
                    "{}`statekeep profile list` shows the profiles",
                    guess.unwrap_or_default()
                ))
            }
        }
    }

    /// The live profile that `name` is most likely a slip for.
    fn nearest_name(&self, name: &ProfileName) -> Option<ProfileName> {
        let slips = |home: &crate::Home| strsim::osa_distance(name.as_str(), home.name().as_str());
        let nearest = self.homes().ok()?.into_iter().min_by_key(slips)?;
        (slips(&nearest) <= name.as_str().len().div_ceil(3)).then(|| nearest.name().clone())
    }

    fn summary(&self, name: &ProfileName) -> Result<ProfileSummary> {
        let state = self.lifecycle(name)?;
        // One unreadable file must not hide the other profiles; `doctor` reports it.
        let meta = Meta::read(self.place_of(name).dir()).ok().filter(|_| state == Lifecycle::Live);
        Ok(ProfileSummary {
            name: name.clone(),
            state,
            display_name: meta.and_then(|meta| meta.display_name),
            active: self.active_name().is_ok_and(|active| active == *name),
        })
    }
}
