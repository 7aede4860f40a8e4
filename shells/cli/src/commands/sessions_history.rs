//! The `sessions` commands that only read.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use clap::Subcommand;
use statekeep::{Action, Error, ErrorKind, History, Query, Remedy, Result, Root, quoted};

use crate::advice;
use crate::args::Change;
use crate::context::Context;
use crate::report::Report;
use crate::table::{Cell, Table};
use crate::terminal::Tone;
use crate::text::{count, date, grouped, one_line};

#[derive(Debug, Subcommand)]
pub enum Command {
    /// List the sessions that were last active
    #[command(after_help = "Example: statekeep -p coder sessions list --limit 50")]
    List {
        /// How many at most
        #[arg(short = 'n', long, default_value_t = 20)]
        limit: u32,
    },
    /// Print one session's messages
    #[command(after_help = "Example: statekeep sessions show 20260528_0931")]
    Show {
        /// The session's id, or enough of its start
        id: String,
        /// How many messages at most, from the end
        #[arg(short = 'n', long, default_value_t = 1000)]
        limit: u32,
    },
    /// Find the newest messages that have all the words
    #[command(after_help = "Example: statekeep sessions search 'docker compose'")]
    Search {
        /// The words, in any script
        #[arg(required = true)]
        text: Vec<String>,
        /// Take the text as an FTS5 query, with OR, NOT, "phrases" and prefix*
        #[arg(long)]
        fts: bool,
        /// Search every profile, and what only snapshots still have
        #[arg(long)]
        everywhere: bool,
        /// How many at most
        #[arg(short = 'n', long, default_value_t = 20)]
        limit: u32,
    },
    /// Write every session as JSON Lines, as Hermes does
    #[command(after_help = "Example: statekeep sessions export backup.jsonl")]
    Export {
        /// The file to write, or - for stdout
        file: PathBuf,
        #[command(flatten)]
        change: Change,
    },
}

pub fn run(command: Command, store: &Path, context: &Context) -> Result<Report> {
    let history = &History::open(store, context.progress())?;
    match command {
        Command::List { limit } => list(history, limit),
        Command::Show { id, limit } => show(history, &id, limit),
        Command::Search { text, fts: true, limit, .. } => {
            search(history, Query::Fts(&text.join(" ")), limit)
        }
        Command::Search { text, limit, .. } => search(history, Query::Text(&text.join(" ")), limit),
        Command::Export { file, change } if change.dry_run => {
            let mut report = Report::new(&history.export(&mut std::io::sink())?);
            report
                .field("dry_run", true)
                .line(format!("Would write every session to {}.", file.display()));
            Ok(report)
        }
        Command::Export { file, change } => {
            // An earlier export is there to be replaced; anything else may be a slip of the hand.
            let is_export = file.extension().is_some_and(|end| end.eq_ignore_ascii_case("jsonl"));
            let has_bytes = file.metadata().is_ok_and(|found| found.is_file() && found.len() > 0);
            let is_empty = has_bytes && history.sessions(1)?.is_empty();
            if is_empty || (has_bytes && !is_export) {
                let with = if is_empty { " with nothing: the store has no sessions" } else { "" };
                context.confirm(
                    change,
                    &format!("This replaces {}{with}.", file.display()),
                    "yes",
                )?;
            }
            export(history, &file, context)
        }
    }
}

fn list(history: &History, limit: u32) -> Result<Report> {
    let sessions = history.sessions(limit)?;
    let mut table = Table::new(&["ID", "ACTIVE (UTC)", "MSGS", "SOURCE", "TITLE"]);
    for session in &sessions {
        let (time, messages) = (date(session.last_active), grouped(session.message_count));
        let title = session.title.clone().or(session.first_line.clone()).unwrap_or_default();
        table.row([&session.id, &time, &messages, &session.source, &title].map(Cell::new));
    }
    Ok(listing("sessions", &sessions, &table, limit))
}

fn search(history: &History, query: Query<'_>, limit: u32) -> Result<Report> {
    let hits = history.search(query, limit)?;
    let mut table = Table::new(&["SESSION", "TIME (UTC)", "ROLE", "TEXT"]);
    for hit in &hits {
        table.row([&hit.session_id, &date(hit.timestamp), &hit.role, &hit.excerpt].map(Cell::new));
    }
    Ok(listing("matches", &hits, &table, limit))
}

pub fn search_everywhere(
    root: &Root,
    query: Query<'_>,
    limit: u32,
    context: &Context,
) -> Result<Report> {
    let search = root.search_everywhere(query, limit, context.global.profile.as_ref())?;
    let mut table = Table::new(&["PROFILE", "SESSION", "TIME (UTC)", "WHERE", "TEXT"]);
    let (mut commands, mut sessions) = (Vec::new(), BTreeSet::new());
    for found in &search.matches {
        let (hit, place) = (&found.hit, if found.snapshot.is_some() { "snapshot" } else { "live" });
        table.row(
            [found.profile.as_str(), &hit.session_id, &date(hit.timestamp), place, &hit.excerpt]
                .map(Cell::new),
        );
        let Some(reference) =
            found.snapshot.clone().filter(|_| sessions.insert((&found.profile, &hit.session_id)))
        else {
            continue;
        };
        let command = match found
            .deleted_profile
            .as_ref()
            .and_then(|it| Some((it.destination.as_ref()?, &it.id)))
        {
            Some((source, id)) => advice::in_this_root(format!(
                "statekeep restore {} -p {} --at {}",
                quoted(source),
                found.profile,
                quoted(id)
            )),
            None => {
                let action = Action::RestoreSessions(vec![hit.session_id.clone()], reference);
                advice::command(&Remedy::from(action).aimed_at(Some(&found.profile), None))
            }
        };
        commands.extend((!commands.contains(&command)).then_some(command));
    }
    let mut report = listing("matches", &search.matches, &table, limit);
    if !commands.is_empty() {
        report.line("To bring back what only a snapshot has:");
    }
    commands.iter().for_each(|command| _ = report.line(format!("  {}", one_line(command))));
    report
        .field("commands", commands)
        .field("unsearched", Vec::from_iter(search.unsearched.iter().map(Error::to_string)));
    search.unsearched.iter().for_each(|problem| _ = report.fail(problem));
    Ok(report)
}

fn listing(name: &str, items: &[impl serde::Serialize], table: &Table, limit: u32) -> Report {
    let mut report = Report::default();
    report.essential().field(name, items);
    match items.len() {
        0 => report.line(format!("No {name}.")),
        shown if shown < limit as usize => report.table(table),
        _ => report.table(table).line("There may be more: raise --limit."),
    };
    report
}

fn show(history: &History, id: &str, limit: u32) -> Result<Report> {
    let (session, messages) = history.session(id, limit)?;
    let mut report = Report::new(&session);
    let title = session.title.as_deref().or(session.first_line.as_deref()).unwrap_or("(no title)");
    report.essential().field("messages", &messages);
    report.toned(Tone::Heading, one_line(&format!("{}  {title}", session.id)));
    for message in &messages {
        let note = if message.active { "" } else { " (inactive)" };
        let heading = format!("{}, {} UTC{note}", message.role, date(message.timestamp));
        report.line("").toned(Tone::Heading, one_line(&heading));
        // Indented, so that no text can pass for a heading.
        for line in
            message.content.lines().chain(message.tool_calls.iter().flat_map(|it| it.lines()))
        {
            report.line(format!("  {line}"));
        }
    }
    if session.message_count > messages.len() as u64 {
        let all = count(session.message_count, "message");
        report.warn(format!("these are the last {limit} of {all}; raise --limit for more"));
    }
    Ok(report)
}

fn export(history: &History, file: &Path, context: &Context) -> Result<Report> {
    let to_stdout = file == Path::new("-");
    if to_stdout && context.global.json {
        return Err(Error::new(
            ErrorKind::Invalid,
            "--json and the export cannot both have stdout",
        )
        .with_hint("name a file, or leave out --json"));
    }
    let mut stdout = Stdout { is_closed: false };
    let exported =
        match if to_stdout { history.export(&mut stdout) } else { history.export_to(file) } {
            Err(_) if stdout.is_closed => return Ok(Report::default()),
            result => result?,
        };
    let mut report = Report::new(&exported);
    if !to_stdout {
        let (sessions, messages) =
            (count(exported.sessions, "session"), count(exported.messages, "message"));
        report
            .field("path", file)
            .line(format!("Wrote {sessions} and {messages} to {}.", file.display()));
    }
    if exported.altered > 0 {
        report.warn(format!(
            "bytes that are not UTF-8 were replaced in {}",
            count(exported.altered, "value")
        ));
    }
    if exported.orphans > 0 {
        let orphans = count(exported.orphans, "message");
        report.warn(format!(
            "left out {orphans} of no session; run `{} --deep`",
            advice::command(&Action::Check.into())
        ));
    }
    Ok(report)
}

/// Notes a closed pipe, which means that the reader has all it wants.
struct Stdout {
    is_closed: bool,
}

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = io::stdout().write(bytes);
        written.inspect_err(|error| self.is_closed |= error.kind() == io::ErrorKind::BrokenPipe)
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout().flush()
    }
}
