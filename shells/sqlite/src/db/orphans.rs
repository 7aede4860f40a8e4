//! Counting the rows that refer to a row which is not there.

use std::collections::BTreeMap;

use rusqlite::Connection;

use crate::error::Result;

/// How many there are, for each table and each parent that it has.
#[derive(Default)]
pub(crate) struct Orphans(BTreeMap<(String, String), u64>);

impl Orphans {
    pub(crate) fn count(db: &Connection) -> Result<Self> {
        let mut query = db.prepare(
            r#"SELECT lower(child), lower(parent), sum(orphan) FROM (
                   SELECT m.name AS child, k."table" AS parent, 0 AS orphan
                   FROM sqlite_master m, pragma_foreign_key_list(m.name) k WHERE m.type = 'table'
                   UNION ALL SELECT "table", parent, 1 FROM pragma_foreign_key_check
               ) GROUP BY 1, 2"#,
        )?;
        let counts = query.query_map([], |row| {
            Ok(((row.get(0)?, row.get(1)?), row.get::<_, i64>(2)?.unsigned_abs()))
        })?;
        Ok(Self(counts.collect::<Result<_, _>>()?))
    }

    pub(crate) fn total(&self) -> u64 {
        self.0.values().sum()
    }

    /// A table that is new may be one that is gone, under another name and with its old orphans.
    pub(crate) fn added_since(&self, before: &Self) -> u64 {
        let only_in = |one: &Self, other: &Self| -> u64 {
            one.0.iter().filter(|(key, _)| !other.0.contains_key(key)).map(|(_, count)| count).sum()
        };
        let in_both =
            self.0.iter().filter_map(|(key, now)| Some(now.saturating_sub(*before.0.get(key)?)));
        in_both.sum::<u64>() + only_in(self, before).saturating_sub(only_in(before, self))
    }
}
