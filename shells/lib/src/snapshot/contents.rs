//! Walking a home, to see what a snapshot of it would hold.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::Metadata;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use statekeep_core::health::{Obstacle, Signal};
use statekeep_core::restore::InsidePath;
use statekeep_hermes::files::{self, STORE};
use statekeep_hermes::manifest::{Scope, Tree, Unread};
use statekeep_sqlite::error::At;
use statekeep_sqlite::sys::{fs, paths};
use statekeep_sqlite::{Error, ErrorKind, Result, db};

/// Every page size is a multiple of this, so a file of another length is not opened to look.
const SMALLEST_PAGE: u64 = 512;

#[derive(Debug, Default)]
pub(crate) struct Contents {
    /// What is copied.
    pub(crate) files: BTreeSet<InsidePath>,
    /// Those of them that are databases, the store too.
    pub(crate) databases: BTreeSet<InsidePath>,
    pub(crate) tree: Tree,
    /// The bulk that is left out, with its size if that was asked for.
    pub(crate) bulk: BTreeMap<String, u64>,
    /// Files whose names no manifest can hold.
    pub(crate) left_out: Vec<String>,
    pub(crate) unread: BTreeMap<String, Unread>,
}

pub(crate) struct Walk<'a> {
    pub(crate) home: &'a Path,
    pub(crate) scope: Scope,
    /// Files that were databases, and stay so whatever has become of their headers.
    pub(crate) known: BTreeSet<InsidePath>,
    /// Destinations, which may lie in the home.
    pub(crate) avoided: Vec<PathBuf>,
    pub(crate) measures_bulk: bool,
}

impl<'a> Walk<'a> {
    pub(crate) fn new(home: &'a Path, scope: Scope) -> Self {
        Self { home, scope, known: BTreeSet::new(), avoided: Vec::new(), measures_bulk: false }
    }

    pub(crate) fn run(&self) -> Result<Contents> {
        let mut contents = Contents::default();
        let mut pending = match self.scope {
            Scope::Part => Vec::new(),
            _ => self.children("", &mut contents)?,
        };
        while let Some(name) = pending.pop() {
            match self.visit(&name, &mut contents) {
                Ok(children) => pending.extend(children),
                Err(error) if name == STORE => return Err(error),
                Err(error) => contents.pass_over(name, error)?,
            }
        }
        Ok(contents)
    }

    /// Adds a file, whatever the scope, if it exists.
    pub(crate) fn add(&self, file: &InsidePath, contents: &mut Contents) -> Result<()> {
        let found = fs::metadata(&self.home.join(file.as_str()))?.filter(Metadata::is_file);
        if let Some(found) = found {
            contents.tree.modes.extend(fs::mode(&found).map(|mode| (file.clone(), mode)));
            contents.databases.extend(self.is_database(file, &found)?.then(|| file.clone()));
            contents.files.insert(file.clone());
        }
        Ok(())
    }

    /// Returns what is in it, if that is to be visited too.
    fn visit(&self, name: &str, contents: &mut Contents) -> Result<Vec<String>> {
        let path = self.home.join(name);
        let is_wanted =
            self.scope != Scope::Quick || files::is_quick(name) || files::leads_to_quick(name);
        if !is_wanted || files::is_skipped(name) || self.avoided.contains(&path) {
            return Ok(Vec::new());
        }
        let Some(mut found) = fs::if_present(path.symlink_metadata()).at(&path)? else {
            return Ok(Vec::new());
        };
        if found.is_symlink() && files::is_followed(name, path.is_dir()) {
            found = fs::metadata(&path)?.unwrap_or(found);
        }
        if name == STORE && !found.is_file() && !found.is_symlink() {
            return Err(Error::new(ErrorKind::Invalid, "it is not a regular file").at(&path));
        }
        let bulk = files::bulk(name);
        if let Some(bulk) = bulk.filter(|_| self.scope != Scope::Everything) {
            if found.is_file() && found.len() > 0 {
                *contents.bulk.entry(bulk.into()).or_default() += found.len();
            }
            // What cannot be measured is left out all the same.
            let is_entered = found.is_dir() && self.measures_bulk;
            let children = is_entered.then(|| self.children(name, &mut Contents::default()));
            return Ok(children.and_then(Result::ok).unwrap_or_default());
        }
        let Ok(inside) = InsidePath::try_from(name.to_owned()) else {
            contents.left_out.push(name.into());
            return Ok(Vec::new());
        };
        if found.is_symlink() {
            match path.read_link().at(&path)?.into_os_string().into_string() {
                Ok(target) => drop(contents.tree.links.insert(inside, target)),
                Err(_) => contents.left_out.push(name.into()),
            }
        } else if found.is_dir() {
            contents.tree.modes.extend(fs::mode(&found).map(|mode| (inside.clone(), mode)));
            contents.tree.folders.insert(inside);
            return self.children(name, contents);
        } else if found.is_file() && !self.is_sidecar(name)? {
            if bulk.is_some() && !self.is_database(&inside, &found)? {
                contents.tree.modes.extend(fs::mode(&found).map(|mode| (inside.clone(), mode)));
                contents.tree.loose.insert(inside, (found.len(), modified_ms(&found)));
            } else {
                self.add(&inside, contents)?;
            }
        }
        Ok(Vec::new())
    }

    fn children(&self, folder: &str, contents: &mut Contents) -> Result<Vec<String>> {
        let prefix = if folder.is_empty() { String::new() } else { format!("{folder}/") };
        let mut names = Vec::new();
        for child in fs::list(&self.home.join(folder))? {
            let name = format!("{prefix}{}", child.file_name().unwrap_or_default().display());
            if fs::name(&child).is_some() { names.push(name) } else { contents.left_out.push(name) }
        }
        Ok(names)
    }

    fn is_database(&self, file: &InsidePath, found: &Metadata) -> Result<bool> {
        let (name, size) = (file.as_str(), found.len());
        let may_be = size > 0 && size.is_multiple_of(SMALLEST_PAGE) && !files::is_old_copy(name);
        Ok(files::is_named_as_database(name)
            || self.known.contains(file)
            || (may_be && db::has_header(&self.home.join(name))?))
    }

    fn is_sidecar(&self, name: &str) -> Result<bool> {
        let of = paths::SIDECARS.iter().find_map(|suffix| name.strip_suffix(suffix));
        let Some(of) = of.and_then(|of| InsidePath::try_from(of.to_owned()).ok()) else {
            return Ok(false);
        };
        let found = fs::metadata(&self.home.join(of.as_str()))?.filter(Metadata::is_file);
        found.map_or(Ok(false), |found| self.is_database(&of, &found))
    }
}

impl Contents {
    /// Notes that `name` could not be read, so that the rest can go on.
    pub(crate) fn pass_over(&mut self, name: String, error: Error) -> Result<()> {
        let cause = match (error.signal(), error.kind()) {
            (_, ErrorKind::Cancelled) => return Err(error),
            // Hermes has removed it since it was listed.
            (_, ErrorKind::NotFound) => return Ok(()),
            (Some(Signal::Obstructed(obstacle)), _) => obstacle,
            (_, ErrorKind::Busy) => Obstacle::InUse,
            _ => Obstacle::Io,
        };
        self.unread.insert(name, Unread::new(cause, error.to_string()));
        Ok(())
    }
}

/// When it was last written, in Unix milliseconds.
pub(crate) fn modified_ms(found: &Metadata) -> i64 {
    let time = found.modified().ok().and_then(|time| Timestamp::try_from(time).ok());
    time.map_or(0, Timestamp::as_millisecond)
}
