use alloc::vec;
use alloc::vec::Vec;

/// A set of one file's page numbers, at a bit a page.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PageSet {
    words: Vec<u64>,
    count: u32,
}

impl PageSet {
    /// An empty set for pages 1 to `count`.
    pub fn new(count: u32) -> Self {
        Self { words: vec![0; count as usize / 64 + 1], count }
    }

    /// Whether `page` is in the set.
    pub fn contains(&self, page: u32) -> bool {
        self.words.get(page as usize / 64).is_some_and(|word| word >> (page % 64) & 1 == 1)
    }

    /// Whether `page` is a page of the file that is not in the set.
    pub fn lacks(&self, page: u32) -> bool {
        (1..=self.count).contains(&page) && !self.contains(page)
    }

    /// Adds `page`. False if it was there already, or is no page of the file.
    pub fn insert(&mut self, page: u32) -> bool {
        let new = self.lacks(page);
        if new {
            self.words[page as usize / 64] |= 1 << (page % 64);
        }
        new
    }

    /// Adds every page of `other`. False if the two had one in common.
    pub fn absorb(&mut self, other: &Self) -> bool {
        let mut common = 0;
        for (mine, theirs) in self.words.iter_mut().zip(&other.words) {
            common |= *mine & theirs;
            *mine |= theirs;
        }
        common == 0
    }

    /// The pages of the file that are not in the set.
    pub fn absent(&self) -> impl Iterator<Item = u32> + '_ {
        (1..=self.count).filter(|page| !self.contains(*page))
    }
}
