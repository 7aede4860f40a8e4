//! Everyone in a scene who is not one of our commands.

use statekeep_core::health::Damage;
use statekeep_core::profile::ProfileName;

use super::event::{Accident, Event};
use super::explore::{Coverage, Reached};
use super::reference;
use super::scene::{Scene, Twin, name};
use crate::disk::{Node, Pid, Store};
use crate::profile::layout::{self as profiles, ROOT_STORE};
use crate::profile::{LateWriter, SimGateway};
use crate::stores::layout::{self, NOTES, is_broken};

const CHAT: Pid = 8;
const GATEWAY: Pid = 9;

impl Scene {
    pub(super) fn happen(&mut self, event: Event, coverage: &mut Coverage) {
        match event {
            Event::Append(profile) => self.append(&name(profile)),
            Event::Edit(profile) => self.edit(&name(profile)),
            Event::Accident(accident, profile) if self.is_open_to_others(&name(profile)) => {
                coverage.note(Reached::Accident(accident));
                self.suffer(accident, &name(profile));
            }
            Event::ChatOpens(profile)
                if self.chat.is_none() && self.is_open_to_others(&name(profile)) =>
            {
                let store = layout::store(&name(profile));
                if self.disk.peek(&store).is_none() {
                    self.disk.plant(&store, Node::Text(String::new()));
                }
                self.disk.open(CHAT, &store);
                self.chat = Some(store);
            }
            Event::ChatLocks => {
                if let Some(store) = self.chat.clone().filter(|store| self.is_writable(store)) {
                    coverage.note(Reached::Lock);
                    self.disk.try_lock(CHAT, &layout::exclusive_lock(&store));
                }
            }
            Event::ChatExits => {
                self.disk.kill(CHAT);
                let is_new = |store: &String| {
                    matches!(self.disk.peek(store), Some(Node::Text(_)))
                        && self.disk.peek(&layout::wal(store)).is_none()
                };
                if let Some(store) = self.chat.take().filter(is_new) {
                    self.disk.plant(&store, Node::Store(Store::default()));
                }
            }
            Event::GatewayStarts(listens)
                if self.gateway.is_none()
                    && layout::homes(&self.disk)
                        .iter()
                        .all(|home| self.is_open_to_others(home))
                    && self.is_writable(ROOT_STORE) =>
            {
                self.gateway = Some(SimGateway::start(&mut self.disk, GATEWAY, listens));
            }
            Event::GatewayFlushes | Event::GatewayStops => {
                if let Some(gateway) =
                    self.gateway.as_ref().filter(|_| self.is_writable(ROOT_STORE))
                {
                    let _ = gateway.flush(&mut self.disk);
                }
                if event == Event::GatewayStops {
                    self.gateway = None;
                    self.disk.kill(GATEWAY);
                }
            }
            Event::LateWrite(profile) if !name(profile).is_default() => {
                let new = if self.twin == Some(Twin::UnguardedWrites) {
                    LateWriter::making_every_parent
                } else {
                    LateWriter::new
                };
                let mut writer = self.late_writer.take().unwrap_or_else(|| new(&name(profile)));
                self.late_writer = writer.advance(&mut self.disk).is_none().then_some(writer);
            }
            Event::UnguardedWrite(profile) if !name(profile).is_default() => {
                self.disk.plant(
                    &layout::in_home(&name(profile), "cache/models"),
                    Node::Text("late".into()),
                );
                self.reference.dead.remove(&name(profile));
            }
            Event::Blind(blind) => self.disk.blind = blind,
            Event::Clock(time) => {
                coverage.note(Reached::ClockJump);
                self.clock = time.into();
            }
            _ => {}
        }
    }

    /// Hermes opens only live profiles, and waits while a store is being created or replaced.
    fn is_open_to_others(&self, profile: &ProfileName) -> bool {
        (profile.is_default() || profiles::sight(&self.disk, profile).is_live())
            && self.disk.lock_owner(&layout::creation_lock(&layout::store(profile))).is_none()
    }

    fn is_writable(&self, store: &str) -> bool {
        let is_free = |lock: String| self.disk.lock_owner(&lock).is_none();
        self.disk.store(store).is_some_and(|store| !is_broken(store) && !store.hot_journal)
            && is_free(layout::write_lock(store))
            && is_free(layout::exclusive_lock(store))
    }

    pub(super) fn append(&mut self, profile: &ProfileName) {
        let (store, message) = (layout::store(profile), self.counter + 1);
        let add = |store: &mut Store| {
            store.put(store.ids.len() as i64 + 1, message);
            store.epoch += 1;
        };
        if self.is_open_to_others(profile)
            && self.is_writable(&store)
            && self.disk.transact(&store, add).is_ok()
        {
            self.counter = message;
            self.reference.oracle.wrote(&message);
        }
    }

    /// A plain file has no lock, so a write in the instant between a restore's last look at it and
    /// its rename would be lost. That is assumed not to happen.
    pub(super) fn edit(&mut self, profile: &ProfileName) {
        if !self.is_open_to_others(profile) || self.is_replacing_a_file() {
            return;
        }
        let path = layout::in_home(profile, NOTES);
        if let Some(Node::Text(old)) = self.disk.peek(&path) {
            old.parse().iter().for_each(|old| self.reference.oracle.erased(old));
        }
        self.counter += 1;
        self.disk.plant(&path, Node::Text(self.counter.to_string()));
        self.reference.oracle.wrote(&self.counter);
    }

    fn suffer(&mut self, accident: Accident, profile: &ProfileName) {
        let path = layout::store(profile);
        let is_locked = self.disk.lock_owner(&layout::exclusive_lock(&path)).is_some();
        let Some(mut store) = self.disk.store(&path).cloned().filter(|_| !is_locked) else {
            return;
        };
        let snapshots = layout::snapshots(&self.disk, profile);
        let copy = |at: Option<&layout::Snapshot>| {
            at.and_then(|snapshot| {
                Some((snapshot.store(), self.disk.store(&snapshot.store())?.clone()))
            })
        };
        let (target, node) = match accident {
            Accident::Damage(damage) => {
                if damage == Damage::Tables {
                    store.holes.extend(store.messages.pop_first());
                }
                store.damage = store.damage.max(Some(damage));
                (path, Some(Node::Store(store)))
            }
            Accident::Torn => {
                store.holes.extend(store.messages.pop_last());
                store.damage = store.damage.max(Some(Damage::Tables));
                (path, Some(Node::Store(store)))
            }
            Accident::Zeroed => (
                path,
                Some(Node::Store(Store { damage: Some(Damage::Header), ..Store::default() })),
            ),
            Accident::Emptied => {
                self.disk.plant(&layout::wal(&path), Node::Text("frames".into()));
                (path, Some(Node::Text(String::new())))
            }
            Accident::Removed => (path, None),
            Accident::HotJournal => (path, Some(Node::Store(Store { hot_journal: true, ..store }))),
            Accident::Pruned | Accident::MassDelete if is_broken(&store) => return,
            Accident::Pruned | Accident::MassDelete => {
                let first =
                    store.messages.iter().nth(1).filter(|_| accident == Accident::MassDelete);
                let first = first.or(store.messages.last()).copied().unwrap_or(0);
                store.messages.retain(|message| *message < first);
                (path, Some(Node::Store(store)))
            }
            Accident::RolledBack => {
                let Some((_, old)) = copy(snapshots.last()) else { return };
                self.reference.renamed.clear();
                (path, Some(Node::Store(old)))
            }
            Accident::SnapshotRots => {
                let Some((path, old)) = copy(snapshots.first()) else { return };
                (path, Some(Node::Store(Store { damage: Some(Damage::Tables), ..old })))
            }
        };
        let before = reference::holdings(&self.disk);
        match node {
            Some(node) => self.disk.plant(&target, node),
            // It is the accident that pulls the file from under its holders here, and not we.
            None => {
                let _ = self.disk.remove(&target);
                self.disk.pulled_from_under_a_holder = false;
            }
        }
        self.reference.forgive(&before, &self.disk);
    }
}
