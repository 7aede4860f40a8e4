//! Walking every page of a store without SQLite, on every core.

use std::path::Path;
use std::sync::Mutex;

use statekeep_format::page::Page;
use statekeep_format::tree::{self, Branch, Chains};
use statekeep_format::{Header, PageSet, Pages, ReadAhead, freelist};

use crate::db::{Image, ImagePages};
use crate::error::Result;
use crate::progress::Progress;
use crate::salvage::Catalog;
use crate::sys::parallel::{lock, on_every_core};

/// Neighbouring branches often share a read, so a thread takes several at a time.
const BRANCHES_IN_TURN: usize = 16;

/// What a walk shows. SQLite does not account for the pages if the first table on its list is a view
/// or a virtual table, so the last two are findings of our own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Walked {
    /// Every tree is sound, every page has exactly one owner, and the WAL hides no commit.
    Sound,
    /// SQLite must judge.
    #[default]
    Doubtful,
    /// SQLite has opened the file, but with this header it would refuse to write or attach it.
    OddHeader,
    /// This page is in a sound tree, and also on a sound freelist.
    FreeAndInUse(u32),
    /// The trees and the freelist are sound, but this page is in none of them, and has rows.
    Unowned(u32),
}

/// The caller's read transaction holds checkpoints back, so the WAL can start anew only once.
pub(super) fn walk(path: &Path, progress: &Progress) -> Result<Walked> {
    let image = Image::open(path)?;
    let walked = walk_image(&image, progress)?;
    if image.wal_restarted()? { walk_image(&Image::open(path)?, progress) } else { Ok(walked) }
}

fn walk_image(image: &Image, progress: &Progress) -> Result<Walked> {
    let Some(header) = Header::parse(&image.opening()?) else { return Ok(Walked::OddHeader) };
    let pages = ReadAhead::new(pages_of(image, &header));
    let mut free = PageSet::new(pages.count());
    if !freelist::follow(&pages, &header, &mut free)? {
        return Ok(Walked::Doubtful);
    }
    let Some(mut taken) = walk_trees(image, &header, progress)? else {
        let page = free_in_a_sound_tree(image, &header, &free, progress)?;
        return Ok(page.map_or(Walked::Doubtful, Walked::FreeAndInUse));
    };
    if let Some(page) =
        (1..=pages.count()).find(|page| free.contains(*page) && !taken.insert(*page))
    {
        return Ok(Walked::FreeAndInUse(page));
    }
    let mut buffer = vec![0; header.geometry.usable()];
    for number in taken.absent() {
        let page = Page::parse(number, pages.read(number, &mut buffer)?, header.geometry);
        if page.is_some_and(|page| page.sound_cells().next().is_some()) {
            return Ok(Walked::Unowned(number));
        }
    }
    // Left to SQLite: lost pages that hold nothing, what pointer maps say, and a damaged WAL.
    let is_plain = taken.absent().next().is_none()
        && header.largest_root == 0
        && image.stranded().commits == 0;
    Ok(if is_plain { Walked::Sound } else { Walked::Doubtful })
}

/// Walks each tree by itself, since a broken index must not hide that the next write would land on rows.
fn free_in_a_sound_tree(
    image: &Image,
    header: &Header,
    free: &PageSet,
    progress: &Progress,
) -> Result<Option<u32>> {
    let pages = pages_of(image, header);
    let catalog = Catalog::walk(&pages, &mut PageSet::new(pages.count()))?;
    let free = Vec::from_iter((1..=pages.count()).filter(|page| free.contains(*page)));
    let pages = ReadAhead::new(pages);
    for object in catalog.objects.iter().filter(|it| it.root_page != 0 && !free.is_empty()) {
        let (root, mut taken) =
            ((object.root_page, object.tree_kind()), PageSet::new(pages.count()));
        let tree = tree::walk(&pages, root, Chains::Follow, &mut taken, &mut |_| progress.check())?;
        if let Some(page) = free.iter().find(|page| tree.is_sound() && taken.contains(**page)) {
            return Ok(Some(*page));
        }
    }
    Ok(None)
}

/// The pages that are in use, if every tree is sound and no two share one.
fn walk_trees(image: &Image, header: &Header, progress: &Progress) -> Result<Option<PageSet>> {
    let pages = pages_of(image, header);
    let mut taken = PageSet::new(pages.count());
    taken.insert(header.geometry.lock_page());
    if header.largest_root > 0 {
        header.geometry.pointer_maps(pages.count()).for_each(|map| _ = taken.insert(map));
    }
    let catalog = Catalog::walk(&pages, &mut taken)?;
    if !catalog.complete || header.page_count.is_some_and(|count| count != pages.count()) {
        return Ok(None);
    }
    let mut branches = Vec::new();
    for object in catalog.objects.iter().filter(|object| object.root_page != 0) {
        let root = (object.root_page, object.tree_kind());
        match tree::split(&pages, root, &mut taken, &mut |_| progress.check())? {
            Some(more) => branches.extend(more),
            None => return Ok(None),
        }
    }
    let shares = walk_branches(image.reopen()?, header, &branches, progress)?;
    let is_own = |share: &Option<PageSet>| share.as_ref().is_some_and(|share| taken.absorb(share));
    Ok(shares.iter().all(is_own).then_some(taken))
}

/// The pages that each thread took; `None` from one that found a fault.
fn walk_branches(
    image: Image,
    header: &Header,
    branches: &[Branch],
    progress: &Progress,
) -> Result<Vec<Option<PageSet>>> {
    let (image, turns) = (Mutex::new(image), Mutex::new(branches.chunks(BRANCHES_IN_TURN)));
    let work = || {
        let image = lock(&image).reopen()?;
        let pages = ReadAhead::new(pages_of(&image, header));
        let mut taken = PageSet::new(pages.count());
        for branch in std::iter::from_fn(|| lock(&turns).next()).flatten() {
            if !branch.is_sound(&pages, &mut taken, &mut |_| progress.check())? {
                return Ok(None);
            }
        }
        Ok(Some(taken))
    };
    let shares = on_every_core(|| {
        let share = work();
        // After a fault the other threads need not go on.
        lock(&turns).by_ref().for_each(drop);
        share
    });
    shares.into_iter().collect()
}

fn pages_of<'a>(image: &'a Image, header: &Header) -> ImagePages<'a> {
    image.pages(header.geometry).limited_to(header.page_count.unwrap_or(u32::MAX))
}
