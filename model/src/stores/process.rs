//! One run of a command that works on a store.

use statekeep_core::health::Verdict;
use statekeep_core::health::repair::{self, Repair, Tolerance};
use statekeep_core::health::replace::{self, Replace};
use statekeep_core::profile::ProfileName;
use statekeep_core::recovery::{self, Recovery};
use statekeep_core::restore::files::{self, InstallFiles};
use statekeep_core::restore::go_back::{self, GoBack};
use statekeep_core::restore::guard::{self, Guard};
use statekeep_core::restore::manual::{self, Restore};
use statekeep_core::restore::merge::{self, Merge};
use statekeep_core::restore::newer::{self, AddNewer};
use statekeep_core::restore::snapshot::{self, TakeSnapshot};
use statekeep_core::restore::{RunId, Ticket};
use statekeep_core::{Failure, Machine, Step, advance};

use super::Flaw;
use super::layout;
use super::newer::Debt;
use super::world::{Calls, Memory, Sim};
use crate::disk::{Disk, Fault, Io, Pid};
use crate::profile::layout::{self as profiles, ROOT_LOCK};

/// What a process was asked to do.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Command {
    /// `db check`.
    Check,
    /// `backup`, or with a stamp `guard begin`.
    Backup(Option<RunId>),
    /// `guard finish`.
    GuardFinish(Ticket),
    /// `db repair`, or if lossless `doctor --fix`.
    Repair(Tolerance),
    /// The part of `doctor --fix` that pays a guard's debts.
    AddNewer,
    /// `snapshot restore --yes` of the snapshot at this place in the list.
    Restore(u8),
    /// `snapshot restore --merge` of that one.
    Merge(u8),
    /// `snapshot prune --keep 0`, while these guarded runs are open.
    Prune(Vec<RunId>),
    /// Only what every change does first: finish what a killed run left. It keeps the root's lock.
    Recover,
}

/// How a machine or a command ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Ended {
    Replace(replace::Outcome),
    Snapshot(snapshot::Outcome),
    Repair(repair::Outcome),
    Merge(merge::Outcome),
    Guard(guard::Outcome),
    Restore(manual::Outcome),
    InstallFiles(files::Outcome),
    GoBack(go_back::Outcome),
    AddNewer(newer::Outcome),
    Recovery(recovery::Outcome),
    Checked(Verdict),
    /// A command that has no machine did its job.
    Done,
    /// It ended before its own work began.
    NotBegun(Failure),
}

/// One thing that a machine did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Mark {
    Replace(replace::Effect),
    Snapshot(snapshot::Effect),
    Repair(repair::Effect),
    Merge(merge::Effect),
    Guard(guard::Effect),
    Restore(manual::Effect),
    InstallFiles(files::Effect),
    GoBack(go_back::Effect),
    AddNewer(newer::Effect),
    Recovery(recovery::Effect),
    Ended(Ended),
}

impl Ended {
    /// What the caller of the machine that ended so is told.
    pub(super) fn result(self) -> Result<(), Failure> {
        use {merge::Outcome as M, repair::Outcome as P, replace::Outcome as R};
        match self {
            Self::Replace(R::Held | R::Changed)
            | Self::Repair(P::Busy)
            | Self::Merge(M::MustWait) => Err(Failure::Busy),
            Self::Replace(R::Unsound) | Self::Merge(M::BadSource | M::BadTarget) => {
                Err(Failure::Error)
            }
            Self::Replace(R::Failed(failure) | R::Unfinished(failure))
            | Self::Snapshot(Err(failure))
            | Self::InstallFiles(Err(failure))
            | Self::GoBack(Err(failure))
            | Self::AddNewer(Err(failure))
            | Self::Repair(P::Failed(failure))
            | Self::Merge(M::Failed(failure))
            | Self::Restore(
                manual::Outcome::Failed(failure) | manual::Outcome::Unfinished(failure),
            )
            | Self::NotBegun(failure) => Err(failure),
            _ => Ok(()),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Frame {
    Replace(Replace),
    Snapshot(TakeSnapshot),
    Repair(Repair),
    Merge(Merge),
    Guard(Guard),
    Restore(Restore),
    Files(InstallFiles),
    GoBack(GoBack),
    Newer(AddNewer),
    Recovery(Recovery),
}

/// What comes next once the stack is empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Phase {
    Starting,
    Recovering,
    Working,
    Over(Ended),
}

/// A process that carries out one command on one profile.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct StoreProcess {
    command: Command,
    profile: ProfileName,
    phase: Phase,
    stack: Vec<Frame>,
    memory: Memory,
}

enum Turn {
    Did(Mark),
    Calls(Frame),
    Returns(Ended),
}

impl StoreProcess {
    /// A process that has done nothing yet, and whose clock says `now`.
    pub fn new(
        pid: Pid,
        profile: &ProfileName,
        command: Command,
        now: u64,
        flaw: Option<Flaw>,
    ) -> Self {
        let memory = Memory {
            pid,
            flaw,
            now,
            home: profile.clone(),
            run: None,
            finishes: None,
            is_restore: false,
            snapshot: None,
            source: String::new(),
            above: None,
            last_copy: String::new(),
            reported: Vec::new(),
            basis: (0, false),
            job: None,
            kept: None,
            waits_left: 1,
            returned: None,
        };
        Self {
            command,
            profile: profile.clone(),
            phase: Phase::Starting,
            stack: Vec::new(),
            memory,
        }
    }

    /// What it was asked to do.
    pub fn command(&self) -> &Command {
        &self.command
    }

    /// The profile that it is working on at present.
    pub fn home(&self) -> &ProfileName {
        &self.memory.home
    }

    /// Whether it is at its own work, and not at what a killed run left.
    pub fn is_working(&self) -> bool {
        self.phase == Phase::Working || self.command == Command::Check
    }

    /// Whether it is a guard that is putting its snapshot in the store's place.
    pub fn is_restoring(&self) -> bool {
        matches!(self.stack.first(), Some(Frame::Guard(guard)) if matches!(guard.step(), Step::Do(guard::Effect::Restore(_))))
    }

    /// Whether it has compared a file with its copy, and is about to replace it.
    pub fn is_replacing_a_file(&self) -> bool {
        matches!(self.stack.last(), Some(Frame::Files(files)) if matches!(files.step(), Step::Do(files::Effect::Install(_))))
    }

    /// The newer messages that it has reported as not added back, since this was last asked.
    pub fn take_reported(&mut self) -> Vec<u32> {
        std::mem::take(&mut self.memory.reported)
    }

    /// The store that it last set aside or took a snapshot of.
    pub fn kept(&self) -> Option<&str> {
        self.memory.kept.as_deref()
    }

    /// How it ended, if it has.
    pub fn ended(&self) -> Option<Ended> {
        if let Phase::Over(ended) = self.phase { Some(ended) } else { None }
    }

    /// Takes one step, and says what a machine did in it.
    pub fn advance(&mut self, disk: &mut Disk) -> Option<Mark> {
        let sim = &mut Sim { disk, memory: &mut self.memory };
        let turn = match self.stack.last_mut() {
            Some(Frame::Replace(machine)) => turn(machine, sim, Mark::Replace, Ended::Replace),
            Some(Frame::Snapshot(machine)) => turn(machine, sim, Mark::Snapshot, Ended::Snapshot),
            Some(Frame::Repair(machine)) => turn(machine, sim, Mark::Repair, Ended::Repair),
            Some(Frame::Merge(machine)) => turn(machine, sim, Mark::Merge, Ended::Merge),
            Some(Frame::Guard(machine)) => turn(machine, sim, Mark::Guard, Ended::Guard),
            Some(Frame::Restore(machine)) => turn(machine, sim, Mark::Restore, Ended::Restore),
            Some(Frame::Files(machine)) => {
                turn(machine, sim, Mark::InstallFiles, Ended::InstallFiles)
            }
            Some(Frame::GoBack(machine)) => turn(machine, sim, Mark::GoBack, Ended::GoBack),
            Some(Frame::Newer(machine)) => turn(machine, sim, Mark::AddNewer, Ended::AddNewer),
            Some(Frame::Recovery(machine)) => turn(machine, sim, Mark::Recovery, Ended::Recovery),
            None => {
                self.phase = self
                    .next_phase(disk)
                    .unwrap_or_else(|fault| Phase::Over(Ended::NotBegun(fault.failure())));
                if self
                    .ended()
                    .is_some_and(|ended| (&self.command, ended) != (&Command::Recover, Ended::Done))
                {
                    disk.unlock(self.memory.pid, ROOT_LOCK);
                }
                return None;
            }
        };
        match turn {
            Turn::Did(mark) => Some(mark),
            Turn::Calls(frame) => {
                self.stack.push(frame);
                None
            }
            Turn::Returns(ended) => {
                let store = layout::store(&self.memory.home);
                for lock in [layout::write_lock(&store), layout::creation_lock(&store)] {
                    disk.unlock(self.memory.pid, &lock);
                }
                self.stack.pop();
                self.memory.returned = Some(ended);
                Some(Mark::Ended(ended))
            }
        }
    }

    /// Runs alone to its end; `None` if a planned kill comes first.
    pub fn run(mut self, disk: &mut Disk) -> Option<Ended> {
        while self.ended().is_none() && !disk.is_dead() {
            self.advance(disk);
        }
        let ended = self.ended().filter(|_| !disk.is_dead());
        disk.kill(self.memory.pid);
        ended
    }

    fn next_phase(&mut self, disk: &mut Disk) -> Io<Phase> {
        let sim = &mut Sim { disk, memory: &mut self.memory };
        let returned = sim.memory.returned.take();
        Ok(match (self.phase, returned) {
            (Phase::Starting, _) if self.command == Command::Check => {
                Phase::Over(Ended::Checked(sim.examine_store()))
            }
            (Phase::Starting, _) if !sim.disk.try_lock(sim.memory.pid, ROOT_LOCK) => {
                return Err(Fault::Sharing);
            }
            (Phase::Starting, _) => {
                self.stack.push(Frame::Recovery(Recovery::default()));
                Phase::Recovering
            }
            (Phase::Recovering, Some(Ended::Recovery(Err(failure)))) => {
                Phase::Over(Ended::NotBegun(failure))
            }
            (Phase::Recovering, _) => {
                (sim.memory.home, sim.memory.kept) = (self.profile.clone(), None);
                self.stack.extend(begin(&self.command, sim)?);
                Phase::Working
            }
            (Phase::Working, _) if let Command::Prune(running) = &self.command => {
                sim.prune(running).map(|()| Phase::Over(Ended::Done))?
            }
            (Phase::Working, ended) => Phase::Over(ended.unwrap_or(Ended::Done)),
            (over @ Phase::Over(_), _) => over,
        })
    }
}

/// Finds what the command is about, and returns its machine.
fn begin(command: &Command, sim: &mut Sim<'_>) -> Io<Option<Frame>> {
    if let Command::GuardFinish(ticket) = command {
        let own = |home: ProfileName| {
            let snapshots = layout::snapshots(sim.disk, &home);
            Some((
                home,
                Some(snapshots.into_iter().find(|snapshot| snapshot.run == Some(ticket.run))?),
            ))
        };
        if let Some(found) = layout::homes(sim.disk).into_iter().find_map(own) {
            (sim.memory.home, sim.memory.snapshot) = found;
        }
    }
    let home = &sim.memory.home;
    if !home.is_default() && !profiles::sight(sim.disk, home).is_live() {
        return Err(Fault::Missing);
    }
    if let Command::Restore(pick) | Command::Merge(pick) = command {
        let mut all = layout::snapshots(sim.disk, home);
        let snapshot =
            all.swap_remove(usize::from(*pick).checked_rem(all.len()).ok_or(Fault::Missing)?);
        (sim.memory.source, sim.memory.snapshot) = (snapshot.store(), Some(snapshot));
    }
    Ok(Some(match command {
        Command::Backup(run) => {
            sim.memory.run = *run;
            Frame::Snapshot(TakeSnapshot::default())
        }
        Command::GuardFinish(ticket) => {
            sim.memory.finishes = Some(ticket.run);
            let debts = Debt::outstanding(sim.disk, &sim.memory.home);
            let owes = debts.iter().any(|debt| debt.run == ticket.run);
            Frame::Guard(if owes { Guard::owing(*ticket) } else { Guard::new(*ticket) })
        }
        Command::AddNewer => Frame::Newer(AddNewer::default()),
        Command::Repair(tolerance) => Frame::Repair(Repair::new(*tolerance)),
        Command::Restore(_) => {
            sim.memory.is_restore = true;
            Frame::Restore(Restore::default())
        }
        Command::Merge(_) => Frame::Merge(Merge::default()),
        Command::Check | Command::Prune(_) | Command::Recover => return Ok(None),
    }))
}

fn turn<'a, M>(
    machine: &mut M,
    sim: &mut Sim<'a>,
    did: fn(M::Effect) -> Mark,
    ended: fn(M::Outcome) -> Ended,
) -> Turn
where
    M: Machine,
    Sim<'a>: Calls<M>,
{
    let effect = match machine.step() {
        Step::Do(effect) => effect,
        Step::Finish(outcome) => return Turn::Returns(ended(outcome)),
    };
    if sim.memory.returned.is_none()
        && let Some(frame) = sim.callee(&effect)
    {
        return Turn::Calls(frame);
    }
    advance(machine, sim);
    Turn::Did(did(effect))
}
