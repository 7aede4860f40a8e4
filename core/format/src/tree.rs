//! Walking a b-tree as far as it stands, and noting which keys its broken parts held.

use alloc::vec;
use alloc::vec::Vec;
use core::cmp::Ordering;
use core::ops::RangeInclusive;

use crate::page::{Cell, Page, TreeKind};
use crate::record::{Fields, Value};
use crate::{PageSet, Pages, be32};

/// SQLite itself gives up at 20 levels.
const DEEPEST: usize = 20;

/// What a walk found.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tree {
    /// The number of records reached.
    pub entries: u64,
    /// Pages that the tree names, but that are missing, malformed or out of place; ascending.
    pub bad_pages: Vec<u32>,
    /// The number of records whose overflow chain does not hold together.
    pub broken_chains: u64,
    /// For a table, the rowids among which rows may have been missed: ascending, and apart.
    pub lost: Vec<RangeInclusive<i64>>,
}

impl Tree {
    /// Whether nothing at all is wrong with it.
    pub fn is_sound(&self) -> bool {
        self.bad_pages.is_empty() && self.broken_chains == 0
    }

    /// The lost range that `rowid` lies in.
    pub fn lost_range(&self, rowid: i64) -> Option<&RangeInclusive<i64>> {
        let index = self.lost.partition_point(|range| *range.end() < rowid);
        self.lost.get(index).filter(|range| range.contains(&rowid))
    }
}

/// Whether a walk also follows overflow chains.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Chains {
    /// Check them, and take their pages.
    Follow,
    /// Leave them to the visitor.
    Skip,
}

/// Calls `visit` on each record of the tree at `root`, and adds its pages to `taken`. The
/// records of a sound tree come in order.
///
/// A page already in `taken` is never entered, so all walks that share a set read a page once.
pub fn walk<P: Pages>(
    pages: &P,
    (root, kind): (u32, TreeKind),
    chains: Chains,
    taken: &mut PageSet,
    visit: &mut dyn FnMut(&Cell<'_>) -> Result<(), P::Error>,
) -> Result<Tree, P::Error> {
    let mut walk = Walk::new(pages, kind, chains, taken, visit);
    walk.descend(root, Bounds::ANY, 0)?;
    walk.tree.lost.extend(walk.gap.from.map(|from| from..=i64::MAX));
    walk.tree.bad_pages.sort_unstable();
    Ok(walk.tree)
}

/// The part of a tree under one page, which can be checked apart from the rest.
#[derive(Clone, Copy, Debug)]
pub struct Branch {
    page: u32,
    kind: TreeKind,
    bounds: Bounds,
    depth: usize,
    leaf_depth: usize,
}

/// Walks only the top of a tree, and returns the rest; `None` if that is not sound. The whole is sound if
/// the branches are too, and no two parts take the same page.
pub fn split<P: Pages>(
    pages: &P,
    (root, kind): (u32, TreeKind),
    taken: &mut PageSet,
    visit: &mut dyn FnMut(&Cell<'_>) -> Result<(), P::Error>,
) -> Result<Option<Vec<Branch>>, P::Error> {
    let mut walk = Walk::new(pages, kind, Chains::Follow, taken, visit);
    walk.branches = Some(Vec::new());
    walk.descend(root, Bounds::ANY, 0)?;
    Ok(walk.branches.filter(|_| walk.tree.is_sound()))
}

impl Branch {
    /// Walks it and its overflow chains as [`walk`] does.
    pub fn is_sound<P: Pages>(
        self,
        pages: &P,
        taken: &mut PageSet,
        visit: &mut dyn FnMut(&Cell<'_>) -> Result<(), P::Error>,
    ) -> Result<bool, P::Error> {
        let mut walk = Walk::new(pages, self.kind, Chains::Follow, taken, visit);
        walk.leaf_depth = Some(self.leaf_depth);
        walk.descend(self.page, self.bounds, self.depth)?;
        Ok(walk.tree.is_sound())
    }
}

/// Adds a record's overflow pages to `taken`. False if the chain is not exactly as long as needed.
pub fn take_chain<P: Pages>(
    pages: &P,
    cell: &Cell<'_>,
    taken: &mut PageSet,
) -> Result<bool, P::Error> {
    let Some(mut page) = cell.overflow else { return Ok(true) };
    for _ in 0..cell.overflow_pages(pages.geometry()) {
        // A page whose link leads nowhere may really be a b-tree's, so it is left for that to take.
        match be32(pages.read(page, &mut [0; 4])?, 0) {
            Some(next) if next <= pages.count() && taken.insert(page) => page = next,
            _ => return Ok(false),
        }
    }
    Ok(page == 0)
}

#[derive(Clone, Copy, Debug)]
struct Bounds {
    above: Option<i64>,
    up_to: i64,
}

impl Bounds {
    const ANY: Self = Self { above: None, up_to: i64::MAX };

    fn contains(self, rowid: i64) -> bool {
        Some(rowid) > self.above && rowid <= self.up_to
    }
}

/// A lost range runs between the sound rows on either side of a fault. The keys in parent pages
/// would be narrower, but they may be the very thing that is damaged.
#[derive(Default)]
struct Gap {
    last_sound: Option<i64>,
    from: Option<i64>,
    /// The number of faulty pages above the current one. Any of them may have mislaid a child.
    faulty_ancestors: usize,
}

struct Walk<'a, P: Pages> {
    pages: &'a P,
    kind: TreeKind,
    chains: Chains,
    taken: &'a mut PageSet,
    visit: &'a mut dyn FnMut(&Cell<'_>) -> Result<(), P::Error>,
    tree: Tree,
    gap: Gap,
    buffers: Vec<Vec<u8>>,
    leaf_depth: Option<usize>,
    /// If there is a list, the two lowest levels are put on it once the first leaf has shown them.
    branches: Option<Vec<Branch>>,
}

impl<'a, P: Pages> Walk<'a, P> {
    fn new(
        pages: &'a P,
        kind: TreeKind,
        chains: Chains,
        taken: &'a mut PageSet,
        visit: &'a mut dyn FnMut(&Cell<'_>) -> Result<(), P::Error>,
    ) -> Self {
        let (tree, gap, buffers) = (Tree::default(), Gap::default(), Vec::new());
        Self {
            pages,
            kind,
            chains,
            taken,
            visit,
            tree,
            gap,
            buffers,
            leaf_depth: None,
            branches: None,
        }
    }

    fn descend(&mut self, number: u32, bounds: Bounds, depth: usize) -> Result<(), P::Error> {
        if let (Some(branches), Some(leaf_depth)) = (&mut self.branches, self.leaf_depth)
            && depth + 1 >= leaf_depth
        {
            branches.push(Branch { page: number, kind: self.kind, bounds, depth, leaf_depth });
            return Ok(());
        }
        if depth > DEEPEST || !self.taken.lacks(number) {
            self.fault(number);
            return Ok(());
        }
        let geometry = self.pages.geometry();
        let mut buffer = self.buffers.pop().unwrap_or_else(|| vec![0; geometry.usable()]);
        let page = Page::parse(number, self.pages.read(number, &mut buffer)?, geometry);
        match page.filter(|page| page.kind == self.kind) {
            Some(page) => self.enter(number, page, bounds, depth)?,
            None => self.fault(number),
        }
        self.buffers.push(buffer);
        Ok(())
    }

    fn enter(
        &mut self,
        number: u32,
        page: Page<'_>,
        bounds: Bounds,
        depth: usize,
    ) -> Result<(), P::Error> {
        let mut cells = Vec::with_capacity(page.cell_count);
        cells.extend(page.sound_cells());
        let by_rowid = self.kind == TreeKind::Table;
        if by_rowid && !cells.iter().all(|cell| bounds.contains(cell.rowid)) {
            // It may be another tree's page. If it is this one's, salvage finds it as an orphan.
            self.fault(number);
            return Ok(());
        }
        self.taken.insert(number);
        let sound = page.adds_up_to(&cells)
            && (depth == 0 || !cells.is_empty())
            && (!by_rowid || cells.is_sorted_by(|a, b| a.rowid < b.rowid))
            && (!page.is_leaf() || *self.leaf_depth.get_or_insert(depth) == depth);
        if !sound {
            self.fault(number);
            self.gap.faulty_ancestors += 1;
        }
        let mut above = bounds.above;
        for cell in &cells {
            if !page.is_leaf() {
                self.descend(cell.child, Bounds { above, up_to: cell.rowid }, depth + 1)?;
                above = Some(cell.rowid);
            }
            if page.is_leaf() || !by_rowid {
                self.record(cell)?;
            }
        }
        if let Some(child) = page.right_child {
            self.descend(child, Bounds { above, ..bounds }, depth + 1)?;
        }
        self.gap.faulty_ancestors -= usize::from(!sound);
        Ok(())
    }

    fn record(&mut self, cell: &Cell<'_>) -> Result<(), P::Error> {
        if self.gap.faulty_ancestors == 0 && Some(cell.rowid) > self.gap.last_sound {
            if let Some(from) = self.gap.from.take().filter(|from| *from < cell.rowid) {
                self.tree.lost.push(from..=cell.rowid - 1);
            }
            self.gap.last_sound = Some(cell.rowid);
        }
        if self.chains == Chains::Follow && !take_chain(self.pages, cell, self.taken)? {
            self.tree.broken_chains += 1;
        }
        self.tree.entries += 1;
        (self.visit)(cell)
    }

    fn fault(&mut self, number: u32) {
        self.tree.bad_pages.push(number);
        if self.kind == TreeKind::Table {
            let after_last = self.gap.last_sound.map_or(i64::MIN, |last| last.saturating_add(1));
            self.gap.from.get_or_insert(after_last);
        }
    }
}

/// Whether the tree at `root` has an entry that starts with `key`; `None` if the way to it is broken.
///
/// An index must be ascending under the BINARY collation. A table's key is its rowid.
pub fn contains<P: Pages>(
    pages: &P,
    (root, kind): (u32, TreeKind),
    key: &[Value<'_>],
) -> Result<Option<bool>, P::Error> {
    let mut buffer = vec![0; pages.geometry().usable()];
    let mut number = root;
    for _ in 0..=DEEPEST {
        let page = Page::parse(number, pages.read(number, &mut buffer)?, pages.geometry());
        let Some(page) = page.filter(|page| page.kind == kind && page.adds_up()) else { break };
        let (mut low, mut high, mut child) = (0, page.cell_count, page.right_child);
        while low < high {
            let middle = low.midpoint(high);
            let Some(cell) = page.sound_cell(middle) else { return Ok(None) };
            match compare(&cell, kind, key) {
                None => return Ok(None),
                Some(Ordering::Less) => low = middle + 1,
                Some(Ordering::Equal) if page.is_leaf() || kind == TreeKind::Index => {
                    return Ok(Some(true));
                }
                Some(_) => (high, child) = (middle, child.and(Some(cell.child))),
            }
        }
        let Some(child) = child else { return Ok(Some(false)) };
        number = child;
    }
    Ok(None)
}

fn compare(cell: &Cell<'_>, kind: TreeKind, key: &[Value<'_>]) -> Option<Ordering> {
    if kind == TreeKind::Table {
        return Some(Value::Integer(cell.rowid).compare(key.first()?));
    }
    let mut fields = Fields::new(cell.local)?;
    for wanted in key {
        let order = fields.next()?.whole()?.compare(wanted);
        if order.is_ne() {
            return Some(order);
        }
    }
    Some(Ordering::Equal)
}
