//! Runs of many terms and long lists, and the memory that they take.

use statekeep_format::fts::{self, DEFAULT_LEAF_SIZE, RunBuilder};

use super::{SCHEMES, build_both, rows_of, tokenizer};

/// So many words, of which no two are the same.
fn vocabulary(count: usize) -> String {
    (0..count).map(|n| format!("{n}{} ", "k".repeat(n % 90))).collect()
}

#[test]
fn a_run_may_outgrow_its_dictionary_and_the_buffer_that_it_is_read_through() {
    // A run of half a megabyte, in which each word comes again after the dictionary has grown.
    build_both(&rows_of([vocabulary(10_000).repeat(2)]), DEFAULT_LEAF_SIZE);
}

#[test]
fn a_list_of_positions_may_have_any_length() {
    // Its size takes a second byte from 64 positions on, and a third from 8,192.
    for length in [63, 64, 65, 8191, 8192] {
        build_both(&rows_of(["the ".repeat(length), "the".into()]), DEFAULT_LEAF_SIZE);
    }
}

#[test]
fn the_shares_of_a_long_row_are_about_equal() {
    let (text, mut tokenizer) = ([vocabulary(1000)], tokenizer(SCHEMES[0]));
    let sizes = [0, 1, 2].map(|share| {
        let mut run = Vec::new();
        fts::run_of_long_row(&mut tokenizer, 1, &text, (share, 3), &mut run).unwrap();
        run.len()
    });
    assert!(sizes.iter().all(|size| 2 * size < sizes.iter().sum()), "{sizes:?}");
}

#[test]
fn the_footprint_of_a_run_counts_its_tokens_its_terms_and_their_text() {
    let footprint = |text: String| {
        let mut builder = RunBuilder::default();
        builder.add(&mut tokenizer(SCHEMES[0]), (1, 0), text.as_bytes()).unwrap();
        builder.footprint()
    };
    assert!((20_000..21_000).contains(&footprint("k".repeat(20_000))));
    assert!((8_000..16_000).contains(&footprint("k ".repeat(1000))));
    assert!((40_000..160_000).contains(&footprint((0..1000).map(|n| format!("{n} ")).collect())));
}
