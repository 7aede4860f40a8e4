//! Adding from a snapshot what the damage took, and nothing that was deleted since or that
//! what survives contradicts.

use std::collections::HashSet;
use std::path::Path;

use rusqlite::types::ValueRef;
use rusqlite::{Connection, Row};
use statekeep_format::Encoding;
use statekeep_format::page::TreeKind;
use statekeep_format::record::{self, Field, Fields, Value};
use statekeep_format::salvage::{Affinity, Sameness, Testimony};
use statekeep_format::schema::quote;

use super::copy::{Partial, Tally, insert_sql};
use super::reuse::Reuse;
use super::survey::{Found, Survey};
use super::table::{KEPT_SEQUENCES, SEQUENCES, Table};
use super::values::{bound, from_sql};
use super::witness::Witnesses;
use crate::db::{self, ImagePages};
use crate::dialect::MainTable;
use crate::error::{At, ErrorKind, Result};
use crate::progress::Progress;

/// Returns why the snapshot was of no use, if it turned out damaged or missing.
pub(super) fn fill(
    db: &Connection,
    pages: &ImagePages<'_>,
    survey: &Survey<'_>,
    snapshot: &Path,
    tallies: &mut [Tally],
    progress: &Progress,
) -> Result<Option<String>> {
    if survey.encoding != Encoding::Utf8 {
        return Ok(Some("rows in UTF-16 cannot be compared with it".into()));
    }
    let outline = survey.guide.outline();
    let filled = db::open_source(snapshot).and_then(|old| {
        for (found, tally) in survey.tables.iter().zip(tallies) {
            let table = &found.table;
            let is_opaque =
                table.opaque_sql.is_some() || found.indexes.iter().any(|it| it.is_opaque);
            if table.kind == TreeKind::Index
                || table.is_internal()
                || is_opaque
                || table.rowid != "_rowid_"
            {
                continue;
            }
            if tally.partial.is_empty() && !found.has_holes() {
                continue;
            }
            let theirs = db::columns(&old, &table.name)?;
            let shared = table.plain_columns().filter(|(_, name)| theirs.iter().any(|c| c == name));
            let shared = Vec::from_iter(shared);
            if shared.is_empty() {
                continue;
            }
            let witnesses = Witnesses::of(table, &survey.objects, outline)?;
            let mut reuse = table
                .names_rowid()
                .then(|| Reuse::new(db, &old, table, &shared, &tally.partial, outline));
            if let Some(reuse) = &mut reuse {
                reuse.hear(pages, found, &witnesses, &survey.objects)?;
            }
            let filler = Filler {
                db,
                old: &old,
                pages,
                table,
                shared,
                witnesses,
                reuse,
                main: outline.main,
            };
            filler.complete_rows(tally)?;
            if found.has_holes() {
                filler.add_rows(found, tally, progress)?;
            }
        }
        keep_sequences(db, &old, outline.main)
    });
    match filled.at(snapshot) {
        Err(error) if matches!(error.kind(), ErrorKind::Corrupt | ErrorKind::NotFound) => {
            Ok(Some(error.to_string()))
        }
        other => other.map(|()| None),
    }
}

/// All but that of the main table: its being behind the snapshot's is how a rollback shows.
fn keep_sequences(db: &Connection, old: &Connection, main: Option<MainTable>) -> Result<()> {
    if db::has_table(old, SEQUENCES)? {
        let mut query = old.prepare("SELECT name, seq FROM sqlite_sequence WHERE name IS NOT ?")?;
        let mut rows = query.query([main.map(|main| main.name)])?;
        while let Some(row) = rows.next()? {
            let values = [row.get_ref(0)?, row.get_ref(1)?];
            let insert = format!("INSERT OR IGNORE INTO {KEPT_SEQUENCES} VALUES (?, ?)");
            db.execute(&insert, bound(values))?;
        }
    }
    Ok(())
}

struct Filler<'a> {
    db: &'a Connection,
    old: &'a Connection,
    pages: &'a ImagePages<'a>,
    table: &'a Table,
    /// The columns that both stores have, with their positions in ours.
    shared: Vec<(usize, &'a str)>,
    witnesses: Witnesses,
    /// Only for a table whose rows are known by their ids. Other rows have keys of their own.
    reuse: Option<Reuse<'a>>,
    main: Option<MainTable>,
}

impl Filler<'_> {
    /// Selects the rowid, then the shared columns.
    fn select(&self, condition: &str) -> String {
        let names = Vec::from_iter(self.shared.iter().map(|(_, name)| quote(name))).join(", ");
        format!("SELECT _rowid_, {names} FROM {} WHERE {condition}", self.table.target())
    }

    /// The value at a stored position of a row that [`Self::select`] gave.
    fn value_at<'v>(&self, row: &[ValueRef<'v>], at: usize) -> Option<Value<'v>> {
        if self.table.shape.0.get(at)?.affinity == Affinity::Rowid {
            return Some(from_sql(row[0]));
        }
        Some(from_sql(row[1 + self.shared.iter().position(|column| column.0 == at)?]))
    }

    fn values<'r>(&self, row: &'r Row<'_>) -> rusqlite::Result<Vec<ValueRef<'r>>> {
        (0..=self.shared.len()).map(|index| row.get_ref(index)).collect()
    }

    /// What the indexes say of the snapshot's row, and whether its id still means that row.
    fn inquire(&self, rowid: i64, row: &[ValueRef<'_>]) -> Result<(Vec<Testimony>, Sameness)> {
        let heard = self.witnesses.ask_each(self.pages, rowid, |at| self.value_at(row, at))?;
        let sameness = match &self.reuse {
            Some(reuse) => reuse.sameness(rowid)?,
            None if heard.contains(&Testimony::Present) => Sameness::Same,
            None => Sameness::Unknown,
        };
        Ok((heard, sameness))
    }

    /// Gives rows that were kept in part their ends back.
    fn complete_rows(&self, tally: &mut Tally) -> Result<()> {
        let mut whole = HashSet::new();
        for partial in &tally.partial {
            if !self.complete(partial)? {
                continue;
            }
            tally.completed += 1;
            let fields = Fields::new(&partial.start).into_iter().flatten().enumerate();
            let mut cut = fields.filter(|(_, field)| matches!(field, Field::Cut(_)));
            // A column that is newer than the snapshot stays lost.
            if cut.all(|(at, _)| self.shared.iter().any(|column| column.0 == at)) {
                whole.insert(partial.rowid);
            }
        }
        tally.partial.retain(|partial| !whole.contains(&partial.rowid));
        Ok(())
    }

    /// False unless the snapshot has a row of which all that survives of this one is true.
    fn complete(&self, partial: &Partial) -> Result<bool> {
        let mut select = self.old.prepare_cached(&self.select("_rowid_ = ?"))?;
        let mut rows = select.query([partial.rowid])?;
        let Some(row) = rows.next()? else { return Ok(false) };
        let values = self.values(row)?;
        let (heard, sameness) = self.inquire(partial.rowid, &values)?;
        // A record has NULL where its rowid is.
        let stored = |at| self.table.plain_columns().any(|column| column.0 == at);
        let agrees =
            record::agrees(&partial.start, |at| self.value_at(&values, at).filter(|_| stored(at)));
        if !(agrees && sameness.admits(&heard)) {
            return Ok(false);
        }
        let lost =
            self.shared.iter().zip(&values[1..]).filter(|((at, _), _)| *at >= partial.cut_at);
        let (set, ends): (Vec<_>, Vec<_>) =
            lost.map(|((_, name), value)| (format!("{} = ?", quote(name)), *value)).unzip();
        if set.is_empty() {
            return Ok(false);
        }
        let (target, set) = (self.table.target(), set.join(", "));
        let update = format!("UPDATE OR IGNORE {target} SET {set} WHERE _rowid_ = ?");
        let parameters = bound(ends.into_iter().chain([values[0]]));
        Ok(self.db.prepare_cached(&update)?.execute(parameters)? == 1)
    }

    fn add_rows(&self, found: &Found, tally: &mut Tally, progress: &Progress) -> Result<()> {
        let table = self.table;
        let names = ["_rowid_"].into_iter().chain(self.shared.iter().map(|column| column.1));
        let mut insert = self.db.prepare(&insert_sql(table, names, Encoding::Utf8))?;
        let mut taken =
            self.db.prepare(&format!("SELECT 1 FROM {} WHERE _rowid_ = ?", table.target()))?;
        let index_of = |name| self.shared.iter().position(|column| column.1 == name).map(|n| n + 1);
        let group = self
            .main
            .filter(|main| main.name == table.name)
            .and_then(|main| Some((main.groups, index_of(main.group)?)));
        let title = self
            .main
            .filter(|main| main.groups == table.name)
            .and_then(|main| index_of(main.group_title));
        let mut select = self.old.prepare(&self.select("_rowid_ BETWEEN ? AND ?"))?;

        // A vacuum may renumber rows that have no id of their own, so all of those are looked at.
        let everything = [i64::MIN..=i64::MAX];
        let ranges = if table.names_rowid() { &found.tree.lost[..] } else { &everything };
        for range in ranges {
            let mut rows = select.query([range.start(), range.end()])?;
            while let Some(row) = rows.next()? {
                progress.check()?;
                let (rowid, mut values) = (row.get(0)?, self.values(row)?);
                let is_taken = taken.exists([rowid])?;
                if is_taken && table.names_rowid() {
                    continue;
                }
                let (heard, sameness) = self.inquire(rowid, &values)?;
                if !sameness.admits(&heard) {
                    continue;
                }
                let mut testimony = Testimony::of_all(&heard);
                if let (Testimony::Silent, Some((groups, at))) = (testimony, group)
                    && !self.has_group(groups, values[at])?
                {
                    testimony = Testimony::Absent;
                }
                if !testimony.admits_older_row(!is_taken && found.tree.lost_range(rowid).is_some())
                {
                    continue;
                }
                if is_taken {
                    values[0] = ValueRef::Null;
                }
                let mut add =
                    |values: &[ValueRef<'_>]| insert.execute(bound(values.iter().copied()));
                let mut count = add(&values)?;
                // Titles are unique, and another group may have taken this one since.
                if let (0, Some(title)) = (count, title) {
                    values[title] = ValueRef::Null;
                    count = add(&values)?;
                }
                tally.from_snapshot += count as u64;
                tally.unvouched += u64::from(count > 0 && sameness != Sameness::Same);
            }
        }
        Ok(())
    }

    fn has_group(&self, groups: &str, id: ValueRef<'_>) -> Result<bool> {
        if !db::has_table(self.db, groups)? {
            return Ok(true);
        }
        Ok(self
            .db
            .prepare_cached(&format!("SELECT 1 FROM {groups} WHERE id = ?"))?
            .exists(bound([id]))?)
    }
}
