//! Working out what is still missing once every row that could be found is in.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use rusqlite::Connection;
use statekeep_format::page::TreeKind;
use statekeep_format::record::{Field, Fields, Value};
use statekeep_format::tree::{self, Chains};
use statekeep_format::{PageSet, Pages};

use super::copy::Tally;
use super::survey::{Found, Survey};
use super::witness::Witnesses;
use super::{GroupLoss, IdRange, SalvageReport, SalvagedTable};
use crate::db::{self, ImagePages};
use crate::dialect::MainTable;
use crate::error::Result;

/// Fills in the report, and gives lost groups their placeholders.
///
/// `last_id` is the highest id that a row of the main table ever had, if that is known.
pub(super) fn account(
    db: &Connection,
    pages: &ImagePages<'_>,
    survey: &Survey<'_>,
    tallies: &[Tally],
    last_id: Option<i64>,
    report: &mut SalvageReport,
) -> Result<()> {
    let (outline, mut groups) = (survey.guide.outline(), BTreeMap::<String, GroupLoss>::new());
    let tables = survey.tables.iter().zip(tallies);
    for (found, tally) in tables.filter(|(found, _)| !found.table.is_internal()) {
        let mut table = SalvagedTable {
            name: found.table.name.clone(),
            definition: found.table.definition.clone(),
            from_tree: tally.from_tree,
            from_orphans: tally.from_orphans,
            from_snapshot: tally.from_snapshot,
            completed: tally.completed,
            partial: tally.partial.len() as u64,
            suspect: tally.suspect,
            set_aside: tally.set_aside,
            lost: 0,
            lost_is_exact: !found.has_holes() && !tally.is_disordered,
            lost_ids: Vec::new(),
        };
        let main =
            found.table.as_main(outline).filter(|it| found.table.position(it.group).is_some());
        if !found.tree.lost.is_empty() {
            let gaps = gaps(
                db,
                found,
                first_id(db, survey, found)?..=main.and(last_id).unwrap_or(i64::MAX),
            )?;
            let roll = Roll::call(pages, survey, found, main, &gaps)?;
            table.lost = roll.missing;
            let adds_up = gaps.is_empty() || roll.entries == Some(table.kept() + table.lost);
            table.lost_is_exact = adds_up && tally.unvouched == 0;
            let ranges = gaps.into_iter().zip(roll.spans);
            table.lost_ids = if table.lost_is_exact {
                ranges.filter_map(|(_, span)| span).collect()
            } else {
                ranges.map(|(gap, _)| gap).collect()
            };
            for (key, count) in roll.groups {
                groups.entry(key).or_default().lost = count;
            }
        }
        if let Some(MainTable { name, group, .. }) = main {
            report.partial_rows = tally.partial.iter().map(|row| row.rowid).collect();
            let mut query = db.prepare(&format!("SELECT {group} FROM {name} WHERE _rowid_ = ?"))?;
            for id in &report.partial_rows {
                let key = query.query_row([id], |row| db::lossy_text(row, 0))?;
                groups.entry(key.unwrap_or_default()).or_default().partial += 1;
            }
        }
        report.tables.push(table);
    }
    report.affected_groups =
        groups.into_iter().map(|(key, loss)| GroupLoss { key, ..loss }).collect();
    if outline.main.and_then(|main| report.table(main.groups)).is_some_and(|it| !it.lossless()) {
        report.placeholders = survey.guide.add_placeholders(db)?;
    }
    Ok(())
}

/// The lowest id that a row may have had. SQLite numbers rows from 1, but a program may choose any.
fn first_id(db: &Connection, survey: &Survey<'_>, found: &Found) -> Result<i64> {
    let below = format!("SELECT 1 FROM {} WHERE {} < 1", found.table.target(), found.table.rowid);
    Ok(if survey.is_recognised && !db.prepare(&below)?.exists([])? { 1 } else { i64::MIN })
}

/// The parts of a table's lost ranges, among `ids`, that still have no rows.
fn gaps(db: &Connection, found: &Found, ids: RangeInclusive<i64>) -> Result<Vec<IdRange>> {
    let (target, rowid) = (found.table.target(), found.table.rowid);
    let mut kept = db.prepare(&format!(
        "SELECT {rowid} FROM {target} WHERE {rowid} BETWEEN ? AND ? ORDER BY 1"
    ))?;
    let mut gaps = Vec::new();
    for range in &found.tree.lost {
        let (mut next, end) = (*range.start().max(ids.start()), *range.end().min(ids.end()));
        for id in kept.query_map([next, end], |row| row.get::<_, i64>(0))? {
            let id = id?;
            gaps.extend((next < id).then(|| IdRange { first: next, last: Some(id - 1) }));
            next = id.saturating_add(1);
        }
        gaps.extend(
            (next <= end).then_some(IdRange { first: next, last: (end < i64::MAX).then_some(end) }),
        );
    }
    Ok(gaps)
}

/// What the best surviving index lists in a table's gaps.
#[derive(Default)]
struct Roll {
    /// How many rows the table had, if the index is whole.
    entries: Option<u64>,
    missing: u64,
    /// For each gap, the lowest and highest id listed in it.
    spans: Vec<Option<IdRange>>,
    /// How many of the missing rows each group had.
    groups: BTreeMap<String, u64>,
}

impl Roll {
    fn call(
        pages: &ImagePages<'_>,
        survey: &Survey<'_>,
        found: &Found,
        main: Option<MainTable>,
        gaps: &[IdRange],
    ) -> Result<Self> {
        let mut roll = Self { spans: vec![None; gaps.len()], ..Self::default() };
        let group = main.and_then(|main| found.table.position(main.group));
        let witnesses = Witnesses::of(&found.table, &survey.objects, survey.guide.outline())?;
        let best = witnesses.indexes.iter().filter_map(|index| {
            let tree = survey.derived.get(&index.root)?;
            let names_group = group.is_some() && index.columns.first() == group.as_ref();
            Some((tree.is_sound(), tree.entries, names_group, index.root))
        });
        let Some((mut whole, entries, names_group, root)) = best.max() else { return Ok(roll) };

        let mut taken = PageSet::new(pages.count());
        tree::walk(pages, (root, TreeKind::Index), Chains::Skip, &mut taken, &mut |cell| {
            let fields = Fields::new(cell.local).into_iter().flatten();
            let Some(Field::Whole(Value::Integer(id))) = fields.clone().last() else {
                whole = false;
                return Ok(());
            };
            let gap = gaps.partition_point(|gap| gap.last.is_some_and(|last| last < id));
            if gaps.get(gap).is_some_and(|gap| gap.first <= id) {
                roll.missing += 1;
                let span = roll.spans[gap].get_or_insert(IdRange { first: id, last: None });
                *span = IdRange { first: span.first.min(id), last: span.last.max(Some(id)) };
                if let (true, Some(Value::Text(key))) =
                    (names_group, fields.map(Field::value).next())
                {
                    *roll.groups.entry(String::from_utf8_lossy(key).into()).or_default() += 1;
                }
            }
            Ok(())
        })?;
        roll.entries = whole.then_some(entries);
        Ok(roll)
    }
}
