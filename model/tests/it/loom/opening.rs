//! Quarantine against create: processes that open one store, write to it and close it.

use std::collections::BTreeSet;
use std::sync::Arc;

use loom::sync::{Mutex, MutexGuard};
use loom::thread;
use statekeep_core::health::open::{self, Access, Locks, Open};
use statekeep_core::health::replace::{self, Likeness, Replace, Successor};
use statekeep_core::health::{Evidence, FileState};
use statekeep_core::{Failure, Holders, World, run};

use super::results;

/// A file, which outlives its name for those who have it open.
struct Inode {
    state: FileState,
    holders: usize,
    rows: usize,
}

#[derive(Default)]
struct Folder {
    inodes: Vec<Inode>,
    named: Option<usize>,
    quarantines: usize,
}

impl Folder {
    fn create(&mut self, state: FileState) -> usize {
        self.inodes.push(Inode { state, holders: 0, rows: 0 });
        *self.named.insert(self.inodes.len() - 1)
    }

    fn file(&self) -> Option<&Inode> {
        self.named.map(|inode| &self.inodes[inode])
    }

    fn holders(&self) -> Holders {
        if self.file().is_some_and(|file| file.holders > 0) { Holders::Some } else { Holders::None }
    }
}

struct Shared {
    folder: Mutex<Folder>,
    root_lock: Mutex<()>,
    creation_lock: Mutex<()>,
}

/// The protections that a twin goes without.
#[derive(Clone, Copy)]
struct Protections {
    locks: bool,
    sees_holders: bool,
}

const ALL: Protections = Protections { locks: true, sees_holders: true };

struct Process<'a> {
    shared: &'a Shared,
    has: Protections,
    held: Vec<MutexGuard<'a, ()>>,
    connection: Option<usize>,
}

impl Process<'_> {
    fn holders(&self, folder: &Folder) -> Holders {
        if self.has.sees_holders { folder.holders() } else { Holders::None }
    }
}

impl World<Open> for Process<'_> {
    fn perform(&mut self, effect: open::Effect) -> open::Reply {
        use open::{Effect, Reply};
        let shared = self.shared;
        match effect {
            Effect::EnterHome => {}
            Effect::Probe => {
                let folder = shared.folder.lock().unwrap();
                let file = folder.file().map_or(FileState::Absent, |file| file.state);
                let (holders, damage) = (self.holders(&folder), Default::default());
                let verdict = Evidence { file, holders, obstacle: None, damage }.verdict();
                return Reply::Probed { verdict, has_wal: false };
            }
            Effect::Lock(_) if !self.has.locks => {}
            Effect::Lock(locks) => {
                self.held.clear();
                self.held.extend(
                    (locks == Locks::RootAndCreation).then(|| shared.root_lock.lock().unwrap()),
                );
                self.held.push(shared.creation_lock.lock().unwrap());
            }
            Effect::Quarantine => {
                if run(Replace::new(Successor::Nothing, false), self) != replace::Outcome::Replaced
                {
                    return Reply::Failed(Failure::Busy);
                }
            }
            Effect::Connect | Effect::Create => {
                let mut folder = shared.folder.lock().unwrap();
                let inode = match (folder.named, effect) {
                    (Some(inode), _) => inode,
                    (None, Effect::Create) => folder.create(FileState::ZeroLength),
                    (None, _) => return Reply::Failed(Failure::Error),
                };
                folder.inodes[inode].holders += 1;
                self.connection = Some(inode);
            }
            Effect::SetUp => {
                shared.folder.lock().unwrap().inodes[self.connection.unwrap()].state =
                    FileState::Present;
            }
            Effect::Recover | Effect::Heal => unreachable!("no store here is damaged"),
        }
        Reply::Done
    }
}

impl World<Replace> for Process<'_> {
    fn perform(&mut self, effect: replace::Effect) -> replace::Reply {
        use replace::{Effect, Reply};
        let folder = || self.shared.folder.lock().unwrap();
        match effect {
            Effect::Seize => Reply::Unopenable(self.holders(&folder())),
            Effect::Compare => Reply::Compared(match folder().file().map(|file| file.state) {
                Some(FileState::ZeroLength) => Likeness::Same,
                _ => Likeness::Changed,
            }),
            Effect::RemoveStore => {
                let mut folder = folder();
                folder.named = None;
                folder.quarantines += 1;
                Reply::Done
            }
            _ => Reply::Done,
        }
    }
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Ending {
    quarantines: usize,
    acknowledged: usize,
    stored: usize,
}

fn endings(openers: usize, start: FileState, has: Protections) -> BTreeSet<Ending> {
    results((openers > 2 || !has.locks).then_some(3), move || {
        let mut folder = Folder::default();
        if start != FileState::Absent {
            folder.create(start);
        }
        let (folder, root_lock, creation_lock) =
            (Mutex::new(folder), Mutex::new(()), Mutex::new(()));
        let shared = Arc::new(Shared { folder, root_lock, creation_lock });
        let opener = move |shared: &Shared| {
            let mut process = Process { shared, has, held: Vec::new(), connection: None };
            let is_open =
                run(Open::new(Access::WriteAndHeal), &mut process) == open::Outcome::Opened;
            process.held.clear();
            if let Some(inode) = process.connection {
                let file = &mut shared.folder.lock().unwrap().inodes[inode];
                file.rows += usize::from(is_open);
                file.holders -= 1;
            }
            usize::from(is_open)
        };
        let others = (1..openers).map(|_| Arc::clone(&shared));
        let others: Vec<_> = others.map(|shared| thread::spawn(move || opener(&shared))).collect();
        let acknowledged =
            opener(&shared) + others.into_iter().map(|other| other.join().unwrap()).sum::<usize>();
        let folder = shared.folder.lock().unwrap();
        Ending {
            quarantines: folder.quarantines,
            acknowledged,
            stored: folder.file().map_or(0, |file| file.rows),
        }
    })
}

#[test]
fn only_a_cut_store_is_quarantined_only_once_and_every_opener_stores_its_write() {
    for openers in [2, 3] {
        for start in [FileState::Absent, FileState::ZeroLength, FileState::Present] {
            let quarantines = usize::from(start == FileState::ZeroLength);
            let expected = Ending { quarantines, acknowledged: openers, stored: openers };
            assert_eq!(endings(openers, start, ALL), [expected].into(), "{start:?}");
        }
    }
}

#[test]
fn twin_without_the_lock_a_new_store_is_quarantined_and_its_write_lost() {
    let endings = endings(2, FileState::ZeroLength, Protections { locks: false, ..ALL });
    assert!(endings.iter().any(|end| end.quarantines == 2 && end.stored < end.acknowledged));
}

#[test]
fn twin_without_the_lock_or_a_look_for_holders_even_an_absent_store_is_quarantined() {
    let endings = endings(2, FileState::Absent, Protections { locks: false, sees_holders: false });
    assert!(endings.iter().any(|end| end.quarantines == 1 && end.stored < end.acknowledged));
}
