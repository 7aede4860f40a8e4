//! Bringing back folders, links and the right to run a script. This only ever adds.

use std::path::Path;

use serde::{Deserialize, Serialize};
use statekeep_core::restore::InsidePath;
use statekeep_hermes::files;
use statekeep_hermes::moved::Move;
use statekeep_sqlite::Result;
use statekeep_sqlite::sys::fs;

use crate::home::Home;
use crate::snapshot::Snapshot;

const RUNNABLE: u32 = 0o100;

/// What a snapshot has of these, and its home lacks.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Missing {
    folders: Vec<InsidePath>,
    links: Vec<(InsidePath, String)>,
    modes: Vec<(InsidePath, u32)>,
}

impl Missing {
    /// Adds a warning for each link in whose place there is something else.
    pub(super) fn of(
        home: &Home,
        snapshot: &Snapshot,
        moved: Option<&Move>,
        warnings: &mut Vec<String>,
    ) -> Result<Self> {
        let mut missing = Self::default();
        let Some(tree) = snapshot.manifest.tree() else { return Ok(missing) };
        let live = |path: &InsidePath| home.dir().join(path.as_str());
        for (path, mode) in &tree.modes {
            let now = fs::metadata(&live(path))?.as_ref().and_then(fs::mode);
            if tree.folders.contains(path) {
                missing.modes.extend(now.is_none().then(|| (path.clone(), mode & 0o777 | 0o700)));
            } else if let Some(now) = now.filter(|now| now & RUNNABLE < mode & RUNNABLE) {
                missing.modes.push((path.clone(), now | RUNNABLE));
            }
        }
        for folder in &tree.folders {
            missing.folders.extend((!fs::exists(&live(folder))?).then(|| folder.clone()));
        }
        for (link, target) in tree.links.iter().filter(|(link, _)| files::is_restored(link)) {
            let target = moved.and_then(|moved| moved.text(target)).unwrap_or(target.clone());
            if !fs::exists(&live(link))? {
                missing.links.push((link.clone(), target));
            } else if !live(link).read_link().is_ok_and(|now| now == Path::new(&target)) {
                warnings.push(format!("{link} was a link to {target}, and is left as it is now"));
            }
        }
        Ok(missing)
    }

    /// Returns a warning for each link that leads nowhere, or cannot be made.
    pub(super) fn add(&self, home: &Home) -> Result<Vec<String>> {
        let (live, mut warnings) = (|path: &InsidePath| home.dir().join(path.as_str()), Vec::new());
        self.folders.iter().try_for_each(|folder| fs::create_dirs(home.dir(), &live(folder)))?;
        for (path, mode) in self.modes.iter().filter(|(path, _)| live(path).exists()) {
            fs::set_mode(&live(path), *mode)?;
        }
        for (link, target) in &self.links {
            fs::create_dirs(home.dir(), fs::parent(&live(link)))?;
            // Windows lets few users make links.
            if !fs::exists(&live(link))?
                && let Err(error) = fs::link(&live(link), Path::new(target))
            {
                warnings.push(format!("the link to {target} was not made: {error}"));
            }
        }
        let is_loose = |(link, target): &&(InsidePath, String)| {
            Path::new(target).is_absolute()
                && !Path::new(target).starts_with(home.dir())
                && !live(link).exists()
        };
        let loose = self.links.iter().filter(is_loose);
        warnings.extend(
            loose.map(|(link, target)| format!("{link} is a link to {target}, which is not there")),
        );
        Ok(warnings)
    }
}
