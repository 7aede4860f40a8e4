//! Snapshots, ours and Hermes's: taking, finding and verifying them.

pub(crate) mod backup;
pub(crate) mod contents;
pub(crate) mod elsewhere;
pub(crate) mod find;
pub(crate) mod held;
pub(crate) mod holdings;
pub(crate) mod loss;
pub(crate) mod manifest;
pub(crate) mod rollback;
mod send;
pub(crate) mod stage;
pub(crate) mod tables;
pub(crate) mod take;
mod verify;
pub(crate) mod versions;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use serde::{Serialize, Serializer};
use statekeep_core::health::Verdict;
use statekeep_core::profile::ProfileName;
use statekeep_core::restore::compare::Gone;
use statekeep_core::restore::{InsidePath, RunId};
use statekeep_hermes::files;
use statekeep_hermes::manifest::{Counts, Manifest, Origin, Scope, Source, Unread};
use statekeep_sqlite::error::At;
use statekeep_sqlite::sys::fs;
use statekeep_sqlite::sys::paths::backups_dir;
use statekeep_sqlite::{ErrorKind, Result};

pub use self::backup::BackupOptions;
pub use self::find::Listing;
pub(crate) use self::find::{had_history, of_home, of_run};
use self::held::{Fetched, Held};
pub(crate) use self::manifest::PIN;
pub use self::verify::Verification;
use crate::hermes::counts;
use crate::home::Home;

/// What a folder is called while it is being removed.
pub(crate) const REMOVING: &str = ".removing";

/// A snapshot of one profile, as its manifest describes it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Snapshot {
    /// Its folder's name, such as `20261225-102707-pre-update`.
    pub id: String,
    /// The profile in whose home it lies; for one kept elsewhere, the one that it was taken of.
    pub profile: ProfileName,
    /// Its folder. One in a repository has none, and goes by `<repository>/<profile>/<id>`.
    pub path: PathBuf,
    /// Why it was taken.
    pub origin: Origin,
    /// What its maker called it.
    pub label: Option<String>,
    /// When it was taken, in Unix seconds.
    pub created: i64,
    /// The bytes in its files.
    pub size: u64,
    /// The verdict on its store when it was taken. Hermes records none.
    #[serde(flatten, serialize_with = "recorded_verdict")]
    pub verdict: Option<Verdict>,
    /// How much history it holds, if that can be told.
    pub counts: Option<Counts>,
    /// In a [`Listing`], how many of the live store's messages it lacks.
    pub behind: Option<u64>,
    /// In a [`Listing`], what it has that its home lacks, if the two were compared. Of a repository's,
    /// only the ten newest are, and those from before a known loss.
    pub home_lacks: Option<Vec<Gone>>,
    /// Files that it lacks because of their names, such as `Q: notes.md` or one that is not UTF-8,
    /// which could not be restored safely on every system.
    pub left_out: Vec<String>,
    /// How many commits it lacks because they lay behind a damaged frame of a WAL. That WAL is kept
    /// in the home.
    pub lost_commits: u32,
    /// Whether someone has asked that no rule remove it.
    pub pinned: bool,
    /// How much of the home it holds.
    pub scope: Scope,
    /// The machine and the root that it was taken of. Older snapshots do not say.
    pub source: Option<Source>,
    /// The folder or repository that it was sent to, if it does not lie in its home.
    pub destination: Option<PathBuf>,
    /// The databases, besides its store, that were damaged when it was taken.
    pub damaged: Vec<String>,
    /// The bulk that it leaves out, such as `workspace`, with the bytes in it.
    pub bulk: BTreeMap<String, u64>,
    /// Up to twenty links that lead out of the root. It has the links, and not what they lead to.
    pub links_out: Vec<String>,
    /// The files that it lacks because they could not be read.
    pub unread: BTreeMap<String, Unread>,
    /// For one in a repository, this lacks the lists of files: see [`Self::whole`].
    #[serde(skip)]
    pub(crate) manifest: Manifest,
    #[serde(skip)]
    pub(crate) held: Option<Held>,
    /// Keeps the folder of one that was fetched from a repository.
    #[serde(skip)]
    _fetched: Option<Arc<Fetched>>,
}

fn recorded_verdict<S: Serializer>(verdict: &Option<Verdict>, out: S) -> Result<S::Ok, S::Error> {
    out.collect_map([
        ("verdict", verdict.map(Verdict::name)),
        ("cause", verdict.and_then(Verdict::cause)),
    ])
}

impl Snapshot {
    /// Reads the snapshot in `dir`. `owner` is the profile in whose home it lies, if it does.
    pub(crate) fn read(dir: &Path, owner: Option<&ProfileName>) -> Result<Self> {
        let path = std::path::absolute(dir).at(dir)?;
        let mut snapshot = Self::described(manifest::read(dir)?, path);
        if snapshot.manifest.statekeep.is_none() {
            snapshot.counts = match counts::of_copy(&snapshot.store()) {
                Err(error) if error.kind() == ErrorKind::Io => return Err(error),
                counted => counted.ok(),
            };
        }
        let profile = owner.cloned().unwrap_or(snapshot.profile);
        Ok(Self { profile, pinned: fs::exists(&dir.join(PIN))?, ..snapshot })
    }

    /// All that a manifest tells.
    fn described(manifest: Manifest, path: PathBuf) -> Self {
        let record = manifest.statekeep.as_ref();
        let stamped = || {
            let time = DateTime::strptime("%Y%m%d-%H%M%S", &manifest.timestamp).ok()?;
            Some(TimeZone::UTC.to_timestamp(time).ok()?.as_second())
        };
        let databases = record.into_iter().flat_map(|record| &record.databases);
        let damaged = databases.filter(|(_, database)| !database.verdict.is_fit());
        Self {
            id: fs::name(&path).unwrap_or(&manifest.id).into(),
            profile: record.map_or_else(ProfileName::default_profile, |it| it.profile.clone()),
            path,
            origin: record.map_or(Origin::Hermes, |record| record.origin),
            label: manifest.label.clone(),
            created: record.map(|record| record.created_ms / 1000).or_else(stamped).unwrap_or(0),
            size: manifest.files.values().fold(0, |sum: u64, size| sum.saturating_add(*size)),
            verdict: record.map(|record| record.verdict),
            counts: record.filter(|record| record.verdict.is_fit()).map(|record| record.counts),
            behind: None,
            home_lacks: None,
            left_out: record.map(|record| record.left_out.clone()).unwrap_or_default(),
            lost_commits: record.map_or(0, |record| record.lost_commits),
            pinned: false,
            scope: manifest.scope(),
            source: record.and_then(|record| record.source.clone()),
            destination: None,
            damaged: damaged.map(|(file, _)| file.to_string()).collect(),
            bulk: record.map(|record| record.bulk.clone()).unwrap_or_default(),
            links_out: record.map(|record| record.links_out.clone()).unwrap_or_default(),
            unread: record.map(|record| record.unread.clone()).unwrap_or_default(),
            manifest,
            held: None,
            _fetched: None,
        }
    }

    /// What names it on a command line, and no other snapshot of its profile.
    pub fn reference(&self) -> String {
        self.destination.as_ref().map_or(self.id.clone(), |_| self.path.display().to_string())
    }

    /// Where its folder has a home's file.
    pub(crate) fn file(&self, file: &InsidePath) -> PathBuf {
        manifest::place(&self.path, file)
    }

    /// The path of its `state.db`, which need not exist, and does not in a repository.
    pub fn store(&self) -> PathBuf {
        self.path.join(files::STORE)
    }

    /// Whether its store's rows were sound when it was taken; for one of Hermes's, readable now.
    pub(crate) fn looks_good(&self) -> bool {
        self.verdict.map_or(self.counts.is_some(), Verdict::rows_are_sound)
    }

    /// Whether its store was damaged, beyond derived data, when it was taken. See also
    /// [`Self::damaged`].
    pub fn is_damaged(&self) -> bool {
        self.verdict.is_some_and(|verdict| !verdict.is_fit())
    }

    /// A sentence for each file in [`Self::left_out`], and one for any [`Self::lost_commits`].
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let (profile, commits) = (&self.profile, self.lost_commits);
        let advice = "give it a name that is valid on every system";
        let left_out = self.left_out.iter();
        let lost = (commits > 0).then(|| {
            format!("{profile}: {commits} commits behind a damaged frame of a WAL are not in the snapshot; that WAL is kept in backups/statekeep/wal beside its database")
        });
        left_out
            .map(move |file| format!("{profile}: {file} is not in the snapshot; {advice}"))
            .chain(lost)
    }

    /// Whether this database, which is not its store, had sound rows when it was taken.
    pub(crate) fn has_good_database(&self, file: &InsidePath) -> bool {
        let recorded =
            self.manifest.statekeep.as_ref().and_then(|record| record.databases.get(file));
        recorded.is_some_and(|database| database.verdict.rows_are_sound())
    }

    pub(crate) fn has_rows(&self) -> bool {
        self.counts.is_some_and(Counts::has_rows)
    }

    /// The name that its profile had then, if we took it.
    pub(crate) fn taken_of(&self) -> Option<&ProfileName> {
        self.manifest.statekeep.as_ref().map(|record| &record.profile)
    }

    /// Its stamp, if a guard took it.
    pub(crate) fn run(&self) -> Option<RunId> {
        self.manifest.statekeep.as_ref()?.run
    }

    /// Whether it is ours to remove: we took it, and it does not lie in Hermes's folder.
    pub(crate) fn is_ours(&self) -> bool {
        self.origin != Origin::Hermes && !fs::parent(&self.path).ends_with("state-snapshots")
    }

    /// Orders snapshots from oldest to newest.
    pub(crate) fn age_key(&self) -> (i64, String) {
        let record = self.manifest.statekeep.as_ref();
        (
            record.map_or(self.created.saturating_mul(1000), |record| record.created_ms),
            self.id.clone(),
        )
    }
}

/// Removes the half-made and half-removed copies that killed runs left in a home.
pub(crate) fn sweep(home: &Home) -> Result<()> {
    let is_litter = |name: &str| name == REMOVING || name.starts_with(".partial");
    for kind in ["snapshots", "set-aside"] {
        let folders = fs::list(&backups_dir(home.dir()).join(kind))?;
        let mut litter = folders.iter().filter(|dir| fs::name(dir).is_some_and(is_litter));
        litter.try_for_each(|dir| fs::remove_tree(dir))?;
    }
    Ok(())
}
