//! Reading a Hermes store's sessions: listing, showing, searching and exporting them.

pub(crate) mod everywhere;
mod export;
mod search;

use std::path::{Path, PathBuf};

use rusqlite::{Connection, Row};
use serde::Serialize;
use statekeep_core::health::Verdict;
use statekeep_hermes::message::STRUCTURED;
use statekeep_sqlite::db::{self, lossy_text};
use statekeep_sqlite::{Action, Depth, Error, ErrorKind, Progress, Result};

pub use self::export::Exported;
pub use self::search::{Hit, Query};
use crate::health::check;
use crate::hermes::conversation::{column_or, has_history};
use crate::store::Store;

/// When the session `s` was last active, as SQL.
const LAST_ACTIVE: &str =
    "coalesce((SELECT max(timestamp) FROM messages WHERE session_id = s.id), s.started_at)";

/// So many characters of a session's first line are given.
const FIRST_LINE: usize = 60;

/// The sessions in one `state.db`, which is only read and may be in use.
///
/// Damage gives [`ErrorKind::Corrupt`], never "not found" or a short list.
#[derive(Debug)]
pub struct History {
    path: PathBuf,
    /// None for a profile that has no history yet.
    store: Option<Store>,
    progress: Progress,
}

/// One session, without its messages.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Session {
    /// Its id.
    pub id: String,
    /// Its title.
    pub title: Option<String>,
    /// The start of the first line that its user wrote.
    pub first_line: Option<String>,
    /// Where it was held, such as `cli` or `telegram`.
    pub source: String,
    /// The time of its last message, or else of its start, in Unix seconds.
    pub last_active: f64,
    /// How many messages it has, inactive ones included.
    pub message_count: u64,
}

/// One message. Bytes that are not UTF-8 are replaced.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Message {
    /// Its id.
    pub id: i64,
    /// Its session's id.
    pub session_id: String,
    /// `user`, `assistant`, `tool` or `system`.
    pub role: String,
    /// Its text, or the JSON of structured content.
    pub content: String,
    /// The JSON of the tools that it calls.
    pub tool_calls: Option<String>,
    /// Its time, in Unix seconds.
    pub timestamp: f64,
    /// False once it was rewound or compacted away.
    pub active: bool,
}

impl History {
    /// Opens the store at `path`. One that does not exist yet has no sessions.
    pub fn open(path: impl AsRef<Path>, progress: &Progress) -> Result<Self> {
        let path = path.as_ref();
        let opened = Store::open_read_only(path)
            .and_then(|store| Ok(store.read(|db| has_history(db, "main"))?.then_some(store)));
        if !matches!(opened, Ok(Some(_))) {
            let health = check(path, Depth::Probe, progress)?;
            match health.verdict {
                Verdict::Empty(_) if health.is_trouble() => return Err(health.refusal()),
                Verdict::Empty(_) => {}
                _ => {
                    let message = "it has no tables of sessions and messages";
                    return Err(opened
                        .err()
                        .unwrap_or_else(|| Error::new(ErrorKind::Invalid, message).at(path)));
                }
            }
        }
        Ok(Self { path: path.into(), store: opened.ok().flatten(), progress: progress.clone() })
    }

    /// The `limit` sessions that were last active, newest first.
    pub fn sessions(&self, limit: u32) -> Result<Vec<Session>> {
        self.read(|db| {
            let newest = format!(
                "s.rowid IN (SELECT s.rowid FROM sessions s ORDER BY {LAST_ACTIVE} DESC, s.rowid DESC LIMIT ?)"
            );
            sessions_where(db, &newest, &limit)
        })
    }

    /// The session that has this id, or the only one whose id begins so, and its `last` messages.
    pub fn session(&self, id: &str, last: u32) -> Result<(Session, Vec<Message>)> {
        let found = self.read(|db| {
            let Some(session) = find(db, id)? else { return Ok(None) };
            let sql = format!(
                "{} WHERE m.id IN (SELECT id FROM messages WHERE session_id = ? ORDER BY id DESC LIMIT ?)
                 ORDER BY m.id",
                select_messages(db)?
            );
            let mut query = db.prepare(&sql)?;
            let messages = query.query_map((&session.id, last), message)?;
            Ok(Some((session.clone(), messages.collect::<rusqlite::Result<_>>()?)))
        })?;
        found.ok_or_else(|| {
            Error::new(ErrorKind::NotFound, format!("it has no session {id:?}"))
                .at(&self.path)
                .with_remedy("`{}` shows the ids", Action::ListSessions)
        })
    }

    /// As [`Self::read`], for work that may take long. It must stop with the progress that it is given.
    fn read_at_length<T: Default>(
        &self,
        mut work: impl FnMut(&Connection, &Progress) -> Result<T>,
    ) -> Result<T> {
        db::giving_way(&self.path, &self.progress, |file, progress| {
            if file == self.path {
                return self.read(|db| work(db, progress));
            }
            Store::open_read_only(file)?.read(|db| work(db, progress))
        })
    }

    fn read<T: Default>(&self, work: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        self.store.as_ref().map_or_else(|| Ok(T::default()), |store| store.read(work))
    }
}

fn find(db: &Connection, id: &str) -> Result<Option<Session>> {
    if let Some(session) = sessions_where(db, "s.id = ?", &id)?.pop() {
        return Ok(Some(session));
    }
    // From the table itself: a miss in an index proves nothing about a damaged store.
    let begins =
        "s.rowid IN (SELECT rowid FROM sessions NOT INDEXED WHERE instr(id, ?) = 1 LIMIT 2)";
    let mut sessions = sessions_where(db, begins, &id)?;
    if sessions.len() > 1 {
        let message = format!("more than one session's id begins with {id:?}");
        return Err(Error::new(ErrorKind::Invalid, message).with_hint("give more of the id"));
    }
    if sessions.is_empty()
        && db.prepare("SELECT 1 FROM messages WHERE session_id = ?")?.exists([id])?
    {
        let message = format!("corrupt: the session {id:?} has messages, and its own row is gone");
        return Err(Error::new(ErrorKind::Corrupt, message).with_remedy(
            "`{}` keeps them, under a placeholder session",
            Action::Salvage("found.db".into()),
        ));
    }
    Ok(sessions.pop())
}

fn sessions_where(
    db: &Connection,
    condition: &str,
    value: &dyn rusqlite::ToSql,
) -> Result<Vec<Session>> {
    let mut query = db.prepare(&format!(
        "SELECT s.id, {}, s.source, CAST({LAST_ACTIVE} AS REAL) AS last_active,
                (SELECT count(*) FROM messages WHERE session_id = s.id),
                (SELECT substr(content, 1, 400) FROM messages WHERE session_id = s.id AND role = 'user' ORDER BY timestamp LIMIT 1)
         FROM sessions s WHERE {condition} ORDER BY last_active DESC, s.rowid DESC",
        column_or(db, "sessions", "title", "NULL")?
    ))?;
    let sessions = query.query_map([value], |row| {
        Ok(Session {
            id: lossy_text(row, 0)?.unwrap_or_default(),
            title: lossy_text(row, 1)?,
            first_line: lossy_text(row, 5)?.and_then(|text| {
                let line = text.lines().map(str::trim).find(|line| !line.is_empty())?;
                Some(line.chars().take(FIRST_LINE).collect())
            }),
            source: lossy_text(row, 2)?.unwrap_or_default(),
            last_active: row.get(3).unwrap_or_default(),
            message_count: row.get::<_, i64>(4)?.unsigned_abs(),
        })
    })?;
    Ok(sessions.collect::<rusqlite::Result<_>>()?)
}

/// The whole id of the session in a snapshot's store that has this id, or whose id begins so.
pub(crate) fn whole_id(store: &Path, id: &str) -> Result<Option<String>> {
    Ok(find(&db::open_source(store)?, id)?.map(|session| session.id))
}

/// The start of a query whose rows [`message`] reads. The table is called `m`.
fn select_messages(db: &Connection) -> Result<String> {
    Ok(format!(
        "SELECT m.id, session_id, role, content, {}, CAST(timestamp AS REAL), {} FROM messages m",
        column_or(db, "messages", "tool_calls", "NULL")?,
        column_or(db, "messages", "active", "1")?
    ))
}

fn message(row: &Row<'_>) -> rusqlite::Result<Message> {
    let text = |at| lossy_text(row, at).map(Option::unwrap_or_default);
    let content = text(3)?;
    Ok(Message {
        id: row.get(0)?,
        session_id: text(1)?,
        role: text(2)?,
        content: content.strip_prefix(STRUCTURED).map(String::from).unwrap_or(content),
        tool_calls: lossy_text(row, 4)?,
        timestamp: row.get(5).unwrap_or_default(),
        active: row.get(6).unwrap_or(true),
    })
}
