//! What is asked of a repository. `statekeep-repo` provides it, so that only those who want one
//! build one. This is no part of the API.

#![allow(missing_docs)]

use std::collections::BTreeMap;
use std::fmt::{self, Debug};
use std::panic::RefUnwindSafe;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use statekeep_sqlite::error::advice::quoted;
use statekeep_sqlite::{Error, Progress, Result};

/// What to do about the repository at `location`, in which these `faults` were found.
pub fn mend(location: &Path, faults: &str) -> String {
    let packs = faults.split("; ").filter(|fault| !fault.ends_with("is missing"));
    let packs = packs.filter_map(|fault| fault.split_once("data/")?.1.get(3..67));
    let repair = match Vec::from_iter(packs).join(" ") {
        packs if packs.is_empty() => "index".into(),
        packs => format!("packs {packs}"),
    };
    format!(
        "run `restic --repo {} repair {repair}`, after which a backup stores what is missing anew; or back up to a new repository",
        quoted(location)
    )
}

/// A kind of repository: see [`Root::with_repositories`](crate::Root::with_repositories).
pub trait RepositoryFormat: Debug + Send + Sync + 'static {
    /// Whether there is one at `location`.
    #[doc(hidden)]
    fn exists(&self, location: &Path) -> Result<bool>;

    /// Makes one where there is none.
    #[doc(hidden)]
    fn create(&self, location: &Path, password: &str) -> Result<Arc<dyn Repository>>;

    /// Opens it with the first secret that fits; `None` if none does.
    #[doc(hidden)]
    fn open(
        &self,
        location: &Path,
        secrets: &mut dyn Iterator<Item = Secret>,
    ) -> Result<Option<Arc<dyn Repository>>>;
}

pub enum Secret {
    Password(String),
    /// What [`Repository::key`] gave. It spares the work that makes a password hard to guess.
    Key(String),
}

/// An open repository. A *tree* is the id of the files of one upload.
pub trait Repository: Debug + Send + Sync + RefUnwindSafe {
    fn key(&self) -> Result<String>;

    /// Our snapshots, and an error for each that cannot be read.
    fn entries(&self) -> Result<Vec<Result<Entry>>>;

    /// Stores files, and lists no snapshot.
    fn upload(&self, parcel: Parcel, progress: &Progress) -> Result<Uploaded>;

    /// Lists a snapshot, and returns its key.
    fn publish(&self, entry: &Entry) -> Result<String>;

    fn remove(&self, key: &str) -> Result<()>;

    /// A sentence for each part of `tree` that is missing, or with `read`, altered.
    fn faults(&self, tree: &str, read: bool, progress: &Progress) -> Result<Vec<String>>;

    /// One small file; `None` if there is none.
    fn read(&self, tree: &str, path: &str) -> Result<Option<Vec<u8>>>;

    /// Writes each of these that `tree` has to its new file, durably. Returns the damage that keeps
    /// any of them from being written whole, by that file.
    fn fetch(
        &self,
        tree: &str,
        files: &BTreeMap<String, PathBuf>,
        progress: &Progress,
    ) -> Result<BTreeMap<PathBuf, Error>>;

    /// Frees the space that no snapshot has needed for a day.
    fn tidy(&self) -> Result<()>;
}

/// A snapshot, as its repository lists it.
#[derive(Clone, Debug, Default)]
pub struct Entry {
    /// The repository's own name for it.
    pub key: String,
    pub tree: String,
    pub created_ms: i64,
    pub host: String,
    pub folder: String,
    pub tags: Vec<String>,
    /// Its manifest, without the lists of files.
    pub summary: String,
}

/// What is to be uploaded.
#[derive(Debug, Default)]
pub struct Parcel {
    /// By their paths in the tree.
    pub items: BTreeMap<PathBuf, Item>,
    /// The key of an earlier snapshot, from which files that have not changed are taken unread.
    pub parent: Option<String>,
    /// How many bytes must stay free on the repository's disk.
    pub reserve: u64,
}

#[derive(Debug)]
pub struct Item {
    pub mode: Option<u32>,
    pub content: Content,
}

#[derive(Debug)]
pub enum Content {
    Folder,
    Link(PathBuf),
    /// A file of ours, which must have this BLAKE3 hash.
    Copy(PathBuf, String),
    /// A file that may change or go meanwhile.
    Live(PathBuf),
}

#[derive(Debug)]
pub struct Uploaded {
    pub tree: String,
    /// The live files that are not in it.
    pub unread: Vec<(PathBuf, Error)>,
}

type Ask = dyn Fn(&str) -> Option<String> + Send + Sync;

/// A root's means of opening repositories.
#[derive(Clone, Default)]
pub(crate) struct Repositories {
    pub(crate) format: Option<Arc<dyn RepositoryFormat>>,
    pub(crate) password: Option<String>,
    pub(crate) ask: Option<Arc<Ask>>,
    /// Each that is open, with the password that the user gave for it.
    pub(crate) open: Arc<Mutex<BTreeMap<PathBuf, Opened>>>,
}

pub(crate) type Opened = (Arc<dyn Repository>, Option<String>);

impl Debug for Repositories {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Repositories").field(&self.format).finish()
    }
}

/// `location` as it may be printed: an address loses its password.
pub fn shown(location: &Path) -> PathBuf {
    let masked = || {
        let (scheme, rest) = location.to_str()?.split_once("://")?;
        let (login, server) = rest.rsplit_once('@')?;
        Some(format!("{scheme}://{}:***@{server}", login.split_once(':')?.0).into())
    };
    masked().unwrap_or(location.into())
}

/// Whether `location` is reached through another program or a server.
pub fn is_remote(location: &Path) -> bool {
    location.to_str().is_some_and(|text| text.starts_with("rclone:") || text.starts_with("rest:"))
}
