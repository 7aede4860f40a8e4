//! Naming the trees whose rows in the schema are lost.

use std::collections::{BTreeMap, BTreeSet};

use statekeep_format::page::{Page, TreeKind};
use statekeep_format::record::{Field, Fields, Value};
use statekeep_format::salvage::{Claim, Orphans};
use statekeep_format::schema::SchemaObject;
use statekeep_format::tree::{self, Chains, Tree};
use statekeep_format::{PageSet, Pages};

use super::survey::{EVERY_ROWID, Found, Survey};
use super::table::{SEQUENCES, Table};
use super::{Definition, Donors};
use crate::db::{self, ImagePages};
use crate::dialect::{Guide, Layout};
use crate::error::Result;

/// How many records of a table decide its layout.
const SAMPLE: usize = 256;

/// A definition that a lost table may have had.
struct Candidate {
    table: Table,
    /// Its root page in the donor that it came from.
    root: Option<u32>,
    /// Whether it is a donor's, or is what the store's schema version leads us to expect.
    expected: bool,
}

/// The orphaned trees taken for one table's.
#[derive(Default)]
struct Family {
    roots: Vec<u32>,
    tree: Tree,
    sample: Vec<Vec<u8>>,
}

/// Adds to the survey the tables that its schema lacks, and to `adopted` the pages of their trees.
pub(super) fn adopt(
    survey: &mut Survey<'_>,
    pages: &ImagePages<'_>,
    orphans: &Orphans,
    donors: &Donors,
    adopted: &mut PageSet,
) -> Result<()> {
    let (guide, mut schemas) = (survey.guide, Vec::new());
    let kin = donors.kin.iter().filter(|_| survey.is_recognised);
    for path in donors.rows.iter().chain(&donors.schemas).chain(kin) {
        match db::open_source(path).and_then(|db| db::schema(&db)) {
            Ok(objects) => schemas.push((path.as_path(), objects)),
            Err(error) if error.is_obstacle() => return Err(error.at(path)),
            // A donor that is damaged, or gone, is no worse than none.
            Err(_) => {}
        }
    }
    let mut candidates = Vec::new();
    for (path, objects) in &schemas {
        for object in objects.iter().filter(|o| o.is_stored_table() && !survey.is_search(o)) {
            let table = Table::define(&object.name, &object.sql, Definition::Donor(path.into()));
            let root = Some(object.root_page);
            candidates.extend(table.map(|table| Candidate { table, root, expected: true }));
        }
    }
    let mut layouts = guide.layouts(first_value(pages, survey.header.largest_root > 0)?);
    // Any table of names and numbers looks like this one, so only a dialect can vouch for it.
    let sequences = Layout { name: SEQUENCES.into(), sql: String::new(), expected: true };
    layouts.extend(survey.is_recognised.then_some(sequences));
    for Layout { name, sql, expected } in layouts {
        let table = Table::define(&name, &sql, Definition::KnownLayout);
        candidates.extend(table.map(|table| Candidate { table, root: None, expected }));
    }
    let is_lost = |name: &str| !survey.tables.iter().any(|found| found.table.name == name);
    candidates.retain(|c| {
        is_lost(&c.table.name)
            && !c.table.name.starts_with("sqlite_stat")
            && c.table.kind == TreeKind::Table
    });

    let mut families: BTreeMap<String, Family> = BTreeMap::new();
    for top in orphans.0.iter().filter(|o| o.kind == TreeKind::Table && !o.has_parent) {
        let mut own = adopted.clone();
        let (tree, sample) = sample_tree(pages, top.page, &mut own)?;
        let records = Vec::from_iter(sample.iter().map(Vec::as_slice));
        let wants = |found: &Found| found.has_holes() && found.table.shape.surely_fits(&records);
        let wanted_by_defined = survey.tables.iter().any(wants);
        let named = survey.undefined.iter().find(|object| object.root_page == top.page);
        let eligible = candidates.iter().filter(|c| named.is_none_or(|o| o.name == c.table.name));
        let best = best(eligible, &[top.page], &sample, guide, |name| families.contains_key(name));
        if let Some(table) = best.filter(|_| !sample.is_empty() && !wanted_by_defined) {
            let family = families.entry(table.name.clone()).or_default();
            family.roots.push(top.page);
            family.tree = Tree { entries: family.tree.entries + tree.entries, ..tree };
            family.sample.extend(sample.into_iter().take(4 * SAMPLE - family.sample.len()));
            *adopted = own;
        }
    }

    let of_donor =
        schemas.iter().take(1).flat_map(|(_, objects)| objects).map(|o| o.table.as_str());
    let referred_to = survey.objects.iter().map(|object| object.table.as_str());
    let names = guide
        .outline()
        .required_tables
        .iter()
        .copied()
        .chain(of_donor)
        .chain(referred_to)
        .map(String::from);
    let names: BTreeSet<String> = names.chain(families.keys().cloned()).collect();
    for name in names {
        let Family { roots, mut tree, sample } = families.remove(&name).unwrap_or_default();
        let layouts = || candidates.iter().filter(|candidate| candidate.table.name == name);
        let table = best(layouts(), &roots, &sample, guide, |_| false);
        let Some(table) = table.or(layouts().next_back().map(|c| &c.table)) else { continue };
        if (survey.tables_may_be_missing || roots.len() > 1) && name != SEQUENCES {
            tree.lost = vec![EVERY_ROWID];
        }
        survey
            .tables
            .push(Found { roots_are_orphans: true, ..Found::new(table.clone(), roots, tree) });
    }
    if let Some((_, objects)) = schemas.into_iter().find(|(_, objects)| is_twin(survey, objects)) {
        borrow_derived(survey, objects);
    }
    Ok(())
}

/// The definition that suits `sample` best.
fn best<'a>(
    candidates: impl Iterator<Item = &'a Candidate>,
    roots: &[u32],
    sample: &[Vec<u8>],
    guide: &dyn Guide,
    has_rows: impl Fn(&str) -> bool,
) -> Option<&'a Table> {
    let sample = Vec::from_iter(sample.iter().map(Vec::as_slice));
    let ranked = candidates.filter_map(|Candidate { table, root, expected }| {
        let claim = Claim {
            shape: &table.shape,
            same_root: root.is_some_and(|root| roots.contains(&root)),
            expected: *expected,
            has_rows: has_rows(&table.name),
            beginning: table.beginning(sample.first().unwrap_or(&&[][..]), guide),
        };
        Some((claim.rank(&sample)?, table))
    });
    ranked.min_by(|a, b| a.0.cmp(&b.0)).map(|(_, table)| table)
}

/// Walks a tree, keeping the starts of its first records and of its last.
fn sample_tree(
    pages: &ImagePages<'_>,
    root: u32,
    own: &mut PageSet,
) -> Result<(Tree, Vec<Vec<u8>>)> {
    let (mut sample, mut seen) = (Vec::new(), 0);
    let tree = tree::walk(pages, (root, TreeKind::Table), Chains::Skip, own, &mut |cell| {
        if sample.len() < SAMPLE {
            sample.push(cell.local.to_vec());
        } else {
            cell.local.clone_into(&mut sample[SAMPLE / 2 + seen % (SAMPLE / 2)]);
        }
        seen += 1;
        Ok(())
    })?;
    Ok((tree, sample))
}

/// The first value of the oldest table, whose root is the first page after the schema's.
fn first_value(pages: &ImagePages<'_>, has_pointer_maps: bool) -> Result<i64> {
    let (number, mut buffer) =
        (2 + u32::from(has_pointer_maps), vec![0; pages.geometry().usable()]);
    let page = Page::parse(number, pages.read(number, &mut buffer)?, pages.geometry());
    let first = page.and_then(|page| Fields::new(page.sound_cell(0)?.local)?.next());
    Ok(if let Some(Field::Whole(Value::Integer(version))) = first { version } else { 0 })
}

/// Whether a donor's indexes and triggers would find every column that they may name.
fn is_twin(survey: &Survey<'_>, donor: &[SchemaObject]) -> bool {
    let main = survey.guide.outline().main.map(|main| vec![main.groups, main.name]);
    let every = || donor.iter().filter(|it| it.is_stored_table()).map(|it| &*it.name).collect();
    main.unwrap_or_else(every).into_iter().all(|name| {
        let ours = survey.tables.iter().find(|found| found.table.name == name);
        let theirs = donor.iter().find(|object| object.is_stored_table() && object.name == name);
        let theirs = theirs.and_then(|object| Table::define(name, &object.sql, Definition::File));
        ours.zip(theirs).is_some_and(|(ours, theirs)| {
            theirs.columns.iter().all(|column| ours.table.columns.contains(column))
        })
    })
}

fn borrow_derived(survey: &mut Survey<'_>, donor: Vec<SchemaObject>) {
    // The donor's search may have the other layout, and the two must not be mixed.
    let declares_search = |object: &SchemaObject| survey.is_search(object) && object.root_page == 0;
    let search_agrees =
        survey.objects.iter().filter(|o| declares_search(o)).all(|ours| {
            donor.iter().any(|theirs| theirs.name == ours.name && theirs.sql == ours.sql)
        });
    for object in donor.into_iter().filter(|object| !object.is_stored_table()) {
        let is_new = !survey.objects.iter().any(|ours| ours.name == object.name);
        let is_wanted =
            if survey.is_search(&object) { search_agrees } else { object.kind != "table" };
        if is_new && is_wanted {
            survey.objects.push(SchemaObject { root_page: 0, ..object });
        }
    }
}
