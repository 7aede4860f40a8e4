//! Taking a snapshot of one file. [`TakeSnapshot`] decides; this performs.

use std::path::PathBuf;

use jiff::Timestamp;
use statekeep_core::World;
use statekeep_core::health::Verdict;
use statekeep_core::restore::snapshot::{Effect, Reply, TakeSnapshot};

use super::{COPY, Occasion, RECORD, Record, Snapshot, Snapshots};
use crate::db::copy;
use crate::error::{At, LastError, Result};
use crate::sys::fs;
use crate::sys::room::Room;
use crate::{traced, versioned};

impl Snapshots {
    /// Takes one, whatever its check finds. It needs no lock.
    pub(crate) fn take_for(&self, occasion: Occasion) -> Result<Snapshot> {
        let (room, draft, blake3, verdict, taken, error) = Default::default();
        let mut shell = Shell { all: self, occasion, room, draft, blake3, verdict, taken, error };
        let outcome = traced::run(TakeSnapshot::default(), &mut shell);
        let taken = outcome.ok().and(shell.taken).ok_or_else(|| shell.error.take())?;
        // A program whose migration fails at each start must not fill the disk.
        let is_twin = |other: &&Snapshot| {
            [occasion, other.occasion] == [Occasion::Migration; 2]
                && other.blake3 == taken.blake3
                && other.created < taken.created
        };
        self.list()?.iter().filter(is_twin).try_for_each(|twin| self.remove(twin))?;
        Ok(taken)
    }
}

struct Shell<'a> {
    all: &'a Snapshots,
    occasion: Occasion,
    room: Option<Room>,
    draft: PathBuf,
    blake3: String,
    verdict: Option<Verdict>,
    taken: Option<Snapshot>,
    error: LastError,
}

impl World<TakeSnapshot> for Shell<'_> {
    fn perform(&mut self, effect: Effect) -> Reply {
        self.attempt(effect)
            .unwrap_or_else(|error| Reply::Failed(self.error.keep(error.at(&self.all.store))))
    }
}

impl Shell<'_> {
    fn attempt(&mut self, effect: Effect) -> Result<Reply> {
        let Snapshots { store, folder, progress, .. } = self.all;
        match effect {
            Effect::Prepare => {
                store.metadata().at(store)?;
                let folder = &std::path::absolute(folder).at(folder)?;
                fs::create_dirs(folder.ancestors().last().unwrap_or(folder), folder)?;
                Room::sweep(folder)?;
                let room = self.room.insert(Room::new(folder, copy::footprint(store)?)?);
                self.draft = room.path().join("draft");
                fs::create_dirs(room.path(), &self.draft)?;
            }
            Effect::Copy => {
                self.blake3 = copy::consistent(store, &self.draft.join(COPY), progress)?
            }
            Effect::Check => {
                let health = self.all.check_copy(&self.draft.join(COPY))?;
                self.error.keep(health.refusal());
                return Ok(Reply::Checked(*self.verdict.insert(health.verdict)));
            }
            Effect::Publish => {
                let now = Timestamp::now();
                let record = Record {
                    created: now.as_microsecond().try_into().unwrap_or(0),
                    occasion: self.occasion,
                    verdict: self.verdict.ok_or_else(|| self.error.take())?,
                    blake3: self.blake3.clone(),
                };
                versioned::write(&self.draft.join(RECORD), &record)?;
                let name = fs::unused_name(folder, &now.strftime("%Y%m%d-%H%M%S-%6f").to_string())?;
                fs::rename(&self.draft, &name)?;
                self.taken = Some(Snapshot::new(&name, record));
            }
            Effect::Discard => self.room = None,
        }
        Ok(Reply::Done)
    }
}
