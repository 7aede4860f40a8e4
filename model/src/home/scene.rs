//! A root with everyone who acts on it.

use std::collections::BTreeSet;

use statekeep_core::Step;
use statekeep_core::health::repair::Tolerance;
use statekeep_core::profile::{Intent, Options, Outcome, ProfileName};
use statekeep_core::restore::{RunId, Ticket, guard, snapshot};

use super::event::{Accident, Event, Order, SLOTS};
use super::explore::{Coverage, Reached};
use super::guarantees::{self, Checked, Guarantee, require};
use super::reference::{self, Reference};
use crate::disk::{Disk, Fault, Node, Pid, Store};
use crate::oracle::Oracle;
use crate::profile::layout as profiles;
use crate::profile::{self, LateWriter, Process, SimGateway};
use crate::stores::layout::{self, is_broken};
use crate::stores::{self, Command, Ended, Mark, StoreProcess};

/// A product with one protection taken away.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Twin {
    /// One of the store machines' worlds.
    Stores(stores::Flaw),
    /// One of the profile machines' worlds.
    Profiles(profile::Flaw),
    /// The write guard: a late writer makes every folder that is missing.
    UnguardedWrites,
}

/// A command that is running.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Actor {
    /// A profile command starts with this too, as [`Command::Recover`].
    process: StoreProcess,
    then: Option<(Intent, Process)>,
    /// Whether its store has been broken ever since it began its own work.
    knew_damage: Option<bool>,
    /// Whether an accident has put an old store in place since it began, which may undo its work.
    overtaken: bool,
    /// Its store when it began its own work.
    found: Option<Store>,
    /// Whether any accident has happened since it began.
    disturbed: bool,
    lost_history: bool,
    changed_store: bool,
}

/// A guarded run that has begun, with what the store held then.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct OpenRun {
    pub(super) profile: ProfileName,
    pub(super) ticket: Ticket,
    held: BTreeSet<u32>,
}

/// The whole state of a simulated machine.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Scene {
    /// Its disk.
    pub disk: Disk,
    pub(super) gateway: Option<SimGateway>,
    /// The store that a chat has open.
    pub(super) chat: Option<String>,
    pub(super) late_writer: Option<LateWriter>,
    pub(super) reference: Reference,
    pub(super) twin: Option<Twin>,
    pub(super) clock: u64,
    /// The last number given to a message or a run.
    pub(super) counter: u32,
    actors: [Option<Actor>; SLOTS],
    pub(super) runs: Vec<OpenRun>,
    /// How the last store command ended.
    pub last_ended: Option<Ended>,
}

pub(super) fn name(text: &str) -> ProfileName {
    ProfileName::exact(text).unwrap_or_else(|_| ProfileName::default_profile())
}

impl Scene {
    /// A root with the profiles `bot` and `other`, each with history and an old snapshot.
    pub fn new(twin: Option<Twin>) -> Self {
        let mut disk = Disk::default();
        profiles::plant_profile(&mut disk, &name("bot"), 1);
        profiles::plant_profile(&mut disk, &name("other"), 2);
        disk.plant("config.yaml", Node::Text("model".into()));
        let mut scene = Self {
            reference: Reference {
                oracle: Oracle::new(&reference::holdings(&disk)),
                ..Reference::default()
            },
            disk,
            gateway: None,
            chat: None,
            late_writer: None,
            twin,
            clock: 100,
            counter: 2,
            actors: Default::default(),
            runs: Vec::new(),
            last_ended: None,
        };
        for home in layout::homes(&scene.disk) {
            // Enough messages that losing one is no large loss.
            (0..5).for_each(|_| scene.append(&home));
            scene.edit(&home);
            StoreProcess::new(0, &home, Command::Backup(None), 1, None).run(&mut scene.disk);
            scene.append(&home);
            scene.edit(&home);
        }
        scene
    }

    /// Applies one event, and checks every guarantee after each effect in it.
    pub fn play(&mut self, event: Event, coverage: &mut Coverage) -> Checked {
        let (slot, steps, fault) = match event {
            Event::Start(slot, order, profile) => {
                self.start(slot, order, &name(profile));
                return Ok(());
            }
            Event::Run(slot, steps) => (slot, steps, None),
            Event::RunInto(slot, fault, after) => (slot, u8::MAX, Some((fault, after))),
            Event::PowerCut(slot, after) => (slot, u8::MAX, Some((Fault::Killed, after))),
            other => {
                let is_rollback = matches!(other, Event::Accident(Accident::RolledBack, _));
                for actor in self.actors.iter_mut().flatten() {
                    actor.overtaken |= is_rollback;
                    actor.disturbed |= matches!(other, Event::Accident(..));
                }
                self.happen(other, coverage);
                return self.reference.check(&self.disk);
            }
        };
        if let Some((fault, after)) = fault {
            self.disk.plan(fault, after.into());
        }
        for _ in 0..steps {
            if !self.is_running(slot) || self.disk.is_dead() {
                break;
            }
            self.step(slot, coverage)?;
        }
        let has_hit = self.disk.has_faulted();
        match (event, fault) {
            (Event::PowerCut(..), _) if has_hit => {
                coverage.note(Reached::PowerCut);
                self.disk.power_cut();
                (self.actors, self.gateway, self.chat, self.late_writer) = Default::default();
            }
            (_, Some((fault, _))) if has_hit => {
                coverage.note(Reached::Fault(fault));
                if self.disk.is_dead() {
                    self.kill(slot);
                }
            }
            _ => {}
        }
        self.disk.calm();
        self.reference.check(&self.disk)
    }

    /// Whether a command is running in `slot`.
    pub fn is_running(&self, slot: usize) -> bool {
        self.actors.get(slot).is_some_and(Option::is_some)
    }

    pub(super) fn is_replacing_a_file(&self) -> bool {
        self.actors.iter().flatten().any(|actor| actor.process.is_replacing_a_file())
    }

    pub(super) fn kill(&mut self, slot: usize) {
        self.disk.kill(slot as Pid);
        self.actors[slot] = None;
    }

    fn start(&mut self, slot: usize, order: Order, profile: &ProfileName) {
        let subject = profile.clone();
        let (command, intent) = match order {
            _ if slot >= SLOTS || self.is_running(slot) => return,
            Order::Check => (Command::Check, None),
            Order::Backup => (Command::Backup(None), None),
            Order::GuardBegin => {
                self.counter += 1;
                (Command::Backup(Some(RunId(self.counter.into()))), None)
            }
            Order::GuardFinish => match self.runs.iter().rfind(|run| run.profile == subject) {
                Some(run) => (Command::GuardFinish(run.ticket), None),
                None => return,
            },
            Order::Repair => (Command::Repair(Tolerance::BestEffort), None),
            Order::DoctorFix => (Command::Repair(Tolerance::Lossless), None),
            Order::AddNewer => (Command::AddNewer, None),
            Order::Restore(pick) => (Command::Restore(pick), None),
            Order::Merge(pick) => (Command::Merge(pick), None),
            // It reads the open runs under the lock, so any that begins before then counts too.
            Order::Prune => {
                let open = self.runs.iter().map(|run| run.ticket.run);
                (
                    Command::Prune(
                        open.chain((self.counter..self.counter + 64).map(|run| RunId(run.into())))
                            .collect(),
                    ),
                    None,
                )
            }
            Order::Create => (Command::Recover, Some(Intent::Create { name: subject })),
            Order::RenameTo(new) => (
                Command::Recover,
                Some(Intent::Rename { old: subject, new: name(new), moved: false }),
            ),
            Order::Delete => {
                (Command::Recover, Some(Intent::Delete { name: subject, moved: false }))
            }
            Order::Retry => (Command::Recover, profiles::unfinished(&self.disk).pop()),
        };
        self.launch(slot, profile, command, intent);
    }

    pub(super) fn launch(
        &mut self,
        slot: usize,
        profile: &ProfileName,
        command: Command,
        intent: Option<Intent>,
    ) {
        let store_flaw = if let Some(Twin::Stores(flaw)) = self.twin { Some(flaw) } else { None };
        let profile_flaw =
            if let Some(Twin::Profiles(flaw)) = self.twin { Some(flaw) } else { None };
        let pid = slot as Pid;
        let profile =
            if command == Command::Recover { &ProfileName::default_profile() } else { profile };
        self.clock += 1;
        self.actors[slot] = Some(Actor {
            process: StoreProcess::new(pid, profile, command, self.clock, store_flaw),
            then: intent.map(|intent| {
                (
                    intent.clone(),
                    Process::new(pid, &intent, Options::default()).with_flaw(profile_flaw),
                )
            }),
            knew_damage: None,
            overtaken: false,
            found: None,
            disturbed: false,
            lost_history: false,
            changed_store: false,
        });
    }

    fn step(&mut self, slot: usize, coverage: &mut Coverage) -> Checked {
        let Some(mut actor) = self.actors[slot].take() else { return Ok(()) };
        let changes = self.disk.changes();
        let is_over = match (actor.process.ended(), &mut actor.then) {
            (Some(Ended::Done), Some((intent, process))) => {
                self.step_profile_command(intent, process, actor.overtaken, coverage)?
            }
            (Some(_), _) => true,
            (None, _) => self.step_store_command(&mut actor, coverage)?,
        };
        if is_over && !self.disk.is_dead() {
            self.disk.kill(slot as Pid)
        } else {
            self.actors[slot] = Some(actor)
        }
        if self.disk.changes() == changes { Ok(()) } else { self.reference.check(&self.disk) }
    }

    fn step_store_command(
        &mut self,
        actor: &mut Actor,
        coverage: &mut Coverage,
    ) -> Result<bool, guarantees::Violation> {
        let (home, is_working) = (actor.process.home().clone(), actor.process.is_working());
        let store = layout::store(&home);
        let (before, changes) = (guarantees::see(&self.disk, &store), self.disk.changes());
        let is_pruning = is_working && matches!(actor.process.command(), Command::Prune(_));
        let command = actor.process.command().clone();
        let pruned = is_pruning.then(|| {
            (reference::holdings(&self.disk), reference::good_snapshots(&self.disk, &home))
        });
        if is_working && matches!(command, Command::Restore(_)) {
            self.reference.has_restored = true;
            let replaced = reference::in_home(&self.disk, &home);
            replaced.iter().for_each(|item| self.reference.oracle.allow(item));
        }
        if is_working {
            if actor.knew_damage.is_none() {
                actor.found = self.disk.store(&store).cloned();
            }
            let is_broken = self.disk.store(&store).is_some_and(is_broken);
            actor.knew_damage = Some(is_broken && actor.knew_damage != Some(false));
        }

        if let Some(mark) = actor.process.advance(&mut self.disk) {
            coverage.note(Reached::Store(mark));
            if let (Some(found), false) = (&actor.found, actor.disturbed) {
                guarantees::check_remedy(mark, found)?;
            }
            if mark == Mark::Snapshot(snapshot::Effect::Prepare) && !self.disk.has_faulted() {
                self.reference.witness_rollback(&self.disk, &home);
            }
        }

        actor.process.take_reported().iter().for_each(|item| self.reference.oracle.allow(item));
        if let Some((before, good)) = pruned {
            self.reference.check_prune(&self.disk, &home, &good)?;
            self.reference.forgive(&before, &self.disk);
        }
        let command = &command;
        let ticket = if let Command::GuardFinish(ticket) = command { Some(*ticket) } else { None };
        if is_working && self.disk.changes() != changes {
            let after = guarantees::see(&self.disk, &store);
            if after != before {
                let held = self
                    .runs
                    .iter()
                    .find(|run| Some(run.ticket) == ticket)
                    .map(|run| &run.held)
                    .filter(|_| actor.process.is_restoring());
                if let (Some(held), false) = (held, actor.disturbed) {
                    guarantees::check_going_back(&before, held)?;
                }
                guarantees::check_change(
                    command,
                    &before,
                    &after,
                    held,
                    actor.knew_damage == Some(true),
                )?;
                actor.changed_store = true;
                actor.lost_history |=
                    !guarantees::messages(&before).is_subset(&guarantees::messages(&after));
            }
        }

        let Some(ended) = actor.process.ended().filter(|_| !self.disk.is_dead()) else {
            return Ok(false);
        };
        self.last_ended = Some(ended);
        guarantees::check_outcome(ended, actor.lost_history, actor.changed_store)?;
        match (command, ended) {
            (_, Ended::Checked(verdict)) => guarantees::check_verdict(&self.disk, &store, verdict)?,
            (Command::Backup(Some(run)), Ended::Snapshot(Ok(verdict))) if verdict.is_fit() => {
                let copy = actor.process.kept().and_then(|copy| self.disk.store(copy));
                let held = copy.map(|copy| copy.messages.clone()).unwrap_or_default();
                let sequence = copy.map_or(0, |copy| copy.ids.len() as i64);
                self.runs.push(OpenRun {
                    profile: home,
                    ticket: Ticket { run: *run, had_rows: !held.is_empty(), sequence },
                    held,
                });
            }
            (Command::GuardFinish(begun), Ended::Guard(outcome)) if outcome.is_settled() => {
                let is_behind =
                    |store: &Store| !is_broken(store) && (store.ids.len() as i64) < begun.sequence;
                require(
                    outcome != guard::Outcome::Untouched
                        || !begun.had_rows
                        || actor.overtaken
                        || !self.disk.store(&store).is_some_and(is_behind),
                    Guarantee::TruthfulOutcome,
                    "a store that was rolled back passed for untouched",
                )?;
                self.reference.check_at_rest(&self.disk)?;
            }
            _ => {}
        }
        if matches!(ended, Ended::Guard(outcome) if !outcome.is_worth_retrying()) {
            self.runs.retain(|run| Some(run.ticket) != ticket);
        }
        Ok(actor.then.is_none())
    }

    fn step_profile_command(
        &mut self,
        intent: &Intent,
        process: &mut Process,
        overtaken: bool,
        coverage: &mut Coverage,
    ) -> Result<bool, guarantees::Violation> {
        if let Step::Do(effect) = process.next() {
            coverage.note(Reached::Profile(effect));
        }
        // A name that is being taken is no longer dead.
        if let Intent::Create { name } | Intent::Rename { new: name, .. } = intent {
            self.reference.dead.remove(name);
            self.reference.renamed.remove(name);
        }
        let is_deleting = matches!(intent, Intent::Delete { .. });
        let subject = intent.subject();
        if is_deleting || matches!(intent, Intent::Rename { .. }) {
            // Only the heir remembers an old name, and only while it is there to be asked.
            self.reference.renamed.retain(|_, heir| heir != subject);
        }
        let before = is_deleting.then(|| reference::holdings(&self.disk));
        let outcome =
            process.advance(&mut self.disk, &mut self.gateway).filter(|_| !self.disk.is_dead());
        if let Some(before) = before {
            self.reference.forgive(&before, &self.disk);
        }
        let Some(outcome) = outcome else { return Ok(false) };
        coverage.note(Reached::ProfileEnded(outcome));
        let is_reused = profiles::sight(&self.disk, subject).is_live();
        match (intent, outcome) {
            (
                Intent::Rename { moved: false, .. } | Intent::Delete { moved: false, .. },
                Outcome::Done | Outcome::RowsLeft,
            ) if is_reused => {
                return Err(guarantees::Violation(
                    Guarantee::TruthfulOutcome,
                    "the old name is still live",
                ));
            }
            (Intent::Rename { .. } | Intent::Delete { .. }, Outcome::Done | Outcome::RowsLeft)
                if !is_reused =>
            {
                // An old Hermes may have made the folder again since the command last looked.
                if self.disk.peek(&profiles::home(subject)).is_none() {
                    self.reference.dead.insert(subject.clone());
                }
                if let (Some(new), Outcome::Done, false) = (intent.target(), outcome, overtaken) {
                    self.reference.renamed.insert(subject.clone(), new.clone());
                }
                self.reference.check(&self.disk)?;
            }
            _ => {}
        }
        Ok(true)
    }
}
