//! One module for each command: its arguments, its call into the library, and its report.

use clap::Subcommand;
use statekeep::Result;

use crate::context::Context;
use crate::report::Report;

#[derive(Debug, Subcommand)]
pub enum Command {}

pub fn run(command: Command, _context: &Context) -> Result<Report> {
    match command {}
}
