//! Reading an export, ours or Hermes's, or transcripts into a scratch store that can then be merged.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use jiff::tz::TimeZone;
use rusqlite::types::{Value, ValueRef};
use rusqlite::{Connection, OptionalExtension, Row, params_from_iter};
use statekeep_format::schema::quote;
use statekeep_hermes::export::{Cell, Cells, Line};
use statekeep_sqlite::error::At;
use statekeep_sqlite::sys::fs;
use statekeep_sqlite::{Error, ErrorKind, Progress, Result, db};

use super::transcripts;
use crate::hermes::conversation;
use crate::snapshot::contents::modified_ms;

/// The longest line, and so the largest session, that is read.
const LINE_LIMIT: u64 = 512 << 20;

/// Writes the sessions at `path` to a new database with the columns that `store` has.
pub(super) fn to_store(
    path: &Path,
    are_transcripts: bool,
    store: &Path,
    output: &Path,
    progress: &Progress,
) -> Result<()> {
    let db = db::create(output)?;
    db.execute_batch("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN").at(output)?;
    let live = db::open_read_only(store)?;
    let scratch = Scratch::new(&db, &live).at(store)?;
    if are_transcripts {
        let files =
            if path.is_dir() { transcripts::in_folder(path, &live)? } else { vec![path.into()] };
        for (file, done) in files.iter().zip(0..) {
            progress.report("Reading transcripts", done, files.len() as u64)?;
            scratch.add_transcript(file, &live).at(file)?;
        }
    } else {
        add_export(&scratch, path, output, progress)?;
    }
    db.execute_batch("CREATE INDEX by_session ON messages(session_id); COMMIT").at(output)
}

fn add_export(
    scratch: &Scratch<'_>,
    export: &Path,
    output: &Path,
    progress: &Progress,
) -> Result<()> {
    let file = File::open(export).at(export)?;
    let size = file.metadata().at(export)?.len();
    let (mut reader, mut line, mut done) = (BufReader::new(file), Vec::new(), 0);
    for number in 1_u64.. {
        line.clear();
        let length =
            reader.by_ref().take(LINE_LIMIT + 1).read_until(b'\n', &mut line).at(export)?;
        if length == 0 {
            break;
        }
        done += length as u64;
        progress.report("Reading the export", done, size)?;
        scratch.add_line(&line).map_err(|error| match error.kind() {
            ErrorKind::Invalid | ErrorKind::Sql => Error::new(
                ErrorKind::Invalid,
                format!("line {number}: {error}; nothing was imported"),
            )
            .at(export)
            .with_hint("an export is UTF-8, one session to a line; correct or remove that line")
            .with_source(error),
            _ => error.at(output),
        })?;
    }
    Ok(())
}

struct Scratch<'a> {
    db: &'a Connection,
    session_columns: Vec<String>,
    message_columns: Vec<String>,
}

impl<'a> Scratch<'a> {
    /// Makes in `db` the two tables of history, with the columns and defaults that `shape` has.
    fn new(db: &'a Connection, shape: &Connection) -> Result<Self> {
        let create = |table, key| -> Result<Vec<String>> {
            let mut columns = conversation::columns(shape, "main", table)?;
            // An export spells the prompt out, and its hash would point into a table that we lack.
            columns.retain(|column| column.name != "system_prompt_hash");
            let others = columns.iter().filter(|column| column.name != "id");
            let declared = others.map(|column| {
                format!(
                    ", {} DEFAULT ({})",
                    quote(&column.name),
                    column.default.as_deref().unwrap_or("NULL")
                )
            });
            db.execute(
                &format!(
                    "CREATE TABLE {table}(id {key} PRIMARY KEY{})",
                    declared.collect::<String>()
                ),
                [],
            )?;
            Ok(columns.into_iter().map(|column| column.name).collect())
        };
        Ok(Self {
            db,
            session_columns: create("sessions", "TEXT")?,
            message_columns: create("messages", "INTEGER")?,
        })
    }

    fn add_transcript(&self, file: &Path, live: &Connection) -> Result<()> {
        let Some(transcript) = transcripts::lacking(file, live)? else { return Ok(()) };
        let id = transcript.id.clone();
        // One chat may have a transcript of each kind.
        if self.has("sessions", &Cell::Text(id.clone()))? {
            return Ok(());
        }
        let written = modified_ms(&file.metadata().at(file)?) as f64 / 1000.0;
        self.add_line(transcript.export(&TimeZone::system(), written).as_bytes())?;
        // The store knows more of a session that it has.
        let columns = Vec::from_iter(self.session_columns.iter().map(|column| quote(column)));
        let values = |row: &Row<'_>| {
            (0..columns.len()).map(|at| row.get(at)).collect::<rusqlite::Result<Vec<Value>>>()
        };
        let (names, marks) = (columns.join(", "), vec!["?"; columns.len()].join(", "));
        if let Some(row) = live
            .query_row(&format!("SELECT {names} FROM sessions WHERE id = ?"), [id], values)
            .optional()?
        {
            self.db.execute(
                &format!("REPLACE INTO sessions({names}) VALUES ({marks})"),
                params_from_iter(row),
            )?;
        }
        Ok(())
    }

    fn add_line(&self, line: &[u8]) -> Result<()> {
        if line.len() as u64 > LINE_LIMIT {
            return Err(invalid(format!(
                "it is longer than the limit of {} MiB",
                LINE_LIMIT >> 20
            )));
        }
        let text = fs::decode(line)?.trim();
        if text.is_empty() {
            return Ok(());
        }
        let line = Line::parse(text).map_err(invalid)?;
        let session = line.session(&self.session_columns).map_err(invalid)?;
        if self.has("sessions", &session["id"])? {
            return Err(invalid("its session is on an earlier line too"));
        }
        self.insert("sessions", &session)?;

        let mut previous = 0;
        for message in line.messages(&self.message_columns).map_err(invalid)? {
            let mut message = message.map_err(invalid)?;
            message.insert("session_id", session["id"].clone());
            // Its own id is kept where it can be, so that it can go back to the place that it had.
            if let Some(id @ Cell::Integer(own)) = message.remove("id")
                && (previous + 1..1 << 53).contains(&own)
                && !self.has("messages", &id)?
            {
                message.insert("id", id);
            }
            self.insert("messages", &message)?;
            previous = self.db.last_insert_rowid();
        }
        Ok(())
    }

    fn has(&self, table: &str, id: &Cell) -> Result<bool> {
        let sql = format!("SELECT 1 FROM {table} WHERE id = ?");
        Ok(self.db.prepare_cached(&sql)?.exists([to_sql(id)])?)
    }

    fn insert(&self, table: &str, values: &Cells<'_>) -> Result<()> {
        let columns: Vec<_> = values.keys().map(|column| quote(column)).collect();
        let sql = format!(
            "INSERT INTO {table}({}) VALUES ({})",
            columns.join(", "),
            vec!["?"; columns.len()].join(", ")
        );
        Ok(self
            .db
            .prepare_cached(&sql)?
            .execute(params_from_iter(values.values().map(to_sql)))
            .map(drop)?)
    }
}

fn to_sql(cell: &Cell) -> ValueRef<'_> {
    match cell {
        Cell::Integer(number) => ValueRef::Integer(*number),
        Cell::Real(number) => ValueRef::Real(*number),
        Cell::Text(text) => ValueRef::Text(text.as_bytes()),
    }
}

fn invalid(why: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Invalid, why)
}
