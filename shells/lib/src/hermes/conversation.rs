//! Reading one side of a comparison: its sessions, and each one's messages as digests.

use std::collections::BTreeSet;
use std::path::Path;

use rusqlite::types::ValueRef;
use rusqlite::{Connection, Statement};
use statekeep_core::restore::join::{Message, Visibility};
use statekeep_hermes::message;
use statekeep_sqlite::error::At;
use statekeep_sqlite::sys::fs;
use statekeep_sqlite::{Error, Progress, Result, db};

/// Attaches a store as `other`, for reading only. One that does not exist is attached as empty.
pub(crate) fn attach(db: &Connection, path: &Path) -> Result<()> {
    attach_as(db, path, "other")
}

pub(crate) fn attach_as(db: &Connection, path: &Path, side: &str) -> Result<()> {
    let uri = match (fs::size(path)?, db::has_log(path)?) {
        (0, _) => ":memory:".into(),
        (_, true) => db::uri(path)? + "?mode=ro",
        (_, false) => db::uri(path)? + "?mode=ro&immutable=1",
    };
    db.execute("ATTACH ? AS ?", [&uri, side]).map(drop).at(path)
}

/// A column of a table in `main` or `other`.
pub(crate) struct Column {
    pub(crate) name: String,
    /// The SQL of its default value.
    pub(crate) default: Option<String>,
}

/// The columns of a table in `main` or `other`; none if there is no such table.
pub(crate) fn columns(db: &Connection, side: &str, table: &str) -> Result<Vec<Column>> {
    let mut query = db.prepare("SELECT name, dflt_value FROM pragma_table_info(?, ?)")?;
    let columns = query
        .query_map([table, side], |row| Ok(Column { name: row.get(0)?, default: row.get(1)? }))?;
    Ok(columns.collect::<rusqlite::Result<_>>()?)
}

pub(crate) fn has_column(db: &Connection, side: &str, table: &str, column: &str) -> Result<bool> {
    Ok(columns(db, side, table)?.iter().any(|found| found.name == column))
}

/// A session as one side has it.
#[derive(Default)]
pub(crate) struct Conversation {
    /// Its rowid in `sessions`, if it has a row there.
    pub(crate) row: Option<i64>,
    pub(crate) title: Option<String>,
    pub(crate) is_placeholder: bool,
    pub(crate) messages: Vec<Message>,
    /// The ids of the messages that a salvage kept in part.
    pub(crate) partial: BTreeSet<i64>,
}

impl Conversation {
    pub(crate) fn exists(&self) -> bool {
        self.row.is_some()
    }
}

/// Reads conversations from `main` or `other`, which may have no tables at all.
pub(crate) struct Reader<'a>(Option<(Statement<'a>, Statement<'a>)>);

impl<'a> Reader<'a> {
    pub(crate) fn new(db: &'a Connection, side: &str) -> Result<Self> {
        if !has_history(db, side)? {
            return Ok(Self(None));
        }
        let optional = |table, column| {
            Ok::<_, Error>(if has_column(db, side, table, column)? { column } else { "NULL" })
        };
        let session = format!(
            "SELECT {}, source, rowid FROM {side}.sessions WHERE id = CAST(? AS TEXT)",
            optional("sessions", "title")?
        );
        let messages = format!(
            "SELECT id, CAST(timestamp AS REAL), role, content, {}, {}, {}, {} IS 0, {} IS 1 FROM {side}.messages
             WHERE session_id = CAST(? AS TEXT) ORDER BY id",
            optional("messages", "tool_calls")?,
            optional("messages", "tool_call_id")?,
            optional("messages", "message_uid")?,
            optional("messages", "active")?,
            optional("messages", "compacted")?,
        );
        Ok(Self(Some((db.prepare(&session)?, db.prepare(&messages)?))))
    }

    pub(crate) fn read(&mut self, id: &[u8]) -> Result<Conversation> {
        let mut conversation = Conversation::default();
        let Some((session, messages)) = &mut self.0 else { return Ok(conversation) };
        if let Some(row) = session.query([id])?.next()? {
            conversation.row = row.get(2)?;
            conversation.title = db::lossy_text(row, 0)?;
            conversation.is_placeholder =
                db::lossy_text(row, 1)?.as_deref() == Some(message::PLACEHOLDER_SOURCE);
        }
        let mut rows = messages.query([id])?;
        while let Some(row) = rows.next()? {
            let (id, time) = (row.get(0)?, row.get::<_, Option<f64>>(1)?.unwrap_or(0.0));
            let text = |at| row.get_ref(at).map(bytes);
            let content = text(3)?;
            let columns = message::Columns {
                role: &text(2)?,
                content: &content,
                tool_calls: &text(4)?,
                tool_call_id: &text(5)?,
                uid: &text(6)?,
            };
            let visibility = match (row.get(7)?, row.get(8)?) {
                (false, _) => Visibility::Active,
                (true, true) => Visibility::Compacted,
                (true, false) => Visibility::Undone,
            };
            conversation.messages.push(columns.message(id, time, visibility));
            conversation.partial.extend(message::is_partial(&content).then_some(id));
        }
        Ok(conversation)
    }
}

pub(crate) fn has_history(db: &Connection, side: &str) -> Result<bool> {
    Ok(has_column(db, side, "sessions", "id")? && has_column(db, side, "messages", "session_id")?)
}

/// Calls `visit` with the id of every session that one of `sides` has a row or a message of.
/// Ids are bytes, since they need not be UTF-8.
pub(crate) fn for_each_session(
    db: &Connection,
    sides: &[&str],
    progress: &Progress,
    mut visit: impl FnMut(&[u8]) -> Result<()>,
) -> Result<()> {
    let mut selects = Vec::new();
    for side in sides {
        if has_history(db, side)? {
            selects.push(format!(
                "SELECT id FROM {side}.sessions UNION SELECT session_id FROM {side}.messages"
            ));
        }
    }
    if selects.is_empty() {
        return Ok(());
    }
    let mut query = db.prepare(&format!(
        "SELECT id, count(*) OVER () FROM ({}) WHERE id NOTNULL",
        selects.join(" UNION ")
    ))?;
    let mut rows = query.query([])?;
    for done in 0.. {
        let Some(row) = rows.next()? else { break };
        progress.report("Comparing", done, row.get::<_, i64>(1)?.unsigned_abs())?;
        visit(&bytes(row.get_ref(0)?))?;
    }
    Ok(())
}

fn bytes(value: ValueRef<'_>) -> std::borrow::Cow<'_, [u8]> {
    match value {
        ValueRef::Null => (&[]).into(),
        ValueRef::Integer(number) => number.to_string().into_bytes().into(),
        ValueRef::Real(number) => number.to_string().into_bytes().into(),
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => bytes.into(),
    }
}

/// Older schemas lack some columns.
pub(crate) fn column_or<'a>(
    db: &Connection,
    table: &str,
    column: &'a str,
    absent: &'a str,
) -> Result<&'a str> {
    Ok(if db::columns(db, table)?.iter().any(|name| name == column) { column } else { absent })
}
