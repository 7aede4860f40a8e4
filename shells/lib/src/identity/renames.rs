//! Bringing old copies up to date with the profiles' present names.

use std::path::Path;

use statekeep_core::profile::{Lifecycle, ProfileName};
use statekeep_sqlite::sys::fs;
use statekeep_sqlite::{Progress, Result};

use super::{Rewrite, Tally};
use crate::home::{Home, Layout, meta};

/// The renames that a copy from the past may not know of.
pub(crate) struct Renames(Vec<Rewrite>);

/// What `name` is called now: itself, unless it was renamed away.
pub(crate) fn present_name(layout: &Layout, name: &ProfileName) -> Result<ProfileName> {
    Ok(match layout.lifecycle(name)? {
        Lifecycle::Renamed { renamed_to } => renamed_to,
        _ => name.clone(),
    })
}

/// The renames for a copy that goes into `home`, and that was taken when it was called `taken_of`.
pub(crate) fn since(
    layout: &Layout,
    home: &Home,
    taken_of: Option<&ProfileName>,
    progress: &Progress,
) -> Result<Renames> {
    // Its own old name is its own even if another profile has taken it since.
    let own = taken_of
        .filter(|name| *name != home.name() && !name.is_default() && !home.name().is_default());
    let mut pairs: Vec<_> = own.map(|old| (old.clone(), home.name().clone())).into_iter().collect();
    for other in layout.homes()?.into_iter().filter(|other| !other.name().is_default()) {
        // One profile's unreadable file must not stop another's restore; `doctor` reports it.
        let names = meta::previous_names(&other).unwrap_or_default();
        pairs.extend(
            names
                .into_iter()
                .filter(|old| !layout.is_live(old))
                .map(|old| (old, other.name().clone())),
        );
    }
    let rewrite = |(old, new): &(ProfileName, ProfileName)| {
        Rewrite::rename(layout, old, new, progress).for_staged()
    };
    Ok(Renames(pairs.iter().map(rewrite).collect()))
}

impl Renames {
    /// Also purges the routes of the profiles that were deleted after `copy` was written.
    pub(crate) fn and_deletes_since(
        mut self,
        layout: &Layout,
        copy: &Path,
        progress: &Progress,
    ) -> Result<Self> {
        let written = |path: &Path| path.metadata().and_then(|found| found.modified()).ok();
        for tombstone in fs::list(&layout.dir().join("profiles").join(".deleted"))? {
            let name = fs::name(&tombstone).and_then(|name| ProfileName::exact(name).ok());
            let deleted =
                name.filter(|name| !name.is_default() && written(&tombstone) >= written(copy));
            self.0.extend(deleted.map(|name| Rewrite::purge(layout, &name, progress).for_staged()));
        }
        Ok(self)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn apply_to_store(&self, store: &Path) -> Result<()> {
        self.0.iter().try_for_each(|rewrite| rewrite.store(store))
    }

    /// Applies them to the staged files of `home`, and keeps its present list of previous names.
    /// Returns a warning for each file that keeps an old name.
    pub(crate) fn apply_to_files(&self, home: &Home, staged: &Path) -> Vec<String> {
        let mut tally = Tally::default();
        self.0.iter().for_each(|rewrite| rewrite.home(staged, &mut tally));
        if staged.join("profile.yaml").exists() {
            let names = meta::previous_names(home).unwrap_or_default();
            tally.errors.extend(
                names.iter().try_for_each(|name| meta::note_previous_name(staged, name)).err(),
            );
        }
        tally
            .errors
            .iter()
            .map(|error| format!("an old profile name may be left: {error}"))
            .collect()
    }
}
