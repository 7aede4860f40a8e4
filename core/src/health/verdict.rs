//! From what a check saw to one of four verdicts.

use serde::{Deserialize, Serialize};

use super::Obstacle;
use crate::Holders;

/// A kind of damage, mildest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Damage {
    /// A value is not UTF-8, or a virtual table that cannot be rebuilt is wrong. The store stays usable.
    Text,
    /// A full-text index is broken, or lacks messages.
    SearchIndex,
    /// An ordinary index is broken.
    Index,
    /// The schema does not load, though every table that it names is sound.
    Schema,
    /// Pages of real tables, or the file's own bookkeeping, are broken.
    Tables,
    /// The file does not begin as a database does.
    Header,
}

impl Damage {
    /// Every kind, mildest first.
    pub const ALL: [Self; 6] =
        [Self::Text, Self::SearchIndex, Self::Index, Self::Schema, Self::Tables, Self::Header];

    /// Whether rows may be gone, so that the store must take no more writes.
    pub fn is_structural(self) -> bool {
        self >= Self::Tables
    }

    /// Whether it lies in data that can be computed again from the rows.
    pub fn is_derived(self) -> bool {
        matches!(self, Self::SearchIndex | Self::Index | Self::Schema)
    }
}

/// The kinds of damage that one check found.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct DamageSet([bool; Damage::ALL.len()]);

impl DamageSet {
    /// Whether this kind was found.
    pub fn contains(self, damage: Damage) -> bool {
        self.0[damage as usize]
    }

    /// The gravest kind found.
    pub fn worst(self) -> Option<Damage> {
        Damage::ALL.into_iter().rfind(|damage| self.contains(*damage))
    }
}

impl FromIterator<Damage> for DamageSet {
    fn from_iter<I: IntoIterator<Item = Damage>>(kinds: I) -> Self {
        let mut set = Self::default();
        for kind in kinds {
            set.0[kind as usize] = true;
        }
        set
    }
}

/// What is at the store's path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FileState {
    /// Nothing.
    Absent,
    /// A file of no bytes. It must not be opened: SQLite would delete the WAL beside it.
    ZeroLength,
    /// A database without tables.
    NoSchema,
    /// Anything else.
    Present,
}

/// All that one check saw.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Evidence {
    /// What is at the path.
    pub file: FileState,
    /// Who else has it open.
    pub holders: Holders,
    /// What cut the check short, if anything did.
    pub obstacle: Option<Obstacle>,
    /// What the check found before it ended.
    pub damage: DamageSet,
}

/// Why a store holds nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Emptiness {
    /// There is no file.
    Absent,
    /// The database has no tables yet.
    NoSchema,
    /// The file has no bytes, and someone has it open or may have: they are creating it.
    BeingCreated,
    /// The file has no bytes and nobody has it open: it was cut.
    Abandoned,
}

/// The state of a store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    /// Sound.
    Ok,
    /// Could not be read just now.
    Busy(Obstacle),
    /// Holds nothing.
    Empty(Emptiness),
    /// Damaged, with the gravest kind found.
    Corrupt(Damage),
}

impl Evidence {
    /// Weighs the evidence.
    ///
    /// An obstacle outweighs everything: a failing disk or a vanishing mount can make sound pages
    /// look broken, so what an interrupted check saw proves nothing.
    pub fn verdict(&self) -> Verdict {
        match (self.obstacle, self.file, self.damage.worst()) {
            (Some(obstacle), ..) => Verdict::Busy(obstacle),
            (_, FileState::Absent, _) => Verdict::Empty(Emptiness::Absent),
            (_, FileState::ZeroLength, _) if self.holders == Holders::None => {
                Verdict::Empty(Emptiness::Abandoned)
            }
            (_, FileState::ZeroLength, _) => Verdict::Empty(Emptiness::BeingCreated),
            (_, _, Some(damage)) => Verdict::Corrupt(damage),
            (_, FileState::NoSchema, None) => Verdict::Empty(Emptiness::NoSchema),
            (_, FileState::Present, None) => Verdict::Ok,
        }
    }
}

impl Verdict {
    /// Whether every row can be read and trusted, whatever state the derived data is in.
    pub fn rows_are_sound(self) -> bool {
        match self {
            Self::Ok => true,
            Self::Corrupt(damage) => !damage.is_structural(),
            Self::Busy(_) | Self::Empty(_) => false,
        }
    }

    /// Whether it is fit to be a profile's store: its rows are sound, or it has none yet.
    pub fn is_fit(self) -> bool {
        self.rows_are_sound()
            || matches!(self, Self::Empty(Emptiness::Absent | Emptiness::NoSchema))
    }

    /// Whether the store needs attention. An empty one does only if it was cut, or once had rows.
    pub fn is_trouble(self, had_rows: bool) -> bool {
        match self {
            Self::Ok | Self::Busy(_) => false,
            Self::Corrupt(_) | Self::Empty(Emptiness::Abandoned) => true,
            Self::Empty(_) => had_rows,
        }
    }

    /// `ok`, `busy`, `empty` or `corrupt`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Busy(_) => "busy",
            Self::Empty(_) => "empty",
            Self::Corrupt(_) => "corrupt",
        }
    }

    /// The cause, as reports spell it.
    pub fn cause(self) -> Option<&'static str> {
        Some(match self {
            Self::Ok => return None,
            Self::Busy(Obstacle::Locked) => "locked",
            Self::Busy(Obstacle::InUse) => "in-use",
            Self::Busy(Obstacle::Permission) => "permission",
            Self::Busy(Obstacle::Io) => "io",
            Self::Busy(Obstacle::NeedsRecovery) => "needs-recovery",
            Self::Empty(Emptiness::Absent) => "absent",
            Self::Empty(Emptiness::NoSchema) => "no-schema",
            Self::Empty(Emptiness::BeingCreated | Emptiness::Abandoned) => "zero-length",
            Self::Corrupt(Damage::Text) => "text",
            Self::Corrupt(Damage::SearchIndex) => "search-index",
            Self::Corrupt(Damage::Index) => "index",
            Self::Corrupt(Damage::Schema) => "schema",
            Self::Corrupt(Damage::Tables) => "tables",
            Self::Corrupt(Damage::Header) => "header",
        })
    }
}

impl core::fmt::Display for Verdict {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        match self.cause() {
            Some(cause) => write!(f, "{} ({cause})", self.name()),
            None => f.write_str(self.name()),
        }
    }
}
