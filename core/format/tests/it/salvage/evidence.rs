//! Weighing what indexes, neighbouring rows and a WAL say.

use statekeep_format::salvage::Sameness::{self, Other, Same, Unknown};
use statekeep_format::salvage::Soundness;
use statekeep_format::salvage::Testimony::{self, Absent, Present, Silent};

#[test]
fn one_index_that_lists_a_row_outweighs_any_that_lack_it() {
    let of = |lookups: &[Option<bool>]| {
        Testimony::of_all(&Vec::from_iter(lookups.iter().copied().map(Testimony::from_lookup)))
    };
    assert_eq!(of(&[Some(false), Some(true), None]), Present);
    assert_eq!(of(&[None, Some(false)]), Absent);
    assert_eq!([of(&[None]), of(&[])], [Silent; 2]);
}

#[test]
fn a_row_that_a_sound_index_lacks_stays_deleted() {
    assert!(!Absent.admits_doubtful_orphan());
    assert!(!Absent.admits_older_row(true) && !Absent.admits_older_row(false));
    assert!(Present.admits_doubtful_orphan() && Silent.admits_doubtful_orphan());
}

#[test]
fn an_older_row_that_no_index_lists_comes_back_only_into_a_lost_range() {
    assert!(Silent.admits_older_row(true) && !Silent.admits_older_row(false));
    assert!(Present.admits_older_row(true) && Present.admits_older_row(false));
}

#[test]
fn the_row_above_says_whether_an_id_was_reused_and_without_one_any_doubt_counts() {
    for below in [Unknown, Same, Other] {
        for length in [Unknown, Same, Other] {
            assert_eq!(Sameness::without_index(below, Same, length), Same);
            assert_eq!(Sameness::without_index(below, Other, length), Other);
        }
        assert_eq!(Sameness::without_index(below, Unknown, Other), Other);
    }
    assert_eq!(Sameness::without_index(Other, Unknown, Same), Other);
    assert_eq!(Sameness::without_index(Same, Unknown, Same), Unknown);
}

#[test]
fn an_older_row_is_never_used_under_an_id_that_was_given_out_again() {
    assert!(!Other.admits(&[Present]) && !Other.admits(&[]));
    assert!(Same.admits(&[Absent]));
    assert!(Unknown.admits(&[Present, Silent]) && !Unknown.admits(&[Present, Absent]));
}

#[test]
fn a_wal_is_left_out_only_if_it_adds_faults_and_the_file_has_half_of_the_rows() {
    let reading = |has_schema, faults, entries| {
        let mut it = Soundness::default();
        (it.has_schema, it.faults, it.entries) = (has_schema, faults, entries);
        it
    };
    let together = reading(true, 3, 100);
    assert!(reading(true, 2, 50).disowns_wal(together));
    for alone in [(true, 2, 49), (true, 3, 100), (true, 4, 100), (false, 0, 100)] {
        assert!(!reading(alone.0, alone.1, alone.2).disowns_wal(together), "{alone:?}");
    }
}
