//! Taking a snapshot on the real disk. [`TakeSnapshot`] decides; this performs.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use statekeep_core::World;
use statekeep_core::health::{Emptiness, Obstacle, Signal, Verdict};
use statekeep_core::restore::snapshot::{Effect, Reply, TakeSnapshot};
use statekeep_core::restore::{InsidePath, Lineage, RunId};
use statekeep_hermes::files::{self, STORE};
use statekeep_hermes::manifest::{Counts, Manifest, Origin, Record};
use statekeep_sqlite::db::{copy, stranded};
use statekeep_sqlite::error::{At, LastError};
use statekeep_sqlite::journal::{Journal, PATIENCE};
use statekeep_sqlite::sys::draft::Draft;
use statekeep_sqlite::sys::lock::FileLock;
use statekeep_sqlite::sys::{fs, holders};
use statekeep_sqlite::traced::run;
use statekeep_sqlite::{Depth, Error, ErrorKind, Progress, Result, versioned};

use super::{Snapshot, contents, find, manifest, rollback};
use crate::hermes::{self, Hermes, compare, counts};
use crate::home::{Home, Layout};
use crate::locked::Locked;

const LONGEST_LABEL: usize = 200;

/// How to take a snapshot.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct BackupOptions {
    /// What to call it. A plain form of this becomes part of its id.
    pub label: Option<String>,
    /// Put it in `<to>/<profile>/`, and not in the home.
    pub to: Option<PathBuf>,
}

/// `journal` is what came of trying for the root's lock.
pub(crate) fn backup(
    layout: &Layout,
    journal: Result<Journal>,
    home: &Home,
    options: &BackupOptions,
    progress: &Progress,
) -> Result<Snapshot> {
    let request = Request {
        label: options.label.as_deref(),
        to: options.to.as_deref(),
        ..Request::new(Origin::Backup)
    };
    let is_read_only = |error: &Error| {
        error.signal() == Some(Signal::Obstructed(Obstacle::Permission))
            && Journal::names(layout.dir()).is_ok_and(|unfinished| unfinished.is_empty())
    };
    match (journal, request.to) {
        (Err(error), Some(to)) if is_read_only(&error) => {
            // A root that we cannot write has no lock for us, so runs take turns at the target.
            std::fs::create_dir_all(to).at(to)?;
            let _turn = FileLock::acquire(&to.join(".lock"), PATIENCE, progress)?;
            let snapshot =
                request.take_unlocked(layout, &layout.home_on_disk(home.name())?, progress)?;
            // Its owner may have moved the home meanwhile, and files would then be missing.
            let moved = |_: &Error| drop(fs::remove_tree(&snapshot.path));
            layout.home_on_disk(home.name()).inspect_err(moved)?;
            Ok(snapshot)
        }
        (journal, _) => {
            let locked = Locked { layout, journal: &journal?, progress };
            request.take(locked, &layout.home_on_disk(home.name())?)
        }
    }
}

pub(crate) fn size_of(home: &Path, files: &BTreeSet<InsidePath>) -> Result<u64> {
    files.iter().map(|file| copy::footprint(&home.join(file.as_str()))).sum()
}

pub(crate) struct Request<'a> {
    pub(crate) origin: Origin,
    pub(crate) label: Option<&'a str>,
    pub(crate) to: Option<&'a Path>,
    pub(crate) run: Option<RunId>,
    /// Files about to be written. Each is taken if it exists, and noted as absent if not.
    pub(crate) covering: &'a [InsidePath],
    /// The store that is about to be restored.
    pub(crate) successor: Option<&'a Path>,
}

impl Request<'_> {
    pub(crate) fn new(origin: Origin) -> Self {
        let label = match origin {
            Origin::Guard => Some("guard"),
            Origin::Restore => Some("before-restore"),
            Origin::Merge => Some("before-merge"),
            _ => None,
        };
        Self { origin, label, to: None, run: None, covering: &[], successor: None }
    }

    /// The root's lock keeps a rename or delete from moving the home meanwhile.
    pub(crate) fn take(&self, locked: Locked<'_>, home: &Home) -> Result<Snapshot> {
        self.take_unlocked(locked.layout, home, locked.progress)
    }

    fn take_unlocked(&self, layout: &Layout, home: &Home, progress: &Progress) -> Result<Snapshot> {
        if self.label.is_some_and(|label| label.chars().count() > LONGEST_LABEL) {
            return Err(Error::new(
                ErrorKind::Invalid,
                format!("a label has at most {LONGEST_LABEL} characters"),
            ));
        }
        let folder = match self.to {
            Some(dir) => std::path::absolute(dir).at(dir)?.join(home.name().as_str()),
            None => find::own_folder(home.dir()),
        };
        // Named for the root, since several roots may share one backup disk.
        let root = blake3::hash(layout.dir().as_os_str().as_encoded_bytes()).to_hex();
        let mut shell = Shell {
            request: self,
            home,
            progress,
            draft: Draft::at(folder.join(format!(".partial-{:.8}", root.as_str()))),
            published: PathBuf::new(),
            files: BTreeSet::new(),
            left_out: Vec::new(),
            lost_commits: 0,
            hashes: BTreeMap::new(),
            verdict: Verdict::Empty(Emptiness::Absent),
            error: LastError::default(),
        };
        // A store that cannot be compared is about to get its verdict.
        let _ = find::listing(home, self.to).and_then(|old| rollback::watch(home, &old.snapshots));
        match run(TakeSnapshot::default(), &mut shell) {
            Ok(_) => Snapshot::read(&shell.published, Some(home.name())),
            Err(_) => Err(shell.error.take()),
        }
    }
}

struct Shell<'a> {
    request: &'a Request<'a>,
    home: &'a Home,
    progress: &'a Progress,
    draft: Draft,
    published: PathBuf,
    files: BTreeSet<InsidePath>,
    left_out: Vec<String>,
    lost_commits: u32,
    hashes: BTreeMap<InsidePath, String>,
    verdict: Verdict,
    error: LastError,
}

impl World<TakeSnapshot> for Shell<'_> {
    fn perform(&mut self, effect: Effect) -> Reply {
        let result = match effect {
            Effect::Prepare => self.prepare().map(|()| Reply::Done),
            Effect::Copy => self.copy().map(|()| Reply::Done),
            Effect::Check => self.check().map(Reply::Checked),
            Effect::Publish => self.publish().map(|()| Reply::Done),
            // The error to report is the one that led here.
            Effect::Discard => {
                return self
                    .draft
                    .discard()
                    .map_or_else(|error| Reply::Failed(error.failure()), |()| Reply::Done);
            }
        };
        result.unwrap_or_else(|error| Reply::Failed(self.error.keep(error)))
    }
}

impl Shell<'_> {
    fn prepare(&mut self) -> Result<()> {
        let home = self.home.dir();
        (self.files, self.left_out) = contents::present(home)?;
        self.files.extend(
            self.request.covering.iter().filter(|file| home.join(file.as_str()).is_file()).cloned(),
        );
        manifest::require_room(self.files.iter()).at(home)?;
        let existing = self
            .draft
            .path()
            .ancestors()
            .find(|dir| dir.is_dir())
            .filter(|_| self.request.to.is_some());
        let base = existing
            .map_or(home, |dir| if dir == self.draft.path() { fs::parent(dir) } else { dir });
        self.draft.begin_folder(base)?;
        fs::require_space(self.draft.path(), size_of(home, &self.files)?)
    }

    fn copy(&mut self) -> Result<()> {
        for file in &self.files {
            let (from, to) =
                (self.home.dir().join(file.as_str()), self.draft.path().join(file.as_str()));
            fs::create_dirs(self.draft.path(), fs::parent(&to))?;
            if files::is_database(file) {
                self.lost_commits += keep_lost_commits(&from)?;
            }
            let copy = if files::is_database(file) { copy::consistent } else { copy::bytes };
            match copy(&from, &to, self.progress) {
                Ok(hash) => drop(self.hashes.insert(file.clone(), hash)),
                // Hermes removed it since we listed it.
                Err(error) if error.kind() == ErrorKind::NotFound && file.as_str() != STORE => {
                    fs::remove_file(&to)?
                }
                Err(error) if error.signal() == Some(Signal::Obstructed(Obstacle::Locked)) => {
                    return Err(holders::of_store(&from).in_use(&from));
                }
                Err(error) => return Err(error),
            }
            fs::sync_dir(fs::parent(&to))?;
        }
        Ok(())
    }

    fn check(&mut self) -> Result<Verdict> {
        let copy = self.draft.path().join(STORE);
        let mut health = hermes::check_copy(&copy, Depth::Pages, self.progress)?;
        if health.verdict == Verdict::Empty(Emptiness::Abandoned) {
            // Only the original's holders tell a file that was cut from one that is being made.
            let original =
                statekeep_sqlite::check(self.home.store(), &Hermes, Depth::Probe, self.progress)?
                    .verdict;
            if let Verdict::Busy(_) = original {
                health.verdict = original;
            } else if original != health.verdict {
                fs::remove_file(&copy)?;
                self.hashes.retain(|file, _| file.as_str() != STORE);
                health.verdict = Verdict::Empty(Emptiness::Absent);
            }
        }
        self.error.keep(health.refusal());
        self.verdict = health.verdict;
        Ok(health.verdict)
    }

    fn publish(&mut self) -> Result<()> {
        let now = Timestamp::now();
        let timestamp = now.strftime("%Y%m%d-%H%M%S").to_string();
        let name = [timestamp.clone(), self.request.label.map(slug).unwrap_or_default()].join("-");
        let dir = fs::unused_name(fs::parent(self.draft.path()), name.trim_end_matches('-'))?;

        let mut files = BTreeMap::new();
        for file in self.hashes.keys() {
            files.insert(file.clone(), fs::size(&self.draft.path().join(file.as_str()))?);
        }
        let manifest = Manifest {
            id: fs::name(&dir).unwrap_or_default().into(),
            timestamp,
            label: self.request.label.map(String::from),
            file_count: files.len(),
            total_size: files.values().sum(),
            statekeep: Some(Record {
                profile: self.home.name().clone(),
                created_ms: now.as_millisecond(),
                origin: self.request.origin,
                run: self.request.run,
                verdict: self.verdict,
                counts: self.count()?,
                absent: self
                    .request
                    .covering
                    .iter()
                    .filter(|file| !files.contains_key(file))
                    .cloned()
                    .collect(),
                restored: self.restored()?,
                left_out: std::mem::take(&mut self.left_out),
                lost_commits: self.lost_commits,
                blake3: std::mem::take(&mut self.hashes),
            }),
            files,
        };
        versioned::write(&self.draft.path().join(manifest::FILE), &manifest)?;
        self.progress.report("Publishing", 0, 0)?;
        self.draft.publish(&dir)?;
        self.published = dir;
        Ok(())
    }

    /// The store that is about to be restored, against this one, if both can be read.
    fn restored(&self) -> Result<Option<Lineage>> {
        let Some(successor) = self.request.successor else { return Ok(None) };
        match compare::lineage_of_copy(successor, &self.draft.path().join(STORE)) {
            Err(error) if error.is_obstacle() => Err(error),
            lineage => Ok(lineage.ok()),
        }
    }

    fn count(&self) -> Result<Counts> {
        if !self.verdict.rows_are_sound() {
            return Ok(Counts::default());
        }
        counts::of_copy(&self.draft.path().join(STORE))
    }
}

/// No copy of the database has the commits behind a bad frame, and Hermes's next write destroys them.
fn keep_lost_commits(database: &Path) -> Result<u32> {
    let found = stranded::find(database)?;
    if !found.is_loss() {
        return Ok(0);
    }
    match stranded::keep(database) {
        // Nobody writes to a read-only home.
        Err(error) if error.signal() != Some(Signal::Obstructed(Obstacle::Permission)) => {
            Err(error)
        }
        _ => Ok(found.commits),
    }
}

/// A label as part of a folder's name.
fn slug(label: &str) -> String {
    let words = label.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("-").chars().take(40).collect()
}
