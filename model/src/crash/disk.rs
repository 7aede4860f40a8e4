//! A disk that keeps what is written apart from what is synced.
//!
//! It is the list of changes that one run made, each with the call that made it and the sync that
//! made it durable. A file's sync covers its bytes, length and mode, and not its name. A folder's
//! sync covers its names. A rename is one change, so a sync of either folder covers both halves.

use std::collections::{BTreeMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use super::tree::{Entry, Tree};

/// The bytes that reach the disk whole or not at all.
pub(super) const SECTOR: usize = 512;

/// A file or folder, whatever its name.
pub(super) type Id = usize;
/// A name in a folder.
pub(super) type Name = (Id, String);

pub(super) enum Change {
    Length(Id, usize),
    /// The whole content of the sector at an offset.
    Sector(Id, usize, Vec<u8>),
    Mode(Id, u32),
    /// What each of these names now stands for, if anything.
    Names(Vec<(Name, Option<Id>)>),
}

impl Change {
    fn is_covered_by(&self, synced: Id) -> bool {
        match self {
            Self::Length(id, _) | Self::Sector(id, ..) | Self::Mode(id, _) => *id == synced,
            Self::Names(edits) => edits.iter().any(|((folder, _), _)| *folder == synced),
        }
    }
}

struct Event {
    change: Change,
    /// The call that made it; `None` if it was there from the start.
    made: Option<usize>,
    synced: Option<usize>,
}

pub(super) struct Disk {
    /// Each file or folder as it is made: empty.
    blanks: Vec<Entry>,
    events: Vec<Event>,
}

impl Default for Disk {
    fn default() -> Self {
        Self { blanks: vec![Entry { mode: 0o700, bytes: None }], events: Vec::new() }
    }
}

impl Disk {
    pub(super) const TOP: Id = 0;

    pub(super) fn add(&mut self, like: &Entry) -> Id {
        self.blanks.push(Entry { mode: like.mode, bytes: like.bytes.as_ref().map(|_| Vec::new()) });
        self.blanks.len() - 1
    }

    pub(super) fn change(&mut self, made: Option<usize>, change: Change) {
        self.events.push(Event { change, made, synced: None });
    }

    pub(super) fn sync(&mut self, call: usize, id: Id) {
        for event in self.events.iter_mut().filter(|event| event.change.is_covered_by(id)) {
            event.synced.get_or_insert(call);
        }
    }

    /// What is left if the program is killed just before a call.
    pub(super) fn after_kill(&self, call: usize) -> Tree {
        self.replay(call, |_| true)
    }

    /// What is left if the power goes just before a call. With the seed 0, that is what was synced;
    /// with another, also some of what was not.
    pub(super) fn after_power_cut(&self, call: usize, seed: u64) -> Tree {
        let percent = if seed == 0 { 0 } else { [20, 50, 80, 95][roll((seed, call)) as usize % 4] };
        self.replay(call, |event| {
            // Not by its place in the list, so that a replay with other dates has the same luck.
            let which = match event.change {
                Change::Sector(id, offset, _) => Some((id, offset)),
                _ => None,
            };
            event.synced.is_some_and(|synced| synced < call)
                || roll((seed, call, event.made, which)) % 100 < percent
        })
    }

    fn replay(&self, call: usize, survives: impl Fn(&Event) -> bool) -> Tree {
        // The changes to one name reach the disk in order, so a later one brings the earlier ones.
        let mut settled = HashSet::new();
        let mut changes = Vec::new();
        for event in self.events.iter().rev().filter(|event| event.made < Some(call)) {
            let edits = if let Change::Names(edits) = &event.change { &edits[..] } else { &[] };
            let is_needed = edits.iter().any(|(name, _)| settled.contains(name));
            if event.made.is_none() || is_needed || survives(event) {
                settled.extend(edits.iter().map(|(name, _)| name));
                changes.push(&event.change);
            }
        }

        let (mut entries, mut names) = (self.blanks.clone(), BTreeMap::new());
        for change in changes.into_iter().rev() {
            match change {
                Change::Length(id, length) => bytes(&mut entries[*id]).resize(*length, 0),
                Change::Sector(id, offset, sector) => {
                    let room = bytes(&mut entries[*id]).get_mut(*offset..).unwrap_or_default();
                    let length = room.len().min(sector.len());
                    room[..length].copy_from_slice(&sector[..length]);
                }
                Change::Mode(id, mode) => entries[*id].mode = *mode,
                Change::Names(edits) => names.extend(edits.iter().map(|(name, id)| (name, *id))),
            }
        }

        let mut tree = Tree::default();
        let mut folders = vec![(Self::TOP, String::new())];
        while let Some((folder, prefix)) = folders.pop() {
            for ((_, name), id) in names.iter().filter(|((parent, _), _)| *parent == folder) {
                let Some(id) = *id else { continue };
                folders.push((id, format!("{prefix}{name}/")));
                tree.0.insert(format!("{prefix}{name}"), entries[id].clone());
            }
        }
        tree
    }
}

fn bytes(file: &mut Entry) -> &mut Vec<u8> {
    file.bytes.get_or_insert_default()
}

fn roll(about: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    about.hash(&mut hasher);
    hasher.finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Makes `new` with two sectors (calls 0 and 1), syncs it (2), renames it to `name` (3), and
    /// syncs the folder (4).
    fn atomic_write() -> Disk {
        let mut disk = Disk::default();
        let file = disk.add(&Entry { mode: 0o600, bytes: Some(Vec::new()) });
        let name = |name: &str| (Disk::TOP, name.to_owned());
        disk.change(Some(0), Change::Names(vec![(name("new"), Some(file))]));
        disk.change(Some(1), Change::Length(file, 2 * SECTOR));
        disk.change(Some(1), Change::Sector(file, 0, vec![1; SECTOR]));
        disk.change(Some(1), Change::Sector(file, SECTOR, vec![1; SECTOR]));
        disk.sync(2, file);
        disk.change(Some(3), Change::Names(vec![(name("new"), None), (name("name"), Some(file))]));
        disk.sync(4, Disk::TOP);
        disk
    }

    #[test]
    fn a_synced_file_has_no_name_until_its_folder_is_synced() {
        let (disk, whole) = (atomic_write(), Some(&[1; 2 * SECTOR][..]));
        assert_eq!(disk.after_kill(4).file("name"), whole);
        assert_eq!(disk.after_power_cut(4, 0), Tree::default());
        assert_eq!(disk.after_power_cut(5, 0).file("name"), whole);
    }

    #[test]
    fn a_write_that_is_not_synced_can_be_torn() {
        let torn = [[0; SECTOR], [1; SECTOR]].concat();
        let disk = atomic_write();
        assert!((1..200).any(|seed| disk.after_power_cut(2, seed).file("new") == Some(&torn)));
    }
}
