//! Walking every page of a store without SQLite, on every core.

use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use statekeep_format::tree::{self, Branch};
use statekeep_format::{Header, PageSet, Pages, ReadAhead, freelist};

use crate::db::{Image, ImagePages};
use crate::error::Result;
use crate::progress::Progress;
use crate::salvage::Catalog;
use crate::sys::parallel::{lock, on_every_core};

/// Neighbouring branches often share a read, so a thread takes several at a time.
const BRANCHES_IN_TURN: usize = 16;

/// Whether every tree is sound, every page has exactly one owner, and the WAL hides no commit.
///
/// The caller's read transaction holds checkpoints back, so the WAL can start anew only once.
pub(super) fn walk(path: &Path, progress: &Progress) -> Result<bool> {
    let image = Image::open(path)?;
    let sound = walk_image(&image, progress)?;
    if image.wal_restarted()? { walk_image(&Image::open(path)?, progress) } else { Ok(sound) }
}

fn walk_image(image: &Image, progress: &Progress) -> Result<bool> {
    if image.stranded().commits > 0 {
        return Ok(false);
    }
    // Pointer maps are left to SQLite.
    let Some(header) = Header::parse(&image.opening()?).filter(|header| header.largest_root == 0)
    else {
        return Ok(false);
    };
    let pages = pages_of(image, &header);
    let mut taken = PageSet::new(pages.count());
    taken.insert(header.geometry.lock_page());
    let catalog = Catalog::walk(&pages, &mut taken)?;
    if !catalog.complete || header.page_count.is_some_and(|count| count != pages.count()) {
        return Ok(false);
    }
    let mut branches = Vec::new();
    for object in catalog.objects.iter().filter(|object| object.root_page != 0) {
        progress.check()?;
        match tree::split(&pages, (object.root_page, object.tree_kind()), &mut taken)? {
            Some(more) => branches.extend(more),
            None => return Ok(false),
        }
    }
    let shares = walk_branches(image.reopen()?, &header, &branches, progress)?;
    Ok(shares.iter().all(|share| share.as_ref().is_some_and(|share| taken.absorb(share)))
        && freelist::follow(&ReadAhead::new(pages), &header, &mut taken)?
        && taken.absent().next().is_none())
}

/// The pages that each thread took; `None` from one that found a fault.
fn walk_branches(
    image: Image,
    header: &Header,
    branches: &[Branch],
    progress: &Progress,
) -> Result<Vec<Option<PageSet>>> {
    let (image, next) = (Mutex::new(image), AtomicUsize::new(0));
    let shares = on_every_core(|| {
        let image = lock(&image).reopen()?;
        let pages = ReadAhead::new(pages_of(&image, header));
        let mut taken = PageSet::new(pages.count());
        let turn = || branches.chunks(BRANCHES_IN_TURN).nth(next.fetch_add(1, Ordering::Relaxed));
        for branch in std::iter::from_fn(turn).flatten() {
            progress.check()?;
            if !branch.is_sound(&pages, &mut taken)? {
                return Ok(None);
            }
        }
        Ok(Some(taken))
    });
    shares.into_iter().collect()
}

fn pages_of<'a>(image: &'a Image, header: &Header) -> ImagePages<'a> {
    image.pages(header.geometry).limited_to(header.page_count.unwrap_or(u32::MAX))
}
