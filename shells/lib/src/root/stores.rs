//! Checking, repairing and merging stores.

use std::path::Path;

use crate::merge::sources::{self, Target};
use crate::sizes::{self, Sizes};
use statekeep_core::health::repair::{Repair, Tolerance};
use statekeep_core::profile::ProfileName;
use statekeep_core::restore::join::Rewrites;
use statekeep_sqlite::error::At;
use statekeep_sqlite::{Compacted, compact};
use statekeep_sqlite::{Error, ErrorKind, RebuiltIndex, Result};

use super::Root;
use crate::doctor::{self, Checkup, DoctorOptions};
use crate::hermes::Salvaged;
use crate::history::everywhere::{self, Search};
use crate::history::{self, Query};
use crate::home::Home;
use crate::merge::{self, MergeOptions, Merged};
use crate::repair::{self, Filler, Repaired};
use crate::snapshot::Snapshot;

impl Root {
    /// Repairs the SQLite file at `store` in the least harmful way that works.
    ///
    /// What is replaced is set aside under the file's folder, and a repair that fails changes
    /// nothing. Damage that remains is no error: see [`Repaired::after`].
    pub fn repair(&self, store: impl AsRef<Path>, tolerance: Tolerance) -> Result<Repaired> {
        let store = std::path::absolute(store.as_ref()).at(store.as_ref())?;
        self.change(|locked| {
            repair::repair(locked, Repair::new(tolerance), &store, Filler::NewestGood)
        })
    }

    /// Rebuilds every search index of the SQLite file at `store`, and says how.
    pub fn reindex(&self, store: impl AsRef<Path>) -> Result<Vec<RebuiltIndex>> {
        self.change(|locked| repair::reindex(locked, store.as_ref()))
    }

    /// Gives back the dead space in the SQLite file at `store`, and keeps every row and id. The old
    /// file is set aside.
    ///
    /// It fails as busy if the file is written to meanwhile, or is over 256 MB and in use.
    pub fn compact(&self, store: impl AsRef<Path>) -> Result<Compacted> {
        let store = std::path::absolute(store.as_ref()).at(store.as_ref())?;
        self.change(|locked| compact::run(&store, locked.tools()))
    }

    /// Says where the bytes of the SQLite file at `store` are. It only reads.
    pub fn sizes(&self, store: impl AsRef<Path>) -> Result<Sizes> {
        sizes::of(&std::path::absolute(store.as_ref()).at(store.as_ref())?, &self.progress)
    }

    /// Copies every row that still exists in `source`, which is only read, to the new file `output`.
    ///
    /// Snapshots beside `source` and this root's other stores supply table definitions that are
    /// lost, and the newest good snapshot the rows that the damage took.
    pub fn salvage(&self, source: impl AsRef<Path>, output: impl AsRef<Path>) -> Result<Salvaged> {
        repair::salvage(&self.layout, source.as_ref(), output.as_ref(), &self.progress)
    }

    /// Adds the history in `source`, which is only read, to the store of `home`. That is a SQLite
    /// file, a folder with a `state.db`, or a zip from `hermes backup`.
    ///
    /// It snapshots first, writes all or nothing, and adds nothing the second time. If messages
    /// must be renumbered and a process has the store open, it fails as busy.
    pub fn merge(
        &self,
        home: &Home,
        source: impl AsRef<Path>,
        options: MergeOptions,
    ) -> Result<Merged> {
        let source = source.as_ref();
        source.metadata().at(source)?;
        self.merge_into(home, options, |target| target.merge(source, options.salvage))
    }

    /// As [`Self::merge`], from a snapshot, which is verified first.
    pub fn merge_snapshot(
        &self,
        home: &Home,
        snapshot: &Snapshot,
        options: MergeOptions,
    ) -> Result<Merged> {
        self.merge_sessions(home, snapshot, &[], options)
    }

    /// As [`Self::merge_snapshot`], of only these sessions, each named by its id or enough of its
    /// start. With none, of all.
    pub fn merge_sessions(
        &self,
        home: &Home,
        snapshot: &Snapshot,
        sessions: &[String],
        options: MergeOptions,
    ) -> Result<Merged> {
        let snapshot = &snapshot.store_at_hand(&self.layout, &self.progress)?;
        let store = snapshot.verified_store(&self.progress)?;
        let whole_id = |id: &String| {
            let found = store.as_ref().map(|store| history::whole_id(store, id)).transpose()?;
            found.flatten().ok_or_else(|| {
                Error::new(ErrorKind::NotFound, format!("{} has no session {id:?}", snapshot.id))
                    .with_hint("`statekeep sessions search TEXT --everywhere` finds a conversation")
            })
        };
        let sessions = sessions.iter().map(whole_id).collect::<Result<Vec<_>>>()?;
        let Some(store) = store else { return Ok(Merged::default()) };
        let mut job = merge::Job::of_snapshot(&store, snapshot, home);
        job.sessions = &sessions;
        if !sessions.is_empty() {
            job.rewrites = Rewrites::FollowedUnlessCut;
        }
        self.merge_into(home, options, |it| job.run(it.layout, it.home, it.journal, it.progress))
    }

    /// The `limit` messages that match, in every profile or in `only`, and in the snapshots that have
    /// messages which their profiles have lost.
    pub fn search_everywhere(
        &self,
        query: Query<'_>,
        limit: u32,
        only: Option<&ProfileName>,
    ) -> Result<Search> {
        everywhere::Job { layout: &self.layout, query, limit, progress: &self.progress }.run(only)
    }

    /// As [`Self::merge`], from JSON Lines that we or Hermes exported, or from one of Hermes's
    /// transcripts or a folder of those. A bad record stops it before
    /// anything is written, with an error that names the line.
    pub fn import(
        &self,
        home: &Home,
        export: impl AsRef<Path>,
        options: MergeOptions,
    ) -> Result<Merged> {
        sources::check_import(export.as_ref(), home, &self.progress)?;
        self.merge_into(home, options, |target| target.import(export.as_ref()))
    }

    fn merge_into(
        &self,
        home: &Home,
        options: MergeOptions,
        work: impl FnOnce(Target<'_>) -> Result<Merged>,
    ) -> Result<Merged> {
        let journal = (!options.dry_run).then(|| self.locker().lock()).transpose()?;
        work(Target {
            layout: &self.layout,
            home: &self.home(home.name())?,
            journal: journal.as_ref(),
            progress: &self.progress,
        })
    }

    /// Checks every profile: stores, names, unfinished work and snapshots. A part that cannot be
    /// checked is a finding, and hides no other.
    pub fn doctor(&self, options: &DoctorOptions) -> Result<Checkup> {
        doctor::examine(self.locker(), options)
    }
}
