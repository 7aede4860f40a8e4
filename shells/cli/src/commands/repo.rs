//! `statekeep repo`.

use std::path::PathBuf;

use clap::Subcommand;
use serde_json::json;
use statekeep::{Joined, Result, quoted};

use crate::advice::in_this_root;
use crate::args::Change;
use crate::context::Context;
use crate::report::Report;
use crate::table::{Cell, Table};
use crate::terminal::Tone;

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Make or join an encrypted repository, and remember it with its password
    #[command(
        after_help = "Example: statekeep repo init rclone:drive:hermes --password-file secret.txt"
    )]
    Init {
        /// A new or empty folder, rclone:REMOTE:PATH or rest:URL
        dest: PathBuf,
        #[command(flatten)]
        change: Change,
    },
    /// List the repositories and folders that are remembered
    #[command(after_help = "Example: statekeep repo list")]
    List,
    /// Stop using a repository or a folder; its snapshots and its password stay
    #[command(after_help = "Example: statekeep repo forget /mnt/old-disk/hermes")]
    Forget {
        /// As `repo list` shows it
        dest: PathBuf,
        #[command(flatten)]
        change: Change,
    },
    /// Print a repository's stored password, so that you can keep it elsewhere
    #[command(after_help = "Example: statekeep repo password /mnt/disk/hermes")]
    Password {
        /// As `repo list` shows it
        dest: PathBuf,
    },
}

pub fn run(command: Command, context: &Context) -> Result<Report> {
    let root = context.root_or_its_place()?;
    let mut report = Report::default();
    match command {
        Command::Init { dest, change } => {
            let joined = root.init_repository(dest, change.dry_run)?;
            describe(report.extend(&joined), &joined, change);
        }
        Command::List => {
            let (all, mut table) = (root.destinations()?, Table::new(&["DESTINATION", "KIND"]));
            for one in &all {
                let kind = if one.is_repository { "repository" } else { "plain folder" };
                table.row([Cell::new(one.location.display()), Cell::new(kind)]);
            }
            report.field("destinations", &all);
            if all.is_empty() {
                report.line("None is remembered. `statekeep protect DEST` makes one.")
            } else {
                report.table(&table)
            };
        }
        Command::Forget { dest, change } => {
            let forgotten = root.forget_destination(dest, change.dry_run)?;
            let verb = if change.dry_run { "Would forget" } else { "Forgot" };
            let line =
                format!("{verb} {}. Its snapshots stay there.", forgotten.location.display());
            report.extend(&forgotten).field("dry_run", change.dry_run).line(line);
        }
        Command::Password { dest } => {
            let password = root.repository_password(dest)?;
            report.extend(&json!({ "password": password })).essential().line(password);
        }
    }
    Ok(report)
}

pub fn describe(report: &mut Report, joined: &Joined, change: Change) {
    let verb = match (joined.created, change.dry_run) {
        (true, true) => "Would make",
        (true, false) => "Made",
        (false, true) => "Would use",
        (false, false) => "Using",
    };
    let location = &joined.destination.location;
    report
        .field("dry_run", change.dry_run)
        .line(format!("{verb} the repository {}.", location.display()));
    for sentence in &joined.namesakes {
        report.warn(format!("{}: {sentence}", location.display()));
    }
    if joined.created && !change.dry_run {
        let show = in_this_root(format!("statekeep repo password {}", quoted(location)));
        let whose = if joined.generated_password {
            "A password was made up for it, and is"
        } else {
            "Its password is"
        };
        let advice = format!(
            "{whose} stored on this machine. Keep a copy elsewhere now, as in a password manager:\n\
             if this disk is lost, nobody can open the backups without it. To see it:\n  {show}"
        );
        report.field("advice", &advice).essential().toned(Tone::Warning, advice);
    }
}
