//! Learning what a run does to the disk, by looking.
//!
//! After each call that may change something, the real folder is read again and compared with what
//! it held. So the record does not depend on our knowing what each system call does, and what it
//! says of any moment is what a kill at that moment would have left.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::disk::{Change, Disk, Id, Name, SECTOR};
use super::trace::{Action, Call};
use super::tree::Entry;

pub(super) struct Recorder {
    top: PathBuf,
    disk: Disk,
    /// An inode that is gone is forgotten, since its number may be used again.
    inodes: HashMap<u64, Id>,
    names: BTreeMap<Name, Id>,
    contents: HashMap<Id, Entry>,
    calls: Vec<Call>,
    /// The number of a call whose changes have not been looked for yet.
    unseen: Option<usize>,
}

impl Recorder {
    /// Starts with everything in `top` taken as durable.
    pub(super) fn new(top: &Path) -> Result<Self> {
        let mut recorder = Self {
            top: top.into(),
            disk: Disk::default(),
            inodes: HashMap::from([(top.metadata()?.ino(), Disk::TOP)]),
            names: BTreeMap::new(),
            contents: HashMap::new(),
            calls: Vec::new(),
            unseen: None,
        };
        recorder.look(None)?;
        Ok(recorder)
    }

    /// Notes a call that is about to be made.
    pub(super) fn before(&mut self, call: &Call) -> Result<()> {
        let number = self.calls.len();
        self.calls.push(call.clone());
        if !call.action.is_change() && call.action != Action::Sync {
            return Ok(());
        }
        if let Some(earlier) = self.unseen.take() {
            self.look(Some(earlier))?;
        }
        if call.action.is_change() {
            self.unseen = Some(number);
        } else if let Ok(found) = self.top.join(&call.path).metadata()
            && let Some(id) = self.inodes.get(&found.ino())
        {
            self.disk.sync(number, *id);
        }
        Ok(())
    }

    /// Notes a call that is not made.
    pub(super) fn instead_of(&mut self, call: &Call) {
        self.calls.push(call.clone());
    }

    pub(super) fn finish(mut self) -> Result<(Vec<Call>, Disk)> {
        if let Some(last) = self.unseen {
            self.look(Some(last))?;
        }
        Ok((self.calls, self.disk))
    }

    /// Puts every difference from the last look down to the call `cause`.
    fn look(&mut self, cause: Option<usize>) -> Result<()> {
        let mut inodes = HashMap::from([(self.top.metadata()?.ino(), Disk::TOP)]);
        let mut names = BTreeMap::new();
        let mut folders = vec![(self.top.clone(), Disk::TOP)];
        while let Some((path, folder)) = folders.pop() {
            for child in fs::read_dir(path)? {
                let child = child?;
                let found = child.metadata()?;
                let entry = Entry::read(&child.path(), &found)?;
                let known = self.inodes.get(&found.ino()).copied();
                let id = known.unwrap_or_else(|| self.disk.add(&entry));
                inodes.insert(found.ino(), id);
                names.insert((folder, child.file_name().display().to_string()), id);
                if found.is_dir() {
                    folders.push((child.path(), id));
                }
                self.compare(cause, id, entry);
            }
        }
        let removed = self.names.keys().filter(|name| !names.contains_key(name));
        let set = names.iter().filter(|(name, id)| self.names.get(name) != Some(id));
        let edits: Vec<_> = (removed.map(|name| (name.clone(), None)))
            .chain(set.map(|(name, id)| (name.clone(), Some(*id))))
            .collect();
        if !edits.is_empty() {
            self.disk.change(cause, Change::Names(edits));
        }
        (self.inodes, self.names) = (inodes, names);
        Ok(())
    }

    fn compare(&mut self, cause: Option<usize>, id: Id, entry: Entry) {
        let earlier = self.contents.get(&id);
        if earlier == Some(&entry) {
            return;
        }
        if earlier.is_some_and(|earlier| earlier.mode != entry.mode) {
            self.disk.change(cause, Change::Mode(id, entry.mode));
        }
        let old = earlier.and_then(|earlier| earlier.bytes.as_deref()).unwrap_or_default();
        let new = entry.bytes.as_deref().unwrap_or_default();
        if old.len() != new.len() {
            self.disk.change(cause, Change::Length(id, new.len()));
        }
        let mut old_sectors = old.chunks(SECTOR);
        for (index, sector) in new.chunks(SECTOR).enumerate() {
            if old_sectors.next() != Some(sector) {
                self.disk.change(cause, Change::Sector(id, index * SECTOR, sector.into()));
            }
        }
        self.contents.insert(id, entry);
    }
}
