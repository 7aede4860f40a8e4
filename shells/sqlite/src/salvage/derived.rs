//! Telling the pages of an application's lost indexes from those of a table that was added to its
//! file. Both lie about without a definition, and only the table's rows are worth keeping.

use rusqlite::Connection;
use statekeep_format::page::{Cell, Page, TreeKind};
use statekeep_format::record::{Field, Fields, Value};
use statekeep_format::schema::quote;

use super::survey::Survey;
use super::values;
use crate::error::Result;

/// FTS5 keeps its leaves from this rowid on.
const FIRST_LEAF: i64 = 1 << 37;
/// The most bytes in which it keeps the lengths of a row's few columns.
const LONGEST_SIZES: usize = 9;

/// Whether most of the page repeats what the tables in `db` say.
pub(super) fn is_derived(db: &Connection, survey: &Survey<'_>, page: Page<'_>) -> Result<bool> {
    let (mut asked, mut derived) = (0, 0);
    for cell in page.sound_cells().step_by(page.cell_count / 8 + 1) {
        asked += 1;
        derived += usize::from(match page.kind {
            TreeKind::Table => is_search_row(db, survey, &cell)?,
            TreeKind::Index => is_index_entry(db, survey, &cell)?,
        });
    }
    Ok(derived * 2 >= asked)
}

fn values_of<'a>(cell: &Cell<'a>) -> Vec<Value<'a>> {
    Fields::new(cell.local).into_iter().flatten().map(Field::value).collect()
}

fn is_search_row(db: &Connection, survey: &Survey<'_>, cell: &Cell<'_>) -> Result<bool> {
    Ok(match values_of(cell)[..] {
        [Value::Null, Value::Blob(block)] => {
            cell.rowid >= FIRST_LEAF
                || [1, 10].contains(&cell.rowid)
                || block.len() <= LONGEST_SIZES
        }
        [Value::Null, Value::Text(start)] => survey.guide.is_search_text(db, cell.rowid, start)?,
        _ => false,
    })
}

fn is_index_entry(db: &Connection, survey: &Survey<'_>, cell: &Cell<'_>) -> Result<bool> {
    let (first, rowid) = match values_of(cell)[..] {
        // No table's key is NULL, and these two shapes are FTS5's `_idx` and `_config`.
        [Value::Null, ..]
        | [Value::Integer(_), Value::Blob(_), Value::Integer(_)]
        | [Value::Text(b"version" | b"usermerge" | b"automerge"), Value::Integer(_)] => {
            return Ok(true);
        }
        [first, .., rowid @ Value::Integer(_)] => (first, rowid),
        _ => return Ok(false),
    };
    let tables = survey.tables.iter().map(|found| &found.table);
    for table in tables.filter(|table| table.kind == TreeKind::Table && !table.is_internal()) {
        let columns = Vec::from_iter(table.columns.iter().flatten().map(|name| quote(name)));
        let (target, own_rowid, columns) = (table.target(), table.rowid, columns.join(", "));
        let sql = format!("SELECT 1 FROM {target} WHERE ?1 IN ({columns}) AND {own_rowid} = ?2");
        if db.prepare_cached(&sql)?.exists(values::params(survey.encoding, &[first, rowid]))? {
            return Ok(true);
        }
    }
    Ok(false)
}
