//! Keeping the indexes that we cannot compute or sort, since they need a function or a collation
//! that only the file's own program has.
//!
//! Their entries are read from the damaged file in the order that they have there, and appended to
//! a helper's tree under a collation that puts each new one last. The index then takes that tree.

use std::cmp::Ordering;

use rusqlite::Connection;
use statekeep_format::page::TreeKind;
use statekeep_format::record::{Field, Fields};
use statekeep_format::salvage::{Payloads, Recovery};
use statekeep_format::schema::quote;
use statekeep_format::tree::{self, Chains};
use statekeep_format::{Encoding, PageSet, Pages};

use super::copy::Tally;
use super::index::{Index, Part};
use super::survey::{Found, Survey};
use super::{SalvageReport, values};
use crate::db::{self, ImagePages};
use crate::error::{Error, ErrorKind, Result};

/// Comes after all other writes to the tables, which it leaves as only their program can read them.
pub(super) fn carry_all(
    db: &Connection,
    pages: &ImagePages<'_>,
    survey: &Survey<'_>,
    tallies: &[Tally],
    report: &mut SalvageReport,
) -> Result<()> {
    // SQLite compares what is in the tree with what is new, and reverses the answer for DESC.
    db.create_collation("statekeep_asc", |_, _| Ordering::Less)?;
    db.create_collation("statekeep_desc", |_, _| Ordering::Greater)?;
    let (mut helpers, mut exchanges, mut statements) = (Vec::new(), Vec::new(), Vec::new());
    for (found, tally) in survey.tables.iter().zip(tallies) {
        let table = &found.table;
        statements.extend(table.opaque_sql.as_ref().map(|sql| (&table.name, sql)));
        for index in found.indexes.iter().filter(|index| index.is_opaque) {
            let helper = format!("statekeep_carry_{}", helpers.len());
            let job = Job { db, found, index, helper: &helper, encoding: survey.encoding };
            let tree = job.make_helper()?;
            // An entry is of a row as it was, so it is wrong for one that has lost its end.
            let is_carried = (tally.partial.is_empty() || job.is_table()) && job.fill(pages)?;
            match (is_carried, index.sql.is_empty()) {
                (true, true) => exchanges.push((&index.name, tree)),
                (true, false) => {
                    let (name, target) = (quote(&index.name), table.target());
                    db.execute_batch(&format!("CREATE INDEX {name} ON {target}(0 + 0) WHERE 0"))?;
                    exchanges.push((&index.name, tree));
                    statements.push((&index.name, &index.sql));
                }
                // It is part of the table's definition, so it stays as the stand-ins have left it.
                (false, true) => report.unsound_objects.push(index.name.clone()),
                (false, false) => report.leave_out(&index.name),
            }
            helpers.push(helper);
        }
    }
    db.execute_batch("PRAGMA writable_schema = ON")?;
    for (index, tree) in exchanges {
        db::exchange_pages(db, index, &tree)?;
    }
    for (name, sql) in statements {
        db.execute(
            "UPDATE sqlite_master SET sql = ? WHERE rootpage > 0 AND name = ?",
            [sql, name],
        )?;
    }
    db.execute_batch("PRAGMA writable_schema = RESET")?;
    helpers.iter().try_for_each(|helper| Ok(db.execute_batch(&format!("DROP TABLE {helper}"))?))
}

/// Makes those that could not be carried, where the dialect's hook has given `db` what they need.
pub(super) fn remake(
    db: &Connection,
    survey: &Survey<'_>,
    report: &mut SalvageReport,
) -> Result<()> {
    let indexes = survey.tables.iter().flat_map(|found| &found.indexes);
    for Index { name, sql, .. } in indexes.filter(|index| index.is_opaque) {
        let statement = if report.unsound_objects.contains(name) {
            &format!("REINDEX {}", quote(name))
        } else if report.lost_objects.contains(name) {
            sql
        } else {
            continue;
        };
        match db.execute(statement, []).map_err(Error::from) {
            Err(error) if error.kind() == ErrorKind::Sql => continue,
            made => made?,
        };
        for names in
            [&mut report.unsound_objects, &mut report.lost_objects, &mut report.skipped_objects]
        {
            names.retain(|other| other != name);
        }
    }
    Ok(())
}

#[derive(Clone, Copy)]
struct Job<'a> {
    db: &'a Connection,
    found: &'a Found,
    index: &'a Index,
    helper: &'a str,
    encoding: Encoding,
}

impl Job<'_> {
    /// Whether the tree is the table's own.
    fn is_table(&self) -> bool {
        self.index.name == self.found.table.name
    }

    /// The helper's name for each part. An index of a table with rowids ends in the rowid.
    fn columns(&self) -> Vec<String> {
        let name = |(at, part): (usize, &Part)| match part {
            Part { column: None, finds_row: true, .. } => "_rowid_".into(),
            _ => format!("c{at}"),
        };
        self.index.parts.iter().enumerate().map(name).collect()
    }

    /// Returns the name of the tree that is laid out as the index is.
    fn make_helper(&self) -> Result<String> {
        let (helper, mut names) = (self.helper, self.columns());
        names.retain(|name| name != "_rowid_");
        let sorted = |(name, part): (&String, &Part)| {
            let order = if part.descending { "desc" } else { "asc" };
            format!("{name} COLLATE statekeep_{order} {order}")
        };
        let parts = names.iter().zip(&self.index.parts);
        let key = Vec::from_iter(parts.clone().filter(|it| it.1.finds_row).map(sorted)).join(", ");
        let (columns, all) = (names.join(", "), Vec::from_iter(parts.map(sorted)).join(", "));
        self.db.execute_batch(&match self.found.table.kind {
            TreeKind::Table => format!("CREATE TABLE {helper}({columns})"),
            TreeKind::Index => {
                format!("CREATE TABLE {helper}({columns}, PRIMARY KEY({key})) WITHOUT ROWID")
            }
        })?;
        if self.is_table() {
            return Ok(helper.into());
        }
        self.db.execute_batch(&format!("CREATE INDEX {helper}_index ON {helper}({all})"))?;
        Ok(format!("{helper}_index"))
    }

    /// Appends each entry whose row was kept. False unless that is certainly all that it needs.
    fn fill(&self, pages: &ImagePages<'_>) -> Result<bool> {
        let (Job { db, helper, encoding, .. }, table, parts) =
            (*self, &self.found.table, &self.index.parts);
        let Some(root) = self.index.root else { return Ok(false) };
        // A table's row may be older than its last columns, so those come from the copy.
        let is_given = |part: &&Part| part.finds_row || !self.is_table();
        let given = parts.iter().filter(is_given).count();
        let (mut slots, mut selected, mut conditions) =
            (values::slots(encoding, given).into_iter(), Vec::new(), Vec::new());
        for part in parts {
            let column = part.column.as_deref().map_or(table.rowid.into(), quote);
            let slot = is_given(&part).then(|| slots.next()).flatten().unwrap_or(column.clone());
            let collation = quote(&part.collation);
            conditions
                .extend(part.finds_row.then(|| format!("{column} = {slot} COLLATE {collation}")));
            selected.push(slot);
        }
        let (columns, target) = (self.columns().join(", "), table.target());
        let (selected, conditions) = (selected.join(", "), conditions.join(" AND "));
        let mut insert = db.prepare(&format!(
            "INSERT OR IGNORE INTO {helper}({columns}) SELECT {selected} FROM {target} WHERE {conditions}"
        ))?;

        let (mut payloads, mut record, mut carried, mut is_whole) =
            (Payloads::new(pages), Vec::new(), 0, true);
        let mut taken = PageSet::new(pages.count());
        let tree =
            tree::walk(pages, (root, TreeKind::Index), Chains::Skip, &mut taken, &mut |cell| {
                is_whole &= payloads.read(pages, cell, &mut record)? != Recovery::Cut;
                let fields =
                    Vec::from_iter(Fields::new(&record).into_iter().flatten().map(Field::value));
                match fields.get(..given).filter(|_| fields.len() <= parts.len()) {
                    Some(fields) => {
                        carried += values::execute(&mut insert, encoding, fields)? as i64
                    }
                    None => is_whole = false,
                }
                Ok(())
            })?;
        let count = format!("SELECT sum(1) FROM {target} NOT INDEXED");
        let rows = db.query_row(&count, [], |row| row.get::<_, Option<i64>>(0))?.unwrap_or(0);
        let has_all = if self.index.is_partial { tree.is_sound() } else { carried == rows };
        Ok(has_all && ((is_whole && payloads.take_suspects() == 0) || self.is_table()))
    }
}
