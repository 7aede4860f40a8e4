//! Joining two copies of one conversation, so that its agent can carry on with it.
//!
//! A conversation is more than its rows. Compaction and undo hide rows in place, an edit changes
//! one, and a retry may write the whole chat again under new ids. [`join`] first asks whether one
//! copy is such a rewrite of the other, in which case that one is the result. Otherwise it keeps
//! every message of both, hidden if either side has hidden it. It also says whose pins, ends and
//! goals count.
//!
//! So joining an ancestor changes nothing, joining a descendant gives the descendant, and two copies
//! that have diverged lose nothing. Only a deletion is never followed: that is what a merge undoes.

mod lead;
mod pairing;
mod rewrite;

use alloc::vec::Vec;

pub use self::lead::{Descent, Follow, Rewrites, Source, Stores};
pub use self::pairing::line_up;
use super::align::{Entry, Placement, Slot, place};
use super::compare::is_cut;

/// Whether a message is part of what the model is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Visibility {
    /// It is.
    Active,
    /// A summary stands for it, and a search still finds it.
    Compacted,
    /// It was taken back.
    Undone,
}

/// One message, reduced to what joining needs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Message {
    /// Its id, its time, and what tells it from others.
    pub entry: Entry,
    /// A digest of what it says, without its time.
    pub words: u128,
    /// Whether the model is given it.
    pub visibility: Visibility,
    /// Whether the user said it.
    pub is_prompt: bool,
}

impl Message {
    fn is_active(&self) -> bool {
        self.visibility == Visibility::Active
    }
}

/// One place in the joined conversation.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Line {
    /// Both have it; these are our message and theirs.
    Both(Message, Message),
    /// Only we have it.
    Ours(Message),
    /// Only they have it.
    Theirs(Message),
}

/// An edited message's other wording, which is kept as an undone message at the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spare {
    /// Our message with this id, before it takes theirs.
    Ours(i64),
    /// Their message with this id.
    Theirs(i64),
}

/// What a merge does to one conversation. Our messages go by their present ids.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Joined {
    /// Its order, less any of ours that their rewrite dropped.
    pub lines: Vec<Line>,
    /// Each of our messages that takes the text and details of one of theirs, with that one's id.
    pub edits: Vec<(i64, i64)>,
    /// Each of ours whose visibility changes.
    pub shown: Vec<(i64, Visibility)>,
    /// Ours that go, since our store has no way to hide them.
    pub removed: Vec<i64>,
    /// The wordings that lost to the other side's.
    pub spares: Vec<Spare>,
    /// How many of theirs are not taken: we have rewritten the chat without them, or cannot hide them.
    pub left_out: u64,
    /// Whether theirs is a rewrite of ours.
    pub is_rewritten: bool,
    /// What becomes of the session's pin, title, goal and the like.
    pub state: Follow,
    /// What becomes of its end.
    pub end: Follow,
}

/// Joins two copies, each in its own order. `is_same_row` says that the session has one rowid in
/// both stores, as it does in two that were once one.
pub fn join(ours: &[Message], theirs: &[Message], stores: &Stores, is_same_row: bool) -> Joined {
    let is_followed = match stores.rewrites {
        Rewrites::Followed => true,
        Rewrites::FollowedUnlessCut => !is_cut(theirs.len() as u64, ours.len() as u64),
        Rewrites::Ignored => false,
    };
    let is_rewrite = |new, old, by| {
        is_followed && rewrite::is_rewrite(new, old, stores.fork(old), by, is_same_row)
    };
    let descent = stores.descent(is_same_row);
    let mut joined = if is_rewrite(ours, theirs, f64::INFINITY) {
        keep_ours(ours, theirs, lead::following(descent, lead::Lead::Ours))
    } else if stores.source.is_whole() && is_rewrite(theirs, ours, stores.their_time) {
        take_theirs(ours, theirs, lead::following(descent, lead::Lead::Theirs))
    } else {
        unite(ours, theirs, descent, stores.source)
    };
    if !stores.can_hide {
        joined.drop_hidden();
    }
    joined
}

fn keep_ours(ours: &[Message], theirs: &[Message], (state, end): (Follow, Follow)) -> Joined {
    let partners = pairing::of_rewrite(ours, theirs);
    let dropped =
        theirs.iter().zip(partners).filter(|(it, partner)| it.is_active() && partner.is_none());
    let lines = ours.iter().copied().map(Line::Ours).collect();
    Joined { lines, left_out: dropped.count() as u64, state, end, ..Joined::default() }
}

/// Our rows are used again where they say the same, so that few need new ids.
fn take_theirs(ours: &[Message], theirs: &[Message], (state, end): (Follow, Follow)) -> Joined {
    let partners = pairing::of_rewrite(ours, theirs);
    let mut joined = Joined { is_rewritten: true, state, end, ..Joined::default() };
    let mut wanted = alloc::vec![Visibility::Undone; ours.len()];
    for (their, partner) in theirs.iter().zip(partners) {
        joined.lines.push(partner.map_or(Line::Theirs(*their), |at| Line::Both(ours[at], *their)));
        if let Some(at) = partner {
            joined.edits.push((ours[at].entry.id, their.entry.id));
            wanted[at] = their.visibility;
        }
    }
    let changed = ours.iter().zip(wanted).filter(|(our, wanted)| our.visibility != *wanted);
    joined.shown = changed.map(|(our, wanted)| (our.entry.id, wanted)).collect();
    joined
}

fn unite(ours: &[Message], theirs: &[Message], descent: Descent, source: Source) -> Joined {
    let lines = line_up(ours, theirs);
    let (mut state, end) = lead::following(descent, lead::Lead::of(ours, theirs));
    let has_our_own = lines.iter().any(|line| matches!(line, Line::Ours(it) if it.is_active()));
    if state == Follow::Take && has_our_own {
        state = Follow::Prefer;
    }
    let mut joined = Joined { state, end, ..Joined::default() };
    let says = |side: &[Message], words| side.iter().any(|it| it.words == words);
    for line in &lines {
        let Line::Both(our, their) = line else { continue };
        let ids = (our.entry.id, their.entry.id);
        if our.is_active() && !their.is_active() {
            joined.shown.push((ids.0, their.visibility));
        }
        match (state, our.words == their.words) {
            // What a salvage reads may be garbled, so it never replaces a text.
            _ if matches!(source, Source::Salvage { .. }) => {}
            (Follow::Take, _) => joined.edits.push(ids),
            (Follow::Keep, _) | (_, true) => {}
            _ if says(ours, their.words) => {}
            (Follow::Fill, false) => joined.spares.push(Spare::Theirs(ids.1)),
            (Follow::Prefer, false) => {
                joined.edits.push(ids);
                joined.spares.push(Spare::Ours(ids.0));
            }
        }
    }
    Joined { lines, ..joined }
}

impl Joined {
    /// Does what a release without hidden messages would have: it deletes them.
    fn drop_hidden(&mut self) {
        let before = self.lines.len();
        self.lines.retain(|line| !matches!(line, Line::Theirs(it) if !it.is_active()));
        self.left_out += (before - self.lines.len() + self.spares.len()) as u64;
        self.removed = self.shown.drain(..).map(|(id, _)| id).collect();
        self.lines.retain(
            |line| !matches!(line, Line::Both(our, _) if self.removed.contains(&our.entry.id)),
        );
        self.spares.clear();
    }

    /// Gives ids to the lines so that they rise; see [`place`].
    ///
    /// One of theirs keeps its id only if our store has never given that out, or gave it to this very
    /// message: both sides then agree on a later one, or it is among the `completed`, of which we had a
    /// part. `is_vacant` says whether we have no such row.
    pub fn place(
        &self,
        stores: &Stores,
        last_id: &mut i64,
        completed: &[i64],
        mut is_vacant: impl FnMut(i64) -> bool,
    ) -> Option<Vec<Placement>> {
        let agreed = self.lines.iter().filter_map(|line| match line {
            Line::Both(our, their) if our.entry.id == their.entry.id => Some(our.entry.id),
            _ => None,
        });
        let agreed = agreed.max().unwrap_or(i64::MIN);
        let slots = self.lines.iter().map(|line| match *line {
            Line::Both(our, their) => Slot::Both(our.entry, their.entry),
            Line::Ours(our) => Slot::Ours(our.entry),
            Line::Theirs(their) => Slot::Theirs(their.entry),
        });
        let is_free = |id| {
            id > stores.our_sequence || completed.contains(&id) || (id < agreed && is_vacant(id))
        };
        place(&Vec::from_iter(slots), last_id, is_free)
    }
}
