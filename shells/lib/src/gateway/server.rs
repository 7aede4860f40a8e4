//! The gateway's end of the control socket, for Rust programs that keep routes in memory.

use std::io::{Read, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use serde_json::{Value, json};

use super::transport::{self, Listener};
use crate::error::At;
use crate::{Error, ErrorKind, ProfileName, Result, Root};

const REQUEST_LIMIT: u64 = 64 << 10;
const REQUEST_PATIENCE: Duration = Duration::from_secs(2);
const VERBS: [&str; 4] =
    ["identify", "migrate-profile-identity", "purge-profile-identity", "rescan-profiles"];

/// A program that owns a root's routes, usually in a [`RoutingIndex`](crate::RoutingIndex).
///
/// Each method must have saved its change before it returns. An error's text goes to the caller.
pub trait GatewayHost: Send + 'static {
    /// Gives the routes of `old` to `new`. Returns how many moved.
    fn migrate(&mut self, old: &ProfileName, new: &ProfileName) -> Result<usize, String>;

    /// Drops the routes of `name`. Returns how many there were.
    fn purge(&mut self, name: &ProfileName) -> Result<usize, String>;

    /// Serves exactly the `live` profiles from now on, and closes the store of any other.
    fn serve(&mut self, live: &[ProfileName]) -> Result<(), String>;
}

/// Answers statekeep and Hermes on a root's control socket, until it is dropped.
///
/// It never passes on a request for the routes of a live profile.
#[derive(Debug)]
pub struct ControlServer {
    root: Root,
    stopping: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl ControlServer {
    /// Starts a thread that listens. Start it before loading the routes, so that no rename can
    /// come between the two unseen. Fails as busy if the root has a gateway already.
    pub fn start(root: &Root, mut host: impl GatewayHost) -> Result<Self> {
        if !matches!(super::Client::connect(root.dir()), Ok(None)) {
            let message = "another gateway listens on its control socket";
            return Err(Error::new(ErrorKind::Busy, message).at(root.dir()));
        }
        let listener = Listener::bind(root.dir()).at(root.dir())?;
        let stopping = Arc::new(AtomicBool::new(false));
        let (served, stop) = (root.clone(), Arc::clone(&stopping));
        let thread = thread::Builder::new().name("statekeep-control".into()).spawn(move || {
            while !stop.load(Ordering::Acquire) {
                // One caller's failure is not the server's; the pause is for a failing `accept`.
                if converse(&listener, &served, &mut host).is_err() {
                    thread::sleep(Duration::from_millis(5));
                }
            }
        })?;
        Ok(Self { root: root.clone(), stopping, thread: Some(thread) })
    }
}

impl Drop for ControlServer {
    fn drop(&mut self) {
        self.stopping.store(true, Ordering::Release);
        // A connection wakes the thread. If none can be made, waiting for it would never end.
        let woken = transport::connect(self.root.dir()).is_ok();
        if let Some(thread) = self.thread.take().filter(|_| woken) {
            let _ = thread.join();
        }
    }
}

fn converse(listener: &Listener, root: &Root, host: &mut impl GatewayHost) -> std::io::Result<()> {
    let mut stream = listener.accept()?;
    let (request, mut stream) =
        transport::within(REQUEST_PATIENCE, move || Ok((read_request(&mut stream), stream)))?;
    stream.write_all(format!("{}\n", respond(&request, root, host)).as_bytes())
}

pub(crate) fn read_request(stream: impl Read) -> std::io::Result<Value> {
    transport::read_line(stream, REQUEST_LIMIT)
}

pub(crate) fn respond(
    request: &std::io::Result<Value>,
    root: &Root,
    host: &mut impl GatewayHost,
) -> Value {
    let mut answer = match request {
        Ok(request) => answer(request, root, host),
        Err(error) => json!({ "ok": false, "error": format!("bad request: {error}") }),
    };
    answer["protocol"] = 1.into();
    if let Some(id) = request.as_ref().ok().and_then(|request| request.get("id")) {
        answer["id"] = id.clone();
    }
    answer
}

fn answer(request: &Value, root: &Root, host: &mut impl GatewayHost) -> Value {
    let name = |key: &str| {
        let text = request["params"][key].as_str().unwrap_or_default();
        text.parse::<ProfileName>().map_err(|error| error.to_string())
    };
    let dead = |key: &str| match name(key)? {
        name if root.home(&name).is_ok() => Err(format!("{name} is a live profile")),
        name => Ok(name),
    };
    let result = match request["verb"].as_str().unwrap_or_default() {
        "identify" => Ok(json!({
            "protocol": 1,
            "kind": "hermes-gateway",
            "pid": std::process::id(),
            "hermes_home": root.dir().to_string_lossy(),
            "profile": "default",
        })),
        "migrate-profile-identity" => dead("old")
            .and_then(|old| host.migrate(&old, &name("new")?))
            .map(|moved| json!({ "ok": true, "rekeyed": moved })),
        "purge-profile-identity" => dead("name")
            .and_then(|name| host.purge(&name))
            .map(|dropped| json!({ "ok": true, "dropped": dropped })),
        "rescan-profiles" => root.homes().map_err(|error| error.to_string()).and_then(|homes| {
            let live: Vec<_> = homes.iter().map(|home| home.name().clone()).collect();
            host.serve(&live).map(|()| json!({ "multiplex": true, "served_profiles": live }))
        }),
        verb => {
            let error = format!("unknown verb: {verb:?}");
            return json!({ "ok": false, "error": error, "supported_verbs": VERBS });
        }
    };
    json!({ "ok": true, "result": result.unwrap_or_else(|why| json!({ "ok": false, "error": why })) })
}
