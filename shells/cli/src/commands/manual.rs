//! `statekeep completions` and `statekeep man`, both made from the command line's own definition.

use std::path::PathBuf;

use clap::{Args, CommandFactory};
use clap_complete::Shell;
use serde_json::json;
use statekeep::{Error, Result};

use super::line::Cli;
use crate::report::Report;

#[derive(Debug, Args)]
#[command(after_help = "Example: source <(statekeep completions bash)")]
pub struct Completions {
    /// The shell that will read the script
    #[arg(ignore_case = true)]
    shell: Shell,
}

#[derive(Debug, Args)]
#[command(after_help = "Example: statekeep man ~/.local/share/man/man1")]
pub struct Man {
    /// Write a page for every command to this folder [default: print the main page]
    dir: Option<PathBuf>,
}

pub fn completions(command: &Completions) -> Report {
    let mut script = Vec::new();
    clap_complete::generate(command.shell, &mut Cli::command(), "statekeep", &mut script);
    printed(&script)
}

pub fn man(command: Man) -> Result<Report> {
    let definition = Cli::command().disable_help_subcommand(true);
    let Some(dir) = command.dir else {
        let mut page = Vec::new();
        clap_mangen::Man::new(definition).render(&mut page)?;
        return Ok(printed(&page));
    };
    std::fs::create_dir_all(&dir)
        .and_then(|()| clap_mangen::generate_to(definition, &dir))
        .map_err(|error| Error::from(error).at(&dir))?;
    let mut report = Report::new(&json!({ "path": dir.to_string_lossy() }));
    report.line(format!("Wrote the manual pages to {}.", dir.display()));
    Ok(report)
}

fn printed(bytes: &[u8]) -> Report {
    let text = String::from_utf8_lossy(bytes);
    let mut report = Report::new(&json!({ "text": text }));
    report.line(text.trim_end()).essential();
    report
}
