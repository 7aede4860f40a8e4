//! Choosing a definition for a tree whose row in the schema is lost.

use statekeep_format::salvage::{Beginning, Claim, Shape};

use super::{File, leaf_of, records, shape};

fn numbers(width: usize) -> Shape {
    shape(&vec!["INT"; width].join(", "))
}

fn row_of_numbers(width: usize) -> File {
    leaf_of(&format!("({})", vec!["7"; width].join(", ")))
}

/// One for which nothing speaks but its shape.
fn claim(shape: &Shape) -> Claim<'_> {
    Claim {
        shape,
        same_root: false,
        expected: false,
        has_rows: false,
        beginning: Beginning::Unknown,
    }
}

fn wins(winner: Claim<'_>, loser: Claim<'_>, leaf: &File) -> bool {
    winner.rank(&records(leaf)).unwrap() < loser.rank(&records(leaf)).unwrap()
}

#[test]
fn records_must_fill_over_half_of_a_table_unless_an_older_copy_has_it_at_that_page() {
    let (six, texts) = (numbers(6), shape("TEXT, TEXT"));
    let is_likely =
        |claim: Claim<'_>, width| claim.rank(&records(&row_of_numbers(width))).is_some();
    assert!(is_likely(claim(&six), 4) && !is_likely(claim(&six), 3) && !is_likely(claim(&six), 2));
    assert!(is_likely(claim(&numbers(7)), 4));
    assert!(is_likely(Claim { same_root: true, ..claim(&six) }, 1));
    assert!(!is_likely(Claim { same_root: true, ..claim(&texts) }, 2));
    assert!(claim(&texts).rank(&[]).is_some(), "an empty tree may be any table's");
}

#[test]
fn each_sign_outweighs_all_the_weaker_ones() {
    let (leaf, exact, wider, odd) = (row_of_numbers(2), numbers(2), numbers(3), shape("INT, BLOB"));
    let best =
        Claim { same_root: true, expected: true, beginning: Beginning::Alike, ..claim(&exact) };
    let worst_last = [
        best,
        Claim { expected: false, ..best },
        Claim { has_rows: true, ..best },
        Claim { beginning: Beginning::Unknown, ..best },
        Claim { beginning: Beginning::Unlike, ..best },
        Claim { same_root: false, ..best },
        Claim { shape: &wider, ..best },
        Claim { shape: &odd, ..best },
    ];
    for pair in worst_last.windows(2) {
        assert!(wins(pair[0], pair[1], &leaf), "{pair:?}");
    }
}

#[test]
fn older_shorter_rows_go_to_the_expected_table_only_if_it_has_over_twelve_columns() {
    let (leaf, exact) = (row_of_numbers(10), numbers(10));
    for (width, expected, takes_them) in [(13, true, true), (12, true, false), (13, false, false)] {
        let wide = numbers(width);
        let wide = Claim { expected, same_root: true, ..claim(&wide) };
        assert_eq!(wins(wide, claim(&exact), &leaf), takes_them, "{wide:?}");
    }
}

#[test]
fn only_a_fit_of_over_twelve_columns_is_sure() {
    let is_sure = |columns, values| numbers(columns).surely_fits(&records(&row_of_numbers(values)));
    assert!(is_sure(13, 13) && is_sure(20, 14));
    assert!(!is_sure(20, 12) && !is_sure(13, 14));
}
