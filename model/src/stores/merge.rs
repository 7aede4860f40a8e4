//! The effects of [`Merge`]. All messages count as one conversation, said in the order of their numbers.

use statekeep_core::health::Verdict;
use statekeep_core::restore::align::{Entry, Placement};
use statekeep_core::restore::join::{Line, Message, Stores, Visibility, join};
use statekeep_core::restore::merge::{Effect, Merge, Reply, Work};
use statekeep_core::restore::snapshot::TakeSnapshot;
use statekeep_core::{Holders, World};

use super::process::Frame;
use super::world::{Calls, Sim};
use super::{Flaw, layout};
use crate::disk::{Fault, Io, Node, Store};

fn messages(store: &Store) -> Vec<Message> {
    let message = |(id, said): (i64, u32)| Message {
        entry: Entry { id, time: said.into(), content: said.into(), identity: None },
        words: said.into(),
        visibility: Visibility::Active,
        is_prompt: false,
    };
    store.by_id().map(message).collect()
}

/// The rows that a merge of their messages with ids above `above` writes.
fn plan(ours: &Store, theirs: &Store, above: Option<i64>) -> Vec<Placement> {
    let (our_sequence, their_sequence) = (ours.ids.len() as i64, theirs.ids.len() as i64);
    let stores = Stores { our_sequence, their_sequence, can_hide: true, ..Stores::default() };
    let mut joined = join(&messages(ours), &messages(theirs), &stores, false);
    joined.lines.retain(|line| !matches!(line, Line::Theirs(it) if Some(it.entry.id) <= above));
    let is_vacant = |id| ours.by_id().all(|(taken, _)| taken != id);
    joined.place(&stores, &mut our_sequence.max(their_sequence), &[], is_vacant).unwrap_or_default()
}

fn work(plan: &[Placement]) -> Work {
    if plan.is_empty() {
        return Work::Nothing;
    }
    let renumbers = plan.iter().any(|row| matches!(row, Placement::Renumber { .. }));
    if renumbers { Work::Renumbers } else { Work::Adds }
}

fn apply(plan: &[Placement], ours: &mut Store, theirs: Store) {
    let before = ours.ids.clone();
    ours.ids.resize(before.len().max(theirs.ids.len()), 0);
    for placement in plan {
        match *placement {
            Placement::Add { from, to } => ours.put(to, theirs.ids[from as usize - 1]),
            Placement::Renumber { from, to } => ours.put(to, before[from as usize - 1]),
        }
    }
    for (row, value) in theirs.rows.into_iter().filter(|(row, _)| row.starts_with("session ")) {
        ours.rows.entry(row).or_insert(value);
    }
}

impl Sim<'_> {
    fn merging(&mut self, effect: Effect) -> Io<Reply> {
        let (source, store) = (self.memory.source.clone(), self.store());
        let above = self.memory.above;
        Ok(match effect {
            Effect::ExamineSource => Reply::Examined(self.examine(&source)),
            Effect::MendSource => {
                let mended = Store { damage: None, ..self.read_store(&source)? };
                self.memory.source = self.path("work/mended/state.db");
                self.write(&self.memory.source.clone(), Node::Store(mended))
                    .map(|()| Reply::Done)?
            }
            Effect::ExamineTarget if self.has(Flaw::WritesToDamage) => Reply::Examined(Verdict::Ok),
            Effect::ExamineTarget => {
                self.recover().map(|()| Reply::Examined(self.examine_store()))?
            }
            Effect::Plan => {
                let plan = plan(&self.read_store(&store)?, &self.read_store(&source)?, above);
                Reply::Planned(work(&plan), self.holders(&store))
            }
            Effect::Snapshot | Effect::Adopt => {
                self.callee_result().map_or_else(Reply::Failed, |()| Reply::Done)
            }
            Effect::Apply { may_renumber } => {
                let mut theirs = self.read_store(&source)?;
                let plan = plan(&self.read_store(&store)?, &theirs, above);
                let renumbers = work(&plan) == Work::Renumbers;
                if (renumbers && !may_renumber)
                    || (may_renumber && self.holders(&store) == Holders::Some)
                {
                    return Err(Fault::Sharing);
                }
                layout::follow_renames(self.disk, &mut theirs);
                self.transact(|ours| apply(&plan, ours, theirs)).map(|()| Reply::Done)?
            }
        })
    }
}

impl World<Merge> for Sim<'_> {
    fn perform(&mut self, effect: Effect) -> Reply {
        self.merging(effect).unwrap_or_else(|fault| Reply::Failed(fault.failure()))
    }
}

impl Calls<Merge> for Sim<'_> {
    fn callee(&mut self, effect: &Effect) -> Option<Frame> {
        match effect {
            Effect::Snapshot => Some(Frame::Snapshot(TakeSnapshot::default())),
            Effect::Adopt => {
                let staged = self.path("work/merge/state.db");
                self.stage(&self.memory.source.clone(), &staged).ok()?;
                Some(self.replace(Some(staged), false))
            }
            _ => None,
        }
    }
}
