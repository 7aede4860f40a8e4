//! Asking SQLite how it tokenizes.

use rusqlite::Connection;
use statekeep_format::fts::{Oracle, Scheme, Tokenizer};

use crate::error::{Error, Result};

pub(super) struct SqliteOracle {
    scheme: Scheme,
    /// Opened at the first character outside ASCII.
    db: Option<Connection>,
}

pub(super) fn tokenizer(scheme: Scheme) -> Tokenizer<SqliteOracle> {
    Tokenizer::new(scheme, SqliteOracle { scheme, db: None })
}

/// The value of the `tokenize` option.
pub(super) fn option(scheme: Scheme) -> &'static str {
    match scheme {
        Scheme::Words => "unicode61",
        Scheme::Trigrams => "trigram",
    }
}

impl Oracle for SqliteOracle {
    type Error = Error;

    fn tokens(&mut self, text: &str) -> Result<Vec<Vec<u8>>> {
        let db = match self.db.take() {
            Some(db) => db,
            None => {
                let db = Connection::open_in_memory()?;
                db.execute_batch(&format!(
                    "CREATE VIRTUAL TABLE probe USING fts5(text, content='', tokenize='{}');
                     CREATE VIRTUAL TABLE tokens USING fts5vocab(probe, instance);",
                    option(self.scheme)
                ))?;
                db
            }
        };
        let db = self.db.insert(db);
        db.execute("INSERT INTO probe(probe) VALUES ('delete-all')", [])?;
        db.execute("INSERT INTO probe(rowid, text) VALUES (1, ?)", [text])?;
        let mut query =
            db.prepare_cached("SELECT CAST(term AS BLOB) FROM tokens ORDER BY offset")?;
        Ok(query.query_map([], |row| row.get(0))?.collect::<rusqlite::Result<_>>()?)
    }
}
