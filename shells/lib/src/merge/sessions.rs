//! Writing the planned sessions: the new ones whole, and of ours what follows theirs.

use rusqlite::Connection;
use statekeep_core::restore::join::Follow;
use statekeep_format::schema::quote;
use statekeep_hermes::message;
use statekeep_hermes::session::{CHOICES, END, HANDOFF, META_PREFIXES, PROMPT_HASHES, only_grows};
use statekeep_sqlite::Result;

use super::columns::shared;
use crate::hermes::conversation::{columns, has_column};

const NEW: &str = "id IN (SELECT id FROM planned_sessions WHERE is_new)";
/// Each planned session of ours, beside theirs.
const PAIRS: &str = "planned_sessions planned JOIN other.sessions theirs USING (id)";

/// How a plan spells it.
pub(super) fn word(follow: Follow) -> &'static str {
    match follow {
        Follow::Keep => "keep",
        Follow::Fill => "fill",
        Follow::Prefer => "prefer",
        Follow::Take => "take",
    }
}

pub(super) fn add_new(db: &Connection) -> Result<()> {
    // A request to hand a session over is work that was queued.
    let list = shared(db, "sessions", &[&["title"][..], &HANDOFF].concat())?;
    // A placeholder's messages are indexed, so it must not take a source whose messages are not.
    let replace = list
        .iter()
        .filter(|column| *column != "\"source\"")
        .map(|column| format!("{column} = excluded.{column}"));
    let (replace, list) = (replace.collect::<Vec<_>>().join(", "), list.join(", "));
    db.execute_batch(&format!(
        "INSERT INTO main.sessions(rowid, {list})
         SELECT coalesce((SELECT new_row FROM planned_sessions WHERE id = theirs.id), (SELECT rowid FROM main.sessions WHERE id = theirs.id)), {list}
         FROM other.sessions theirs WHERE {NEW}
         ON CONFLICT(id) DO UPDATE SET {replace},
             source = iif(excluded.source IN ('cron', 'subagent'), 'cli', excluded.source)"
    ))?;
    // Messages whose session the source itself has lost.
    db.execute(
        "INSERT OR IGNORE INTO main.sessions(rowid, id, source, started_at)
         SELECT new_row, id, ?, coalesce((SELECT min(timestamp) FROM other.messages WHERE session_id = planned.id), 0)
         FROM planned_sessions planned WHERE new_row NOTNULL",
        [message::PLACEHOLDER_SOURCE],
    )?;
    if has_column(db, "main", "sessions", "parent_session_id")? {
        db.execute_batch(&format!(
            "UPDATE main.sessions SET parent_session_id = NULL
             WHERE {NEW} AND parent_session_id NOT IN (SELECT id FROM main.sessions)"
        ))?;
    }
    Ok(())
}

/// Titles are unique, so one that is taken gets a number.
fn add_titles(db: &Connection) -> Result<()> {
    if !shared(db, "sessions", &[])?.contains(&quote("title")) {
        return Ok(());
    }
    let mut wanted = db.prepare(&format!(
        "SELECT ours.rowid, theirs.title FROM {PAIRS} JOIN main.sessions ours USING (id) WHERE {TAKES_TITLE}"
    ))?;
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

/// Each column that may follow theirs, with the SQL for the value that it is to have.
fn targets(db: &Connection) -> Result<Vec<(String, String)>> {
    let keeps_prompts_apart = |side| has_column(db, side, "sessions", "system_prompt_hash");
    let prompts_agree = keeps_prompts_apart("main")? == keeps_prompts_apart("other")?;
    let mut targets = Vec::new();
    for name in columns(db, "main", "sessions")?.into_iter().map(|column| column.name) {
        if !has_column(db, "other", "sessions", &name)? {
            continue;
        }
        let [ours, theirs] = ["ours", "theirs"].map(|side| format!("{side}.{}", quote(&name)));
        let either = |first, second| format!("coalesce(nullif({first}, 0), {second}, {first})");
        let chosen = |how| {
            let (fill, prefer) = (either(&ours, &theirs), either(&theirs, &ours));
            format!(
                "CASE {how} WHEN 'take' THEN {theirs} WHEN 'prefer' THEN {prefer} WHEN 'fill' THEN {fill} ELSE {ours} END"
            )
        };
        let otherwise = match name.as_str() {
            "id" | "source" | "title" => continue,
            "system_prompt" if !prompts_agree => continue,
            name if HANDOFF.contains(&name) => continue,
            name if END.contains(&name) => {
                targets.push((quote(name), chosen("ending")));
                continue;
            }
            // Deleting a session cuts its children loose, and bringing it back ties them to it again.
            "parent_session_id" => {
                let parent =
                    format!("(SELECT id FROM planned_sessions WHERE is_new AND id = {theirs})");
                targets.push((quote(&name), format!("coalesce({ours}, {parent})")));
                continue;
            }
            name if CHOICES.contains(&name) => chosen("state"),
            name if only_grows(name) => {
                format!("iif(is_changed AND {theirs} > coalesce({ours}, 0), {theirs}, {ours})")
            }
            _ => ours.clone(),
        };
        targets.push((quote(&name), format!("iif(state = 'take', {theirs}, {otherwise})")));
    }
    Ok(targets)
}

/// A query for the id, key and value of each of their goals and loops that we are to have.
fn wanted_meta(db: &Connection) -> Result<Option<String>> {
    let prefixes = META_PREFIXES.map(|prefix| format!("('{prefix}')")).join(", ");
    Ok((shared(db, "state_meta", &[])?.len() >= 2).then(|| format!(
        "SELECT planned.id, theirs.key, theirs.value FROM planned_sessions planned, (VALUES {prefixes}) prefix
         JOIN other.state_meta theirs ON theirs.key = prefix.column1 || planned.id
         LEFT JOIN main.state_meta ours ON ours.key = theirs.key
         WHERE iif(ours.key ISNULL, is_new OR state <> 'keep', state IN ('prefer', 'take') AND ours.value IS NOT theirs.value)"
    )))
}

/// The SQL for: `ours` is to have the title of `theirs`.
const TAKES_TITLE: &str = "theirs.title NOTNULL AND (is_new OR (state <> 'keep' AND ours.title ISNULL)
    OR (state IN ('prefer', 'take') AND NOT EXISTS (SELECT 1 FROM main.sessions WHERE title = theirs.title)))";

/// Takes out of the plan the sessions of ours in which nothing would change, and counts the others.
pub(super) fn keep_changed(db: &Connection) -> Result<u64> {
    let mut differs = String::from("0");
    for (column, target) in targets(db)? {
        differs += &format!(" OR ours.{column} IS NOT {target}");
    }
    if shared(db, "sessions", &[])?.contains(&quote("title")) {
        differs += &format!(" OR ({TAKES_TITLE})");
    }
    let meta =
        wanted_meta(db)?.map(|query| format!("UNION SELECT id FROM ({query})")).unwrap_or_default();
    if has_column(db, "other", "sessions", "id")? {
        db.execute_batch(&format!(
            "DELETE FROM planned_sessions WHERE NOT is_new AND NOT is_changed
                 AND id NOT IN (SELECT id FROM {PAIRS} JOIN main.sessions ours USING (id) WHERE {differs} {meta})"
        ))?;
    }
    let count = "SELECT count(*) FROM planned_sessions WHERE NOT is_new";
    Ok(db.query_row(count, [], |row| row.get::<_, i64>(0))?.unsigned_abs())
}

/// Brings the state and the totals of our own sessions up to date. Their messages are written.
pub(super) fn follow(db: &Connection) -> Result<()> {
    let settings = Vec::from_iter(
        targets(db)?.into_iter().map(|(column, target)| format!("{column} = {target}")),
    );
    if !settings.is_empty() {
        let settings = settings.join(", ");
        db.execute_batch(&format!("UPDATE main.sessions AS ours SET {settings} FROM {PAIRS} WHERE ours.id = planned.id AND NOT is_new"))?;
    }
    if let Some(query) = wanted_meta(db)? {
        db.execute_batch(&format!(
            "INSERT OR REPLACE INTO main.state_meta(key, value) SELECT key, value FROM ({query})"
        ))?;
    }
    if has_column(db, "main", "sessions", "message_count")? {
        let active =
            if has_column(db, "main", "messages", "active")? { "active IS NOT 0" } else { "1" };
        db.execute_batch(&format!(
            "UPDATE main.sessions AS ours
             SET message_count = (SELECT count(*) FROM main.messages WHERE session_id = ours.id AND {active})
             WHERE id IN (SELECT id FROM planned_sessions
                 WHERE iif(is_new, coalesce(ours.message_count, 0) = 0, is_changed AND state <> 'take'))"
        ))?;
    }
    add_prompts(db)?;
    add_titles(db)
}

/// The system prompts and tool lists that the planned sessions name by a hash. A store with no table
/// for those gets them spelled out.
fn add_prompts(db: &Connection) -> Result<()> {
    for (hash, plain) in PROMPT_HASHES.into_iter().zip(["system_prompt", "tool_names"]) {
        if !has_column(db, "other", "system_prompts", "prompt")?
            || !has_column(db, "other", "sessions", hash)?
        {
            continue;
        }
        if has_column(db, "main", "system_prompts", "prompt")?
            && has_column(db, "main", "sessions", hash)?
        {
            db.execute_batch(&format!(
                "INSERT OR IGNORE INTO main.system_prompts(hash, prompt) SELECT hash, prompt FROM other.system_prompts
                 WHERE hash IN (SELECT {hash} FROM planned_sessions JOIN main.sessions USING (id))"
            ))?;
        } else if has_column(db, "main", "sessions", plain)? {
            db.execute_batch(&format!(
                "UPDATE main.sessions AS ours SET {plain} = prompt FROM {PAIRS} JOIN other.system_prompts ON hash = theirs.{hash}
                 WHERE ours.id = planned.id AND coalesce(ours.{plain}, hash) = hash"
            ))?;
        }
    }
    Ok(())
}
