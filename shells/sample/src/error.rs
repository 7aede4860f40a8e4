//! Why a sample could not be made.

/// Why a sample could not be made.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A file could not be read or written.
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// SQLite refused.
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
    /// The store lacks what the accident would hit.
    #[error("this store has no {0}")]
    Unsuitable(&'static str),
}

/// The result of making a sample.
pub type Result<T> = std::result::Result<T, Error>;
