//! Profile commands beside a live gateway.

use std::fs::File;
use std::sync::{Arc, Mutex};

use rusqlite::Connection;
use statekeep::{ControlServer, ErrorKind, GatewayHost, ProfileName, Root, Route, RoutingIndex};
use statekeep_sample::Layout;

use crate::profile_support::column;
use crate::support::{User, our_pid};

const RENAME: [&str; 4] = ["profile", "rename", "mybot", "helper"];
const MIGRATE: [&str; 4] = ["profile", "migrate-identity", "mybot", "helper"];

/// A multiplexer that keeps its routes in memory, and a descriptor on a profile's store.
#[derive(Clone)]
struct Host {
    routes: Arc<Mutex<RoutingIndex<()>>>,
    stores: Arc<Mutex<[Connection; 2]>>,
    refuses: bool,
}

impl Host {
    fn start(user: &User, refuses: bool) -> (Self, ControlServer) {
        std::fs::remove_file(user.root.join("sessions/sessions.json")).unwrap();
        let mut routes = RoutingIndex::default();
        for key in routes_of(user) {
            routes
                .insert(key.parse().unwrap(), Route { session: (), origin: None, transport: None });
        }
        let mut stores = [user.store(), user.profile("mybot").join("state.db")]
            .map(|it| Connection::open(it).unwrap());
        // A holder that cannot be named cannot be excused as the gateway.
        if our_pid().is_none() {
            stores[1] = Connection::open_in_memory().unwrap();
        }
        let host =
            Self { routes: Arc::new(routes.into()), stores: Arc::new(stores.into()), refuses };
        (host.clone(), ControlServer::start(&Root::open(&user.root).unwrap(), host).unwrap())
    }

    fn flush(&self) {
        let db = &self.stores.lock().unwrap()[0];
        db.execute("DELETE FROM gateway_routing", []).unwrap();
        for (key, _) in self.routes.lock().unwrap().iter() {
            db.execute("INSERT INTO gateway_routing VALUES ('', ?, '{}', 0)", [key.to_string()])
                .unwrap();
        }
    }
}

impl GatewayHost for Host {
    fn migrate(&mut self, old: &ProfileName, new: &ProfileName) -> Result<usize, String> {
        if self.refuses {
            return Err("not now".into());
        }
        let moved = self.routes.lock().unwrap().rekey(old, new).map_err(|error| error.to_string());
        self.flush();
        moved
    }

    fn purge(&mut self, name: &ProfileName) -> Result<usize, String> {
        let dropped = self.routes.lock().unwrap().purge(name);
        self.flush();
        Ok(dropped)
    }

    fn serve(&mut self, live: &[ProfileName]) -> Result<(), String> {
        // Windows moves no folder with an open file; elsewhere Hermes keeps its descriptor.
        if cfg!(windows) && live.iter().all(|name| name.as_str() != "mybot") {
            self.stores.lock().unwrap()[1] = Connection::open_in_memory().unwrap();
        }
        Ok(())
    }
}

fn routes_of(user: &User) -> Vec<String> {
    column(&user.store(), "SELECT session_key FROM gateway_routing ORDER BY 1")
}

fn is_routed(user: &User, name: &str) -> bool {
    routes_of(user).contains(&format!("agent:{name}:telegram:dm:1001"))
}

#[test]
fn a_live_gateway_does_the_rekey_so_its_flush_undoes_nothing() {
    // The second path is too long for a socket in the home.
    for folder in ["user".into(), "u".repeat(100)] {
        let user = User::named(&folder, Layout::External);
        let (host, _server) = Host::start(&user, false);
        let report = user.json(&RENAME, 0);
        assert!(report["delegated"] == true && report["retry"].is_null(), "{report}");
        user.json(&["profile", "delete", "mybot2", "--yes"], 0);
        host.flush();
        assert_eq!(
            ["mybot", "mybot2", "helper"].map(|name| is_routed(&user, name)),
            [false, false, true]
        );
        let missed_by_the_gateway = "SELECT id FROM sessions WHERE transport_profile = 'mybot'";
        assert_eq!(column(&user.store(), missed_by_the_gateway), [""; 0]);

        let second = ControlServer::start(&Root::open(&user.root).unwrap(), host);
        assert_eq!(second.unwrap_err().kind(), ErrorKind::Busy);
    }
}

#[test]
fn a_refusal_is_a_warning_and_the_retry_works_once_the_gateway_stops() {
    let user = User::new(Layout::External);
    let gateway = Host::start(&user, true);
    let ran = user.run(&RENAME);
    assert!(
        ran.code == 0
            && ran.stderr.contains("not now")
            && ran.stderr.contains("migrate-identity mybot helper")
    );
    user.json(&MIGRATE, 1);
    assert!(is_routed(&user, "mybot"));
    drop(gateway);
    user.json(&MIGRATE, 0);
    assert!(is_routed(&user, "helper") && !is_routed(&user, "mybot"));
}

#[test]
fn no_route_is_written_behind_a_gateway_that_has_no_socket() {
    let user = User::new(Layout::Inline);
    let lock = File::create(user.root.join("gateway.lock")).unwrap();
    lock.lock().unwrap();
    let mirror = user.text(".hermes/sessions/sessions.json");
    assert_eq!(user.json(&RENAME, 0)["retry"], "statekeep profile migrate-identity mybot helper");
    user.json(&MIGRATE, 75);
    assert!(is_routed(&user, "mybot") && user.text(".hermes/sessions/sessions.json") == mirror);
    assert_eq!(
        column(&user.store(), "SELECT id FROM sessions WHERE profile_name = 'mybot'"),
        [""; 0]
    );
    // Wine unlocks it, and reports an error all the same.
    let _ = lock.unlock();
    user.json(&MIGRATE, 0);
    assert!(is_routed(&user, "helper"));
}

#[cfg(unix)]
#[test]
fn the_server_answers_bad_requests_and_guards_live_profiles() {
    use std::io::{BufRead, BufReader, Write};

    let user = User::new(Layout::Inline);
    let _gateway = Host::start(&user, false);
    let ask = |request: &str| {
        let mut socket =
            std::os::unix::net::UnixStream::connect(user.root.join("gateway.sock")).unwrap();
        socket.write_all(format!("{request}\n").as_bytes()).unwrap();
        BufReader::new(socket)
            .lines()
            .next()
            .unwrap()
            .unwrap()
            .parse::<serde_json::Value>()
            .unwrap()
    };
    for request in ["nonsense", "[]", r#"{"verb":"nope"}"#, &" ".repeat(65_536)] {
        assert_eq!(ask(request)["ok"], false);
    }
    let answer = ask(r#"{"verb":"purge-profile-identity","id":7,"params":{"name":"mybot"}}"#);
    assert!(answer["ok"] == true && answer["result"]["ok"] == false && answer["id"] == 7);
    assert!(is_routed(&user, "mybot"));
}

#[cfg(target_os = "linux")]
#[test]
fn only_the_profiles_own_gateway_is_signalled() {
    use std::process::{Command, Stdio};

    let user = User::new(Layout::Inline);
    let mut child = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", child.id())).unwrap();
    let started: u64 = stat.split(' ').nth(21).unwrap().parse().unwrap();
    for (name, start_time, home, is_stopped) in [
        ("mybot", started + 1, "mybot", false),
        ("mybot2", started, "my_bot", false),
        ("my_bot", started, "my_bot", true),
    ] {
        let record = serde_json::json!({ "pid": child.id(), "start_time": start_time, "hermes_home": user.profile(home) });
        user.put(&format!(".hermes/profiles/{name}/gateway.pid"), record.to_string());
        user.json(&["profile", "delete", name, "--yes"], 0);
        assert_eq!(child.try_wait().unwrap().is_some(), is_stopped, "{name}");
    }
    child.wait().unwrap();
}
