//! Writing the planned messages.

use rusqlite::Connection;
use statekeep_format::schema::quote;
use statekeep_sqlite::{Progress, Result, db};

use super::columns::{referring_to, shared};
use super::plan::MergePlan;
use crate::hermes::conversation::{columns, has_column};

/// `display_order` holds a message id. Left out, it is worked out again from the new ids.
const OWN_IDS: [&str; 2] = ["id", "display_order"];
/// What an edit leaves alone.
const NOT_EDITED: [&str; 6] =
    ["id", "session_id", "display_order", "display_identity", "active", "compacted"];

/// A query for the ids of the messages whose text is written.
pub(super) const WRITTEN: &str =
    "SELECT new_id FROM planned_messages UNION SELECT new_id FROM planned_copies
    UNION SELECT id FROM planned_edits UNION SELECT id FROM planned_shown";

/// One statement's worth of messages. FTS5 writes a segment for each statement, and SQLite spools
/// a statement's rows when the table has triggers, so neither one row nor all of them would do.
const BATCH: u64 = 2000;

pub(super) fn write(db: &Connection, plan: &MergePlan, progress: &Progress) -> Result<()> {
    let ours = columns(db, "main", "messages")?
        .into_iter()
        .filter(|column| !OWN_IDS.contains(&column.name.as_str()));
    let ours = ours.map(|column| quote(&column.name)).collect::<Vec<_>>().join(", ");
    let both = shared(db, "messages", &OWN_IDS)?.join(", ");

    // Hermes's triggers do not notice a change of id, so a message is renumbered by removing it
    // and adding it again.
    db.execute_batch(&format!(
        "DELETE FROM main.messages WHERE id IN planned_removed;
         CREATE TEMP TABLE moved AS SELECT new_id, {ours} FROM planned_messages JOIN main.messages ON id = old_id WHERE is_ours;
         DELETE FROM main.messages WHERE id IN (SELECT old_id FROM planned_messages WHERE is_ours);
         INSERT INTO main.messages(id, {ours}) SELECT * FROM moved ORDER BY new_id;"
    ))?;
    let mut insert = db.prepare(&format!(
        "INSERT INTO main.messages(id, {both}) SELECT new_id, {both}
         FROM planned_messages CROSS JOIN other.messages ON id = old_id
         WHERE NOT is_ours AND new_id BETWEEN ? AND ? ORDER BY new_id"
    ))?;
    let mut next_batch = db.prepare(&format!(
        "SELECT min(new_id), max(new_id) FROM (SELECT new_id FROM planned_messages WHERE new_id > ? ORDER BY 1 LIMIT {BATCH})"
    ))?;
    let (mut last, mut done) = (i64::MIN, 0);
    while let (Some(from), Some(to)) =
        next_batch.query_row([last], |row| <(Option<i64>, Option<i64>)>::try_from(row))?
    {
        progress.report("Merging", done, plan.added.messages)?;
        done += insert.execute([from, to])? as u64;
        last = to;
    }
    edit_and_hide(db, &ours)?;
    remap_references(db)?;
    if db::has_table(db, "sqlite_sequence")? {
        db.execute(
            "UPDATE main.sqlite_sequence SET seq = max(seq, ?) WHERE name = 'messages'",
            [plan.last_id],
        )?;
    }
    Ok(())
}

fn remap_references(db: &Connection) -> Result<()> {
    for (table, column) in referring_to(db, "messages")? {
        let (table, column) = (quote(&table), quote(&column));
        db.execute_batch(&format!(
            "UPDATE main.{table} SET {column} = new_id FROM planned_messages WHERE is_ours AND old_id = {column}"
        ))?;
    }
    if has_column(db, "main", "messages", "display_identity")?
        && has_column(db, "main", "messages", "display_order")?
    {
        // Copies of one message are shown once, at the place of the first.
        db.execute_batch(
            "UPDATE main.messages SET display_order = first FROM (
                 SELECT id AS copy, min(id) OVER (PARTITION BY session_id, display_identity) AS first
                 FROM main.messages WHERE session_id IN (SELECT id FROM planned_sessions)
                     AND display_identity NOTNULL AND (active = 1 OR compacted = 1))
             WHERE id = copy AND display_order IS NOT first",
        )?;
    }
    Ok(())
}

/// A query for whether our message `?1` differs from their `?2` in what an edit takes.
pub(super) fn differs(db: &Connection) -> Result<String> {
    let each = shared(db, "messages", &NOT_EDITED)?
        .into_iter()
        .map(|it| format!(" OR ours.{it} IS NOT theirs.{it}"));
    Ok(format!(
        "SELECT 1 FROM main.messages ours, other.messages theirs WHERE ours.id = ?1 AND theirs.id = ?2 AND (0{})",
        String::from_iter(each)
    ))
}

/// `ours` lists the columns that a copy of one of our messages takes.
fn edit_and_hide(db: &Connection, ours: &str) -> Result<()> {
    let edits =
        shared(db, "messages", &NOT_EDITED)?.into_iter().map(|it| format!("{it} = theirs.{it}"));
    db.execute_batch(&format!(
        "INSERT INTO main.messages(id, {ours}) SELECT new_id, {ours} FROM planned_copies JOIN main.messages ON id = of_id;
         UPDATE main.messages AS ours SET {} FROM planned_edits edit JOIN other.messages theirs ON theirs.id = their_id
         WHERE ours.id = edit.id",
        Vec::from_iter(edits).join(", ")
    ))?;
    if has_column(db, "main", "messages", "active")? {
        let compacted = if has_column(db, "main", "messages", "compacted")? {
            ", compacted = is_compacted"
        } else {
            ""
        };
        db.execute_batch(&format!(
            "UPDATE main.messages AS ours SET active = is_active{compacted} FROM planned_shown shown WHERE ours.id = shown.id"
        ))?;
    }
    Ok(())
}
