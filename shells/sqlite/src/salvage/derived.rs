//! Telling the pages of an application's lost indexes from those of a table that was added to its
//! file. Both lie about without a definition, and only the table's rows are worth keeping.

use rusqlite::Connection;
use statekeep_format::fts::{AVERAGES_ID, STRUCTURE_ID, Structure};
use statekeep_format::page::{Cell, Page, TreeKind};
use statekeep_format::record::{Field, Fields, Value};
use statekeep_format::schema::quote;
use statekeep_format::varint;

use super::survey::Survey;
use super::values;
use crate::error::Result;

/// FTS5 keeps its leaves from this rowid on.
const FIRST_LEAF: i64 = 1 << 37;
/// The most bytes in which it keeps the totals of an index of a few columns.
const LONGEST_TOTALS: usize = 24;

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
                || (cell.rowid == AVERAGES_ID && block.len() <= LONGEST_TOTALS)
                || (cell.rowid == STRUCTURE_ID && Structure::parse(block).is_some())
                || is_sizes_of_a_row(db, survey, cell.rowid, block)?
        }
        [Value::Null, Value::Text(start)] => survey.guide.is_search_text(db, cell.rowid, start)?,
        _ => false,
    })
}

/// Whether `block` has a count of words for each of a few columns, of a row that there is or was.
fn is_sizes_of_a_row(
    db: &Connection,
    survey: &Survey<'_>,
    rowid: i64,
    mut block: &[u8],
) -> Result<bool> {
    let outline = survey.guide.outline();
    let main = survey.tables.iter().find(|found| found.table.as_main(outline).is_some());
    let columns = std::iter::from_fn(|| varint::take(&mut block)).count();
    let Some(main) = main.filter(|_| block.is_empty() && (1..=3).contains(&columns)) else {
        return Ok(false);
    };
    let sql = format!("SELECT 1 FROM {} WHERE {} = ?", main.table.target(), main.table.rowid);
    Ok(main.tree.lost_range(rowid).is_some() || db.prepare_cached(&sql)?.exists([rowid])?)
}

fn is_index_entry(db: &Connection, survey: &Survey<'_>, cell: &Cell<'_>) -> Result<bool> {
    let (first, rowid) = match values_of(cell)[..] {
        // No table's key is NULL, and these two shapes are FTS5's `_idx` and `_config`.
        [Value::Null, ..]
        | [Value::Integer(1..=2000), Value::Blob([] | [b'0', ..]), Value::Integer(_)]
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
