//! Sending a staged snapshot to a repository. [`SendSnapshot`] decides; this performs.

use std::path::PathBuf;
use std::sync::Arc;

use statekeep_core::World;
use statekeep_core::restore::InsidePath;
use statekeep_core::restore::send::{Effect, Outcome, Reply, SendSnapshot};
use statekeep_sqlite::db::copy;
use statekeep_sqlite::error::LastError;
use statekeep_sqlite::sys::fs;
use statekeep_sqlite::traced::run;
use statekeep_sqlite::{Error, ErrorKind, Result, versioned};

use super::backup::Backup;
use super::contents::Contents;
use super::held::{self, Held};
use super::{Snapshot, manifest, take};
use crate::destination::Place;
use crate::repository::{Content, Entry, Item, Parcel, Repository, mend};

pub(super) struct Job<'a> {
    pub(super) backup: &'a Backup<'a>,
    pub(super) place: &'a Place,
    pub(super) repository: Arc<dyn Repository>,
    pub(super) staged: &'a Snapshot,
    /// This root's snapshots of the profile there, newest first.
    pub(super) earlier: &'a [Snapshot],
}

impl Job<'_> {
    /// Returns the snapshot in the repository that holds the same as the staged one.
    pub(super) fn run(self, machine: SendSnapshot) -> Result<Snapshot> {
        let mut shell = Shell { job: &self, entry: Entry::default(), error: LastError::default() };
        match (run(machine, &mut shell), self.earlier.first()) {
            (Outcome::Sent, _) => {
                let held = Held::new(self.repository.clone(), shell.entry);
                Ok(Snapshot { profile: self.staged.profile.clone(), ..held.snapshot(self.place)? })
            }
            (Outcome::Unchanged, Some(last)) => Ok(last.clone()),
            _ => Err(shell.error.take()),
        }
    }

    fn parcel(&self) -> Result<Parcel> {
        let (home, staged) = (self.backup.home, self.staged);
        let mut parcel = Parcel::default();
        let Some(record) = &staged.manifest.statekeep else { return Ok(parcel) };
        let base = PathBuf::from(held::folder_of(&record.profile));
        let mut add = |path: &str, of: Option<&InsidePath>, content| {
            let mode = of.and_then(|of| record.tree.modes.get(of).copied());
            parcel.items.insert(base.join(path), Item { mode, content });
        };
        let copy_of = |path: PathBuf| {
            let hash = copy::hash(&path, self.backup.progress)?;
            Ok::<_, Error>(Content::Copy(path, hash))
        };
        for (file, hash) in &record.blake3 {
            add(file.as_str(), Some(file), Content::Copy(staged.file(file), hash.clone()));
            // A database that SQLite cannot open was copied with its logs, for a salvage to read.
            for suffix in copy::LOGS.iter().filter(|_| staged.manifest.is_database(file)) {
                let log = fs::suffixed(&staged.file(file), suffix);
                if fs::size(&log)? > 0 {
                    add(&format!("{file}{suffix}"), Some(file), copy_of(log)?);
                }
            }
        }
        let tree = &record.tree;
        tree.folders.iter().for_each(|it| add(it.as_str(), Some(it), Content::Folder));
        tree.links.iter().for_each(|(it, to)| add(it.as_str(), None, Content::Link(to.into())));
        for file in tree.loose.keys() {
            add(file.as_str(), Some(file), Content::Live(home.dir().join(file.as_str())));
        }
        add(held::MANIFEST, None, copy_of(staged.path.join(manifest::FILE))?);
        parcel.parent = self.last().map(|held| held.entry.key.clone());
        if !self.place.is_off_disk_of(home.dir())? {
            parcel.reserve = take::room_to_grow(home)?;
        }
        Ok(parcel)
    }

    fn last(&self) -> Option<&Held> {
        self.earlier.first()?.held.as_ref()
    }

    fn upload(&self) -> Result<Entry> {
        let Backup { layout, home, progress, .. } = *self.backup;
        let uploaded = self.repository.upload(self.parcel()?, progress)?;
        // The bulk was read without the lock, and would be missing if the home had moved.
        layout.home_on_disk(home.name())?;
        let mut missed = Contents::default();
        for (path, error) in uploaded.unread {
            let below = path.strip_prefix(held::folder_of(home.name())).unwrap_or(&path);
            missed.pass_over(below.to_string_lossy().into(), error)?;
        }
        let mut summary = self.staged.manifest.clone();
        let is_taken = |id: &String| self.earlier.iter().any(|other| other.id == *id);
        let others = (2_u64..).map(|number| format!("{}-{number}", summary.id));
        summary.id = [summary.id.clone()]
            .into_iter()
            .chain(others)
            .find(|id| !is_taken(id))
            .unwrap_or_default();
        if let Some(record) = &mut summary.statekeep {
            record.unread.extend(missed.unread);
            summary.total_size += record.tree.loose.values().map(|(size, _)| size).sum::<u64>();
        }
        summary.retain(|_| false);
        Ok(Entry {
            key: String::new(),
            tree: uploaded.tree,
            created_ms: self.staged.age_key().0,
            host: self.staged.source.iter().map(|source| source.host.as_str()).collect(),
            folder: home.dir().to_string_lossy().into(),
            tags: vec![format!("{}{}", held::PROFILE, home.name())],
            summary: versioned::text(&summary)?,
        })
    }
}

struct Shell<'a> {
    job: &'a Job<'a>,
    entry: Entry,
    error: LastError,
}

impl World<SendSnapshot> for Shell<'_> {
    fn perform(&mut self, effect: Effect) -> Reply {
        match self.attempt(effect) {
            Ok(true) => Reply::Done,
            Ok(false) => Reply::No,
            Err(error) => Reply::Failed(self.error.keep(error)),
        }
    }
}

impl Shell<'_> {
    fn attempt(&mut self, effect: Effect) -> Result<bool> {
        let Job { repository, staged, earlier, .. } = self.job;
        let faults = |tree: &str| repository.faults(tree, false, self.job.backup.progress);
        Ok(match (effect, earlier.first().zip(self.job.last())) {
            (Effect::Compare | Effect::FindLast, None) => false,
            (Effect::Compare, Some((last, _))) => {
                last.unread == staged.unread && last.whole()?.holds_the_same_as(&staged.manifest)
            }
            (Effect::FindLast, Some((_, last))) => faults(&last.entry.tree)?.is_empty(),
            (Effect::Upload, _) => {
                self.entry = self.job.upload()?;
                true
            }
            (Effect::FindNew, _) => {
                let faults = faults(&self.entry.tree)?;
                let message = format!("no snapshot was added: {}", faults.join("; "));
                let error = Error::new(ErrorKind::Corrupt, message).at(&self.job.place.shown());
                self.error.keep(error.with_hint(mend(&self.job.place.shown(), &faults.join("; "))));
                faults.is_empty()
            }
            (Effect::Publish, _) => {
                self.entry.key = repository.publish(&self.entry)?;
                true
            }
        })
    }
}
