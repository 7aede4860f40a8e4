//! FTS5's settings, such as `secure-delete` and how it ranks. They are no derived data.

use rusqlite::Connection;
use rusqlite::types::Value;
use statekeep_format::schema::quote;

use crate::error::{Error, Result};

pub(super) struct Settings(Vec<(Value, Value)>);

impl Settings {
    /// Those of `index`. A damaged one may have lost them.
    pub(super) fn of(db: &Connection, index: &str) -> Result<Self> {
        let read = || {
            let mut query =
                db.prepare(&format!("SELECT k, v FROM {} WHERE k <> 'version'", table(index)))?;
            query.query_map([], |row| row.try_into())?.collect::<rusqlite::Result<_>>()
        };
        match read().map_err(Error::from) {
            Err(error) if error.is_obstacle() => Err(error),
            read => Ok(Self(read.unwrap_or_default())),
        }
    }

    /// Gives them to `index`, which has been made anew.
    pub(super) fn give(&self, db: &Connection, index: &str) -> Result<()> {
        let mut insert =
            db.prepare(&format!("INSERT OR IGNORE INTO {} VALUES (?, ?)", table(index)))?;
        self.0.iter().try_for_each(|(key, value)| Ok(insert.execute((key, value)).map(drop)?))
    }
}

fn table(index: &str) -> String {
    quote(&format!("{index}_config"))
}
