//! Reading as much of a long record as can be trusted.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::vec;
use alloc::vec::Vec;

use crate::page::{Cell, Page};
use crate::{PageSet, Pages, be32, record};

/// How much of a record was read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recovery {
    /// All of it.
    Whole,
    /// All of it, by joining a broken chain to the one loose chain that fits.
    Rejoined,
    /// Only its start.
    Cut,
}

/// Reads records through their overflow chains.
#[derive(Debug)]
pub struct Payloads {
    /// The first pages of the chains that nothing leads to, by length.
    loose: BTreeMap<usize, Vec<u32>>,
    /// Pages that may still be read. Chains can be made to share pages, so the total is bounded.
    budget: u64,
    buffer: Vec<u8>,
    suspects: u64,
}

impl Payloads {
    /// A reader that joins no broken chains.
    pub fn new<P: Pages>(pages: &P) -> Self {
        let buffer = vec![0; pages.geometry().usable()];
        Self { loose: BTreeMap::new(), budget: u64::from(pages.count()) * 4, buffer, suspects: 0 }
    }

    /// A reader that may join a broken chain to one made of pages not in `taken`.
    ///
    /// That is sound only if no b-tree or freelist page is lost: a lost row's chain is loose too.
    pub fn with_loose_chains<P: Pages>(pages: &P, taken: &PageSet) -> Result<Self, P::Error> {
        let mut reader = Self::new(pages);
        let (mut links, mut led_to) = (BTreeMap::new(), PageSet::new(pages.count()));
        for page in taken.absent() {
            let bytes = pages.read(page, &mut reader.buffer)?;
            if let Some(next) = be32(bytes, 0).filter(|n| *n <= pages.count() && !is_blank(bytes)) {
                links.insert(page, next);
                led_to.insert(next);
            }
        }
        let heads: Vec<u32> = links.keys().copied().filter(|p| !led_to.contains(*p)).collect();
        for head in heads {
            let (mut page, mut length) = (head, 0);
            while let Some(next) = links.remove(&page) {
                (page, length) = (next, length + 1);
            }
            if page == 0 {
                reader.loose.entry(length).or_default().push(head);
            }
        }
        Ok(reader)
    }

    /// Replaces `out` with the cell's record, or with the part of it before the damage.
    pub fn read<P: Pages>(
        &mut self,
        pages: &P,
        cell: &Cell<'_>,
        out: &mut Vec<u8>,
    ) -> Result<Recovery, P::Error> {
        out.clear();
        out.extend_from_slice(cell.local);
        let geometry = pages.geometry();
        let (mut page, mut seen) = (cell.overflow.unwrap_or(0), BTreeSet::new());
        let mut recovery = Recovery::Whole;
        for pages_after in (0..cell.overflow_pages(geometry)).rev() {
            if self.budget == 0 || !seen.insert(page) {
                return Ok(Recovery::Cut);
            }
            self.budget -= 1;
            let bytes = pages.read(page, &mut self.buffer)?;
            let Some(next) = be32(bytes, 0) else { return Ok(Recovery::Cut) };
            let wanted = (cell.size - out.len()).min(geometry.usable() - 4);
            let piece = &bytes[4..bytes.len().min(4 + wanted)];
            let linked =
                if pages_after == 0 { next == 0 } else { (2..=pages.count()).contains(&next) };
            // Pages have no checksums. A bad link is the only sign that a page was overwritten, so
            // such a page is kept only if it still reads as text.
            let trusted = if linked {
                !is_blank(bytes) || record::has_blob(cell.local, piece.len() / 2)
            } else {
                is_text(piece) && Page::parse(page, bytes, geometry).is_none()
            };
            if !trusted {
                return Ok(Recovery::Cut);
            }
            self.suspects += u64::from(is_blank(bytes) && out.last_chunk() != Some(&[0; 4]));
            out.extend_from_slice(piece);
            if piece.len() < wanted {
                return Ok(Recovery::Cut);
            }
            page = if linked || pages_after == 0 {
                next
            } else {
                let Some(sequel) = self.sequel(page, pages_after) else { return Ok(Recovery::Cut) };
                recovery = Recovery::Rejoined;
                sequel
            };
        }
        Ok(recovery)
    }

    /// How many records since the last call were taken as whole although their data turns to
    /// zeros just where their last page begins. A blob may end so, and hardly ever does.
    pub fn take_suspects(&mut self) -> u64 {
        core::mem::take(&mut self.suspects)
    }

    /// Takes the loose chain of this length that starts on the very next page, or is the only one.
    fn sequel(&mut self, after: u32, length: usize) -> Option<u32> {
        let heads = self.loose.get_mut(&length)?;
        let neighbour = heads.binary_search(&after.saturating_add(1)).ok();
        Some(heads.remove(neighbour.or((heads.len() == 1).then_some(0))?))
    }
}

fn is_blank(bytes: &[u8]) -> bool {
    bytes.iter().all(|byte| *byte == 0)
}

/// Allows for characters cut at either end, and for the numbers that follow a record's text.
fn is_text(bytes: &[u8]) -> bool {
    let invalid: usize = bytes.utf8_chunks().map(|chunk| chunk.invalid().len()).sum();
    let zeros = bytes.iter().filter(|byte| **byte == 0).count();
    invalid + zeros <= bytes.len() / 16 + 6
}
