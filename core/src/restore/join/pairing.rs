//! Finding each message's counterpart. Pairs are one to one, which keeps what was really said twice.

use alloc::vec::Vec;

use super::rewrite::batch_times;
use super::{Line, Message};
use crate::restore::align::{Pairs, Turn};

/// Every message of both sides, once. Both orders are kept, and ours wins where they contradict.
pub fn line_up(ours: &[Message], theirs: &[Message]) -> Vec<Line> {
    let mut pairs = by_identity(ours, theirs);
    // A release that rewrites a chat with new times has left only the words to go by.
    let (our_batch, their_batch) = (batch_times(ours), batch_times(theirs));
    let rewritten =
        |batch: &[Option<f64>], side: &[Message], at: usize| batch[at].map(|_| side[at].words);
    let first = |batch: &[Option<f64>]| batch.iter().flatten().next().copied();
    let before = |time: Option<f64>, it: &Message| (Some(it.entry.time) < time).then_some(it.words);
    let (our_time, their_time) = (first(&our_batch), first(&their_batch));
    pairs.by(|at| rewritten(&our_batch, ours, at), |at| before(our_time, &theirs[at]));
    pairs.by(|at| before(their_time, &ours[at]), |at| rewritten(&their_batch, theirs, at));

    let line = |turn| match turn {
        Turn::Both(our, their) => Line::Both(ours[our], theirs[their]),
        Turn::Ours(our) => Line::Ours(ours[our]),
        Turn::Theirs(their) => Line::Theirs(theirs[their]),
    };
    pairs.interleave(|at| ours[at].entry, |at| theirs[at].entry).into_iter().map(line).collect()
}

/// For each of theirs, the place of ours that says the same, where one side is a rewrite of the other.
pub(super) fn of_rewrite(ours: &[Message], theirs: &[Message]) -> Vec<Option<usize>> {
    let mut pairs = by_identity(ours, theirs);
    pairs.by(|at| Some(ours[at].words), |at| Some(theirs[at].words));
    pairs.of_theirs
}

/// Compaction copies a message with its identity and its time, so the very same row goes first.
fn by_identity(ours: &[Message], theirs: &[Message]) -> Pairs {
    let mut pairs = Pairs::new(ours.len(), theirs.len());
    type Key = fn(&Message) -> Option<(i64, u128)>;
    let keys: [Key; 3] = [
        |it| Some((it.entry.id, it.entry.identity.unwrap_or(it.entry.content))),
        |it| Some((0, it.entry.identity?)),
        |it| Some((0, it.entry.content)),
    ];
    for key in keys {
        pairs.by(|at| key(&ours[at]), |at| key(&theirs[at]));
    }
    pairs
}
