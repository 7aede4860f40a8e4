//! The note that a root is being brought back. One with half of its profiles would otherwise pass
//! for whole.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use statekeep_core::Stored;
use statekeep_core::profile::ProfileName;
use statekeep_sqlite::error::advice::quoted;
use statekeep_sqlite::sys::fs;
use statekeep_sqlite::{Action, Advice, Result, versioned};

use crate::destination::Place;
use crate::home::Layout;
use crate::snapshot::Snapshot;

/// It names the same snapshots again, whatever has been backed up since.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Unfinished {
    source: String,
    profile: Option<ProfileName>,
    /// In Unix seconds.
    at: i64,
    host: Option<String>,
}

impl Stored for Unfinished {
    const VERSION: u32 = 1;
}

impl Unfinished {
    pub(super) fn new(place: &Place, profile: Option<ProfileName>, newest: &Snapshot) -> Self {
        let host = newest.source.as_ref().map(ToString::to_string);
        Self { source: place.shown().display().to_string(), profile, at: newest.created, host }
    }

    pub(crate) fn read(layout: &Layout) -> Result<Option<Self>> {
        versioned::read(&Self::file(layout))
    }

    /// A note of more than this stays as it is.
    pub(super) fn record(&self, layout: &Layout) -> Result<()> {
        if self.covers_note(layout)? { versioned::write(&Self::file(layout), self) } else { Ok(()) }
    }

    pub(super) fn clear(&self, layout: &Layout) -> Result<()> {
        if self.covers_note(layout)? { fs::remove_file(&Self::file(layout)) } else { Ok(()) }
    }

    fn covers_note(&self, layout: &Layout) -> Result<bool> {
        Ok(self.profile.is_none()
            || Self::read(layout)?.is_none_or(|it| it.profile == self.profile))
    }

    pub(crate) fn sentence(&self) -> String {
        format!("the restore from {} is unfinished, so profiles may be missing", self.source)
    }

    pub(crate) fn advice(self, layout: &Layout) -> Advice {
        let Self { source, profile, at, host } = self;
        let at = Timestamp::from_second(at).unwrap_or_default().to_string();
        Advice::new("run `{}`", Action::RestoreRoot { source, profile, at, host })
            .and(format!("; or to give it up, remove {}", quoted(Self::file(layout))))
    }

    pub(crate) fn file(layout: &Layout) -> PathBuf {
        layout.own_dir().join("bringing-back.json")
    }
}
