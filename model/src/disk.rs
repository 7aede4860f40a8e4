//! A simulated disk that several processes share.
//!
//! It assumes what the real shell relies on: a rename, an atomic write and a SQLite transaction
//! each happen whole or not at all; what was synced survives a power cut; and a process's locks and
//! descriptors end with it. Paths are relative to the root, with `/` between their parts.

use std::collections::{BTreeMap, BTreeSet};

use statekeep_core::health::{Damage, Obstacle};
use statekeep_core::{Failure, Holders};

/// A simulated process.
pub type Pid = u8;

/// What a path names.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Node {
    /// A folder.
    Dir,
    /// An ordinary file. A store that was cut to nothing is an empty one.
    Text(String),
    /// A SQLite database.
    Store(Store),
}

/// What a database holds.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Store {
    /// The messages, each known by a number that no other message anywhere has.
    pub messages: BTreeSet<u32>,
    /// The message that each row id was given to, in order, or 0. Its length is the id sequence.
    pub ids: Vec<u32>,
    /// The messages that lay on pages which are destroyed.
    pub holes: BTreeSet<u32>,
    /// The rows that carry a profile's name, by key.
    pub rows: BTreeMap<String, String>,
    /// What is wrong with it.
    pub damage: Option<Damage>,
    /// Whether a dead writer left a transaction to roll back.
    pub hot_journal: bool,
    /// Its `runtime_epoch`.
    pub epoch: u64,
}

impl Store {
    /// Its messages, each after its row id.
    pub fn by_id(&self) -> impl Iterator<Item = (i64, u32)> {
        (1..).zip(self.ids.iter().copied()).filter(|(_, message)| self.messages.contains(message))
    }

    /// Makes `message` the row with this id, and no other.
    pub fn put(&mut self, id: i64, message: u32) {
        self.ids.iter_mut().filter(|old| **old == message).for_each(|old| *old = 0);
        self.ids.resize(self.ids.len().max(id as usize), 0);
        // The id is the row's key, so whatever had it is overwritten.
        self.messages.remove(&std::mem::replace(&mut self.ids[id as usize - 1], message));
        self.messages.insert(message);
    }
}

/// Why an operation failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Fault {
    /// The path, or its folder, does not exist.
    Missing,
    /// The path exists.
    Exists,
    /// Another process has the file open without sharing it.
    Sharing,
    /// The disk is full. Reads and removals still work.
    Full,
    /// The device failed once.
    Io,
    /// The process died here: this operation and all after it fail, until [`Disk::kill`].
    Killed,
}

impl Fault {
    /// How a machine hears of it.
    pub fn failure(self) -> Failure {
        if self == Self::Sharing { Failure::Busy } else { Failure::Error }
    }

    /// How a check hears of it.
    pub fn obstacle(self) -> Obstacle {
        if self == Self::Sharing { Obstacle::InUse } else { Obstacle::Io }
    }
}

/// The result of one operation.
pub type Io<T = ()> = Result<T, Fault>;

/// Files, locks and open descriptors.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Disk {
    nodes: BTreeMap<String, Node>,
    /// What each path held before the changes that are not yet synced, oldest first.
    unsynced: Vec<(String, Option<Node>)>,
    locks: BTreeMap<String, Pid>,
    open: BTreeSet<(String, Pid)>,
    /// A fault, and how many operations succeed before it.
    planned: Option<(u32, Fault)>,
    tally: Tally,
    /// Whether holders cannot be seen, as on a network mount.
    pub blind: bool,
    /// Set once a file was moved, replaced or removed while a process had it open.
    pub pulled_from_under_a_holder: bool,
}

/// Counts that are no part of a disk's state: two disks that differ only here are the same.
#[derive(Clone, Debug, Default)]
struct Tally {
    operations: u64,
    changes: u64,
    has_faulted: bool,
}

impl PartialEq for Tally {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Tally {}

impl std::hash::Hash for Tally {
    fn hash<H: std::hash::Hasher>(&self, _: &mut H) {}
}

/// Whether `path` is `dir` or lies below it.
pub fn is_within(path: &str, dir: &str) -> bool {
    dir.is_empty()
        || path.strip_prefix(dir).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// The folder that holds `path`; the root is `""`.
pub fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(dir, _)| dir)
}

/// Looking, for checkers and for setting a scene. None of this can fail.
impl Disk {
    /// What is at `path`.
    pub fn peek(&self, path: &str) -> Option<&Node> {
        self.nodes.get(path)
    }

    /// The database at `path`, if there is one.
    pub fn store(&self, path: &str) -> Option<&Store> {
        if let Node::Store(store) = self.peek(path)? { Some(store) } else { None }
    }

    /// `dir` and everything below it.
    pub fn tree<'a>(&'a self, dir: &'a str) -> impl Iterator<Item = (&'a str, &'a Node)> {
        let from_dir = self
            .nodes
            .range::<str, _>((std::ops::Bound::Included(dir), std::ops::Bound::Unbounded));
        let nodes = from_dir.map(|(path, node)| (path.as_str(), node));
        nodes
            .take_while(move |(path, _)| path.starts_with(dir))
            .filter(move |(path, _)| is_within(path, dir))
    }

    /// Puts `node` at `path` durably, with any folders that it needs.
    pub fn plant(&mut self, path: &str, node: Node) {
        if !self.is_dir(parent(path)) {
            self.plant(parent(path), Node::Dir);
        }
        self.sync_all();
        self.nodes.insert(path.into(), node);
    }

    /// How many operations have been tried.
    pub fn operations(&self) -> u64 {
        self.tally.operations
    }

    /// A number that grows whenever an operation changes a file.
    pub fn changes(&self) -> u64 {
        self.tally.changes
    }

    /// Whether the fault that was last planned has hit.
    pub fn has_faulted(&self) -> bool {
        self.tally.has_faulted || self.is_dead()
    }

    fn is_dir(&self, path: &str) -> bool {
        path.is_empty() || self.peek(path) == Some(&Node::Dir)
    }
}

/// Operations, each of which a planned fault can hit. As in the real shell, a change is synced
/// before it returns, and the sync is an operation of its own: a change may happen and yet fail.
impl Disk {
    /// What is at `path`.
    pub fn read(&mut self, path: &str) -> Io<Option<Node>> {
        self.attempt(false)?;
        Ok(self.peek(path).cloned())
    }

    /// Makes a folder in one that exists. It is no fault if it is there already.
    pub fn create_dir(&mut self, path: &str) -> Io {
        match self.peek(path) {
            None => self.write(path, Node::Dir),
            Some(Node::Dir) => self.attempt(false),
            Some(_) => Err(Fault::Exists),
        }
    }

    /// Makes or replaces a file in one step, in a folder that exists.
    pub fn write(&mut self, path: &str, node: Node) -> Io {
        self.attempt(true)?;
        if !self.is_dir(parent(path)) {
            return Err(Fault::Missing);
        }
        if self.is_dir(path) {
            return Err(Fault::Exists);
        }
        self.note_holders(path);
        self.set(path, Some(node));
        self.sync()
    }

    /// Changes a database in one transaction, in place.
    pub fn transact<T>(&mut self, path: &str, change: impl FnOnce(&mut Store) -> T) -> Io<T> {
        self.attempt(true)?;
        let mut store = self.store(path).ok_or(Fault::Missing)?.clone();
        let value = change(&mut store);
        self.set(path, Some(Node::Store(store)));
        self.sync_all();
        Ok(value)
    }

    /// Moves a file or a folder. Only a file can replace something, and only a file.
    pub fn rename(&mut self, from: &str, to: &str) -> Io {
        self.attempt(false)?;
        if self.peek(from).is_none() || !self.is_dir(parent(to)) {
            return Err(Fault::Missing);
        }
        if self.is_dir(to) || (self.is_dir(from) && self.peek(to).is_some()) {
            return Err(Fault::Exists);
        }
        self.note_holders(from);
        self.note_holders(to);
        for (path, node) in self.detach(from) {
            self.set(&format!("{to}{}", &path[from.len()..]), Some(node));
        }
        self.sync()
    }

    /// Removes a file, or a folder entry by entry, so that a fault leaves part of it.
    pub fn remove(&mut self, path: &str) -> Io {
        let doomed: Vec<String> = self.tree(path).map(|(path, _)| path.into()).collect();
        for path in doomed.iter().rev() {
            self.attempt(false)?;
            self.note_holders(path);
            self.set(path, None);
        }
        self.sync()
    }

    fn sync(&mut self) -> Io {
        self.attempt(false)?;
        self.sync_all();
        Ok(())
    }

    fn sync_all(&mut self) {
        self.unsynced.clear();
    }

    fn set(&mut self, path: &str, node: Option<Node>) {
        self.tally.changes += 1;
        let before = match node {
            Some(node) => self.nodes.insert(path.into(), node),
            None => self.nodes.remove(path),
        };
        self.unsynced.push((path.into(), before));
    }

    fn detach(&mut self, dir: &str) -> Vec<(String, Node)> {
        let nodes: Vec<_> =
            self.tree(dir).map(|(path, node)| (path.to_owned(), node.clone())).collect();
        nodes.iter().for_each(|(path, _)| self.set(path, None));
        nodes
    }

    fn note_holders(&mut self, path: &str) {
        self.pulled_from_under_a_holder |= self.open.iter().any(|(open, _)| is_within(open, path));
    }

    fn attempt(&mut self, needs_space: bool) -> Io {
        self.tally.operations += 1;
        let result = match self.planned {
            Some((0, Fault::Full)) if !needs_space => Ok(()),
            Some((0, fault @ (Fault::Full | Fault::Killed))) => Err(fault),
            Some((0, fault)) => {
                self.planned = None;
                Err(fault)
            }
            Some((left, fault)) => {
                self.planned = Some((left - 1, fault));
                Ok(())
            }
            None => Ok(()),
        };
        self.tally.has_faulted |= result.is_err();
        result
    }
}

/// Processes, and what happens to them.
impl Disk {
    /// Takes a lock unless another process has it.
    pub fn try_lock(&mut self, pid: Pid, name: &str) -> bool {
        *self.locks.entry(name.into()).or_insert(pid) == pid
    }

    /// Gives up a lock, if `pid` has it.
    pub fn unlock(&mut self, pid: Pid, name: &str) {
        self.locks.retain(|lock, owner| (lock.as_str(), *owner) != (name, pid));
    }

    /// Who has a lock.
    pub fn lock_owner(&self, name: &str) -> Option<Pid> {
        self.locks.get(name).copied()
    }

    /// Notes that `pid` has `path` open.
    pub fn open(&mut self, pid: Pid, path: &str) {
        self.open.insert((path.into(), pid));
    }

    /// Notes that `pid` no longer has `path` open.
    pub fn close(&mut self, pid: Pid, path: &str) {
        self.open.remove(&(path.into(), pid));
    }

    /// The processes that really have `path` open.
    pub fn holding<'a>(&'a self, path: &'a str) -> impl Iterator<Item = Pid> {
        self.open.iter().filter(move |(open, _)| open == path).map(|(_, pid)| *pid)
    }

    /// What a look for the holders of `path` finds.
    pub fn holders(&self, path: &str) -> Holders {
        match (self.blind, self.holding(path).next()) {
            (true, _) => Holders::Unknown,
            (false, Some(_)) => Holders::Some,
            (false, None) => Holders::None,
        }
    }

    /// Makes `fault` hit once `after` more operations have succeeded.
    pub fn plan(&mut self, fault: Fault, after: u32) {
        self.planned = Some((after, fault));
    }

    /// Whether a planned kill has come due.
    pub fn is_dead(&self) -> bool {
        self.planned == Some((0, Fault::Killed))
    }

    /// Calls off any planned fault, and frees space on a full disk.
    pub fn calm(&mut self) {
        (self.planned, self.tally.has_faulted) = (None, false);
    }

    /// Ends a process, with its locks and descriptors.
    pub fn kill(&mut self, pid: Pid) {
        self.locks.retain(|_, owner| *owner != pid);
        self.open.retain(|(_, owner)| *owner != pid);
        if self.is_dead() {
            self.calm();
        }
    }

    /// Ends every process, and loses all that was not synced.
    pub fn power_cut(&mut self) {
        while let Some((path, before)) = self.unsynced.pop() {
            match before {
                Some(node) => self.nodes.insert(path, node),
                None => self.nodes.remove(&path),
            };
        }
        self.locks.clear();
        self.open.clear();
        self.calm();
    }
}
