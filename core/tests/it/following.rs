//! Joining two copies of a chat, case by case: whose rewrite, state, text and ids are followed.

use statekeep_core::restore::align::{Entry, Placement};
use statekeep_core::restore::join::Follow::{Fill, Keep, Prefer, Take};
use statekeep_core::restore::join::{
    Line, Message, Rewrites, Source, Stores, Visibility, join, line_up,
};

const SAME_ROW: bool = true;
const OTHER_ROW: bool = false;

/// The user says `?`, and the agent all else.
fn said(id: i64, time: f64, words: char) -> Message {
    let content = u128::from(time.to_bits()) << 32 | u128::from(words);
    let entry = Entry { id, time, content, identity: None };
    Message { entry, words: words.into(), visibility: Visibility::Active, is_prompt: words == '?' }
}

fn undone(message: Message) -> Message {
    Message { visibility: Visibility::Undone, ..message }
}

/// One message before and after an edit.
fn wordings(id: i64, time: f64) -> [Message; 2] {
    ['x', 'y'].map(|words| {
        let message = said(id, time, words);
        Message { entry: Entry { identity: Some(7), ..message.entry }, ..message }
    })
}

/// Two messages that were written in one go.
fn batch(id: i64) -> [Message; 2] {
    [said(id, 10.0, 's'), said(id + 1, 10.000_001, 't')]
}

fn stores(our_sequence: i64, their_sequence: i64) -> Stores {
    Stores { our_sequence, their_sequence, their_time: 99.0, can_hide: true, ..Stores::default() }
}

/// A chat before and after a retry.
fn retried() -> [[Message; 2]; 2] {
    [[said(1, 1.0, '?'), said(2, 2.0, 'a')], [said(3, 3.0, '?'), said(4, 4.0, 'b')]]
}

#[test]
fn our_rewrite_stands_and_what_it_dropped_is_counted() {
    let [old, new] = retried();
    let joined = join(&new, &old, &stores(4, 2), OTHER_ROW);
    assert_eq!(joined.lines, new.map(Line::Ours));
    assert_eq!((joined.left_out, joined.state, joined.end), (1, Fill, Keep));
}

#[test]
fn their_rewrite_is_taken_unless_a_salvage_may_have_lost_the_rest() {
    let [old, new] = retried();
    let joined = join(&old, &new, &stores(2, 4), SAME_ROW);
    assert_eq!((joined.is_rewritten, joined.state, joined.end), (true, Take, Take));
    for is_whole in [false, true] {
        let stores = Stores { source: Source::Salvage { is_whole }, ..stores(2, 4) };
        assert_eq!(join(&old, &new, &stores, SAME_ROW).is_rewritten, is_whole);
    }
}

#[test]
fn a_chat_that_was_asked_for_comes_back_only_if_our_rewrite_cut_a_long_one() {
    let stores = Stores { rewrites: Rewrites::FollowedUnlessCut, ..stores(101, 60) };
    for (length, lines) in [(49, 2), (50, 52)] {
        let old = Vec::from_iter((1..=length).map(|id| said(id, 1.0, 'a')));
        assert_eq!(join(&batch(100), &old, &stores, SAME_ROW).lines.len(), lines);
    }
}

#[test]
fn a_rewrite_replaces_all_that_the_model_was_given_and_there_must_have_been_some() {
    let is_rewritten = |ours: &[Message], theirs: &[Message]| {
        join(ours, theirs, &stores(2, 4), SAME_ROW).is_rewritten
    };
    let ([old, _], [first, second]) = (retried(), batch(3));
    assert!(is_rewritten(&old, &[first, second]));
    assert!(!is_rewritten(&old, &[old[0], first, second]));
    assert!(!is_rewritten(&old.map(undone), &[first, second]));
}

#[test]
fn a_prompt_under_another_id_with_its_old_time_is_no_retry() {
    let joined = join(&[said(1, 1.0, '?')], &[said(3, 1.0, '?')], &stores(2, 4), OTHER_ROW);
    assert!(!joined.is_rewritten);
}

#[test]
fn a_message_with_a_new_time_pairs_by_its_words_only_with_one_from_before_the_rewrite() {
    assert_eq!(
        [9.0, 10.0, 11.0].map(|time| line_up(&batch(3), &[said(1, time, 't')]).len()),
        [2, 3, 3]
    );
}

#[test]
fn the_state_and_the_end_of_a_chat_follow_the_side_that_has_gone_further() {
    let [long, _] = retried();
    let (long, short) = (&long[..], &long[..1]);
    let salvage = Stores { source: Source::Salvage { is_whole: true }, ..stores(5, 5) };
    for (case, ours, theirs, stores, row, expected) in [
        ("an ancestor", long, long, stores(5, 4), SAME_ROW, (Keep, Keep)),
        ("a descendant", long, long, stores(5, 6), SAME_ROW, (Take, Take)),
        ("a store with more ids", long, long, stores(5, 6), OTHER_ROW, (Prefer, Prefer)),
        ("a salvage", long, long, salvage, SAME_ROW, (Prefer, Prefer)),
        ("a store with fewer ids", long, long, stores(5, 4), OTHER_ROW, (Fill, Fill)),
        ("our chat went on", long, short, stores(5, 4), OTHER_ROW, (Fill, Keep)),
        ("their chat went on", short, long, stores(5, 4), OTHER_ROW, (Prefer, Take)),
    ] {
        let joined = join(ours, theirs, &stores, row);
        assert_eq!((joined.state, joined.end), expected, "{case}");
    }
}

#[test]
fn a_salvage_never_replaces_a_text() {
    let [ours, theirs] = wordings(1, 1.0);
    let edits =
        |source| join(&[ours], &[theirs], &Stores { source, ..stores(1, 2) }, OTHER_ROW).edits;
    assert_eq!(edits(Source::Unknown), [(1, 1)]);
    assert_eq!(edits(Source::Salvage { is_whole: true }), []);
}

#[test]
fn a_store_that_cannot_hide_messages_drops_them_and_counts_what_it_leaves_out() {
    let (first, [our_wording, their_wording]) = (said(1, 1.0, 'a'), wordings(2, 2.0));
    let mut theirs = vec![undone(first), their_wording];
    theirs.extend((3..6).map(|id| undone(said(id, 3.0, 'b'))));
    let stores = Stores { can_hide: false, ..stores(5, 5) };
    let joined = join(&[first, our_wording], &theirs, &stores, OTHER_ROW);
    assert_eq!(joined.lines, [Line::Both(our_wording, their_wording)]);
    assert_eq!((joined.removed, joined.shown, joined.spares), (vec![1], vec![], vec![]));
    assert_eq!(joined.left_out, 4, "three hidden messages and a spare wording");
}

#[test]
fn their_message_keeps_its_id_only_if_we_never_gave_that_to_another() {
    let (added, later) = (said(5, 5.0, 'a'), said(7, 7.0, 'b'));
    let keeps_id = |ours: &[Message], our_sequence, completed: &[i64], is_vacant| {
        let stores = stores(our_sequence, 9);
        let joined = join(ours, &[added, later], &stores, OTHER_ROW);
        let placed = joined.place(&stores, &mut 9, completed, |_| is_vacant).unwrap();
        placed.contains(&Placement::Add { from: 5, to: 5 })
    };
    assert!(keeps_id(&[], 4, &[], true) && !keeps_id(&[], 5, &[], true));
    assert!(keeps_id(&[], 9, &[5], false), "we had a part of that very message");
    assert!(keeps_id(&[later], 9, &[], true), "both sides agree on a later id");
    assert!(!keeps_id(&[later], 9, &[], false));
    assert!(!keeps_id(&[said(8, 7.0, 'b')], 9, &[], true), "the later message has another id");
}
