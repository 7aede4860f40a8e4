//! A pretend clock, seeded randomness and an empty machine for the traced program.
//!
//! With these a run depends on the disk alone: call numbers can be replayed, two faults that lead
//! the same way leave the same bytes, and waiting for a busy store takes no time.

use std::path::{Path, PathBuf};
use std::time::Duration;

use fastrand::Rng;
use nix::libc;

use super::tracee::Tracee;

pub(super) const NUMBERS: [i64; 7] = [
    libc::SYS_clock_gettime,
    libc::SYS_gettimeofday,
    libc::SYS_time,
    libc::SYS_nanosleep,
    libc::SYS_clock_nanosleep,
    libc::SYS_getrandom,
    libc::SYS_openat,
];

/// Ahead of any real uptime, or the kernel would take each deadline for past.
const UPTIME: Duration = Duration::from_secs(1 << 30);

pub(super) struct Pretend {
    date: Duration,
    slept: Duration,
    rng: Rng,
    /// Stands for `/dev/urandom`.
    noise: PathBuf,
    /// Stands for `/proc` when that is listed, so that no other process is looked at.
    processes: PathBuf,
}

impl Pretend {
    /// `date` is the time since 1970. The stand-ins are made in `folder`.
    pub(super) fn new(date: Duration, seed: u64, folder: &Path) -> std::io::Result<Self> {
        let (noise, processes) = (folder.join("noise"), folder.join("processes"));
        let (mut rng, mut bytes) = (Rng::with_seed(seed), [0; 256]);
        rng.fill(&mut bytes);
        std::fs::write(&noise, bytes)?;
        std::fs::create_dir_all(&processes)?;
        Ok(Self { date, slept: Duration::ZERO, rng, noise, processes })
    }

    /// Answers the call if it is about time, chance or other processes.
    pub(super) fn serve(&mut self, tracee: &Tracee) -> nix::Result<()> {
        match tracee.number() {
            libc::SYS_clock_gettime => {
                let clock = tracee.argument(0) as i32;
                let is_date = matches!(clock, libc::CLOCK_REALTIME | libc::CLOCK_REALTIME_COARSE);
                let now = if is_date { self.tick() } else { UPTIME + self.slept };
                answer_time(tracee, tracee.argument(1), now.as_secs(), now.subsec_nanos())
            }
            libc::SYS_gettimeofday => {
                let now = self.tick();
                answer_time(tracee, tracee.argument(0), now.as_secs(), now.subsec_micros())
            }
            libc::SYS_time => {
                let now = self.tick().as_secs();
                if tracee.argument(0) != 0 {
                    tracee.write(tracee.argument(0), &now.to_ne_bytes())?;
                }
                tracee.answer(now as i64)
            }
            libc::SYS_nanosleep => self.sleep(tracee, tracee.argument(0)),
            libc::SYS_clock_nanosleep => self.sleep_on_clock(tracee),
            libc::SYS_getrandom => {
                let mut bytes = vec![0; tracee.argument(1) as usize];
                self.rng.fill(&mut bytes);
                tracee.write(tracee.argument(0), &bytes)?;
                tracee.answer(bytes.len() as i64)
            }
            libc::SYS_openat => match tracee.path(1)?.to_str() {
                Some("/dev/urandom") => tracee.open_instead(&self.noise),
                Some("/proc") => tracee.open_instead(&self.processes),
                _ => Ok(()),
            },
            _ => Ok(()),
        }
    }

    /// No two readings of the date are the same.
    fn tick(&mut self) -> Duration {
        self.date += Duration::from_millis(1);
        self.date + self.slept
    }

    fn sleep(&mut self, tracee: &Tracee, address: u64) -> nix::Result<()> {
        self.slept += duration(tracee, address)?;
        tracee.answer(0)
    }

    fn sleep_on_clock(&mut self, tracee: &Tracee) -> nix::Result<()> {
        if tracee.argument(1) as i32 & libc::TIMER_ABSTIME == 0 {
            return self.sleep(tracee, tracee.argument(2));
        }
        let until = duration(tracee, tracee.argument(2))?;
        self.slept = self.slept.max(until.saturating_sub(UPTIME));
        tracee.answer(0)
    }
}

fn duration(tracee: &Tracee, address: u64) -> nix::Result<Duration> {
    Ok(Duration::new(tracee.word(address)?, tracee.word(address + 8)? as u32))
}

fn answer_time(tracee: &Tracee, address: u64, seconds: u64, fraction: u32) -> nix::Result<()> {
    tracee.write(address, [seconds, fraction.into()].map(u64::to_ne_bytes).as_flattened())?;
    tracee.answer(0)
}
