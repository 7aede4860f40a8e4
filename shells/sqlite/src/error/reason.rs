//! The failures that a program may expect, and answer.

use rusqlite::ffi;

use super::{Error, ErrorKind};

/// Why a read or a write failed, as far as its caller is likely to care.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reason {
    /// A primary key or a unique value is taken.
    Unique,
    /// A row would be left without the row that it refers to.
    ForeignKey,
    /// A column that needs a value has none.
    NotNull,
    /// A `CHECK` constraint does not hold.
    Check,
    /// A query for one row found none.
    NoRows,
    /// Someone else was in the way, and nothing was stored. Try again.
    Busy,
    /// The store is damaged.
    Corrupt,
    /// Anything else: see [`Error::kind`].
    Other,
}

impl Error {
    /// Why it failed.
    pub fn reason(&self) -> Reason {
        use rusqlite::Error::{QueryReturnedNoRows, SqliteFailure};

        match (self.kind(), self.of_rusqlite()) {
            (ErrorKind::Busy, _) => Reason::Busy,
            (ErrorKind::Corrupt, _) => Reason::Corrupt,
            (ErrorKind::Sql, Some(QueryReturnedNoRows)) => Reason::NoRows,
            (ErrorKind::Sql, Some(SqliteFailure(error, words))) => {
                match i32::from(error.extended_code) {
                    ffi::SQLITE_CONSTRAINT_UNIQUE
                    | ffi::SQLITE_CONSTRAINT_PRIMARYKEY
                    | ffi::SQLITE_CONSTRAINT_ROWID => Reason::Unique,
                    ffi::SQLITE_CONSTRAINT_FOREIGNKEY => Reason::ForeignKey,
                    // `RESTRICT` has a trigger's code, and only these words tell it from one.
                    ffi::SQLITE_CONSTRAINT_TRIGGER
                        if words.as_deref() == Some("FOREIGN KEY constraint failed") =>
                    {
                        Reason::ForeignKey
                    }
                    ffi::SQLITE_CONSTRAINT_NOTNULL => Reason::NotNull,
                    ffi::SQLITE_CONSTRAINT_CHECK => Reason::Check,
                    _ => Reason::Other,
                }
            }
            _ => Reason::Other,
        }
    }
}
