//! Reading neighbouring pages together, since a call costs more than the copy of a page.

use alloc::vec::Vec;
use core::cell::RefCell;

use crate::{Geometry, Pages};

/// How many bytes are read at once.
const WINDOW: usize = 64 << 10;

/// Pages that can also be read many at a time.
pub trait Stretches: Pages {
    /// Fills `buffer` with whole pages from `first` on. False if they are not all there.
    fn read_stretch(&self, first: u32, buffer: &mut [u8]) -> Result<bool, Self::Error>;
}

/// The same pages, for a reader that mostly moves forward in small steps. They must not change.
#[derive(Debug)]
pub struct ReadAhead<P> {
    pages: P,
    window: RefCell<Window>,
}

#[derive(Debug, Default)]
struct Window {
    first: u32,
    bytes: Vec<u8>,
    /// The page that was last asked for and not in the window, or the window's last.
    reached: u32,
}

impl<P> ReadAhead<P> {
    /// With nothing read yet.
    pub fn new(pages: P) -> Self {
        Self { pages, window: RefCell::default() }
    }
}

impl Window {
    fn page(&self, number: u32, size: usize) -> Option<&[u8]> {
        self.bytes.chunks_exact(size).nth(number.checked_sub(self.first)? as usize)
    }
}

impl<P: Stretches> Pages for ReadAhead<P> {
    type Error = P::Error;

    fn geometry(&self) -> Geometry {
        self.pages.geometry()
    }

    fn count(&self) -> u32 {
        self.pages.count()
    }

    fn read<'b>(&self, page: u32, buffer: &'b mut [u8]) -> Result<&'b [u8], P::Error> {
        let (window, geometry) = (&mut *self.window.borrow_mut(), self.geometry());
        let size = geometry.page_size();
        if window.page(page, size).is_none() {
            // A tree whose pages are scattered would pay for a window at each of them.
            let is_next = matches!(page.checked_sub(window.reached), Some(1..=2));
            window.reached = page;
            if is_next {
                let mut bytes = core::mem::take(&mut window.bytes);
                bytes.resize(WINDOW, 0);
                if self.pages.read_stretch(page, &mut bytes)? {
                    let reached = page + (WINDOW / size - 1) as u32;
                    *window = Window { first: page, bytes, reached };
                }
            }
        }
        let Some(bytes) = window.page(page, size) else { return self.pages.read(page, buffer) };
        let length = buffer.len().min(geometry.usable());
        buffer[..length].copy_from_slice(&bytes[..length]);
        Ok(&buffer[..length])
    }
}

#[cfg(test)]
mod tests {
    use core::cell::Cell;
    use core::convert::Infallible;

    use super::*;
    use crate::{Bytes, Database};

    struct Counted<'a>(&'a [u8], &'a Cell<u32>);

    impl Bytes for Counted<'_> {
        type Error = Infallible;

        fn size(&self) -> u64 {
            self.0.size()
        }

        fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<(), Infallible> {
            self.1.set(self.1.get() + 1);
            self.0.read_at(offset, buffer)
        }
    }

    /// How many reads it takes to get these pages, which must be as they are without it.
    fn reads(numbers: impl Iterator<Item = u32>) -> u32 {
        let file = Vec::from_iter((0..100 * 4096 - 7).map(|at: u32| (at % 251) as u8));
        let (geometry, count) = (Geometry::new(4096, 8).unwrap(), Cell::new(0));
        let plain = Database::new(&file[..], geometry, None);
        let ahead = ReadAhead::new(Database::new(Counted(&file, &count), geometry, None));
        for (number, length) in numbers.zip([4, 4096, 5000].into_iter().cycle()) {
            let (mut ours, mut theirs) = ([0; 5000], [0; 5000]);
            assert_eq!(
                ahead.read(number, &mut ours[..length]),
                plain.read(number, &mut theirs[..length])
            );
        }
        count.get()
    }

    #[test]
    fn neighbours_share_a_read_and_scattered_pages_do_not() {
        assert_eq!(reads(1..=96), 6);
        assert_eq!(reads((1..=48).map(|n| 2 * n)), 6);
        assert_eq!(reads((1..=20).map(|n| 3 * n)), 20);
        assert_eq!(reads(90..=102), 11);
        assert_eq!(reads([0, u32::MAX - 1, u32::MAX].into_iter()), 0);
    }
}
