//! Snapshots of one SQLite file of any schema: taking them, going back to them, and guarding by them.

mod guard;
mod restore;
pub mod rows;
mod take;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use statekeep_core::Stored;
use statekeep_core::health::Verdict;
use statekeep_core::restore::{RunId, SnapshotFacts};

pub use self::guard::Guarded;
pub use self::restore::Restored;
use crate::check::{self, Depth, Health, Sharing};
use crate::db::copy;
use crate::dialect::{Dialect, Plain};
use crate::error::{Error, ErrorKind, Result};
use crate::progress::Progress;
use crate::sys::{fs, paths};
use crate::versioned;

const RECORD: &str = "snapshot.json";
const COPY: &str = "store.db";

/// The snapshots of one file, which may be in use, damaged or gone.
///
/// ```
/// use statekeep_sqlite::Store;
///
/// # let dir = tempfile::tempdir()?;
/// # let path = dir.path().join("notes.db");
/// let store = Store::open(&path, |db| Ok(db.execute_batch("CREATE TABLE notes(text)")?))?;
/// let snapshots = store.snapshots();
/// let empty = snapshots.take()?;
/// store.transaction(|db| Ok(db.execute("INSERT INTO notes VALUES ('later')", [])?))?;
///
/// let restored = snapshots.restore(&empty, |difference| difference.rows_lost() <= 1)?;
/// snapshots.restore(&restored.undo.unwrap(), |_| unreachable!("going forward loses nothing"))?;
/// # Ok::<(), statekeep_sqlite::Error>(())
/// ```
#[derive(Clone)]
pub struct Snapshots {
    store: PathBuf,
    folder: PathBuf,
    dialect: Arc<dyn Dialect + Send>,
    progress: Progress,
}

/// A checked copy of a file as of one commit.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Snapshot {
    /// The copy, which any SQLite opens.
    pub path: PathBuf,
    /// When it was taken.
    pub created: SystemTime,
    /// What it was taken for.
    pub occasion: Occasion,
    /// What a check of every page found then.
    pub verdict: Verdict,
    blake3: String,
}

/// What a snapshot was taken for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Occasion {
    /// It was asked for.
    Request,
    /// A migration was about to begin.
    Migration,
    /// A guarded closure was about to run.
    Guard,
    /// It undoes a restore.
    Undo,
}

/// What lies beside a snapshot's copy.
#[derive(Serialize, Deserialize)]
struct Record {
    /// In microseconds since 1970.
    created: u64,
    occasion: Occasion,
    verdict: Verdict,
    blake3: String,
}

impl Stored for Record {
    const VERSION: u32 = 1;
}

impl Snapshot {
    fn new(folder: &Path, Record { created, occasion, verdict, blake3 }: Record) -> Self {
        let created = SystemTime::UNIX_EPOCH + Duration::from_micros(created.min(1 << 59));
        Self { path: folder.join(COPY), created, occasion, verdict, blake3 }
    }

    /// Whether its rows were sound when it was taken.
    pub fn is_good(&self) -> bool {
        self.verdict.is_fit()
    }

    /// The error for having found the store damaged in taking it.
    pub(crate) fn of_damage(&self) -> Error {
        let (verdict, copy) = (self.verdict, self.path.display());
        Error::new(ErrorKind::Corrupt, format!("it is {verdict}; a copy is kept at {copy}"))
    }

    /// Only the run that took a snapshot holds its value, so its bytes can stand for that run.
    fn run(&self) -> RunId {
        RunId(self.blake3.get(..16).and_then(|it| u64::from_str_radix(it, 16).ok()).unwrap_or(0))
    }
}

impl Snapshots {
    /// Those of the file at `store`. They lie beside it, in `backups/statekeep/of/` and its name.
    pub fn of(store: impl AsRef<Path>) -> Self {
        let store = std::path::absolute(&store).unwrap_or_else(|_| store.as_ref().into());
        let name = store.file_name().unwrap_or_default();
        let folder = paths::backups_dir(fs::parent(&store)).join("of").join(name);
        Self { store, folder, dialect: Arc::new(Plain), progress: Progress::default() }
    }

    /// Keeps them in another folder, which is for this one file's.
    pub fn kept_in(self, folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into(), ..self }
    }

    /// Checks and compares with a dialect, such as an [`OnConnect`](crate::OnConnect).
    pub fn with_dialect(self, dialect: impl Dialect + Send + 'static) -> Self {
        Self { dialect: Arc::new(dialect), ..self }
    }

    /// Watches, and can cancel, the work.
    pub fn with_progress(self, progress: Progress) -> Self {
        Self { progress, ..self }
    }

    /// Copies the file as of one commit, beside any writer, and checks the copy.
    ///
    /// If that is damaged it is kept all the same, and this fails with [`ErrorKind::Corrupt`].
    pub fn take(&self) -> Result<Snapshot> {
        self.take_good(Occasion::Request)
    }

    fn take_good(&self, occasion: Occasion) -> Result<Snapshot> {
        let snapshot = self.take_for(occasion)?;
        if snapshot.is_good() { Ok(snapshot) } else { Err(snapshot.of_damage().at(&self.store)) }
    }

    /// All of them, newest first. A folder whose record is missing or garbled is passed over.
    pub fn list(&self) -> Result<Vec<Snapshot>> {
        let read = |folder: PathBuf| match versioned::read(&folder.join(RECORD)) {
            Ok(record) => Some(Ok(Snapshot::new(&folder, record?))),
            Err(error) if error.kind() == ErrorKind::Invalid => None,
            Err(error) => Some(Err(error)),
        };
        let mut all: Vec<_> =
            fs::list(&self.folder)?.into_iter().filter_map(read).collect::<Result<_>>()?;
        all.sort_by_key(|snapshot| std::cmp::Reverse(snapshot.created));
        Ok(all)
    }

    /// Reads a snapshot again, and fails unless it has the bytes that it had and they are sound.
    pub fn verify(&self, snapshot: &Snapshot) -> Result<()> {
        let facts = self.facts(snapshot)?;
        if facts.is_restorable() { Ok(()) } else { Err(unusable(snapshot, facts)) }
    }

    /// Removes a snapshot for good. Nothing else removes one that has no twin.
    pub fn remove(&self, snapshot: &Snapshot) -> Result<()> {
        // Without its record it is no snapshot, whatever a kill leaves of it.
        let folder = fs::parent(&snapshot.path);
        fs::remove_file(&folder.join(RECORD))?;
        fs::remove_tree(folder)
    }

    fn facts(&self, snapshot: &Snapshot) -> Result<SnapshotFacts> {
        let intact = copy::hash(&snapshot.path, &self.progress)? == snapshot.blake3;
        let health = self.check_copy(&snapshot.path)?;
        if let Verdict::Busy(_) = health.verdict {
            return Err(health.refusal());
        }
        Ok(SnapshotFacts { run: Some(snapshot.run()), intact, verdict: health.verdict })
    }

    fn check_copy(&self, copy: &Path) -> Result<Health> {
        check::examine(copy, &*self.dialect, Sharing::Still, Depth::Pages, &self.progress)
    }

    fn check_store(&self, depth: Depth) -> Result<Health> {
        check::check(&self.store, &*self.dialect, depth, &self.progress)
    }
}

fn unusable(snapshot: &Snapshot, facts: SnapshotFacts) -> Error {
    let why = if facts.intact { facts.verdict.to_string() } else { "not as it was taken".into() };
    Error::new(ErrorKind::Corrupt, format!("this snapshot is {why}"))
        .with_hint("use another")
        .at(&snapshot.path)
}

impl fmt::Debug for Snapshots {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Snapshots").field("store", &self.store).finish_non_exhaustive()
    }
}
