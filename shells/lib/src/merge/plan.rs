//! Working out which rows a merge writes, one conversation at a time. [`join`] decides.

use std::collections::HashMap;

use rusqlite::{Connection, Params};
use statekeep_core::restore::align::Placement;
use statekeep_core::restore::join::{Follow, Joined, Line, Spare, Stores, Visibility, join};
use statekeep_core::restore::merge::Work;
use statekeep_hermes::message;
use statekeep_sqlite::{Error, ErrorKind, Progress, Result};

use super::{Job, messages, sessions};
use crate::hermes::compare::{self, Surplus};
use crate::hermes::conversation::{self, Conversation, Reader};
use crate::hermes::counts;

/// The rows of a plan are in these, so that memory does not grow with them. Our messages go by the
/// ids that they will have, except in `planned_messages` and `planned_removed`.
const TABLES: &str = "
    CREATE TEMP TABLE planned_messages(new_id INTEGER PRIMARY KEY, old_id INTEGER, is_ours INTEGER);
    CREATE TEMP TABLE planned_removed(id INTEGER PRIMARY KEY);
    CREATE TEMP TABLE planned_copies(new_id INTEGER PRIMARY KEY, of_id INTEGER);
    CREATE TEMP TABLE planned_edits(id INTEGER PRIMARY KEY, their_id INTEGER);
    CREATE TEMP TABLE planned_shown(id INTEGER PRIMARY KEY, is_active INTEGER, is_compacted INTEGER);
    CREATE TEMP TABLE planned_sessions(id TEXT PRIMARY KEY, is_new INTEGER, is_changed INTEGER,
        state TEXT, ending TEXT, new_row INTEGER UNIQUE)";

/// Whether one of our messages has lost all its text. That is a loss to make good, and no edit.
const IS_BLANKED: &str =
    "SELECT 1 FROM main.messages ours, other.messages theirs WHERE ours.id = ? AND theirs.id = ?
    AND ifnull(octet_length(ours.content), 0) = 0 AND octet_length(theirs.content) > 0";

/// The totals of a plan.
#[derive(Debug, Default)]
pub(super) struct MergePlan {
    pub(super) added: Surplus,
    pub(super) renumbered: u64,
    pub(super) hidden: u64,
    pub(super) left_out: u64,
    /// Sessions of ours that change, with or without gaining messages.
    pub(super) updated: u64,
    /// Those that follow a rewrite of theirs.
    pub(super) rewritten: Vec<String>,
    /// The highest message id that either store, or this plan, has given out.
    pub(super) last_id: i64,
    /// Placeholders of ours for which they have the real session.
    recovered: u64,
}

impl MergePlan {
    /// Plans the merge of `other` into `main`.
    pub(super) fn make(db: &Connection, job: &Job<'_>, progress: &Progress) -> Result<Self> {
        db.execute_batch(TABLES)?;
        let (stores, has_history) = (stores(db, job)?, conversation::has_history(db, "main")?);
        let mut planner = Planner {
            db,
            stores,
            after: job.after,
            has_history,
            differs: has_history.then(|| messages::differs(db)).transpose()?.unwrap_or_default(),
            last_row: highest(db, "main", "sessions", "rowid")?
                .max(highest(db, "other", "sessions", "rowid")?),
            plan: Self {
                last_id: stores.our_sequence.max(stores.their_sequence),
                ..Self::default()
            },
        };
        let (mut ours, mut theirs) = (Reader::new(db, "main")?, Reader::new(db, "other")?);
        conversation::for_each_session(db, &["other"], progress, |id| {
            if !job.sessions.is_empty() && job.sessions.iter().all(|it| it.as_bytes() != id) {
                return Ok(());
            }
            planner.add(id, ours.read(id)?, &theirs.read(id)?)
        })?;
        let updated = has_history.then(|| sessions::keep_changed(db)).transpose()?.unwrap_or(0);
        Ok(Self { updated, ..planner.plan })
    }

    pub(super) fn work(&self) -> Work {
        match (self.renumbered, self.added.is_empty() && self.recovered + self.updated == 0) {
            (0, true) => Work::Nothing,
            (0, false) => Work::Adds,
            _ => Work::Renumbers,
        }
    }
}

struct Planner<'a> {
    db: &'a Connection,
    stores: Stores,
    after: i64,
    has_history: bool,
    /// A query for whether one of our messages differs from one of theirs.
    differs: String,
    /// The highest rowid of a session in either store, or in this plan.
    last_row: i64,
    plan: MergePlan,
}

impl Planner<'_> {
    fn add(&mut self, id: &[u8], mut ours: Conversation, theirs: &Conversation) -> Result<()> {
        let mut completed = Vec::new();
        for id in ours.partial.difference(&theirs.partial).filter(|id| **id > self.after) {
            completed.extend(self.replace_partial(*id)?.then_some(*id));
        }
        ours.messages.retain(|it| !completed.contains(&it.entry.id));
        let mut joined = join(
            &ours.messages,
            &theirs.messages,
            &self.stores,
            ours.exists() && ours.row == theirs.row,
        );
        let is_our_partial =
            |id| theirs.partial.contains(&id) && ours.messages.iter().any(|it| it.entry.id == id);
        let is_unwanted = |id| id <= self.after || is_our_partial(id);
        joined.lines.retain(|line| !matches!(line, Line::Theirs(it) if is_unwanted(it.entry.id)));
        for line in &joined.lines {
            if let Line::Both(our, their) = line
                && our.words != their.words
                && !joined.edits.contains(&(our.entry.id, their.entry.id))
                && exists(self.db, IS_BLANKED, [our.entry.id, their.entry.id])?
            {
                joined.edits.push((our.entry.id, their.entry.id));
            }
        }
        joined.edits.retain(|(_, their)| !theirs.partial.contains(their));
        joined
            .spares
            .retain(|spare| !matches!(spare, Spare::Theirs(id) if theirs.partial.contains(id)));

        let placements = self.place(&joined, &completed)?;
        let is_changed = self.change_ours(&joined, &placements)? || !placements.is_empty();
        let is_real = theirs.exists() && !theirs.is_placeholder;
        let is_new =
            (!ours.exists() && (is_real || is_changed)) || (ours.is_placeholder && is_real);
        let [state, end] =
            [joined.state, joined.end].map(|it| if is_real && !is_new { it } else { Follow::Keep });
        if is_new || is_changed || (state, end) != (Follow::Keep, Follow::Keep) {
            let row = (is_new && !ours.exists())
                .then(|| self.row_for(theirs, &placements))
                .transpose()?;
            let sql = "INSERT INTO planned_sessions VALUES (CAST(? AS TEXT), ?, ?, ?, ?, ?)";
            self.note(
                sql,
                (id, is_new, is_changed, sessions::word(state), sessions::word(end), row),
            )?;
        }
        let added = joined.lines.iter().filter_map(|line| match line {
            Line::Theirs(it) => Some(it.entry.time),
            _ => None,
        });
        let plan = &mut self.plan;
        plan.added.add(id, theirs, &ours, &Vec::from_iter(added));
        plan.recovered += u64::from(is_new && ours.exists());
        plan.left_out += joined.left_out;
        plan.rewritten.extend(joined.is_rewritten.then(|| String::from_utf8_lossy(id).into()));
        Ok(())
    }

    /// Notes our partial message for removal, if their message with its id begins as it does.
    fn replace_partial(&self, id: i64) -> Result<bool> {
        let sql = "INSERT INTO planned_removed SELECT id FROM main.messages ours JOIN other.messages theirs USING (id, session_id)
                   WHERE id = ?1 AND instr(CAST(theirs.content AS BLOB), substr(CAST(ours.content AS BLOB), 1, octet_length(ours.content) - ?2)) = 1";
        Ok(self.db.execute(sql, [id, message::PARTIAL_MARK.len() as i64])? > 0)
    }

    fn place(&mut self, joined: &Joined, completed: &[i64]) -> Result<Vec<Placement>> {
        let db = self.db;
        // An id that we cannot look up counts as taken, which is always safe.
        let is_vacant =
            |id| exists(db, "SELECT 1 FROM main.messages WHERE id = ?", [id]).is_ok_and(|is| !is);
        let placements = joined
            .place(&self.stores, &mut self.plan.last_id, completed, is_vacant)
            .ok_or_else(run_out)?;
        for placement in &placements {
            let (Placement::Add { from, to } | Placement::Renumber { from, to }) = *placement;
            let is_ours = matches!(placement, Placement::Renumber { .. });
            self.note("INSERT INTO planned_messages VALUES (?, ?, ?)", (to, from, is_ours))?;
            self.plan.renumbered += u64::from(is_ours);
        }
        Ok(placements)
    }

    /// Notes what is edited, hidden or removed. Returns whether anything is.
    fn change_ours(&mut self, joined: &Joined, placements: &[Placement]) -> Result<bool> {
        let moves = placements.iter().filter_map(|placement| match *placement {
            Placement::Renumber { from, to } => Some((from, to)),
            Placement::Add { .. } => None,
        });
        let moves: HashMap<i64, i64> = moves.collect();
        let new_id = |id: i64| moves.get(&id).copied().unwrap_or(id);
        let mut shown =
            Vec::from_iter(joined.shown.iter().map(|(id, visibility)| (new_id(*id), *visibility)));
        let hidden = shown.iter().filter(|it| it.1 != Visibility::Active).count();
        self.plan.hidden += (hidden + joined.removed.len()) as u64;
        for spare in &joined.spares {
            self.plan.last_id = self.plan.last_id.checked_add(1).ok_or_else(run_out)?;
            let to = self.plan.last_id;
            match *spare {
                Spare::Ours(id) => {
                    self.note("INSERT INTO planned_copies VALUES (?, ?)", [to, new_id(id)])?
                }
                Spare::Theirs(id) => {
                    self.note("INSERT INTO planned_messages VALUES (?, ?, 0)", [to, id])?
                }
            }
            shown.push((to, Visibility::Undone));
        }
        for (id, visibility) in &shown {
            let flags =
                (id, *visibility == Visibility::Active, *visibility == Visibility::Compacted);
            self.note("INSERT INTO planned_shown VALUES (?, ?, ?)", flags)?;
        }
        joined
            .removed
            .iter()
            .try_for_each(|id| self.note("INSERT INTO planned_removed VALUES (?)", [id]))?;
        let mut is_edited = false;
        for &(our, their) in &joined.edits {
            if exists(self.db, &self.differs, [our, their])? {
                self.note("INSERT INTO planned_edits VALUES (?, ?)", [new_id(our), their])?;
                is_edited = true;
            }
        }
        Ok(is_edited || !shown.is_empty() || !joined.removed.is_empty())
    }

    /// A session keeps its rowid only if its messages keep their ids. Otherwise a later merge would
    /// take their new ids for a rewrite.
    fn row_for(&mut self, theirs: &Conversation, placements: &[Placement]) -> Result<i64> {
        let keeps_ids =
            placements.iter().all(|it| matches!(it, Placement::Add { from, to } if from == to));
        if let Some(row) = theirs.row.filter(|_| keeps_ids && self.has_history)
            && !exists(self.db, "SELECT 1 FROM main.sessions WHERE rowid = ?", [row])?
        {
            return Ok(row);
        }
        self.last_row = self.last_row.checked_add(1).ok_or_else(run_out)?;
        Ok(self.last_row)
    }

    fn note(&self, sql: &str, values: impl Params) -> Result<()> {
        Ok(self.db.prepare_cached(sql)?.execute(values).map(drop)?)
    }
}

fn exists(db: &Connection, sql: &str, values: impl Params) -> Result<bool> {
    Ok(db.prepare_cached(sql)?.exists(values)?)
}

fn run_out() -> Error {
    Error::new(ErrorKind::Refused, "the ids have run out")
}

fn stores(db: &Connection, job: &Job<'_>) -> Result<Stores> {
    let mut their_sequence = highest(db, "other", "messages", "id")?;
    if conversation::has_column(db, "other", "sqlite_sequence", "seq")? {
        let sql = "SELECT coalesce(CAST(max(seq) AS INTEGER), 0) FROM other.sqlite_sequence WHERE name = 'messages'";
        their_sequence = their_sequence.max(db.query_row(sql, [], |row| row.get(0))?);
    }
    let sql = "SELECT CAST(max(timestamp) AS REAL) FROM other.messages";
    let last_message: Option<f64> =
        if their_sequence > 0 { db.query_row(sql, [], |row| row.get(0))? } else { None };
    Ok(Stores {
        our_sequence: counts::sequence(db)?,
        their_sequence,
        first_clash: compare::first_clash(db, "main", i64::MIN)?,
        their_time: job.current_at.into_iter().chain(last_message).fold(0.0, f64::max),
        source: job.origin,
        rewrites: job.rewrites,
        can_hide: !conversation::has_history(db, "main")?
            || conversation::has_column(db, "main", "messages", "active")?,
    })
}

fn highest(db: &Connection, side: &str, table: &str, column: &str) -> Result<i64> {
    if !conversation::has_history(db, side)? {
        return Ok(0);
    }
    let sql = format!("SELECT coalesce(CAST(max({column}) AS INTEGER), 0) FROM {side}.{table}");
    Ok(db.query_row(&sql, [], |row| row.get(0))?)
}
