//! One b-tree page and its cells.

use crate::{Geometry, be16, be32, header, record, varint};

/// The largest record that SQLite can store.
const LARGEST_PAYLOAD: u64 = i32::MAX as u64;
const SMALLEST_CELL: usize = 4;

/// The two kinds of b-tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TreeKind {
    /// Keyed by rowid, with records in its leaves.
    Table,
    /// Keyed by the records themselves: an index, or a table `WITHOUT ROWID`.
    Index,
}

/// A page whose b-tree header makes sense. Its cells may still not.
#[derive(Clone, Copy, Debug)]
pub struct Page<'a> {
    bytes: &'a [u8],
    usable: usize,
    header: usize,
    pointers: usize,
    /// The kind of tree that it belongs to.
    pub kind: TreeKind,
    /// The child to the right of every cell; `None` on a leaf.
    pub right_child: Option<u32>,
    /// The number of cells.
    pub cell_count: usize,
}

/// One entry of a page.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cell<'a> {
    /// The child to its left; 0 on a leaf.
    pub child: u32,
    /// Its key in a table; 0 in an index.
    pub rowid: i64,
    /// The length of its whole record.
    pub size: usize,
    /// The start of the record, which lies on the page itself.
    pub local: &'a [u8],
    /// The page on which the rest of the record starts, if there is more.
    pub overflow: Option<u32>,
    footprint: usize,
}

impl<'a> Page<'a> {
    /// Reads the header of page `number`. `bytes` may stop short of the page's end.
    pub fn parse(number: u32, bytes: &'a [u8], geometry: Geometry) -> Option<Self> {
        let usable = geometry.usable();
        let bytes = &bytes[..bytes.len().min(usable)];
        let header = if number == 1 { header::LENGTH } else { 0 };
        let (kind, right_child) = match bytes.get(header)? {
            2 => (TreeKind::Index, Some(be32(bytes, header + 8)?)),
            5 => (TreeKind::Table, Some(be32(bytes, header + 8)?)),
            10 => (TreeKind::Index, None),
            13 => (TreeKind::Table, None),
            _ => return None,
        };
        let pointers = header + if right_child.is_some() { 12 } else { 8 };
        let cell_count = be16(bytes, header + 3)?;
        let page = Self { bytes, usable, header, pointers, kind, right_child, cell_count };
        (page.pointers_end() <= usable).then_some(page)
    }

    /// Whether it has no children.
    pub fn is_leaf(&self) -> bool {
        self.right_child.is_none()
    }

    /// The cell at `index`, if all of it lies on the page.
    #[inline(always)]
    pub fn cell(&self, index: usize) -> Option<Cell<'a>> {
        let whole = self.bytes.get(self.cell_offset(index)?..)?;
        let (mut rest, mut cell) = (whole, Cell::default());
        if !self.is_leaf() {
            cell.child = be32(rest, 0)?;
            rest = &rest[4..];
        }
        if self.is_leaf() || self.kind == TreeKind::Index {
            cell.size = varint::take(&mut rest).filter(|size| *size <= LARGEST_PAYLOAD)? as usize;
        }
        if self.kind == TreeKind::Table {
            cell.rowid = varint::take(&mut rest)? as i64;
        }
        (cell.local, rest) = rest.split_at_checked(self.local_size(cell.size))?;
        if cell.local.len() < cell.size {
            cell.overflow = Some(be32(rest, 0)?);
            rest = &rest[4..];
        }
        cell.footprint = (whole.len() - rest.len()).max(SMALLEST_CELL);
        Some(cell)
    }

    /// The cell at `index`, if its record is also as long as the record's own header says.
    #[inline(always)]
    pub fn sound_cell(&self, index: usize) -> Option<Cell<'a>> {
        let has_record = self.is_leaf() || self.kind == TreeKind::Index;
        self.cell(index).filter(|cell| !has_record || record::adds_up(cell.local, cell.size))
    }

    /// Every sound cell, in order.
    pub fn sound_cells(self) -> impl Iterator<Item = Cell<'a>> {
        (0..self.cell_count).filter_map(move |index| self.sound_cell(index))
    }

    /// The pages below it, left to right.
    pub fn children(self) -> impl Iterator<Item = u32> {
        let cells = if self.is_leaf() { 0 } else { self.cell_count };
        (0..cells).filter_map(move |index| Some(self.cell(index)?.child)).chain(self.right_child)
    }

    /// Whether cells, free blocks and fragments account for exactly the page's content area.
    pub fn adds_up(&self) -> bool {
        self.bytes.len() == self.usable && self.content_end() == Some(self.usable)
    }

    /// The same, given its sound cells. False if those are not all of its cells.
    pub(crate) fn adds_up_to(&self, cells: &[Cell<'_>]) -> bool {
        let end = self.end_of(|index| Some(cells.get(index)?.footprint));
        self.bytes.len() == self.usable && end == Some(self.usable)
    }

    /// Where its cells, free blocks and fragments would end if they lay side by side.
    pub(crate) fn content_end(&self) -> Option<usize> {
        self.end_of(|index| Some(self.cell(index)?.footprint))
    }

    fn end_of(&self, footprint: impl Fn(usize) -> Option<usize>) -> Option<usize> {
        let start =
            be16(self.bytes, self.header + 5).map(|at| if at == 0 { 65_536 } else { at })?;
        let mut end = start + usize::from(*self.bytes.get(self.header + 7)?);
        for index in 0..self.cell_count {
            self.cell_offset(index).filter(|at| *at >= start)?;
            end += footprint(index)?;
        }
        let (mut block, mut floor) = (be16(self.bytes, self.header + 1)?, start);
        while block != 0 {
            let size = be16(self.bytes, block + 2)?;
            if block < floor || size < SMALLEST_CELL || block + size > self.usable {
                return None;
            }
            (floor, end) = (block + size + SMALLEST_CELL, end + size);
            block = be16(self.bytes, block)?;
        }
        (start >= self.pointers_end()).then_some(end)
    }

    fn pointers_end(&self) -> usize {
        self.pointers + 2 * self.cell_count
    }

    fn cell_offset(&self, index: usize) -> Option<usize> {
        let pointer = (index < self.cell_count).then(|| self.pointers + 2 * index)?;
        be16(self.bytes, pointer).filter(|at| *at >= self.pointers_end())
    }

    fn local_size(&self, size: usize) -> usize {
        let most = match self.kind {
            TreeKind::Table => self.usable - 35,
            TreeKind::Index => (self.usable - 12) * 64 / 255 - 23,
        };
        if size <= most {
            return size;
        }
        let least = (self.usable - 12) * 32 / 255 - 23;
        let filling_pages = least + (size - least) % (self.usable - 4);
        if filling_pages <= most { filling_pages } else { least }
    }
}

impl Cell<'_> {
    /// How many overflow pages its record needs.
    pub fn overflow_pages(&self, geometry: Geometry) -> usize {
        self.size.saturating_sub(self.local.len()).div_ceil(geometry.usable() - 4)
    }
}
