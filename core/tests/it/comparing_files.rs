//! What a comparison finds gone from the files beside the store.

use std::ops::Range;

use statekeep_core::restore::compare::{Change, Gone, Kind, Weight, files};
use statekeep_core::restore::loss::Entries;
use statekeep_core::restore::prune::{File, Holdings};

const KEYS: Kind =
    Kind { noun: "keys", weight: Weight::Each, shows_names: true, is_seldom_rewritten: false };
const STATE: Kind = Kind { weight: Weight::Together, ..KEYS };
const PLAIN: bool = false;
const DATABASE: bool = true;

/// One entry under each of so many names.
fn keys(count: u64) -> Entries {
    (0..count).map(|n| (format!("k{n}"), 1)).collect()
}

fn tables(rows: [u64; 2]) -> Entries {
    ["a", "b"].map(String::from).into_iter().zip(rows).collect()
}

/// Lines of prose, which have no names.
fn lines(digests: Range<u64>) -> Entries {
    Entries::from_iter([("lines".into(), digests.end - digests.start)]).with_digests(digests)
}

/// So many skills, of which the first has these files.
fn skills(count: u64, files: Range<u64>) -> Entries {
    keys(count).with_parts(files.map(|n| format!("k0/{n}")))
}

/// `now` is `None` if the file is no longer there.
fn compare(kind: Kind, is_database: bool, before: Entries, now: Option<Entries>) -> Option<Gone> {
    let holdings = |entries: Option<Entries>| {
        let (mut holdings, mut file) = (Holdings::default(), File::default());
        (file.is_database, file.entries) = (is_database, entries);
        holdings.files.extend(file.entries.is_some().then(|| ("file".into(), file)));
        holdings
    };
    files(&holdings(Some(before)), &holdings(now), |_, _| kind).pop()
}

fn thinned(kind: Kind, had: u64, has: u64) -> Gone {
    compare(kind, PLAIN, keys(had), Some(keys(has))).unwrap()
}

#[test]
fn a_file_that_has_lost_nothing_is_not_listed() {
    for now in [skills(3, 0..9), skills(4, 0..12)] {
        assert_eq!(compare(KEYS, PLAIN, skills(3, 0..9), Some(now)), None);
    }
}

#[test]
fn of_entries_that_each_matter_a_fifth_is_a_large_loss_unless_it_is_one_or_two() {
    for (had, has, is_large) in
        [(15, 12, true), (16, 13, false), (3, 1, false), (2, 0, true), (1, 0, false)]
    {
        assert_eq!(thinned(KEYS, had, has).is_large, is_large, "{has} of {had}");
    }
}

#[test]
fn of_entries_that_come_and_go_only_nearly_all_are_a_large_loss() {
    for (had, has, is_large) in [(5, 1, true), (100, 21, false), (4, 1, false), (2, 0, true)] {
        assert_eq!(thinned(STATE, had, has).is_large, is_large, "{has} of {had}");
    }
}

#[test]
fn a_database_has_a_large_loss_with_nearly_all_of_a_table_or_a_fifth_of_many_rows() {
    for (had, has, is_large) in [
        ([5, 100], [1, 100], true),
        ([1, 1], [0, 0], true),
        ([0, 250], [0, 200], true),
        ([0, 251], [0, 201], false),
        ([0, 100], [0, 51], false),
    ] {
        let gone = compare(STATE, DATABASE, tables(had), Some(tables(has))).unwrap();
        assert_eq!(gone.is_large, is_large, "{has:?} of {had:?}");
    }
}

#[test]
fn a_removed_file_is_a_large_loss_if_it_held_anything_that_is_known_to_matter() {
    let removed = |kind, had| {
        let gone = compare(kind, PLAIN, keys(had), None).unwrap();
        assert_eq!(gone.change, Change::Removed);
        (gone.matters, gone.is_large)
    };
    assert_eq!([removed(KEYS, 1), removed(KEYS, 0)], [(true, true), (true, false)]);
    assert_eq!(removed(Kind { weight: Weight::Unknown, ..KEYS }, 9), (false, false));
}

#[test]
fn names_are_shown_where_they_may_be_and_not_for_a_database_that_is_gone() {
    let said =
        |kind, is_database, now| compare(kind, is_database, keys(2), now).unwrap().to_string();
    assert_eq!(said(KEYS, DATABASE, Some(keys(1))), "file lost 1 of 2 keys (k1)");
    assert_eq!(said(KEYS, PLAIN, None), "file is gone (k0, k1)");
    assert_eq!(said(KEYS, DATABASE, None), "file is gone");
    assert_eq!(said(Kind { shows_names: false, ..KEYS }, PLAIN, None), "file is gone");
    assert_eq!(thinned(KEYS, 7, 1).to_string(), "file lost 6 of 7 keys (k1, k2, k3, k4, k5, ...)");
}

#[test]
fn the_debug_form_of_entries_shows_only_their_number() {
    assert_eq!(format!("{:?}", keys(2).with_digests([7])), "Entries(2)");
}

#[test]
fn other_entries_in_the_place_of_nearly_all_are_a_large_loss_where_that_is_rare() {
    let memories = Kind { is_seldom_rewritten: true, ..KEYS };
    let change = |kind, now| {
        compare(kind, PLAIN, lines(0..10), Some(lines(now))).map(|it| (it.change, it.is_large))
    };
    assert_eq!(change(memories, 7..17), None);
    assert_eq!(change(KEYS, 8..18), Some((Change::Replaced, false)));
    assert_eq!(change(memories, 8..18), Some((Change::Replaced, true)));
    assert_eq!(
        change(memories, 8..17),
        Some((Change::Replaced, true)),
        "one line fewer hides nothing"
    );
    assert_eq!(change(memories, 8..10), Some((Change::Thinned, true)));
}

#[test]
fn files_gone_from_skills_are_a_large_loss_if_they_are_many_nearly_all_and_not_renamed() {
    for (had, has, count, is_large) in [
        (0..12, 0..2, 10, true),
        (0..9, 0..0, 9, false),
        (0..20, 0..10, 10, false),
        (0..12, 20..32, 12, false),
    ] {
        let gone = compare(KEYS, PLAIN, skills(1, had), Some(skills(1, has))).unwrap();
        assert_eq!((gone.what, gone.count, gone.is_large), ("files", count, is_large));
    }
}

#[test]
fn lost_skills_are_reported_before_lost_files_unless_only_those_are_a_large_loss() {
    let reported = |now| compare(KEYS, PLAIN, skills(9, 0..12), Some(now)).unwrap().what;
    assert_eq!(reported(skills(8, 0..11)), "keys");
    assert_eq!(reported(skills(8, 0..0)), "files");
    assert_eq!(reported(skills(1, 0..0)), "keys");
}

#[test]
fn what_was_meant_to_go_is_left_out_of_a_loss() {
    assert!(thinned(KEYS, 2, 0).is_large_beyond(0) && !thinned(KEYS, 9, 8).is_large_beyond(0));
    assert_eq!(
        [3, 4, 5].map(|meant| thinned(KEYS, 9, 3).is_large_beyond(meant)),
        [true, false, false]
    );
    assert!(!thinned(KEYS, 100, 80).is_large_beyond(10));
}

#[test]
fn a_loss_stands_until_the_very_entries_are_back() {
    assert!(thinned(KEYS, 9, 3).still_stands() && !thinned(KEYS, 9, 8).still_stands());
    assert!(compare(KEYS, PLAIN, lines(0..10), Some(lines(10..20))).unwrap().still_stands());
    assert!(lines(0..10).are_back_in(&lines(1..11)) && !lines(0..10).are_back_in(&lines(2..12)));
    assert!(keys(10).are_back_in(&keys(9)) && !keys(10).are_back_in(&keys(8)));
}

#[test]
fn entries_are_largely_gone_with_one_table_or_when_others_have_their_place() {
    assert!(tables([5, 100]).largely_gone_from(&tables([1, 100])));
    assert!(lines(0..10).largely_gone_from(&lines(8..18)));
}
