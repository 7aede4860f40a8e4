//! The dictionary of one run.

use alloc::vec;
use alloc::vec::Vec;

use super::mix;
use super::tokenizer::Token;

/// The distinct terms, numbered from 0 in the order first seen.
pub(super) struct Terms {
    /// An open-addressed table, at most half full.
    slots: Vec<Slot>,
    text: Vec<u8>,
    /// Where each term starts in `text`, and then where the last one ends.
    starts: Vec<usize>,
}

#[derive(Clone, Copy)]
struct Slot {
    key: u64,
    term: u32,
    count: u32,
}

const VACANT: Slot = Slot { key: 0, term: u32::MAX, count: 0 };

impl Default for Terms {
    fn default() -> Self {
        Self { slots: vec![VACANT; 1024], text: Vec::new(), starts: vec![0] }
    }
}

impl Terms {
    /// Counts one token, and returns its term's number.
    #[inline(always)]
    pub(super) fn count(&mut self, token: Token<'_>) -> u32 {
        let mut at = mix(token.key) as usize;
        loop {
            at &= self.slots.len() - 1;
            let Slot { key, term, .. } = self.slots[at];
            if term == VACANT.term {
                return self.add(at, token);
            }
            if key == token.key && (token.long.is_empty() || self.bytes(term) == token.long) {
                self.slots[at].count += 1;
                return term;
            }
            at += 1;
        }
    }

    #[inline(never)]
    fn add(&mut self, at: usize, token: Token<'_>) -> u32 {
        let term = self.len() as u32;
        self.slots[at] = Slot { key: token.key, term, count: 1 };
        token.append_to(&mut self.text);
        self.starts.push(self.text.len());
        if self.len() * 2 > self.slots.len() {
            let mut slots = vec![VACANT; self.slots.len() * 2];
            let mask = slots.len() - 1;
            for slot in self.slots.iter().filter(|slot| slot.term != VACANT.term) {
                let mut at = mix(slot.key) as usize & mask;
                while slots[at].term != VACANT.term {
                    at = (at + 1) & mask;
                }
                slots[at] = *slot;
            }
            self.slots = slots;
        }
        term
    }

    pub(super) fn bytes(&self, term: u32) -> &[u8] {
        &self.text[self.starts[term as usize]..self.starts[term as usize + 1]]
    }

    fn len(&self) -> usize {
        self.starts.len() - 1
    }

    /// Roughly how many bytes they will need while they are sorted.
    pub(super) fn footprint(&self) -> usize {
        self.len() * 80 + self.text.len()
    }

    /// How many tokens each term has.
    pub(super) fn counts(&self) -> Vec<u32> {
        let mut counts = vec![0; self.len()];
        for slot in &self.slots {
            if let Some(count) = counts.get_mut(slot.term as usize) {
                *count = slot.count;
            }
        }
        counts
    }

    pub(super) fn in_order(&self) -> Vec<u32> {
        let prefixed = (0..self.len() as u32).map(|term| (prefix(self.bytes(term)), term));
        let mut order: Vec<_> = prefixed.collect();
        order.sort_unstable_by_key(|entry| entry.0);
        for ties in order.chunk_by_mut(|a, b| a.0 == b.0) {
            ties.sort_unstable_by_key(|entry| self.bytes(entry.1));
        }
        order.into_iter().map(|entry| entry.1).collect()
    }

    pub(super) fn clear(&mut self) {
        self.slots.fill(VACANT);
        self.text.clear();
        self.starts.truncate(1);
    }
}

/// A number that sorts as a term's first eight bytes do.
#[inline]
pub(super) fn prefix(term: &[u8]) -> u64 {
    if let Some(start) = term.first_chunk() {
        return u64::from_be_bytes(*start);
    }
    term.iter().zip((0..8).rev()).fold(0, |all, (byte, at)| all | u64::from(*byte) << (8 * at))
}
