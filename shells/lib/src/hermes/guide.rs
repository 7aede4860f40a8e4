//! What a salvage can go by in a Hermes store, and how it marks what is not as it was.

use rusqlite::{Connection, params};
use statekeep_format::schema::{SchemaObject, quote};
use statekeep_hermes::message::{self, PLACEHOLDER_SOURCE};
use statekeep_hermes::{layouts, schema, search};
use statekeep_sqlite::dialect::{Extent, Guide, Layout, MainTable, Outline};
use statekeep_sqlite::{Result, db};

use super::Hermes;

impl Guide for Hermes {
    fn outline(&self) -> Outline {
        Outline {
            required_tables: &layouts::REQUIRED,
            times: &["timestamp", "created_at"],
            fixed: &["session_id", "role"],
            keys: &["id", "session_id", "timestamp"],
            main: Some(MainTable {
                name: "messages",
                text: "content",
                group: "session_id",
                groups: "sessions",
                group_title: "title",
                lengths: "messages_fts_docsize",
                lengths_depend_on: &[
                    "messages_fts",
                    "messages_fts_docsize",
                    "messages_fts_src",
                    "messages_fts_insert",
                ],
            }),
        }
    }

    fn is_derived(&self, object: &SchemaObject) -> bool {
        search::is_part(object)
    }

    fn is_search_text(&self, db: &Connection, rowid: i64, start: &[u8]) -> Result<bool> {
        if schema::has_hermes_messages(&db::schema(db)?) != Some(true) {
            return Ok(false);
        }
        let text = search::INLINE_TEXT.replace('@', "messages");
        let sql =
            format!("SELECT 1 FROM messages WHERE id = ? AND instr(CAST({text} AS BLOB), ?) = 1");
        Ok(db.prepare_cached(&sql)?.exists((rowid, start))?)
    }

    fn remakes(&self, object: &SchemaObject) -> bool {
        schema::is_remade(object)
    }

    /// Hermes makes `schema_version` first.
    fn layouts(&self, version: i64) -> Vec<Layout> {
        let judge = |layouts::Layout { name, sql, versions }| Layout {
            name,
            sql,
            expected: versions.contains(&version),
        };
        layouts::all().into_iter().map(judge).collect()
    }

    fn may_begin_with(&self, table: &str, text: &[u8]) -> Option<bool> {
        layouts::may_begin_with(table, text)
    }

    fn mark_as_partial(&self, start: &[u8]) -> Vec<u8> {
        message::mark_as_partial(start)
    }

    /// Gives a message that lost its time that of the message before it, so that it sorts in place.
    fn mend_partial_rows(&self, db: &Connection, ids: &[i64]) -> Result<()> {
        if !db::columns(db, "messages")?.iter().any(|column| column == "timestamp") {
            return Ok(());
        }
        let mut update = db.prepare(
            "UPDATE messages SET timestamp = coalesce(
                 (SELECT timestamp FROM messages WHERE id < ?1 ORDER BY id DESC LIMIT 1), 0)
             WHERE id = ?1 AND timestamp = 0",
        )?;
        ids.iter().try_for_each(|id| Ok(update.execute([id]).map(drop)?))
    }

    /// Makes a session for each id that rows refer to and `sessions` lacks. Hermes would otherwise
    /// never show those messages, and would in time delete them as orphans.
    fn add_placeholders(&self, db: &Connection) -> Result<Vec<String>> {
        let has = |table, wanted: &[&str]| -> Result<bool> {
            let columns = db::columns(db, table)?;
            Ok(wanted.iter().all(|name| columns.iter().any(|column| column == name)))
        };
        if !has("sessions", &["id", "source", "started_at", "message_count", "title"])?
            || !has("messages", &["session_id", "timestamp"])?
        {
            return Ok(Vec::new());
        }
        let mut wanted =
            String::from("SELECT session_id AS id, timestamp AS at, 1 AS n FROM messages");
        let mut references = db.prepare(
            "SELECT \"from\" FROM pragma_foreign_key_list(?) WHERE \"table\" = 'sessions'",
        )?;
        for table in
            db::schema(db)?.iter().filter(|it| it.is_stored_table() && it.name != "messages")
        {
            for column in references.query_map([&table.name], |row| row.get::<_, String>(0))? {
                let (column, table) = (quote(&column?), quote(&table.name));
                wanted += &format!(" UNION ALL SELECT {column}, NULL, 0 FROM {table}");
            }
        }
        let mut insert = db.prepare(&format!(
            "INSERT OR IGNORE INTO sessions(id, source, started_at, message_count, title)
             SELECT id, ?, coalesce(min(at), 0), sum(n), 'Recovered: ' || id FROM ({wanted}) AS wanted
             WHERE id IS NOT NULL AND NOT EXISTS (SELECT 1 FROM sessions WHERE id = wanted.id)
             GROUP BY id RETURNING id"
        ))?;
        let ids = insert.query_map(params![PLACEHOLDER_SOURCE], |row| db::lossy_text(row, 0))?;
        Ok(ids.filter_map(Result::transpose).collect::<rusqlite::Result<_>>()?)
    }

    fn declare_derived(
        &self,
        db: &Connection,
        surviving: &[&SchemaObject],
        extent: Extent,
        make: &dyn Fn(&SchemaObject) -> Result<()>,
    ) -> Result<()> {
        for object in surviving {
            // Only Hermes has this one's tokenizer. Told that the index is stale, it makes it anew.
            if !object.name.starts_with("messages_fts_cjk") {
                make(object)?;
            } else if db::has_table(db, "state_meta")? {
                db.execute(
                    "INSERT OR REPLACE INTO state_meta(key, value) VALUES ('fts_cjk_stale', '1')",
                    [],
                )?;
            }
        }
        match extent {
            Extent::Whole => Ok(()),
            Extent::Remains => super::search::declare_missing(db),
        }
    }

    /// The `application_id` that Hermes derives from the store's generation; 0 if it has none.
    fn application_id(&self, db: &Connection) -> i32 {
        let query = "SELECT substr(value, 1, 8) FROM state_meta WHERE key = 'db_file_generation'";
        let digits = db.query_row(query, [], |row| row.get::<_, String>(0)).unwrap_or_default();
        u32::from_str_radix(&digits, 16).map_or(0, |id| (id & 0x7fff_ffff) as i32)
    }
}
