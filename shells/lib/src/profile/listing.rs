//! Every name that the root knows, and what became of it.

use std::path::PathBuf;

use serde::Serialize;
use statekeep_core::profile::{Lifecycle, ProfileName};
use statekeep_sqlite::Result;

use super::{Contents, alias};
use crate::gateway;
use crate::home::Layout;
use crate::home::meta::{Meta, previous_names};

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

pub(crate) fn all(layout: &Layout) -> Result<Vec<ProfileSummary>> {
    let live: Vec<_> = layout.homes()?.iter().map(|home| home.name().clone()).collect();
    let dead = layout.dead_names()?;
    let mut all =
        live.iter().chain(&dead).map(|name| summary(layout, name)).collect::<Result<Vec<_>>>()?;
    all.retain(|summary| summary.state != Lifecycle::Absent);
    Ok(all)
}

pub(crate) fn details(layout: &Layout, name: &ProfileName) -> Result<ProfileDetails> {
    let home = layout.home(name)?;
    let meta = Meta::read(home.dir())?;
    Ok(ProfileDetails {
        summary: summary(layout, name)?,
        path: home.dir().into(),
        description: meta.description,
        previous_names: previous_names(&home)?,
        aliases: alias::of(layout, name)?.into_iter().map(|alias| alias.path).collect(),
        gateway_running: gateway::find(home.dir()).is_some(),
        contents: Contents::of(&home),
    })
}

fn summary(layout: &Layout, name: &ProfileName) -> Result<ProfileSummary> {
    let state = layout.lifecycle(name)?;
    // One unreadable file must not hide the other profiles; `doctor` reports it.
    let meta = Meta::read(layout.place_of(name).dir()).ok().filter(|_| state == Lifecycle::Live);
    Ok(ProfileSummary {
        name: name.clone(),
        state,
        display_name: meta.and_then(|meta| meta.display_name),
        active: layout.active_name().is_ok_and(|active| active == *name),
    })
}
