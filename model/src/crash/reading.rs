//! Turning a tree of files into the items that the oracle counts.
//!
//! This is the only place that knows where a home keeps its copies. It uses nothing of the library
//! that it judges.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::Result;
use serde_json::Value;

use super::database::{self, Content, SIDECARS};
use super::repository::{REPOSITORY, Unpacker};
use super::tree::Tree;
use super::user::ROOT;
use crate::oracle::Holdings;

/// A file that says which profile a folder is, so that its items stay the same through a rename.
pub(super) const NAME_TAG: &str = "memories/NAME.md";
/// The folder, below the user's home, that `backup --to` is given.
pub(super) const VAULT: &str = "vault";
/// The two marks of work that is not tidied up.
pub(super) const PENDING: &str = "the journal has an entry";
pub(super) const LITTER: &str = "half-made files are left";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Part {
    /// A whole file that is no database.
    File,
    /// The bytes of a database that cannot all be read.
    Damaged,
    /// A row of this table.
    Row(String),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Fact {
    /// Empty for what belongs to no profile.
    pub profile: String,
    pub file: String,
    pub part: Part,
    pub text: String,
}

/// Shared, since oracles are cloned for every fault.
pub(super) type Item = Rc<Fact>;

impl Fact {
    pub(super) fn is_row_of(&self, table: &str) -> bool {
        matches!(&self.part, Part::Row(name) if name == table)
    }

    pub(super) fn is_beside(&self, other: &Self) -> bool {
        self.profile == other.profile && self.file == other.file
    }

    /// Where it is, without what it says.
    pub(super) fn place(&self) -> String {
        let owner = if self.profile.is_empty() { "~" } else { &self.profile };
        match &self.part {
            Part::File => format!("{owner}/{}", self.file),
            Part::Damaged => format!("the damaged bytes of {owner}/{}", self.file),
            Part::Row(table) => format!("a row of {table} in {owner}/{}", self.file),
        }
    }
}

impl fmt::Display for Fact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {:?}", self.place(), self.text.chars().take(300).collect::<String>())
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Reading {
    pub holdings: Holdings<Item>,
    /// What is no data, but tells a finished job from an unfinished one.
    pub shape: BTreeSet<String>,
    /// The profile and id of each snapshot.
    pub snapshots: BTreeSet<(String, String)>,
    /// Snapshots that show as such and lack some of their bytes.
    pub torn_snapshots: Vec<String>,
}

impl Reading {
    /// Whether the item lies in a live database that cannot all be read.
    pub(super) fn is_in_damaged_file(&self, item: &Fact) -> bool {
        self.holdings.live.iter().any(|other| other.part == Part::Damaged && other.is_beside(item))
    }
}

/// What a file is to the user.
enum Role<'a> {
    Live(&'a str),
    Copy(&'a str),
    /// No data, but a sign of how far some work has come.
    Mark(&'static str),
    Bookkeeping,
}

/// Reads trees, and remembers the databases that it has seen.
pub(super) struct Reader {
    scratch: PathBuf,
    seen: RefCell<HashMap<blake3::Hash, Rc<Content>>>,
    unpacker: RefCell<Unpacker>,
}

impl Reader {
    const MOST_REMEMBERED: usize = 200;

    pub(super) fn new(scratch: &Path) -> Self {
        Self { scratch: scratch.into(), seen: RefCell::default(), unpacker: RefCell::default() }
    }

    pub(super) fn read(&self, tree: &Tree) -> Result<Reading> {
        let (mut reading, mut whole) = (Reading::default(), tree.clone());
        match self.unpacker.borrow_mut().unpack(tree, &self.scratch) {
            Ok(held) => {
                whole.0.extend(held.0.into_iter().map(|(path, it)| (format!("{VAULT}/{path}"), it)))
            }
            Err(why) => reading.torn_snapshots.push(why),
        }
        let tree = &whole;
        for (path, bytes) in tree.files() {
            let (profile, below) = owner(tree, path);
            let fact = |file: &str, part, text: &str| {
                Rc::new(Fact {
                    profile: profile.clone(),
                    file: file.into(),
                    part,
                    text: text.into(),
                })
            };
            if below == NAME_TAG {
                reading.shape.insert(format!("{profile} is at {path}"));
            }
            if let Some(folder) = below.strip_suffix("/manifest.json").filter(|_| !is_hidden(below))
            {
                reading.snapshots.insert((profile.clone(), folder.into()));
                reading.torn_snapshots.extend((!is_whole(tree, path)).then(|| path.into()));
            }
            let role = role(below);
            let (file, items) = match role {
                Role::Live(file) => (file, &mut reading.holdings.live),
                Role::Copy(file) => (file, &mut reading.holdings.copies),
                Role::Mark(what) => {
                    reading.shape.insert(what.into());
                    continue;
                }
                Role::Bookkeeping => continue,
            };
            if !file.ends_with(".db") {
                items.insert(fact(file, Part::File, &String::from_utf8_lossy(bytes)));
                continue;
            }
            let content = self.database(tree, path)?;
            let rows = content.rows.iter();
            items.extend(rows.map(|(table, text)| fact(file, Part::Row(table.clone()), text)));
            items.extend(content.damaged.map(|hash| fact(file, Part::Damaged, &hash.to_hex())));
            if let Role::Live(_) = role {
                let shape = content.shape.iter();
                reading.shape.extend(shape.map(|line| format!("{profile}/{file}: {line}")));
            }
        }
        Ok(reading)
    }

    fn database(&self, tree: &Tree, path: &str) -> Result<Rc<Content>> {
        let with_bytes = |suffix| Some((suffix, tree.file(&format!("{path}{suffix}"))?));
        let mut files: Vec<_> =
            ["", "-wal", "-journal"].into_iter().filter_map(with_bytes).collect();
        files.retain(|(_, bytes)| !bytes.is_empty());
        let mut hasher = blake3::Hasher::new();
        for (suffix, bytes) in &files {
            hasher.update(blake3::hash(bytes).as_bytes()).update(suffix.as_bytes());
        }
        let mut seen = self.seen.borrow_mut();
        if let Some(content) = seen.get(&hasher.finalize()) {
            return Ok(content.clone());
        }
        if seen.len() == Self::MOST_REMEMBERED {
            seen.clear();
        }
        let content = Rc::new(database::read(&files, &self.scratch)?);
        seen.insert(hasher.finalize(), content.clone());
        Ok(content)
    }
}

/// The profile that a file belongs to, and its path below that profile's folder.
fn owner<'a>(tree: &Tree, path: &'a str) -> (String, &'a str) {
    let below = |folder: &str| path.strip_prefix(folder)?.strip_prefix('/');
    if let Some((name, _)) = below(VAULT).and_then(|rest| rest.split_once('/')) {
        return (name.into(), path);
    }
    if let Some(rest) = below(&format!("{ROOT}/profiles")) {
        let Some((name, rest)) = rest.split_once('/').filter(|_| !rest.starts_with('.')) else {
            return (String::new(), path);
        };
        let tag = tree.file(&format!("{ROOT}/profiles/{name}/{NAME_TAG}"));
        return (tag.map_or(name.into(), |tag| String::from_utf8_lossy(tag).into()), rest);
    }
    match below(ROOT) {
        Some("active_profile") | None => (String::new(), path),
        Some(rest) => ("default".into(), rest),
    }
}

fn role(path: &str) -> Role<'_> {
    let name = path.rsplit('/').next().unwrap_or(path);
    let is_sidecar = SIDECARS.iter().any(|suffix| name.ends_with(suffix));
    if is_sidecar || name.ends_with(".lock") || name.starts_with(".statekeep-") {
        return Role::Bookkeeping;
    }
    if path.starts_with(".statekeep/journal/") {
        return Role::Mark(PENDING);
    }
    if path.strip_prefix(REPOSITORY) == Some("/config") {
        return Role::Mark("there is a repository");
    }
    if [".statekeep/", ".config/statekeep/", &format!("{REPOSITORY}/")]
        .iter()
        .any(|it| path.starts_with(it))
    {
        return Role::Bookkeeping;
    }
    if path.contains("/profiles/.deleted/") {
        return Role::Mark("a name has a tombstone");
    }
    if is_hidden(path) || name.ends_with(".statekeep-unfinished") {
        return Role::Mark(LITTER);
    }
    if name == "pinned.json" {
        return Role::Mark("a snapshot is pinned");
    }
    // Below either of these come the kind or the profile, the id, and then the file's own path.
    let below = |folder| path.strip_prefix(folder)?.strip_prefix('/');
    let Some(kept) = below("backups/statekeep").or(below(VAULT)) else {
        return Role::Live(path);
    };
    kept.splitn(3, '/').nth(2).map_or(Role::Bookkeeping, Role::Copy)
}

/// Whether a file is in a folder that no listing shows.
fn is_hidden(path: &str) -> bool {
    let is_plain =
        |name: &str| !name.starts_with('.') || [ROOT, ".local", ".config"].contains(&name);
    !path.rsplit('/').skip(1).all(is_plain)
}

/// Whether each file that a manifest lists is there, with the bytes that it says.
fn is_whole(tree: &Tree, path: &str) -> bool {
    let folder = path.trim_end_matches("manifest.json");
    let manifest = tree.file(path).and_then(|bytes| serde_json::from_slice::<Value>(bytes).ok());
    let Some(Value::Object(hashes)) = manifest.as_ref().map(|it| &it["statekeep"]["blake3"]) else {
        return false;
    };
    hashes.iter().all(|(file, hash)| {
        let bytes = tree.file(&format!("{folder}{file}"));
        bytes.is_some_and(|bytes| hash == blake3::hash(bytes).to_hex().as_str())
    })
}
