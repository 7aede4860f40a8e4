//! Writing a trigram index as the application's own SQLite does.
//!
//! Releases of SQLite differ at a NUL, and each finds the other's index malformed. The rows that are
//! indexed show which rule the application follows. Where none does, an index with its own copy of
//! the text gets spaces for NULs, which all releases read alike. Any other is left for the
//! application to rebuild.

use rusqlite::{Connection, Row};
pub use statekeep_format::fts::NulRule;
use statekeep_format::schema::quote;

use super::layout::{SearchIndex, indexes};
use super::tokenizer;
use crate::db;
use crate::dialect::Dialect;
use crate::error::Result;
use crate::error::failed_reads::checked_reads;
use crate::progress::Progress;

/// Each slice is a read of its own, so that writers get their turn.
const ROWS_IN_SLICE: i64 = 2048;

/// The rule by which the newest row that shows one was indexed.
pub fn of_rows(
    db: &Connection,
    dialect: &dyn Dialect,
    progress: &Progress,
) -> Result<Option<NulRule>> {
    let look = || match trigrams(db, dialect)? {
        Some(index) if !dialect.search_is_handed_over(db)? => newest_rule(db, &index, progress),
        _ => Ok(None),
    };
    match checked_reads(look) {
        Err(error) if error.is_about_content() => Ok(None),
        other => other,
    }
}

/// The rule that the application's habits suggest, in a store that `is_wal` or is not.
pub(crate) fn likely(db: &Connection, dialect: &dyn Dialect, is_wal: bool) -> Option<NulRule> {
    (is_wal && dialect.wal_means_recent_sqlite(db)).then_some(NulRule::Skips)
}

fn newest_rule(
    db: &Connection,
    index: &SearchIndex,
    progress: &Progress,
) -> Result<Option<NulRule>> {
    let sizes = format!("{}_docsize", index.name);
    let mut next_slice = db.prepare(&format!(
        "SELECT min(id) FROM (SELECT id FROM {sizes} WHERE id <= ? ORDER BY id DESC LIMIT {ROWS_IN_SLICE})"
    ))?;
    let mut slice =
        db.prepare(&format!("{} BETWEEN ? AND ? ORDER BY 1 DESC", select_indexed(db, index)?))?;
    let mut last = i64::MAX;
    while let Some(first) = next_slice.query_row([last], |row| row.get::<_, Option<i64>>(0))? {
        progress.check()?;
        let mut rows = slice.query([first, last])?;
        while let Some(row) = rows.next()? {
            let cells = bytes(row)?;
            if let Some(rule) = NulRule::of_row(&cells[1..], cells[0]) {
                return Ok(Some(rule));
            }
        }
        let Some(below) = first.checked_sub(1) else { break };
        last = below;
    }
    Ok(None)
}

/// A query for each indexed row's id, sizes and texts, which ends in `WHERE` and the id.
fn select_indexed(db: &Connection, index: &SearchIndex) -> Result<String> {
    let (name, table) = (&index.name, index.known.as_ref().map_or("", |known| known.table));
    let texts = match index.copied_from().map(|known| known.text.replace('@', "m")) {
        Some(text) if db::has_table(db, &format!("{name}_content"))? => {
            vec![format!("coalesce((SELECT c0 FROM main.{name}_content WHERE id = m.id), {text})")]
        }
        Some(text) => vec![text],
        None => index.declaration.columns.iter().map(|it| format!("m.{}", quote(it))).collect(),
    };
    let texts = String::from_iter(texts.iter().map(|text| format!(", CAST({text} AS TEXT)")));
    Ok(format!(
        "SELECT d.id, CAST(d.sz AS BLOB){texts} FROM main.{name}_docsize d CROSS JOIN main.{table} m USING (id) WHERE d.id"
    ))
}

/// Every column but the id.
fn bytes<'row>(row: &'row Row<'_>) -> rusqlite::Result<Vec<&'row [u8]>> {
    let cell = |at| Ok(row.get_ref(at)?.as_bytes_or_null()?.unwrap_or_default());
    (1..row.as_ref().column_count()).map(cell).collect()
}

fn trigrams(db: &Connection, dialect: &dyn Dialect) -> Result<Option<SearchIndex>> {
    let all = indexes(&db::schema(db)?, dialect);
    Ok(all
        .into_iter()
        .find(|index| index.known.is_some() && index.declaration.tokenizer == "trigram"))
}

/// The rule to write by. Where it is a guess, it is the one that leaves no entry behind if the
/// application takes a row out by the other.
pub(super) fn to_write(index: &SearchIndex, told: Option<NulRule>) -> NulRule {
    told.unwrap_or(if index.copied_from().is_some() { NulRule::Blanks } else { NulRule::Stops })
}

/// Does `work`, which writes rows through the application's triggers, by the rule that was `told`.
/// `written` is then a query for the ids of those rows. Returns the index if it was handed over.
///
/// `db` is in a transaction, and has not used the index yet.
pub fn write_rows(
    db: &Connection,
    dialect: &dyn Dialect,
    told: Option<NulRule>,
    written: &str,
    work: impl FnOnce() -> Result<()>,
) -> Result<Option<String>> {
    let Some(index) = trigrams(db, dialect)? else { return work().map(|()| None) };
    tokenizer::install(db)?;
    tokenizer::following(to_write(&index, told), work)?;
    if told.is_some() || !db::has_table(db, &format!("{}_docsize", index.name))? {
        return Ok(None);
    }
    let mut query = db.prepare(&format!("{} IN ({written})", select_indexed(db, &index)?))?;
    let with_nul = |row: &Row<'_>| {
        Ok(bytes(row)?[1..].iter().any(|text| text.contains(&0)).then_some(row.get(0)?))
    };
    let ids: Vec<i64> = query
        .query_map([], with_nul)?
        .filter_map(Result::transpose)
        .collect::<rusqlite::Result<_>>()?;
    if index.copied_from().is_some() {
        return ids.iter().try_for_each(|id| blank_copy(db, &index.name, *id)).map(|()| None);
    }
    if ids.is_empty() {
        return Ok(None);
    }
    dialect.hand_search_over(db)?;
    Ok(Some(index.name))
}

/// Puts spaces for the NULs in an index's copy of one row.
pub(super) fn blank_copy(db: &Connection, index: &str, id: i64) -> Result<()> {
    let mut query =
        db.prepare_cached(&format!("SELECT id, c0 FROM main.{index}_content WHERE id = ?"))?;
    if let Some(row) = query.query([id])?.next()?
        && let [text] = bytes(row)?[..]
        && text.contains(&0)
    {
        let sql = format!("UPDATE main.{index}_content SET c0 = CAST(? AS TEXT) WHERE id = ?");
        db.execute(&sql, (&*NulRule::Blanks.apply(text), id))?;
    }
    Ok(())
}
