//! Running many scenes and faults, on every core.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Mutex;
use std::thread;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid;

use super::baseline::Baseline;
use super::fault::{Fault, Trouble, Twin};
use super::memory::Memory;
use super::report::{Failure, Report, Tally};
use super::scenes::{SCENES, Scene};
use super::stage::Mode;
use super::trial::{Ending, Trial};
use super::user::User;
use super::verdict::Violation;

const THIS_THREAD: Pid = Pid::from_raw(0);

/// Which faults of each scene are tried.
#[derive(Clone, Debug)]
pub enum Faults {
    /// Every one.
    All,
    /// Every kill, power cut and full disk, and one burst of errors, picked by the seed, for each
    /// place in the binary that makes a call.
    Spread,

    /// Those whose name, such as `eio2@117`, starts with this.
    Named(String),
    /// Just this one.
    One(Fault),
}

/// What to run.
#[derive(Clone, Debug)]
pub struct Sweep {
    /// The `statekeep` to test.
    pub binary: PathBuf,
    /// The names of the scenes, each with its mode.
    pub scenes: Vec<(&'static str, Mode)>,
    /// The faults to try in each.
    pub faults: Faults,
    /// The most to try of each family (kill, power cut, ENOSPC, EIO) in each scene.
    pub sample: Option<usize>,
    /// Picks the sample, and what life does after each fault.
    pub seed: u64,
    /// A protection to take out of the binary.
    pub twin: Option<Twin>,
}

impl Sweep {
    /// The long run: every scene, in both modes.
    pub fn new(binary: PathBuf) -> Self {
        let scenes = SCENES.iter().flat_map(|it| Mode::ALL.map(|mode| (it.name, mode))).collect();
        Self { binary, scenes, faults: Faults::Spread, sample: None, seed: 0, twin: None }
    }

    /// Keeps the scenes that a list such as `restore/wal,guard-*` names.
    pub fn only(mut self, list: &str) -> Self {
        self.scenes.retain(|(name, mode)| {
            let full = format!("{name}/{}", mode.name());
            list.split(',').any(|word| match word.strip_suffix('*') {
                Some(start) => name.starts_with(start),
                None => word == *name || word == full,
            })
        });
        self
    }

    /// Runs it, going on after a failure. An error means that the harness itself could not work.
    pub fn run(&self) -> Result<Report> {
        ensure!(!self.scenes.is_empty(), "there is no such scene");
        let allowed = sched_getaffinity(THIS_THREAD)?;
        let cores = (0..CpuSet::count()).filter(|core| allowed.is_set(*core) == Ok(true));
        let cores = cores.take(thread::available_parallelism()?.get());
        let waiting = Mutex::new(self.scenes.iter());
        let work = |core| -> Result<Vec<Tally>> {
            // The binary inherits this. On one core it makes its calls in the same order every
            // time, and its stops cost far less.
            let mut only = CpuSet::new();
            only.set(core)?;
            sched_setaffinity(THIS_THREAD, &only)?;
            let next = || waiting.lock().ok()?.next();
            let run = |&(name, mode): &(&str, Mode)| {
                let scene = SCENES.iter().find(|it| it.name == name).context("no such scene")?;
                self.scene(scene, mode).with_context(|| format!("in {name}/{}", mode.name()))
            };
            std::iter::from_fn(next).map(run).collect()
        };
        let mut tallies = Vec::new();
        thread::scope(|scope| {
            let workers: Vec<_> = cores.map(|core| scope.spawn(move || work(core))).collect();
            workers.into_iter().try_for_each(|worker| -> Result<()> {
                tallies.extend(worker.join().ok().context("a worker panicked")??);
                Ok(())
            })
        })?;
        tallies
            .sort_by_key(|it| self.scenes.iter().position(|scene| *scene == (it.scene, it.mode)));
        Ok(Report { binary: self.binary.clone(), seed: self.seed, tallies })
    }

    fn scene(&self, scene: &Scene, mode: Mode) -> Result<Tally> {
        let started = Instant::now();
        let mut base = Baseline::record(User::new(&self.binary)?, scene, mode, self.twin)?;
        let mut tally = Tally::new(scene.name, mode, base.calls.len());
        if let Err(violation) = base.judge() {
            tally.failures.push(Failure {
                fault: None,
                violation,
                story: vec![base.said.to_string()],
            });
            return Ok(tally);
        }
        let mut memory = Memory::default();
        for fault in self.pick(&base) {
            tally.faults[fault.trouble.family()] += 1;
            let mut trial = Trial::new(&base, &mut memory);
            let ending = trial.run(fault, self.seed);
            if let Faults::One(_) = self.faults {
                let before = base.calls.iter().enumerate().take(fault.call + 1);
                before.for_each(|(number, call)| println!("{number:6} {call}"));
                trial.story.iter().for_each(|step| println!("{step}"));
            }
            match ending {
                Ok(Ending::Reported) => tally.reported.push(fault),
                Ok(Ending::SeenBefore | Ending::AsUndisturbed) => {}
                Err(error) => {
                    let violation = error.downcast::<Violation>().context(fault)?;
                    tally.failures.push(Failure {
                        fault: Some(fault),
                        violation,
                        story: trial.story,
                    });
                }
            }
        }
        tally.recoveries = memory.disks.len();
        if self.sample.is_none() && matches!(self.faults, Faults::All | Faults::Spread) {
            let (took, failed) = (started.elapsed().as_secs(), tally.failures.len());
            eprintln!("{}/{}: {failed} failures, {took} s", scene.name, mode.name());
        }
        Ok(tally)
    }

    fn pick(&self, base: &Baseline) -> Vec<Fault> {
        let (mut faults, mut rng) = (Fault::all(&base.calls), Rng::with_seed(self.seed));
        match &self.faults {
            Faults::All => {}
            Faults::Spread if base.job.is_tried_in_full => {}
            Faults::Spread => {
                rng.shuffle(&mut faults);
                let mut sites = HashSet::new();
                faults.retain(|fault| {
                    let is_error = matches!(fault.trouble, Trouble::Errors(_) | Trouble::DiskGone);
                    let site = base.calls.get(fault.call).map(|call| (call.action, call.site));
                    !is_error || sites.insert(site)
                });
            }
            Faults::One(fault) => faults = vec![*fault],
            Faults::Named(start) => faults.retain(|fault| fault.to_string().starts_with(start)),
        }
        if let Some(count) = self.sample {
            let sample = |family| {
                let all = faults.iter().filter(|fault| fault.trouble.family() == family);
                rng.choose_multiple(all.copied(), count)
            };
            faults = (0..Trouble::FAMILIES.len()).flat_map(sample).collect();
        }
        faults.sort_by_key(|fault| (fault.call, fault.trouble));
        faults
    }
}
