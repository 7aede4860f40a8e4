//! The b-tree pages that nothing leads to any more.

use alloc::vec;
use alloc::vec::Vec;

use super::Shape;
use crate::page::{Page, TreeKind};
use crate::tree::{self, Tree};
use crate::{PageSet, Pages};

/// A b-tree page that no standing tree and no freelist claims.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Orphan {
    /// Its number.
    pub page: u32,
    /// The kind of tree that it was part of.
    pub kind: TreeKind,
    /// Whether it has no children.
    pub is_leaf: bool,
    /// Whether another orphan leads to it.
    pub has_parent: bool,
}

/// Every orphan of a file, in page order.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Orphans(pub Vec<Orphan>);

impl Orphans {
    /// Looks at every page not in `taken`, and adds to it the orphans and their overflow pages.
    pub fn find<P: Pages>(pages: &P, taken: &mut PageSet) -> Result<Self, P::Error> {
        let geometry = pages.geometry();
        let mut buffer = vec![0; geometry.usable()];
        let (mut found, mut children) = (Vec::new(), PageSet::new(pages.count()));
        for number in 1..=pages.count() {
            if taken.contains(number) {
                continue;
            }
            let page = Page::parse(number, pages.read(number, &mut buffer)?, geometry);
            let legible = |page: &Page<'_>| {
                page.adds_up() || (page.is_leaf() && page.sound_cells().next().is_some())
            };
            let Some(page) = page.filter(legible) else { continue };
            taken.insert(number);
            for child in page.children() {
                children.insert(child);
            }
            for cell in page.sound_cells() {
                tree::take_chain(pages, &cell, taken)?;
            }
            let (kind, is_leaf) = (page.kind, page.is_leaf());
            found.push(Orphan { page: number, kind, is_leaf, has_parent: false });
        }
        for orphan in &mut found {
            orphan.has_parent = children.contains(orphan.page);
        }
        Ok(Self(found))
    }

    /// The leaves that may hold rows. Those with a parent come first: if two pages hold the same
    /// row, the one that something leads to is the newer.
    pub fn table_leaves(&self) -> impl Iterator<Item = u32> + '_ {
        let leaves =
            self.0.iter().filter(|orphan| orphan.is_leaf && orphan.kind == TreeKind::Table);
        let (led_to, alone) = (leaves.clone(), leaves);
        let ordered = led_to.filter(|leaf| leaf.has_parent).chain(alone.filter(|l| !l.has_parent));
        ordered.map(|orphan| orphan.page)
    }

    /// The trees that a page is likeliest to be of, where nothing is known of a program's habits:
    /// those that name it, or else those that SQLite would let hold its records.
    ///
    /// Unless there is just one, any choice may put rows where they never were.
    pub fn possible_owners(number: u32, page: Page<'_>, trees: &[(&Shape, &Tree)]) -> Vec<usize> {
        let cells = Vec::from_iter(page.sound_cells());
        let rank = |(shape, tree): &(&Shape, &Tree)| {
            // A page whose keys do not belong where the tree has it was written there by mistake.
            let outside = cells.iter().filter(|cell| tree.lost_range(cell.rowid).is_none());
            let named = tree.bad_pages.contains(&number)
                && (page.kind == TreeKind::Index || outside.count() <= 1);
            let range = cells.first().and_then(|first| tree.lost_range(first.rowid));
            let within = page.kind == TreeKind::Index
                || range.is_some_and(|range| cells.iter().all(|cell| range.contains(&cell.rowid)));
            let fit = shape.fit(cells.iter().map(|cell| cell.local));
            let is_short = fit.width != shape.0.len();
            let could_hold = cells.iter().all(|cell| shape.could_hold(cell.local));
            ((named || within) && (fit.is_plausible() || (could_hold && !is_short)))
                .then_some((!named, is_short))
        };
        let ranks = Vec::from_iter(trees.iter().map(rank));
        let best = ranks.iter().flatten().min();
        (0..trees.len()).filter(|at| best.is_some() && ranks[*at].as_ref() == best).collect()
    }

    /// Which of `tables` an orphaned leaf belongs to, if any.
    ///
    /// A table that names the page itself has the first claim. Otherwise all of the page's keys must
    /// lie in one lost range: a page that straddles a row which still stands is an old one.
    pub fn owner<'t>(
        number: u32,
        leaf: Page<'_>,
        tables: impl IntoIterator<Item = (&'t Shape, &'t Tree)>,
    ) -> Option<usize> {
        let first = leaf.sound_cells().next()?.rowid;
        let claims = tables.into_iter().enumerate().filter_map(|(index, (shape, tree))| {
            let named = tree.bad_pages.binary_search(&number).is_ok();
            let range = tree.lost_range(first);
            let within = range.is_some_and(|r| leaf.sound_cells().all(|c| r.contains(&c.rowid)));
            let fit = (named || within).then(|| shape.fit(leaf.sound_cells().map(|c| c.local)))?;
            let rank = (!named, fit.impossible, fit.width != shape.0.len(), fit.oddities);
            fit.is_plausible().then_some((rank, index))
        });
        claims.min().map(|(_, index)| index)
    }
}
