//! Telling a large loss from everyday change.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::string::String;
use alloc::vec::Vec;

/// With fewer things than this, losing nearly all of them is no more than an edit or two.
const SEVERAL: u64 = 5;

/// Whether `gone` of `had` things is a large loss: a fifth or more.
pub fn is_large(gone: u64, had: u64) -> bool {
    gone > 0 && gone.saturating_mul(5) >= had
}

pub(super) fn is_nearly_all(gone: u64, had: u64) -> bool {
    had >= SEVERAL && gone.saturating_mul(5) >= had.saturating_mul(4)
}

/// What a file holds, as a count under each name: of the values under a key of a settings file, of
/// the rows of a table, of the lines of prose. Editing an entry changes no count.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Entries {
    counts: BTreeMap<String, u64>,
    /// A digest of each line, or of each row's id, which shows if others have taken their place.
    digests: BTreeSet<u64>,
    /// The files that belong to an entry, such as a skill's scripts.
    parts: BTreeSet<String>,
}

/// It shows no name and no digest: both may come from a file of secrets.
impl core::fmt::Debug for Entries {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.debug_tuple("Entries").field(&self.total()).finish()
    }
}

impl Entries {
    /// Adds the digests of entries that have no names of their own.
    pub fn with_digests(mut self, digests: impl IntoIterator<Item = u64>) -> Self {
        self.digests.extend(digests);
        self
    }

    /// Adds the names of files that belong to an entry, each as `ENTRY/PATH`.
    pub fn with_parts(mut self, parts: impl IntoIterator<Item = String>) -> Self {
        self.parts.extend(parts);
        self
    }

    /// The parts of the entries that `later` still has: how many there were, and those that it lacks.
    pub(super) fn parts_missing_in<'a>(&'a self, later: &'a Self) -> (u64, Vec<&'a String>) {
        let stays = |part: &&String| {
            part.split_once('/').is_some_and(|(entry, _)| later.counts.contains_key(entry))
        };
        let had = self.parts.iter().filter(stays).count() as u64;
        (had, self.parts.difference(&later.parts).filter(stays).collect())
    }

    /// How many there are.
    pub fn total(&self) -> u64 {
        self.counts.values().fold(0, |sum, count| sum.saturating_add(*count))
    }

    /// Each name under which `later` has fewer, with how many fewer.
    pub(super) fn missing_in<'a>(
        &'a self,
        later: &'a Self,
    ) -> impl Iterator<Item = (&'a String, u64)> {
        let left = |name| later.counts.get(name).copied().unwrap_or(0);
        let missing =
            self.counts.iter().map(move |(name, count)| (name, count.saturating_sub(left(name))));
        missing.filter(|(_, count)| *count > 0)
    }

    /// Whether a fifth of these are not in `later`, or nearly all of one list or table, or whether
    /// others have taken the place of nearly all.
    pub fn largely_gone_from(&self, later: &Self) -> bool {
        let gone = self.missing_in(later).fold(0, |sum: u64, (_, count)| sum.saturating_add(count));
        is_large(gone, self.total()) || self.loses_a_list_in(later) || self.are_replaced_in(later)
    }

    pub(super) fn loses_a_list_in(&self, later: &Self) -> bool {
        self.missing_in(later).any(|(name, missing)| is_nearly_all(missing, self.counts[name]))
    }

    pub(super) fn are_replaced_in(&self, later: &Self) -> bool {
        is_nearly_all(self.replaced_in(later), self.digests.len() as u64)
    }

    /// Whether `later` has these very entries again, and not only as many.
    pub fn are_back_in(&self, later: &Self) -> bool {
        !self.largely_gone_from(later)
            && !is_large(self.replaced_in(later), self.digests.len() as u64)
    }

    fn replaced_in(&self, later: &Self) -> u64 {
        self.digests.difference(&later.digests).count() as u64
    }
}

/// Counts under one name add up.
impl FromIterator<(String, u64)> for Entries {
    fn from_iter<I: IntoIterator<Item = (String, u64)>>(counts: I) -> Self {
        let mut entries = Self::default();
        for (name, count) in counts {
            let sum = entries.counts.entry(name).or_default();
            *sum = sum.saturating_add(count);
        }
        entries
    }
}
