//! Ctrl-C and its kin: they cancel our work, except while a guard runs an update and looks after it.
//!
//! The handlers act at once, in the signal's own context. One that handed the signal to a thread
//! could act after the update that it was meant for had ended, and cancel the guard's recovery.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};

use statekeep::Progress;

/// Whether Ctrl-C ends the process at once: at a question, or when pressed again.
static ABRUPT: AtomicBool = AtomicBool::new(false);
/// Whether a guard is between starting its update and ending its recovery.
static SHIELDED: AtomicBool = AtomicBool::new(false);
/// Whether a signal has come meanwhile.
static DEFERRED: AtomicBool = AtomicBool::new(false);
/// The update's process id while it runs, and otherwise 0.
static UPDATE: AtomicU32 = AtomicU32::new(0);

/// Has Ctrl-C cancel `work`. If that fails Ctrl-C is a kill, which every operation also survives.
pub fn cancel_on_ctrl_c(work: Progress) {
    platform::on_ctrl_c(move || {
        if SHIELDED.load(SeqCst) {
            return DEFERRED.store(true, SeqCst);
        }
        work.cancel();
        if ABRUPT.swap(true, SeqCst) {
            platform::exit(130);
        }
    });
}

/// Runs `wait`, which waits for a person, so that Ctrl-C ends the process.
pub fn abruptly<T>(wait: impl FnOnce() -> T) -> T {
    ABRUPT.store(true, SeqCst);
    let value = wait();
    ABRUPT.store(false, SeqCst);
    value
}

/// From now on Ctrl-C, SIGTERM and SIGHUP neither end this process nor cancel its work.
pub fn shield() {
    SHIELDED.store(true, SeqCst);
    platform::on_termination(|signal| {
        DEFERRED.store(true, SeqCst);
        // A terminal gives Ctrl-C to the update itself; these may have been sent to us alone.
        platform::pass_on(signal, UPDATE.load(SeqCst));
    });
}

/// Waits for the update, to which SIGTERM and SIGHUP are passed on.
pub fn wait_for(mut update: std::process::Child) -> std::io::Result<std::process::ExitStatus> {
    UPDATE.store(update.id(), SeqCst);
    let status = update.wait();
    UPDATE.store(0, SeqCst);
    status
}

/// Whether someone has tried to stop us since [`shield`].
pub fn was_deferred() -> bool {
    DEFERRED.load(SeqCst)
}

#[cfg(unix)]
mod platform {
    use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
    pub use signal_hook::low_level::exit;
    use signal_hook::low_level::register;

    pub fn on_ctrl_c(action: impl Fn() + Send + Sync + 'static) {
        // SAFETY: the one action given only uses atomics and `_exit`, which a handler may.
        let _ = unsafe { register(SIGINT, action) };
    }

    pub fn on_termination(action: fn(i32)) {
        // One that is ignored, as under nohup, must stay so for the update too.
        for signal in [SIGTERM, SIGHUP].into_iter().filter(|signal| !is_ignored(*signal)) {
            // SAFETY: the one action given only uses atomics and `kill`, which a handler may.
            let _ = unsafe { register(signal, move || action(signal)) };
        }
    }

    pub fn pass_on(signal: i32, pid: u32) {
        if let Ok(pid @ 1..) = i32::try_from(pid) {
            // SAFETY: `kill` takes no pointer.
            unsafe { libc::kill(pid, signal) };
        }
    }

    fn is_ignored(signal: i32) -> bool {
        // SAFETY: all zeros is a valid `sigaction`, and with no new action the call only fills it.
        unsafe {
            let mut present: libc::sigaction = std::mem::zeroed();
            libc::sigaction(signal, std::ptr::null(), &raw mut present) == 0
                && present.sa_sigaction == libc::SIG_IGN
        }
    }
}

/// Windows has only Ctrl-C, and runs its handler on a thread. The shield is never lowered, so it
/// does not matter how late.
#[cfg(not(unix))]
mod platform {
    pub use std::process::exit;

    pub fn on_ctrl_c(action: impl Fn() + Send + Sync + 'static) {
        let _ = ctrlc::set_handler(action);
    }

    pub fn on_termination(_action: fn(i32)) {}

    pub fn pass_on(_signal: i32, _pid: u32) {}
}
