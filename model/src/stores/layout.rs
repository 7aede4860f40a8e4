//! Where stores and their copies lie on the simulated disk, and what can be seen of them.

use std::hash::{DefaultHasher, Hash, Hasher};

use statekeep_core::Holders;
use statekeep_core::health::{Damage, Evidence, FileState, Obstacle, Verdict};
use statekeep_core::profile::ProfileName;
use statekeep_core::restore::{Lineage, RunId, SnapshotFacts};

use crate::disk::{Disk, Node, Store};
use crate::profile::layout as profiles;

/// The journal entry of a replacement.
pub const REPLACE_ENTRY: &str = ".statekeep/journal/replace";
/// The journal entry of a restore.
pub const RESTORE_ENTRY: &str = ".statekeep/journal/restore";

/// What a home's guards owe.
pub const DEBTS: &str = "backups/owed";
/// The one file that the agent writes besides its store. It holds the number of its version.
pub const NOTES: &str = "notes";

/// The file called `name` in the folder of `store`.
pub fn beside(store: &str, name: &str) -> String {
    store.replace("state.db", name)
}

/// How many of the messages in `ahead` are not in `store`; `None` if either cannot be read.
pub fn lacking(disk: &Disk, store: &str, ahead: &str) -> Option<u64> {
    let (none, [store, ahead]) = (Store::default(), [store, ahead].map(|path| disk.store(path)));
    let [store, ahead] = [store, ahead].map(|found| found.unwrap_or(&none));
    let count = || ahead.messages.difference(&store.messages).count() as u64;
    (!is_broken(store) && !is_broken(ahead)).then(count)
}

/// A path in the home of `name`.
pub fn in_home(name: &ProfileName, path: &str) -> String {
    if name.is_default() { path.into() } else { format!("profiles/{name}/{path}") }
}

/// The store of `name`.
pub fn store(name: &ProfileName) -> String {
    in_home(name, "state.db")
}

/// The WAL of a store. One is shown only where it outlives a file that SQLite could open.
pub fn wal(store: &str) -> String {
    format!("{store}-wal")
}

/// The lock that keeps other writers out of a store.
pub fn write_lock(store: &str) -> String {
    format!("{store} write")
}

/// The lock that keeps readers out too.
pub fn exclusive_lock(store: &str) -> String {
    format!("{store} exclusive")
}

/// The lock under which a store is created or quarantined.
pub fn creation_lock(store: &str) -> String {
    format!("{store} quarantine")
}

/// The default profile, then the live named ones.
pub fn homes(disk: &Disk) -> Vec<ProfileName> {
    [ProfileName::default_profile()].into_iter().chain(profiles::live(disk)).collect()
}

/// A digest of a file, and whether it has a WAL.
pub type Fingerprint = (u64, bool);

/// The fingerprint of the store at `path`.
pub fn fingerprint(disk: &Disk, path: &str) -> Fingerprint {
    let mut hasher = DefaultHasher::new();
    disk.peek(path).hash(&mut hasher);
    (hasher.finish(), disk.peek(&wal(path)).is_some())
}

/// The verdict of a check that meets `obstacle`, or none.
pub fn verdict(disk: &Disk, path: &str, holders: Holders, obstacle: Option<Obstacle>) -> Verdict {
    let (file, store) = match disk.peek(path) {
        Some(Node::Store(store)) => (FileState::Present, Some(store)),
        Some(_) => (FileState::ZeroLength, None),
        None => (FileState::Absent, None),
    };
    let hot = store.is_some_and(|store| store.hot_journal).then_some(Obstacle::NeedsRecovery);
    let damage = store.and_then(|store| store.damage).into_iter().collect();
    Evidence { file, holders, obstacle: obstacle.or(hot), damage }.verdict()
}

/// Whether rows of `store` are damaged.
pub fn is_broken(store: &Store) -> bool {
    store.damage.is_some_and(Damage::is_structural)
}

/// How the ids of `live` relate to those of `old`.
pub fn lineage(live: &Store, old: &Store) -> Lineage {
    let differ = |(ours, theirs): (&u32, &u32)| {
        ours != theirs && live.messages.contains(ours) && old.messages.contains(theirs)
    };
    Lineage {
        store_sequence: live.ids.len() as i64,
        snapshot_sequence: old.ids.len() as i64,
        id_reused: live.ids.iter().zip(&old.ids).any(differ),
    }
}

/// Gives the rows of `store` the names that their profiles have now.
pub fn follow_renames(disk: &Disk, store: &mut Store) {
    let live = profiles::live(disk);
    for heir in &live {
        for old in profiles::previous_names(disk, heir).iter().filter(|old| !live.contains(old)) {
            if !profiles::rekey(store, old, heir, true) {
                store.rows.retain(|row, _| {
                    profiles::route_key(row).is_none_or(|key| key.profile() != old)
                });
                profiles::rekey(store, old, heir, true);
            }
        }
    }
}

/// A published snapshot.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Snapshot {
    /// Its folder.
    pub dir: String,
    /// The guarded run that took it.
    pub run: Option<RunId>,
    /// What the clock said then.
    pub created: u64,
    /// The digest of its store then.
    pub digest: u64,
    /// If it undoes a restore: the store that was restored, against its own.
    pub restored: Option<Lineage>,
}

impl Snapshot {
    /// The path of its store.
    pub fn store(&self) -> String {
        format!("{}/state.db", self.dir)
    }

    /// The note that the store has been seen rolled back past it.
    pub fn rollback_note(&self) -> String {
        format!("{}/rolled-back", self.dir)
    }

    /// Whether it has messages that can be read.
    pub fn has_rows(&self, disk: &Disk) -> bool {
        disk.store(&self.store()).is_some_and(|it| !is_broken(it) && !it.messages.is_empty())
    }

    /// What a fresh look at it finds.
    pub fn facts(&self, disk: &Disk) -> SnapshotFacts {
        let store = self.store();
        let intact = fingerprint(disk, &store).0 == self.digest;
        SnapshotFacts { run: self.run, intact, verdict: verdict(disk, &store, Holders::None, None) }
    }

    /// Its manifest.
    pub fn manifest(&self) -> Node {
        let mut text =
            format!("{} {} {}", self.run.map_or(0, |run| run.0), self.created, self.digest);
        if let Some(Lineage { store_sequence, snapshot_sequence, id_reused }) = self.restored {
            text += &format!(" {store_sequence} {snapshot_sequence} {}", u8::from(id_reused));
        }
        Node::Text(text)
    }
}

/// The snapshots of a home, newest first by their own clocks.
pub fn snapshots(disk: &Disk, name: &ProfileName) -> Vec<Snapshot> {
    let folder = in_home(name, "backups");
    let read = |(path, node): (&str, &Node)| {
        let dir = path.strip_suffix("/manifest").filter(|dir| dir.contains("/snapshot-"))?;
        let Node::Text(text) = node else { return None };
        let mut numbers = text.split(' ').filter_map(|number| number.parse().ok());
        let run = numbers.next().filter(|run| *run != 0).map(RunId);
        let (created, digest) = (numbers.next()?, numbers.next()?);
        let restored = numbers.next().zip(numbers.next()).map(|(store, snapshot)| Lineage {
            store_sequence: store as i64,
            snapshot_sequence: snapshot as i64,
            id_reused: numbers.next() == Some(1),
        });
        Some(Snapshot { dir: dir.into(), run, created, digest, restored })
    };
    let mut all: Vec<_> = disk.tree(&folder).filter_map(read).collect();
    all.sort_by_key(|snapshot| std::cmp::Reverse(snapshot.created));
    all
}

/// A folder for a home's next snapshot or set-aside store.
pub fn unused_backup(disk: &Disk, name: &ProfileName, kind: &str) -> String {
    let mut names = (0..).map(|number| in_home(name, &format!("backups/{kind}-{number}")));
    names.find(|dir| disk.peek(dir).is_none()).unwrap_or_default()
}
