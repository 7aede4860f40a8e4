//! One module for each command: its arguments, its call into the library, and its report.

mod profile;
mod profile_report;

use clap::Subcommand;
use statekeep::Result;

use crate::context::Context;
use crate::report::Report;

#[derive(Debug, Subcommand)]
pub enum Command {
    /// List, make, rename and delete profiles
    #[command(subcommand)]
    Profile(profile::Command),
}

pub fn run(command: Command, context: &Context) -> Result<Report> {
    match command {
        Command::Profile(command) => profile::run(command, context),
    }
}
