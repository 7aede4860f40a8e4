//! What a comparison counts, and when it raises an alarm.

use proptest::prelude::*;
use statekeep_core::restore::compare::{Conversation, Conversations, history, totals_show_a_loss};

fn chats(sizes: &[u64]) -> Conversations {
    let each = sizes.iter().zip(0..).filter(|(size, _)| **size > 0);
    each.map(|(size, day)| (format!("chat{day}"), Conversation(*size, day))).collect()
}

#[test]
fn only_what_no_everyday_change_explains_is_large() {
    let before = chats(&[40, 40, 40, 40, 100, 740]);
    for (now, expired, is_large) in [
        ([40, 40, 40, 40, 0, 0], 9..=9, false),
        ([0, 0, 0, 0, 100, 740], 9..=9, false),
        ([0, 0, 0, 40, 0, 740], 9..=9, true),
        ([0, 0, 0, 40, 0, 740], 0..=2, false),
        ([40, 40, 40, 40, 51, 740], 9..=9, false),
        ([40, 40, 40, 40, 50, 740], 9..=9, true),
        ([40, 40, 40, 40, 100, 540], 9..=9, true),
    ] {
        assert_eq!(
            history("state.db", [&before, &chats(&now)], 0, expired).unwrap().is_large,
            is_large,
            "{now:?}"
        );
    }
}

#[test]
fn a_loss_counts_its_conversations_and_dates_those_that_are_gone_whole() {
    let mut before = chats(&[5, 5, 5, 5]);
    before.insert("empty".into(), Conversation(0, -1));
    let gone = history("state.db", [&before, &chats(&[9, 4, 0, 0])], 0, 9..=9).unwrap();
    assert_eq!((gone.conversations, gone.longest_idle_since), (3, Some(2)));
    assert_eq!(gone.to_string(), "state.db lost 11 of 20 messages, in 3 conversations");
    assert_eq!(history("state.db", [&before, &before], 0, 9..=9), None);
}

#[test]
fn a_message_that_has_lost_its_text_is_gone() {
    let gone = history("state.db", [&chats(&[40]), &chats(&[38])], 12, 9..=9).unwrap();
    assert_eq!((gone.count, gone.is_large), (12, true));
}

#[test]
fn totals_show_a_loss_of_a_fifth_unless_it_is_a_chat_or_two_or_under_ten_messages() {
    assert!(totals_show_a_loss([9, 50], [9, 40]) && totals_show_a_loss([9, 50], [6, 40]));
    assert!(!totals_show_a_loss([9, 50], [7, 0]));
    assert!(!totals_show_a_loss([9, 51], [9, 41]) && !totals_show_a_loss([9, 9], [9, 0]));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn new_messages_never_hide_lost_ones(sizes in prop::collection::vec((0..200_u64, 0..200_u64), 1..9), new in 1..9999_u64) {
        let (before, mut now): (Vec<_>, Vec<_>) = sizes.iter().copied().unzip();
        let compare = |now: &[u64]| history("state.db", [&chats(&before), &chats(now)], 0, -1..=-1);
        let gone = compare(&now);
        prop_assert_eq!(gone.as_ref().map_or(0, |it| it.count), sizes.iter().map(|(had, has)| had.saturating_sub(*has)).sum::<u64>());
        now.push(new);
        prop_assert_eq!(compare(&now), gone);
    }
}
