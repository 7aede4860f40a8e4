//! Giving the rows that were found their new values.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use rusqlite::Connection;
use rusqlite::types::ValueRef;
use statekeep_format::schema::quote;

use super::{FUNCTION_FLAGS, Found};
use crate::error::Result;

const ROWS_IN_A_BATCH: usize = 256;
const ROWS_WORTH_A_SORT: i64 = 10_000;

impl Found {
    /// Updates only the columns and rows that change, and counts the values that do.
    pub fn rewrite(&mut self, db: &Connection) -> Result<()> {
        self.columns.retain(|column| column.count > 0);
        let counts: Arc<[AtomicU64]> = self.columns.iter().map(|_| AtomicU64::new(0)).collect();
        let mut assignments = Vec::new();
        for (index, column) in self.columns.iter().cloned().enumerate() {
            let (function, name) = (format!("statekeep_follow_{index}"), quote(&column.name));
            let counts = Arc::clone(&counts);
            db.create_scalar_function(function.as_str(), 1, FUNCTION_FLAGS, move |call| {
                let ValueRef::Text(bytes) = call.get_raw(0) else { return Ok(None) };
                Ok(column
                    .rewrite(bytes)
                    .inspect(|_| _ = counts[index].fetch_add(1, Ordering::Relaxed)))
            })?;
            assignments.push(format!("{name} = coalesce({function}({name}), {name})"));
        }
        let indexes = self.indexes_to_remake(db)?;
        for (name, _) in &indexes {
            db.execute(&format!("DROP INDEX {}", quote(name)), [])?;
        }
        let (verb, table, assignments) =
            (self.verb(db)?, quote(&self.table), assignments.join(", "));
        // SQLite copies every page that a statement changes. In batches, those copies fit in memory.
        db.pragma_update(None, "temp_store", "MEMORY")?;
        let mut update =
            db.prepare(&format!("{verb} {table} SET {assignments} WHERE {}", self.among()))?;
        for rows in self.ids.chunks(ROWS_IN_A_BATCH) {
            update.execute([format!("{rows:?}")])?;
        }
        if !self.keys.is_empty() {
            update.execute([self.row_list()])?;
        }
        db.pragma_update(None, "temp_store", "DEFAULT")?;
        for (_, sql) in &indexes {
            db.execute(sql, [])?;
        }
        for (column, count) in self.columns.iter_mut().zip(&*counts) {
            column.count = count.load(Ordering::Relaxed);
        }
        Ok(())
    }

    /// A table's own way with a conflict could drop a row. Ours would bind its triggers too, so it
    /// is named only then.
    fn verb(&self, db: &Connection) -> Result<&'static str> {
        let sql =
            "SELECT 1 FROM sqlite_master WHERE name = ? COLLATE NOCASE AND sql LIKE '%CONFLICT%'";
        Ok(if db.prepare(sql)?.exists([&self.table])? { "UPDATE OR ABORT" } else { "UPDATE" })
    }

    /// When most of a large table changes, sorting an index anew beats moving each of its entries.
    fn indexes_to_remake(&self, db: &Connection) -> Result<Vec<(String, String)>> {
        let changing = self.ids.len() as i64;
        if changing < ROWS_WORTH_A_SORT || changing < self.table_size() / 2 {
            return Ok(Vec::new());
        }
        let mut query = db.prepare(
            "SELECT DISTINCT m.name, m.sql FROM sqlite_master m, pragma_index_info(m.name) i
             WHERE m.type = 'index' AND m.tbl_name = ? AND m.sql NOT NULL
               AND i.name IN (SELECT value FROM json_each(?))",
        )?;
        let columns = serde_json::Value::from_iter(self.columns.iter().map(|it| it.name.as_str()));
        let indexes = query.query_map((&self.table, columns.to_string()), |row| row.try_into())?;
        Ok(indexes.collect::<Result<_, _>>()?)
    }
}
