//! Joining two copies of one conversation.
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
pub fn align(ours: &[Entry], theirs: &[Entry]) -> Vec<Slot> {
    let mut partner_of_ours = vec![None; ours.len()];
    let mut partner_of_theirs = vec![None; theirs.len()];
    let keys: [fn(&Entry) -> Option<u128>; 2] =
        [|entry| Some(entry.content), |entry| entry.identity];
    for key in keys {
        let mut unmatched = BTreeMap::<_, VecDeque<_>>::new();
        for (at, entry) in ours.iter().enumerate().filter(|(at, _)| partner_of_ours[*at].is_none())
        {
            unmatched.entry(key(entry)).or_default().push_back(at);
        }
        unmatched.remove(&None);
        for (entry, partner) in
            theirs.iter().zip(&mut partner_of_theirs).filter(|(_, partner)| partner.is_none())
        {
            *partner = unmatched.get_mut(&key(entry)).and_then(VecDeque::pop_front);
            if let Some(at) = *partner {
                partner_of_ours[at] = Some(*entry);
            }
        }
    }

    let mut slots = Vec::new();
    let mut rest = ours.iter().zip(partner_of_ours).enumerate().peekable();
    let slot = |(_, (ours, partner)): (usize, (&Entry, Option<Entry>))| {
        partner.map_or(Slot::Ours(*ours), |theirs| Slot::Both(*ours, theirs))
    };
    for (entry, partner) in theirs.iter().zip(partner_of_theirs) {
        let comes_first =
            |(at, (our, our_partner)): &(usize, (&Entry, Option<Entry>))| match partner {
                Some(partner) => *at <= partner,
                // The digest breaks ties, so that it does not matter which side is "ours".
                None => {
                    our_partner.is_none() && (our.time, our.content) <= (entry.time, entry.content)
                }
            };
        while let Some(next) = rest.next_if(comes_first) {
            slots.push(slot(next));
        }
        if partner.is_none() {
            slots.push(Slot::Theirs(*entry));
        }
    }
    slots.extend(rest.map(slot));
    slots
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
