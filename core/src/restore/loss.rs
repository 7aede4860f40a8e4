//! Telling a large loss from everyday change.

use alloc::collections::BTreeMap;
use alloc::string::String;

/// Whether `gone` of `had` things is a large loss: a fifth or more.
pub fn is_large(gone: u64, had: u64) -> bool {
    gone > 0 && gone.saturating_mul(5) >= had
}

/// What a file holds, as a count under each name: 1 for a key of a settings file, its rows for a
/// table, its lines for prose. Editing an entry changes no count.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Entries(BTreeMap<String, u64>);

impl Entries {
    /// Whether a fifth or more of these are not in `later`.
    pub fn largely_gone_from(&self, later: &Self) -> bool {
        let (mut gone, mut had) = (0_u64, 0_u64);
        for (name, count) in &self.0 {
            had = had.saturating_add(*count);
            let left = later.0.get(name).copied().unwrap_or(0);
            gone = gone.saturating_add(count.saturating_sub(left));
        }
        is_large(gone, had)
    }
}

impl FromIterator<(String, u64)> for Entries {
    fn from_iter<I: IntoIterator<Item = (String, u64)>>(counts: I) -> Self {
        Self(counts.into_iter().collect())
    }
}
