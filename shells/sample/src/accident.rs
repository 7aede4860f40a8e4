//! Things that happen to stores.

use std::fs;
use std::path::Path;

use rusqlite::config::DbConfig;

use crate::error::{Error, Result};
use crate::pages::Target;

const LEAF: &str = "pagetype = 'leaf'";
/// The newest few messages, as a condition on `rowid`.
const NEWEST: &str = "rowid > (SELECT max(id) * 19 / 20 FROM messages)";

macro_rules! accidents {
    ($($variant:ident $name:literal $summary:literal,)*) => {
        /// One way in which a store is damaged, or only seems to be.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Accident {
            $(#[doc = $summary] $variant,)*
        }

        impl Accident {
            /// Every accident.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// A short name, such as `messages-leaf`.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// What happens, in a few words.
            pub fn summary(self) -> &'static str {
                match self { $(Self::$variant => $summary,)* }
            }
        }
    };
}

accidents! {
    ZeroByte "zero-byte" "The file is emptied.",
    AllNul "all-nul" "The whole file reads as zeros.",
    Header "header" "Noise replaces the 100-byte header.",
    Page1 "page1" "The first page reads as zeros.",
    SchemaLeaf "schema-leaf" "A later page of the schema reads as zeros.",
    Truncate "truncate" "The file loses about a tenth of its length.",
    TruncateHalf "truncate-half" "The file loses about half of its length.",
    MessagesLeaf "messages-leaf" "A page of messages reads as zeros.",
    MessagesRoot "messages-root" "The top page of the messages tree reads as zeros.",
    SessionsLeaf "sessions-leaf" "A page of sessions reads as zeros.",
    Overflow "overflow" "A long message's chain of pages ends early.",
    IndexPage "index-page" "A page of an ordinary index reads as zeros.",
    IndexStale "index-stale" "An ordinary index misses recent rows.",
    Freelist "freelist" "Noise replaces the list of free pages.",
    FtsData "fts-data" "Noise replaces every fourth block of the word index.",
    FtsStructure "fts-structure" "Noise replaces the word index's list of segments.",
    FtsShadow "fts-shadow" "The table behind the word index is gone.",
    FtsConfig "fts-config" "The word index's declaration is not UTF-8.",
    SchemaDuplicate "schema-duplicate" "The word index is declared twice.",
    FtsStale "fts-stale" "The word index misses recent messages.",
    Extent "extent" "Noise replaces 64 KiB somewhere past the start.",
    TextBit "text-bit" "A flipped bit makes one message invalid UTF-8.",
    WalHot "wal-hot" "A crash leaves commits in the WAL, which is no damage.",
    WalTorn "wal-torn" "A crash leaves half a commit after those, which is no damage either.",
}

impl Accident {
    /// Damages a sound store in place. Nothing may have it open.
    pub fn apply(self, store: &Path, seed: u64) -> Result<()> {
        let target = &mut Target::new(store, seed)?;
        let size = target.size;
        match self {
            Self::ZeroByte => target.resize(0),
            Self::AllNul => target.resize(0).and_then(|()| target.resize(size)),
            Self::Header => target.scramble(0, 100),
            Self::Page1 => target.zero_page("sqlite_schema", "pageno = 1"),
            Self::SchemaLeaf => {
                target.zero_page("sqlite_schema", "pagetype = 'leaf' AND pageno > 1")
            }
            Self::Truncate => keep_percent(target, 85, 95),
            Self::TruncateHalf => keep_percent(target, 40, 60),
            Self::MessagesLeaf => target.zero_page("messages", LEAF),
            Self::MessagesRoot => target.zero_page("messages", "path = '/'"),
            Self::SessionsLeaf => target.zero_page("sessions", LEAF),
            Self::Overflow => cut_overflow_chain(target),
            Self::IndexPage => target.zero_page("idx_messages_session", LEAF),
            Self::IndexStale => leave_index_behind(target),
            Self::Freelist => scramble_freelist(target),
            Self::FtsData => scramble_blocks(target, "id > 10 AND id % 4 = 1"),
            Self::FtsStructure => scramble_blocks(target, "id = 10"),
            Self::FtsShadow => target.execute("DROP TABLE messages_fts_data"),
            Self::FtsConfig => target.edit_schema(
                "UPDATE sqlite_master SET sql = rtrim(sql, ')') || ', ' || x'c0ff' || '=1)'
                 WHERE name = 'messages_fts'",
            ),
            Self::SchemaDuplicate => target.edit_schema(
                "INSERT INTO sqlite_master SELECT * FROM sqlite_master WHERE name = 'messages_fts'",
            ),
            Self::FtsStale => target.execute(&format!("DELETE FROM messages_fts WHERE {NEWEST}")),
            Self::Extent => scramble_extent(target),
            Self::TextBit => flip_bit(target),
            Self::WalHot => crash(target, false),
            Self::WalTorn => crash(target, true),
        }
    }
}

fn keep_percent(target: &mut Target<'_>, least: u64, most: u64) -> Result<()> {
    let size = target.rng.u64(target.size * least / 100..=target.size * most / 100);
    target.resize(size)
}

fn cut_overflow_chain(target: &mut Target<'_>) -> Result<()> {
    let second = target.page_of("messages", "path LIKE '%+000001'")?;
    let first = format!(
        "path = (SELECT replace(path, '+000001', '+000000') FROM dbstat
                 WHERE name = 'messages' AND pageno = {second})"
    );
    let first = target.page_of("messages", &first)?;
    target.overwrite(target.offset(first), &[0; 4])
}

/// Builds the index over the older rows only, then hides that from the schema.
fn leave_index_behind(target: &mut Target<'_>) -> Result<()> {
    const INDEX: &str = "CREATE INDEX idx_messages_session ON messages(session_id, timestamp)";
    let newest: i64 = target.pick("SELECT max(id) * 19 / 20 FROM messages", "messages")?;
    target.edit_schema(&format!(
        "DROP INDEX idx_messages_session; {INDEX} WHERE id <= {newest};
         UPDATE sqlite_master SET sql = '{INDEX}' WHERE name = 'idx_messages_session'"
    ))
}

fn scramble_freelist(target: &mut Target<'_>) -> Result<()> {
    let image = fs::read(target.path)?;
    let trunk =
        image.get(32..).and_then(|rest| rest.first_chunk()).map(|bytes| u32::from_be_bytes(*bytes));
    let trunk = trunk.filter(|page| *page != 0).ok_or(Error::Unsuitable("free pages"))?;
    target.scramble(target.offset(trunk), target.page_size)
}

fn scramble_blocks(target: &mut Target<'_>, condition: &str) -> Result<()> {
    let db = target.connect()?;
    let sql = format!("SELECT id, length(block) FROM messages_fts_data WHERE {condition}");
    let blocks: rusqlite::Result<Vec<(i64, u32)>> =
        db.prepare(&sql)?.query_map([], |row| row.try_into())?.collect();
    db.execute_batch("BEGIN")?;
    for (id, length) in blocks? {
        let mut noise = vec![0; length as usize];
        target.rng.fill(&mut noise);
        db.execute("UPDATE messages_fts_data SET block = ? WHERE id = ?", (noise, id))?;
    }
    Ok(db.execute_batch("COMMIT")?)
}

fn scramble_extent(target: &mut Target<'_>) -> Result<()> {
    const EXTENT: u64 = 64 << 10;
    let later = 1..(target.size / EXTENT) as usize;
    let extent = target.rng.choice(later).ok_or(Error::Unsuitable("second extent"))?;
    target.scramble(extent as u64 * EXTENT, EXTENT)
}

/// Hits the message's own bytes, and not a search index's copy of them.
fn flip_bit(target: &mut Target<'_>) -> Result<()> {
    const WORD: &[u8] = b"zeppelin";
    let image = fs::read(target.path)?;
    for _ in 0..1000 {
        let page = target.page_of("messages", LEAF)?;
        let start = target.offset(page);
        let bytes =
            image.get(start as usize..(start + target.page_size) as usize).unwrap_or_default();
        if let Some(at) = bytes.windows(WORD.len()).rposition(|window| window == WORD) {
            return target.overwrite(start + at as u64, &[WORD[0] | 0x80]);
        }
    }
    Err(Error::Unsuitable("message that says zeppelin"))
}

/// Leaves the newest messages in the WAL alone, as a killed writer does.
fn crash(target: &mut Target<'_>, torn: bool) -> Result<()> {
    let db = target.connect()?;
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    db.execute_batch(&format!(
        "CREATE TEMP TABLE moved AS SELECT * FROM messages WHERE {NEWEST};
         DELETE FROM messages WHERE id IN (SELECT id FROM moved);
         PRAGMA wal_checkpoint(TRUNCATE); PRAGMA wal_autocheckpoint = 0;
         INSERT INTO messages SELECT * FROM moved;"
    ))?;
    if torn {
        db.execute_batch("UPDATE sessions SET model = 'torn'")?;
        drop(db);
        let mut wal = target.path.as_os_str().to_owned();
        wal.push("-wal");
        let wal = fs::OpenOptions::new().write(true).open(wal)?;
        wal.set_len(wal.metadata()?.len() - target.page_size / 2)?;
    }
    Ok(())
}
