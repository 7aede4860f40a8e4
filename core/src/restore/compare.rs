//! What an earlier state of a home has that a later one lacks, and which of that is alarming.
//!
//! A snapshot is kept for any [large](super::loss::is_large) loss, since one too many harms nobody.
//! An alarm takes more: it must not be what people and Hermes do every day.

use alloc::collections::BTreeMap;
use alloc::string::String;
use alloc::vec::Vec;
use core::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use super::loss::{Entries, is_large, is_nearly_all};
use super::prune::Holdings;

/// Removing so many conversations, or entries of a file, is an ordinary edit.
const FEW: u64 = 2;
/// With fewer messages gone than this, a small store's undo or retry would be a fifth.
const SOME_MESSAGES: u64 = 10;
/// With fewer files gone than this, one small skill may have been rewritten.
const SOME_PARTS: u64 = 10;
/// From so many messages on, a conversation is long.
const LONG: u64 = 50;
const MOST_NAMES: usize = 20;

/// One conversation, as far as a comparison needs it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Conversation(
    /// How many messages it has, hidden ones too.
    pub u64,
    /// When it was last active, in Unix seconds.
    pub i64,
);

/// By their ids.
pub type Conversations = BTreeMap<String, Conversation>;

/// How much the entries of a file matter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Weight {
    /// Each was put there on purpose, as keys, jobs and memories are.
    Each,
    /// They come and go, and only the loss of nearly all is alarming.
    Together,
    /// Nothing is known of the file, so its loss is counted and alarms nobody.
    Unknown,
}

/// What kind of thing a file holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kind {
    /// What its entries are called, in the plural.
    pub noun: &'static str,
    /// How much they matter.
    pub weight: Weight,
    /// Whether their names may be shown. A value never is.
    pub shows_names: bool,
    /// Whether nobody changes nearly all of them at once, so that this too is a large loss.
    pub is_seldom_rewritten: bool,
}

/// What has become of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Change {
    /// It has fewer entries.
    Thinned,
    /// Others have taken the place of nearly all.
    Replaced,
    /// It is no longer there.
    Removed,
}

/// What is gone from one file or folder.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Gone {
    /// Its path in the home. A folder's ends in `/`.
    pub file: String,
    /// What has become of it.
    pub change: Change,
    /// What is counted, such as `messages` or `keys`.
    pub what: &'static str,
    /// How many are gone.
    pub count: u64,
    /// How many there were.
    pub of: u64,
    /// Of messages: how many conversations have lost any.
    pub conversations: u64,
    /// Up to twenty names of what is gone; of messages, the long conversations that were cut short.
    pub names: Vec<String>,
    /// Of the conversations that are gone whole: the earliest last activity, in Unix seconds.
    #[serde(skip)]
    pub longest_idle_since: Option<i64>,
    /// Whether anything is known of what the file is for.
    #[serde(skip)]
    pub matters: bool,
    /// Whether it is more than everyday change.
    pub is_large: bool,
}

/// Whether a conversation that is still there has lost much of a long past.
pub fn is_cut(had: u64, has: u64) -> bool {
    had >= LONG && has <= had / 2
}

/// The messages that are gone from the store `file`.
///
/// `textless` is by how many its messages with any text have become fewer. A conversation that was
/// last active at a time in `expired` has reached the age at which it is pruned.
pub fn history(
    file: &str,
    [before, now]: [&Conversations; 2],
    textless: u64,
    expired: RangeInclusive<i64>,
) -> Option<Gone> {
    let mut gone = Gone::of(file, "messages", 0);
    let (mut thinned, mut deleted, mut deleted_messages) = (0_u64, 0, 0_u64);
    for (id, &Conversation(had, last_active)) in before {
        let has = now.get(id).map(|it| it.0);
        let lost = had.saturating_sub(has.unwrap_or(0));
        (gone.of, gone.count) = (gone.of.saturating_add(had), gone.count.saturating_add(lost));
        gone.conversations += u64::from(lost > 0);
        match has {
            None if had == 0 || expired.contains(&last_active) => {}
            None => {
                (deleted, deleted_messages) = (deleted + 1, deleted_messages.saturating_add(had))
            }
            Some(has) => {
                thinned = thinned.saturating_add(lost);
                gone.names.extend(is_cut(had, has).then(|| id.clone()));
            }
        }
    }
    let removed = before.iter().filter(|(id, it)| it.0 > 0 && !now.contains_key(*id));
    gone.longest_idle_since = removed.map(|(_, it)| it.1).min();
    let blanked = textless.min(gone.of).saturating_sub(gone.count);
    gone.count += blanked;
    let unexplained = thinned.saturating_add(blanked).saturating_add(if deleted > FEW {
        deleted_messages
    } else {
        0
    });
    gone.is_large =
        !gone.names.is_empty() || (unexplained >= SOME_MESSAGES && is_large(unexplained, gone.of));
    gone.names.truncate(MOST_NAMES);
    (gone.count > 0).then_some(gone)
}

/// Whether the totals alone of `[conversations, messages]` show a large loss.
pub fn totals_show_a_loss(before: [u64; 2], now: [u64; 2]) -> bool {
    let [conversations, messages] = [0, 1].map(|at| before[at].saturating_sub(now[at]));
    !(1..=FEW).contains(&conversations)
        && messages >= SOME_MESSAGES
        && is_large(messages, before[1])
}

/// What is gone from the other files. One that cannot be read on either side is left out.
pub fn files(before: &Holdings, now: &Holdings, kind_of: impl Fn(&str, bool) -> Kind) -> Vec<Gone> {
    let none = Entries::default();
    let compare = |(path, file): (&String, &super::prune::File)| {
        let (had, kind) = (file.entries.as_ref()?, kind_of(path, file.is_database));
        let later = now.files.get(path);
        let has = later.map_or(Some(&none), |it| it.entries.as_ref())?;
        let mut gone = Gone::of(path, kind.noun, had.total());
        gone.count = had.missing_in(has).fold(0, |sum: u64, (_, count)| sum.saturating_add(count));
        let names = had.missing_in(has).map(|(name, _)| name.clone());
        let shows_names = kind.shows_names && (later.is_some() || !file.is_database);
        gone.names = names.take(if shows_names { MOST_NAMES } else { 0 }).collect();
        gone.change = match (later, gone.count) {
            (None, _) => Change::Removed,
            (_, 0) if had.are_replaced_in(has) => Change::Replaced,
            _ => Change::Thinned,
        };
        gone.matters = kind.weight != Weight::Unknown;
        let is_wiped = (later.is_none() && gone.of > 0) || (gone.count == gone.of && gone.of > 1);
        gone.is_large = match kind.weight {
            Weight::Each => is_wiped || (gone.count > FEW && is_large(gone.count, gone.of)),
            Weight::Together if file.is_database => {
                is_wiped
                    || had.loses_a_list_in(has)
                    || (gone.count >= LONG && is_large(gone.count, gone.of))
            }
            Weight::Together => is_wiped || is_nearly_all(gone.count, gone.of),
            Weight::Unknown => false,
        };
        // A small loss must not hide a large one of another sort.
        if !gone.is_large && kind.is_seldom_rewritten && had.are_replaced_in(has) {
            (gone.change, gone.names, gone.is_large) = (Change::Replaced, Vec::new(), true);
        }
        match parts(path, had, has) {
            Some(parts) if gone.count == 0 || (parts.is_large && !gone.is_large) => Some(parts),
            _ => (gone.count > 0 || gone.change != Change::Thinned).then_some(gone),
        }
    };
    before.files.iter().filter_map(compare).collect()
}

/// The files that are gone from entries which are still there.
fn parts(folder: &str, had: &Entries, has: &Entries) -> Option<Gone> {
    let (of, lost) = had.parts_missing_in(has);
    let count = lost.len() as u64;
    let names = lost.into_iter().take(MOST_NAMES).cloned().collect();
    // As many that are new may be the same files under other names.
    let fewer = count.saturating_sub(has.parts_missing_in(had).1.len() as u64);
    let is_large = fewer >= SOME_PARTS && is_nearly_all(fewer, of);
    (count > 0).then(|| Gone { count, names, is_large, ..Gone::of(folder, "files", of) })
}

impl Gone {
    fn of(file: &str, what: &'static str, of: u64) -> Self {
        let (file, change, names) = (file.into(), Change::Thinned, Vec::new());
        Self {
            file,
            change,
            what,
            count: 0,
            of,
            conversations: 0,
            names,
            longest_idle_since: None,
            matters: true,
            is_large: false,
        }
    }

    /// Whether it is large even without so many that are known to have been meant.
    pub fn is_large_beyond(&self, meant: u64) -> bool {
        let [count, of] = [self.count, self.of].map(|all| all.saturating_sub(meant));
        self.is_large && (meant == 0 || (count > FEW && is_large(count, of)))
    }

    /// Whether a loss that was large still stands. As many other entries are not the lost ones back.
    pub fn still_stands(&self) -> bool {
        self.is_large || self.change == Change::Replaced
    }
}

impl core::fmt::Display for Gone {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        let Self { file, what, count, of, .. } = self;
        match self.change {
            Change::Thinned => write!(f, "{file} lost {count} of {of} {what}"),
            Change::Replaced => write!(f, "{file} has other {what} in the place of nearly all"),
            Change::Removed => write!(f, "{file} is gone"),
        }?;
        match self.conversations {
            0 => {}
            1 => f.write_str(", in one conversation")?,
            count => write!(f, ", in {count} conversations")?,
        }
        match self.names.split_at_checked(5) {
            Some((first, [_, ..])) => write!(f, " ({}, ...)", first.join(", ")),
            _ if self.names.is_empty() => Ok(()),
            _ => write!(f, " ({})", self.names.join(", ")),
        }
    }
}
