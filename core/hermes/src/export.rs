//! Hermes's JSON Lines: a session to a line, with its messages.

use std::collections::BTreeMap;

use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use crate::message::STRUCTURED;

/// Hermes knows these only in lower case. Any other role is carried as it is.
const ROLES: [&str; 4] = ["user", "assistant", "system", "tool"];

type Record<'a> = BTreeMap<String, &'a RawValue>;

/// The values of a row that are not null, by column.
pub type Cells<'a> = BTreeMap<&'a str, Cell>;

type Result<T> = std::result::Result<T, BadLine>;

/// Why a line is no session.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct BadLine(String);

/// A value, as Hermes stores it.
#[derive(Clone, Debug, PartialEq)]
pub enum Cell {
    /// A whole number, or a truth value.
    Integer(i64),
    /// Any other number.
    Real(f64),
    /// Text, or the JSON of a list or an object.
    Text(String),
}

/// One line of an export.
#[derive(Debug)]
pub struct Line<'a>(Record<'a>);

impl<'a> Line<'a> {
    /// Fails unless `text` is a JSON object.
    pub fn parse(text: &'a str) -> Result<Self> {
        serde_json::from_str(text).map(Self).map_err(|error| not_an_object(text, &error))
    }

    /// The row of its session, as far as that has these columns.
    pub fn session<'c>(&self, columns: &'c [String]) -> Result<Cells<'c>> {
        let session = cells(&self.0, columns)?;
        require_text(&session, "id", "the session")?;
        require_text(&session, "source", "the session")?;
        require_time(&session, "started_at", "the session")?;
        Ok(session)
    }

    /// The rows of its messages, likewise.
    pub fn messages<'c>(
        &self,
        columns: &'c [String],
    ) -> Result<impl Iterator<Item = Result<Cells<'c>>>> {
        let list = field(&self.0, "messages").and_then(|list| serde_json::from_str(list).ok());
        let list: Vec<Record<'_>> =
            list.ok_or_else(|| invalid("it has no list of \"messages\""))?;
        Ok(list.into_iter().zip(1..).map(|(record, number)| {
            let (mut message, which) = (cells(&record, columns)?, format!("message {number}"));
            let typed = require_text(&message, "role", &which)?.trim();
            if let Some(role) = ROLES.iter().find(|role| role.eq_ignore_ascii_case(typed)) {
                message.insert("role", Cell::Text(role.to_string()));
            }
            require_time(&message, "timestamp", &which)?;
            Ok(message)
        }))
    }
}

/// The JSON that a column's text is exported as, unless it is exported as a string.
pub fn embedded_json(column: &str, text: &str) -> Option<String> {
    let json = match column {
        "content" => text.strip_prefix(STRUCTURED)?,
        "tool_calls" if text.starts_with(['[', '{']) => text,
        _ => return None,
    };
    let is_json =
        json.starts_with(['[', '{', '"']) && serde_json::from_str::<IgnoredAny>(json).is_ok();
    // In valid JSON a line end can only be spacing.
    is_json.then(|| json.replace(['\n', '\r'], " "))
}

fn invalid(why: impl Into<String>) -> BadLine {
    BadLine(why.into())
}

/// Says why, and shows the place: a line may be far too long to count columns in.
fn not_an_object(line: &str, error: &serde_json::Error) -> BadLine {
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

fn require_text<'a>(row: &'a Cells<'_>, name: &str, owner: &str) -> Result<&'a str> {
    match row.get(name) {
        Some(Cell::Text(text)) => Ok(text),
        _ => Err(invalid(format!("{owner} needs a \"{name}\" that is text"))),
    }
}

fn require_time(row: &Cells<'_>, name: &str, owner: &str) -> Result<()> {
    match row.get(name) {
        Some(Cell::Integer(_) | Cell::Real(_)) => Ok(()),
        _ => Err(invalid(format!("{owner} needs a \"{name}\" that is a number of Unix seconds"))),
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
            (Some(b'{' | b'['), "content") => Cell::Text(format!("{STRUCTURED}{json}")),
            (Some(b'{' | b'['), _) => Cell::Text(json.into()),
            (Some(b'"'), _) => match serde_json::from_str::<String>(json).map_err(bad)? {
                // Prose that happens to begin with the marker is stored as a JSON string.
                text if column == "content" && text.starts_with(STRUCTURED) => {
                    Cell::Text(format!("{STRUCTURED}{json}"))
                }
                text => Cell::Text(text),
            },
            (Some(b't' | b'f'), _) => Cell::Integer((json == "true").into()),
            _ => json
                .parse()
                .map(Cell::Integer)
                .or_else(|_| serde_json::from_str(json).map(Cell::Real))
                .map_err(bad)?,
        };
        cells.insert(column, value);
    }
    Ok(cells)
}
