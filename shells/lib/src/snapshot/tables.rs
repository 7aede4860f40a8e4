//! Counting the rows of a copy of a database, so that a large loss shows.

use std::collections::BTreeMap;
use std::path::Path;

use statekeep_core::restore::loss::Entries;
use statekeep_format::schema::quote;
use statekeep_hermes::entries::{digest, is_passing};
use statekeep_sqlite::error::failed_reads::checked_reads;
use statekeep_sqlite::{Result, db, search};

use crate::hermes::Hermes;

/// Of so many rows of a table, enough show whether others have taken their place.
const MOST_DIGESTS: usize = 1000;

#[derive(Default)]
pub(crate) struct Tables {
    pub(crate) rows: BTreeMap<String, u64>,
    digests: Vec<u64>,
}

impl Tables {
    pub(crate) fn of(path: &Path) -> Result<Self> {
        checked_reads(|| Self::read(path))
    }

    pub(crate) fn entries(self) -> Entries {
        Entries::from_iter(self.rows).with_digests(self.digests)
    }

    fn read(path: &Path) -> Result<Self> {
        let db = db::open_source(path)?;
        let schema = db::schema(&db)?;
        let (indexes, mut tables) = (search::indexes(&schema, &Hermes), Self::default());
        for table in search::real_tables(&schema, &indexes).filter(|it| !is_passing(&it.name)) {
            let name = quote(&table.name);
            let count: i64 =
                db.query_row(&format!("SELECT count(*) FROM {name}"), [], |row| row.get(0))?;
            tables.rows.insert(table.name.clone(), count.unsigned_abs());
            // The first column is nearly always the key.
            let mut first = db.prepare(&format!("SELECT * FROM {name} LIMIT {MOST_DIGESTS}"))?;
            for key in first.query_map([], |row| db::lossy_text(row, 0))? {
                tables.digests.push(digest((&table.name, key?)));
            }
        }
        Ok(tables)
    }
}
