//! Working out what is still missing once every row that could be found is in.

use std::collections::BTreeMap;

use rusqlite::Connection;
use statekeep_format::page::TreeKind;
use statekeep_format::record::{Field, Fields, Value};
use statekeep_format::tree::{self, Chains};
use statekeep_format::{PageSet, Pages};

use super::copy::Tally;
use super::survey::{Found, Survey};
use super::table::SEQUENCES;
use super::witness::Witnesses;
use super::{IdRange, Salvaged, SalvagedTable, SessionLoss, marks};
use crate::Result;
use crate::sqlite::{self, ImagePages};

/// Fills in the report, and gives orphaned messages their placeholder sessions.
///
/// `last_id` is the highest id that a message ever had, if that is known.
pub(super) fn account(
    db: &Connection,
    pages: &ImagePages<'_>,
    survey: &Survey,
    tallies: &[Tally],
    last_id: Option<i64>,
    report: &mut Salvaged,
) -> Result<()> {
    let mut sessions: BTreeMap<String, SessionLoss> = BTreeMap::new();
    let tables = survey.tables.iter().zip(tallies);
    for (found, tally) in tables.filter(|(found, _)| found.table.name != SEQUENCES) {
        let mut table = SalvagedTable {
            name: found.table.name.clone(),
            definition: found.table.definition.clone(),
            from_tree: tally.from_tree,
            from_orphans: tally.from_orphans,
            from_snapshot: tally.from_snapshot,
            completed: tally.completed,
            partial: tally.partial.len() as u64,
            set_aside: tally.set_aside,
            lost: 0,
            lost_is_exact: !found.has_holes(),
            lost_ids: Vec::new(),
        };
        let is_messages = table.name == "messages" && found.table.position("session_id").is_some();
        if !found.tree.lost.is_empty() {
            let gaps = gaps(db, found, last_id.filter(|_| is_messages))?;
            let roll = Roll::call(pages, survey, found, &gaps)?;
            table.lost = roll.missing;
            let adds_up = gaps.is_empty() || roll.entries == Some(table.kept() + table.lost);
            table.lost_is_exact = adds_up && tally.unvouched == 0;
            let ranges = gaps.into_iter().zip(roll.spans);
            table.lost_ids = match table.lost_is_exact {
                true => ranges.filter_map(|(_, span)| span).collect(),
                false => ranges.map(|(gap, _)| gap).collect(),
            };
            for (session, count) in roll.sessions.into_iter().filter(|_| is_messages) {
                sessions.entry(session).or_default().lost_messages = count;
            }
        }
        if is_messages {
            report.partial_messages = tally.partial.iter().map(|row| row.rowid).collect();
            let mut query = db.prepare("SELECT session_id FROM messages WHERE _rowid_ = ?")?;
            for id in &report.partial_messages {
                let session = query.query_row([id], |row| sqlite::lossy_text(row, 0))?;
                sessions.entry(session.unwrap_or_default()).or_default().partial_messages += 1;
            }
        }
        report.tables.push(table);
    }
    report.affected_sessions =
        sessions.into_iter().map(|(session, loss)| SessionLoss { session, ..loss }).collect();
    if report.table("sessions").is_some_and(|sessions| !sessions.lossless()) {
        report.placeholder_sessions = marks::add_placeholders(db, survey)?;
    }
    Ok(())
}

/// The parts of a table's lost ranges that still have no rows.
fn gaps(db: &Connection, found: &Found, last_id: Option<i64>) -> Result<Vec<IdRange>> {
    let target = found.table.target();
    let mut kept = db.prepare(&format!(
        "SELECT _rowid_ FROM {target} WHERE _rowid_ BETWEEN ? AND ? ORDER BY 1"
    ))?;
    let mut gaps = Vec::new();
    for range in &found.tree.lost {
        // SQLite numbers rows from 1.
        let (mut next, end) =
            (*range.start().max(&1), last_id.unwrap_or(i64::MAX).min(*range.end()));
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
    /// How many of the missing rows each session had.
    sessions: BTreeMap<String, u64>,
}

impl Roll {
    fn call(
        pages: &ImagePages<'_>,
        survey: &Survey,
        found: &Found,
        gaps: &[IdRange],
    ) -> Result<Self> {
        let mut roll = Self { spans: vec![None; gaps.len()], ..Self::default() };
        let session = found.table.position("session_id");
        let witnesses = Witnesses::of(&found.table, &survey.objects)?;
        let best = witnesses.indexes.iter().filter_map(|index| {
            let tree = survey.derived.get(&index.root)?;
            let names_session = session.is_some() && index.columns.first() == session.as_ref();
            Some((tree.is_sound(), tree.entries, names_session, index.root))
        });
        let Some((mut whole, entries, names_session, root)) = best.max() else { return Ok(roll) };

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
                if let (true, Some(Value::Text(session))) =
                    (names_session, fields.map(Field::value).next())
                {
                    *roll.sessions.entry(String::from_utf8_lossy(session).into()).or_default() += 1;
                }
            }
            Ok(())
        })?;
        roll.entries = whole.then_some(entries);
        Ok(roll)
    }
}
