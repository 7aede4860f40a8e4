//! The list of pages that hold nothing, though old rows may still be legible on them.

use alloc::collections::BTreeSet;
use alloc::vec;
use alloc::vec::Vec;

use crate::{Header, PageSet, Pages, be32};

/// A page that lists free pages.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Trunk {
    /// Its own number.
    pub page: u32,
    /// The next trunk, or 0.
    pub next: u32,
    /// The free pages that it lists.
    pub leaves: Vec<u32>,
}

impl Trunk {
    /// Reads a page as a trunk of a database of at most `limit` pages.
    pub fn parse(page: u32, bytes: &[u8], limit: u32) -> Option<Self> {
        let (next, count) = (be32(bytes, 0).filter(|next| *next <= limit)?, be32(bytes, 4)?);
        let listed = bytes.get(8..)?.as_chunks::<4>().0.get(..count as usize)?;
        let leaves: Vec<u32> = listed.iter().map(|number| u32::from_be_bytes(*number)).collect();
        let mut seen = BTreeSet::from([page]);
        let sensible = leaves.iter().all(|leaf| (2..=limit).contains(leaf) && seen.insert(*leaf));
        sensible.then_some(Self { page, next, leaves })
    }

    /// The trunk and its leaves.
    pub fn pages(&self) -> impl Iterator<Item = u32> + '_ {
        self.leaves.iter().copied().chain([self.page])
    }
}

/// Adds the pages of the header's freelist to `taken`, as far as the list can be followed.
///
/// True if it was followed to its end, is as long as the header says, and had no page in `taken`.
/// Listed pages that lie past the end of a cut file do not count against it.
pub fn follow<P: Pages>(pages: &P, header: &Header, taken: &mut PageSet) -> Result<bool, P::Error> {
    let limit = pages.count().max(header.page_count.unwrap_or(0));
    let mut buffer = vec![0; pages.geometry().usable()];
    let (mut next, mut found, mut exclusive) = (header.first_trunk, 0, true);
    while next != 0 {
        let trunk = Trunk::parse(next, pages.read(next, &mut buffer)?, limit);
        let Some(trunk) = trunk.filter(|_| taken.lacks(next)) else { return Ok(false) };
        for page in trunk.pages() {
            exclusive &= taken.insert(page) || page > pages.count();
            found += 1;
        }
        next = trunk.next;
    }
    Ok(exclusive && found == u64::from(header.free_count))
}

/// Finds trunks by their shape among the pages not in `taken`, for when the list's start is lost.
///
/// A trunk that lists a taken page is an old one, and is passed over. So is one with no leaves,
/// which looks like any blank page.
pub fn discover<P: Pages>(pages: &P, limit: u32, taken: &PageSet) -> Result<Vec<Trunk>, P::Error> {
    let mut buffer = vec![0; pages.geometry().usable()];
    let mut trunks = Vec::new();
    for page in taken.absent() {
        let trunk = Trunk::parse(page, pages.read(page, &mut buffer)?, limit);
        trunks.extend(trunk.filter(|trunk| {
            !trunk.leaves.is_empty() && !trunk.leaves.iter().any(|leaf| taken.contains(*leaf))
        }));
    }
    Ok(trunks)
}
