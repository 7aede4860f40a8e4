//! Reading a search index without FTS5, several times as fast as its own check.

use std::cell::RefCell;

use rusqlite::{Connection, OptionalExtension, Statement};
use statekeep_format::fts::{
    self, Blocks, Charted, Digest, Fault, NulRule, Scheme, Separator, Structure, Totals,
};
use statekeep_format::schema::quote;
use statekeep_format::varint;

use super::invert::text;
use super::{IndexPlan, oracle};
use crate::error::{Error, Result};
use crate::progress::Progress;
use crate::search::layout::SearchIndex;

/// What our own reader makes of an index.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Inspection {
    /// It is of a kind that we do not know, or could not be read. SQLite must judge.
    #[default]
    Undecided,
    /// It looks malformed. SQLite must confirm that.
    Malformed,
    /// Every block is well formed. It was not compared with its rows, or could not be.
    WellFormed,
    /// It also lists exactly the rows that it should, with their terms, positions and sizes.
    Faithful,
    /// It is as faithful, but some NULs were indexed by one rule and some by the other.
    Mixed,
    /// It is well formed, but says something else than the rows that it lists.
    Unfaithful,
}

/// How far an index is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reach {
    /// Its own blocks.
    Blocks,
    /// Those, and the rows that it indexes.
    Rows,
}

/// `db` must be in a read transaction, so that the index and its rows are of one moment.
pub(crate) fn inspect(
    db: &Connection,
    index: &SearchIndex,
    reach: Reach,
    progress: &Progress,
) -> Result<Inspection> {
    let Some(plan) = IndexPlan::of(db, index)?.filter(|_| !index.misdeclared) else {
        return Ok(Inspection::Undecided);
    };
    let version = format!("SELECT v IS 4 FROM {} WHERE k = 'version'", plan.live("_config"));
    if !db.query_row(&version, [], |row| row.get(0))? {
        return Ok(Inspection::Undecided);
    }
    let query = db.prepare(&format!("SELECT block FROM {} WHERE id = ?", plan.live("_data")))?;
    let blocks = DataTable { query: RefCell::new(query), progress };
    let record = |id| {
        let mut record = Vec::new();
        blocks.read(id, &mut record).map(|()| record)
    };
    let structure = Structure::parse(&record(fts::STRUCTURE_ID)?);
    let totals = Totals::parse(&record(fts::AVERAGES_ID)?, plan.values.len());
    let Some(structure) = structure.filter(|_| totals.is_some()) else {
        return Ok(Inspection::Malformed);
    };

    let segments = chart(db, &plan, &structure)?;
    // An index that reads its table directly may be fed less than that holds.
    let is_partial = !plan.is_inline() && plan.source == quote(plan.table);
    let read = if reach == Reach::Rows && !is_partial {
        fts::digest(&blocks, &segments).map(Some)
    } else {
        fts::verify(&blocks, &segments).map(|()| None)
    };
    match read {
        Ok(None) => Ok(Inspection::WellFormed),
        Ok(Some(digest)) => compare(db, &plan, digest, progress),
        Err(Fault::Malformed(_)) => Ok(Inspection::Malformed),
        Err(Fault::Unread(error)) => Err(error),
    }
}

fn chart(db: &Connection, plan: &IndexPlan, structure: &Structure) -> Result<Vec<Charted>> {
    let sql = format!("SELECT term, pgno FROM {} WHERE segid = ? ORDER BY term", plan.live("_idx"));
    let mut query = db.prepare(&sql)?;
    let read = |row: &rusqlite::Row<'_>| Ok(Separator::from_row(row.get(0)?, row.get(1)?));
    let charted = structure.segments.iter().map(|segment| {
        Ok((*segment, query.query_map([segment.id], read)?.collect::<Result<_, _>>()?))
    });
    charted.collect()
}

/// Tokenizes the rows that the index lists. Those that it lacks or has to spare are counted elsewhere.
fn compare(
    db: &Connection,
    plan: &IndexPlan,
    indexed: Digest,
    progress: &Progress,
) -> Result<Inspection> {
    let (values, source, sizes) = (plan.values.join(", "), &plan.source, plan.live("_docsize"));
    let (columns, content) = (plan.values.len(), plan.live("_content"));
    // An inline index follows its copy of the text, which must be one of the forms after it.
    let values = plan.index.copied_from().map_or(values.clone(), |known| {
        let copy = format!("(SELECT CAST(c0 AS TEXT) FROM {content} WHERE id = m.id)");
        format!("{copy}, {values}, {}", known.short_text.replace('@', "m"))
    });
    let mut query = db.prepare(&format!(
        "SELECT d.id, CAST(d.sz AS BLOB), {values}
         FROM {source} AS m LEFT JOIN {sizes} AS d ON m.id = d.id"
    ))?;
    let (mut tokenizer, mut digest) = (oracle::tokenizer(plan.scheme), Digest::default());
    let (mut rows, mut seen, mut agrees, mut size) = (query.query([])?, 0_i64, true, Vec::new());
    let (mut lacks_rows, mut rules) = (false, Vec::new());
    while let Some(row) = rows.next()? {
        progress.check()?;
        let Some(id) = row.get(0)? else {
            lacks_rows = true;
            continue;
        };
        let texts: Vec<_> = (0..columns).map(|at| text(row, at + 2)).collect::<Result<_, _>>()?;
        let is_trigrams = plan.scheme == Scheme::Trigrams;
        let rule = is_trigrams.then_some(text(row, 1)?).and_then(|it| NulRule::of_row(&texts, it));
        rules.extend(rule.filter(|rule| !rules.contains(rule)));
        size.clear();
        for (column, text) in (0..).zip(&texts) {
            let text = rule.unwrap_or(NulRule::Skips).apply(text);
            varint::push(&mut size, digest.add(&mut tokenizer, (id, column), &text)?.into());
        }
        let is_copy_of = |form: &[u8]| form == texts[0] || NulRule::Blanks.apply(form) == texts[0];
        agrees &= !plan.is_inline() || is_copy_of(text(row, 3)?) || is_copy_of(text(row, 4)?);
        agrees &= size == text(row, 1)?;
        seen += 1;
    }
    let listed: i64 =
        db.query_row(&format!("SELECT count(*) FROM {sizes}"), [], |row| row.get(0))?;
    Ok(match (agrees, listed == seen) {
        // It has rows whose text is gone, as when a row has dropped out of its view.
        (true, false) => Inspection::WellFormed,
        (true, true) if digest == indexed && lacks_rows => Inspection::WellFormed,
        (true, true) if digest == indexed && rules.len() > 1 => Inspection::Mixed,
        (true, true) if digest == indexed => Inspection::Faithful,
        _ => Inspection::Unfaithful,
    })
}

struct DataTable<'a> {
    query: RefCell<Statement<'a>>,
    progress: &'a Progress,
}

impl Blocks for DataTable<'_> {
    type Error = Error;

    fn read(&self, id: i64, out: &mut Vec<u8>) -> Result<()> {
        self.progress.check()?;
        let copy = |row: &rusqlite::Row<'_>| text(row, 0).map(|block| out.extend_from_slice(block));
        Ok(self.query.borrow_mut().query_row([id], copy).optional().map(drop)?)
    }
}
