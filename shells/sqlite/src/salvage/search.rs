//! The virtual tables of the new store. The dialect's indexes are made anew. Any other has been
//! copied as it was, and is rebuilt only if the damage has reached it.

use std::path::Path;

use rusqlite::Connection;
use statekeep_format::fts::Content;

use super::SalvageReport;
use crate::db;
use crate::dialect::Dialect;
use crate::error::{Error, ErrorKind, Result};
use crate::progress::Progress;
use crate::search::nul::NulRule;
use crate::search::{self, Condition, Inspection, Reach};

pub(super) fn mend_all(
    db: &mut Connection,
    path: &Path,
    dialect: &dyn Dialect,
    hint: Option<NulRule>,
    report: &mut SalvageReport,
    progress: &Progress,
) -> Result<()> {
    let schema = db::schema(db)?;
    for (name, count) in search::lost_text(db, &schema, &search::indexes(&schema, dialect))? {
        for table in report.tables.iter_mut().filter(|table| table.name == name) {
            table.lost = table.lost.max(count);
        }
    }
    let (known, others): (Vec<_>, Vec<_>) =
        search::indexes(&schema, dialect).into_iter().partition(|it| it.known.is_some());
    let names = Vec::from_iter(known.into_iter().map(|index| index.name));
    let rebuilt = search::rebuild_private(db, path, Some(&names), dialect, hint, progress)?;
    report.handed_over =
        rebuilt.into_iter().filter(|it| it.handed_over).map(|it| it.name).collect();

    for index in others {
        let derived = Vec::from_iter(index.derived_tables());
        let has_lost_text = match &index.declaration.content {
            Content::Own => report.has_lost_rows_of(&format!("{}_content", index.name)),
            // A view may show the rows of any table.
            Content::External { table, .. } if report.table(table).is_none() => {
                report.tables.iter().any(|it| !it.lossless())
            }
            Content::External { table, .. } => report.has_lost_rows_of(table),
            Content::Discarded => false,
        };
        let is_hit = has_lost_text || derived.iter().any(|table| report.has_lost_rows_of(table));
        let rebuilt = match search::check(
            db,
            &schema,
            &index,
            dialect,
            Reach::Blocks,
            Inspection::Undecided,
        )? {
            Condition::Sound | Condition::Noted(_) | Condition::Unchecked(_) if !is_hit => continue,
            Condition::Unchecked(_) => Err(Error::new(ErrorKind::Sql, "it cannot be rebuilt")),
            _ => search::rebuild_private(
                db,
                path,
                Some(std::slice::from_ref(&index.name)),
                dialect,
                None,
                progress,
            )
            .map(drop),
        };
        note(report, &index.name, &derived, rebuilt)?;
    }
    for table in search::other_tables(&schema) {
        let derived = table.derived_tables();
        let is_hit = table.can_be_rebuilt() && derived.iter().any(|it| report.has_lost_rows_of(it));
        match table.check(db, Reach::Rows)? {
            Condition::Broken(_) if !table.can_be_rebuilt() => {
                report.unsound_objects.push(table.name.into())
            }
            Condition::Broken(_) => note(report, table.name, &derived, table.rebuild(db))?,
            _ if is_hit => note(report, table.name, &derived, table.rebuild(db))?,
            _ => {}
        }
    }
    Ok(())
}

/// What the `derived` tables of an index had lost is no loss once that is rebuilt.
fn note(
    report: &mut SalvageReport,
    index: &str,
    derived: &[String],
    rebuilt: Result<()>,
) -> Result<()> {
    match rebuilt {
        Ok(()) => {
            report.tables.retain(|table| !derived.contains(&table.name));
            report.rebuilt_indexes.push(index.into());
        }
        Err(error) if error.is_about_content() => report.unsound_objects.push(index.into()),
        Err(error) => return Err(error),
    }
    Ok(())
}
