//! What one store has that another lacks. Nothing here writes.

use std::path::Path;

use rusqlite::{Connection, OptionalExtension};
use serde::Serialize;
use statekeep_core::restore::Lineage;
use statekeep_core::restore::join::{Line, line_up};
use statekeep_sqlite::error::At;
use statekeep_sqlite::error::failed_reads::checked_reads;
use statekeep_sqlite::sys::fs;
use statekeep_sqlite::{Progress, Result, db};

use super::conversation::{self, Conversation, Reader, attach, has_history};
use crate::hermes::counts;

/// How many sessions a [`Surplus`] names.
const MOST_NAMED: usize = 200;

/// The history that only one of two stores has.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Surplus {
    /// How many sessions the other lacks altogether.
    pub sessions: u64,
    /// How many messages the other lacks, or has in another wording.
    pub messages: u64,
    /// The time of the earliest of those messages, in Unix seconds.
    pub first_at: Option<f64>,
    /// The time of the latest.
    pub last_at: Option<f64>,
    /// The sessions concerned, up to 200 of them.
    pub conversations: Vec<ConversationSurplus>,
    /// Titles of shared sessions that the other does not have, up to 200 of them.
    pub titles: Vec<String>,
}

/// One session's part in a [`Surplus`].
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ConversationSurplus {
    /// The session's id.
    pub id: String,
    /// Its title.
    pub title: Option<String>,
    /// How many of its messages the other lacks.
    pub messages: u64,
}

impl Surplus {
    /// Whether the other store has it all.
    pub fn is_empty(&self) -> bool {
        self.sessions == 0 && self.messages == 0 && self.titles.is_empty()
    }

    pub(crate) fn add(
        &mut self,
        id: &[u8],
        own: &Conversation,
        other: &Conversation,
        times: &[f64],
    ) {
        let is_whole = own.exists() && !other.exists();
        self.sessions += u64::from(is_whole);
        self.messages += times.len() as u64;
        self.first_at = times.iter().copied().chain(self.first_at).reduce(f64::min);
        self.last_at = times.iter().copied().chain(self.last_at).reduce(f64::max);
        if (is_whole || !times.is_empty()) && self.conversations.len() < MOST_NAMED {
            let (id, title) = (String::from_utf8_lossy(id).into(), own.title.clone());
            self.conversations.push(ConversationSurplus {
                id,
                title,
                messages: times.len() as u64,
            });
        }
    }

    fn add_title(&mut self, own: &Conversation, other: &Conversation) {
        if other.exists() && own.title != other.title && self.titles.len() < MOST_NAMED {
            self.titles.extend(own.title.clone());
        }
    }
}

/// Opens `ours` with `theirs` attached, in one read transaction. Either may be absent.
pub(crate) fn pair(ours: &Path, theirs: &Path, progress: &Progress) -> Result<Connection> {
    let mut db = unread_pair(ours, theirs)?;
    progress.watch(&mut db)?;
    db.execute_batch("BEGIN").at(ours)?;
    Ok(db)
}

/// As [`pair`], before the transaction, so that more can be attached.
pub(crate) fn unread_pair(ours: &Path, theirs: &Path) -> Result<Connection> {
    let db = match fs::size(ours)? {
        0 => db::open_in_memory()?,
        _ => db::open_read_only(ours)?,
    };
    // A broken schema entry must not hide sound rows.
    db.execute_batch("PRAGMA writable_schema = ON").at(ours)?;
    // Attaching reads our schema too, and would blame the other file for it.
    db::schema(&db).at(ours)?;
    attach(&db, theirs)?;
    Ok(db)
}

/// Adds to `surplus` what only the live store has, and what only the other has, message by message.
/// If damage ends it early, what was counted until then stays.
pub(crate) fn surplus(
    live: &Path,
    other: &Path,
    surplus: &mut [Surplus; 2],
    progress: &Progress,
) -> Result<()> {
    db::giving_way(live, progress, |live, progress| {
        *surplus = Default::default();
        checked_reads(|| count_surplus(live, other, surplus, progress))
    })
}

fn count_surplus(
    live: &Path,
    other: &Path,
    surplus: &mut [Surplus; 2],
    progress: &Progress,
) -> Result<()> {
    let db = pair(live, other, progress)?;
    let (mut our_reader, mut their_reader) =
        (Reader::new(&db, "main").at(live)?, Reader::new(&db, "other").at(other)?);
    conversation::for_each_session(&db, &["main", "other"], progress, |id| {
        let (ours, theirs) = (our_reader.read(id)?, their_reader.read(id).at(other)?);
        let (mut only_ours, mut only_theirs) = (Vec::new(), Vec::new());
        for line in line_up(&ours.messages, &theirs.messages) {
            let (our, their) = match line {
                Line::Both(our, their) if our.words == their.words => continue,
                Line::Both(our, their) => (Some(our), Some(their)),
                Line::Ours(our) => (Some(our), None),
                Line::Theirs(their) => (None, Some(their)),
            };
            only_ours.extend(our.map(|it| it.entry.time));
            only_theirs.extend(their.map(|it| it.entry.time));
        }
        surplus[0].add(id, &ours, &theirs, &only_ours);
        surplus[0].add_title(&ours, &theirs);
        surplus[1].add(id, &theirs, &ours, &only_theirs);
        surplus[1].add_title(&theirs, &ours);
        Ok(())
    })
    .at(live)
}

/// Attaches `own` and `other` under those names. Neither gets sidecars unless it has them already.
fn side_by_side(own: &Path, other: &Path) -> Result<Connection> {
    let db = db::open_in_memory()?;
    db.execute_batch("PRAGMA writable_schema = ON")?;
    attach(&db, other)?;
    conversation::attach_as(&db, own, "own")?;
    Ok(db)
}

/// How many of the messages in `ahead` are not in `store`, going by session and time alone.
/// It reads only an index of each, so it is quick at any size.
pub(crate) fn behind(store: &Path, ahead: &Path) -> Result<u64> {
    checked_reads(|| count_behind(store, ahead))
}

fn count_behind(store: &Path, ahead: &Path) -> Result<u64> {
    let db = side_by_side(store, ahead)?;
    let sql = match (has_history(&db, "other").at(ahead)?, has_history(&db, "own").at(store)?) {
        (false, _) => return Ok(0),
        (true, false) => "SELECT count(*) FROM other.messages",
        (true, true) => {
            "SELECT coalesce(sum(max(0, said - (SELECT count(*) FROM own.messages
                 WHERE session_id = t.session_id AND timestamp = t.timestamp))), 0)
             FROM (SELECT session_id, timestamp, count(*) AS said FROM other.messages GROUP BY 1, 2) t"
        }
    };
    Ok(db.query_row(sql, [], |row| row.get::<_, i64>(0)).at(store)?.unsigned_abs())
}

/// The ids of the messages in `ahead` that are not in `store`, from the highest on.
pub(crate) fn lacking_ids(store: &Path, ahead: &Path) -> Result<Vec<i64>> {
    checked_reads(|| {
        let db = side_by_side(store, ahead)?;
        let is_kept = "EXISTS (SELECT 1 FROM own.messages WHERE session_id = t.session_id AND timestamp = t.timestamp)";
        let is_kept = if has_history(&db, "own").at(store)? { is_kept } else { "0" };
        let mut query = db.prepare(&format!(
            "SELECT id FROM other.messages t WHERE NOT {is_kept} ORDER BY id DESC"
        ))?;
        Ok(query.query_map([], |row| row.get(0))?.collect::<rusqlite::Result<_>>()?)
    })
}

/// How many of the messages in `ahead` have a row in `store` that has lost its text.
pub(crate) fn blanked(store: &Path, ahead: &Path) -> Result<u64> {
    checked_reads(|| {
        let db = side_by_side(store, ahead)?;
        if !has_history(&db, "own")? || !has_history(&db, "other")? {
            return Ok(0);
        }
        let sql = "SELECT count(*) FROM own.messages ours CROSS JOIN other.messages theirs USING (id, session_id)
                   WHERE coalesce(octet_length(ours.content), 0) = 0 AND octet_length(theirs.content) > 0";
        Ok(db.query_row(sql, [], |row| row.get::<_, i64>(0)).at(store)?.unsigned_abs())
    })
}

/// How the live store's message ids relate to a snapshot's.
pub(crate) fn lineage(live: &Path, snapshot: &Path) -> Result<Lineage> {
    db::giving_way(live, &Progress::default(), |live, progress| {
        checked_reads(|| lineage_of_last(i64::MAX, live, snapshot, progress))
    })
}

/// As [`lineage`], in constant time. The ids that a rollback frees are the snapshot's last ones.
pub(crate) fn recent_lineage(live: &Path, snapshot: &Path) -> Result<Lineage> {
    checked_reads(|| lineage_of_last(1000, live, snapshot, &Progress::default()))
}

fn lineage_of_last(ids: i64, live: &Path, snapshot: &Path, progress: &Progress) -> Result<Lineage> {
    snapshot.metadata().at(snapshot)?;
    let (db, snapshot_sequence) = (pair(live, snapshot, progress)?, sequence_of_copy(snapshot)?);
    Ok(Lineage {
        store_sequence: counts::sequence(&db).at(live)?,
        snapshot_sequence,
        id_reused: reuses_an_id(&db, "main", snapshot_sequence.saturating_sub(ids)).at(live)?,
    })
}

/// As [`lineage`], of another snapshot's store, beside which nothing may be left.
pub(crate) fn lineage_of_copy(copy: &Path, snapshot: &Path) -> Result<Lineage> {
    checked_reads(|| {
        Ok(Lineage {
            store_sequence: sequence_of_copy(copy)?,
            snapshot_sequence: sequence_of_copy(snapshot)?,
            id_reused: reuses_an_id(&side_by_side(copy, snapshot)?, "own", i64::MIN).at(copy)?,
        })
    })
}

fn sequence_of_copy(copy: &Path) -> Result<i64> {
    if !fs::exists(copy)? {
        return Ok(0);
    }
    let db = db::open_source(copy)?;
    db.execute_batch("PRAGMA writable_schema = ON")?;
    counts::sequence(&db).at(copy)
}

fn reuses_an_id(db: &Connection, ours: &str, above: i64) -> Result<bool> {
    Ok(first_clash(db, ours, above)?.is_some())
}

/// The lowest id that holds one message in `ours` and another in `other`.
pub(crate) fn first_clash(db: &Connection, ours: &str, above: i64) -> Result<Option<i64>> {
    if !has_history(db, ours)? || !has_history(db, "other")? {
        return Ok(None);
    }
    // Hermes edits a message's text in place, and a migration might mend its time; never both.
    let reused = format!(
        "SELECT id FROM {ours}.messages ours JOIN other.messages theirs USING (id)
         WHERE id > ? AND (ours.session_id IS NOT theirs.session_id
            OR (ours.timestamp IS NOT theirs.timestamp AND ours.content IS NOT theirs.content))
         ORDER BY id LIMIT 1"
    );
    Ok(db.query_row(&reused, [above], |row| row.get(0)).optional()?)
}
