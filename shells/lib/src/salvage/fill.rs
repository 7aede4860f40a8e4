//! Adding from a snapshot what the damage took, and nothing that was deleted since.

use std::path::Path;

use rusqlite::types::ValueRef;
use rusqlite::{Connection, params_from_iter};
use statekeep_format::page::TreeKind;
use statekeep_format::record::Value;
use statekeep_format::salvage::{Affinity, Testimony};

use super::copy::{Tally, insert_sql};
use super::survey::{Found, Survey};
use super::table::{KEPT_SEQUENCES, SEQUENCES, Table};
use super::witness::Witnesses;
use crate::error::At;
use crate::sqlite::{self, ImagePages, quote};
use crate::{ErrorKind, Progress, Result};

/// Returns why the snapshot was of no use, if it turned out damaged or missing.
pub(super) fn fill(
    db: &Connection,
    pages: &ImagePages<'_>,
    survey: &Survey,
    snapshot: &Path,
    tallies: &mut [Tally],
    progress: &Progress,
) -> Result<Option<String>> {
    let filled = sqlite::open_source(snapshot).and_then(|old| {
        for (found, tally) in survey.tables.iter().zip(tallies) {
            let table = &found.table;
            if table.kind == TreeKind::Index || table.name == SEQUENCES {
                continue;
            }
            let theirs = sqlite::columns(&old, &table.name)?;
            let shared = table.plain_columns().filter(|(_, name)| theirs.iter().any(|c| c == name));
            let filler = Filler { db, old: &old, table, shared: shared.collect() };
            if !filler.shared.is_empty() {
                filler.complete_rows(tally)?;
                if found.has_holes() {
                    let witnesses = Witnesses::of(table, &survey.objects)?;
                    tally.from_snapshot = filler.add_rows(pages, found, &witnesses, progress)?;
                }
            }
        }
        keep_sequences(db, &old)
    });
    match filled.at(snapshot) {
        Err(error) if matches!(error.kind(), ErrorKind::Corrupt | ErrorKind::NotFound) => {
            Ok(Some(error.to_string()))
        }
        other => other.map(|()| None),
    }
}

fn keep_sequences(db: &Connection, old: &Connection) -> Result<()> {
    if sqlite::has_table(old, SEQUENCES)? {
        let mut query = old.prepare("SELECT name, seq FROM sqlite_sequence")?;
        let mut rows = query.query([])?;
        while let Some(row) = rows.next()? {
            let values = [row.get_ref(0)?, row.get_ref(1)?];
            let insert = format!("INSERT OR IGNORE INTO {KEPT_SEQUENCES} VALUES (?, ?)");
            db.execute(&insert, params_from_iter(values))?;
        }
    }
    Ok(())
}

struct Filler<'a> {
    db: &'a Connection,
    old: &'a Connection,
    table: &'a Table,
    /// The columns that both stores have, with their positions in ours.
    shared: Vec<(usize, &'a str)>,
}

impl Filler<'_> {
    /// Selects the rowid, then the shared columns.
    fn select(&self, condition: &str) -> String {
        let names = Vec::from_iter(self.shared.iter().map(|(_, name)| quote(name))).join(", ");
        format!("SELECT _rowid_, {names} FROM {} WHERE {condition}", self.table.target())
    }

    /// Gives rows that were kept in part their ends back.
    fn complete_rows(&self, tally: &mut Tally) -> Result<()> {
        let mut select = self.old.prepare(&self.select("_rowid_ = ?"))?;
        let mut still_partial = Vec::new();
        for &(rowid, cut_at) in &tally.partial {
            let mut rows = select.query([rowid])?;
            let lost = Vec::from_iter((1..).zip(&self.shared).filter(|(_, (at, _))| *at >= cut_at));
            let mut completed = false;
            if let Some(row) = rows.next()?.filter(|_| !lost.is_empty()) {
                let set = Vec::from_iter(lost.iter().map(|(_, c)| format!("{} = ?", quote(c.1))));
                // The first column tells whether the rowid still means the same row.
                let (target, first) = (self.table.target(), quote(self.shared[0].1));
                let update = format!(
                    "UPDATE OR IGNORE {target} SET {} WHERE _rowid_ = ? AND {first} IS ?",
                    set.join(", ")
                );
                let indexes = lost.iter().map(|(index, _)| *index).chain([0, 1]);
                let values = indexes.map(|index| row.get_ref(index));
                let values = values.collect::<rusqlite::Result<Vec<_>>>()?;
                completed =
                    self.db.prepare_cached(&update)?.execute(params_from_iter(values))? == 1;
            }
            if !completed {
                still_partial.push((rowid, cut_at));
            }
        }
        tally.partial = still_partial;
        Ok(())
    }

    fn add_rows(
        &self,
        pages: &ImagePages<'_>,
        found: &Found,
        witnesses: &Witnesses,
        progress: &Progress,
    ) -> Result<u64> {
        let table = self.table;
        let names = ["_rowid_"].into_iter().chain(self.shared.iter().map(|column| column.1));
        let mut insert = self.db.prepare(&insert_sql(table, names))?;
        let mut taken =
            self.db.prepare(&format!("SELECT 1 FROM {} WHERE _rowid_ = ?", table.target()))?;
        let index_of = |name| self.shared.iter().position(|column| column.1 == name).map(|n| n + 1);
        let session = index_of("session_id").filter(|_| table.name == "messages");
        let title = index_of("title").filter(|_| table.name == "sessions");
        let mut select = self.old.prepare(&self.select("_rowid_ BETWEEN ? AND ?"))?;

        // A vacuum may renumber rows that have no id of their own, so all of those are looked at.
        let everything = [i64::MIN..=i64::MAX];
        let ranges = if table.names_rowid() { &found.tree.lost[..] } else { &everything };
        let mut added = 0;
        for range in ranges {
            let mut rows = select.query([range.start(), range.end()])?;
            while let Some(row) = rows.next()? {
                progress.check()?;
                let values = (0..=self.shared.len()).map(|index| row.get_ref(index));
                let mut values = values.collect::<rusqlite::Result<Vec<_>>>()?;
                let rowid = row.get(0)?;
                let is_taken = taken.exists([rowid])?;
                let value = |at: usize| match table.shape.0.get(at)?.affinity {
                    Affinity::Rowid => Some(Value::Integer(rowid)),
                    _ => Some(from_sql(values[1 + self.shared.iter().position(|c| c.0 == at)?])),
                };
                if is_taken && table.names_rowid() {
                    continue;
                }
                let mut testimony = witnesses.ask(pages, rowid, value)?;
                if let (Testimony::Silent, Some(session)) = (testimony, session)
                    && !self.has_session(values[session])?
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
                let mut add = |values: &[ValueRef<'_>]| insert.execute(params_from_iter(values));
                let mut count = add(&values)?;
                // Titles are unique, and another session may have taken this one since.
                if let (0, Some(title)) = (count, title) {
                    values[title] = ValueRef::Null;
                    count = add(&values)?;
                }
                added += count as u64;
            }
        }
        Ok(added)
    }

    fn has_session(&self, id: ValueRef<'_>) -> Result<bool> {
        if !sqlite::has_table(self.db, "sessions")? {
            return Ok(true);
        }
        Ok(self.db.prepare_cached("SELECT 1 FROM sessions WHERE id = ?")?.exists([id])?)
    }
}

fn from_sql(value: ValueRef<'_>) -> Value<'_> {
    match value {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(number) => Value::Integer(number),
        ValueRef::Real(number) => Value::Real(number),
        ValueRef::Text(bytes) => Value::Text(bytes),
        ValueRef::Blob(bytes) => Value::Blob(bytes),
    }
}
