//! The library's one error type: which file, why, and what to do next.

pub mod advice;
pub mod failed_reads;
mod reason;

use std::panic::AssertUnwindSafe;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::{fmt, io};

use rusqlite::ffi;
use statekeep_core::health::{Obstacle, Platform, Signal};
use statekeep_core::profile::{InvalidName, ProfileName};
use statekeep_core::{Action, Failure};

use self::advice::{Advice, Remedy};
pub use self::reason::Reason;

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
    /// SQLite rejected a statement. [`Error::reason`] says more.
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

    fn usual_advice(self) -> Advice {
        match self {
            Self::Busy => "wait for the other process or stop it, then try again".into(),
            Self::Corrupt => Advice::new("run `{}`", Action::Repair),
            Self::NotFound => "check the name, then try again".into(),
            Self::Invalid => "correct it, then try again".into(),
            Self::Refused | Self::Sql => {
                Advice::new("run `{}` to see how things stand", Action::Examine)
            }
            Self::TooNew => "upgrade statekeep".into(),
            Self::Io => "check the permissions and the free space there, then try again".into(),
            Self::Cancelled => "run it again when you are ready".into(),
        }
    }
}

/// A failure, with a message that names the file and the cause, and advice on the next step.
///
/// Its [`source`](std::error::Error::source) is the error of SQLite, the system or a parser that
/// led to it.
#[derive(Debug)]
pub struct Error(Box<Details>);

type Source = Box<dyn std::error::Error + Send + Sync>;

#[derive(Debug)]
struct Details {
    kind: ErrorKind,
    message: String,
    advice: Option<Advice>,
    /// The advice in words, once they have been asked for.
    hint: OnceLock<String>,
    path: Option<PathBuf>,
    profile: Option<ProfileName>,
    signal: Option<Signal>,
    // It is only ever read.
    source: AssertUnwindSafe<Option<Source>>,
}

impl Error {
    /// An error with the usual hint of its kind.
    pub fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        let (advice, hint, path, profile, signal, source) = Default::default();
        let message = message.to_string();
        Self(Box::new(Details { kind, message, advice, hint, path, profile, signal, source }))
    }

    /// Carries an error of the caller's own out of a closure. [`Self::downcast`] gives it back.
    pub fn other(error: impl Into<Source>) -> Self {
        let error = error.into();
        Self::new(ErrorKind::Refused, &error).with_hint("see its source").with_source(error)
    }

    /// The error that led to this one, if that is an `E`, and otherwise this one.
    pub fn downcast<E: std::error::Error + 'static>(mut self) -> Result<E, Self> {
        match self.0.source.take().map(|source| source.downcast()) {
            Some(Ok(source)) => Ok(*source),
            Some(Err(source)) => Err(self.with_source(source)),
            None => Err(self),
        }
    }

    /// As if SQLite had given it, with this extended code.
    pub(crate) fn of_code(code: i32, message: impl fmt::Display) -> Self {
        rusqlite::Error::SqliteFailure(ffi::Error::new(code), Some(message.to_string())).into()
    }

    /// One for each caller whom it concerns. Of the source, it keeps SQLite's code.
    #[doc(hidden)]
    pub fn duplicate(&self) -> Self {
        let Details { kind, message, advice, path, signal, .. } = &*self.0;
        let mut copy = Self::new(*kind, message);
        (copy.0.advice, copy.0.path, copy.0.signal) = (advice.clone(), path.clone(), *signal);
        let source = |code| rusqlite::Error::SqliteFailure(ffi::Error::new(code), None).into();
        copy.0.source.0 = self.sqlite_code().map(source);
        copy
    }

    /// Replaces the advice with plain words.
    pub fn with_hint(self, hint: impl fmt::Display) -> Self {
        self.with_advice(hint.to_string().into())
    }

    /// Replaces the advice.
    pub fn with_advice(mut self, advice: Advice) -> Self {
        self.details().advice = Some(advice);
        self
    }

    /// Replaces the advice with `sentence`, which has `remedy` in the place of its `{}`.
    pub fn with_remedy(self, sentence: &'static str, remedy: impl Into<Remedy>) -> Self {
        self.with_advice(Advice::new(sentence, remedy))
    }

    /// Keeps the error that led to it.
    pub fn with_source(mut self, source: impl Into<Source>) -> Self {
        self.0.source.0 = Some(source.into());
        self
    }

    /// Names the file, unless the error names one already.
    pub fn at(mut self, path: &Path) -> Self {
        if self.0.path.is_none() {
            self.0.message = format!("{}: {}", path.display(), self.0.message);
            self.details().path = Some(path.into());
        }
        self
    }

    /// If it is about `copy`, makes it about the `original`.
    pub(crate) fn moved(mut self, copy: &Path, original: &Path) -> Self {
        if self.0.path.as_deref() == Some(copy) {
            let [from, to] = [copy, original].map(|path| path.display().to_string());
            self.0.message = self.0.message.replace(&from, &to);
            self.details().path = Some(original.into());
        }
        self
    }

    /// Says whose file it is about, unless that is known already.
    #[doc(hidden)]
    pub fn of_profile(mut self, profile: Option<ProfileName>) -> Self {
        self.details().profile = self.0.profile.take().or(profile);
        self
    }

    /// Adds to the message what it means for the disk.
    #[doc(hidden)]
    pub fn followed_by(mut self, consequence: &str) -> Self {
        self.0.message += &format!("; {consequence}");
        self
    }

    /// What sort of failure this is.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// What to do next.
    pub fn advice(&self) -> Advice {
        let advice = self.0.advice.clone().unwrap_or_else(|| self.0.kind.usual_advice());
        advice.aimed_at(self.0.profile.as_ref(), self.path())
    }

    /// [`Self::advice`], in words.
    pub fn hint(&self) -> &str {
        self.0.hint.get_or_init(|| self.advice().to_string())
    }

    /// SQLite's [extended result code](https://sqlite.org/rescode.html), if SQLite gave the error.
    pub fn sqlite_code(&self) -> Option<i32> {
        sqlite_error(self.of_rusqlite()?).map(|it| i32::from(it.extended_code))
    }

    fn of_rusqlite(&self) -> Option<&rusqlite::Error> {
        let source = self.0.source.as_deref()?;
        source.downcast_ref::<Self>().map_or_else(|| source.downcast_ref(), Self::of_rusqlite)
    }

    /// For a change that the hint must follow.
    fn details(&mut self) -> &mut Details {
        self.0.hint.take();
        &mut self.0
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
                    .with_remedy("run `{}`; nothing is damaged", Action::Repair)
            }
            _ if kind == ErrorKind::Corrupt => Self::new(kind, format!("corrupt: {message}")),
            _ => Self::new(kind, message),
        };
        error.0.signal = Some(signal);
        error
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(self.0.source.as_deref()?)
    }
}

impl From<io::Error> for Error {
    fn from(source: io::Error) -> Self {
        if source.kind() == io::ErrorKind::NotFound {
            return Self::new(ErrorKind::NotFound, &source).with_source(source);
        }
        let platform = if cfg!(windows) { Platform::Windows } else { Platform::Unix };
        let obstacle = source.raw_os_error().map_or(Obstacle::Io, |code| platform.obstacle(code));
        Self::signalled(Signal::Obstructed(obstacle), &source).with_source(source)
    }
}

impl From<rusqlite::Error> for Error {
    fn from(source: rusqlite::Error) -> Self {
        let message = match &source {
            rusqlite::Error::SqlInputError { msg, .. } => msg.clone(),
            other => other.to_string(),
        };
        let error = match sqlite_error(&source).map(|it| i32::from(it.extended_code)) {
            _ if failed_reads::take_failed_read() => Self::failed_read(),
            None => Self::new(ErrorKind::Sql, message),
            Some(ffi::SQLITE_INTERRUPT) => Self::new(ErrorKind::Cancelled, "interrupted"),
            // No read failed: SQLite reads a long value straight from the file, and the file ended.
            Some(ffi::SQLITE_IOERR_SHORT_READ) => {
                Self::signalled(Signal::Malformed, "the file is shorter than its pages")
            }
            Some(code @ ffi::SQLITE_NOMEM) => Self::signalled(Signal::from_sqlite(code), message)
                .with_hint("allow it more memory, then try again; a long value is read whole"),
            Some(code) => Self::signalled(Signal::from_sqlite(code), message),
        };
        error.with_source(source)
    }
}

fn sqlite_error(error: &rusqlite::Error) -> Option<&ffi::Error> {
    match error {
        rusqlite::Error::SqliteFailure(error, _) | rusqlite::Error::SqlInputError { error, .. } => {
            Some(error)
        }
        _ => None,
    }
}

impl From<serde_json::Error> for Error {
    fn from(source: serde_json::Error) -> Self {
        if source.is_io() {
            return io::Error::from(source).into();
        }
        Self::new(ErrorKind::Invalid, format!("not the JSON that was expected: {source}"))
            .with_source(source)
    }
}

impl From<InvalidName> for Error {
    fn from(source: InvalidName) -> Self {
        Self::new(ErrorKind::Invalid, &source).with_source(source)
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
