//! Finding messages: by the word index where that can answer, and otherwise by reading them.

use std::path::Path;

use rusqlite::{Connection, OptionalExtension};
use serde::Serialize;
use statekeep_format::schema::quote;
use statekeep_sqlite::error::At;
use statekeep_sqlite::error::failed_reads::checked_reads;
use statekeep_sqlite::{Action, Error, ErrorKind, Progress, Result, db};

use super::{History, Message, message, select_messages};

const INDEX: &str = "messages_fts";
/// The longest query, in bytes.
const LONGEST: usize = 4096;
/// How many characters an excerpt has before the match, and in all.
const EXCERPT: (usize, usize) = (30, 100);

/// What to look for, in at most 4,096 bytes.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Query<'a> {
    /// Messages that have all of these words. No character has a meaning of its own.
    Text(&'a str),
    /// A query in FTS5's syntax.
    Fts(&'a str),
}

/// A message that matched.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Hit {
    /// The message's id.
    pub id: i64,
    /// Its session's id.
    pub session_id: String,
    /// Who said it.
    pub role: String,
    /// When, in Unix seconds.
    pub timestamp: f64,
    /// The text around the match.
    pub excerpt: String,
}

impl History {
    /// The newest `limit` messages that match.
    ///
    /// Text in a script without spaces, such as Chinese, is found by reading the messages, and so
    /// is any text while the index is broken.
    pub fn search(&self, query: Query<'_>, limit: u32) -> Result<Vec<Hit>> {
        let (Query::Text(text) | Query::Fts(text)) = query;
        let words: Vec<_> = text.split_whitespace().map(str::to_lowercase).collect();
        if words.is_empty() || text.len() > LONGEST {
            let message = format!("a search takes from 1 to {LONGEST} bytes of text");
            return Err(Error::new(ErrorKind::Invalid, message));
        }
        let broken = self.store.iter().any(|store| !store.opened().broken_indexes.is_empty());
        self.read_at_length(|db, progress| {
            let has_index = !broken
                && db::has_table(db, INDEX)?
                && crate::hermes::search::markers(db)?.is_empty();
            match query {
                Query::Fts(_) if !has_index => {
                    Err(Error::new(ErrorKind::Refused, "its search index cannot be used")
                        .with_remedy("search for plain text, or run `{}`", Action::Reindex))
                }
                Query::Fts(_) => by_index(db, text, &words, limit).map_err(as_bad_syntax),
                Query::Text(_) if has_index && words.iter().all(|word| is_indexed(word)) => {
                    let quoted: Vec<_> = text.split_whitespace().map(quote).collect();
                    match by_index(db, &quoted.join(" "), &words, limit) {
                        Err(error) if error.kind() == ErrorKind::Corrupt => {
                            by_reading(db, &words, limit, progress)
                        }
                        found => found,
                    }
                }
                Query::Text(_) => by_reading(db, &words, limit, progress),
            }
        })
    }
}

/// The first `limit` of the messages with these ids, in a snapshot's store, that match.
pub(super) fn among(
    store: &Path,
    ids: &[i64],
    query: Query<'_>,
    limit: u32,
    progress: &Progress,
) -> Result<Vec<Hit>> {
    let (Query::Text(text) | Query::Fts(text)) = query;
    let words: Vec<_> = text.split_whitespace().map(str::to_lowercase).collect();
    let search = || {
        let db = db::open_source(store)?;
        let mut sql = format!("{} WHERE m.id = ?1", select_messages(&db)?);
        sql += &match query {
            Query::Fts(_) => {
                format!(" AND EXISTS (SELECT 1 FROM {INDEX} WHERE rowid = ?1 AND {INDEX} MATCH ?2)")
            }
            Query::Text(_) => " AND ?2 NOTNULL".into(),
        };
        let (mut select, mut hits) = (db.prepare(&sql)?, Vec::new());
        for (read, id) in (0..).zip(ids) {
            progress.report("Searching snapshots", read, ids.len() as u64)?;
            let found = select.query_row((id, text), message).optional()?;
            let found = found.filter(|it| matches!(query, Query::Fts(_)) || has_all(it, &words));
            hits.extend(found.map(|message| hit(message, &words)));
            if hits.len() >= limit as usize {
                break;
            }
        }
        Ok(hits)
    };
    checked_reads(search).at(store)
}

fn has_all(message: &Message, words: &[String]) -> bool {
    let text = said(message).to_lowercase();
    words.iter().all(|word| text.contains(word))
}

fn by_reading(
    db: &Connection,
    words: &[String],
    limit: u32,
    progress: &Progress,
) -> Result<Vec<Hit>> {
    let mut query = db.prepare(&format!("{} ORDER BY m.id DESC", select_messages(db)?))?;
    let mut hits = Vec::new();
    for (read, message) in (0..).zip(query.query_map([], message)?) {
        if hits.len() >= limit as usize {
            break;
        }
        progress.report("Searching", read, 0)?;
        let message = message?;
        if has_all(&message, words) {
            hits.push(hit(message, words));
        }
    }
    Ok(hits)
}

/// The index drops punctuation, and takes a run of Thai, Chinese, Japanese or Korean for one word.
fn is_indexed(word: &str) -> bool {
    let is_unspaced =
        |c| matches!(c, '\u{e00}'..='\u{11ff}' | '\u{1780}'..='\u{17ff}' | '\u{2e80}'..);
    word.contains(char::is_alphanumeric) && !word.contains(is_unspaced) && !word.contains('\0')
}

fn by_index(db: &Connection, fts: &str, words: &[String], limit: u32) -> Result<Vec<Hit>> {
    let mut query = db.prepare(&format!(
        "{} WHERE m.id IN (SELECT rowid FROM {INDEX} WHERE {INDEX} MATCH ? ORDER BY rowid DESC LIMIT ?)
         ORDER BY m.id DESC",
        select_messages(db)?
    ))?;
    let hits = query.query_map((fts, limit), |row| Ok(hit(message(row)?, words)))?;
    Ok(hits.collect::<rusqlite::Result<_>>()?)
}

fn as_bad_syntax(error: Error) -> Error {
    match error.kind() {
        ErrorKind::Sql => Error::new(ErrorKind::Invalid, format!("not an FTS5 query: {error}"))
            .with_hint("correct it, or search for it as plain text")
            .with_source(error),
        _ => error,
    }
}

fn said(message: &Message) -> String {
    format!("{} {}", message.content, message.tool_calls.as_deref().unwrap_or_default())
}

fn hit(message: Message, words: &[String]) -> Hit {
    let text = said(&message);
    // One character for each of the text's, so that a position in one is a position in the other.
    let lower: String = text.chars().flat_map(|c| c.to_lowercase().next()).collect();
    let found = words.iter().find_map(|word| lower.find(word.trim_matches(['"', '*', '(', ')'])));
    let start = lower[..found.unwrap_or(0)].chars().count().saturating_sub(EXCERPT.0);
    let excerpt: String = text.chars().skip(start).take(EXCERPT.1).collect();
    let Message { id, session_id, role, timestamp, .. } = message;
    Hit { id, session_id, role, timestamp, excerpt: excerpt.trim().into() }
}
