//! The `statekeep` command: arguments in, reports out.

mod advice;
mod args;
mod commands;
mod context;
mod password;
mod report;
mod signals;
mod table;
mod terminal;
mod text;
mod times;

use std::process::ExitCode;

use clap::Parser;
use statekeep::rusqlite::ffi;

use crate::commands::line::Cli;
use crate::context::Context;
use crate::report::Report;

fn main() -> ExitCode {
    stop_counting_sqlites_memory();
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) => return report::usage(&error),
    };
    advice::remember(&cli.global);
    if cli.global.verbose {
        tracing_subscriber::fmt()
            .with_max_level(tracing::Level::DEBUG)
            .with_target(false)
            .with_ansi(false)
            .with_writer(std::io::stderr)
            .init();
    }
    let mut context = Context::new(cli.global);
    let report = context.read_password().and_then(|()| commands::run(cli.command, &context));
    context.finish(report.unwrap_or_else(|error| Report::failure(&error)))
}

/// The count puts every allocation, on every thread, behind one mutex. The setting is the whole
/// process's, so the library leaves it alone.
fn stop_counting_sqlites_memory() {
    // SAFETY: no other thread exists yet, SQLite has not been used, and this option takes one `int`.
    unsafe { ffi::sqlite3_config(ffi::SQLITE_CONFIG_MEMSTATUS, 0) };
}
