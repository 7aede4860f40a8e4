//! What a guard remembers between its two halves.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use statekeep_core::Stored;
use statekeep_core::profile::ProfileName;
use statekeep_core::restore::{RunId, Ticket};
use statekeep_sqlite::sys::fs;
use statekeep_sqlite::{Action, Error, ErrorKind, Result, versioned};

use crate::home::Layout;
use crate::locked::Locked;

/// After this many seconds a run's snapshots are stale, and only a person may restore them.
const LIFETIME: i64 = 7 * 86_400;

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Run {
    pub(super) token: String,
    /// In Unix seconds.
    began: i64,
    /// The profiles that are not settled yet.
    pub(super) entries: Vec<Entry>,
}

impl Stored for Run {
    const VERSION: u32 = 1;
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Entry {
    pub(super) profile: ProfileName,
    pub(super) ticket: Ticket,
    /// Whether it lay under a tombstone already, which then does not mean that the update deleted it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) was_hidden: bool,
}

impl Run {
    pub(super) fn new() -> Self {
        let now = Timestamp::now();
        let token = format!("{}-{:08x}", now.strftime("%Y%m%d-%H%M%S"), fastrand::u32(..));
        Self { token, began: now.as_second(), entries: Vec::new() }
    }

    pub(super) fn id_of(&self, profile: &ProfileName) -> RunId {
        // Six bytes, so that any JSON reader holds it exactly.
        let mut id = [0; 8];
        blake3::Hasher::new()
            .update(format!("{}/{profile}", self.token).as_bytes())
            .finalize_xof()
            .fill(&mut id[..6]);
        RunId(u64::from_le_bytes(id))
    }

    pub(super) fn load(layout: &Layout, token: &str) -> Result<Self> {
        let token = token.trim();
        let is_plain = token.len() < 64
            && token.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
        let run: Option<Self> =
            if is_plain { versioned::read(&path(layout, token))? } else { None };
        run.filter(|run| run.token == token && !run.is_stale()).ok_or_else(|| {
            Error::new(ErrorKind::NotFound, format!("no guard is waiting with the token {token:?}"))
                .with_remedy(
                    "it has finished or is over a week old; `{}` shows how things stand",
                    Action::Examine,
                )
        })
    }

    /// Writes it, or removes it if nothing is left to settle.
    pub(super) fn save(&self, Locked { layout, .. }: Locked<'_>) -> Result<()> {
        for stale in all(layout)?.iter().filter(|run| run.is_stale()) {
            fs::remove_file(&path(layout, &stale.token))?;
        }
        if self.entries.is_empty() {
            return fs::remove_file(&path(layout, &self.token));
        }
        fs::create_dirs(layout.dir(), &folder(layout))?;
        versioned::write(&path(layout, &self.token), self)
    }

    fn is_stale(&self) -> bool {
        Timestamp::now().as_second().saturating_sub(self.began) > LIFETIME
    }
}

/// The stamps of the snapshots that unfinished runs need.
pub(super) fn open_runs(layout: &Layout) -> Result<Vec<RunId>> {
    let open = all(layout)?.into_iter().filter(|run| !run.is_stale());
    Ok(open.flat_map(|run| run.entries).map(|entry| entry.ticket.run).collect())
}

/// The tokens of the runs that have begun and are not settled.
pub(crate) fn open_tokens(layout: &Layout) -> Result<Vec<String>> {
    Ok(all(layout)?.into_iter().filter(|run| !run.is_stale()).map(|run| run.token).collect())
}

fn all(layout: &Layout) -> Result<Vec<Run>> {
    let mut runs = Vec::new();
    for file in fs::list(&folder(layout))?
        .into_iter()
        .filter(|file| file.extension().is_some_and(|end| end == "json"))
    {
        match versioned::read::<Run>(&file) {
            // A record that does not parse can never be finished, and must not stop other runs.
            Err(error) if error.kind() == ErrorKind::Invalid => {}
            read => runs.extend(read?.filter(|run| path(layout, &run.token) == file)),
        }
    }
    Ok(runs)
}

fn folder(layout: &Layout) -> PathBuf {
    layout.own_dir().join("guards")
}

fn path(layout: &Layout, token: &str) -> PathBuf {
    folder(layout).join(format!("{token}.json"))
}
