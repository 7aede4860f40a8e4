//! The next steps that can be advised.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use crate::profile::{Intent, Prefer, ProfileName};

/// Something that a person or a program can do next. Each is one command, or one option.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Action {
    /// Check a store.
    Check,
    /// Repair a store.
    Repair,
    /// Rebuild a store's search indexes.
    Reindex,
    /// Give a store's dead space back.
    Compact,
    /// Copy what is left of a store to a new file of this name.
    Salvage(String),
    /// Merge this file into a profile's history.
    Merge(String),
    /// The same, with what can be salvaged of a damaged one.
    MergeSalvaged(String),
    /// Import this export, transcript or folder of transcripts.
    Import(String),
    /// List a profile's sessions.
    ListSessions,
    /// Take a snapshot.
    Backup,
    /// List a profile's snapshots.
    ListSnapshots,
    /// Merge this snapshot into its profile's history.
    MergeSnapshot(String),
    /// Bring back these files or folders alone, from this snapshot.
    RestoreOnly(Vec<String>, String),
    /// Bring back these conversations alone, from this snapshot.
    RestoreSessions(Vec<String>, String),
    /// Bring back a root, or one profile, from a destination.
    RestoreRoot {
        /// The destination.
        source: String,
        /// The one profile.
        profile: Option<ProfileName>,
        /// As things stood at this time.
        at: String,
        /// The machine and the root that it was taken of.
        host: Option<String>,
    },
    /// Make or join the repository at this place.
    InitRepository(String),
    /// Stop using this destination.
    Forget(String),
    /// Back up every hour.
    Protect,
    /// Do at once what the schedule does.
    ProtectNow,
    /// Unpin this snapshot.
    Unpin(String),
    /// Remove old snapshots.
    Prune,
    /// Look at the whole root.
    Examine,
    /// Finish what was cut short, and put right what can be.
    Fix,
    /// Take the losses that are reported as meant.
    Accept,
    /// Make this profile the active one.
    Use(ProfileName),
    /// Finish the guard that has this token.
    FinishGuard(String),
    /// List the profiles.
    ListProfiles,
    /// Lift the tombstone from this profile, which has been made again.
    Unhide(ProfileName),
    /// Carry out this operation on a profile, and settle its collisions so.
    Change(Intent, Option<Prefer>),
    /// Try again, vouching that nobody has the store open.
    AssumeStopped,
    /// Try again, going on without a good snapshot.
    Force,
    /// Try again, naming the root.
    NameRoot,
}

/// What an [`Action`] is aimed at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Aim {
    /// A store: a profile's, or any file.
    Store,
    /// A file, which must be named.
    File,
    /// A profile.
    Profile,
    /// The root.
    Root,
    /// The command that has just failed, to which it is an option.
    SameCommand,
}

impl Action {
    /// What it is aimed at.
    pub fn aim(&self) -> Aim {
        use Action::*;
        match self {
            Check | Repair | Reindex | Compact => Aim::Store,
            Salvage(_) => Aim::File,
            Merge(_) | ListSessions | Backup | ListSnapshots | MergeSnapshot(_) => Aim::Profile,
            RestoreOnly(..) | RestoreSessions(..) | MergeSalvaged(_) | Import(_) => Aim::Profile,
            Accept => Aim::Profile,
            Use(_) => Aim::Root,
            RestoreRoot { .. } | InitRepository(_) | Forget(_) | Protect | ProtectNow => Aim::Root,
            Unpin(_) | Prune | Examine | Fix | FinishGuard(_) | ListProfiles | Unhide(_)
            | Change(..) => Aim::Root,
            AssumeStopped | Force | NameRoot => Aim::SameCommand,
        }
    }

    /// Its words on the command line. `quoted` makes one word of a shell from any text.
    pub fn words(&self, quoted: fn(&str) -> String) -> String {
        let each = |option, all: &[String]| {
            String::from_iter(all.iter().map(|it| format!(" {option} {}", quoted(it))))
        };
        match self {
            Self::Compact => "db compact".into(),
            Self::Check => "db check".into(),
            Self::Repair => "db repair".into(),
            Self::Reindex => "db reindex".into(),
            Self::Salvage(new) => format!("db salvage --output {}", quoted(new)),
            Self::Merge(file) => format!("sessions merge {}", quoted(file)),
            Self::MergeSalvaged(file) => format!("sessions merge --salvage {}", quoted(file)),
            Self::Import(file) => format!("sessions import {}", quoted(file)),
            Self::ListSessions => "sessions list".into(),
            Self::Backup => "backup".into(),
            Self::ListSnapshots => "snapshot list".into(),
            Self::MergeSnapshot(id) => format!("snapshot restore --merge {}", quoted(id)),
            Self::RestoreOnly(paths, id) => {
                format!("snapshot restore {}{}", quoted(id), each("--only", paths))
            }
            Self::RestoreSessions(sessions, id) => {
                format!("snapshot restore {}{}", quoted(id), each("--session", sessions))
            }
            Self::RestoreRoot { source, profile, at, host } => {
                let profile =
                    profile.as_ref().map(|name| format!(" -p {name}")).unwrap_or_default();
                let host =
                    host.as_ref().map(|it| format!(" --host {}", quoted(it))).unwrap_or_default();
                format!("restore {}{profile} --at {}{host}", quoted(source), quoted(at))
            }
            Self::InitRepository(place) => format!("repo init {}", quoted(place)),
            Self::Forget(place) => format!("repo forget {}", quoted(place)),
            Self::Protect => "protect".into(),
            Self::ProtectNow => "protect --now".into(),
            Self::Unpin(id) => format!("snapshot unpin {}", quoted(id)),
            Self::Prune => "snapshot prune".into(),
            Self::Examine => "doctor".into(),
            Self::Fix => "doctor --fix".into(),
            Self::Accept => "doctor --accept".into(),
            Self::Use(name) => format!("profile use {name}"),
            Self::FinishGuard(token) => format!("guard finish {}", quoted(token)),
            Self::ListProfiles => "profile list".into(),
            Self::Unhide(name) => format!("profile unhide {name}"),
            Self::Change(intent, prefer) => {
                let prefer = match prefer {
                    None => "",
                    Some(Prefer::Renamed) => " --prefer renamed",
                    Some(Prefer::Existing) => " --prefer existing",
                };
                format!("profile {}{prefer}", operation(intent))
            }
            Self::AssumeStopped => "--assume-stopped".into(),
            Self::Force => "--force".into(),
            Self::NameRoot => "--home".into(),
        }
    }
}

impl From<&Intent> for Action {
    fn from(intent: &Intent) -> Self {
        Self::Change(intent.clone(), None)
    }
}

fn operation(intent: &Intent) -> String {
    match intent {
        Intent::Create { name } => format!("create {name}"),
        Intent::Rename { old, new, .. } => format!("rename {old} {new}"),
        Intent::Delete { name, .. } => format!("delete {name}"),
        Intent::Migrate { old, new } => format!("migrate-identity {old} {new}"),
        Intent::Purge { name } => format!("purge-identity {name}"),
    }
}
