//! The size and age of each conversation in a store, and what Hermes will delete for its age.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::Path;

use jiff::Timestamp;
use rusqlite::Connection;
use statekeep_core::restore::compare::{Conversation, Conversations, Gone};
use statekeep_hermes::pruning::{LAST_RUN, Pruning, SETTING};
use statekeep_sqlite::Result;
use statekeep_sqlite::db::{self, lossy_text};
use statekeep_sqlite::error::At;
use statekeep_sqlite::error::failed_reads::checked_reads;
use statekeep_sqlite::sys::fs;

use super::conversation::{column_or, has_history};
use crate::home::Home;
use crate::yaml;

struct Chat {
    size: Conversation,
    is_prunable: bool,
    parent: Option<String>,
    is_continued: bool,
}

/// `None` if it has no tables of history. It reads no message, only an index of them.
pub(crate) fn conversations(store: &Path) -> Result<Option<Conversations>> {
    read(store, |db| Ok(chats(db)?.into_iter().map(|(id, chat)| (id, chat.size)).collect()))
}

/// How many sessions and how many messages it has, from the smallest index of each.
pub(crate) fn totals(store: &Path) -> Result<Option<[u64; 2]>> {
    let sql = "SELECT (SELECT count(*) FROM sessions), (SELECT count(*) FROM messages)";
    read(store, |db| {
        Ok(db.query_row(sql, [], |row| Ok([row.get(0)?, row.get(1)?].map(i64::unsigned_abs)))?)
    })
}

pub(crate) fn read<T>(store: &Path, work: impl Fn(&Connection) -> Result<T>) -> Result<Option<T>> {
    if fs::size(store)? == 0 {
        return Ok(None);
    }
    checked_reads(|| {
        let db = db::open_source(store)?;
        db.execute_batch("PRAGMA writable_schema = ON; BEGIN")?;
        has_history(&db, "main")?.then(|| work(&db)).transpose()
    })
    .at(store)
}

fn chats(db: &Connection) -> Result<BTreeMap<String, Chat>> {
    let column = |name| column_or(db, "sessions", name, "NULL");
    let mut query = db.prepare(&format!(
        "SELECT id, CAST(max(ifnull(started_at, 0), ifnull({}, 0)) AS INTEGER), {} NOTNULL AND NOT ifnull({}, 0), {}, {} IS 'compression' FROM sessions",
        column("last_activity_at")?, column("ended_at")?, column("pinned")?, column("parent_session_id")?, column("end_reason")?
    ))?;
    let chats = query.query_map([], |row| {
        let (size, parent) = (Conversation(0, row.get(1)?), lossy_text(row, 3)?);
        Ok((
            lossy_text(row, 0)?.unwrap_or_default(),
            Chat { size, is_prunable: row.get(2)?, parent, is_continued: row.get(4)? },
        ))
    })?;
    let mut chats = chats.collect::<rusqlite::Result<BTreeMap<_, _>>>()?;
    let mut query = db.prepare("SELECT session_id, count(*), ifnull(CAST(max(timestamp) AS INTEGER), 0) FROM messages GROUP BY 1")?;
    let mut rows = query.query([])?;
    while let Some(row) = rows.next()? {
        // Hermes shows no message whose session has no row.
        if let Some(Chat { size, .. }) = chats.get_mut(&lossy_text(row, 0)?.unwrap_or_default()) {
            *size = Conversation(row.get::<_, i64>(1)?.unsigned_abs(), size.1.max(row.get(2)?));
        }
    }
    // What was compressed into a later session is as young as that, and stays as long.
    let mut heirs =
        Vec::from_iter(chats.values().map(|it| (it.parent.clone(), it.size.1, it.is_prunable)));
    while let Some((parent, time, is_prunable)) = heirs.pop() {
        let parent = parent.and_then(|id| chats.get_mut(&id)).filter(|it| it.is_continued);
        if let Some(it) = parent.filter(|it| it.size.1 < time || (it.is_prunable && !is_prunable)) {
            (it.size.1, it.is_prunable) = (it.size.1.max(time), it.is_prunable && is_prunable);
            heirs.push((it.parent.clone(), it.size.1, it.is_prunable));
        }
    }
    Ok(chats)
}

/// Which release is taken to run a home.
#[derive(Clone, Copy)]
pub(crate) enum Release {
    /// The one that last wrote its store.
    Present,
    /// The one that an update would install.
    Newest,
}

/// How Hermes prunes `home`, if it does. What cannot be read says nothing, as to Hermes.
pub(crate) fn pruning(home: &Home, release: Release) -> Option<Pruning> {
    let config = fs::read_text(&home.dir().join("config.yaml"), yaml::LIMIT).ok().flatten();
    let version = |db: &Connection| {
        Ok(db.query_row("SELECT max(version) FROM schema_version", [], |row| row.get(0))?)
    };
    let version = match release {
        Release::Present => read(&home.store(), version).ok().flatten().unwrap_or(0),
        Release::Newest => i64::MAX,
    };
    Some(Pruning::of(&config.unwrap_or_default())).filter(|it| it.is_on(version))
}

/// How Hermes prunes `home`, if that can account for any of what is `gone`.
pub(crate) fn pruning_behind(home: &Home, gone: &Gone) -> Option<Pruning> {
    let is_of_age = |it: &Pruning| {
        gone.longest_idle_since.is_some_and(|time| time < it.cutoff(Timestamp::now().as_second()))
    };
    pruning(home, Release::Present).filter(is_of_age)
}

/// The last activity of the chats that Hermes has deleted for their age between two times, if any.
pub(crate) fn expired(home: &Home, earlier: i64, later: i64) -> RangeInclusive<i64> {
    pruning(home, Release::Present)
        .map_or(i64::MIN..=i64::MIN, |it| it.expired_between(earlier, later))
}

/// A sentence on the history that Hermes is about to delete, beyond what comes of age each day.
pub(crate) fn overdue(home: &Home, release: Release) -> Result<Option<String>> {
    let Some(pruning) = pruning(home, release) else { return Ok(None) };
    let count = |db: &Connection| {
        let sql = "SELECT CAST(value AS INTEGER) FROM state_meta WHERE key = ?";
        let last_run = db.query_row(sql, [LAST_RUN], |row| row.get(0));
        let limit = last_run
            .map_or(pruning.cutoff(Timestamp::now().as_second()), |it| pruning.overdue_before(it));
        let due = chats(db)?.into_values().filter(|it| it.is_prunable && it.size.1 < limit);
        Ok(due.map(|it| it.size.0).sum::<u64>())
    };
    let who = match release {
        Release::Present => "Hermes",
        Release::Newest => "from 0.21 on, Hermes",
    };
    let (messages, days) = (read(&home.store(), count)?.filter(|it| *it > 0), pruning.days);
    Ok(messages.map(|messages| format!("{who} will delete {messages} messages, of chats that have been idle for {days} days, unless {SETTING} is false")))
}

/// The command that keeps Hermes from that.
pub(crate) fn keep_command(home: &Home) -> String {
    format!("hermes -p {} config set {SETTING} false", home.name())
}
