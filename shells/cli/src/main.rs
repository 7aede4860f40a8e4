//! The `statekeep` command: arguments in, reports out.

mod args;
mod commands;
mod context;
mod report;
mod table;
mod terminal;
mod text;

use std::process::ExitCode;

use clap::Parser;

use crate::args::Cli;
use crate::context::Context;
use crate::report::Report;

fn main() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) => return report::usage(&error),
    };
    let context = Context::new(cli.global);
    let report =
        commands::run(cli.command, &context).unwrap_or_else(|error| Report::failure(&error));
    context.finish(report)
}
