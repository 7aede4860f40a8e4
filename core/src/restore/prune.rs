//! Which snapshots prune and the guard's rotation may remove, and why the others stay.
//!
//! Snapshots are judged from the newest to the oldest. One that [`Retention`] would let go is set
//! against the nearest newer one that stays, or else against the home, and is spared if it is the
//! last copy of something. Looking into a snapshot is costly, so the machine asks only for the facts
//! that its next judgement needs, and for each of them once. It removes nothing: its outcome is the
//! plan.

use alloc::collections::BTreeMap;
use alloc::string::String;
use alloc::vec::Vec;

use serde::Serialize;

use super::loss::{self, Entries};
use super::retention::{Retention, Shortfall};
use super::thin::Thinning;
use crate::{Machine, Step};

/// A snapshot, as a listing shows it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Listed {
    /// Its age in seconds; 0 if the clock has since gone back.
    pub age: u64,
    /// Whether someone has pinned it.
    pub pinned: bool,
    /// Whether an unfinished guard needs it.
    pub needed: bool,
    /// How many messages it has of a [large loss](super::compare) that was seen and still stands.
    pub lost_messages: u64,
    /// Whether it has anything that a recent update took, however little.
    pub has_what_was_taken: bool,
}

/// What a snapshot is compared with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Later {
    /// The snapshot at this place in the list.
    Snapshot(usize),
    /// The home as it is now.
    Home,
}

/// A store whose rows are sound.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct History {
    /// How many messages it has.
    pub messages: u64,
    /// Whether it has any session or message.
    pub has_rows: bool,
}

/// A file other than the store.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct File {
    /// Whether it is a database.
    pub is_database: bool,
    /// What it holds; `None` if it is damaged or has been altered.
    pub entries: Option<Entries>,
}

/// What a snapshot or a home holds.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Holdings {
    /// Its store, if that is good.
    pub history: Option<History>,
    /// Its other files, by path.
    pub files: BTreeMap<String, File>,
}

impl Holdings {
    fn entries(&self, path: &str) -> Option<&Entries> {
        self.files.get(path)?.entries.as_ref()
    }
}

/// What the machine asks for. All of it only reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Effect {
    /// Say what this holds. A snapshot's manifest is taken at its word.
    Survey(Later),
    /// Say what this snapshot holds, after hashing its files and checking its databases.
    Prove(usize),
    /// Count this snapshot's messages that the other lacks.
    CountLacking(usize, Later),
    /// Say whether the home has lost this snapshot's messages to a rollback.
    Weigh(usize),
}

/// What the world answers.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Reply {
    /// To [`Effect::Survey`] and [`Effect::Prove`].
    Holds(Holdings),
    /// To [`Effect::CountLacking`].
    Lacks(u64),
    /// To [`Effect::Weigh`].
    Weighed(Shortfall),
    /// It could not be read.
    Failed,
}

/// Why a snapshot stays that the rules of age and number would let go.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(tag = "reason", rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Reason {
    /// Someone has pinned it.
    Pinned,
    /// An unfinished guard needs it.
    Needed,
    /// No newer snapshot that stays has a good copy of this database.
    LastGoodCopy {
        /// The database's path in the home.
        file: String,
    },
    /// The store was rolled back, and lacks messages that it has.
    RolledBack {
        /// How many.
        messages: u64,
    },
    /// A fifth or more of its messages, or much of one long conversation, are in no later copy.
    LostMessages {
        /// How many the store lacks.
        messages: u64,
    },
    /// A fifth or more of this file's entries are not in its next copy, nor back in the home.
    LostEntries {
        /// The file's path in the home.
        file: String,
    },
    /// It has something that the update after it took.
    TakenByUpdate,
    /// It, or what it must be compared with, could not be read.
    Unreadable,
}

/// What becomes of a snapshot.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Fate {
    /// The rules of age and number keep it.
    Wanted,
    /// They would not, and it stays.
    Spared(Reason),
    /// It may be removed.
    Goes,
}

/// The machine. Its outcome is the fate of each snapshot, in the order of the list.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Prune {
    /// For each snapshot, whether the rules of age and number keep it.
    wanted: Vec<bool>,
    listed: Vec<Listed>,
    answers: BTreeMap<Effect, Reply>,
    fates: Vec<Fate>,
    pending: Option<Effect>,
}

/// What ends a judgement before it has found that the snapshot may go.
enum Stop {
    Ask(Effect),
    Spare(Reason),
}

impl Prune {
    /// Judges one profile's snapshots.
    pub fn new(retention: Retention, newest_first: Vec<Listed>) -> Self {
        let wants = |(at, listed): (usize, &Listed)| retention.wants(at, listed.age);
        Self::begin(newest_first.iter().enumerate().map(wants).collect(), newest_first)
    }

    /// As [`Self::new`], by hour, day, week and month. `now` is in Unix seconds.
    pub fn thinning(thinning: Thinning, now: u64, newest_first: Vec<Listed>) -> Self {
        let ages = Vec::from_iter(newest_first.iter().map(|listed| listed.age));
        Self::begin(thinning.wanted(now, &ages), newest_first)
    }

    fn begin(wanted: Vec<bool>, listed: Vec<Listed>) -> Self {
        let (answers, fates) = Default::default();
        let mut machine = Self { wanted, listed, answers, fates, pending: None };
        machine.go_on();
        machine
    }

    fn go_on(&mut self) {
        self.pending = None;
        while let Some(listed) = self.listed.get(self.fates.len()) {
            let fate = match self.judge(self.fates.len(), *listed) {
                Ok(fate) => fate,
                Err(Stop::Spare(reason)) => Fate::Spared(reason),
                Err(Stop::Ask(effect)) => return self.pending = Some(effect),
            };
            self.fates.push(fate);
        }
    }

    fn judge(&self, at: usize, listed: Listed) -> Result<Fate, Stop> {
        if self.wanted[at] {
            return Ok(Fate::Wanted);
        }
        if listed.pinned {
            return Ok(Fate::Spared(Reason::Pinned));
        }
        if listed.needed {
            return Ok(Fate::Spared(Reason::Needed));
        }
        if listed.lost_messages > 0 {
            return Ok(Fate::Spared(Reason::LostMessages { messages: listed.lost_messages }));
        }
        // Proving takes longer, and matters only for a snapshot that would stay on its own word.
        match self.look_for_last_copies(at, self.holdings(Effect::Survey(Later::Snapshot(at)))?) {
            Err(Stop::Spare(_)) => self.look_for_last_copies(at, self.holdings(Effect::Prove(at))?),
            other => other,
        }?;
        Ok(if listed.has_what_was_taken { Fate::Spared(Reason::TakenByUpdate) } else { Fate::Goes })
    }

    fn look_for_last_copies(&self, at: usize, own: &Holdings) -> Result<(), Stop> {
        if let Some(history) = own.history {
            self.judge_history(at, history)?;
        }
        own.files.iter().try_for_each(|(path, file)| self.judge_file(path, file))
    }

    fn judge_history(&self, at: usize, own: History) -> Result<(), Stop> {
        // Snapshots of a store that was just emptied must not push out its history.
        let will_do =
            |later: &Holdings| later.history.is_some_and(|it| it.has_rows || !own.has_rows);
        let Some((next, _)) = self.next_staying(will_do)? else {
            return Err(Stop::Spare(Reason::LastGoodCopy { file: "state.db".into() }));
        };
        let lacking = self.lacking(at, Later::Snapshot(next))?;
        if lacking == 0 {
            return Ok(());
        }
        match self.answer(Effect::Weigh(at))? {
            Reply::Weighed(Shortfall::Nothing) => {}
            Reply::Weighed(Shortfall::Lost(messages)) => {
                return Err(Stop::Spare(Reason::RolledBack { messages: *messages }));
            }
            _ => return Err(Stop::Spare(Reason::Unreadable)),
        }
        if loss::is_large(lacking, own.messages) {
            let messages = self.lacking(at, Later::Home)?;
            if loss::is_large(messages, own.messages) {
                return Err(Stop::Spare(Reason::LostMessages { messages }));
            }
        }
        Ok(())
    }

    fn judge_file(&self, path: &str, own: &File) -> Result<(), Stop> {
        let Some(entries) = &own.entries else { return Ok(()) };
        let has_good_copy = |later: &Holdings| match later.files.get(path) {
            Some(file) => file.entries.is_some(),
            // A plain file that was not there then is simply gone.
            None => !own.is_database,
        };
        let later = match self.next_staying(has_good_copy)? {
            Some((_, later)) => later,
            None if own.is_database => {
                return Err(Stop::Spare(Reason::LastGoodCopy { file: path.into() }));
            }
            None => self.holdings(Effect::Survey(Later::Home))?,
        };
        let none = Entries::default();
        if !entries.largely_gone_from(later.entries(path).unwrap_or(&none)) {
            return Ok(());
        }
        let now = self.holdings(Effect::Survey(Later::Home))?.entries(path);
        if now.is_some_and(|now| entries.are_back_in(now)) {
            return Ok(());
        }
        Err(Stop::Spare(Reason::LostEntries { file: path.into() }))
    }

    /// Of the snapshots judged so far, the oldest that stays and is proved to be what is wanted.
    fn next_staying(
        &self,
        will_do: impl Fn(&Holdings) -> bool,
    ) -> Result<Option<(usize, &Holdings)>, Stop> {
        let staying = self.fates.iter().enumerate().filter(|(_, fate)| **fate != Fate::Goes);
        for (at, _) in staying.rev() {
            match self.answer(Effect::Prove(at))? {
                Reply::Holds(holdings) if will_do(holdings) => return Ok(Some((at, holdings))),
                _ => {}
            }
        }
        Ok(None)
    }

    fn answer(&self, question: Effect) -> Result<&Reply, Stop> {
        self.answers.get(&question).ok_or(Stop::Ask(question))
    }

    fn holdings(&self, question: Effect) -> Result<&Holdings, Stop> {
        match self.answer(question)? {
            Reply::Holds(holdings) => Ok(holdings),
            _ => Err(Stop::Spare(Reason::Unreadable)),
        }
    }

    fn lacking(&self, at: usize, later: Later) -> Result<u64, Stop> {
        match self.answer(Effect::CountLacking(at, later))? {
            Reply::Lacks(count) => Ok(*count),
            _ => Err(Stop::Spare(Reason::Unreadable)),
        }
    }
}

impl Machine for Prune {
    type Effect = Effect;
    type Reply = Reply;
    type Outcome = Vec<Fate>;

    fn step(&self) -> Step<Effect, Vec<Fate>> {
        self.pending.map_or_else(|| Step::Finish(self.fates.clone()), Step::Do)
    }

    fn resume(&mut self, reply: Reply) {
        if let Some(question) = self.pending {
            self.answers.insert(question, reply);
            self.go_on();
        }
    }
}

/// Why a store that was set aside stays, however old it is. `lacking` counts its messages that the
/// live store lacks, and `messages` all of them, where it is sound enough to tell.
pub fn spare_set_aside(is_owed: bool, lacking: u64, messages: u64) -> Option<Reason> {
    if is_owed {
        return Some(Reason::Needed);
    }
    loss::is_large(lacking, messages).then_some(Reason::LostMessages { messages: lacking })
}
