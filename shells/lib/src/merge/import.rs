//! Reading an export, ours or Hermes's, into a scratch store that can then be merged.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use rusqlite::types::Value;
use rusqlite::{Connection, params_from_iter};
use serde_json::value::RawValue;

use super::conversation::{self, STRUCTURED};
use crate::error::At;
use crate::sqlite::{self, quote};
use crate::sys::fs;
use crate::{Error, ErrorKind, Progress, Result};

/// The longest line, and so the largest session, that is read.
const LINE_LIMIT: u64 = 512 << 20;

/// Hermes knows these only in lower case. Any other role is carried as it is.
const ROLES: [&str; 4] = ["user", "assistant", "system", "tool"];

type Record<'a> = BTreeMap<String, &'a RawValue>;

/// Writes the sessions of `export` to a new database with the columns that `store` has.
pub(super) fn to_store(
    export: &Path,
    store: &Path,
    output: &Path,
    progress: &Progress,
) -> Result<()> {
    let db = sqlite::create(output)?;
    db.execute_batch("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN").at(output)?;
    let scratch = Scratch::new(&db, &sqlite::open_read_only(store)?).at(store)?;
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
            .with_hint("an export is UTF-8, one session to a line; correct or remove that line"),
            _ => error.at(output),
        })?;
    }
    db.execute_batch("CREATE INDEX by_session ON messages(session_id); COMMIT").at(output)
}

fn invalid(why: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Invalid, why)
}

/// Says why, and shows the place: a line may be far too long to count columns in.
fn not_an_object(line: &str, error: &serde_json::Error) -> Error {
    let at = line.floor_char_boundary(error.column().saturating_sub(1));
    if line.starts_with('[') {
        return invalid("it is a JSON array; `jq -c '.[]'` gives each session its own line");
    }
    if line[..at].trim_end_matches(' ').ends_with("}\r") {
        return invalid("its lines end with CR alone, not with LF or CRLF");
    }
    if error.is_eof() {
        return invalid("it ends in mid-session: it was cut short, or spread over several lines");
    }
    let why = error.to_string();
    let why: String = why.split(" at line ").next().unwrap_or_default().chars().take(80).collect();
    let near: String = line[at..].chars().take(20).collect();
    invalid(format!("it is not a JSON object: {why} at column {}, at {near:?}", at + 1))
}

pub(crate) struct Scratch<'a> {
    db: &'a Connection,
    session_columns: Vec<String>,
    message_columns: Vec<String>,
}

impl<'a> Scratch<'a> {
    /// Makes in `db` the two tables of history, with the columns and defaults that `shape` has.
    pub(crate) fn new(db: &'a Connection, shape: &Connection) -> Result<Self> {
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

    pub(crate) fn add_line(&self, line: &[u8]) -> Result<()> {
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
        let session: Record<'_> =
            serde_json::from_str(text).map_err(|error| not_an_object(text, &error))?;
        let mut values = cells(&session, &self.session_columns)?;
        let id = required(&values, "id", "the session", false)?;
        required(&values, "source", "the session", false)?;
        required(&values, "started_at", "the session", true)?;
        if self.db.prepare_cached("SELECT 1 FROM sessions WHERE id = ?")?.exists([&id])? {
            return Err(invalid("its session is on an earlier line too"));
        }
        self.insert("sessions", &values)?;

        let messages = field(&session, "messages")
            .and_then(|list| serde_json::from_str::<Vec<Record<'_>>>(list).ok());
        let mut previous = 0;
        for (at, message) in
            messages.ok_or_else(|| invalid("it has no list of \"messages\""))?.iter().enumerate()
        {
            values = cells(message, &self.message_columns)?;
            let which = format!("message {}", at + 1);
            if let Value::Text(typed) = required(&values, "role", &which, false)?
                && let Some(role) =
                    ROLES.iter().find(|role| role.eq_ignore_ascii_case(typed.trim()))
            {
                values.insert("role", role.to_string().into());
            }
            required(&values, "timestamp", &which, true)?;
            values.insert("session_id", id.clone());
            // Its own id is kept where it can be, so that it can go back to the place that it had.
            if let Some(Value::Integer(own)) = values.remove("id")
                && (previous + 1..1 << 53).contains(&own)
                && !self.db.prepare_cached("SELECT 1 FROM messages WHERE id = ?")?.exists([own])?
            {
                values.insert("id", own.into());
            }
            self.insert("messages", &values)?;
            previous = self.db.last_insert_rowid();
        }
        Ok(())
    }

    fn insert(&self, table: &str, values: &Cells<'_>) -> Result<()> {
        let columns: Vec<_> = values.keys().map(|column| quote(column)).collect();
        let sql = format!(
            "INSERT INTO {table}({}) VALUES ({})",
            columns.join(", "),
            vec!["?"; columns.len()].join(", ")
        );
        Ok(self.db.prepare_cached(&sql)?.execute(params_from_iter(values.values())).map(drop)?)
    }
}

type Cells<'a> = BTreeMap<&'a str, Value>;

fn required(values: &Cells<'_>, name: &str, owner: &str, is_number: bool) -> Result<Value> {
    match (values.get(name), is_number) {
        (Some(value @ (Value::Integer(_) | Value::Real(_))), true)
        | (Some(value @ Value::Text(_)), false) => Ok(value.clone()),
        (_, true) => {
            Err(invalid(format!("{owner} needs a \"{name}\" that is a number of Unix seconds")))
        }
        (_, false) => Err(invalid(format!("{owner} needs a \"{name}\" that is text"))),
    }
}

/// The JSON of the field with this name, or else with this name in another case.
fn field<'a>(record: &Record<'a>, name: &str) -> Option<&'a str> {
    let in_any_case = || record.iter().find(|(key, _)| key.eq_ignore_ascii_case(name));
    record.get(name).or_else(|| Some(in_any_case()?.1)).map(|json| json.get())
}

/// A record's fields that are columns and are not null, as Hermes stores them.
fn cells<'a>(record: &Record<'_>, columns: &'a [String]) -> Result<Cells<'a>> {
    let mut cells = Cells::new();
    for (column, json) in
        columns.iter().filter_map(|column| Some((column.as_str(), field(record, column)?)))
    {
        let bad = |_| invalid(format!("its \"{column}\" is not valid text or is out of range"));
        let value = match (json.as_bytes().first(), column) {
            (Some(b'n'), _) => continue,
            (Some(b'{' | b'['), "content") => Value::Text(format!("{STRUCTURED}{json}")),
            (Some(b'{' | b'['), _) => Value::Text(json.into()),
            (Some(b'"'), _) => match serde_json::from_str::<String>(json).map_err(bad)? {
                // Prose that happens to begin with the marker is stored as a JSON string.
                text if column == "content" && text.starts_with(STRUCTURED) => {
                    Value::Text(format!("{STRUCTURED}{json}"))
                }
                text => Value::Text(text),
            },
            (Some(b't' | b'f'), _) => Value::Integer((json == "true").into()),
            _ => json
                .parse()
                .map(Value::Integer)
                .or_else(|_| serde_json::from_str(json).map(Value::Real))
                .map_err(bad)?,
        };
        cells.insert(column, value);
    }
    Ok(cells)
}
