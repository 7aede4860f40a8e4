//! Pages and records made by hand, each wrong in one way.

use statekeep_format::fts::Structure;
use statekeep_format::page::{Page, TreeKind};
use statekeep_format::tree::{self, Chains};
use statekeep_format::{Database, Geometry, PageSet};

const SIZE: usize = 512;

fn geometry() -> Geometry {
    Geometry::new(SIZE, 0).unwrap()
}

/// A table's page with these cells: an interior one if it has a `right` child.
fn page(cells: &[Vec<u8>], right: Option<u32>) -> Vec<u8> {
    let mut head = vec![if right.is_some() { 5 } else { 13 }, 0, 0, 0, cells.len() as u8];
    let (mut bytes, mut start, mut pointers) = (vec![0; SIZE], SIZE, Vec::new());
    for cell in cells {
        start -= cell.len();
        bytes[start..][..cell.len()].copy_from_slice(cell);
        pointers.extend((start as u16).to_be_bytes());
    }
    head.extend((start as u16).to_be_bytes().into_iter().chain([0]));
    head.extend(right.into_iter().flat_map(u32::to_be_bytes).chain(pointers));
    bytes[..head.len()].copy_from_slice(&head);
    bytes
}

fn leaf(rowid: u8) -> Vec<u8> {
    page(&[vec![2, rowid, 2, 0]], None)
}

/// A file of these pages, from page 2 on.
fn file(pages: &[Vec<u8>]) -> Vec<u8> {
    [vec![0; SIZE], pages.concat()].concat()
}

#[test]
fn a_leaf_whose_rows_belong_left_of_its_parents_key_is_out_of_place() {
    for (rowid, bad_pages) in [(6, &[][..]), (5, &[4]), (4, &[4])] {
        let bytes = file(&[page(&[vec![0, 0, 0, 3, 5]], Some(4)), leaf(5), leaf(rowid)]);
        let (pages, mut taken) = (Database::new(&bytes[..], geometry(), None), PageSet::new(4));
        let root = (2, TreeKind::Table);
        let Ok(tree) = tree::walk(&pages, root, Chains::Skip, &mut taken, &mut |_| Ok(()));
        assert_eq!(tree.bad_pages, bad_pages, "row {rowid}");
    }
}

#[test]
fn a_free_block_must_lie_inside_the_content_area_and_hold_its_own_header() {
    // The content area starts at 500, with 8 bytes before the cell for a block and fragments.
    for (block, size, adds_up) in [(500_u16, 8, true), (400, 8, false), (500, 3, false)] {
        let mut bytes = leaf(1);
        bytes[1..3].copy_from_slice(&block.to_be_bytes());
        bytes[5..7].copy_from_slice(&500_u16.to_be_bytes());
        (bytes[usize::from(block) + 3], bytes[7]) = (size, 8 - size);
        assert_eq!(Page::parse(2, &bytes, geometry()).unwrap().adds_up(), adds_up, "at {block}");
    }
}

#[test]
fn each_segment_needs_an_id_of_its_own_and_pages_in_order() {
    let parses = |second: [u8; 3]| {
        Structure::parse(&[&[0, 0, 0, 0, 1, 2, 0, 0, 2, 1, 1, 1][..], &second].concat()).is_some()
    };
    assert!(parses([2, 1, 1]));
    assert!(!parses([0, 1, 1]) && !parses([2, 2, 1]) && !parses([1, 1, 1]));
}
