//! Telling whether an id still means the row that it meant in a snapshot.
//!
//! A restore takes a table's sequence back, so the ids after it are given out a second time. What
//! outlives a row can show that: its entries in indexes, and the rows on either side of it.

use std::collections::HashMap;

use rusqlite::types::{Value as Owned, ValueRef};
use rusqlite::{Connection, OptionalExtension};
use statekeep_format::page::TreeKind;
use statekeep_format::record::{Field, Fields, Value};
use statekeep_format::salvage::Sameness;
use statekeep_format::schema::{SchemaObject, quote};
use statekeep_format::tree::{self, Chains};
use statekeep_format::{PageSet, Pages};

use super::copy::Partial;
use super::survey::Found;
use super::table::Table;
use super::values::from_sql;
use super::witness::{Witness, Witnesses};
use crate::db::{self, ImagePages};
use crate::dialect::{MainTable, Outline};
use crate::error::Result;

/// The evidence on the lost and partial rows of one table.
pub(super) struct Reuse<'a> {
    db: &'a Connection,
    old: &'a Connection,
    table: &'a Table,
    outline: Outline,
    /// The columns in which a difference means another row, with their positions.
    marks: Vec<(usize, &'a str)>,
    by_indexes: HashMap<i64, Sameness>,
    by_lengths: HashMap<i64, Sameness>,
    /// Ascending. Their marks may be stand-ins, so they are no use as neighbours.
    partial: Vec<i64>,
}

impl<'a> Reuse<'a> {
    /// `shared` has the columns that are in both `db` and the snapshot `old`.
    pub(super) fn new(
        db: &'a Connection,
        old: &'a Connection,
        table: &'a Table,
        shared: &[(usize, &'a str)],
        partial: &[Partial],
        outline: Outline,
    ) -> Self {
        let mut marks = shared.to_vec();
        if marks.iter().any(|(_, name)| outline.times.contains(name)) {
            marks.retain(|(_, name)| outline.times.contains(name) || outline.fixed.contains(name));
        }
        let partial = partial.iter().map(|row| row.rowid).collect();
        let (by_indexes, by_lengths) = Default::default();
        Self { db, old, table, outline, marks, by_indexes, by_lengths, partial }
    }

    /// Reads what is left of the table's indexes.
    pub(super) fn hear(
        &mut self,
        pages: &ImagePages<'_>,
        found: &Found,
        witnesses: &Witnesses,
        objects: &[SchemaObject],
    ) -> Result<()> {
        for index in &witnesses.indexes {
            self.hear_index(pages, found, index)?;
        }
        if let Some(root) = witnesses.lengths
            && let Some(main) = self.outline.main
            && counts_words_alike(main, objects, &db::schema(self.old)?)
        {
            self.hear_lengths(pages, found, (main.lengths, root))?;
        }
        Ok(())
    }

    /// Whether the row that had `rowid` when the damage came is the snapshot's.
    pub(super) fn sameness(&self, rowid: i64) -> Result<Sameness> {
        let heard = |map: &HashMap<i64, Sameness>| map.get(&rowid).copied().unwrap_or_default();
        if heard(&self.by_indexes) != Sameness::Unknown {
            return Ok(heard(&self.by_indexes));
        }
        let below = self.neighbour(rowid, "_rowid_ < ? ORDER BY 1 DESC")?;
        let above = self.neighbour(rowid, "_rowid_ > ? ORDER BY 1")?;
        Ok(Sameness::without_index(below, above, heard(&self.by_lengths)))
    }

    fn is_in_question(&self, found: &Found, rowid: i64) -> bool {
        found.tree.lost_range(rowid).is_some() || self.partial.binary_search(&rowid).is_ok()
    }

    fn hear_index(&mut self, pages: &ImagePages<'_>, found: &Found, index: &Witness) -> Result<()> {
        let mark_of = |at: &usize| self.marks.iter().position(|mark| mark.0 == *at);
        let marks = Vec::from_iter(index.columns.iter().map(mark_of));
        if marks.iter().all(Option::is_none) {
            return Ok(());
        }
        // Two rows of one group agree in an index that has no more than the group.
        let is_telling =
            marks.iter().flatten().any(|mark| !self.outline.fixed.contains(&self.marks[*mark].1));
        let (root, mut taken) = ((index.root, TreeKind::Index), PageSet::new(pages.count()));
        tree::walk(pages, root, Chains::Skip, &mut taken, &mut |cell| {
            let fields = Fields::new(cell.local).into_iter().flatten();
            let Some(Field::Whole(Value::Integer(rowid))) = fields.clone().last() else {
                return Ok(());
            };
            if !self.is_in_question(found, rowid) {
                return Ok(());
            }
            let Some(theirs) = self.marks_in(self.old, rowid)? else { return Ok(()) };
            let differs = fields.zip(&marks).any(|(field, mark)| {
                mark.is_some_and(|at| field.value().compare(&from_sql(theirs[at].as_ref())).is_ne())
            });
            let heard = self.by_indexes.entry(rowid).or_default();
            if differs {
                *heard = Sameness::Other;
            } else if is_telling {
                *heard = Sameness::Same.max(*heard);
            }
            Ok(())
        })?;
        Ok(())
    }

    /// The word index knows how many words each row has.
    fn hear_lengths(
        &mut self,
        pages: &ImagePages<'_>,
        found: &Found,
        (name, root): (&str, u32),
    ) -> Result<()> {
        let mut differs = self.old.prepare(&format!("SELECT sz <> ? FROM {name} WHERE id = ?"))?;
        let mut taken = PageSet::new(pages.count());
        tree::walk(pages, (root, TreeKind::Table), Chains::Skip, &mut taken, &mut |cell| {
            let size = Fields::new(cell.local).and_then(|mut fields| fields.nth(1)?.whole());
            if let Some(Value::Blob(size)) = size
                && self.is_in_question(found, cell.rowid)
                && differs.query_row((size, cell.rowid), |row| row.get(0)).optional()?
                    == Some(Some(true))
            {
                self.by_lengths.insert(cell.rowid, Sameness::Other);
            }
            Ok(())
        })?;
        Ok(())
    }

    /// How the nearest whole row that meets `condition` compares with the snapshot's of its id.
    fn neighbour(&self, rowid: i64, condition: &str) -> Result<Sameness> {
        let sql = format!("SELECT _rowid_ FROM {} WHERE {condition}", self.table.target());
        let mut query = self.db.prepare_cached(&sql)?;
        for id in query.query_map([rowid], |row| row.get(0))? {
            let id = id?;
            if self.partial.binary_search(&id).is_ok() {
                continue;
            }
            let Some(theirs) = self.marks_in(self.old, id)? else { break };
            let is_same = self.marks_in(self.db, id)? == Some(theirs);
            return Ok(if is_same { Sameness::Same } else { Sameness::Other });
        }
        Ok(Sameness::Unknown)
    }

    fn marks_in(&self, db: &Connection, rowid: i64) -> Result<Option<Vec<Mark>>> {
        let names = Vec::from_iter(self.marks.iter().map(|(_, name)| quote(name))).join(", ");
        let sql = format!("SELECT {names} FROM {} WHERE _rowid_ = ?", self.table.target());
        let read = |row: &rusqlite::Row<'_>| {
            (0..self.marks.len()).map(|at| row.get_ref(at).map(Mark::of)).collect()
        };
        Ok(db.prepare_cached(&sql)?.query_row([rowid], read).optional()?)
    }
}

/// A value that outlives its row. Text is bytes, since nothing makes it UTF-8.
#[derive(PartialEq)]
enum Mark {
    Text(Vec<u8>),
    Other(Owned),
}

impl Mark {
    fn of(value: ValueRef<'_>) -> Self {
        match value {
            ValueRef::Text(text) => Self::Text(text.into()),
            ValueRef::Null => Self::Other(Owned::Null),
            ValueRef::Integer(number) => Self::Other(number.into()),
            ValueRef::Real(number) => Self::Other(number.into()),
            ValueRef::Blob(bytes) => Self::Other(bytes.to_vec().into()),
        }
    }

    fn as_ref(&self) -> ValueRef<'_> {
        match self {
            Self::Text(text) => ValueRef::Text(text),
            Self::Other(value) => value.into(),
        }
    }
}

/// Whether both stores declare the word index, and feed it, in the same way.
fn counts_words_alike(main: MainTable, ours: &[SchemaObject], theirs: &[SchemaObject]) -> bool {
    main.lengths_depend_on.iter().all(|&name| {
        let [ours, theirs] = [ours, theirs]
            .map(|schema| schema.iter().find(|object| object.name == name).map(|o| &o.sql));
        ours == theirs
    })
}
