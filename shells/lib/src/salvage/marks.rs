//! How a salvaged store shows what is not as it was.

use rusqlite::{Connection, params};

use super::survey::Survey;
use crate::Result;
use crate::sqlite::{self, quote};

/// The end of the `content` of a message that was kept in part.
pub(crate) const PARTIAL_MARK: &str = "\n\n[statekeep: the rest of this message was lost]";

/// The `source` of a session that stands in for a lost one.
pub(crate) const PLACEHOLDER_SOURCE: &str = "statekeep-placeholder";

/// Whether a message with this `content` was kept in part.
pub(crate) fn is_partial(content: &[u8]) -> bool {
    content.ends_with(PARTIAL_MARK.as_bytes())
}

/// Gives a message that lost its time that of the message before it, so that it sorts in place.
pub(super) fn date_partial_messages(db: &Connection, ids: &[i64]) -> Result<()> {
    let mut update = db.prepare(
        "UPDATE messages SET timestamp = coalesce(
             (SELECT timestamp FROM messages WHERE id < ?1 ORDER BY id DESC LIMIT 1), 0)
         WHERE id = ?1 AND timestamp = 0",
    )?;
    ids.iter().try_for_each(|id| Ok(update.execute([id]).map(drop)?))
}

/// Makes a session for each id that rows refer to and `sessions` lacks. Hermes would otherwise
/// never show those messages, and would in time delete them as orphans.
pub(super) fn add_placeholders(db: &Connection, survey: &Survey) -> Result<Vec<String>> {
    let has = |table, wanted: &[&str]| -> Result<bool> {
        let columns = sqlite::columns(db, table)?;
        Ok(wanted.iter().all(|name| columns.iter().any(|column| column == name)))
    };
    if !has("sessions", &["id", "source", "started_at", "message_count", "title"])?
        || !has("messages", &["session_id", "timestamp"])?
    {
        return Ok(Vec::new());
    }
    let mut wanted = String::from("SELECT session_id AS id, timestamp AS at, 1 AS n FROM messages");
    let mut references =
        db.prepare("SELECT \"from\" FROM pragma_foreign_key_list(?) WHERE \"table\" = 'sessions'")?;
    for found in survey.tables.iter().filter(|found| found.table.name != "messages") {
        for column in references.query_map([&found.table.name], |row| row.get::<_, String>(0))? {
            let (column, table) = (quote(&column?), found.table.target());
            wanted += &format!(" UNION ALL SELECT {column}, NULL, 0 FROM {table}");
        }
    }
    let mut insert = db.prepare(&format!(
        "INSERT OR IGNORE INTO sessions(id, source, started_at, message_count, title)
         SELECT id, ?, coalesce(min(at), 0), sum(n), 'Recovered: ' || id FROM ({wanted}) AS wanted
         WHERE id IS NOT NULL AND NOT EXISTS (SELECT 1 FROM sessions WHERE id = wanted.id)
         GROUP BY id RETURNING id"
    ))?;
    let ids = insert.query_map(params![PLACEHOLDER_SOURCE], |row| sqlite::lossy_text(row, 0))?;
    Ok(ids.filter_map(Result::transpose).collect::<rusqlite::Result<_>>()?)
}
