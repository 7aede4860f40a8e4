//! Installing a restore's files, other than the store: compare, keep, install, for each in turn.
//!
//! The snapshot that undoes the restore has each file as it was then. One that has been written to
//! since is in no copy. While the person who asked is still waiting, that file is set aside and
//! then replaced. If the restore was cut short and a later command finishes it, the write came after
//! the restore in every sense that matters to its author, so the file is left as it is.

use crate::{Failure, Machine, Step};

/// How often a file is set aside before it is left to whoever keeps writing it.
const MOST_KEEPS: u8 = 3;

/// What the machine asks for. A number is a file's place in the restore's list.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Effect {
    /// Compare the live file with its last copy.
    Compare(usize),
    /// Set the live file aside. That is its last copy from now on.
    Keep(usize),
    /// Put the staged file in its place, or remove it if the snapshot has none.
    Install(usize),
    /// Note for the report that it was not restored.
    Leave(usize),
}

/// How a live file stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Live {
    /// Nothing is left to do for it.
    Installed,
    /// It is as its last copy has it.
    Kept,
    /// It has been written, made or removed since that copy.
    Changed,
    /// There is no copy to compare it with.
    Unkept,
    /// Its successor is no longer staged, and was not installed.
    Unstaged,
}

/// What the world answers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reply {
    /// The effect happened.
    Done,
    /// It did not.
    Failed(Failure),
    /// To [`Effect::Compare`].
    Compared(Live),
}

/// Every file is installed or noted, or why not. Running the machine again goes on.
pub type Outcome = Result<(), Failure>;

/// The machine.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct InstallFiles {
    count: usize,
    resumed: bool,
    /// How often the present file has been set aside.
    keeps: u8,
    next: Step<Effect, Outcome>,
}

impl InstallFiles {
    /// Installs `count` files, for the command that was asked to.
    pub fn new(count: usize) -> Self {
        let mut machine = Self { count, resumed: false, keeps: 0, next: Step::Finish(Ok(())) };
        machine.next = machine.begin(0);
        machine
    }

    /// Installs those that a killed run left.
    pub fn resume_from_journal(count: usize) -> Self {
        Self { resumed: true, ..Self::new(count) }
    }

    fn begin(&mut self, file: usize) -> Step<Effect, Outcome> {
        self.keeps = 0;
        if file < self.count { Step::Do(Effect::Compare(file)) } else { Step::Finish(Ok(())) }
    }
}

impl Machine for InstallFiles {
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
        self.next = match (effect, reply) {
            (Compare(file), Reply::Compared(live)) => match live {
                Live::Installed => self.begin(file + 1),
                Live::Kept => Do(Install(file)),
                Live::Unstaged => Do(Leave(file)),
                Live::Changed if self.resumed => Do(Leave(file)),
                Live::Changed | Live::Unkept if self.keeps == MOST_KEEPS => Do(Leave(file)),
                Live::Changed | Live::Unkept => Do(Keep(file)),
            },
            // Keeping takes time, in which it may be written again.
            (Keep(file), Reply::Done) => {
                self.keeps += 1;
                Do(Compare(file))
            }
            (Install(file) | Leave(file), Reply::Done) => self.begin(file + 1),
            (_, Reply::Failed(failure)) => Finish(Err(failure)),
            _ => Finish(Err(Failure::Error)),
        };
    }
}
