//! Finding the pages that nothing leads to, and the tables that they were part of.

use std::ops::RangeInclusive;

use statekeep_format::page::TreeKind;
use statekeep_format::salvage::{Orphan, Orphans, Shape};
use statekeep_format::tree::Tree;
use statekeep_format::{PageSet, Pages};

use super::{File, leaf_of, shape};

/// A table at page 2 and its index at page 3, each a root with leaves. One row overflows.
fn table_and_index() -> File {
    File::made_by(
        "CREATE TABLE t(a, b); CREATE INDEX by_a ON t(a);
         WITH n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n WHERE i < 100)
         INSERT INTO t SELECT i * 1000, printf('%.*c', iif(i = 50, 2000, 9), 'x') FROM n",
    )
}

/// The orphans if only the schema stands, and the pages that are then still unclaimed.
fn orphans(file: &File) -> (Orphans, Vec<u32>) {
    let mut taken = PageSet::new(file.pages().count());
    taken.insert(1);
    let Ok(orphans) = Orphans::find(&file.pages(), &mut taken);
    (orphans, taken.absent().collect())
}

#[test]
fn every_page_of_a_lost_tree_is_an_orphan_and_its_overflow_pages_go_with_it() {
    let (file, mut expected) = (table_and_index(), Vec::new());
    for (root, kind) in [(2, TreeKind::Table), (3, TreeKind::Index)] {
        let leaf = |page| Orphan { page, kind, is_leaf: true, has_parent: true };
        expected.push(Orphan { page: root, kind, is_leaf: false, has_parent: false });
        expected.extend(file.page(root).children().map(leaf));
    }
    expected.sort_by_key(|orphan| orphan.page);
    assert_eq!(orphans(&file), (Orphans(expected), Vec::new()));
}

#[test]
fn a_page_that_does_not_add_up_counts_only_if_it_is_a_leaf_with_a_legible_row() {
    let mut file = table_and_index();
    let leaves = Vec::from_iter(file.page(2).children());
    // This byte counts a page's fragments.
    file.bytes_mut(2)[7] += 1;
    file.bytes_mut(leaves[0])[7] += 1;
    file.bytes_mut(leaves[1])[8..].fill(0);
    let found = Vec::from_iter(orphans(&file).0.0.iter().map(|orphan| orphan.page));
    assert_eq!([2, leaves[0], leaves[1]].map(|page| found.contains(&page)), [false, true, false]);
}

#[test]
fn rows_are_read_from_table_leaves_and_first_from_those_with_a_parent() {
    let mut file = table_and_index();
    let mut leaves = Vec::from_iter(file.page(2).children());
    // The first leaf moves to the end of the file, and its old page stays legible.
    let (old, new) = (leaves[0], file.pages().count() + 1);
    file.0.extend(file.bytes(old).to_vec());
    let root = file.bytes_mut(2);
    let first_cell = usize::from(u16::from_be_bytes([root[12], root[13]]));
    root[first_cell..][..4].copy_from_slice(&new.to_be_bytes());
    leaves[0] = new;
    leaves.sort_unstable();
    leaves.push(old);
    assert_eq!(Vec::from_iter(orphans(&file).0.table_leaves()), leaves);
}

/// A table that has lost these rowids.
fn table(columns: &str, lost: RangeInclusive<i64>) -> (Shape, Tree) {
    (shape(columns), Tree { lost: vec![lost], ..Tree::default() })
}

/// The same, whose tree names page 2.
fn naming_table(columns: &str, lost: RangeInclusive<i64>) -> (Shape, Tree) {
    let (shape, tree) = table(columns, lost);
    (shape, Tree { bad_pages: vec![2], ..tree })
}

/// The owner of a leaf with the rowids 1 to 3, and its possible owners.
fn owners(tables: &[(Shape, Tree)]) -> (Option<usize>, Vec<usize>) {
    let file = leaf_of("(7, 'a'), (8, 'b'), (9, 'c')");
    let tables = Vec::from_iter(tables.iter().map(|(shape, tree)| (shape, tree)));
    let possible = Orphans::possible_owners(2, file.page(2), &tables);
    (Orphans::owner(2, file.page(2), tables), possible)
}

#[test]
fn a_leaf_goes_to_the_table_that_fits_it_and_has_lost_all_of_its_keys() {
    assert_eq!(
        owners(&[table("TEXT, TEXT", 1..=3), table("INT, TEXT", 1..=3)]),
        (Some(1), vec![1])
    );
    for other in [table("TEXT, TEXT", 1..=3), table("INT, TEXT", 1..=2), table("INT, TEXT", 2..=3)]
    {
        assert_eq!(owners(&[other]), (None, vec![]));
    }
}

#[test]
fn a_table_that_names_the_leaf_comes_first_and_then_one_of_just_its_width() {
    let (exact, wider) = (table("INT, TEXT", 1..=3), table("INT, TEXT, INT", 1..=3));
    assert_eq!(owners(&[exact.clone(), naming_table("INT, TEXT, INT", 1..=3)]), (Some(1), vec![1]));
    assert_eq!(owners(&[wider.clone(), exact.clone()]), (Some(1), vec![1]));
    assert_eq!(owners(&[wider]), (Some(0), vec![0]));
    assert_eq!(owners(&[exact.clone(), exact]).1, [0, 1]);
}

#[test]
fn a_named_leaf_may_have_one_key_that_was_not_lost_and_no_more() {
    assert_eq!(owners(&[naming_table("INT, TEXT", 1..=2)]), (Some(0), vec![0]));
    assert_eq!(owners(&[naming_table("INT, TEXT", 1..=1)]).1, []);
}

#[test]
fn a_table_of_other_types_is_a_possible_owner_only_of_rows_that_fill_it() {
    assert_eq!(owners(&[table("INT, INT NOT NULL", 1..=3)]), (None, vec![0]));
    assert_eq!(owners(&[table("INT, INT NOT NULL, INT", 1..=3)]), (None, vec![]));
}

#[test]
fn a_page_of_an_index_needs_no_lost_range() {
    let file = File::made_by(
        "CREATE TABLE t(a PRIMARY KEY) WITHOUT ROWID; INSERT INTO t VALUES (7), (8), (9)",
    );
    let (shape, other) = (shape("INT"), Tree::default());
    let naming = Tree { bad_pages: vec![2], ..Tree::default() };
    let owners =
        |second| Orphans::possible_owners(2, file.page(2), &[(&shape, &other), (&shape, second)]);
    assert_eq!((owners(&other), owners(&naming)), (vec![0, 1], vec![1]));
}
