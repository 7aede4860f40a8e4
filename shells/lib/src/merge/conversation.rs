//! Reading one side of a comparison: its sessions, and each one's messages as digests.

use std::collections::BTreeSet;
use std::path::Path;

use rusqlite::types::ValueRef;
use rusqlite::{Connection, Statement};
use statekeep_core::restore::align::Entry;

use crate::error::At;
use crate::sqlite;
use crate::{Result, salvage};

/// Marks `content` that is JSON and not prose.
pub(crate) const STRUCTURED: &str = "\0json:";

/// Attaches a store as `other`, for reading only. One that does not exist is attached as empty.
pub(super) fn attach(db: &Connection, path: &Path) -> Result<()> {
    attach_as(db, path, "other")
}

pub(super) fn attach_as(db: &Connection, path: &Path, side: &str) -> Result<()> {
    let uri = match (crate::sys::fs::size(path)?, sqlite::has_log(path)?) {
        (0, _) => ":memory:".into(),
        (_, true) => sqlite::uri(path)? + "?mode=ro",
        (_, false) => sqlite::uri(path)? + "?mode=ro&immutable=1",
    };
    db.execute("ATTACH ? AS ?", [&uri, side]).map(drop).at(path)
}

/// A column of a table in `main` or `other`.
pub(super) struct Column {
    pub(super) name: String,
    /// The SQL of its default value.
    pub(super) default: Option<String>,
}

/// The columns of a table in `main` or `other`; none if there is no such table.
pub(super) fn columns(db: &Connection, side: &str, table: &str) -> Result<Vec<Column>> {
    let mut query = db.prepare("SELECT name, dflt_value FROM pragma_table_info(?, ?)")?;
    let columns = query
        .query_map([table, side], |row| Ok(Column { name: row.get(0)?, default: row.get(1)? }))?;
    Ok(columns.collect::<rusqlite::Result<_>>()?)
}

pub(super) fn has_column(db: &Connection, side: &str, table: &str, column: &str) -> Result<bool> {
    Ok(columns(db, side, table)?.iter().any(|found| found.name == column))
}

/// A session as one side has it.
#[derive(Default)]
pub(super) struct Conversation {
    /// Whether there is a row for it in `sessions`.
    pub(super) exists: bool,
    pub(super) title: Option<String>,
    pub(super) is_placeholder: bool,
    pub(super) entries: Vec<Entry>,
    /// The ids of the messages that a salvage kept in part.
    pub(super) partial: BTreeSet<i64>,
}

/// Reads conversations from `main` or `other`, which may have no tables at all.
pub(super) struct Reader<'a>(Option<(Statement<'a>, Statement<'a>)>);

impl<'a> Reader<'a> {
    pub(super) fn new(db: &'a Connection, side: &str) -> Result<Self> {
        if !has_history(db, side)? {
            return Ok(Self(None));
        }
        let optional = |table, column| {
            Ok::<_, crate::Error>(if has_column(db, side, table, column)? {
                column
            } else {
                "NULL"
            })
        };
        let session = format!(
            "SELECT {}, source FROM {side}.sessions WHERE id = CAST(? AS TEXT)",
            optional("sessions", "title")?
        );
        let messages = format!(
            "SELECT id, CAST(timestamp AS REAL), role, content, {}, {}, {} FROM {side}.messages
             WHERE session_id = CAST(? AS TEXT) ORDER BY id",
            optional("messages", "tool_calls")?,
            optional("messages", "tool_call_id")?,
            optional("messages", "message_uid")?,
        );
        Ok(Self(Some((db.prepare(&session)?, db.prepare(&messages)?))))
    }

    pub(super) fn read(&mut self, id: &[u8]) -> Result<Conversation> {
        let mut conversation = Conversation::default();
        let Some((session, messages)) = &mut self.0 else { return Ok(conversation) };
        if let Some(row) = session.query([id])?.next()? {
            conversation.exists = true;
            conversation.title = sqlite::lossy_text(row, 0)?;
            conversation.is_placeholder =
                sqlite::lossy_text(row, 1)?.as_deref() == Some(salvage::PLACEHOLDER_SOURCE);
        }
        let mut rows = messages.query([id])?;
        while let Some(row) = rows.next()? {
            let (id, time) = (row.get(0)?, row.get::<_, Option<f64>>(1)?.unwrap_or(0.0));
            let text = |at| row.get_ref(at).map(bytes);
            let (content, uid) = (text(3)?, text(6)?);
            let said = as_exported(&content);
            let calls = text(4)?;
            let parts: [&[u8]; 5] = [
                &time.to_le_bytes(),
                &text(2)?.trim_ascii().to_ascii_lowercase(),
                &said,
                &canonical(&calls).unwrap_or_else(|| calls.to_vec()),
                &text(5)?,
            ];
            let identity = (!uid.is_empty()).then(|| digest(&[&uid]));
            conversation.entries.push(Entry { id, time, content: digest(&parts), identity });
            conversation.partial.extend(salvage::is_partial(&content).then_some(id));
        }
        Ok(conversation)
    }
}

pub(crate) fn has_history(db: &Connection, side: &str) -> Result<bool> {
    Ok(has_column(db, side, "sessions", "id")? && has_column(db, side, "messages", "session_id")?)
}

/// Calls `visit` with the id of every session that one of `sides` has a row or a message of.
/// Ids are bytes, since they need not be UTF-8.
pub(super) fn for_each_session(
    db: &Connection,
    sides: &[&str],
    progress: &crate::Progress,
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

/// Content in the form that survives an export and an import.
fn as_exported(content: &[u8]) -> Vec<u8> {
    let text = String::from_utf8_lossy(content);
    let structured =
        text.strip_prefix(STRUCTURED).and_then(|json| match json.as_bytes().first()? {
            b'"' => serde_json::from_str(json).ok().map(String::into_bytes),
            b'[' | b'{' => canonical(json.as_bytes()),
            _ => None,
        });
    structured.unwrap_or_else(|| text.into_owned().into_bytes())
}

/// JSON in one spelling, since an export and an import respell it. An empty list is no calls.
fn canonical(json: &[u8]) -> Option<Vec<u8>> {
    let mut value: serde_json::Value = serde_json::from_slice(json).ok()?;
    value.sort_all_objects();
    if value.as_array().is_some_and(Vec::is_empty) {
        Some(Vec::new())
    } else {
        serde_json::to_vec(&value).ok()
    }
}

fn digest(parts: &[&[u8]]) -> u128 {
    let mut hasher = blake3::Hasher::new();
    for part in parts {
        hasher.update(&part.len().to_le_bytes()).update(part);
    }
    let mut first = [0; 16];
    hasher.finalize_xof().fill(&mut first);
    u128::from_le_bytes(first)
}
