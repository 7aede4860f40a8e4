//! The routes that a gateway keeps in memory.

use alloc::{collections::BTreeMap, vec::Vec};

use super::{ProfileName, RoutingKey};

/// Where one chat goes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Route<Session> {
    /// The host's own record of the session.
    pub session: Session,
    /// The profile that the chat was addressed to.
    pub origin: Option<ProfileName>,
    /// The profile whose bot received the chat and sends the replies. It need not be the key's.
    pub transport: Option<ProfileName>,
}

/// A rekey that was refused, because both profiles have a route for one chat.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the route {0} already exists")]
pub struct RouteCollision(pub RoutingKey);

/// Routing key to route, with the two operations that a rename and a delete need.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RoutingIndex<Session> {
    routes: BTreeMap<RoutingKey, Route<Session>>,
}

impl<Session> Default for RoutingIndex<Session> {
    fn default() -> Self {
        Self { routes: BTreeMap::new() }
    }
}

impl<Session> RoutingIndex<Session> {
    /// Adds a route, and returns the one that it replaces.
    pub fn insert(&mut self, key: RoutingKey, route: Route<Session>) -> Option<Route<Session>> {
        self.routes.insert(key, route)
    }

    /// The route of one chat.
    pub fn get(&self, key: &RoutingKey) -> Option<&Route<Session>> {
        self.routes.get(key)
    }

    /// Every route, in key order.
    pub fn iter(&self) -> impl Iterator<Item = (&RoutingKey, &Route<Session>)> {
        self.routes.iter()
    }

    /// Gives all that names `old` to `new`, or changes nothing. Returns how many keys moved.
    pub fn rekey(&mut self, old: &ProfileName, new: &ProfileName) -> Result<usize, RouteCollision> {
        if old == new {
            return Ok(0);
        }
        let moves: Vec<_> = (self.routes.keys())
            .filter(|key| key.profile() == old)
            .map(|key| (key.clone(), key.moved_to(new.clone())))
            .collect();
        if let Some((_, taken)) = moves.iter().find(|(_, to)| self.routes.contains_key(to)) {
            return Err(RouteCollision(taken.clone()));
        }
        for (from, to) in &moves {
            if let Some(route) = self.routes.remove(from) {
                self.routes.insert(to.clone(), route);
            }
        }
        for Route { origin, transport, .. } in self.routes.values_mut() {
            for name in origin.iter_mut().chain(transport).filter(|name| *name == old) {
                name.clone_from(new);
            }
        }
        Ok(moves.len())
    }

    /// Drops the routes of `name`. Returns how many there were.
    pub fn purge(&mut self, name: &ProfileName) -> usize {
        let before = self.routes.len();
        self.routes.retain(|key, _| key.profile() != name);
        before - self.routes.len()
    }
}

/// Which row stays when the old name's and the new name's have the same key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Prefer {
    /// The one that comes from the old name.
    Renamed,
    /// The one that is already under the new name.
    Existing,
}

impl Prefer {
    /// The one that goes.
    pub fn loser<T>(self, renamed: T, existing: T) -> T {
        match self {
            Self::Renamed => existing,
            Self::Existing => renamed,
        }
    }
}
