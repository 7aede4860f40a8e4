//! The effects of [`TakeSnapshot`].

use statekeep_core::World;
use statekeep_core::restore::snapshot::{Effect, Reply, TakeSnapshot};

use super::layout::{self, NOTES, Snapshot};
use super::world::{Calls, Sim};
use crate::disk::{Io, Node};

impl Sim<'_> {
    fn snapshotting(&mut self, effect: Effect) -> Io<Reply> {
        let partial = self.path("backups/.partial");
        let copy = format!("{partial}/state.db");
        match effect {
            Effect::Prepare => {
                self.watch_for_rollback()?;
                self.disk.remove(&partial)?;
                self.make_dirs(&partial)?;
            }
            Effect::Copy => {
                for name in ["state.db", NOTES] {
                    let node = match self.read(&self.path(name))? {
                        Some(Node::Store(store)) => {
                            Node::Store(crate::disk::Store { hot_journal: false, ..store })
                        }
                        Some(other) => other,
                        None => continue,
                    };
                    self.disk.write(&format!("{partial}/{name}"), node)?;
                }
            }
            Effect::Check => return Ok(Reply::Checked(self.examine(&copy))),
            Effect::Publish => {
                let dir = layout::unused_backup(self.disk, &self.memory.home, "snapshot");
                let digest = layout::fingerprint(self.disk, &copy).0;
                let successor =
                    self.disk.store(&self.memory.source).filter(|_| self.memory.is_restore);
                let restored = successor
                    .zip(self.disk.store(&copy))
                    .map(|(new, old)| layout::lineage(new, old));
                let run = self.memory.run;
                let snapshot = Snapshot { dir, run, created: self.memory.now, digest, restored };
                self.disk.write(&format!("{partial}/manifest"), snapshot.manifest())?;
                self.disk.rename(&partial, &snapshot.dir)?;
                self.memory.kept = Some(snapshot.store());
            }
            Effect::Discard => self.disk.remove(&partial)?,
        }
        Ok(Reply::Done)
    }
}

impl World<TakeSnapshot> for Sim<'_> {
    fn perform(&mut self, effect: Effect) -> Reply {
        self.snapshotting(effect).unwrap_or_else(|fault| Reply::Failed(fault.failure()))
    }
}

impl Calls<TakeSnapshot> for Sim<'_> {}
