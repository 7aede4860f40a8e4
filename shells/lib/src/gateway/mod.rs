//! Live gateways: finding them, stopping them, and calling their control socket.

mod client;
mod process;
pub(crate) mod transport;

use std::fs::File;
use std::path::Path;
use std::time::{Duration, Instant};

use serde::Deserialize;
use statekeep_sqlite::sys::fs;
use statekeep_sqlite::{Error, ErrorKind, Result};

pub(crate) use client::Client;

const RECORD_LIMIT: u64 = 1 << 20;
const STOP_PATIENCE: Duration = Duration::from_secs(10);

/// A gateway that runs from one home.
#[derive(Debug)]
pub(crate) struct Running {
    /// Known only if its start time matches the record, so never that of a reused id.
    process: Option<process::Process>,
    /// Its control socket, if it answers there.
    pub(crate) client: Option<Client>,
}

/// What `gateway.pid`, `gateway.lock` and `gateway_state.json` have in common.
#[derive(Deserialize)]
struct Record {
    pid: u32,
    start_time: f64,
    hermes_home: Option<String>,
    gateway_state: Option<String>,
}

/// The gateway of `home`, if it has one. Its files alone prove nothing: they outlive a crash, and
/// a copy of a home has those of the original's gateway.
pub(crate) fn find(home: &Path) -> Option<Running> {
    let client = Client::connect(home);
    let locked = is_locked(&home.join("gateway.lock"));
    let belongs_here = |record: &Record| match &record.hermes_home {
        _ if locked == Some(true) => true,
        Some(named) => fs::resolve(Path::new(named)).ok() == fs::resolve(home).ok(),
        None => locked.is_none(),
    };
    let process = ["gateway.pid", "gateway.lock", "gateway_state.json"]
        .into_iter()
        .filter_map(|file| fs::read_text(&home.join(file), RECORD_LIMIT).ok()?)
        .filter_map(|text| serde_json::from_str::<Record>(&text).ok())
        .filter(|record| {
            !matches!(record.gateway_state.as_deref(), Some("stopped" | "startup_failed"))
        })
        .filter(belongs_here)
        .find_map(|record| process::Process::find(record.pid, record.start_time as u64));
    let is_live = process.is_some() || locked == Some(true) || !matches!(client, Ok(None));
    is_live.then(|| Running { process, client: client.ok().flatten() })
}

/// Whether someone has the lock; `None` if there is no such file.
fn is_locked(path: &Path) -> Option<bool> {
    let file = File::open(Some(path).filter(|path| path.is_file())?).ok()?;
    let locked = matches!(file.try_lock_shared(), Err(std::fs::TryLockError::WouldBlock));
    let _ = file.unlock();
    Some(locked)
}

impl Running {
    /// The process that [`Self::stop`] would end.
    pub(crate) fn pid(&self) -> Option<u32> {
        self.process.as_ref().map(|process| process.pid)
    }

    /// Asks it to exit, then after ten seconds makes it. Returns its id.
    pub(crate) fn stop(&self) -> Result<u32> {
        let Some(process) = &self.process else {
            let message = "the profile's gateway is running, and its process cannot be identified";
            return Err(Error::new(ErrorKind::Busy, message));
        };
        for force in [false, true] {
            process.signal(force)?;
            let sent = Instant::now();
            while sent.elapsed() < STOP_PATIENCE {
                if !process.is_running() {
                    return Ok(process.pid);
                }
                std::thread::sleep(Duration::from_millis(20));
            }
        }
        Err(Error::new(ErrorKind::Busy, format!("the gateway, pid {}, does not stop", process.pid)))
    }
}
