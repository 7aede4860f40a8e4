//! The orphaned pages: giving each to its table, and keeping the rows of those that have none.

use std::collections::{BTreeSet, HashMap};

use rusqlite::Connection;
use statekeep_format::page::{Page, TreeKind};
use statekeep_format::record::{Field, Fields, Value};
use statekeep_format::salvage::{Orphans, Shape};
use statekeep_format::tree::Tree;
use statekeep_format::{PageSet, Pages};

use super::copy::set_aside;
use super::survey::{Found, Survey};
use super::table::Table;
use super::{Definition, SalvageReport, derived, values};
use crate::db::ImagePages;
use crate::error::Result;

/// SQLite allows 2,000 columns, and two are ours.
const WIDEST: usize = 1998;

/// An orphan that no table has claimed.
#[derive(Clone, Copy, Debug)]
pub(super) struct Stray {
    page: u32,
    /// The highest orphan that leads to it. Rows under one such page were in one table.
    top: u32,
}

/// Gives each orphan that holds rows, and is not `adopted`, to a table or to the strays.
pub(super) fn share_out(
    survey: &mut Survey<'_>,
    pages: &ImagePages<'_>,
    orphans: &Orphans,
    adopted: &PageSet,
) -> Result<()> {
    let (mut buffer, mut parents) = (vec![0; pages.geometry().usable()], HashMap::new());
    for orphan in orphans.0.iter().filter(|orphan| !orphan.is_leaf) {
        let page =
            Page::parse(orphan.page, pages.read(orphan.page, &mut buffer)?, pages.geometry());
        parents.extend(page.into_iter().flat_map(Page::children).map(|child| (child, orphan.page)));
    }
    let rivals = broken_indexes(survey);
    // Without the list of free pages, an orphan in a file that has lost nothing is one of those.
    let wants_strays = !survey.schema_is_whole
        || (!survey.is_recognised
            && (survey.free_pages_known || survey.tables.iter().any(Found::has_holes)));
    let keyed = orphans.0.iter().filter(|orphan| orphan.kind == TreeKind::Index);
    for number in orphans.table_leaves().chain(keyed.map(|orphan| orphan.page)) {
        let page = Page::parse(number, pages.read(number, &mut buffer)?, pages.geometry());
        let Some(page) =
            page.filter(|page| !adopted.contains(number) && page.sound_cells().next().is_some())
        else {
            continue;
        };
        let is_stray = match claim(survey, number, page, &rivals) {
            Claimed::Yes => false,
            Claimed::Contested => true,
            Claimed::No => wants_strays,
        };
        if is_stray {
            let ancestors = std::iter::successors(Some(number), |page| parents.get(page).copied());
            survey
                .strays
                .push(Stray { page: number, top: ancestors.take(20).last().unwrap_or(number) });
        }
    }
    Ok(())
}

enum Claimed {
    /// It is one table's, or an index's.
    Yes,
    /// It may be a table's, and there is no telling which.
    Contested,
    No,
}

fn claim(
    survey: &mut Survey<'_>,
    number: u32,
    page: Page<'_>,
    rivals: &[(Shape, Tree)],
) -> Claimed {
    let wants = |found: &&mut Found| found.has_holes() && found.table.kind == page.kind;
    let mut wanting = Vec::from_iter(survey.tables.iter_mut().filter(wants));
    let first = page.sound_cells().next().unwrap_or_default();
    wanting.sort_by_key(|found| found.table.beginning(first.local, survey.guide));
    let mut claims = Vec::from_iter(wanting.iter().map(|found| (&found.table.shape, &found.tree)));
    let owners = if survey.is_recognised && page.kind == TreeKind::Table {
        Vec::from_iter(Orphans::owner(number, page, claims.clone()))
    } else {
        let rivals = rivals.iter().filter(|_| page.kind == TreeKind::Index);
        claims.extend(rivals.map(|(shape, tree)| (shape, tree)));
        Orphans::possible_owners(number, page, &claims)
    };
    // A table whose definition is lost may look just like one that has its own.
    let is_sure =
        |at: usize| !survey.has_unknown_tables || claims[at].1.bad_pages.contains(&number);
    match owners[..] {
        [] => Claimed::No,
        [first, ..] if first >= wanting.len() && is_sure(first) => Claimed::Yes,
        [only] if is_sure(only) => {
            wanting[only].leaves.push(number);
            Claimed::Yes
        }
        _ => Claimed::Contested,
    }
}

/// The damaged trees of entries that are not copied. Their pages look like a table's without rowids.
fn broken_indexes(survey: &Survey<'_>) -> Vec<(Shape, Tree)> {
    let broken = |root: u32| survey.derived.get(&root).filter(|tree| !tree.is_sound()).cloned();
    let mut rivals = Vec::new();
    for Found { table, indexes, .. } in &survey.tables {
        rivals.extend(indexes.iter().filter_map(|it| Some((it.shape(table), broken(it.root?)?))));
    }
    for object in
        survey.objects.iter().filter(|it| it.is_stored_table() && it.tree_kind() == TreeKind::Index)
    {
        let shape = || Some(Table::define(&object.name, &object.sql, Definition::File)?.shape);
        rivals.extend(broken(object.root_page).and_then(|tree| Some((shape()?, tree))));
    }
    rivals
}

/// Keeps the rows of the strays. An application's own are kept raw, and any others as they read.
pub(super) fn keep(
    db: &Connection,
    pages: &ImagePages<'_>,
    survey: &mut Survey<'_>,
    report: &mut SalvageReport,
) -> Result<()> {
    let (mut buffer, mut record, mut tables) =
        (vec![0; pages.geometry().usable()], Vec::new(), BTreeSet::new());
    for &Stray { page: number, top } in &survey.strays {
        let Some(page) = Page::parse(number, pages.read(number, &mut buffer)?, pages.geometry())
        else {
            continue;
        };
        if survey.is_recognised && derived::is_derived(db, survey, page)? {
            continue;
        }
        let rowid =
            |rowid| if page.kind == TreeKind::Table { Value::Integer(rowid) } else { Value::Null };
        for cell in page.sound_cells() {
            survey.payloads.read(pages, &cell, &mut record)?;
            let fields = Vec::from_iter(Fields::new(&record).into_iter().flatten());
            let is_raw = survey.is_recognised && page.kind == TreeKind::Table;
            report.unplaced_rows += 1;
            if is_raw || fields.is_empty() || fields.len() > WIDEST {
                set_aside(db, None, cell.rowid, &record)?;
                continue;
            }
            let table = format!("lost_and_found_{}", fields.len());
            if tables.insert(table.clone()) {
                let columns = String::from_iter((1..=fields.len()).map(|at| format!(", c{at}")));
                db.execute_batch(&format!(
                    "CREATE TABLE IF NOT EXISTS {table}(source_tree, source_rowid{columns})"
                ))?;
            }
            let kept = fields.iter().map(|field| match *field {
                Field::Cut(Value::Integer(_) | Value::Real(_)) => Value::Null,
                Field::Cut(Value::Text(text)) => {
                    Value::Text(survey.encoding.whole_characters(text))
                }
                field => field.value(),
            });
            let row = Vec::from_iter(
                [Value::Integer(top.into()), rowid(cell.rowid)].into_iter().chain(kept),
            );
            let slots = values::slots(survey.encoding, row.len()).join(", ");
            let mut insert = db.prepare_cached(&format!("INSERT INTO {table} VALUES ({slots})"))?;
            values::execute(&mut insert, survey.encoding, &row)?;
        }
    }
    report.lost_and_found = tables.into_iter().collect();
    Ok(())
}
