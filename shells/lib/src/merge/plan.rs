//! Working out which rows a merge writes, one conversation at a time.

use rusqlite::Connection;
use statekeep_core::restore::align::{Placement, Slot, align, place};
use statekeep_core::restore::merge::Work;
use statekeep_hermes::message;
use statekeep_sqlite::{Error, ErrorKind, Progress, Result};

use crate::hermes::compare::Surplus;
use crate::hermes::conversation::{self, Reader};
use crate::hermes::counts;

/// The totals of a plan. Its rows are in temporary tables, so memory does not grow with them:
/// `planned_messages(new_id, old_id, is_ours)`, `planned_sessions(id, is_new)`, and `planned_replaced(id)`
/// for the partial messages of ours that give way to their whole ones.
#[derive(Debug, Default)]
pub(super) struct MergePlan {
    pub(super) added: Surplus,
    pub(super) renumbered: u64,
    /// The highest message id that either store, or this plan, has given out.
    pub(super) last_id: i64,
    /// Placeholders of ours for which they have the real session.
    recovered: u64,
}

impl MergePlan {
    /// Plans the merge of `other` into `main`, of the messages with ids above `after`.
    pub(super) fn make(db: &Connection, after: i64, progress: &Progress) -> Result<Self> {
        db.execute_batch(
            "CREATE TEMP TABLE planned_messages(new_id INTEGER PRIMARY KEY, old_id INTEGER, is_ours INTEGER);
             CREATE TEMP TABLE planned_replaced(id INTEGER PRIMARY KEY);
             CREATE TEMP TABLE planned_sessions(id TEXT PRIMARY KEY, is_new INTEGER)",
        )?;
        let mut plan =
            Self { last_id: counts::sequence(db)?.max(their_sequence(db)?), ..Self::default() };
        let (mut our_reader, mut their_reader) =
            (Reader::new(db, "main")?, Reader::new(db, "other")?);
        let mut taken = if conversation::has_history(db, "main")? {
            Some(db.prepare("SELECT 1 FROM main.messages WHERE id = ?")?)
        } else {
            None
        };
        let mut note_message = db.prepare("INSERT INTO planned_messages VALUES (?, ?, ?)")?;
        let mut note_session =
            db.prepare("INSERT INTO planned_sessions VALUES (CAST(? AS TEXT), ?)")?;

        conversation::for_each_session(db, &["other"], progress, |id| {
            let (mut ours, theirs) = (our_reader.read(id)?, their_reader.read(id)?);
            let mut replaced = Vec::new();
            for id in ours.partial.difference(&theirs.partial).filter(|id| **id > after) {
                replaced.extend(plan_partial(db, *id)?.then_some(*id));
            }
            ours.entries.retain(|entry| !replaced.contains(&entry.id));
            let mut slots = align(&ours.entries, &theirs.entries);
            let is_our_partial =
                |id| theirs.partial.contains(&id) && ours.entries.iter().any(|our| our.id == id);
            slots.retain(|slot| !matches!(slot, Slot::Theirs(entry) if entry.id <= after || is_our_partial(entry.id)));

            // An id that we cannot look up counts as taken, which is always safe.
            let is_free = |id| {
                replaced.contains(&id)
                    || taken.as_mut().is_none_or(|taken| taken.exists([id]).is_ok_and(|is| !is))
            };
            let placements = place(&slots, &mut plan.last_id, is_free)
                .ok_or_else(|| Error::new(ErrorKind::Refused, "the message ids have run out"))?;
            for placement in &placements {
                let (Placement::Add { from, to } | Placement::Renumber { from, to }) = *placement;
                let is_ours = matches!(placement, Placement::Renumber { .. });
                note_message.execute((to, from, is_ours))?;
                plan.renumbered += u64::from(is_ours);
            }

            let is_real = theirs.exists && !theirs.is_placeholder;
            let is_new = (!ours.exists && (is_real || !placements.is_empty()))
                || (ours.is_placeholder && is_real);
            if is_new || !placements.is_empty() {
                note_session.execute((id, is_new))?;
                plan.recovered += u64::from(is_new && ours.exists);
                let times = slots.iter().filter_map(|slot| {
                    if let Slot::Theirs(entry) = slot { Some(entry.time) } else { None }
                });
                plan.added.add(id, &theirs, &ours, &times.collect::<Vec<_>>());
            }
            Ok(())
        })?;
        Ok(plan)
    }

    pub(super) fn work(&self) -> Work {
        match (self.renumbered, self.added.is_empty() && self.recovered == 0) {
            (0, true) => Work::Nothing,
            (0, false) => Work::Adds,
            _ => Work::Renumbers,
        }
    }
}

/// Notes our partial message for removal, if their message with its id begins as it does.
fn plan_partial(db: &Connection, id: i64) -> Result<bool> {
    let sql = "INSERT INTO planned_replaced SELECT id FROM main.messages ours JOIN other.messages theirs USING (id, session_id)
               WHERE id = ?1 AND instr(CAST(theirs.content AS BLOB), substr(CAST(ours.content AS BLOB), 1, octet_length(ours.content) - ?2)) = 1";
    Ok(db.execute(sql, [id, message::PARTIAL_MARK.len() as i64])? > 0)
}

fn their_sequence(db: &Connection) -> Result<i64> {
    let mut highest = 0;
    for (table, column, filter) in
        [("messages", "id", "1"), ("sqlite_sequence", "seq", "name = 'messages'")]
    {
        if conversation::has_column(db, "other", table, column)? {
            let sql = format!(
                "SELECT coalesce(CAST(max({column}) AS INTEGER), 0) FROM other.{table} WHERE {filter}"
            );
            highest = highest.max(db.query_row(&sql, [], |row| row.get(0))?);
        }
    }
    Ok(highest)
}
