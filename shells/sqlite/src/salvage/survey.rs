//! Finding which pages of a damaged file hold which table's rows.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use statekeep_format::page::{Page, TreeKind};
use statekeep_format::salvage::{Orphans, Payloads};
use statekeep_format::schema::SchemaObject;
use statekeep_format::tree::{self, Chains, Tree};
use statekeep_format::{Header, PageSet, Pages, header};

use super::catalog::{self, Catalog};
use super::table::{SEQUENCES, Table};
use super::{Definition, Donors, adopt, roots};
use crate::db::ImagePages;
use crate::dialect::{Dialect, Extent, Guide, Plain};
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
}

impl Found {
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
    pub(super) strays: Vec<u32>,
    pub(super) schema_is_whole: bool,
    pub(super) tables_may_be_missing: bool,
    pub(super) payloads: Payloads,
}

impl<'a> Survey<'a> {
    pub(super) fn take(
        pages: &ImagePages<'_>,
        header: Option<Header>,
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
            guide: dialect.guide(&catalog.objects, extent).unwrap_or(&Plain),
            objects: catalog.objects,
            tables: Vec::new(),
            derived: HashMap::new(),
            free_pages_known: false,
            strays: Vec::new(),
            schema_is_whole: false,
            tables_may_be_missing: false,
            payloads: Payloads::new(pages),
        };
        let undefined = survey.walk_trees(pages, &mut taken, progress)?;
        for found in &mut survey.tables {
            if roots::is_outnumbered(found, &survey.objects, &survey.derived) {
                found.tree.lost = vec![EVERY_ROWID];
            }
        }
        survey.free_pages_known = catalog::take_free_pages(pages, header, &mut taken)?;
        let orphans = Orphans::find(pages, &mut taken)?;
        progress.check()?;

        let was_dropped = catalog.complete && dialect.dropped_table(&survey.objects).is_some();
        let schema_is_whole = catalog.complete && undefined.is_empty() && !was_dropped;
        survey.schema_is_whole = schema_is_whole;
        let mut adopted = PageSet::new(pages.count());
        if !schema_is_whole {
            let cut = assumed.page_count.is_some_and(|count| count > pages.count());
            survey.tables_may_be_missing =
                cut || was_dropped || has_wreckage(pages, &taken, &catalog.bad_pages)?;
            adopt::adopt(&mut survey, pages, &orphans, &undefined, donors, &mut adopted)?;
        }
        for leaf in orphans.table_leaves().filter(|leaf| !adopted.contains(*leaf)) {
            if !survey.claim(pages, leaf)? && !schema_is_whole {
                survey.strays.push(leaf);
            }
        }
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

    /// Whether an object is part of the dialect's search, and so is made anew rather than copied.
    pub(super) fn is_search(&self, object: &SchemaObject) -> bool {
        self.guide.is_derived(object) || object.name.starts_with(STAGING)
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
        self.strays.is_empty() && self.tables.iter().all(is_bare)
    }

    /// Walks every tree that the schema names. Returns the tables whose definition is unreadable.
    fn walk_trees(
        &mut self,
        pages: &ImagePages<'_>,
        taken: &mut PageSet,
        progress: &Progress,
    ) -> Result<Vec<SchemaObject>> {
        let search = Vec::from_iter(self.objects.iter().filter(|o| self.is_search(o)));
        let is_copied = |object: &SchemaObject| {
            let internal = object.name.starts_with("sqlite_") && object.name != SEQUENCES;
            object.kind == "table"
                && !internal
                && !search.iter().any(|part| part.name == object.name)
        };
        // Real tables go first, so that a stray pointer in an index cannot take a page of theirs.
        let mut stored: Vec<_> = self.objects.iter().filter(|o| o.root_page != 0).collect();
        stored.sort_by_key(|object| !is_copied(object));
        let define = |object: &&SchemaObject| {
            let define = || Table::define(&object.name, &object.sql, Definition::File);
            is_copied(object).then(define).flatten()
        };
        let tables: Vec<_> = stored.iter().map(define).collect();
        let mut undefined = Vec::new();
        for (done, (object, table)) in stored.iter().zip(&tables).enumerate() {
            progress.report("Mapping the damage", done as u64, stored.len() as u64)?;
            if is_copied(object) && table.is_none() {
                undefined.push((*object).clone());
                continue;
            }
            let root =
                (object.root_page, table.as_ref().map_or(object.tree_kind(), |table| table.kind));
            let is_anothers =
                |table| roots::is_anothers(pages, root.0, table, tables.iter().flatten());
            let is_own = table.as_ref().map(is_anothers).transpose()? != Some(true);
            let tree = if !is_own {
                Tree { lost: vec![EVERY_ROWID], bad_pages: vec![root.0], ..Tree::default() }
            } else {
                tree::walk(pages, root, Chains::Follow, taken, &mut |_| progress.check())?
            };
            match table.clone() {
                Some(table) => {
                    let (roots, leaves) = (Vec::from_iter(is_own.then_some(root.0)), Vec::new());
                    self.tables.push(Found {
                        table,
                        roots,
                        roots_are_orphans: false,
                        tree,
                        leaves,
                    });
                }
                None => drop(self.derived.insert(root.0, tree)),
            }
        }
        Ok(undefined)
    }

    /// Gives an orphaned leaf to the table that it belongs to. False if there is none.
    fn claim(&mut self, pages: &ImagePages<'_>, number: u32) -> Result<bool> {
        let mut buffer = vec![0; pages.geometry().usable()];
        let leaf = Page::parse(number, pages.read(number, &mut buffer)?, pages.geometry());
        let Some((leaf, first)) = leaf.and_then(|leaf| Some((leaf, leaf.sound_cells().next()?)))
        else {
            return Ok(true);
        };
        let mut wanting: Vec<_> = self.tables.iter_mut().filter(|t| t.has_holes()).collect();
        wanting.sort_by_key(|found| found.table.beginning(first.local, self.guide));
        let owner = Orphans::owner(number, leaf, wanting.iter().map(|t| (&t.table.shape, &t.tree)));
        Ok(owner.map(|index| wanting[index].leaves.push(number)).is_some())
    }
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
