//! Where the bytes of a store are, and those of its copies.

use std::path::{Path, PathBuf};

use rusqlite::Connection;
use serde::Serialize;
use statekeep_format::schema::quote;
use statekeep_hermes::files::STORE;
use statekeep_sqlite::db::{self, copy, lossy_text};
use statekeep_sqlite::replace::set_aside;
use statekeep_sqlite::sys::fs;
use statekeep_sqlite::{Depth, Progress, Result, Space, space};

use crate::health;
use crate::hermes::conversation::column_or;
use crate::hermes::{Hermes, chats};
use crate::snapshot;

const LARGEST: u32 = 5;

/// The bytes of a store, and of its copies in its home.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Sizes {
    /// The store.
    pub path: PathBuf,
    /// Its own.
    #[serde(flatten)]
    pub space: Space,
    /// Its five largest conversations.
    pub conversations: Vec<ConversationSize>,
    /// In the snapshots that lie in its home, Hermes's too.
    pub snapshots: u64,
    /// In the files that were set aside there.
    pub set_aside: u64,
}

/// The size of one conversation.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct ConversationSize {
    /// Its session's id.
    pub id: String,
    /// Its title.
    pub title: Option<String>,
    /// How many messages it has.
    pub messages: u64,
    /// The bytes in those, without any index.
    pub size: u64,
}

pub(crate) fn of(store: &Path, progress: &Progress) -> Result<Sizes> {
    let health = health::check(store, Depth::Probe, progress)?;
    if !health.verdict.is_fit() {
        return Err(health.refusal());
    }
    let home = fs::parent(store);
    let snapshots =
        if store.ends_with(STORE) { snapshot::of_home(home, None)?.snapshots } else { Vec::new() };
    let kept = set_aside::list(home)?
        .into_iter()
        .map(|(dir, receipt)| copy::footprint(&dir.join(receipt.file)));
    Ok(Sizes {
        path: store.into(),
        space: space(store, &Hermes, progress)?,
        conversations: chats::read(store, largest)?.unwrap_or_default(),
        snapshots: snapshots.iter().fold(0, |sum: u64, it| sum.saturating_add(it.size)),
        set_aside: kept.sum::<Result<_>>()?,
    })
}

fn largest(db: &Connection) -> Result<Vec<ConversationSize>> {
    let bytes = Vec::from_iter(
        db::columns(db, "messages")?.iter().map(|it| format!("total(octet_length({}))", quote(it))),
    );
    let mut query = db.prepare(&format!(
        "SELECT session_id, (SELECT {} FROM sessions WHERE id = session_id), count(*), {} AS size
         FROM messages GROUP BY 1 ORDER BY size DESC LIMIT {LARGEST}",
        column_or(db, "sessions", "title", "NULL")?,
        bytes.join(" + ")
    ))?;
    let rows = query.query_map([], |row| {
        let (messages, size) = (row.get::<_, i64>(2)?.unsigned_abs(), row.get::<_, f64>(3)? as u64);
        Ok(ConversationSize {
            id: lossy_text(row, 0)?.unwrap_or_default(),
            title: lossy_text(row, 1)?,
            messages,
            size,
        })
    })?;
    Ok(rows.collect::<rusqlite::Result<_>>()?)
}
