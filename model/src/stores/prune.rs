//! The answers that [`Prune`] asks for, removing what it lets go, and remembering rollbacks.

use statekeep_core::restore::RunId;
use statekeep_core::restore::prune::{
    Effect, Fate, File, History, Holdings, Later, Listed, Prune, Reply,
};
use statekeep_core::restore::retention::{LaterRestore, Retention, Shortfall};
use statekeep_core::{World, run};

use super::Flaw;
use super::layout::{self, NOTES, Snapshot};
use super::newer::Debt;
use super::world::Sim;
use crate::disk::{Io, Node};

/// The snapshots being judged. Judging only reads, under the root's lock, so it is one step.
struct Judging<'a, 'b>(&'a mut Sim<'b>, &'a [Snapshot]);

impl Sim<'_> {
    /// Removes every snapshot that the tightest retention lets go.
    pub(super) fn prune(&mut self, running: &[RunId]) -> Io {
        let snapshots = layout::snapshots(self.disk, &self.memory.home);
        let owed = Debt::outstanding(self.disk, &self.memory.home);
        let is_needed = |run| running.contains(&run) || owed.iter().any(|debt| debt.run == run);
        let list = |snapshot: &Snapshot| {
            let mut listed = Listed::default();
            listed.age = self.memory.now.saturating_sub(snapshot.created);
            listed.needed = snapshot.run.is_some_and(is_needed);
            listed
        };
        let listed = snapshots.iter().map(list).collect();
        let machine = Prune::new(Retention { count: 0, seconds: 0 }, listed);
        let fates = run(machine, &mut Judging(self, &snapshots));
        let hidden = self.path("backups/.removing");
        for (snapshot, _) in snapshots.iter().zip(fates).filter(|(_, fate)| *fate == Fate::Goes) {
            self.disk.remove(&hidden)?;
            self.disk.rename(&snapshot.dir, &hidden)?;
        }
        self.disk.remove(&hidden)
    }

    /// Leaves a note on the newest snapshot with history, if the store has gone back past it.
    pub(super) fn watch_for_rollback(&mut self) -> Io {
        let all = layout::snapshots(self.disk, &self.memory.home);
        let Some(last) = all.iter().find(|one| one.has_rows(self.disk)) else { return Ok(()) };
        match self.shortfall(last, &all) {
            Shortfall::Lost(_) if !self.has(Flaw::ForgetsRollbacks) => {
                self.disk.write(&last.rollback_note(), Node::Text(String::new()))
            }
            _ => Ok(()),
        }
    }

    fn shortfall(&self, snapshot: &Snapshot, all: &[Snapshot]) -> Shortfall {
        let Some(own) = self.disk.store(&snapshot.store()) else { return Shortfall::Nothing };
        let lacking = layout::lacking(self.disk, &self.store(), &snapshot.store());
        if self.disk.peek(&snapshot.rollback_note()).is_some() {
            return Shortfall::of_remembered(lacking);
        }
        let as_restore = |undo: &Snapshot| {
            let before = layout::lineage(self.disk.store(&undo.store())?, own);
            Some(LaterRestore { before, change: undo.restored? })
        };
        Shortfall::of(
            lacking,
            || Some(layout::lineage(self.disk.store(&self.store())?, own)),
            all.iter().filter(|other| other.created >= snapshot.created).filter_map(as_restore),
        )
    }

    fn holdings(&mut self, store: &str, is_good: bool) -> Io<Holdings> {
        let mut holdings = Holdings::default();
        if let (Some(Node::Store(store)), true) = (self.disk.read(store)?, is_good) {
            let history = holdings.history.insert(History::default());
            history.messages = store.messages.len() as u64;
            history.has_rows = !store.messages.is_empty();
        }
        if self.disk.peek(&layout::beside(store, NOTES)).is_some() {
            let mut file = File::default();
            file.entries = Some([(String::new(), 1)].into_iter().collect());
            holdings.files.insert(NOTES.into(), file);
        }
        Ok(holdings)
    }
}

impl World<Prune> for Judging<'_, '_> {
    fn perform(&mut self, effect: Effect) -> Reply {
        let Self(sim, all) = self;
        let home = sim.store();
        let store = |later| if let Later::Snapshot(at) = later { all[at].store() } else { home };
        let holds = |holdings: Io<Holdings>| holdings.map_or(Reply::Failed, Reply::Holds);
        match effect {
            Effect::Survey(later) => holds(sim.holdings(&store(later), true)),
            Effect::Prove(at) => {
                holds(sim.holdings(&all[at].store(), all[at].facts(sim.disk).is_good()))
            }
            Effect::CountLacking(..) if sim.has(Flaw::PrunesByNumber) => Reply::Lacks(0),
            Effect::CountLacking(at, later) => {
                let lacking = layout::lacking(sim.disk, &store(later), &all[at].store());
                lacking.map_or(Reply::Failed, Reply::Lacks)
            }
            Effect::Weigh(at) => Reply::Weighed(sim.shortfall(&all[at], all)),
        }
    }
}
