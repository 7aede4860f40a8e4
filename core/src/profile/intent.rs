//! What the journal records of a profile operation.

use serde::{Deserialize, Serialize};

use super::ProfileName;

/// An operation on a profile. The journal holds at most one for each [subject](Self::subject).
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(tag = "operation", rename_all = "kebab-case")]
pub enum Intent {
    /// Make a profile.
    Create {
        /// Its name.
        name: ProfileName,
    },
    /// Give a profile another name.
    Rename {
        /// The name it had.
        old: ProfileName,
        /// The name it gets.
        new: ProfileName,
        /// Whether the folder is known to have moved.
        moved: bool,
    },
    /// Destroy a profile.
    Delete {
        /// Its name.
        name: ProfileName,
        /// Whether the folder is known to have been moved aside.
        moved: bool,
    },
    /// Rewrite what still carries a name that is no longer live.
    Migrate {
        /// The dead name.
        old: ProfileName,
        /// The live profile that gets its rows.
        new: ProfileName,
    },
    /// Drop the routes of a name that is no longer live.
    Purge {
        /// The dead name.
        name: ProfileName,
    },
}

/// How an operation stands to what the journal holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Standing {
    /// Nothing unfinished is in its way.
    Fresh,
    /// It was begun before.
    Begun,
    /// It was begun before, and got past moving the folder.
    Moved,
    /// Another operation on one of its names must finish first.
    Blocked,
}

impl Intent {
    /// The name that it is about: the one that goes, or for a create the one that comes.
    pub fn subject(&self) -> &ProfileName {
        match self {
            Self::Create { name } | Self::Delete { name, .. } | Self::Purge { name } => name,
            Self::Rename { old, .. } | Self::Migrate { old, .. } => old,
        }
    }

    /// The name that takes over from the subject.
    pub fn target(&self) -> Option<&ProfileName> {
        match self {
            Self::Rename { new, .. } | Self::Migrate { new, .. } => Some(new),
            _ => None,
        }
    }

    /// The same operation, marked as past moving its folder.
    pub fn after_move(&self) -> Self {
        let mut marked = self.clone();
        if let Self::Rename { moved, .. } | Self::Delete { moved, .. } = &mut marked {
            *moved = true;
        }
        marked
    }

    /// What is left of a rename or delete when all but the rows are done.
    pub fn remainder(&self) -> Self {
        let name = self.subject().clone();
        match self.target() {
            Some(new) => Self::Migrate { old: name, new: new.clone() },
            None => Self::Purge { name },
        }
    }

    /// Where this operation stands, given the unfinished ones.
    pub fn standing(&self, journal: &[Self]) -> Standing {
        match journal.iter().find(|entry| self.is_same(entry)) {
            Some(Self::Rename { moved: true, .. } | Self::Delete { moved: true, .. }) => {
                Standing::Moved
            }
            Some(_) => Standing::Begun,
            None if journal.iter().any(|entry| self.waits_for(entry)) => Standing::Blocked,
            None => Standing::Fresh,
        }
    }

    /// Whether `entry` is another operation, which must finish before this one starts.
    pub fn waits_for(&self, entry: &Self) -> bool {
        match (self, entry) {
            _ if self.is_same(entry) => false,
            // Rows that wait under a name must not fall to the next profile that takes it,
            // unless that is their own profile coming back.
            (Self::Rename { old, new, .. }, Self::Migrate { old: waiting, new: owner }) => {
                new == waiting && old != owner
            }
            (Self::Rename { new, .. }, Self::Purge { name }) => new == name,
            (Self::Create { name }, Self::Migrate { .. } | Self::Purge { .. }) => {
                name == entry.subject()
            }
            (_, Self::Migrate { .. } | Self::Purge { .. }) => false,
            _ => self.names().any(|name| entry.names().any(|other| other == name)),
        }
    }

    /// Whether it makes, moves or removes the folder of `name`.
    pub fn is_moving(&self, name: &ProfileName) -> bool {
        !matches!(self, Self::Migrate { .. } | Self::Purge { .. })
            && self.names().any(|it| it == name)
    }

    fn is_same(&self, other: &Self) -> bool {
        self.after_move() == other.after_move()
    }

    fn names(&self) -> impl Iterator<Item = &ProfileName> {
        core::iter::once(self.subject()).chain(self.target())
    }
}

impl crate::Stored for Intent {
    const VERSION: u32 = 1;
}
