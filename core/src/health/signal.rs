//! What an error code says about a store. Error text is never consulted.

use serde::{Deserialize, Serialize};

/// A reason why a store could not be read. It says nothing about the bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Obstacle {
    /// Another connection has a lock that excludes us.
    Locked,
    /// Another process has the file open without sharing it.
    InUse,
    /// We may not read it, or the mount is read-only.
    Permission,
    /// The disk, the file system or memory failed us.
    Io,
    /// A writer died in mid-transaction, and only a writer may roll that back.
    NeedsRecovery,
}

/// Whose error numbers an operating-system error uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Platform {
    /// `errno`.
    Unix,
    /// `GetLastError`.
    Windows,
}

impl Platform {
    /// Reads an operating-system error. None of them is evidence of damage, as the type shows.
    pub fn obstacle(self, code: i32) -> Obstacle {
        match (self, code) {
            // Windows also says "access denied" (5) of a file that is open or being deleted.
            (Self::Windows, 5 | 32) | (Self::Unix, 16) => Obstacle::InUse,
            (Self::Windows, 33) => Obstacle::Locked,
            (Self::Windows, 19) | (Self::Unix, 1 | 13 | 30) => Obstacle::Permission,
            _ => Obstacle::Io,
        }
    }
}

/// The meaning of a SQLite result code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Signal {
    /// Could not tell.
    Obstructed(Obstacle),
    /// The header is not SQLite's.
    NotADatabase,
    /// Some page is malformed; the code does not say whose.
    Malformed,
    /// The content of a virtual table, such as a search index, is malformed.
    MalformedSearch,
    /// An ordinary index disagrees with its table.
    MalformedIndex,
    /// The statement was refused, which is usually no fault of the file.
    Rejected,
}

impl Signal {
    /// Reads an extended result code.
    pub fn from_sqlite(code: i32) -> Self {
        const READONLY_RECOVERY: i32 = 264;
        const CORRUPT_VTAB: i32 = 267;
        const READONLY_ROLLBACK: i32 = 776;
        const CORRUPT_INDEX: i32 = 779;
        const READONLY_DBMOVED: i32 = 1032;
        Self::Obstructed(match (code, code & 0xff) {
            (CORRUPT_VTAB, _) => return Self::MalformedSearch,
            (CORRUPT_INDEX, _) => return Self::MalformedIndex,
            (_, 11) => return Self::Malformed,
            (_, 26) => return Self::NotADatabase,
            // ERROR, TOOBIG, CONSTRAINT, MISMATCH
            (_, 1 | 18 | 19 | 20) => return Self::Rejected,
            (READONLY_RECOVERY | READONLY_ROLLBACK, _) => Obstacle::NeedsRecovery,
            (READONLY_DBMOVED, _) => Obstacle::InUse,
            // BUSY, LOCKED, PROTOCOL
            (_, 5 | 6 | 15) => Obstacle::Locked,
            // PERM, READONLY, AUTH
            (_, 3 | 8 | 23) => Obstacle::Permission,
            // A code that we do not know is no proof of damage either.
            _ => Obstacle::Io,
        })
    }
}
