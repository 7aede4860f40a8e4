//! `statekeep sessions`.

use std::path::PathBuf;

use clap::Subcommand;
use statekeep::{MergeOptions, Merged, Query, Result, Surplus};

use super::db::HANDED_OVER;
use super::sessions_history;
use crate::args::Change;
use crate::context::Context;
use crate::report::Report;
use crate::text::{count, restart, some_of};

#[derive(Debug, Subcommand)]
pub enum Command {
    #[command(flatten)]
    Read(sessions_history::Command),
    /// Add the history in an export, or in Hermes's transcripts, to the profile's
    #[command(after_help = "Example: statekeep sessions import backup.jsonl")]
    Import {
        /// An export, ours or Hermes's; a transcript; or a folder of transcripts
        file: PathBuf,
        #[command(flatten)]
        change: Change,
    },
    /// Add the history in another store to the profile's
    #[command(after_help = "Example: statekeep sessions merge old/state.db")]
    Merge {
        /// The other state.db, or a zip from `hermes backup`; it is only read
        store: PathBuf,
        /// Take what is left of a damaged file
        #[arg(long)]
        salvage: bool,
        #[command(flatten)]
        change: Change,
    },
}

pub fn run(command: Command, context: &Context) -> Result<Report> {
    let root = context.root()?;
    if let Command::Read(sessions_history::Command::Search { text, fts, limit, everywhere: true }) =
        &command
    {
        let text = text.join(" ");
        let query = if *fts { Query::Fts(&text) } else { Query::Text(&text) };
        return sessions_history::search_everywhere(&root, query, *limit, context);
    }
    let home = context.home(&root)?;
    match command {
        Command::Read(command) => sessions_history::run(command, &home.store(), context),
        Command::Import { file, change } => {
            Ok(merge_report(&root.import(&home, file, change.into())?, change))
        }
        Command::Merge { store, salvage, change } => {
            let mut options = MergeOptions::from(change);
            options.salvage = salvage;
            Ok(merge_report(&root.merge(&home, store, options)?, change))
        }
    }
}

pub fn merge_report(merged: &Merged, change: Change) -> Report {
    let mut report = Report::new(merged);
    let (add, renumber) =
        if change.dry_run { ("Would add", "Would renumber") } else { ("Added", "Renumbered") };
    report.field("dry_run", change.dry_run).field("lost", Surplus::default());
    report.line(format!(
        "{add} {} and {}.",
        count(merged.added.sessions, "session"),
        count(merged.added.messages, "message")
    ));
    if merged.updated > 0 {
        let verb = if change.dry_run { "Would update" } else { "Updated" };
        report.line(format!("{verb} {} that both have.", count(merged.updated, "session")));
    }
    if merged.hidden > 0 {
        let hidden = count(merged.hidden, "message");
        report.line(format!("Compacted, undone or retried there, and so here: {hidden}."));
    }
    if merged.left_out > 0 {
        let left_out = count(merged.left_out, "message");
        report.line(format!("Left out, as compacted, undone or retried since: {left_out}."));
    }
    if merged.renumbered > 0 {
        report.line(format!(
            "{renumber} {}, to keep conversations in order.",
            count(merged.renumbered, "message")
        ));
    }
    if let Some(who) = &merged.restart {
        report.warn(restart(who));
    }
    if let Some(id) = &merged.set_aside {
        report.line(format!("The snapshot {id} has the state before."));
    }
    if merged.source_was_partial {
        report.warn(
            "the damage has taken some of that file's rows; `statekeep db salvage` says which",
        );
    }
    if let Some(command) = &merged.stop_pruning {
        report.warn(format!("Hermes deletes old chats by itself, and would delete these again; to keep them, run `{command}`"));
    }
    if !merged.other_profiles.is_empty() {
        let names = Vec::from_iter(merged.other_profiles.iter().map(ToString::to_string));
        report.line(format!(
            "The zip also has {}; run this again with -p for each.",
            some_of(&names)
        ));
    }
    for index in &merged.stale_indexes {
        report.warn(format!("{HANDED_OVER}: {index}"));
    }
    report
}
