//! Running a program under `ptrace`, and deciding the fate of each call that touches the home.
//!
//! A seccomp filter stops the program only at the calls of interest. Threads and children inherit
//! it and are followed. Nothing is preloaded, so calls that go past the C library are seen too.

mod calls;
mod pretend;
mod tracee;

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use nix::errno::Errno;
use nix::sys::ptrace::{self, Event, Options};
use nix::sys::signal::Signal;
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::{Pid, alarm};
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter, TargetArch};

pub use self::calls::Action;
pub(super) use self::calls::Call;
use self::pretend::Pretend;
use self::tracee::Tracee;

/// A program that is still running after this many real seconds has hung, and is ended.
const HANG: u32 = 120;

/// What becomes of a call.
pub(super) enum Fate {
    Proceed,
    Fail(Errno),
    /// It is not made, and reports success.
    Swallow,
}

/// Is asked about each call that touches the home, before the kernel sees it.
pub(super) type Watcher<'a> = &'a mut dyn FnMut(&Call) -> Result<Fate>;

/// The world that a program is run in.
pub(super) struct Setting<'a> {
    /// The calls on what lies in this folder are watched.
    pub home: &'a Path,
    /// A folder for the tracer's own files.
    pub scratch: &'a Path,
    /// The time since 1970.
    pub date: Duration,
    pub seed: u64,
}

/// Runs `command` and all that it starts to the end. Returns its status as a shell would give it.
pub(super) fn run(
    mut command: Command,
    setting: &Setting<'_>,
    mut watcher: Option<Watcher<'_>>,
) -> Result<i32> {
    let mut pretend = Pretend::new(setting.date, setting.seed, setting.scratch)?;
    let watched = watcher.iter().flat_map(|_| calls::numbers());
    let first = start(&mut command, filter(watched.chain(pretend::NUMBERS))?)?;
    let mut serve = |pid| -> Result<()> {
        let tracee = Tracee::stopped(pid)?;
        if let Some(watcher) = &mut watcher
            && let Some(call) = calls::decode(&tracee, setting.home)?
        {
            return Ok(match watcher(&call)? {
                Fate::Proceed => Ok(()),
                Fate::Fail(error) => tracee.answer(-(error as i64)),
                Fate::Swallow => tracee.answer(0),
            }?);
        }
        Ok(pretend.serve(&tracee)?)
    };

    let mut status = Err(anyhow!("the program's end was not seen"));
    loop {
        // Other threads of this process have tracees of their own.
        let flags = WaitPidFlag::__WALL | WaitPidFlag::__WNOTHREAD;
        let resumed = match waitpid(None, Some(flags)) {
            Err(Errno::ECHILD) => return status,
            Err(error) => Err(error.into()),
            Ok(WaitStatus::Exited(pid, code)) if pid == first => {
                status = Ok(code);
                continue;
            }
            Ok(WaitStatus::Signaled(pid, signal, _)) if pid == first => {
                status = Ok(128 + signal as i32);
                continue;
            }
            Ok(WaitStatus::PtraceEvent(pid, _, event))
                if event == Event::PTRACE_EVENT_SECCOMP as i32 =>
            {
                serve(pid).and_then(|()| resume(pid, None))
            }
            // A new thread or child begins with a SIGSTOP that is meant for us.
            Ok(WaitStatus::PtraceEvent(pid, ..) | WaitStatus::Stopped(pid, Signal::SIGSTOP)) => {
                resume(pid, None)
            }
            Ok(WaitStatus::Stopped(pid, signal)) => resume(pid, Some(signal)),
            Ok(_) => Ok(()),
        };
        // A stopped thread vanishes when another thread ends the program.
        if let Err(error) = resumed
            && error.downcast_ref() != Some(&Errno::ESRCH)
        {
            return Err(error);
        }
    }
}

fn resume(pid: Pid, signal: Option<Signal>) -> Result<()> {
    Ok(ptrace::cont(pid, signal)?)
}

fn filter(numbers: impl Iterator<Item = i64>) -> Result<BpfProgram> {
    let rules = numbers.map(|number| (number, Vec::new())).collect();
    let (others, these) = (SeccompAction::Allow, SeccompAction::Trace(0));
    Ok(SeccompFilter::new(rules, others, these, TargetArch::x86_64)?.try_into()?)
}

fn start(command: &mut Command, filter: BpfProgram) -> Result<Pid> {
    let prepare = move || {
        ptrace::traceme()?;
        alarm::set(HANG);
        seccompiler::apply_filter(&filter).map_err(|_| std::io::Error::last_os_error())
    };
    // SAFETY: between fork and exec this makes four system calls. It neither allocates nor locks.
    let child = unsafe { command.pre_exec(prepare) }.spawn();
    let child = child.context("cannot start a traced program; are ptrace and seccomp allowed?")?;
    let pid = Pid::from_raw(child.id() as i32);
    waitpid(pid, None)?;
    let options = Options::PTRACE_O_TRACESECCOMP
        | Options::PTRACE_O_TRACECLONE
        | Options::PTRACE_O_TRACEFORK
        | Options::PTRACE_O_TRACEVFORK
        | Options::PTRACE_O_TRACEEXEC
        | Options::PTRACE_O_EXITKILL;
    ptrace::setoptions(pid, options)?;
    Tracee::stopped(pid)?.hide_vdso()?;
    resume(pid, None)?;
    Ok(pid)
}
