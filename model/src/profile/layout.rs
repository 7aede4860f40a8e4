//! Where things are on the simulated disk, and how to read and set a scene.
//!
//! A store's rows are `route <routing key>` to a session, and `session <id>` to its profile.

use statekeep_core::profile::{Folder, Intent, ProfileName, RoutingKey, Sighting};

use crate::disk::{Disk, Node, Store};

/// The name of the lock that every change to a root takes.
pub const ROOT_LOCK: &str = ".statekeep/lock";
/// The folder of journal entries.
pub const JOURNAL: &str = ".statekeep/journal";
/// The folder of tombstones.
pub const TOMBSTONES: &str = "profiles/.deleted";
/// The file that names the active profile.
pub const ACTIVE: &str = "active_profile";
/// The default profile's store, which has the routes.
pub const ROOT_STORE: &str = "state.db";

/// A named profile's folder.
pub fn home(name: &ProfileName) -> String {
    format!("profiles/{name}")
}

/// A named profile's store.
pub fn store(name: &ProfileName) -> String {
    format!("profiles/{name}/state.db")
}

/// A name's tombstone.
pub fn tombstone(name: &ProfileName) -> String {
    format!("{TOMBSTONES}/{name}")
}

/// The alias named after a profile.
pub fn alias(name: &ProfileName) -> String {
    format!("bin/{name}")
}

/// A profile's service.
pub fn service(name: &ProfileName) -> String {
    format!("units/{name}")
}

/// The journal entry about a name.
pub fn journal_entry(name: &ProfileName) -> String {
    format!("{JOURNAL}/profile-{name}")
}

/// The routing key in a row's key, if the row is a route.
pub fn route_key(row: &str) -> Option<RoutingKey> {
    row.strip_prefix("route ")?.parse().ok()
}

/// What the disk shows of a name. Only `cache` holds no data.
pub fn sight(disk: &Disk, name: &ProfileName) -> Sighting {
    let dir = home(name);
    let has = |file: &str| disk.peek(&format!("{dir}/{file}")).is_some();
    let is_data = |(path, node): (&str, &Node)| *node != Node::Dir && !path.contains("/cache/");
    let folder = match disk.peek(&dir) {
        None => Folder::Absent,
        _ if ["config.yaml", "profile.yaml", "state.db"].into_iter().any(has) => Folder::Profile,
        _ if disk.tree(&dir).any(is_data) => Folder::Stray,
        _ => Folder::Shell,
    };
    Sighting { folder, tombstone: disk.peek(&tombstone(name)).is_some() }
}

/// The live named profiles.
pub fn live(disk: &Disk) -> Vec<ProfileName> {
    let name = |(path, _): (&str, _)| ProfileName::exact(path.strip_prefix("profiles/")?).ok();
    disk.tree("profiles").filter_map(name).filter(|name| sight(disk, name).is_live()).collect()
}

/// The names that a profile has had, oldest first.
pub fn previous_names(disk: &Disk, name: &ProfileName) -> Vec<ProfileName> {
    match disk.peek(&format!("{}/profile.yaml", home(name))) {
        Some(Node::Text(text)) => text.lines().filter_map(|line| line.parse().ok()).collect(),
        _ => Vec::new(),
    }
}

/// The profile operations in the journal.
pub fn unfinished(disk: &Disk) -> Vec<Intent> {
    let intent = |(path, node): (&str, &Node)| match node {
        Node::Text(text) if path.contains("/profile-") => serde_json::from_str(text).ok(),
        _ => None,
    };
    disk.tree(JOURNAL).filter_map(intent).collect()
}

/// Whether any row of `store` carries `name`.
pub fn mentions(store: &Store, name: &ProfileName) -> bool {
    let is_route = |row: &str| route_key(row).is_some_and(|key| key.profile() == name);
    store.rows.iter().any(|(row, value)| is_route(row) || value == name.as_str())
}

/// Gives the rows of `old` to `new`: the routes too, if `routes`. Returns `false`, and changes
/// nothing, if two routes would collide.
pub fn rekey(store: &mut Store, old: &ProfileName, new: &ProfileName, routes: bool) -> bool {
    let follow = |(row, value): (&String, &String)| match route_key(row) {
        Some(key) if routes && key.profile() == old => {
            (format!("route {}", key.moved_to(new.clone())), value.clone())
        }
        None if value == old.as_str() => (row.clone(), new.to_string()),
        _ => (row.clone(), value.clone()),
    };
    let rows: std::collections::BTreeMap<_, _> = store.rows.iter().map(follow).collect();
    let is_whole = rows.len() == store.rows.len();
    if is_whole {
        store.rows = rows;
    }
    is_whole
}

/// Adds a live profile, with an alias, a service, `message` in its own store, and a session and
/// a route in the root's. Makes the root's store and our own folders if they are missing.
pub fn plant_profile(disk: &mut Disk, name: &ProfileName, message: u32) {
    for dir in [JOURNAL, TOMBSTONES] {
        disk.plant(dir, Node::Dir);
    }
    let session = (format!("session {message}"), name.to_string());
    let own = Store {
        messages: [message].into(),
        ids: vec![message],
        rows: [session.clone()].into(),
        ..Store::default()
    };
    disk.plant(&store(name), Node::Store(own));
    disk.plant(&format!("{}/config.yaml", home(name)), Node::Text("model".into()));
    disk.plant(&alias(name), Node::Text(name.to_string()));
    disk.plant(&service(name), Node::Text(name.to_string()));
    let mut root = disk.store(ROOT_STORE).cloned().unwrap_or_default();
    let route = format!("route {}chat:{message}", RoutingKey::prefix(name));
    root.rows.extend([session, (route, message.to_string())]);
    disk.plant(ROOT_STORE, Node::Store(root));
}
