//! Putting the messages of two copies of one conversation in one order, and giving them ids.
//!
//! Row ids mean nothing across stores, so messages are matched by what they say and when, or by
//! their own identity. Matching is one to one, which keeps a message that was really said twice.

use alloc::collections::{BTreeMap, VecDeque};
use alloc::vec;
use alloc::vec::Vec;

/// One message, reduced to what matching needs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Entry {
    /// Its row id in its own store.
    pub id: i64,
    /// When it was said, in Unix seconds.
    pub time: f64,
    /// A digest of its role, time and content.
    pub content: u128,
    /// A digest of its `message_uid`, which survives edits.
    pub identity: Option<u128>,
}

/// One place in the joined conversation.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Slot {
    /// Both have it; these are our entry and theirs.
    Both(Entry, Entry),
    /// Only we have it.
    Ours(Entry),
    /// Only they have it.
    Theirs(Entry),
}

/// Joins two conversations, each in its own order.
///
/// Both orders are kept, and ours wins where they contradict each other. What only one side has is
/// interleaved by time.
#[deprecated(note = "it knows nothing of hidden or rewritten messages; see `join::join`")]
pub fn align(ours: &[Entry], theirs: &[Entry]) -> Vec<Slot> {
    let mut pairs = Pairs::new(ours.len(), theirs.len());
    pairs.by(|at| Some(ours[at].content), |at| Some(theirs[at].content));
    pairs.by(|at| ours[at].identity, |at| theirs[at].identity);
    let slot = |turn| match turn {
        Turn::Both(our, their) => Slot::Both(ours[our], theirs[their]),
        Turn::Ours(our) => Slot::Ours(ours[our]),
        Turn::Theirs(their) => Slot::Theirs(theirs[their]),
    };
    pairs.interleave(|at| ours[at], |at| theirs[at]).into_iter().map(slot).collect()
}

/// The place on the other side of each message's counterpart.
pub(super) struct Pairs {
    of_ours: Vec<Option<usize>>,
    pub(super) of_theirs: Vec<Option<usize>>,
}

/// A [`Slot`], by places.
pub(super) enum Turn {
    Both(usize, usize),
    Ours(usize),
    Theirs(usize),
}

impl Pairs {
    pub(super) fn new(ours: usize, theirs: usize) -> Self {
        Self { of_ours: vec![None; ours], of_theirs: vec![None; theirs] }
    }

    /// Pairs those that have no counterpart yet and share a key, first with first.
    pub(super) fn by<K: Ord>(
        &mut self,
        ours: impl Fn(usize) -> Option<K>,
        theirs: impl Fn(usize) -> Option<K>,
    ) {
        let mut single = BTreeMap::<K, VecDeque<usize>>::new();
        for at in (0..self.of_ours.len()).filter(|at| self.of_ours[*at].is_none()) {
            if let Some(key) = ours(at) {
                single.entry(key).or_default().push_back(at);
            }
        }
        for (at, partner) in self.of_theirs.iter_mut().enumerate().filter(|it| it.1.is_none()) {
            *partner = theirs(at).and_then(|key| single.get_mut(&key)?.pop_front());
            if let Some(our) = *partner {
                self.of_ours[our] = Some(at);
            }
        }
    }

    /// Both orders as one. What only one side has is interleaved by time.
    pub(super) fn interleave(
        &self,
        ours: impl Fn(usize) -> Entry,
        theirs: impl Fn(usize) -> Entry,
    ) -> Vec<Turn> {
        let (mut turns, mut rest) = (Vec::new(), (0..self.of_ours.len()).peekable());
        let turn =
            |our: usize| self.of_ours[our].map_or(Turn::Ours(our), |their| Turn::Both(our, their));
        // The digest breaks ties, so that it does not matter which side is "ours".
        let order = |entry: Entry| (entry.time, entry.content);
        for (their, partner) in self.of_theirs.iter().enumerate() {
            let comes_first = |our: &usize| match partner {
                Some(partner) => our <= partner,
                None => self.of_ours[*our].is_none() && order(ours(*our)) <= order(theirs(their)),
            };
            while let Some(our) = rest.next_if(comes_first) {
                turns.push(turn(our));
            }
            turns.extend(partner.is_none().then_some(Turn::Theirs(their)));
        }
        turns.extend(rest.map(turn));
        turns
    }
}

/// A row that a merge writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placement {
    /// Their message `from` becomes our `to`.
    Add {
        /// Its id in their store.
        from: i64,
        /// Its id in ours.
        to: i64,
    },
    /// Our message `from` becomes `to`, so as to follow one that is added.
    Renumber {
        /// Its present id.
        from: i64,
        /// Its new id.
        to: i64,
    },
}

/// Gives ids to a joined conversation so that they rise, since Hermes orders messages by id.
///
/// An added message keeps its id if that is free and fits; otherwise it and all that follow get
/// fresh ones. `last_id` is the highest id of either store or of any earlier placement. `None`
/// means that the ids have run out.
pub fn place(
    slots: &[Slot],
    last_id: &mut i64,
    mut is_free: impl FnMut(i64) -> bool,
) -> Option<Vec<Placement>> {
    let our_id = |slot: &Slot| match slot {
        Slot::Both(ours, _) | Slot::Ours(ours) => Some(ours.id),
        Slot::Theirs(_) => None,
    };
    let mut later_ids = slots.iter().filter_map(our_id).peekable();
    let mut placements = Vec::new();
    let mut previous = None;
    for slot in slots {
        let (Slot::Both(entry, _) | Slot::Ours(entry) | Slot::Theirs(entry)) = slot;
        let (from, is_ours) = (entry.id, our_id(slot).is_some());
        later_ids.next_if(|_| is_ours);
        let fits = previous < Some(from)
            && (is_ours || (later_ids.peek().is_none_or(|next| from < *next) && is_free(from)));
        if !fits {
            *last_id = last_id.checked_add(1)?;
        }
        let to = if fits { from } else { *last_id };
        previous = Some(to);
        match (is_ours, fits) {
            (true, true) => {}
            (true, false) => placements.push(Placement::Renumber { from, to }),
            (false, _) => placements.push(Placement::Add { from, to }),
        }
    }
    Some(placements)
}
