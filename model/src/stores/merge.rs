//! The effects of [`Merge`].

use statekeep_core::health::Verdict;
use statekeep_core::restore::merge::{Effect, Merge, Reply, Work};
use statekeep_core::restore::snapshot::TakeSnapshot;
use statekeep_core::{Holders, World};

use super::process::Frame;
use super::world::{Calls, Sim};
use super::{Flaw, layout};
use crate::disk::{Fault, Io, Node, Store};

/// All messages count as one conversation, in the order of their numbers.
fn work(ours: &Store, theirs: &Store) -> Work {
    match theirs.messages.difference(&ours.messages).next() {
        None => Work::Nothing,
        Some(first) if ours.messages.difference(&theirs.messages).any(|ours| ours > first) => {
            Work::Renumbers
        }
        Some(_) => Work::Adds,
    }
}

impl Sim<'_> {
    fn merging(&mut self, effect: Effect) -> Io<Reply> {
        let (source, store) = (self.memory.source.clone(), self.store());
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
            Effect::Plan => Reply::Planned(
                work(&self.read_store(&store)?, &self.read_store(&source)?),
                self.holders(&store),
            ),
            Effect::Snapshot | Effect::Adopt => {
                self.callee_result().map_or_else(Reply::Failed, |()| Reply::Done)
            }
            Effect::Apply { may_renumber } => {
                let mut theirs = self.read_store(&source)?;
                let renumbers = work(&self.read_store(&store)?, &theirs) == Work::Renumbers;
                if (renumbers && !may_renumber)
                    || (may_renumber && self.holders(&store) == Holders::Some)
                {
                    return Err(Fault::Sharing);
                }
                layout::follow_renames(self.disk, &mut theirs);
                self.transact(|ours| {
                    ours.ids.extend(theirs.ids.iter().skip(ours.ids.len()));
                    ours.messages.extend(theirs.messages);
                    for (row, value) in
                        theirs.rows.into_iter().filter(|(row, _)| row.starts_with("session "))
                    {
                        ours.rows.entry(row).or_insert(value);
                    }
                    Reply::Done
                })?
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
