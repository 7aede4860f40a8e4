//! The effects of [`TakeSnapshot`], and pruning.

use statekeep_core::World;
use statekeep_core::restore::RunId;
use statekeep_core::restore::retention::{Candidate, Retention};
use statekeep_core::restore::snapshot::{Effect, Reply, TakeSnapshot};

use super::layout::{self, Snapshot};
use super::world::{Calls, Sim};
use crate::disk::{Io, Node};

impl Sim<'_> {
    fn snapshotting(&mut self, effect: Effect) -> Io<Reply> {
        let partial = self.path("backups/.partial");
        let copy = format!("{partial}/state.db");
        match effect {
            Effect::Prepare => {
                self.disk.remove(&partial)?;
                self.make_dirs(&partial)?;
            }
            Effect::Copy => {
                for name in ["state.db", "config.yaml"] {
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
                let snapshot =
                    Snapshot { dir, run: self.memory.run, created: self.memory.now, digest };
                self.disk.write(&format!("{partial}/manifest"), snapshot.manifest())?;
                self.disk.rename(&partial, &snapshot.dir)?;
                self.memory.kept = Some(snapshot.store());
            }
            Effect::Discard => self.disk.remove(&partial)?,
        }
        Ok(Reply::Done)
    }

    /// Removes every snapshot that the tightest retention lets go.
    pub(super) fn prune(&mut self, running: &[RunId]) -> Io {
        let snapshots = layout::snapshots(self.disk, &self.memory.home);
        let candidate = |snapshot: &Snapshot| Candidate {
            age: self.memory.now.saturating_sub(snapshot.created),
            good: snapshot.facts(self.disk).is_good(),
            has_rows: self
                .disk
                .store(&snapshot.store())
                .is_some_and(|store| !store.messages.is_empty()),
            needed: snapshot.run.is_some_and(|run| running.contains(&run)),
        };
        let candidates: Vec<_> = snapshots.iter().map(candidate).collect();
        let hidden = self.path("backups/.removing");
        for at in (Retention { count: 0, seconds: 0 }).expendable(&candidates) {
            self.disk.remove(&hidden)?;
            self.disk.rename(&snapshots[at].dir, &hidden)?;
        }
        self.disk.remove(&hidden)
    }
}

impl World<TakeSnapshot> for Sim<'_> {
    fn perform(&mut self, effect: Effect) -> Reply {
        self.snapshotting(effect).unwrap_or_else(|fault| Reply::Failed(fault.failure()))
    }
}

impl Calls<TakeSnapshot> for Sim<'_> {}
