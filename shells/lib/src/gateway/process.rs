//! A process known by its id and its start time together, since ids are reused.

use std::io;

#[derive(Debug)]
pub(super) struct Process {
    pub(super) pid: u32,
    /// In Hermes's unit: clock ticks since boot on Linux, elsewhere hundredths of a Unix second.
    start_time: u64,
}

impl Process {
    /// The process, if it still runs and is not this one.
    pub(super) fn find(pid: u32, start_time: u64) -> Option<Self> {
        Some(Self { pid, start_time }).filter(|it| pid != std::process::id() && it.is_running())
    }
}

#[cfg(any(target_os = "linux", target_os = "android"))]
impl Process {
    pub(super) fn is_running(&self) -> bool {
        let stat = std::fs::read(format!("/proc/{}/stat", self.pid)).unwrap_or_default();
        let stat = String::from_utf8_lossy(&stat);
        // The second field is the program's name, which may hold anything.
        let mut fields = stat.rsplit_once(") ").unwrap_or_default().1.split(' ');
        let has_exited = matches!(fields.next(), Some("Z" | "X"));
        !has_exited && fields.nth(18).and_then(|ticks| ticks.parse().ok()) == Some(self.start_time)
    }

    pub(super) fn signal(&self, force: bool) -> io::Result<()> {
        use rustix::process::{Pid, Signal, kill_process};

        let pid = i32::try_from(self.pid).ok().and_then(Pid::from_raw);
        let Some(pid) = pid.filter(|_| self.is_running()) else { return Ok(()) };
        match kill_process(pid, if force { Signal::KILL } else { Signal::TERM }) {
            Err(rustix::io::Errno::SRCH) => Ok(()),
            sent => Ok(sent?),
        }
    }
}

#[cfg(not(any(target_os = "linux", target_os = "android")))]
impl Process {
    pub(super) fn is_running(&self) -> bool {
        self.with(|_| ()).is_some()
    }

    pub(super) fn signal(&self, force: bool) -> io::Result<()> {
        let sent = self.with(|process| {
            let asked = if force { None } else { process.kill_with(sysinfo::Signal::Term) };
            asked.unwrap_or_else(|| process.kill())
        });
        if sent == Some(false) { Err(io::ErrorKind::PermissionDenied.into()) } else { Ok(()) }
    }

    fn with<T>(&self, act: impl FnOnce(&sysinfo::Process) -> T) -> Option<T> {
        let (mut system, pid) = (sysinfo::System::new().ok()?, sysinfo::Pid::from_u32(self.pid));
        system.refresh_processes(sysinfo::ProcessesToUpdate::Some(&[pid]), true);
        let process = system.process(pid)?;
        let is_it = process.start_time().abs_diff(self.start_time / 100) <= 1;
        (is_it && process.status() != sysinfo::ProcessStatus::Zombie).then(|| act(process))
    }
}
