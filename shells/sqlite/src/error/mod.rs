//! The library's one error type: which file, why, and what to do next.

pub mod failed_reads;

use std::path::{Path, PathBuf};
use std::{fmt, io};

use statekeep_core::Failure;
use statekeep_core::health::{Obstacle, Platform, Signal};
use statekeep_core::profile::InvalidName;

/// The result of anything that can fail here.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What sort of failure an [`Error`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Someone else has what is needed. Try again.
    Busy,
    /// A store is damaged.
    Corrupt,
    /// A file, or something else that was asked for by name, does not exist.
    NotFound,
    /// A name or a file's content cannot be understood, or is past a limit.
    Invalid,
    /// The request is understood, and is unsafe or not allowed.
    Refused,
    /// A file was written by a newer release.
    TooNew,
    /// The operating system failed us: permissions, a full disk, an I/O error.
    Io,
    /// SQLite rejected a statement.
    Sql,
    /// [`Progress::cancel`](crate::Progress::cancel) was called.
    Cancelled,
}

impl ErrorKind {
    /// A stable word for programs, such as `not-found`.
    pub fn code(self) -> &'static str {
        match self {
            Self::Busy => "busy",
            Self::Corrupt => "corrupt",
            Self::NotFound => "not-found",
            Self::Invalid => "invalid",
            Self::Refused => "refused",
            Self::TooNew => "too-new",
            Self::Io => "io",
            Self::Sql => "sql",
            Self::Cancelled => "cancelled",
        }
    }

    fn usual_hint(self) -> &'static str {
        match self {
            Self::Busy => "wait for the other process or stop it, then try again",
            Self::Corrupt => "run `statekeep db repair`",
            Self::NotFound => "check the name, then try again",
            Self::Invalid => "correct it, then try again",
            Self::Refused | Self::Sql => "run `statekeep doctor` to see how things stand",
            Self::TooNew => "upgrade statekeep",
            Self::Io => "check the permissions and the free space there, then try again",
            Self::Cancelled => "run it again when you are ready",
        }
    }
}

/// A failure, with a message that names the file and the cause, and a hint at the next step.
#[derive(Debug, thiserror::Error)]
#[error("{}", .0.message)]
pub struct Error(Box<Details>);

#[derive(Debug)]
struct Details {
    kind: ErrorKind,
    message: String,
    hint: Option<String>,
    path: Option<PathBuf>,
    signal: Option<Signal>,
}

impl Error {
    /// An error with the usual hint of its kind.
    pub fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        let message = message.to_string();
        Self(Box::new(Details { kind, message, hint: None, path: None, signal: None }))
    }

    /// Replaces the hint.
    pub fn with_hint(mut self, hint: impl fmt::Display) -> Self {
        self.0.hint = Some(hint.to_string());
        self
    }

    /// Names the file, unless the error names one already.
    pub fn at(mut self, path: &Path) -> Self {
        if self.0.path.is_none() {
            self.0.message = format!("{}: {}", path.display(), self.0.message);
            self.0.path = Some(path.into());
        }
        self
    }

    /// What sort of failure this is.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// What to do next.
    pub fn hint(&self) -> &str {
        self.0.hint.as_deref().unwrap_or(self.0.kind.usual_hint())
    }

    /// The file that it is about, if it is about one.
    pub fn path(&self) -> Option<&Path> {
        self.0.path.as_deref()
    }

    /// What the underlying SQLite or system code says about the file.
    #[doc(hidden)]
    pub fn signal(&self) -> Option<Signal> {
        self.0.signal
    }

    /// How a machine hears of it.
    #[doc(hidden)]
    pub fn failure(&self) -> Failure {
        if self.kind() == ErrorKind::Busy { Failure::Busy } else { Failure::Error }
    }

    /// A read failed, so whatever else was seen proves nothing.
    pub(crate) fn failed_read() -> Self {
        Self::signalled(Signal::Obstructed(Obstacle::Io), "a read failed with an I/O error")
            .with_hint("check the disk and the mount, then try again")
    }

    /// Whether it says only that something could not be read or written just now.
    #[doc(hidden)]
    pub fn is_obstacle(&self) -> bool {
        matches!(self.kind(), ErrorKind::Io | ErrorKind::Busy)
    }

    /// Whether it comes of what a file holds, so that trying again would end the same way.
    #[doc(hidden)]
    pub fn is_about_content(&self) -> bool {
        use ErrorKind::{Corrupt, Invalid, Refused, Sql};
        matches!(self.kind(), Corrupt | Invalid | Refused | Sql)
    }

    fn signalled(signal: Signal, message: impl fmt::Display) -> Self {
        let kind = match signal {
            Signal::Obstructed(Obstacle::Permission | Obstacle::Io) => ErrorKind::Io,
            Signal::Obstructed(_) => ErrorKind::Busy,
            Signal::Rejected => ErrorKind::Sql,
            _ => ErrorKind::Corrupt,
        };
        let mut error = match signal {
            Signal::Obstructed(Obstacle::NeedsRecovery) => {
                Self::new(kind, "a writer died in mid-transaction, and it needs crash recovery")
                    .with_hint("run `statekeep db repair`; nothing is damaged")
            }
            _ if kind == ErrorKind::Corrupt => Self::new(kind, format!("corrupt: {message}")),
            _ => Self::new(kind, message),
        };
        error.0.signal = Some(signal);
        error
    }
}

impl From<io::Error> for Error {
    fn from(source: io::Error) -> Self {
        if source.kind() == io::ErrorKind::NotFound {
            return Self::new(ErrorKind::NotFound, source);
        }
        let platform = if cfg!(windows) { Platform::Windows } else { Platform::Unix };
        let code = source.raw_os_error();
        let obstacle = code.map_or(Obstacle::Io, |code| platform.obstacle(code));
        Self::signalled(Signal::Obstructed(obstacle), source)
    }
}

impl From<rusqlite::Error> for Error {
    fn from(source: rusqlite::Error) -> Self {
        if failed_reads::take_failed_read() {
            return Self::failed_read();
        }
        let (code, message) = match &source {
            rusqlite::Error::SqliteFailure(code, _) => (code, source.to_string()),
            rusqlite::Error::SqlInputError { error, msg, .. } => (error, msg.clone()),
            _ => return Self::new(ErrorKind::Sql, source),
        };
        if code.code == rusqlite::ErrorCode::OperationInterrupted {
            return Self::new(ErrorKind::Cancelled, "interrupted");
        }
        // No read failed: SQLite reads a long value straight from the file, and the file ended.
        if code.extended_code.get() == rusqlite::ffi::SQLITE_IOERR_SHORT_READ {
            return Self::signalled(Signal::Malformed, "the file is shorter than its pages");
        }
        Self::signalled(Signal::from_sqlite(code.extended_code.get()), message)
    }
}

impl From<serde_json::Error> for Error {
    fn from(source: serde_json::Error) -> Self {
        if source.is_io() {
            return io::Error::from(source).into();
        }
        Self::new(ErrorKind::Invalid, format!("not the JSON that was expected: {source}"))
    }
}

impl From<InvalidName> for Error {
    fn from(source: InvalidName) -> Self {
        Self::new(ErrorKind::Invalid, source)
    }
}

/// Names the file in any error that can become ours.
pub trait At<T> {
    fn at(self, path: &Path) -> Result<T>;
}

impl<T, E: Into<Error>> At<T> for Result<T, E> {
    fn at(self, path: &Path) -> Result<T> {
        self.map_err(|error| error.into().at(path))
    }
}

/// Where a world keeps the error behind the [`Failure`] that it gave its machine.
#[derive(Debug, Default)]
pub struct LastError(Option<Error>);

impl LastError {
    #[doc(hidden)]
    pub fn keep(&mut self, error: Error) -> Failure {
        self.0.insert(error).failure()
    }

    #[doc(hidden)]
    pub fn take(&mut self) -> Error {
        self.0.take().unwrap_or_else(|| Error::new(ErrorKind::Refused, "the operation stopped"))
    }
}
