//! Reading and adding messages with plain SQL, as Hermes would.

use std::path::Path;
use std::time::Duration;

use rusqlite::{Connection, OpenFlags};

use crate::error::Result;

/// What a person sees of a message. Its row id is left out, since a merge may change that.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Message {
    /// The id of its session.
    pub session: String,
    /// Who spoke.
    pub role: String,
    /// What was said, byte for byte.
    pub content: Vec<u8>,
}

fn open(store: &Path) -> Result<Connection> {
    let db = Connection::open_with_flags(store, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    db.busy_timeout(Duration::from_secs(20))?;
    Ok(db)
}

/// Every message, by session and then in the order of the conversation.
pub fn history(store: &Path) -> Result<Vec<Message>> {
    let db = open(store)?;
    let mut query = db.prepare(
        "SELECT session_id, role, CAST(ifnull(content, '') AS BLOB) FROM messages NOT INDEXED
         ORDER BY session_id, id",
    )?;
    let rows = query.query_map([], |row| {
        Ok(Message { session: row.get(0)?, role: row.get(1)?, content: row.get(2)? })
    })?;
    Ok(rows.collect::<rusqlite::Result<_>>()?)
}

/// Commits one message from the user, at the present time, starting the session if it is new.
pub fn append(store: &Path, session: &str, text: &str) -> Result<()> {
    let db = open(store)?;
    db.execute_batch("BEGIN IMMEDIATE")?;
    db.execute(
        "INSERT INTO sessions(id, source, started_at, message_count)
         VALUES (?, 'cli', unixepoch('subsec'), 1)
         ON CONFLICT(id) DO UPDATE SET message_count = message_count + 1",
        [session],
    )?;
    db.execute(
        "INSERT INTO messages(session_id, role, content, timestamp)
         VALUES (?, 'user', ?, unixepoch('subsec'))",
        [session, text],
    )?;
    Ok(db.execute_batch("COMMIT")?)
}

/// How many messages the word index and the trigram index find for a word.
pub fn search(store: &Path, word: &str) -> Result<[u32; 2]> {
    let db = open(store)?;
    let count = |table: &str| {
        let sql = format!("SELECT count(*) FROM {table} WHERE {table} MATCH ?");
        db.query_row(&sql, [word], |row| row.get(0))
    };
    Ok([count("messages_fts")?, count("messages_fts_trigram")?])
}
