//! Opening a store: check, quarantine, connect and set up, as one sequence.
//!
//! A store that is fit for use is opened with no lock. Anything else may be another opener's work
//! in progress, so it is believed only when it is seen again under the lock.

use super::{Damage, Emptiness, Obstacle, Verdict};
use crate::{Failure, Machine, Step};

/// What the store is opened for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Access {
    /// Reading: nothing is locked, made or mended.
    Read,
    /// Writing, with a broken search index left for later.
    Write,
    /// Writing, with a broken search index rebuilt first.
    WriteAndHeal,
}

/// The locks that an opener can hold, weakest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Locks {
    /// The lock under which stores are created, which Hermes takes too.
    Creation,
    /// The root's lock, and then that one.
    RootAndCreation,
}

/// What the machine asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Effect {
    /// Make the store's folder by a guarded write, which fails if its profile is gone.
    EnterHome,
    /// Check the store in constant time.
    Probe,
    /// Let go of any locks, then take these and hold them to the end.
    Lock(Locks),
    /// Let SQLite roll back a hot journal.
    Recover,
    /// Set the file and its sidecars aside.
    Quarantine,
    /// Rebuild the search indexes that failed the probe.
    Heal,
    /// Connect to the file that is there.
    Connect,
    /// Connect, and make the file if it is absent.
    Create,
    /// Run the caller's set-up step, and commit it.
    SetUp,
}

/// What the world answers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reply {
    /// The effect happened.
    Done,
    /// It did not.
    Failed(Failure),
    /// To [`Effect::Probe`].
    Probed {
        /// The store's state.
        verdict: Verdict,
        /// Whether a WAL with content lies beside it.
        has_wal: bool,
    },
}

/// How it ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Outcome {
    /// The store is open.
    Opened,
    /// This verdict rules it out.
    Unfit(Verdict),
    /// An effect failed.
    Failed(Failure),
}

/// The machine.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Open {
    access: Access,
    held: Option<Locks>,
    recovered: bool,
    next: Step<Effect, Outcome>,
}

impl Open {
    /// Opens a store.
    pub fn new(access: Access) -> Self {
        let first = if access == Access::Read { Effect::Probe } else { Effect::EnterHome };
        Self { access, held: None, recovered: false, next: Step::Do(first) }
    }

    fn for_reading(verdict: Verdict) -> Step<Effect, Outcome> {
        if verdict.rows_are_sound() || verdict == Verdict::Empty(Emptiness::NoSchema) {
            Step::Do(Effect::Connect)
        } else {
            Step::Finish(Outcome::Unfit(verdict))
        }
    }

    fn for_writing(&self, verdict: Verdict, has_wal: bool) -> Step<Effect, Outcome> {
        use Verdict::{Busy, Corrupt, Empty};

        let needed = match verdict {
            Empty(Emptiness::Abandoned) => Locks::RootAndCreation,
            _ => Locks::Creation,
        };
        Step::Do(match verdict {
            Verdict::Ok => Effect::Connect,
            Corrupt(Damage::SearchIndex) if self.access == Access::Write => Effect::Connect,
            _ if self.held < Some(needed) => Effect::Lock(needed),
            Corrupt(Damage::SearchIndex) => Effect::Heal,
            Busy(Obstacle::NeedsRecovery) if !self.recovered => Effect::Recover,
            Empty(Emptiness::Abandoned) => Effect::Quarantine,
            Empty(Emptiness::NoSchema) => Effect::Connect,
            // Beside an empty file SQLite deletes the WAL, which may be all that is left.
            Empty(_) if !has_wal => Effect::Create,
            Empty(Emptiness::Absent) if self.held < Some(Locks::RootAndCreation) => {
                Effect::Lock(Locks::RootAndCreation)
            }
            Empty(Emptiness::Absent) => Effect::Quarantine,
            Empty(_) => return Step::Finish(Outcome::Unfit(Busy(Obstacle::InUse))),
            _ => return Step::Finish(Outcome::Unfit(verdict)),
        })
    }
}

impl Machine for Open {
    type Effect = Effect;
    type Reply = Reply;
    type Outcome = Outcome;

    fn step(&self) -> Step<Effect, Outcome> {
        self.next.clone()
    }

    fn resume(&mut self, reply: Reply) {
        use Effect::*;
        use Step::{Do, Finish};

        let Do(effect) = self.next else { return };
        let only_reads = self.access == Access::Read;
        self.next = match (effect, reply) {
            (EnterHome, Reply::Done) => Do(Probe),
            (Probe, Reply::Probed { verdict, .. }) if only_reads => Self::for_reading(verdict),
            (Probe, Reply::Probed { verdict, has_wal }) => self.for_writing(verdict, has_wal),
            // The profile may have been deleted during the wait.
            (Lock(locks), Reply::Done) => {
                self.held = Some(locks);
                Do(EnterHome)
            }
            (Recover, Reply::Done) => {
                self.recovered = true;
                Do(Probe)
            }
            (Quarantine, Reply::Done) => Do(Create),
            (Heal, Reply::Done) => Do(Connect),
            (Connect | Create, Reply::Done) if !only_reads => Do(SetUp),
            (Connect | SetUp, Reply::Done) => Finish(Outcome::Opened),
            (_, Reply::Failed(failure)) => Finish(Outcome::Failed(failure)),
            _ => Finish(Outcome::Failed(Failure::Error)),
        };
    }
}
