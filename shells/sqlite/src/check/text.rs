//! Finding text that SQLite accepts and that is likely not as it was written.

use rusqlite::Connection;
use rusqlite::types::ValueRef;
use statekeep_core::health::Damage;
use statekeep_format::schema::quote;

use super::Topic;
use super::findings::{Findings, MOST_DETAILS};
use super::subject::Subject;
use crate::db;
use crate::error::Result;
use crate::progress::Progress;

/// A text that ends in so many zeros has most likely had them written over its last page.
const ZEROS: [u8; 256] = [0; _];

pub(super) struct OddText<'a> {
    table: &'a str,
    /// Which value it is.
    place: String,
    /// If so, it ends in zeros.
    is_utf8: bool,
}

/// The first few of each table.
pub(super) fn find<'a>(
    db: &Connection,
    subject: &'a Subject,
    progress: &Progress,
) -> Result<Vec<OddText<'a>>> {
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
                let ValueRef::Text(bytes) = row.get_ref(at)? else { continue };
                let is_utf8 = str::from_utf8(bytes).is_ok();
                let is_first = || found.iter().all(|it: &OddText<'_>| it.table != table.name);
                if !is_utf8 || (bytes.ends_with(&ZEROS) && is_first()) {
                    let key = db::lossy_text(row, 0)?.unwrap_or_default();
                    found.push(OddText {
                        table: &table.name,
                        place: format!("{column} of row {key:.60}"),
                        is_utf8,
                    });
                }
            }
        }
    }
    Ok(found)
}

pub(super) fn note(
    found: Vec<OddText<'_>>,
    needs_utf8: bool,
    subject: &Subject,
    findings: &mut Findings,
) {
    for OddText { table, place, is_utf8 } in found {
        if is_utf8 {
            findings.warn(
                Topic::Text,
                format!("{table}: {place} ends in zeros, which may have replaced its end"),
            );
        } else if !needs_utf8 {
            findings.warn(Topic::Text, format!("{table}: {place} is not UTF-8"));
        } else {
            findings.damaged(Damage::Text, table, format!("{place} is not UTF-8"));
            // If the bytes changed on disk, the indexes still have the words as they were.
            let known = subject.indexes.iter().filter(|index| index.known.is_some());
            known.for_each(|index| findings.search_stale(&index.name));
        }
    }
}
