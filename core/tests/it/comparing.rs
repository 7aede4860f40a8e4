//! What a comparison counts, and when it raises an alarm.

use proptest::prelude::*;
use statekeep_core::restore::compare::{Conversation, Conversations, history};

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
