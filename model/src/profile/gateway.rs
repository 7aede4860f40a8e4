//! A multiplexing gateway: it loads the root's routes once, and writes them all back from memory.

use statekeep_core::profile::{ProfileName, Route, RoutingIndex};

use super::layout::{self, ROOT_STORE};
use crate::disk::{Disk, Fault, Io, Pid};

/// A running gateway.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SimGateway {
    /// Its process.
    pub pid: Pid,
    /// Whether it has a control socket.
    pub listens: bool,
    /// Whether it turns down migrations and purges.
    pub refuses: bool,
    routes: RoutingIndex<String>,
    served: Vec<ProfileName>,
}

impl SimGateway {
    /// Loads the routes, and opens the store of every live profile.
    pub fn start(disk: &mut Disk, pid: Pid, listens: bool) -> Self {
        let mut routes = RoutingIndex::default();
        for (row, session) in disk.store(ROOT_STORE).iter().flat_map(|store| &store.rows) {
            if let Some(key) = layout::route_key(row) {
                routes
                    .insert(key, Route { session: session.clone(), origin: None, transport: None });
            }
        }
        let mut gateway = Self { pid, listens, refuses: false, routes, served: Vec::new() };
        disk.open(pid, ROOT_STORE);
        gateway.rescan(disk);
        gateway
    }

    /// Replaces the routes in the root's store with those in memory.
    pub fn flush(&self, disk: &mut Disk) -> Io {
        disk.transact(ROOT_STORE, |store| {
            store.rows.retain(|row, _| layout::route_key(row).is_none());
            let rows =
                self.routes.iter().map(|(key, to)| (format!("route {key}"), to.session.clone()));
            store.rows.extend(rows);
        })
    }

    /// Flushes once more, and exits.
    pub fn stop(self, disk: &mut Disk) -> Io {
        let flushed = self.flush(disk);
        disk.kill(self.pid);
        flushed
    }

    /// Serves exactly the live profiles.
    pub fn rescan(&mut self, disk: &mut Disk) {
        self.served.iter().for_each(|name| disk.close(self.pid, &layout::store(name)));
        self.served = layout::live(disk);
        self.served.iter().for_each(|name| disk.open(self.pid, &layout::store(name)));
    }

    /// Answers a migration to `new`, or with `None` a purge.
    pub fn settle(&mut self, disk: &mut Disk, old: &ProfileName, new: Option<&ProfileName>) -> Io {
        match new {
            _ if self.refuses => return Err(Fault::Io),
            Some(new) => self.routes.rekey(old, new).map_err(|_| Fault::Exists)?,
            None => self.routes.purge(old),
        };
        self.flush(disk)
    }
}
