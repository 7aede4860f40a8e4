//! SQLite's own check of every page, with each complaint traced to the object that it is about.

use rusqlite::{Connection, ffi};
use statekeep_core::health::Damage;
use statekeep_format::schema::{SchemaObject, quote};

use super::Depth;
use super::findings::Findings;
use super::subject::Subject;
use super::walk::Walked;
use crate::db;
use crate::error::{ErrorKind, Result};
use crate::progress::Progress;

/// How SQLite words it when a page has two owners.
const SHARED: &str = "2nd reference to page";

/// `db` is in a transaction of its own, and has stand-ins.
pub(super) fn check(
    db: &Connection,
    subject: &Subject,
    depth: Depth,
    walked: Walked,
    progress: &Progress,
    findings: &mut Findings,
) -> Result<()> {
    let Subject { schema, indexes, opaque } = subject;
    db.execute_batch("PRAGMA writable_schema = ON")?;
    // Without FTS5 the pragmas skip search indexes, which are judged one by one elsewhere.
    // SAFETY: the connection is open, and a null list means that no module is kept.
    unsafe { ffi::sqlite3_drop_modules(db.handle(), std::ptr::null_mut()) };
    let pragma = if depth == Depth::Deep { "integrity_check" } else { "quick_check" };

    progress.report("Checking pages", 0, 0)?;
    let trust = if opaque.is_empty() { Trust::All } else { Trust::Structure(schema) };
    let mut overall = complaints(db, &format!("PRAGMA {pragma}"), trust)?;
    // SQLite skips the freelist if the first table on its list is a view. This form never does.
    overall.lines.extend(complaints(db, "PRAGMA quick_check(sqlite_master)", trust)?.lines);
    let own = match walked {
        Walked::FreeAndInUse(page) => Some(format!("{SHARED} {page}, which is listed as free")),
        Walked::Unowned(page) => Some(format!("page {page} has rows, and belongs to nothing")),
        Walked::OddHeader => {
            findings.damaged(
                Damage::Header,
                "header",
                "it lets SQLite read the file, but not use it fully",
            );
            return Ok(());
        }
        Walked::Sound | Walked::Doubtful => None,
    };
    if overall.lines.is_empty() && own.is_none() && opaque.is_empty() {
        return Ok(());
    }

    // The whole-file run stops at the first table that it cannot read, so go table by table.
    let known = findings.objects.len();
    let tables =
        schema.iter().filter(|object| object.is_stored_table()).map(|table| table.name.as_str());
    for table in ["sqlite_master"].into_iter().chain(tables) {
        progress.check()?;
        let found = of_table(db, pragma, table, subject)?;
        for line in &found.lines {
            findings.bad_pages |= found.aborted || line.starts_with("Tree ");
            let blamed = named_in(line, schema).filter(|object| object.kind == "index");
            match (indexes.iter().find(|index| index.derives(table)), blamed) {
                (Some(search), _) => findings.search_damaged(&search.name, line),
                (None, Some(index)) if !has_lost_rows(db, table)? => {
                    findings.damaged(Damage::Index, &index.name, line)
                }
                (None, None) if line.starts_with("Freelist") => {
                    findings.damaged(Damage::Tables, "freelist", line)
                }
                (None, _) => findings.damaged(Damage::Tables, table, line),
            }
            if blamed.is_none() || findings.is_structural() {
                break;
            }
        }
    }
    // Where each tree is sound alone, pages may still be shared or belong to none. No milder finding
    // may hide a shared one, since its cure would write over the other owner.
    let shared = overall.lines.iter().find(|line| !findings.bad_pages && line.contains(SHARED));
    let unexplained = overall.lines.first().filter(|_| findings.objects.len() == known);
    if let Some(line) = own.as_ref().or(shared).or(unexplained) {
        findings.damaged(Damage::Tables, "file", line);
    }
    Ok(())
}

/// SQLite's own check of each real table, which is quick: its time goes on the search indexes.
pub(super) fn tables_are_sound(db: &Connection, subject: &Subject) -> Result<bool> {
    for table in subject.real_tables() {
        if !of_table(db, "integrity_check", &table.name, subject)?.lines.is_empty() {
            return Ok(false);
        }
    }
    Ok(true)
}

fn of_table(db: &Connection, pragma: &str, table: &str, subject: &Subject) -> Result<Complaints> {
    let trust =
        if subject.is_opaque(table) { Trust::Structure(&subject.schema) } else { Trust::All };
    complaints(db, &format!("PRAGMA {pragma}({})", quote(table)), trust)
}

/// Which of SQLite's complaints count.
#[derive(Clone, Copy)]
enum Trust<'a> {
    All,
    /// Those that no stand-in can cause: about pages, and the size of a full index of this schema.
    Structure(&'a [SchemaObject]),
}

impl Trust<'_> {
    /// SQLite gives its findings no codes.
    fn covers(self, finding: &str) -> bool {
        let Self::Structure(schema) = self else { return true };
        finding.starts_with("***")
            || (finding.starts_with("wrong #")
                && named_in(finding, schema).is_some_and(SchemaObject::is_full_index))
    }
}

struct Complaints {
    lines: Vec<String>,
    /// Whether damage ended the pragma early. What it had said by then still holds.
    aborted: bool,
}

fn complaints(db: &Connection, pragma: &str, trust: Trust<'_>) -> Result<Complaints> {
    let mut lines = Vec::new();
    let mut run = || -> Result<()> {
        let mut statement = db.prepare(pragma)?;
        let mut rows = statement.query([])?;
        while let Some(row) = rows.next()? {
            let text = db::lossy_text(row, 0)?.unwrap_or_default();
            if !trust.covers(&text) {
                continue;
            }
            lines.extend(
                text.lines()
                    .filter(|line| *line != "ok" && !line.starts_with("***"))
                    .map(String::from),
            );
        }
        Ok(())
    };
    let aborted = match run() {
        Ok(()) => false,
        Err(error) if error.kind() == ErrorKind::Sql && matches!(trust, Trust::Structure(_)) => {
            false
        }
        Err(error) if matches!(error.kind(), ErrorKind::Corrupt | ErrorKind::Sql) => {
            if lines.is_empty() {
                lines.push(error.to_string());
            }
            true
        }
        Err(error) => return Err(error),
    };
    Ok(Complaints { lines, aborted })
}

/// The object that a complaint names, by root page (`Tree 7 page ...`) or as `... index NAME`.
/// One that we cannot read is blamed on the table, which errs towards stopping writes.
fn named_in<'a>(line: &str, schema: &'a [SchemaObject]) -> Option<&'a SchemaObject> {
    if let Some(rest) = line.strip_prefix("Tree ") {
        let root: u32 = rest.split(' ').next()?.parse().ok()?;
        return schema.iter().find(|object| object.root_page == root);
    }
    let (_, named) = line.rsplit_once("index ")?;
    schema
        .iter()
        .find(|object| named.split(' ').next() == Some(&object.name) || named == object.name)
}

/// Whether every full index that can be read has more entries than its table has rows. Then it is the
/// table that went back in time, and rebuilding the indexes would only hide the loss.
fn has_lost_rows(db: &Connection, table: &str) -> Result<bool> {
    let count = |how: &str| {
        let sql = format!("SELECT sum(1) FROM {} {how}", quote(table));
        db.query_row(&sql, [], |row| row.get::<_, Option<i64>>(0)).ok()
    };
    let mut listing = db.prepare(&format!("PRAGMA index_list({})", quote(table)))?;
    let indexes = listing
        .query_map([], |row| Ok((row.get::<_, String>("name")?, row.get::<_, bool>("partial")?)))?;
    let full: Vec<_> = indexes.flatten().filter(|(_, partial)| !partial).collect();
    let Some(rows) = count("NOT INDEXED") else { return Ok(true) };
    let counted = |(name, _): &(String, bool)| count(&format!("INDEXED BY {}", quote(name)));
    let sizes = Vec::from_iter(full.iter().filter_map(counted));
    Ok(!sizes.is_empty() && sizes.iter().all(|entries| *entries > rows))
}
