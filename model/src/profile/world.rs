//! Each effect of the profile machines, on the simulated disk.

use statekeep_core::profile::{
    CreateEffect, Folder, Gateway, IdentityEffect, Intent, ProfileName, Reply, RetireEffect,
    SettleEffect, Sighting, Survey,
};
use statekeep_core::{Holders, World};

use super::layout::{self, ACTIVE, ROOT_LOCK, ROOT_STORE};
use super::{AnyEffect, AnyMachine, SimGateway};
use crate::disk::{Disk, Fault, Io, Node, Pid};

/// What a process keeps from one effect to the next.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Memory {
    pub(super) pid: Pid,
    intent: Intent,
    /// The stores that may refer to the name, the root's first.
    stores: Vec<String>,
}

impl Memory {
    /// That of a process that is about to carry out `intent`.
    pub fn new(pid: Pid, intent: &Intent) -> Self {
        Self { pid, intent: intent.clone(), stores: Vec::new() }
    }
}

/// One process's view of a scene, for the length of one effect.
#[derive(Debug)]
pub struct ProfileWorld<'a> {
    /// The shared disk.
    pub disk: &'a mut Disk,
    /// The root's gateway, if one runs.
    pub gateway: &'a mut Option<SimGateway>,
    /// The process.
    pub memory: &'a mut Memory,
}

impl World<AnyMachine> for ProfileWorld<'_> {
    fn perform(&mut self, effect: AnyEffect) -> Reply {
        let reply = match effect {
            AnyEffect::Create(effect) => self.create(effect),
            AnyEffect::Retire(effect) => self.retire(effect),
            AnyEffect::Identity(IdentityEffect::Lock) => self.lock().map(done),
            AnyEffect::Identity(IdentityEffect::Survey) => self.survey(),
            AnyEffect::Identity(IdentityEffect::Record) => self.record(Intent::clone).map(done),
            AnyEffect::Identity(IdentityEffect::Settle(effect)) => self.settle(effect),
            AnyEffect::Identity(IdentityEffect::Clear) => self.clear().map(done),
        };
        reply.unwrap_or_else(|fault| Reply::Failed(fault.failure()))
    }
}

fn done((): ()) -> Reply {
    Reply::Done
}

impl ProfileWorld<'_> {
    fn create(&mut self, effect: CreateEffect) -> Io<Reply> {
        let name = self.subject();
        let staging = format!("profiles/.{name}.staging");
        match effect {
            CreateEffect::Lock => self.lock(),
            CreateEffect::Survey => return self.survey(),
            CreateEffect::Record => self.record(Intent::clone),
            CreateEffect::Stage => {
                self.disk.remove(&staging)?;
                self.disk.create_dir("profiles")?;
                self.disk.create_dir(&staging)?;
                self.disk.write(&format!("{staging}/config.yaml"), Node::Text(String::new()))
            }
            CreateEffect::Sweep => self.sweep(&name),
            CreateEffect::Install => self.disk.rename(&staging, &layout::home(&name)),
            CreateEffect::LiftTombstone => self.disk.remove(&layout::tombstone(&name)),
            CreateEffect::MakeAlias => {
                self.disk.create_dir("bin")?;
                self.disk.write(&layout::alias(&name), Node::Text(name.to_string()))
            }
            CreateEffect::Announce => self.announce(),
            CreateEffect::Clear => self.clear(),
        }
        .map(done)
    }

    fn retire(&mut self, effect: RetireEffect) -> Io<Reply> {
        use RetireEffect as E;
        let (name, new) = (self.subject(), self.memory.intent.target().cloned());
        let to = self.destination();
        match effect {
            E::Lock => self.lock(),
            E::Survey | E::Resurvey => return self.survey(),
            E::Record => self.record(Intent::clone),
            // Only the multiplexer is simulated, but this step can fail like any other.
            E::StopGateway => self.disk.read(&layout::service(&name)).map(drop),
            E::Tombstone => {
                self.disk.create_dir(layout::TOMBSTONES)?;
                self.disk.write(&layout::tombstone(&name), Node::Text("deleted".into()))
            }
            E::Release | E::Announce => self.announce(),
            E::FindHolders => {
                self.disk.read(&layout::store(&name))?;
                return Ok(Reply::Held(self.disk.holders(&layout::store(&name))));
            }
            E::SweepTarget => new.map_or(Ok(()), |new| self.sweep(&new)),
            E::Move => self.disk.rename(&layout::home(&name), &to),
            E::RecordMoved => self.record(Intent::after_move),
            E::LiftTargetTombstone => {
                new.map_or(Ok(()), |new| self.disk.remove(&layout::tombstone(&new)))
            }
            E::NotePreviousName => {
                let mut names =
                    new.map_or(Vec::new(), |new| layout::previous_names(self.disk, &new));
                if !names.contains(&name) {
                    names.push(name);
                }
                let text = names.iter().map(|name| format!("{name}\n")).collect();
                self.disk.write(&format!("{to}/profile.yaml"), Node::Text(text))
            }
            E::RemoveService => self.disk.remove(&layout::service(&name)),
            E::Repoint => self.repoint(&name, new.as_ref()),
            E::Settle(effect) => return self.settle(effect),
            E::Erase => self.disk.remove(&to),
            E::LookBack => {
                self.disk.read(&layout::home(&name))?;
                return Ok(Reply::Seen(layout::sight(self.disk, &name)));
            }
            E::SweepSubject => self.sweep(&name),
            E::LiftTombstone => self.disk.remove(&layout::tombstone(&name)),
            E::Remember => self.record(Intent::remainder),
            E::Clear => self.clear(),
        }
        .map(done)
    }

    fn settle(&mut self, effect: SettleEffect) -> Io<Reply> {
        let (old, new) = (self.subject(), self.memory.intent.target().cloned());
        let store = |home: usize| self.memory.stores.get(home).cloned().ok_or(Fault::Missing);
        match effect {
            SettleEffect::FindGateway(home) => Ok(Reply::Found(match self.gateway {
                Some(gateway) if home == 0 && gateway.listens => Gateway::Listening,
                Some(_) if home == 0 => Gateway::Deaf,
                _ => Gateway::Stopped,
            })),
            SettleEffect::AskGateway(_) => {
                let gateway = self.gateway.as_mut().filter(|gateway| gateway.listens);
                gateway.ok_or(Fault::Missing)?.settle(self.disk, &old, new.as_ref()).map(done)
            }
            SettleEffect::RewriteAll(home) | SettleEffect::RewriteUnowned(home) => {
                let (path, routes) = (store(home)?, effect == SettleEffect::RewriteAll(home));
                if !self.disk.store(&path).is_some_and(|store| layout::mentions(store, &old)) {
                    return self.disk.read(&path).map(|_| Reply::Done);
                }
                let is_whole = self.disk.transact(&path, |store| match &new {
                    _ if store.damage.is_some() => false,
                    Some(new) => layout::rekey(store, &old, new, routes),
                    None => {
                        store.rows.retain(|row, _| !(routes && is_route_of(row, &old)));
                        true
                    }
                })?;
                if is_whole { Ok(Reply::Done) } else { Err(Fault::Exists) }
            }
            SettleEffect::CheckRoutes(home) => {
                Ok(Reply::RoutesLeft(match self.disk.read(&store(home)?)? {
                    Some(Node::Store(store)) => store.rows.keys().any(|row| is_route_of(row, &old)),
                    _ => false,
                }))
            }
        }
    }

    fn survey(&mut self) -> Io<Reply> {
        self.disk.read("profiles")?;
        let (name, aside) = (self.subject(), self.disk.peek(&self.destination()).is_some());
        let (disk, intent) = (&*self.disk, &self.memory.intent);
        let mut others = layout::live(disk);
        others.retain(|other| *other != name && Some(other) != intent.target());
        let stores = others.iter().chain(intent.target()).map(layout::store);
        self.memory.stores = [ROOT_STORE.to_owned()].into_iter().chain(stores).collect();
        let askable = self.gateway.as_ref().filter(|it| it.listens).map(|it| it.pid);
        let held = layout::store(&name);
        let collides = |new| {
            disk.store(ROOT_STORE)
                .is_some_and(|root| !layout::rekey(&mut root.clone(), &name, new, true))
        };
        Ok(Reply::Surveyed(Survey {
            subject: layout::sight(disk, &name),
            target: match intent.target() {
                Some(new) => layout::sight(disk, new),
                None if aside => Sighting { folder: Folder::Stray, tombstone: false },
                None => Sighting::default(),
            },
            standing: intent.standing(&layout::unfinished(disk)),
            strangers: match disk.holders(&held) {
                Holders::Some if disk.holding(&held).all(|pid| Some(pid) == askable) => {
                    Holders::None
                }
                holders => holders,
            },
            collisions: intent.target().is_some_and(collides),
            homes: self.memory.stores.len(),
        }))
    }

    fn repoint(&mut self, name: &ProfileName, new: Option<&ProfileName>) -> Io {
        if let Some(new) = new.filter(|_| self.disk.peek(&layout::alias(name)).is_some()) {
            self.disk.rename(&layout::alias(name), &layout::alias(new))?;
        }
        let pointers = self.disk.tree("bin").chain(self.disk.tree(ACTIVE));
        let ours =
            pointers.filter(|(_, node)| matches!(node, Node::Text(to) if to == name.as_str()));
        for path in ours.map(|(path, _)| path.to_owned()).collect::<Vec<_>>() {
            match new {
                Some(new) => self.disk.write(&path, Node::Text(new.to_string()))?,
                None => self.disk.remove(&path)?,
            }
        }
        Ok(())
    }

    fn sweep(&mut self, name: &ProfileName) -> Io {
        match layout::sight(self.disk, name).folder {
            Folder::Absent | Folder::Shell => self.disk.remove(&layout::home(name)),
            Folder::Stray | Folder::Profile => Err(Fault::Exists),
        }
    }

    fn lock(&mut self) -> Io {
        if self.disk.try_lock(self.memory.pid, ROOT_LOCK) { Ok(()) } else { Err(Fault::Sharing) }
    }

    fn record(&mut self, form: fn(&Intent) -> Intent) -> Io {
        let text = serde_json::to_string(&form(&self.memory.intent)).map_err(|_| Fault::Io)?;
        self.disk.create_dir(".statekeep")?;
        self.disk.create_dir(layout::JOURNAL)?;
        self.disk.write(&layout::journal_entry(&self.subject()), Node::Text(text))
    }

    fn clear(&mut self) -> Io {
        self.disk.remove(&layout::journal_entry(&self.subject()))
    }

    fn announce(&mut self) -> Io {
        self.gateway.iter_mut().filter(|it| it.listens).for_each(|it| it.rescan(self.disk));
        Ok(())
    }

    fn subject(&self) -> ProfileName {
        self.memory.intent.subject().clone()
    }

    fn destination(&self) -> String {
        let aside = || format!("profiles/.{}.deleting", self.subject());
        self.memory.intent.target().map_or_else(aside, layout::home)
    }
}

fn is_route_of(row: &str, name: &ProfileName) -> bool {
    layout::route_key(row).is_some_and(|key| key.profile() == name)
}
