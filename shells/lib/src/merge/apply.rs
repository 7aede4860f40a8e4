//! Writing a planned merge, inside the caller's transaction.
//!
//! Only columns that both stores have are copied: we never migrate Hermes's schema.

use std::path::Path;

use rusqlite::Connection;
use statekeep_format::schema::quote;
use statekeep_hermes::message;
use statekeep_sqlite::{Progress, Result, db};

use super::plan::MergePlan;
use crate::hermes::conversation::{columns, has_column};

/// One statement's worth of messages. FTS5 writes a segment for each statement, and SQLite spools
/// a statement's rows when the table has triggers, so neither one row nor all of them would do.
const BATCH: u64 = 2000;

pub(super) fn apply(
    db: &Connection,
    plan: &MergePlan,
    routes_of: Option<&Path>,
    progress: &Progress,
) -> Result<()> {
    // Sessions first: the search triggers ask a message's session whether to index it.
    add_sessions(db)?;
    add_messages(db, plan, progress)?;
    update_shared_sessions(db)?;
    add_dependants(db)?;
    routes_of.map_or(Ok(()), |home| add_routes(db, home))
}

/// The quoted columns that a table has on both sides, less `except`.
fn shared(db: &Connection, table: &str, except: &[&str]) -> Result<Vec<String>> {
    let theirs = columns(db, "other", table)?;
    let ours = columns(db, "main", table)?.into_iter().map(|column| column.name);
    let both = ours.filter(|name| theirs.iter().any(|column| column.name == *name));
    Ok(both.filter(|name| !except.contains(&name.as_str())).map(|name| quote(&name)).collect())
}

fn add_sessions(db: &Connection) -> Result<()> {
    const NEW: &str = "id IN (SELECT id FROM planned_sessions WHERE is_new)";
    let list = shared(db, "sessions", &["title"])?;
    // A placeholder's messages are indexed, so it must not take a source whose messages are not.
    let replace = list
        .iter()
        .filter(|column| *column != "\"source\"")
        .map(|column| format!("{column} = excluded.{column}"));
    let (replace, list) = (replace.collect::<Vec<_>>().join(", "), list.join(", "));
    db.execute_batch(&format!(
        "INSERT INTO main.sessions({list}) SELECT {list} FROM other.sessions WHERE {NEW}
         ON CONFLICT(id) DO UPDATE SET {replace},
             source = iif(excluded.source IN ('cron', 'subagent'), 'cli', excluded.source)"
    ))?;
    // Messages whose session the source itself has lost.
    db.execute(
        "INSERT OR IGNORE INTO main.sessions(id, source, started_at)
         SELECT id, ?, coalesce((SELECT min(timestamp) FROM other.messages WHERE session_id = planned.id), 0)
         FROM planned_sessions planned",
        [message::PLACEHOLDER_SOURCE],
    )?;
    if has_column(db, "main", "sessions", "parent_session_id")? {
        db.execute_batch(&format!(
            "UPDATE main.sessions SET parent_session_id = NULL
             WHERE {NEW} AND parent_session_id NOT IN (SELECT id FROM main.sessions)"
        ))?;
    }
    if has_column(db, "other", "system_prompts", "prompt")?
        && has_column(db, "other", "sessions", "system_prompt_hash")?
    {
        db.execute_batch(&if has_column(db, "main", "system_prompts", "prompt")? { format!(
            "INSERT OR IGNORE INTO main.system_prompts(hash, prompt) SELECT hash, prompt FROM other.system_prompts
             WHERE hash IN (SELECT system_prompt_hash FROM other.sessions WHERE {NEW})"
        ) } else { format!(
            "UPDATE main.sessions AS ours SET system_prompt = (SELECT prompt FROM other.system_prompts
                 JOIN other.sessions theirs ON hash = system_prompt_hash WHERE theirs.id = ours.id)
             WHERE {NEW} AND system_prompt IS NULL"
        ) })?;
    }
    add_titles(db)
}

/// Titles are unique, so one that is taken gets a number.
fn add_titles(db: &Connection) -> Result<()> {
    if !shared(db, "sessions", &[])?.contains(&quote("title")) {
        return Ok(());
    }
    let mut wanted = db.prepare(
        "SELECT ours.rowid, theirs.title FROM planned_sessions JOIN main.sessions ours USING (id)
         JOIN other.sessions theirs USING (id) WHERE theirs.title NOTNULL AND (is_new OR ours.title ISNULL)",
    )?;
    let mut set =
        db.prepare("UPDATE OR IGNORE main.sessions SET title = ? || ? WHERE rowid = ?")?;
    let mut rows = wanted.query([])?;
    while let Some(row) = rows.next()? {
        let suffixes =
            [String::new()].into_iter().chain((2..10_000).map(|number| format!(" ({number})")));
        for suffix in suffixes {
            if set.execute((row.get_ref(1)?, suffix, row.get_ref(0)?))? > 0 {
                break;
            }
        }
    }
    Ok(())
}

fn add_messages(db: &Connection, plan: &MergePlan, progress: &Progress) -> Result<()> {
    // `display_order` holds a message id. Left out, it is worked out again from the new ids.
    const OWN_IDS: [&str; 2] = ["id", "display_order"];
    let ours = columns(db, "main", "messages")?
        .into_iter()
        .filter(|column| !OWN_IDS.contains(&column.name.as_str()));
    let ours = ours.map(|column| quote(&column.name)).collect::<Vec<_>>().join(", ");
    let both = shared(db, "messages", &OWN_IDS)?.join(", ");

    // Hermes's triggers do not notice a change of id, so a message is renumbered by removing it
    // and adding it again.
    db.execute_batch(&format!(
        "DELETE FROM main.messages WHERE id IN planned_replaced;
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

/// Brings the totals of sessions that gained messages up to date.
fn update_shared_sessions(db: &Connection) -> Result<()> {
    let only_grows = |column: &String| {
        ["_tokens\"", "_cost_usd\"", "_call_count\"", "last_activity_at\""]
            .iter()
            .any(|end| column.ends_with(end))
    };
    for column in shared(db, "sessions", &[])?.into_iter().filter(only_grows) {
        db.execute_batch(&format!(
            "UPDATE main.sessions AS ours SET {column} = theirs.{column} FROM other.sessions theirs
             WHERE theirs.id = ours.id AND ours.id IN (SELECT id FROM planned_sessions WHERE NOT is_new)
                 AND theirs.{column} > coalesce(ours.{column}, 0)"
        ))?;
    }
    if has_column(db, "main", "sessions", "message_count")? {
        let active =
            if has_column(db, "main", "messages", "active")? { "active IS NOT 0" } else { "1" };
        db.execute_batch(&format!(
            "UPDATE main.sessions AS ours
             SET message_count = (SELECT count(*) FROM main.messages WHERE session_id = ours.id AND {active})
             WHERE id IN (SELECT id FROM planned_sessions WHERE NOT is_new OR coalesce(ours.message_count, 0) = 0)"
        ))?;
    }
    Ok(())
}

/// Rows of other tables that belong to the new sessions, where ours do not have their keys.
fn add_dependants(db: &Connection) -> Result<()> {
    for (table, column) in referring_to(db, "sessions")? {
        let list = shared(db, &table, &[])?;
        if !["messages", "sessions"].contains(&table.as_str()) && list.contains(&quote(&column)) {
            let (table, column, list) = (quote(&table), quote(&column), list.join(", "));
            db.execute_batch(&format!(
                "INSERT OR IGNORE INTO main.{table}({list}) SELECT {list} FROM other.{table}
                 WHERE {column} IN (SELECT id FROM planned_sessions WHERE is_new)"
            ))?;
        }
    }
    Ok(())
}

/// This home's routes to the new sessions, for chats that have no route now.
fn add_routes(db: &Connection, home: &Path) -> Result<()> {
    let list = shared(db, "gateway_routing", &[])?;
    if ["scope", "entry_json"].iter().all(|column| list.contains(&quote(column))) {
        let list = list.join(", ");
        let sql = format!(
            "INSERT OR IGNORE INTO main.gateway_routing({list}) SELECT {list} FROM other.gateway_routing
             WHERE scope = ? AND iif(json_valid(entry_json), entry_json ->> 'session_id', NULL)
                 IN (SELECT id FROM planned_sessions WHERE is_new)"
        );
        db.execute(&sql, [home.join("sessions").to_string_lossy()])?;
    }
    Ok(())
}

/// Each table and column of ours with a foreign key to `table`.
fn referring_to(db: &Connection, table: &str) -> Result<Vec<(String, String)>> {
    let mut query = db.prepare(
        "SELECT name, \"from\" FROM main.sqlite_master, pragma_foreign_key_list(name, 'main')
         WHERE type = 'table' AND rootpage > 0 AND \"table\" = ?",
    )?;
    Ok(query.query_map([table], |row| row.try_into())?.collect::<rusqlite::Result<_>>()?)
}
