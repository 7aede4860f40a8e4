//! What a name is, read from what Hermes itself keeps, so that either tool's changes count.

use serde::Serialize;

use super::ProfileName;

/// What stands at `profiles/<name>`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Folder {
    /// Nothing.
    #[default]
    Absent,
    /// Only what a late write leaves: empty folders, logs, caches and lock files.
    Shell,
    /// Files that someone may want, but none that makes a profile.
    Stray,
    /// A profile: it has a configuration, a store or another identity file.
    Profile,
}

/// What the disk shows of one name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Sighting {
    /// Its folder.
    pub folder: Folder,
    /// Whether `profiles/.deleted/<name>` exists.
    pub tombstone: bool,
}

/// The state of a name.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(tag = "state", rename_all = "kebab-case")]
pub enum Lifecycle {
    /// Nothing is known of it.
    Absent,
    /// A profile in use.
    Live,
    /// A live profile was once called this.
    Renamed {
        /// Its present name.
        renamed_to: ProfileName,
    },
    /// Deleted.
    Tombstoned,
}

/// A folder under a name that is not live.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Ghost {
    /// Brought back by a late write, with no data. The only kind that may be swept.
    Shell,
    /// Holds files, but is no profile.
    Stray,
    /// A real profile under a tombstone.
    Hidden,
}

impl Sighting {
    /// Whether Hermes would list it.
    pub fn is_live(self) -> bool {
        self.folder == Folder::Profile && !self.tombstone
    }

    /// Whether a profile can be put here without losing anything.
    pub fn is_vacant(self) -> bool {
        matches!(self.folder, Folder::Absent | Folder::Shell)
    }

    /// The name's state. `heir` is the live profile that lists it among its previous names.
    pub fn lifecycle(self, heir: Option<ProfileName>) -> Lifecycle {
        match heir {
            _ if self.tombstone => Lifecycle::Tombstoned,
            _ if self.is_live() => Lifecycle::Live,
            Some(renamed_to) => Lifecycle::Renamed { renamed_to },
            None => Lifecycle::Absent,
        }
    }

    /// What is wrong with the folder, if anything.
    pub fn ghost(self) -> Option<Ghost> {
        match self.folder {
            Folder::Shell => Some(Ghost::Shell),
            Folder::Stray => Some(Ghost::Stray),
            Folder::Profile if self.tombstone => Some(Ghost::Hidden),
            Folder::Profile | Folder::Absent => None,
        }
    }
}
