//! One module for each command: its arguments, its call into the library, and its report.

mod backup;
mod db;
mod demo;
mod doctor;
mod guard;
mod profile;
mod profile_report;
mod sessions;
mod sessions_history;
mod snapshot;

use clap::Subcommand;
use statekeep::Result;

use crate::context::Context;
use crate::report::Report;

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Check every profile, and say what to do about each finding
    Doctor(doctor::Command),
    /// Make a sample home, and play three incidents on it
    Demo(demo::Command),
    /// List, make, rename and delete profiles
    #[command(subcommand)]
    Profile(profile::Command),
    /// Check, repair and salvage a store
    #[command(subcommand)]
    Db(db::Command),
    /// Take a checked snapshot of every profile, also while Hermes runs
    Backup(backup::Command),
    /// List, verify, compare, restore and prune snapshots
    #[command(subcommand)]
    Snapshot(snapshot::Command),
    /// Snapshot, run an update, and put right whatever it broke
    Guard(guard::Command),
    /// Read, export and merge history
    #[command(subcommand)]
    Sessions(sessions::Command),
}

pub fn run(command: Command, context: &Context) -> Result<Report> {
    match command {
        Command::Doctor(command) => doctor::run(command, context),
        Command::Demo(command) => demo::run(command),
        Command::Profile(command) => profile::run(command, context),
        Command::Db(command) => db::run(command, context),
        Command::Backup(command) => backup::run(command, context),
        Command::Snapshot(command) => snapshot::run(command, context),
        Command::Guard(command) => guard::run(command, context),
        Command::Sessions(command) => sessions::run(command, context),
    }
}
