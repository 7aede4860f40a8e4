//! Hermes's JSON Lines: a session to a line, written a value at a time.

use std::borrow::Cow;
use std::io::{BufWriter, Write};
use std::path::Path;

use rusqlite::types::ValueRef;
use rusqlite::{Connection, Row};
use serde::Serialize;
use statekeep_format::header::{self, Opening};
use statekeep_format::schema::quote;
use statekeep_hermes::export::embedded_json;
use statekeep_sqlite::db::{self, RawFile};
use statekeep_sqlite::error::At;
use statekeep_sqlite::sys::{fs, paths};
use statekeep_sqlite::{Error, ErrorKind, Progress, Result};

use super::{History, LAST_ACTIVE};
use crate::store::Store;

/// Columns that Hermes computes again, and leaves out of its own exports.
const DERIVED: [&str; 2] = ["display_identity", "display_order"];

/// What an export holds.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Exported {
    /// How many sessions.
    pub sessions: u64,
    /// How many messages, inactive ones included.
    pub messages: u64,
    /// How many values had bytes that are not UTF-8, which JSON cannot carry and were replaced.
    pub altered: u64,
    /// How many messages were left out because their session has no row.
    pub orphans: u64,
}

impl History {
    /// Writes every session as of one moment, most recently active first.
    pub fn export(&self, out: impl Write) -> Result<Exported> {
        let write = |db: &Connection| export(db, out, &self.progress);
        // What is written cannot be taken back, and its reader may be slow.
        if self.store.is_some() && db::has_rollback_journal(&self.path)? {
            return db::on_a_copy(&self.path, &self.progress, |copy| {
                Store::open_read_only(copy)?.read(write)
            });
        }
        self.read(write)
    }

    /// As [`Self::export`], to a file that appears whole or not at all. It replaces an earlier
    /// export, and never a database or one of its sidecars.
    pub fn export_to(&self, file: impl AsRef<Path>) -> Result<Exported> {
        let file = file.as_ref();
        if self.is_precious(&paths::real_path(file))? {
            return Err(Error::new(
                ErrorKind::Refused,
                "it is a store, part of one, or not a regular file",
            )
            .at(file)
            .with_hint("export to another file, such as sessions.jsonl, or to - for stdout"));
        }
        fs::replace_with(file, |out| self.export(out))
    }

    fn is_precious(&self, file: &Path) -> Result<bool> {
        let name = file.to_string_lossy();
        let owner = paths::SIDECARS.iter().find_map(|suffix| name.strip_suffix(suffix));
        for path in [Some(file), owner.map(Path::new)].into_iter().flatten() {
            let mut start = [0; header::LENGTH];
            match fs::metadata(path)? {
                Some(found) if found.is_file() => RawFile::open(path)?.read_at(0, &mut start)?,
                Some(_) if path == file => return Ok(true),
                _ => {}
            }
            // By name too: a store whose header is gone can still be salvaged.
            if path == paths::real_path(&self.path)
                || path.ends_with("state.db")
                || matches!(Opening::of(&start), Opening::Sound(_) | Opening::Garbled)
            {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

fn export(db: &Connection, out: impl Write, progress: &Progress) -> Result<Exported> {
    let count = |table| {
        let sql = format!("SELECT count(*) FROM {table}");
        db.query_row(&sql, [], |row| row.get(0)).map(i64::unsigned_abs)
    };
    let total = count("messages")?;
    let session_columns = db::columns(db, "sessions")?;
    let mut message_columns = db::columns(db, "messages")?;
    message_columns.retain(|name| !DERIVED.contains(&name.as_str()));
    let shares_prompts = db::has_table(db, "system_prompts")?
        && session_columns.iter().any(|name| name == "system_prompt_hash");
    let values = |columns: &[String]| {
        let value = |name: &String| {
            match name.as_str() {
            "system_prompt" if shares_prompts => {
                "coalesce((SELECT prompt FROM system_prompts WHERE hash = system_prompt_hash), system_prompt)".into()
            }
            "tool_names" if shares_prompts => {
                "coalesce((SELECT prompt FROM system_prompts WHERE hash = tool_names), tool_names)".into()
            }
            _ => quote(name),
        }
        };
        columns.iter().map(value).collect::<Vec<_>>().join(", ")
    };
    // Only ids are sorted, so that no text has to wait in memory.
    let mut order = db.prepare(&format!(
        "SELECT s.rowid, {LAST_ACTIVE} AS last_active FROM sessions s NOT INDEXED
         ORDER BY last_active DESC, s.rowid DESC"
    ))?;
    let mut session =
        db.prepare(&format!("SELECT {} FROM sessions WHERE rowid = ?", values(&session_columns)))?;
    let mut messages = db.prepare(&format!(
        "SELECT {} FROM messages WHERE id IN (SELECT id FROM messages
         WHERE session_id = (SELECT id FROM sessions WHERE rowid = ?)) ORDER BY id",
        values(&message_columns)
    ))?;

    let mut lines =
        Lines { out: BufWriter::with_capacity(1 << 16, out), done: Exported::default() };
    let mut sessions = order.query([])?;
    while let Some(next) = sessions.next()? {
        let rowid: i64 = next.get(0)?;
        session.query_row([rowid], |row| Ok(lines.open_object(&session_columns, row)))??;
        lines.member(", ", "last_active", next.get_ref(1)?)?;
        lines.put(", \"messages\": [")?;
        let (mut rows, mut comma) = (messages.query([rowid])?, "");
        while let Some(row) = rows.next()? {
            lines.put(std::mem::replace(&mut comma, ", "))?;
            lines.open_object(&message_columns, row)?;
            lines.put("}")?;
            lines.done.messages += 1;
        }
        lines.put("]}\n")?;
        lines.done.sessions += 1;
        progress.report("Exporting", lines.done.messages, total)?;
    }
    lines.out.flush().at(Path::new(OUTPUT))?;
    Ok(Exported { orphans: total.saturating_sub(lines.done.messages), ..lines.done })
}

/// What a failed write is blamed on, lest it be the store.
const OUTPUT: &str = "the export";

struct Lines<W> {
    out: W,
    done: Exported,
}

impl<W: Write> Lines<W> {
    fn put(&mut self, json: &str) -> Result<()> {
        self.out.write_all(json.as_bytes()).at(Path::new(OUTPUT))
    }

    fn put_value(&mut self, value: &impl Serialize) -> Result<()> {
        serde_json::to_writer(&mut self.out, value).at(Path::new(OUTPUT))
    }

    fn open_object(&mut self, columns: &[String], row: &Row<'_>) -> Result<()> {
        columns.iter().enumerate().try_for_each(|(at, name)| {
            self.member(if at == 0 { "{" } else { ", " }, name, row.get_ref(at)?)
        })
    }

    fn member(&mut self, before: &str, name: &str, value: ValueRef<'_>) -> Result<()> {
        self.put(before)?;
        self.put_value(&name)?;
        self.put(": ")?;
        let text = match value {
            ValueRef::Null => return self.put("null"),
            ValueRef::Integer(number) => return self.put_value(&number),
            ValueRef::Real(number) => return self.put_value(&number),
            ValueRef::Text(bytes) | ValueRef::Blob(bytes) => String::from_utf8_lossy(bytes),
        };
        self.done.altered += u64::from(matches!(text, Cow::Owned(_)));
        match embedded_json(name, &text) {
            Some(json) => self.put(&json),
            None => self.put_value(&text),
        }
    }
}
