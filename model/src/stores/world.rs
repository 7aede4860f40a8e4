//! What a process remembers, and the small operations that its machines' effects share.

use statekeep_core::health::{Damage, Emptiness, Obstacle, Verdict};
use statekeep_core::profile::ProfileName;
use statekeep_core::restore::{Epochs, RunId};
use statekeep_core::{Failure, Holders, Machine, World};

use super::layout::{self, Fingerprint, Snapshot};
use super::process::{Ended, Frame};
use super::{Flaw, replace};
use crate::disk::{Disk, Fault, Io, Node, Pid, Store, parent};
use crate::profile::layout::JOURNAL;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Memory {
    pub(super) pid: Pid,
    pub(super) flaw: Option<Flaw>,
    /// What the clock said when the process began.
    pub(super) now: u64,
    /// The profile being worked on.
    pub(super) home: ProfileName,
    /// The stamp for a snapshot that it takes.
    pub(super) run: Option<RunId>,
    /// The guarded run that it finishes.
    pub(super) finishes: Option<RunId>,
    /// Whether it is at a restore that it was itself asked for.
    pub(super) is_restore: bool,
    /// The snapshot being restored or merged.
    pub(super) snapshot: Option<Snapshot>,
    /// The store being merged from.
    pub(super) source: String,
    /// Only its messages with a higher id are taken.
    pub(super) above: Option<i64>,
    /// The store beside which the last copy of a restore's other file lies.
    pub(super) last_copy: String,
    /// The newer messages that it has reported as not added back.
    pub(super) reported: Vec<u32>,
    /// The bytes that the last verdict or copy was about.
    pub(super) basis: Fingerprint,
    pub(super) job: Option<replace::Job>,
    /// The last store that it set aside or took a snapshot of.
    pub(super) kept: Option<String>,
    pub(super) waits_left: u8,
    /// How the machine that the pending effect called has ended.
    pub(super) returned: Option<Ended>,
}

/// One process's view of the disk, for the length of one effect.
pub(super) struct Sim<'a> {
    pub(super) disk: &'a mut Disk,
    pub(super) memory: &'a mut Memory,
}

/// A world in which some effects of `M` are whole machines.
pub(super) trait Calls<M: Machine>: World<M> {
    /// Prepares and returns the machine that carries `effect` out. If there is none, or preparing
    /// it failed, [`World::perform`] gets the effect with nothing returned.
    fn callee(&mut self, _effect: &M::Effect) -> Option<Frame> {
        None
    }
}

impl Sim<'_> {
    pub(super) fn has(&self, flaw: Flaw) -> bool {
        self.memory.flaw == Some(flaw)
    }

    pub(super) fn path(&self, path: &str) -> String {
        layout::in_home(&self.memory.home, path)
    }

    pub(super) fn store(&self) -> String {
        layout::store(&self.memory.home)
    }

    pub(super) fn holders(&self, path: &str) -> Holders {
        if self.has(Flaw::IgnoresHolders) { Holders::None } else { self.disk.holders(path) }
    }

    /// Reads a file as SQLite would, which another process's exclusive lock prevents.
    pub(super) fn read(&mut self, path: &str) -> Io<Option<Node>> {
        let node = self.disk.read(path)?;
        let is_locked = self.disk.lock_owner(&layout::exclusive_lock(path)).is_some();
        if is_locked { Err(Fault::Sharing) } else { Ok(node) }
    }

    pub(super) fn read_store(&mut self, path: &str) -> Io<Store> {
        match self.read(path)? {
            Some(Node::Store(store)) => Ok(store),
            _ => Err(Fault::Missing),
        }
    }

    pub(super) fn examine(&mut self, path: &str) -> Verdict {
        let obstacle = self.read(path).err().map(Fault::obstacle);
        match layout::verdict(self.disk, path, self.holders(path), obstacle) {
            Verdict::Busy(Obstacle::InUse) if self.has(Flaw::BusyIsCorrupt) => {
                Verdict::Corrupt(Damage::Header)
            }
            Verdict::Corrupt(_) if self.has(Flaw::AllDamageIsGrave) => {
                Verdict::Corrupt(Damage::Tables)
            }
            Verdict::Corrupt(Damage::Tables) if self.has(Flaw::BrokenIsAbsent) => {
                Verdict::Empty(Emptiness::Absent)
            }
            Verdict::Empty(Emptiness::Abandoned) if self.has(Flaw::CutIsNew) => {
                Verdict::Empty(Emptiness::BeingCreated)
            }
            verdict => verdict,
        }
    }

    /// Notes the store's bytes, and checks it.
    pub(super) fn examine_store(&mut self) -> Verdict {
        let store = self.store();
        self.memory.basis = layout::fingerprint(self.disk, &store);
        self.examine(&store)
    }

    /// Changes the store in one transaction, if nobody else has a lock on it.
    pub(super) fn transact<T>(&mut self, change: impl FnOnce(&mut Store) -> T) -> Io<T> {
        let store = self.store();
        self.read_store(&store)?;
        self.disk.transact(&store, change)
    }

    /// Lets SQLite roll back a hot journal.
    pub(super) fn recover(&mut self) -> Io {
        match self.disk.store(&self.store()) {
            Some(store) if store.hot_journal => self.transact(|store| store.hot_journal = false),
            _ => Ok(()),
        }
    }

    /// Writes a file, with the folders between the home and it.
    pub(super) fn write(&mut self, path: &str, node: Node) -> Io {
        self.make_dirs(parent(path))?;
        self.disk.write(path, node)
    }

    pub(super) fn make_dirs(&mut self, dir: &str) -> Io {
        if dir.is_empty() || self.disk.peek(dir).is_some() {
            return Ok(());
        }
        if parent(dir) == "profiles" {
            return Err(Fault::Missing);
        }
        self.make_dirs(parent(dir))?;
        self.disk.create_dir(dir)
    }

    /// Copies these files of the home to a new folder, and returns the path of a store there.
    pub(super) fn set_aside(&mut self, names: &[&str]) -> Io<String> {
        let partial = self.path("backups/.partial");
        let dir = layout::unused_backup(self.disk, &self.memory.home, "aside");
        self.disk.remove(&partial)?;
        self.make_dirs(&partial)?;
        for name in names {
            if let Some(node) = self.disk.read(&self.path(name))? {
                self.disk.write(&format!("{partial}/{name}"), node)?;
            }
        }
        self.disk.rename(&partial, &dir)?;
        Ok(format!("{dir}/state.db"))
    }

    /// Copies an old store to `staged`, with today's names and epoch.
    pub(super) fn stage(&mut self, source: &str, staged: &str) -> Io {
        let mut store = self.read_store(source)?;
        layout::follow_renames(self.disk, &mut store);
        let epoch = |store: &str| Some(self.disk.store(store)?.epoch as i64);
        let snapshots = layout::snapshots(self.disk, &self.memory.home);
        let epochs = Epochs {
            live: epoch(&self.store()),
            recorded: snapshots.iter().filter_map(|one| epoch(&one.store())).max(),
            restored: epoch(source),
        };
        if !self.has(Flaw::LowersTheEpoch) {
            store.epoch = epochs.after_restore().unwrap_or(0) as u64;
        }
        self.write(staged, Node::Store(store))
    }

    pub(super) fn record(&mut self, entry: &str, intent: &impl serde::Serialize) -> Io {
        let text = serde_json::to_string(intent).map_err(|_| Fault::Io)?;
        self.make_dirs(JOURNAL)?;
        self.disk.write(entry, Node::Text(text))
    }

    pub(super) fn pending<T: serde::de::DeserializeOwned>(&mut self, entry: &str) -> Io<Option<T>> {
        match self.disk.read(entry)? {
            Some(Node::Text(text)) => serde_json::from_str(&text).map_err(|_| Fault::Io),
            _ => Ok(None),
        }
    }

    /// Whether the machine that was called did its job, and if not, why.
    pub(super) fn callee_result(&mut self) -> Result<(), Failure> {
        self.memory.returned.take().map_or(Err(Failure::Error), Ended::result)
    }
}
