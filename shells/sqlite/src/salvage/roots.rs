//! Noticing a tree that is well formed, and yet is not the table's: a misdirected or lost write
//! has put some other sound page at its root.

use std::collections::HashMap;

use statekeep_format::Pages;
use statekeep_format::page::{Page, TreeKind};
use statekeep_format::salvage::{Affinity, Column, Shape};
use statekeep_format::schema::SchemaObject;
use statekeep_format::tree::Tree;

use super::survey::Found;
use super::table::Table;
use crate::db::ImagePages;
use crate::error::Result;

/// Which values a program puts into a column.
#[derive(Clone, Copy)]
pub(super) enum Typing {
    AsDeclared,
    /// Whichever SQLite allows.
    Any,
}

/// Whether the first rows under `root` cannot be `table`'s, and are plainly another's.
pub(super) fn is_anothers<'a>(
    pages: &ImagePages<'_>,
    root: u32,
    table: &Table,
    all: impl Iterator<Item = &'a Table>,
    typing: Typing,
) -> Result<bool> {
    let column = |affinity| Column { affinity, not_null: false, has_default: false };
    let of_search = Shape(vec![column(Affinity::Rowid), column(Affinity::Any)]);
    let (mut number, mut buffer) = (root, vec![0; pages.geometry().usable()]);
    for _ in 0..20 {
        let page = Page::parse(number, pages.read(number, &mut buffer)?, pages.geometry());
        let Some(page) = page.filter(|page| page.kind == TreeKind::Table) else { break };
        if let Some(child) = page.children().next() {
            number = child;
            continue;
        }
        let fit = |shape: &Shape| shape.fit(page.sound_cells().map(|cell| cell.local));
        let suits = |shape: &Shape| fit(shape).is_plausible() && fit(shape).width == shape.0.len();
        let mut others = all.map(|other| &other.shape);
        let cannot_be = match typing {
            Typing::AsDeclared => fit(&table.shape).possible == 0,
            Typing::Any => !page.sound_cells().any(|cell| table.shape.could_hold(cell.local)),
        };
        return Ok(cannot_be && (suits(&of_search) || others.any(suits)));
    }
    Ok(false)
}

/// Whether a table seems whole, while each sound index of all its rows lists more than it has.
pub(super) fn is_outnumbered(
    found: &Found,
    objects: &[SchemaObject],
    derived: &HashMap<u32, Tree>,
) -> bool {
    let indexes = objects.iter().filter(|o| o.is_full_index() && o.table == found.table.name);
    let trees = indexes.filter_map(|index| derived.get(&index.root_page));
    let fewest = trees.filter(|tree| tree.is_sound()).map(|tree| tree.entries).min();
    found.table.kind == TreeKind::Table && !found.has_holes() && fewest > Some(found.tree.entries)
}
