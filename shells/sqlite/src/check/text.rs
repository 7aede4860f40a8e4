//! Finding text that is not UTF-8. SQLite accepts it; many programs fail on reading it.

use rusqlite::Connection;
use rusqlite::types::ValueRef;
use statekeep_core::health::Damage;
use statekeep_format::schema::quote;

use super::findings::{Findings, MOST_DETAILS};
use super::subject::Subject;
use crate::db;
use crate::error::Result;
use crate::progress::Progress;

/// The first few such values of each table: the table, and which value it is.
pub(super) fn find<'a>(
    db: &Connection,
    subject: &'a Subject,
    progress: &Progress,
) -> Result<Vec<(&'a str, String)>> {
    let mut found = Vec::new();
    for table in subject.real_tables() {
        progress.report("Checking text", 0, 0)?;
        let (columns, enough) = (db::columns(db, &table.name)?, found.len() + MOST_DETAILS);
        let list = Vec::from_iter(columns.iter().map(|column| quote(column))).join(", ");
        let mut statement =
            db.prepare(&format!("SELECT {list} FROM {} NOT INDEXED", quote(&table.name)))?;
        let mut rows = statement.query([])?;
        while let Some(row) = rows.next()?.filter(|_| found.len() < enough) {
            for (at, column) in columns.iter().enumerate() {
                if matches!(row.get_ref(at)?, ValueRef::Text(bytes) if str::from_utf8(bytes).is_err())
                {
                    let key = db::lossy_text(row, 0)?.unwrap_or_default();
                    found.push((
                        table.name.as_str(),
                        format!("{column} of row {key:.60} is not UTF-8"),
                    ));
                }
            }
        }
    }
    Ok(found)
}

pub(super) fn blame(found: Vec<(&str, String)>, subject: &Subject, findings: &mut Findings) {
    for (table, what) in found {
        findings.damaged(Damage::Text, table, what);
        // If the bytes changed on disk, the indexes still have the words as they were.
        let known = subject.indexes.iter().filter(|index| index.known.is_some());
        known.for_each(|index| findings.search_stale(&index.name));
    }
}
