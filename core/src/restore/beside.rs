//! Whether an older store may be installed under a program that has the present one open.
//!
//! Such a program migrates the schema only when it opens the store, and makes a chat's row only when
//! the chat begins. Take either away, and its later writes fail.

use crate::Holders;

/// What the older store would take from a program that is running.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Takes {
    /// A table or a column. That counts too if the present schema cannot be read.
    pub columns: bool,
    /// A chat that has not ended.
    pub open_chat: bool,
}

/// What may be done.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Leave {
    /// Install it.
    Install,
    /// Install it, and say that the program still remembers what is gone.
    InstallAndRestart,
    /// Change nothing, and name the program.
    HoldBack,
}

impl Takes {
    /// Decides, given who has the store open.
    pub fn beside(self, holders: Holders) -> Leave {
        match (holders, self.columns || self.open_chat) {
            (Holders::None, _) | (Holders::Unknown, false) => Leave::Install,
            (Holders::Some, false) => Leave::InstallAndRestart,
            (_, true) => Leave::HoldBack,
        }
    }
}
