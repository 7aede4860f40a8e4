//! Reading the rows into sorted runs, on every core and with no lock held.

use std::borrow::Cow;
use std::path::Path;
use std::sync::Mutex;

use rusqlite::{Connection, OptionalExtension, Row};
use statekeep_format::fts::{NulRule, RunBuilder, Tokenizer, run_of_long_row};
use statekeep_format::varint;

use super::IndexPlan;
use super::oracle::{self, SqliteOracle};
use super::spool::{Spool, Spooled};
use crate::db::{self, RawFile};
use crate::dialect::{Dialect, prepared};
use crate::error::Result;
use crate::error::failed_reads::checked_reads;
use crate::progress::Progress;
use crate::sys::fs;
use crate::sys::parallel::{lock, on_every_core};

/// Each batch is read in a transaction of its own, so that none holds back checkpoints for long.
const ROWS_IN_BATCH: u64 = 4096;
const RUN_MEMORY: usize = 20 << 20;
/// A row with more text than this is read once for each so many bytes.
const LONG_ROW: usize = 8 << 20;

/// What one index is to be made of, in order of rowid.
#[derive(Default)]
pub(super) struct Inverted {
    pub(super) runs: Vec<Spooled>,
    /// Rows of `%_docsize`: for each its rowid, its length and its bytes.
    pub(super) sizes: Vec<Spooled>,
    /// The rows that an inline index's copy of the text has wrong, lacks, or should not have.
    pub(super) miscopied: Vec<i64>,
}

/// Hands out ranges of ids that together cover every possible id.
struct Batches {
    next_id: Option<i64>,
    last_id: i64,
    handed_out: u64,
}

impl Batches {
    fn next(&mut self, db: &Connection, table: &str) -> Result<Option<(u64, [i64; 2])>> {
        let Some(first) = self.next_id else { return Ok(None) };
        let sql = format!("SELECT id FROM {table} WHERE id >= ? ORDER BY id LIMIT 1 OFFSET ?");
        // They shrink towards the end, so that all cores finish together.
        let offset =
            (self.last_id.abs_diff(first) / 8).clamp(ROWS_IN_BATCH / 16, ROWS_IN_BATCH) as i64;
        self.next_id = db.query_row(&sql, [first, offset], |row| row.get(0)).optional()?;
        self.handed_out += 1;
        Ok(Some((self.handed_out - 1, [first, self.next_id.map_or(i64::MAX, |next| next - 1)])))
    }
}

/// The result is in the order of `plans`.
pub(super) fn invert(
    path: &Path,
    table: &str,
    plans: &[IndexPlan],
    dialect: &dyn Dialect,
    progress: &Progress,
) -> Result<Vec<Inverted>> {
    let span = format!("SELECT (SELECT max(id) FROM {table}), (SELECT min(id) FROM {table})");
    let (last, first): (Option<i64>, Option<i64>) =
        db::open_read_only(path)?.query_row(&span, [], |row| row.try_into())?;
    let (first, last) = (first.unwrap_or(0), last.unwrap_or(0));
    let batches = Mutex::new(Batches { next_id: Some(i64::MIN), last_id: last, handed_out: 0 });

    let work = || {
        let mut worker = Worker::new(path, plans, dialect, progress)?;
        let mut finished = Vec::new();
        let file = RawFile::open(path)?;
        loop {
            // Two readers of one process share a lock, and by overlapping would never give it up.
            file.let_writer_pass()?;
            let Some((number, ids)) = lock(&batches).next(&worker.db, table)? else {
                return Ok(finished);
            };
            let done = ids[0].clamp(first, last).abs_diff(first);
            progress.report(&format!("Reading {table}"), done, last.abs_diff(first))?;
            for (index, plan) in plans.iter().enumerate() {
                finished.push((number, index, worker.read(plan, index, ids)?));
            }
        }
    };
    let outcomes =
        on_every_core(|| checked_reads(work).inspect_err(|_| lock(&batches).next_id = None));
    let mut parts: Vec<_> =
        outcomes.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten().collect();
    parts.sort_by_key(|(number, ..)| *number);

    let mut whole: Vec<Inverted> = plans.iter().map(|_| Inverted::default()).collect();
    for (_, index, part) in parts {
        whole[index].runs.extend(part.runs);
        whole[index].sizes.extend(part.sizes);
        whole[index].miscopied.extend(part.miscopied);
    }
    Ok(whole)
}

struct Worker<'a> {
    db: Connection,
    tokenizers: Vec<Tokenizer<SqliteOracle>>,
    runs: Runs<'a>,
}

impl<'a> Worker<'a> {
    fn new(
        path: &Path,
        plans: &[IndexPlan],
        dialect: &dyn Dialect,
        progress: &'a Progress,
    ) -> Result<Self> {
        // Beside the store: the system's temporary folder may be memory, or less private.
        let spool = Spool::in_folder(fs::parent(path))?;
        Ok(Self {
            db: prepared(db::open_read_only(path)?, dialect)?,
            tokenizers: plans.iter().map(|plan| oracle::tokenizer(plan.scheme)).collect(),
            runs: Runs {
                spool,
                builder: RunBuilder::default(),
                bytes: Vec::new(),
                finished: Vec::new(),
                progress,
            },
        })
    }

    fn read(&mut self, plan: &IndexPlan, index: usize, ids: [i64; 2]) -> Result<Inverted> {
        let Self { db, tokenizers, runs } = self;
        // A row that has changed since the rebuild began is left to the log. So each batch sees the
        // same rows, whenever it is read.
        let log = plan.staged("_log");
        let unchanged = format!("m.id BETWEEN ? AND ? AND m.id NOT IN (SELECT id FROM {log})");
        let mut query = db.prepare(&plan.select(&format!("{unchanged} ORDER BY m.id")))?;
        let mut rows = query.query(ids)?;
        let mut copies = plan.is_inline().then(|| Copies::new(db, plan)).transpose()?;
        let (mut miscopied, mut sizes, mut size) = (Vec::new(), Vec::new(), Vec::new());
        while let Some(row) = rows.next()? {
            let id: i64 = row.get(0)?;
            let mut values = Vec::new();
            for column in 0..plan.values.len() {
                let text = text(row, column + 1)?;
                let indexed = plan.indexed(text);
                if let Some(copies) = &mut copies
                    && !copies.has(id, if plan.nul == NulRule::Blanks { &indexed } else { text })?
                {
                    miscopied.push(id);
                }
                values.push(indexed);
            }
            size.clear();
            runs.add(&mut tokenizers[index], id, &values, &mut size)?;
            varint::push(&mut sizes, id as u64);
            varint::push(&mut sizes, size.len() as u64);
            sizes.extend_from_slice(&size);
        }
        if plan.is_inline() {
            miscopied.extend(Copies::strays(db, plan, ids)?);
        }
        runs.end_run()?;
        let sizes = vec![runs.spool.append(&sizes)?];
        Ok(Inverted { runs: std::mem::take(&mut runs.finished), sizes, miscopied })
    }
}

/// Turns rows into runs of bounded size.
struct Runs<'a> {
    spool: Spool,
    builder: RunBuilder,
    bytes: Vec<u8>,
    finished: Vec<Spooled>,
    progress: &'a Progress,
}

impl Runs<'_> {
    /// Adds a row, and appends to `size` how many tokens each of its values has.
    fn add(
        &mut self,
        tokenizer: &mut Tokenizer<SqliteOracle>,
        id: i64,
        values: &[Cow<'_, [u8]>],
        size: &mut Vec<u8>,
    ) -> Result<()> {
        self.progress.check()?;
        let shares = values.iter().map(|it| it.len()).sum::<usize>().div_ceil(LONG_ROW) as u64;
        if shares <= 1 {
            for (column, text) in (0..).zip(values) {
                varint::push(size, self.builder.add(tokenizer, (id, column), text)?.into());
            }
            return if self.builder.footprint() > RUN_MEMORY { self.end_run() } else { Ok(()) };
        }
        self.end_run()?;
        let mut tokens = Vec::new();
        for share in 0..shares {
            self.progress.check()?;
            tokens = run_of_long_row(tokenizer, id, values, (share, shares), &mut self.bytes)?;
            self.keep_bytes()?;
        }
        tokens.into_iter().for_each(|count| varint::push(size, count.into()));
        Ok(())
    }

    fn end_run(&mut self) -> Result<()> {
        self.builder.finish(&mut self.bytes);
        self.keep_bytes()
    }

    fn keep_bytes(&mut self) -> Result<()> {
        self.finished.push(self.spool.append(&self.bytes)?);
        self.bytes.clear();
        Ok(())
    }
}

/// An inline index's own copy of the text.
struct Copies<'db>(rusqlite::Statement<'db>);

impl<'db> Copies<'db> {
    fn new(db: &'db Connection, plan: &IndexPlan) -> Result<Self> {
        let content = plan.live("_content");
        Ok(Self(db.prepare(&format!("SELECT CAST(c0 AS TEXT) FROM {content} WHERE id = ?"))?))
    }

    fn has(&mut self, id: i64, wanted: &[u8]) -> Result<bool> {
        let same = self.0.query_row([id], |row| Ok(text(row, 0)? == wanted)).optional()?;
        Ok(same == Some(true))
    }

    /// The copies among `ids` whose rows are gone.
    fn strays(db: &Connection, plan: &IndexPlan, ids: [i64; 2]) -> Result<Vec<i64>> {
        let mut query = db.prepare(&format!(
            "SELECT id FROM {} WHERE id BETWEEN ? AND ? AND id NOT IN (SELECT id FROM {})",
            plan.live("_content"),
            plan.table
        ))?;
        Ok(query.query_map(ids, |row| row.get(0))?.collect::<Result<_, _>>()?)
    }
}

/// A column that holds text or NULL.
pub(super) fn text<'row>(row: &'row Row<'_>, index: usize) -> rusqlite::Result<&'row [u8]> {
    Ok(row.get_ref(index)?.as_bytes_or_null()?.unwrap_or_default())
}
