//! Finding which pages of a damaged file hold which table's rows.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::path::Path;

use statekeep_format::page::{Page, TreeKind};
use statekeep_format::record::{Field, Fields, Value};
use statekeep_format::salvage::{Orphans, Payloads};
use statekeep_format::schema::SchemaObject;
use statekeep_format::tree::{self, Chains, Tree};
use statekeep_format::{Encoding, Header, PageSet, Pages, header};

use super::catalog::{self, Catalog};
use super::index::Index;
use super::roots::{self, Typing};
use super::strays::{self, Stray};
use super::table::{SEQUENCES, Table};
use super::{Definition, Donors, adopt};
use crate::db::ImagePages;
use crate::dialect::{Dialect, Evidence, Extent, Guide, Plain};
use crate::error::Result;
use crate::progress::Progress;
use crate::search::STAGING;

/// The lost range of a table of which any row may be missing.
pub(super) const EVERY_ROWID: RangeInclusive<i64> = i64::MIN..=i64::MAX;

/// One table, and where its rows are.
#[derive(Debug)]
pub(super) struct Found {
    pub(super) table: Table,
    /// Its root page; or, when that is not known, the top of each orphaned tree of its shape.
    pub(super) roots: Vec<u32>,
    pub(super) roots_are_orphans: bool,
    pub(super) tree: Tree,
    /// The orphaned leaves that it has claimed.
    pub(super) leaves: Vec<u32>,
    pub(super) indexes: Vec<Index>,
}

impl Found {
    pub(super) fn new(table: Table, roots: Vec<u32>, tree: Tree) -> Self {
        Self {
            table,
            roots,
            roots_are_orphans: false,
            tree,
            leaves: Vec::new(),
            indexes: Vec::new(),
        }
    }

    /// Whether rows may have been missed.
    pub(super) fn has_holes(&self) -> bool {
        !self.tree.lost.is_empty()
            || (self.table.kind == TreeKind::Index && !self.tree.bad_pages.is_empty())
    }
}

/// All that is known of a file before a row is copied.
pub(super) struct Survey<'a> {
    pub(super) dialect: &'a dyn Dialect,
    /// What the dialect knows of this file, which may be nothing.
    pub(super) guide: &'a dyn Guide,
    pub(super) is_recognised: bool,
    pub(super) encoding: Encoding,
    /// Whether the file is of a format before 4, in which every index ascends.
    pub(super) is_legacy: bool,
    /// Whether its own header, and no guess, says that it is in WAL mode.
    pub(super) is_wal_for_sure: bool,
    /// The file's header, or the best guess at it.
    pub(super) header: Header,
    /// The file's own objects, then any that a donor supplied.
    pub(super) objects: Vec<SchemaObject>,
    pub(super) tables: Vec<Found>,
    /// The walk of each tree that is not copied, by root page.
    pub(super) derived: HashMap<u32, Tree>,
    /// Whether an orphan is certainly no free page.
    pub(super) free_pages_known: bool,
    /// Orphaned leaves of some table whose definition is lost.
    pub(super) strays: Vec<Stray>,
    pub(super) schema_is_whole: bool,
    /// Whether an orphan may be of a table of which nothing is known.
    pub(super) has_unknown_tables: bool,
    /// The tables whose definitions are in the schema, and cannot be read.
    pub(super) undefined: Vec<SchemaObject>,
    pub(super) tables_may_be_missing: bool,
    pub(super) payloads: Payloads,
}

impl<'a> Survey<'a> {
    pub(super) fn take(
        pages: &ImagePages<'_>,
        (path, header, stated): (&Path, Option<Header>, Option<Encoding>),
        dialect: &'a dyn Dialect,
        donors: &Donors,
        progress: &Progress,
    ) -> Result<Self> {
        let geometry = pages.geometry();
        let mut taken = PageSet::new(pages.count());
        let has_maps = header::is_pointer_map(pages.read(2, &mut [0; 5])?);
        let guess = Header { largest_root: has_maps.into(), ..Header::new(geometry) };
        let assumed = header.unwrap_or(guess);
        let maps = geometry.pointer_maps(if assumed.largest_root > 0 { pages.count() } else { 0 });
        for page in maps.chain([geometry.lock_page()]) {
            taken.insert(page);
        }

        let catalog = Catalog::recover(pages, header, &mut taken)?;
        let extent = if catalog.complete { Extent::Whole } else { Extent::Remains };
        let mut survey = Self {
            header: assumed,
            dialect,
            guide: &Plain,
            is_recognised: false,
            encoding: catalog.encoding.or(stated).unwrap_or_default(),
            is_legacy: header.is_some()
                && header::is_legacy(pages.read(1, &mut [0; header::LENGTH])?),
            is_wal_for_sure: Header::parse(pages.read(1, &mut [0; header::LENGTH])?)
                .is_some_and(|it| it.wal),
            has_unknown_tables: false,
            undefined: Vec::new(),
            objects: catalog.objects,
            tables: Vec::new(),
            derived: HashMap::new(),
            free_pages_known: false,
            strays: Vec::new(),
            schema_is_whole: false,
            tables_may_be_missing: false,
            payloads: Payloads::new(pages),
        };
        survey.recognise(path, extent, &[]);
        survey.walk_trees(pages, &mut taken, progress)?;
        for found in &mut survey.tables {
            if roots::is_outnumbered(found, &survey.objects, &survey.derived) {
                found.tree.lost = vec![EVERY_ROWID];
            }
        }
        survey.free_pages_known = catalog::take_free_pages(pages, header, &mut taken)?;
        let orphans = Orphans::find(pages, &mut taken)?;
        progress.check()?;

        let was_dropped = catalog.complete && dialect.dropped_table(&survey.objects).is_some();
        let schema_is_whole = catalog.complete && survey.undefined.is_empty() && !was_dropped;
        survey.schema_is_whole = schema_is_whole;
        let mut adopted = PageSet::new(pages.count());
        if !schema_is_whole {
            let records = first_records(pages, &orphans)?;
            if catalog.encoding.or(stated).is_none() {
                let fields = records.iter().filter_map(|record| Fields::new(record)).flatten();
                survey.encoding = Encoding::guess(fields.filter_map(|field| match field {
                    Field::Whole(Value::Text(text)) => Some(text),
                    _ => None,
                }));
            }
            survey.recognise(path, extent, &records);
            let cut = assumed.page_count.is_some_and(|count| count > pages.count());
            // If only the top of the schema's tree is lost, the orphans show all that was below it.
            let is_top_lost = catalog.bad_pages == [1] && !is_leaf(pages, 1)?;
            let is_found = catalog.complete || (is_top_lost && !survey.objects.is_empty());
            let has_wreckage = cut || has_wreckage(pages, &taken, &catalog.bad_pages)?;
            survey.tables_may_be_missing =
                was_dropped || has_wreckage || !(is_found || survey.is_recognised);
            survey.has_unknown_tables = !survey.is_recognised
                && (survey.tables_may_be_missing || !survey.undefined.is_empty());
            adopt::adopt(&mut survey, pages, &orphans, donors, &mut adopted)?;
        }
        for found in survey.tables.iter_mut().filter(|found| !found.table.is_internal()) {
            found.indexes = Index::all(&found.table, &survey.objects)?;
            for part in found.indexes.iter_mut().flat_map(|index| &mut index.parts) {
                part.descending &= !survey.is_legacy;
            }
        }
        strays::share_out(&mut survey, pages, &orphans, &adopted)?;
        let mut trees =
            survey.tables.iter().map(|found| &found.tree).chain(survey.derived.values());
        if schema_is_whole && survey.free_pages_known && trees.all(|t| t.bad_pages.is_empty()) {
            survey.payloads = Payloads::with_loose_chains(pages, &taken)?;
        }
        // It comes last: whether an old row is wanted depends on whether its group is still there.
        let outline = survey.guide.outline();
        survey.tables.sort_by_key(|found| found.table.as_main(outline).is_some());
        Ok(survey)
    }

    /// Asks the dialect whether the file is one of its application's.
    fn recognise(&mut self, path: &Path, extent: Extent, records: &[Vec<u8>]) {
        let guide = self.dialect.guide(Evidence { path, schema: &self.objects, extent, records });
        if let Some(guide) = guide.filter(|_| self.encoding == Encoding::Utf8) {
            (self.guide, self.is_recognised) = (guide, true);
        }
    }

    /// Whether an object is part of the dialect's search, and so is made anew rather than copied.
    pub(super) fn is_search(&self, object: &SchemaObject) -> bool {
        self.guide.is_derived(object) || object.name.starts_with(STAGING)
    }

    /// Whether it is an index that only the file's own program could make.
    pub(super) fn is_opaque(&self, object: &SchemaObject) -> bool {
        let mut indexes = self.tables.iter().flat_map(|found| &found.indexes);
        object.kind == "index" && indexes.any(|index| index.is_opaque && index.name == object.name)
    }

    /// Whether the file still says which ids it has given out.
    pub(super) fn has_own_sequences(&self) -> bool {
        let own = self.tables.iter().find(|found| found.table.name == SEQUENCES);
        own.is_some_and(|found| found.tree.is_sound() && found.tree.entries > 0)
    }

    pub(super) fn found_nothing(&self) -> bool {
        let is_bare = |found: &Found| {
            found.table.definition != Definition::File
                && found.tree.entries == 0
                && found.leaves.is_empty()
        };
        let has_schema = self.schema_is_whole && !self.objects.is_empty();
        !has_schema && self.strays.is_empty() && self.tables.iter().all(is_bare)
    }

    /// Walks every tree that the schema names.
    fn walk_trees(
        &mut self,
        pages: &ImagePages<'_>,
        taken: &mut PageSet,
        progress: &Progress,
    ) -> Result<()> {
        let search = Vec::from_iter(self.objects.iter().filter(|o| self.is_search(o)));
        let is_copied = |object: &SchemaObject| {
            object.kind == "table" && !search.iter().any(|part| part.name == object.name)
        };
        // Real tables go first, so that a stray pointer in an index cannot take a page of theirs.
        let mut stored: Vec<_> = self.objects.iter().filter(|o| o.root_page != 0).collect();
        stored.sort_by_key(|object| !is_copied(object));
        let define = |object: &&SchemaObject| {
            let define = || Table::define(&object.name, &object.sql, Definition::File);
            is_copied(object).then(define).flatten()
        };
        let tables: Vec<_> = stored.iter().map(define).collect();
        let typing = if self.is_recognised { Typing::AsDeclared } else { Typing::Any };
        for (done, (object, table)) in stored.iter().zip(&tables).enumerate() {
            progress.report("Mapping the damage", done as u64, stored.len() as u64)?;
            if is_copied(object) && table.is_none() {
                self.undefined.push((*object).clone());
                continue;
            }
            let root =
                (object.root_page, table.as_ref().map_or(object.tree_kind(), |table| table.kind));
            let is_anothers =
                |table| roots::is_anothers(pages, root.0, table, tables.iter().flatten(), typing);
            let is_own = table.as_ref().map(is_anothers).transpose()? != Some(true);
            let tree = if !is_own {
                Tree { lost: vec![EVERY_ROWID], bad_pages: vec![root.0], ..Tree::default() }
            } else {
                tree::walk(pages, root, Chains::Follow, taken, &mut |_| progress.check())?
            };
            // Statistics only guide the query planner, and would fit any orphan.
            match table.clone().filter(|it| !it.name.starts_with("sqlite_stat") || tree.is_sound())
            {
                Some(table) => self.tables.push(Found::new(
                    table,
                    Vec::from_iter(is_own.then_some(root.0)),
                    tree,
                )),
                None => drop(self.derived.insert(root.0, tree)),
            }
        }
        Ok(())
    }
}

fn is_leaf(pages: &ImagePages<'_>, number: u32) -> Result<bool> {
    let mut buffer = vec![0; pages.geometry().usable()];
    let page = Page::parse(number, pages.read(number, &mut buffer)?, pages.geometry());
    Ok(page.is_some_and(|page| page.is_leaf() && page.sound_cells().next().is_some()))
}

/// The start of the first record of some orphans, from all over the file.
fn first_records(pages: &ImagePages<'_>, orphans: &Orphans) -> Result<Vec<Vec<u8>>> {
    let (mut buffer, mut records) = (vec![0; pages.geometry().usable()], Vec::new());
    for orphan in orphans.0.iter().step_by(orphans.0.len() / 4096 + 1) {
        let page =
            Page::parse(orphan.page, pages.read(orphan.page, &mut buffer)?, pages.geometry());
        records.extend(page.and_then(|page| page.sound_cell(0)).map(|cell| cell.local.to_vec()));
    }
    Ok(records)
}

/// Whether any page that nothing accounts for, other than the schema's, has been destroyed.
fn has_wreckage(pages: &ImagePages<'_>, taken: &PageSet, schema_pages: &[u32]) -> Result<bool> {
    let mut buffer = vec![0; pages.geometry().usable()];
    for page in taken.absent().filter(|page| !schema_pages.contains(page)) {
        // The overflow of a lost schema row is loose, but starts with a link like any other.
        let bytes = pages.read(page, &mut buffer)?;
        let link = bytes.first_chunk().map_or(u32::MAX, |link| u32::from_be_bytes(*link));
        if link > pages.count() || bytes.iter().all(|byte| *byte == 0) {
            return Ok(true);
        }
    }
    Ok(false)
}
