//! Properties of [`join`], over random things that an agent does to a conversation.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use statekeep_core::restore::align::{Entry, Placement};
use statekeep_core::restore::join::{Follow, Line, Message, Spare, Stores, Visibility, join};

#[derive(Clone, Copy, Debug)]
enum Step {
    Say(u8),
    Compact,
    Undo,
    Retry,
    Edit,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Release {
    /// It hides nothing, and a rewrite gives new times.
    Old,
    Middle,
    /// It gives each message an identity, and edits in place.
    New,
}

/// A store with one conversation.
#[derive(Clone, Debug)]
struct Store {
    release: Release,
    rows: Vec<Message>,
    sequence: i64,
    now: f64,
    /// The id at which the stores' other chats show that they have parted.
    parted_at: Option<i64>,
}

impl Store {
    fn after(&self, steps: &[Step], pause: f64) -> Self {
        let mut store = Self { now: self.now + pause, ..self.clone() };
        steps.iter().for_each(|step| store.take(*step));
        store
    }

    fn push(&mut self, message: Message) {
        self.sequence += 1;
        let content = message.words << 64 | u128::from(message.entry.time.to_bits());
        let entry = Entry { id: self.sequence, content, ..message.entry };
        self.rows.push(Message { entry, visibility: Visibility::Active, ..message });
    }

    fn new_message(&mut self, words: u128, is_prompt: bool) -> Message {
        self.now += 1.0;
        let identity = (self.release == Release::New).then_some(u128::from(self.now.to_bits()));
        Message {
            entry: Entry { id: 0, time: self.now, content: 0, identity },
            words,
            visibility: Visibility::Active,
            is_prompt,
        }
    }

    /// Words that are said only once.
    fn novel(&self) -> u128 {
        self.now.to_bits().into()
    }

    fn turn(&mut self, prompt: u128) {
        for (words, is_prompt) in [(prompt, true), (self.novel(), false)] {
            let message = self.new_message(words, is_prompt);
            self.push(message);
        }
    }

    fn rewrite(&mut self, messages: Vec<Message>) {
        self.rows.clear();
        self.now += 1.0;
        for (at, mut message) in (0..).zip(messages) {
            if self.release == Release::Old {
                message.entry.time = self.now + f64::from(at) * 1e-6;
            }
            self.push(message);
        }
    }

    fn hide(&mut self, from: i64, visibility: Visibility) {
        let active = self.rows.iter_mut().filter(|it| it.visibility == Visibility::Active);
        active.filter(|it| it.entry.id >= from).for_each(|it| it.visibility = visibility);
    }

    fn take(&mut self, step: Step) {
        let mut before = active(&self.rows);
        let last = before.split_off(before.len().saturating_sub(2));
        match (step, self.release) {
            (Step::Say(words), _) => self.turn(words.into()),
            (Step::Compact, release) => {
                let mut summary =
                    [true, false].map(|is_prompt| self.new_message(self.novel() + 1, is_prompt));
                summary[1].entry.time = summary[0].entry.time + 1e-6;
                if release == Release::Old {
                    return self.rewrite([&summary[..], &last].concat());
                }
                self.hide(0, Visibility::Compacted);
                summary.into_iter().chain(last).for_each(|message| self.push(message));
            }
            // A chat that is cut back to nothing of its past cannot be told from one that was lost.
            (Step::Undo, _) if before.len() <= 2 => {}
            (Step::Retry, _) if before.is_empty() && last[0].entry.content == last[0].words => {}
            (Step::Undo, Release::Old) => self.rewrite(before),
            (Step::Undo, _) => self.hide(last[0].entry.id, Visibility::Undone),
            (Step::Retry, _) => {
                self.rewrite(before);
                self.turn(last[0].words);
            }
            (Step::Edit, Release::New) => {
                self.now += 1.0;
                let words = self.novel() + 2;
                for row in self.rows.iter_mut().filter(|it| it.entry.id == last[0].entry.id) {
                    (row.words, row.entry.content) = (words, words);
                }
            }
            (Step::Edit, _) => {}
        }
    }

    fn stores(&self, theirs: &Self) -> Stores {
        let clashes = |our: &&Message| {
            theirs
                .rows
                .iter()
                .any(|it| it.entry.id == our.entry.id && it.entry.time != our.entry.time)
        };
        Stores {
            rewrites: Default::default(),
            our_sequence: self.sequence,
            their_sequence: theirs.sequence,
            first_clash: self.parted_at.or(self.rows.iter().find(clashes).map(|it| it.entry.id)),
            their_time: theirs.now,
            can_hide: self.release != Release::Old,
            ..Stores::default()
        }
    }

    /// Our rows after a merge, in order of id.
    fn merged(&self, theirs: &Self, is_same_row: bool) -> Vec<Message> {
        let stores = self.stores(theirs);
        let joined = join(&self.rows, &theirs.rows, &stores, is_same_row);
        let row = |side: &Self, id| *side.rows.iter().find(|it| it.entry.id == id).unwrap();
        let with_id =
            |message: Message, id| Message { entry: Entry { id, ..message.entry }, ..message };
        let mut rows = self.rows.clone();
        rows.retain(|it| !joined.removed.contains(&it.entry.id));
        for our in &mut rows {
            if let Some((_, their)) = joined.edits.iter().find(|it| it.0 == our.entry.id) {
                *our = Message {
                    visibility: our.visibility,
                    ..with_id(row(theirs, *their), our.entry.id)
                };
            }
            our.visibility = joined
                .shown
                .iter()
                .find(|it| it.0 == our.entry.id)
                .map_or(our.visibility, |it| it.1);
        }
        let (mut last_id, mut added) = (self.sequence.max(theirs.sequence), Vec::new());
        for placement in joined.place(&stores, &mut last_id, &[], |_| false).unwrap() {
            let (Placement::Add { from, to } | Placement::Renumber { from, to }) = placement;
            assert!(to > self.sequence, "{to} has been used");
            let message = match placement {
                Placement::Add { .. } => row(theirs, from),
                Placement::Renumber { .. } => {
                    rows.remove(rows.iter().position(|it| it.entry.id == from).unwrap())
                }
            };
            added.push(with_id(message, to));
        }
        added.extend(joined.spares.iter().map(|spare| {
            let message = match *spare {
                Spare::Ours(id) => row(self, id),
                Spare::Theirs(id) => row(theirs, id),
            };
            Message { visibility: Visibility::Undone, ..with_id(message, i64::MAX) }
        }));
        rows.extend(added);
        rows.sort_by_key(|it| it.entry.id);
        rows
    }
}

fn active(rows: &[Message]) -> Vec<Message> {
    rows.iter().filter(|it| it.visibility == Visibility::Active).copied().collect()
}

fn context(rows: &[Message]) -> Vec<u128> {
    active(rows).iter().map(|it| it.words).collect()
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let others = prop::sample::select(&[Step::Compact, Step::Undo, Step::Retry, Step::Edit][..]);
    prop::collection::vec(prop_oneof![(0..3_u8).prop_map(Step::Say), others], 0..6)
}

fn store() -> impl Strategy<Value = Store> {
    let releases = prop::sample::select(&[Release::Old, Release::Middle, Release::New][..]);
    (releases, steps()).prop_map(|(release, steps)| {
        Store { release, rows: Vec::new(), sequence: 0, now: 1e9, parted_at: None }
            .after(&[Step::Say(0)], 0.0)
            .after(&steps, 0.0)
    })
}

/// What the agent does next, in a store that also has another chat.
fn later(store: &Store, steps: &[Step]) -> Store {
    let later = store.after(steps, 0.0);
    Store { sequence: later.sequence + 1, ..later }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 3000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn merging_an_ancestor_changes_nothing(old in store(), steps in steps()) {
        let new = later(&old, &steps);
        prop_assert_eq!(&new.merged(&old, true), &new.rows);
        let joined = join(&new.rows, &old.rows, &new.stores(&old), true);
        prop_assert_eq!((joined.state, joined.end), (Follow::Keep, Follow::Keep));
    }

    #[test]
    fn merging_a_descendant_gives_the_descendant_once(old in store(), steps in steps()) {
        let new = later(&old, &steps);
        let merged = Store { rows: old.merged(&new, true), ..new.clone() };
        prop_assert_eq!(context(&merged.rows), context(&new.rows));
        prop_assert_eq!(merged.merged(&new, true), merged.rows);
    }

    #[test]
    fn two_sides_that_have_diverged_lose_nothing(base in store(), ours in steps(), theirs in steps(), is_same_row: bool) {
        let base = Store { parted_at: Some(base.sequence + 1), ..base };
        let [ours, theirs] = [(ours, 0.25), (theirs, 0.5)].map(|(steps, pause)| base.after(&steps, pause).after(&[Step::Say(9)], 0.0));
        let merged = ours.merged(&theirs, is_same_row);
        for message in ours.rows.iter().chain(&theirs.rows) {
            prop_assert!(merged.iter().any(|it| it.words == message.words), "{:?} is lost", message);
        }
        for message in [&ours, &theirs].map(|side| side.rows.last().unwrap()) {
            prop_assert!(context(&merged).contains(&message.words));
        }
    }
}

/// The twin of the first two: with no sign that the stores were once one, an undo by rewriting is
/// taken for a loss, and the turn comes back.
#[test]
fn without_the_sign_of_a_rewrite_an_undone_turn_comes_back() {
    let old =
        Store { release: Release::Old, rows: Vec::new(), sequence: 0, now: 1e9, parted_at: None }
            .after(&[Step::Say(0), Step::Say(1), Step::Say(2)], 0.0);
    let new = later(&old, &[Step::Undo]);
    assert_eq!([new.merged(&old, true).len(), new.merged(&old, false).len()], [4, 6]);
}

#[test]
fn messages_that_were_lost_come_back_although_the_chat_went_on() {
    let old = Store {
        release: Release::Middle,
        rows: Vec::new(),
        sequence: 0,
        now: 1e9,
        parted_at: None,
    }
    .after(&[Step::Say(0), Step::Say(1)], 0.0);
    let new = Store { rows: Vec::new(), ..old.clone() }.after(&[Step::Say(0)], 0.0);
    let lines = join(&new.rows, &old.rows, &new.stores(&old), true).lines;
    assert_eq!(lines.iter().filter(|line| matches!(line, Line::Theirs(_))).count(), 4);
}

#[test]
fn a_turn_that_was_said_after_the_other_sides_rewrite_is_not_taken_for_one_that_it_dropped() {
    let base = Store {
        release: Release::Middle,
        rows: Vec::new(),
        sequence: 0,
        now: 1e9,
        parted_at: None,
    }
    .after(&[Step::Say(0)], 0.0);
    let (ours, theirs) =
        (base.after(&[Step::Say(1), Step::Retry], 0.0), base.after(&[Step::Say(2)], 60.0));
    assert_eq!(ours.merged(&theirs, true).len(), 6);
}

/// After a rollback, another chat took the next ids and a retry deleted the first of them.
#[test]
fn a_rewrite_is_followed_although_the_first_clash_shows_late_and_a_loss_is_still_made_good() {
    let base =
        Store { release: Release::Old, rows: Vec::new(), sequence: 0, now: 1e9, parted_at: None }
            .after(&[Step::Say(0), Step::Say(1), Step::Say(2)], 0.0);
    let ours =
        Store { sequence: base.sequence + 6, parted_at: Some(base.sequence + 3), ..base.clone() };
    let undone = later(&base, &[Step::Undo]);
    assert_eq!(context(&ours.merged(&undone, true)), context(&undone.rows));

    let lost = later(&Store { rows: Vec::new(), ..base.clone() }, &[Step::Say(3), Step::Say(4)]);
    assert_eq!(ours.merged(&lost, true).len(), base.rows.len() + lost.rows.len());
}
