//! Writing the rows that a survey found.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use rusqlite::{Connection, Statement, params};
use statekeep_format::page::{Cell, Page, TreeKind};
use statekeep_format::record::{Field, Fields, Value};
use statekeep_format::salvage::{Affinity, Payloads, Recovery, Testimony};
use statekeep_format::schema::quote;
use statekeep_format::tree::{self, Chains};
use statekeep_format::{Encoding, PageSet, Pages};

use super::index::{Index, Part};
use super::survey::{Found, Survey};
use super::table::Table;
use super::values;
use super::witness::Witnesses;
use crate::db::ImagePages;
use crate::dialect::Guide;
use crate::error::{ErrorKind, Result};
use crate::progress::Progress;

/// What went into one table.
#[derive(Debug, Default)]
pub(super) struct Tally {
    pub(super) from_tree: u64,
    pub(super) from_orphans: u64,
    pub(super) from_snapshot: u64,
    pub(super) set_aside: u64,
    pub(super) unconfirmed: u64,
    pub(super) completed: u64,
    pub(super) suspect: u64,
    /// Rows from the snapshot that nothing vouches for: each may stand where a newer row was.
    pub(super) unvouched: u64,
    /// Whether the tree of a table without rowids had rows out of order, as when one of its pages
    /// is another tree's.
    pub(super) is_disordered: bool,
    /// In order of rowid.
    pub(super) partial: Vec<Partial>,
}

/// A row that was kept in part.
#[derive(Debug)]
pub(super) struct Partial {
    pub(super) rowid: i64,
    /// The first position that is not as it was.
    pub(super) cut_at: usize,
    /// What is left of its record.
    pub(super) start: Vec<u8>,
}

/// Copies every table. The tallies are in the order of `survey.tables`.
pub(super) fn copy_all(
    db: &Connection,
    pages: &ImagePages<'_>,
    survey: &mut Survey<'_>,
    progress: &Progress,
) -> Result<Vec<Tally>> {
    let total = survey.tables.iter().map(|found| found.tree.entries).sum();
    let (mut done, mut tallies) = (0, Vec::new());
    let outline = survey.guide.outline();
    let mut taken = PageSet::new(pages.count());
    let mut buffer = vec![0; pages.geometry().usable()];
    for Found { table, roots, roots_are_orphans, tree, leaves, indexes } in &survey.tables {
        let has_orphans = *roots_are_orphans || !leaves.is_empty();
        let doubtful = has_orphans && !survey.free_pages_known;
        // A stand-in would fail a row that is as its program wrote it, and a program may turn them off.
        let skips_checks = table.opaque_sql.is_some() || !survey.is_recognised;
        db.pragma_update(None, "ignore_check_constraints", skips_checks)?;
        let mut writer = Writer {
            db,
            pages,
            table,
            guide: survey.guide,
            encoding: survey.encoding,
            payloads: &mut survey.payloads,
            witnesses: doubtful
                .then(|| Witnesses::of(table, &survey.objects, outline))
                .transpose()?,
            later_rows: later_rows(table, indexes, survey.encoding)
                .map(|sql| db.prepare(&sql))
                .transpose()?,
            inserts: HashMap::new(),
            record: Vec::new(),
            tally: Tally::default(),
        };
        let mut write = |cell: &Cell<'_>, is_orphan| {
            done += 1;
            if done % 256 == 0 {
                progress.report("Copying rows", done.min(total), total)?;
            }
            writer.write(cell, is_orphan)
        };
        for root in roots {
            let visit = &mut |cell: &Cell<'_>| write(cell, *roots_are_orphans);
            tree::walk(pages, (*root, table.kind), Chains::Skip, &mut taken, visit)?;
        }
        let is_keyed = table.kind == TreeKind::Index;
        for &number in leaves {
            let leaf = Page::parse(number, pages.read(number, &mut buffer)?, pages.geometry());
            let cells = leaf.into_iter().flat_map(Page::sound_cells);
            for cell in cells.filter(|cell| is_keyed || tree.lost_range(cell.rowid).is_some()) {
                write(&cell, true)?;
            }
        }
        let mut tally = Tally { suspect: writer.payloads.take_suspects(), ..writer.tally };
        tally.partial.sort_unstable_by_key(|row| row.rowid);
        if table.as_main(outline).is_some() {
            let rowids = Vec::from_iter(tally.partial.iter().map(|row| row.rowid));
            survey.guide.mend_partial_rows(db, &rowids)?;
        }
        tallies.push(tally);
    }
    Ok(tallies)
}

/// A query for the rows of a table without rowids whose keys begin with more than a given value.
fn later_rows(table: &Table, indexes: &[Index], encoding: Encoding) -> Option<String> {
    let own = indexes.iter().find(|index| index.name == table.name && !index.is_opaque)?;
    let Part { column, collation, descending, .. } = own.parts.first()?;
    Some(format!(
        "SELECT 1 FROM {} WHERE {} {} {} COLLATE {} LIMIT 1",
        table.target(),
        quote(column.as_ref()?),
        if *descending { '<' } else { '>' },
        values::slots(encoding, 1).concat(),
        quote(collation)
    ))
}

pub(super) fn set_aside(
    db: &Connection,
    table: Option<&str>,
    rowid: i64,
    record: &[u8],
) -> Result<()> {
    let create = "CREATE TABLE IF NOT EXISTS statekeep_set_aside
                  (source_table TEXT, source_rowid INTEGER NOT NULL, record BLOB NOT NULL)";
    db.prepare_cached(create)?.execute([])?;
    let mut insert = db.prepare_cached("INSERT INTO statekeep_set_aside VALUES (?, ?, ?)")?;
    Ok(insert.execute(params![table, rowid, record]).map(drop)?)
}

struct Writer<'a, 'p> {
    db: &'a Connection,
    pages: &'a ImagePages<'p>,
    table: &'a Table,
    guide: &'a dyn Guide,
    encoding: Encoding,
    payloads: &'a mut Payloads,
    /// Present when an orphan may be a free page.
    witnesses: Option<Witnesses>,
    later_rows: Option<Statement<'a>>,
    /// A statement for each set of positions that rows have values for.
    inserts: HashMap<Vec<usize>, Statement<'a>>,
    record: Vec<u8>,
    tally: Tally,
}

impl Writer<'_, '_> {
    fn write(&mut self, cell: &Cell<'_>, is_orphan: bool) -> Result<()> {
        let table = self.table;
        if is_orphan && table.kind == TreeKind::Table && self.has(cell.rowid)? {
            return Ok(());
        }
        let mut record = std::mem::take(&mut self.record);
        let recovery = self.payloads.read(self.pages, cell, &mut record)?;
        let fields: Vec<Field<'_>> = Fields::new(&record).into_iter().flatten().collect();
        if let Some(witnesses) = self.witnesses.as_ref().filter(|_| is_orphan) {
            let value = |at: usize| match table.shape.0.get(at)?.affinity {
                Affinity::Rowid => Some(Value::Integer(cell.rowid)),
                _ => fields.get(at)?.whole(),
            };
            let testimony = Testimony::of_all(&witnesses.ask_each(self.pages, cell.rowid, value)?);
            if !testimony.admits_doubtful_orphan() {
                return Ok(());
            }
            self.tally.unconfirmed += u64::from(testimony == Testimony::Silent);
        }

        if let (Some(query), Some(Field::Whole(key)), false) =
            (&mut self.later_rows, fields.first(), is_orphan)
        {
            self.tally.is_disordered |= query.exists(values::params(self.encoding, &[*key]))?;
        }

        let content =
            table.as_main(self.guide.outline()).and_then(|main| table.position(main.text));
        let content = content.filter(|_| recovery == Recovery::Cut);
        let marked = content.map(|at| self.guide.mark_as_partial(kept_text(fields.get(at))));
        let values = table.plain_columns().filter_map(|(at, _)| {
            let value = match (fields.get(at)?, &marked) {
                (_, Some(marked)) if Some(at) == content => Value::Text(marked),
                (Field::Whole(value), _) => *value,
                (Field::Cut(rest), _) => remainder(table, at, *rest, self.encoding)?,
            };
            Some((at, value))
        });
        let (positions, values): (Vec<_>, Vec<_>) = values.unzip();
        if fields.len() > table.columns.len() || !self.insert(cell.rowid, positions, &values)? {
            self.tally.set_aside += 1;
            set_aside(self.db, Some(&table.name), cell.rowid, &record)?;
        } else {
            *if is_orphan { &mut self.tally.from_orphans } else { &mut self.tally.from_tree } += 1;
            if recovery == Recovery::Cut {
                let whole = fields.iter().take_while(|field| field.whole().is_some()).count();
                let cut_at = whole.min(content.unwrap_or(whole));
                self.tally.partial.push(Partial {
                    rowid: cell.rowid,
                    cut_at,
                    start: record.clone(),
                });
            }
        }
        self.record = record;
        Ok(())
    }

    fn has(&self, rowid: i64) -> Result<bool> {
        let sql = format!("SELECT 1 FROM {} WHERE {} = ?", self.table.target(), self.table.rowid);
        Ok(self.db.prepare_cached(&sql)?.exists([rowid])?)
    }

    /// False if the row breaks a constraint. Columns left out take their defaults.
    fn insert(&mut self, rowid: i64, positions: Vec<usize>, values: &[Value<'_>]) -> Result<bool> {
        let table = self.table;
        let rowid = (table.kind == TreeKind::Table).then_some(Value::Integer(rowid));
        if values.is_empty() && !table.names_rowid() {
            return Ok(false);
        }
        let insert = match self.inserts.entry(positions) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let given = table.plain_columns().filter(|(at, _)| entry.key().contains(at));
                let names = rowid.map(|_| table.rowid).into_iter().chain(given.map(|c| c.1));
                let statement = self.db.prepare(&insert_sql(table, names, self.encoding))?;
                entry.insert(statement)
            }
        };
        match values::execute(insert, self.encoding, &[rowid.as_slice(), values].concat()) {
            // OR IGNORE does not cover a value of the wrong type, or an expression that fails on it.
            Err(error) if error.kind() == ErrorKind::Sql => Ok(false),
            changed => Ok(changed? == 1),
        }
    }
}

/// A statement that inserts these columns, or nothing if that would break a constraint.
pub(super) fn insert_sql<'a>(
    table: &Table,
    columns: impl Iterator<Item = &'a str>,
    encoding: Encoding,
) -> String {
    let names: Vec<String> = columns.map(quote).collect();
    let (target, slots) = (table.target(), values::slots(encoding, names.len()).join(", "));
    format!("INSERT OR IGNORE INTO {target}({}) VALUES ({slots})", names.join(", "))
}

/// What is left of a text.
fn kept_text<'a>(field: Option<&Field<'a>>) -> &'a [u8] {
    match field {
        Some(Field::Whole(Value::Text(text))) => text,
        Some(Field::Cut(Value::Text(text))) => Encoding::Utf8.whole_characters(text),
        _ => &[],
    }
}

/// What takes the place of a value that is cut; `None` for the column's default.
fn remainder<'a>(
    table: &Table,
    at: usize,
    rest: Value<'a>,
    encoding: Encoding,
) -> Option<Value<'a>> {
    let column = table.shape.0.get(at)?;
    let required = column.not_null && !column.has_default;
    match rest {
        // Half a JSON document would only break its readers.
        Value::Text([] | [b'{' | b'[', ..]) if !required => None,
        Value::Text(text) => Some(Value::Text(encoding.whole_characters(text))),
        _ => required.then_some(rest),
    }
}
