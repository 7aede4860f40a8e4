//! Who has a file open. Locks alone cannot tell: a process can lose its locks and go on writing.

#[cfg(any(target_os = "linux", target_os = "android"))]
mod locks;
#[cfg_attr(any(target_os = "linux", target_os = "android"), path = "linux.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
#[cfg_attr(windows, path = "windows.rs")]
#[cfg_attr(
    not(any(target_os = "linux", target_os = "android", target_os = "macos", windows)),
    path = "other.rs"
)]
mod platform;

use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Serialize;
use statekeep_core::{Action, Holders};

use super::{fs, mount};
use crate::error::{Error, ErrorKind, Result};
use crate::sys::paths;

/// A process that has a file open.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Holder {
    /// Its process id.
    pub pid: u32,
    /// Its command line, shortened.
    pub command: String,
}

impl Holder {
    fn new(pid: u32, command: &str) -> Self {
        let words = command.split(['\0', ' ', '\n']).filter(|word| !word.is_empty());
        Self { pid, command: words.collect::<Vec<_>>().join(" ").chars().take(120).collect() }
    }

    /// With its command line, or with `name` if we may not read that.
    #[cfg(any(target_os = "macos", windows))]
    fn of_process(pid: u32, name: &str) -> Self {
        use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

        let command = || {
            let (mut system, pid) = (System::new().ok()?, Pid::from_u32(pid));
            let wanted = ProcessRefreshKind::nothing().with_cmd(UpdateKind::Always);
            system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), true, wanted);
            let words = system.process(pid)?.cmd().join(std::ffi::OsStr::new(" "));
            (!words.is_empty()).then(|| words.to_string_lossy().into_owned())
        };
        Self::new(pid, command().as_deref().unwrap_or(name))
    }
}

impl fmt::Display for Holder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "pid {} ({})", self.pid, self.command)
    }
}

/// The result of looking for holders. This process counts, so close your own connections first.
#[derive(Clone, Debug, Default)]
pub struct HolderScan {
    pub seen: Vec<Holder>,
    /// There is a holder, and the system does not say which process it is.
    pub unnamed: bool,
    /// There may be holders that we cannot see.
    pub(crate) blind: bool,
    /// That is because the disk failed us.
    pub(crate) failed_read: bool,
    /// A holder has a store or a WAL that is no longer the one at this path.
    pub displaced: bool,
    /// Where such a store and such a WAL can still be read, for as long as their holder lives.
    pub deleted: [Option<PathBuf>; 2],
}

/// Why a store is busy whose holder is [displaced](HolderScan::displaced).
pub(crate) const DISPLACED: &str = "it or its WAL was deleted or replaced while a process had it \
    open, and what that process has written since may be in neither";

/// What to do about that. Stopping it first would lose those writes.
pub const LEAVE_RUNNING: &str = "leave the holder running, and save its writes with `{}`";

impl HolderScan {
    /// What a machine is told.
    pub fn holders(&self) -> Holders {
        self.holders_assuming(false)
    }

    /// `assume_stopped` answers only for what cannot be seen.
    pub fn holders_assuming(&self, assume_stopped: bool) -> Holders {
        match (self.is_held(), self.blind && !assume_stopped) {
            (true, _) => Holders::Some,
            (false, true) => Holders::Unknown,
            (false, false) => Holders::None,
        }
    }

    fn is_held(&self) -> bool {
        self.unnamed || !self.seen.is_empty()
    }

    /// The error for work that needs `path` to itself.
    pub fn in_use(&self, path: &Path) -> Error {
        let error = |message| Error::new(ErrorKind::Busy, message).at(path);
        if self.displaced {
            return error(format!("{DISPLACED}; the holder is {self}"))
                .with_remedy(LEAVE_RUNNING, Action::Fix);
        }
        if !self.is_held() && self.blind {
            return error("there is no way to see here whether a process has it open".into())
                .with_remedy(
                    "stop the program that uses it on every machine, then pass {}",
                    Action::AssumeStopped,
                );
        }
        error(format!("it is in use by {self}"))
            .with_hint("stop that process, then run this command again")
    }
}

impl fmt::Display for HolderScan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = self.seen.iter().map(Holder::to_string).collect();
        f.write_str(&if names.is_empty() { "another process".into() } else { names.join(", ") })
    }
}

/// Who holds a store or any of its sidecars, even one that has since been deleted.
pub fn of_store(path: &Path) -> HolderScan {
    let scan = look(&with_sidecars(path));
    #[cfg(any(target_os = "linux", target_os = "android"))]
    if !scan.is_held() {
        return match locks::is_locked(&paths::real_path(path)) {
            Ok(unnamed) => HolderScan { unnamed, ..scan },
            Err(_) => HolderScan { blind: true, failed_read: true, ..scan },
        };
    }
    scan
}

/// Fails as busy if someone holds a store or a WAL that is no longer the one at `path`.
pub(crate) fn refuse_displaced(path: &Path) -> Result<()> {
    if !cfg!(any(target_os = "linux", target_os = "android"))
        || !platform::scan(&with_sidecars(path)).displaced
    {
        return Ok(());
    }
    let scan = of_store(path);
    if scan.displaced { Err(scan.in_use(path)) } else { Ok(()) }
}

/// The store first, and then its sidecars in the order of [`paths::SIDECARS`].
fn with_sidecars(path: &Path) -> Vec<PathBuf> {
    let path = paths::real_path(path);
    let sidecars = paths::SIDECARS.map(|suffix| fs::suffixed(&path, suffix));
    [[path].as_slice(), &sidecars].concat()
}

/// Who holds one ordinary file.
pub fn of_file(path: &Path) -> HolderScan {
    look(&[path.into()])
}

fn look(paths: &[PathBuf]) -> HolderScan {
    let shared = paths.iter().take(1).any(|path| mount::shared_kind(fs::parent(path)).is_some());
    let mut scan = platform::scan(paths);
    if scan.is_held() {
        // A child between fork and exec, or a one-shot reader, is gone on a second look.
        std::thread::sleep(Duration::from_millis(10));
        scan = platform::scan(paths);
    }
    scan.blind |= shared;
    scan
}
