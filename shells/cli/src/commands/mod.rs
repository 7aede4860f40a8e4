//! One module for each command: its arguments, its call into the library, and its report.

mod backup;
mod db;
mod demo;
mod doctor;
mod guard;
mod guard_report;
pub mod line;
mod manual;
mod profile;
mod profile_report;
mod protect;
mod repo;
mod restore;
mod sessions;
mod sessions_history;
mod snapshot;
mod status;

use clap::Subcommand;
use statekeep::Result;

use crate::context::Context;
use crate::report::Report;

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Check every profile, and say what to do about each finding
    Doctor(doctor::Command),
    /// Back up every hour from now on, to an encrypted repository
    Protect(protect::Command),
    /// Say how well each profile is protected
    Status(status::Command),
    /// Bring back every profile from a repository or a folder, also on a new machine
    Restore(restore::Command),
    /// Make a sample home, and play four incidents on it
    Demo(demo::Command),
    /// List, make, rename and delete profiles
    #[command(subcommand, after_help = "Example: statekeep profile rename mybot helper")]
    Profile(profile::Command),
    /// Check, repair, salvage and compact a store
    #[command(subcommand, after_help = "Example: statekeep db check --deep")]
    Db(db::Command),
    /// Take a checked snapshot of every profile, also while Hermes runs
    Backup(backup::Command),
    /// List, verify, compare, restore, pin and prune snapshots
    #[command(subcommand, after_help = "Example: statekeep snapshot list")]
    Snapshot(snapshot::Command),
    /// Make, list and forget the places that backups go to
    #[command(subcommand, after_help = "Example: statekeep repo init /mnt/disk/hermes")]
    Repo(repo::Command),
    /// Snapshot, run an update, and put right whatever it broke
    Guard(guard::Command),
    /// Read, export and merge history
    #[command(subcommand, after_help = "Example: statekeep sessions search invoice")]
    Sessions(sessions::Command),
    /// Print a script that completes these commands in a shell
    Completions(manual::Completions),
    /// Print or install the manual pages
    Man(manual::Man),
}

pub fn run(command: Command, context: &Context) -> Result<Report> {
    match command {
        Command::Doctor(command) => doctor::run(command, context),
        Command::Protect(command) => protect::run(command, context),
        Command::Status(command) => status::run(command, context),
        Command::Restore(command) => restore::run(command, context),
        Command::Repo(command) => repo::run(command, context),
        Command::Demo(command) => demo::run(command),
        Command::Profile(command) => profile::run(command, context),
        Command::Db(command) => db::run(command, context),
        Command::Backup(command) => backup::run(command, context),
        Command::Snapshot(command) => snapshot::run(command, context),
        Command::Guard(command) => guard::run(command, context),
        Command::Sessions(command) => sessions::run(command, context),
        Command::Completions(command) => Ok(manual::completions(&command)),
        Command::Man(command) => manual::man(command),
    }
}
