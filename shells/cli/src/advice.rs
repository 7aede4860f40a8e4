//! Wording advice, so that a command which is copied from it acts on the store that was meant.

use std::path::Path;
use std::sync::OnceLock;

use statekeep::{Advice, Aim, Home, Remedy, Root, quoted};

use crate::args::Global;

/// The options that this process was started with.
static GIVEN: OnceLock<Global> = OnceLock::new();

pub fn remember(options: &Global) {
    GIVEN.get_or_init(|| options.clone());
}

pub fn words(advice: &Advice) -> String {
    advice.worded(command)
}

/// A command that names no file, for the root that this one was given.
pub fn in_this_root(command: impl std::fmt::Display) -> String {
    in_root(command, GIVEN.get().and_then(|given| given.home.as_deref()))
}

fn in_root(command: impl std::fmt::Display, root: Option<&Path>) -> String {
    root.map_or_else(|| command.to_string(), |root| format!("{command} --home {}", quoted(root)))
}

/// The shortest command that takes this step.
pub fn command(remedy: &Remedy) -> String {
    let Some(given) = GIVEN.get() else { return remedy.to_string() };
    let root = given.home.as_ref().map_or_else(Root::discover, Root::open).ok();
    let path = remedy.path.as_deref().map(|path| std::path::absolute(path).unwrap_or(path.into()));
    let home = root.as_ref().zip(path.as_ref()).and_then(|(root, path)| home_of(root, path));
    let bare = Remedy::from(remedy.action.clone());
    let profile = match (remedy.action.aim(), path, home) {
        (Aim::Root, ..) => return in_this_root(bare),
        (Aim::Store | Aim::Profile, None, _) => remedy.profile.clone().or(given.profile.clone()),
        (Aim::Store, Some(path), Some(home)) if path == home.store() => Some(home.name().clone()),
        (Aim::Profile, _, Some(home)) => Some(home.name().clone()),
        (Aim::Profile, Some(path), None) if path.ends_with("state.db") => {
            return in_root(bare.aimed_at(remedy.profile.as_ref(), None), path.parent());
        }
        (Aim::Profile, ..) => given.profile.clone(),
        _ => return remedy.to_string(),
    };
    let active = root.and_then(|root| root.active_home().ok());
    let goes_without_saying =
        given.profile.is_none() && profile.as_ref() == active.as_ref().map(Home::name);
    in_this_root(bare.aimed_at(profile.as_ref().filter(|_| !goes_without_saying), None))
}

/// The default profile's folder holds the others, and comes first.
fn home_of(root: &Root, path: &Path) -> Option<Home> {
    root.homes().ok()?.into_iter().rfind(|home| path.starts_with(home.dir()))
}
