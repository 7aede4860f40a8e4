//! The gateway's end of the control socket, for Rust programs that keep routes in memory.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use statekeep_hermes::control::{self, Gateway, GatewayHost};
use statekeep_sqlite::error::At;
use statekeep_sqlite::{Error, ErrorKind, Result};

use crate::gateway::Client;
use crate::gateway::transport::{self, Listener};
use crate::root::Root;

const REQUEST_LIMIT: u64 = 64 << 10;
const REQUEST_PATIENCE: Duration = Duration::from_secs(2);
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
        if !matches!(Client::connect(root.dir()), Ok(None)) {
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
    let read = move || Ok((transport::read_line(&mut stream, REQUEST_LIMIT), stream));
    let (request, mut stream) = transport::within(REQUEST_PATIENCE, read)?;
    let live = root.homes().map(|homes| homes.iter().map(|home| home.name().clone()).collect());
    let gateway = Gateway {
        pid: std::process::id(),
        root: root.dir().to_string_lossy().into(),
        live: live.map_err(|error| error.to_string()),
    };
    let answer = control::respond(&request.map_err(|error| error.to_string()), &gateway, host);
    stream.write_all(format!("{answer}\n").as_bytes())
}
