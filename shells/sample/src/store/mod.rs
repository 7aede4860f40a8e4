//! One sample `state.db`.

pub(crate) mod identity;

use std::path::Path;

use fastrand::Rng;
use rusqlite::{Connection, params};

use crate::error::Result;
use crate::text;

/// When the first sample session starts, in Unix seconds.
pub(crate) const EPOCH: f64 = 1_780_000_000.0;

/// How a store keeps its search indexes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// Schema 22: each index has its own copy of the text.
    Inline,
    /// Schema 31: each index reads a view of `messages`.
    External,
}

impl Layout {
    /// Both layouts.
    pub const ALL: [Self; 2] = [Self::Inline, Self::External];
}

/// What to put in a store. The same spec gives the same rows.
#[derive(Clone, Debug)]
pub struct Spec {
    /// The schema, and with it the search layout.
    pub layout: Layout,
    /// How many sessions there are.
    pub sessions: usize,
    /// How many messages they share. Every tenth says `zeppelin`.
    pub messages: usize,
    /// The length of a usual message. Tool results are longer, some many pages long.
    pub message_bytes: usize,
    /// The profiles that the sessions belong to, in turn. One that is named twice gets twice as many.
    pub profiles: Vec<String>,
    /// How many sessions, from the first, have a route and other gateway rows.
    pub routes: usize,
    /// Bytes in a page.
    pub page_size: u32,
    /// Whether the file keeps pointer maps, as `auto_vacuum` needs.
    pub auto_vacuum: bool,
    /// Chooses the text, and is part of every session's id.
    pub seed: u64,
}

impl Spec {
    /// A store of about a megabyte: large enough for every [`Accident`](crate::Accident).
    pub fn new(layout: Layout) -> Self {
        Self {
            layout,
            sessions: 40,
            messages: 240,
            message_bytes: 160,
            profiles: vec!["default".into()],
            routes: 1,
            page_size: 4096,
            auto_vacuum: false,
            seed: 0,
        }
    }

    /// A store of roughly this many megabytes.
    pub fn megabytes(layout: Layout, megabytes: usize) -> Self {
        let file_bytes_per_message = if layout == Layout::Inline { 27_000 } else { 7_000 };
        let messages = megabytes * 1_000_000 / file_bytes_per_message;
        Self { sessions: messages / 25 + 1, messages, message_bytes: 1200, ..Self::new(layout) }
    }

    /// The id of the session with this index.
    pub fn session_id(&self, index: usize) -> String {
        format!("20260528_{index:06}_{:04x}", self.seed)
    }

    /// Writes the store, in WAL mode and with no sidecars left.
    pub fn write(&self, path: &Path) -> Result<()> {
        self.write_with(path, true)
    }

    /// The same with nothing in the search indexes, since SQLite takes minutes to fill large ones.
    pub fn write_unindexed(&self, path: &Path) -> Result<()> {
        self.write_with(path, false)
    }

    fn write_with(&self, path: &Path, is_indexed: bool) -> Result<()> {
        let db = Connection::open(path)?;
        db.execute_batch(&format!(
            "PRAGMA page_size = {}; PRAGMA auto_vacuum = {};
             PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN;",
            self.page_size,
            if self.auto_vacuum { "INCREMENTAL" } else { "NONE" },
        ))?;
        db.execute_batch(include_str!("sql/tables.sql"))?;
        db.execute_batch(match self.layout {
            Layout::Inline => include_str!("sql/schema22.sql"),
            Layout::External => include_str!("sql/schema31.sql"),
        })?;
        let home = std::path::absolute(path)?.parent().map(Path::to_owned).unwrap_or_default();
        identity::write_sessions(&db, self, &home)?;
        self.write_messages(&db)?;
        db.execute_batch(&search_sql(self.layout, is_indexed))?;
        // A used store has free pages.
        db.execute_batch(&format!(
            "CREATE TABLE scratch AS SELECT zeroblob({}); DROP TABLE scratch;
             COMMIT; PRAGMA journal_mode = WAL;",
            self.page_size * 3
        ))?;
        Ok(())
    }

    fn write_messages(&self, db: &Connection) -> Result<()> {
        let mut rng = Rng::with_seed(self.seed);
        let mut insert = db.prepare(
            "INSERT INTO messages(session_id, role, content, tool_calls, tool_name, timestamp, active)
             VALUES (?, ?, ?, ?, ?, ?, ?)",
        )?;
        for n in 0..self.messages {
            let role = ["user", "assistant", "tool", "assistant"][n % 4];
            let length = match (role, n % 80) {
                ("tool", 2) => 3 * self.page_size as usize + self.message_bytes * 10,
                ("tool", _) => self.message_bytes * rng.usize(1..12),
                _ => rng.usize(self.message_bytes / 2..=self.message_bytes * 3 / 2),
            };
            let mut content = text::words(&mut rng, length);
            if n % 10 == 0 {
                content.insert_str(0, "the zeppelin ");
            }
            if n % 100 == 12 {
                content =
                    format!("\0json:[{{\"type\": \"text\", \"text\": \"axolotl {content}\"}}]");
            }
            let calls =
                (n % 4 == 1).then(|| format!("[{{\"id\": \"call_{n}\", \"name\": \"quokka\"}}]"));
            let session = n * self.sessions / self.messages;
            insert.execute(params![
                self.session_id(session),
                role,
                content,
                calls,
                (role == "tool").then_some("terminal"),
                EPOCH + session as f64 * 3600.0 + n as f64 / 8.0,
                n % 50 != 49,
            ])?;
        }
        if self.layout == Layout::External {
            db.execute(
                "UPDATE messages SET message_uid = printf('%016x%016x', ?, id)",
                [self.seed as i64],
            )?;
        }
        db.execute_batch(
            "UPDATE sessions SET message_count =
                 (SELECT count(*) FROM messages WHERE session_id = sessions.id)",
        )?;
        Ok(())
    }
}

fn search_sql(layout: Layout, is_indexed: bool) -> String {
    const TRIGRAM: &str = ", tokenize='trigram'";
    let fill = |template: &str, values: &[(&str, &str)]| {
        values.iter().fold(template.to_owned(), |sql, (name, value)| sql.replace(name, value))
    };
    if layout == Layout::Inline {
        let text = "ifnull(new.content, '') || ' ' || ifnull(new.tool_name, '') || ' ' \
                    || ifnull(new.tool_calls, '')";
        let table = |name: &str, options: &str| {
            let into = if is_indexed { "$table(rowid, content)" } else { "$table_content(id, c0)" };
            let values =
                [("$into", into), ("$table", name), ("$options", options), ("$text", text)];
            fill(include_str!("sql/search_inline.sql"), &values)
        };
        return table("messages_fts", "") + &table("messages_fts_trigram", TRIGRAM);
    }
    // `values` and `filter` speak of a message as `@`.
    let table = |name: &str, options: &str, columns: &str, values: &str, filter: &str| {
        let source = format!("SELECT m.id, {values} FROM messages m {filter}").replace('@', "m");
        let of = |row| format!("{values} {filter}").replace('@', row);
        let (new, old) = (of("new"), of("old"));
        let rebuild =
            if is_indexed { "INSERT INTO $table($table) VALUES ('rebuild');" } else { "" };
        let values = [
            ("$rebuild", rebuild),
            ("$table", name),
            ("$options", options),
            ("$columns", columns),
            ("$source", &source),
            ("$new", &new),
            ("$old", &old),
        ];
        fill(include_str!("sql/search_external.sql"), &values)
    };
    let words = "iif(@.role = 'tool', substr(ifnull(@.content, ''), 1, 8192), @.content) AS content, \
                 @.tool_name, @.tool_calls";
    let spoken = "WHERE @.role <> 'tool' AND EXISTS (SELECT 1 FROM sessions s \
                  WHERE s.id = @.session_id AND s.source NOT IN ('cron', 'subagent'))";
    table("messages_fts", "", "content, tool_name, tool_calls", words, "")
        + &table(
            "messages_fts_trigram",
            TRIGRAM,
            "content, tool_name",
            "@.content, @.tool_name",
            spoken,
        )
}
