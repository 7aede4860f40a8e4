//! Which side has gone further, and how far its state is followed.

use core::cmp::Ordering;

use super::Message;

/// Where the other store came from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Source {
    /// Anywhere.
    #[default]
    Unknown,
    /// A snapshot of our own home.
    Snapshot,
    /// What was salvaged of a store that ours has just replaced.
    Salvage {
        /// Whether every message was.
        is_whole: bool,
    },
}

impl Source {
    /// Whether a message that it lacks was taken out on purpose.
    pub(super) fn is_whole(self) -> bool {
        self != Self::Salvage { is_whole: false }
    }
}

/// What becomes of the messages that a rewrite of a chat has left out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Rewrites {
    /// They stay out.
    #[default]
    Followed,
    /// They come back if they were much of a long conversation: someone has asked for this one.
    FollowedUnlessCut,
    /// The other side is a list of messages to add, and neither is a rewrite.
    Ignored,
}

/// What is known of the two stores as wholes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Stores {
    /// The last message id that we have given out.
    pub our_sequence: i64,
    /// The last that they have.
    pub their_sequence: i64,
    /// The lowest id that holds one message here and another there.
    pub first_clash: Option<i64>,
    /// The latest time at which theirs is known to have been current, in Unix seconds.
    pub their_time: f64,
    /// Where theirs came from.
    pub source: Source,
    /// Whether ours can hold a message that the model is not given.
    pub can_hide: bool,
    /// How far a rewrite counts.
    pub rewrites: Rewrites,
}

/// What their store is to ours.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Descent {
    /// An earlier state of it.
    Ancestor,
    /// A later state of it.
    Descendant,
    /// Neither is sure, and theirs has given out more ids.
    Ahead,
    /// Neither is sure, and it has not.
    Aside,
}

impl Stores {
    /// The highest id that both may have given out before they parted, for a chat that stood still
    /// as `old` on one side.
    pub(super) fn fork(&self, old: &[Message]) -> i64 {
        // Rewrites delete the rows that would have clashed, so the first clash may show late.
        let last = old.last().map_or(i64::MAX, |it| it.entry.id);
        let before_clash = self.first_clash.map_or(i64::MAX, |id| last.min(id.saturating_sub(1)));
        self.our_sequence.min(self.their_sequence).min(before_clash)
    }

    pub(super) fn descent(&self, is_same_row: bool) -> Descent {
        let is_one_line = is_same_row && self.first_clash.is_none();
        match (self.their_sequence.cmp(&self.our_sequence), self.source) {
            // A salvage may have cut a value short, so it is followed only where it has one.
            (Ordering::Greater | Ordering::Equal, Source::Salvage { .. }) => Descent::Ahead,
            (Ordering::Greater, _) if is_one_line => Descent::Descendant,
            (Ordering::Greater, _) => Descent::Ahead,
            (Ordering::Less, _) | (Ordering::Equal, Source::Snapshot) if is_one_line => {
                Descent::Ancestor
            }
            _ => Descent::Aside,
        }
    }
}

/// How far their values count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Follow {
    /// Not at all.
    #[default]
    Keep,
    /// Where we have none.
    Fill,
    /// Where they have one.
    Prefer,
    /// Wholly.
    Take,
}

/// Which copy of a conversation has gone further.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Lead {
    Ours,
    Theirs,
    Level,
}

impl Lead {
    /// The one with the later message, or else with more hidden ones.
    pub(super) fn of(ours: &[Message], theirs: &[Message]) -> Self {
        let reach = |side: &[Message]| {
            let latest = side.iter().map(|it| it.entry.time).fold(f64::MIN, f64::max);
            (latest, side.iter().filter(|it| !it.is_active()).count())
        };
        match reach(ours).partial_cmp(&reach(theirs)) {
            Some(Ordering::Greater) => Self::Ours,
            Some(Ordering::Less) => Self::Theirs,
            _ => Self::Level,
        }
    }
}

/// How their state is followed, and how their end is. A chat that went on has been reopened, so its
/// end goes with its messages.
pub(super) fn following(descent: Descent, lead: Lead) -> (Follow, Follow) {
    use Follow::{Fill, Keep, Prefer, Take};

    match (descent, lead) {
        (Descent::Ancestor, Lead::Ours | Lead::Level) => (Keep, Keep),
        (_, Lead::Ours) => (Fill, Keep),
        (Descent::Descendant, _) => (Take, Take),
        (Descent::Ancestor, Lead::Theirs) | (Descent::Aside, Lead::Level) => (Fill, Fill),
        (_, Lead::Theirs) => (Prefer, Take),
        (Descent::Ahead, Lead::Level) => (Prefer, Prefer),
    }
}
