//! Recognising a chat that was written again from its start, as a retry or a compression does.
//!
//! What such a rewrite left out was left out on purpose. Messages that were only lost look much the
//! same, so it takes a sign of the rewrite itself.

use alloc::collections::BTreeSet;
use alloc::vec::Vec;

use super::Message;

/// A rewrite gives new times a microsecond apart, which no two real turns are.
const BATCH_STEP: core::ops::Range<f64> = 0.5e-6..2e-6;

/// Whether `new` is a rewrite of `old`, made no later than `by`. Ids up to `fork` are from before
/// the stores parted.
pub(super) fn is_rewrite(
    new: &[Message],
    old: &[Message],
    fork: i64,
    by: f64,
    is_same_row: bool,
) -> bool {
    let (kept, fresh) = new.split_at(new.partition_point(|it| it.entry.id <= fork));
    let kept_ids = BTreeSet::from_iter(kept.iter().map(|it| it.entry.id));
    let gone =
        Vec::from_iter(old.iter().filter(|it| it.is_active() && !kept_ids.contains(&it.entry.id)));
    // Whatever the rewriter has said of its own came after all that it rewrote.
    let known = BTreeSet::from_iter(old.iter().flat_map(marks));
    let (moved, own): (Vec<&Message>, Vec<&Message>) =
        fresh.iter().partition(|it| marks(it).any(|mark| known.contains(&mark)));
    let by = own.iter().map(|it| it.entry.time).fold(by, f64::min);
    let has_stood_still = old.iter().all(|it| it.entry.id <= fork && it.entry.time <= by);
    if !has_stood_still
        || gone.is_empty()
        || fresh.is_empty()
        || kept.iter().any(Message::is_active)
    {
        return false;
    }
    is_retried(fresh, &gone) || (is_same_row && (!moved.is_empty() || begins_with_a_batch(fresh)))
}

/// What shows the very same message under another id.
fn marks(message: &Message) -> impl Iterator<Item = u128> {
    [message.entry.content].into_iter().chain(message.entry.identity)
}

/// Whether the last prompt was sent again, after all that came before it was written again.
fn is_retried(fresh: &[Message], gone: &[&Message]) -> bool {
    let Some(at) = gone.iter().rposition(|it| it.is_prompt) else { return false };
    let ended = gone.iter().map(|it| it.entry.time).fold(f64::MIN, f64::max);
    fresh.get(at).is_some_and(|again| again.entry.time > ended)
        && gone[..=at].iter().zip(fresh).all(|(old, new)| old.words == new.words)
}

/// Whether it starts with messages that were written in one go, as a summary or a rewrite is.
fn begins_with_a_batch(fresh: &[Message]) -> bool {
    follows_at_once(fresh, 1) || fresh.iter().any(|it| it.entry.time < fresh[0].entry.time)
}

fn follows_at_once(side: &[Message], at: usize) -> bool {
    let pair = at.checked_sub(1).and_then(|before| side.get(before).zip(side.get(at)));
    pair.is_some_and(|(one, next)| BATCH_STEP.contains(&(next.entry.time - one.entry.time)))
}

/// For each message that a rewrite gave a new time, that time. One with an identity needs none.
pub(super) fn batch_times(side: &[Message]) -> Vec<Option<f64>> {
    let time = |(at, it): (usize, &Message)| {
        let is_batched = follows_at_once(side, at) || follows_at_once(side, at + 1);
        (it.entry.identity.is_none() && is_batched).then_some(it.entry.time)
    };
    side.iter().enumerate().map(time).collect()
}
