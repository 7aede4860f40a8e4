//! Making what carries a profile's name follow a rename, or go with a delete.
//!
//! [`places`] says where the name is kept. Each database is changed in one transaction and each
//! file in one step, and doing any of it again changes nothing.

mod database;
mod hashed;
mod mentions;
mod names;
pub(crate) mod renames;
mod text_file;

use std::path::{Path, PathBuf};

use serde::Serialize;
use statekeep_core::Stored;
pub use statekeep_core::profile::Prefer;
use statekeep_core::profile::{Intent, ProfileName};
use statekeep_hermes::places;
use statekeep_hermes::rekey::Rule;
use statekeep_sqlite::sys::fs;
use statekeep_sqlite::sys::paths::backups_dir;
use statekeep_sqlite::{Action, Advice, Error, ErrorKind, Progress, Result, versioned};

use crate::home::Layout;
pub(crate) use names::{owners_in, routed_names, was_a_roots};

/// How many values in one place carry the name.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Reference {
    /// The database or file.
    pub path: PathBuf,
    /// Where in it, such as `sessions.session_key`; empty for a text file.
    pub place: String,
    /// How many.
    pub count: u64,
}

/// A row whose new key is already taken.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Collision {
    /// The database or file.
    pub path: PathBuf,
    /// The table; empty for a text file.
    pub place: String,
    /// The key.
    pub key: String,
}

/// What a [`Rewrite`] did, or in a dry run would do.
#[derive(Debug, Default)]
pub(crate) struct Tally {
    pub(crate) references: Vec<Reference>,
    pub(crate) collisions: Vec<Collision>,
    pub(crate) receipts: Vec<PathBuf>,
    /// One for each file that was left as it was.
    pub(crate) errors: Vec<Error>,
}

/// Which places a [`Rewrite`] covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Part {
    All,
    /// What a live gateway writes back from memory.
    Routes,
    /// All but that.
    Unowned,
}

/// A rename or a purge of one name, to be applied to homes.
#[derive(Clone, Debug)]
pub(crate) struct Rewrite {
    rule: Rule,
    purging: bool,
    progress: Progress,
    pub(crate) part: Part,
    pub(crate) dry_run: bool,
    /// Whether the files are a copy that only we have open, beside which nothing may be left.
    staged: bool,
    /// Without one, a file with a collision is left as it is.
    pub(crate) prefer: Option<Prefer>,
    /// The root, under which receipts are kept.
    root: PathBuf,
}

impl Rewrite {
    pub(crate) fn rename(
        layout: &Layout,
        old: &ProfileName,
        new: &ProfileName,
        progress: &Progress,
    ) -> Self {
        Self {
            rule: Rule::new(old.clone(), new.clone(), layout.spellings_of_profiles()),
            purging: false,
            progress: progress.clone(),
            part: Part::All,
            dry_run: false,
            staged: false,
            prefer: None,
            root: layout.dir().into(),
        }
    }

    pub(crate) fn purge(layout: &Layout, name: &ProfileName, progress: &Progress) -> Self {
        Self { purging: true, ..Self::rename(layout, name, name, progress) }
    }

    /// The same, for a copy that only we have open.
    pub(crate) fn for_staged(self) -> Self {
        Self { staged: true, prefer: Some(Prefer::Existing), ..self }
    }

    /// Applies it to one `state.db`, whatever the file is called.
    pub(crate) fn store(&self, path: &Path) -> Result<()> {
        database::apply(self, path, &places::STORE, &mut Tally::default())
    }

    /// Applies it to every database and file in a folder that is laid out like a home.
    /// A file that fails is noted in the tally, and the others are still done.
    pub(crate) fn home(&self, dir: &Path, tally: &mut Tally) {
        let mut store_failed = false;
        for database in places::DATABASES {
            let done = each_file(dir, database.file, tally, |path, tally| {
                database::apply(self, path, database, tally)
            });
            store_failed |= !done && database.file == places::STORE.file;
        }
        for file in places::TEXT_FILES.iter().filter(|file| self.covers(file.is_routes)) {
            // A gateway imports the mirror's keys into the store, so the two must move together.
            if !(file.is_routes && store_failed) {
                each_file(dir, file.file, tally, |path, tally| {
                    text_file::apply(self, path, file, tally)
                });
            }
        }
        if self.covers(false) && !self.purging {
            hashed::apply(self, dir, tally);
        }
    }

    /// Applies it to what Hermes keeps in the user's own folder.
    pub(crate) fn user_files(&self, user_home: &Path, tally: &mut Tally) {
        if self.covers(false) {
            each_file(user_home, ".honcho/config.json", tally, |path, tally| {
                text_file::apply(self, path, &places::HONCHO, tally)
            });
        }
    }

    /// What in `dir` may keep the old name and is not rewritten, each with what to do about it.
    pub(crate) fn left_alone(&self, dir: &Path) -> impl Iterator<Item = String> {
        let named = |text: &str| {
            text.replace("OLD", self.rule.old.as_str()).replace("NEW", self.rule.new.as_str())
        };
        let has = |path: &Path, word: &str| match word {
            "" => path.exists(),
            _ => fs::read_text(path, fs::JSON_LIMIT)
                .ok()
                .flatten()
                .is_some_and(|text| format!("\n{text}").contains(word)),
        };
        places::LEFT_ALONE.iter().filter_map(move |(file, word, advice)| {
            let path = dir.join(named(file));
            has(&path, word).then(|| format!("{}: {}", path.display(), named(advice)))
        })
    }

    /// A service file, for the new name.
    pub(crate) fn service(&self, text: &str) -> String {
        self.rule.service(text)
    }

    fn covers(&self, is_routes: bool) -> bool {
        self.part == Part::All || is_routes == (self.part == Part::Routes)
    }

    /// Which side of a collision stays, or the error that leaves the file as it is.
    fn settle(&self, collisions: &[Collision]) -> Result<Prefer> {
        let (old, new) = (&self.rule.old, &self.rule.new);
        self.prefer.ok_or_else(|| {
            let first = collisions.first().map_or("", |collision| &collision.key);
            let message = format!(
                "{old} and {new} both have {} of its keys, such as {first}; it is unchanged",
                collisions.len()
            );
            let migrate = Intent::Migrate { old: old.clone(), new: new.clone() };
            let keep = |prefer| Action::Change(migrate.clone(), Some(prefer));
            let advice = Advice::new("run `{}`", keep(Prefer::Renamed))
                .and(format!(" to keep {old}'s rows, or "))
                .and(Advice::new("`{}`", keep(Prefer::Existing)))
                .and(format!(" to keep {new}'s"));
            Error::new(ErrorKind::Refused, message).with_advice(advice)
        })
    }

    /// Durably keeps what a settled collision displaces, before it goes.
    fn keep_receipt(&self, from: &Path, rows: Vec<serde_json::Value>) -> Result<PathBuf> {
        let dir = backups_dir(&self.root).join("receipts");
        fs::create_dirs(&self.root, &dir)?;
        let (old, new) = (&self.rule.old, &self.rule.new);
        let time = jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S");
        let named = |number| dir.join(format!("{time}-{old}-to-{new}-{number}.json"));
        let mut number = 1_u64;
        while fs::exists(&named(number))? {
            number += 1;
        }
        let path = named(number);
        let from = from.to_string_lossy();
        versioned::write(&path, &Receipt { file: &from, old, new, displaced: rows })?;
        Ok(path)
    }
}

/// The rows that lost a collision.
#[derive(serde::Serialize)]
struct Receipt<'a> {
    file: &'a str,
    old: &'a ProfileName,
    new: &'a ProfileName,
    displaced: Vec<serde_json::Value>,
}

impl Stored for Receipt<'_> {
    const VERSION: u32 = 1;
}

/// Calls `apply` on each file that `pattern` names. Returns whether all went well.
fn each_file(
    dir: &Path,
    pattern: &str,
    tally: &mut Tally,
    mut apply: impl FnMut(&Path, &mut Tally) -> Result<()>,
) -> bool {
    let errors = tally.errors.len();
    let mut paths = vec![dir.to_owned()];
    for part in pattern.split('/') {
        let mut expand = |path: PathBuf| match part {
            "*" => fs::list(&path).map_err(|error| tally.errors.push(error)).unwrap_or_default(),
            _ => vec![path.join(part)],
        };
        paths = paths.into_iter().flat_map(&mut expand).collect();
    }
    for path in paths {
        let has_content = fs::metadata(&path)
            .map(|found| found.is_some_and(|found| !found.is_file() || found.len() > 0));
        let applied = has_content.and_then(|has| if has { apply(&path, tally) } else { Ok(()) });
        tally.errors.extend(applied.err().map(|error| error.at(&path)));
    }
    tally.errors.len() == errors
}
