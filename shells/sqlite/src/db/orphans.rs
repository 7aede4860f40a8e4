//! Counting the rows that refer to a row which is not there.

use std::collections::BTreeMap;

use rusqlite::Connection;

use crate::error::Result;

/// For each table and each parent that it has.
#[derive(Default)]
pub(crate) struct Orphans(BTreeMap<(String, String), Rows>);

#[derive(Clone, Copy, PartialEq)]
struct Rows {
    count: u64,
    /// By which the same rows are known under another table's name.
    sum_of_ids: f64,
}

impl Orphans {
    pub(crate) fn count(db: &Connection) -> Result<Self> {
        let mut query = db.prepare(
            r#"SELECT lower(child), lower(parent), sum(orphan), total(id) FROM (
                   SELECT m.name AS child, k."table" AS parent, 0 AS orphan, 0 AS id
                   FROM sqlite_master m, pragma_foreign_key_list(m.name) k WHERE m.type = 'table'
                   UNION ALL SELECT "table", parent, 1, "rowid" FROM pragma_foreign_key_check
               ) GROUP BY 1, 2"#,
        )?;
        let counts = query.query_map([], |row| {
            let count = row.get::<_, i64>(2)?.unsigned_abs();
            Ok(((row.get(0)?, row.get(1)?), Rows { count, sum_of_ids: row.get(3)? }))
        })?;
        Ok(Self(counts.collect::<Result<_, _>>()?))
    }

    fn has(&self, child: &str) -> bool {
        self.0.keys().any(|key| key.0 == child)
    }

    pub(crate) fn total(&self) -> u64 {
        self.0.values().map(|rows| rows.count).sum()
    }

    /// Old orphans count under a new name, of their table or its parent, only if all are there.
    pub(crate) fn added_since(&self, before: &Self) -> u64 {
        let mut gone = Vec::from_iter(before.0.iter().filter(|it| !self.0.contains_key(it.0)));
        let added = self.0.iter().map(|(key, now)| {
            let old = before.0.get(key).or_else(|| {
                let may_be_it =
                    |child: &String| *child == key.0 || !(self.has(child) || before.has(&key.0));
                let at = gone.iter().position(|(old, rows)| may_be_it(&old.0) && *rows == now)?;
                Some(gone.remove(at).1)
            });
            now.count.saturating_sub(old.map_or(0, |rows| rows.count))
        });
        added.sum()
    }
}
