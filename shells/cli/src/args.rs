//! The options that commands share.

use std::path::PathBuf;

use clap::Args;
use statekeep::ProfileName;

#[derive(Clone, Debug, Args)]
#[command(next_help_heading = "Global options")]
pub struct Global {
    /// The Hermes root [default: as Hermes finds it, from HERMES_HOME or ~/.hermes]
    #[arg(long, global = true, value_name = "DIR")]
    pub home: Option<PathBuf>,
    /// The profile to act on [default: the active one]
    #[arg(short, long, global = true, value_name = "PROFILE")]
    pub profile: Option<ProfileName>,
    /// Print one JSON object, also on failure
    #[arg(long, global = true)]
    pub json: bool,
    /// Print only warnings and errors
    #[arg(short, long, global = true)]
    pub quiet: bool,
    /// Print each step that is taken, and what came of it, on stderr
    #[arg(short, long, global = true)]
    pub verbose: bool,
    /// Vouch that Hermes is stopped where that cannot be seen, as on a network mount
    #[arg(long, global = true)]
    pub assume_stopped: bool,
    /// A file with a repository's password [default: STATEKEEP_PASSWORD, the stored one, or a prompt]
    #[arg(long, global = true, value_name = "FILE")]
    pub password_file: Option<PathBuf>,
}

/// What every command that changes something takes.
#[derive(Clone, Copy, Debug, Args)]
pub struct Change {
    /// Say what would be done, and change nothing
    #[arg(long, global = true)]
    pub dry_run: bool,
    /// Do not ask before something would be lost
    #[arg(short, long, global = true)]
    pub yes: bool,
}

/// Where to look for a snapshot.
#[derive(Clone, Debug, Args)]
pub struct Place {
    /// Look only in this repository or folder [default: the homes, and all that are remembered]
    #[arg(long, value_name = "DEST")]
    pub from: Option<PathBuf>,
}

impl From<Change> for statekeep::MergeOptions {
    fn from(change: Change) -> Self {
        let mut options = Self::default();
        options.dry_run = change.dry_run;
        options
    }
}
