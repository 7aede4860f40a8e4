//! Finding text that is not UTF-8. SQLite accepts it; many programs fail on reading it.

use rusqlite::Connection;
use rusqlite::types::ValueRef;
use statekeep_core::health::Damage;
use statekeep_format::schema::{SchemaObject, quote};

use super::findings::Findings;
use crate::db;
use crate::error::Result;
use crate::progress::Progress;
use crate::search::{self, SearchIndex};

pub(super) fn check(
    db: &Connection,
    schema: &[SchemaObject],
    indexes: &[SearchIndex],
    progress: &Progress,
    findings: &mut Findings,
) -> Result<()> {
    for table in search::real_tables(schema, indexes) {
        progress.report("Checking text", 0, 0)?;
        let columns = db::columns(db, &table.name)?;
        let mut statement =
            db.prepare(&format!("SELECT * FROM {} NOT INDEXED", quote(&table.name)))?;
        let mut rows = statement.query([])?;
        while let Some(row) = rows.next()? {
            for (at, column) in columns.iter().enumerate() {
                if matches!(row.get_ref(at)?, ValueRef::Text(bytes) if str::from_utf8(bytes).is_err())
                {
                    let key = db::lossy_text(row, 0)?.unwrap_or_default();
                    let key: String = key.chars().take(60).collect();
                    findings.damaged(
                        Damage::Text,
                        &table.name,
                        format!("{column} of row {key} is not UTF-8"),
                    );
                    // If the bytes changed on disk, the indexes still have the words as they were.
                    indexes
                        .iter()
                        .filter(|index| !index.declaration.needs_extension())
                        .for_each(|index| findings.search_stale(&index.name));
                }
            }
        }
    }
    Ok(())
}
