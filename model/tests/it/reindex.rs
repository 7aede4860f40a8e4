//! The online reindex against a writer, changes of schema, failures and kills, in every order.

use std::collections::{BTreeSet, HashSet};

use statekeep_core::health::reindex::{Effect, MOST_ATTEMPTS, Outcome, Reindex, Reply};
use statekeep_core::{Failure, Machine, Step};

/// Rows, one to a bit.
type Rows = u8;

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
struct Index {
    /// The version of the schema that it was made for.
    layout: u8,
    rows: Rows,
}

#[derive(Clone, PartialEq, Eq, Hash, Debug)]
struct Store {
    layout: u8,
    rows: Rows,
    index: Index,
    /// The staged index, and the rows that changed since it was staged.
    staged: Option<(Index, Rows)>,
    locked: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
enum Twin {
    Shipped,
    NeverCompares,
    /// It compares, but with no lock held.
    NeverLocks,
}

/// How many more of each disturbance may come.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
struct Left {
    writes: u8,
    changes: u8,
    failures: u8,
    kills: u8,
}

#[derive(Clone, PartialEq, Eq, Hash, Debug)]
struct State {
    store: Store,
    machine: Reindex,
    noted: Option<u8>,
    left: Left,
}

impl State {
    fn perform(&mut self, effect: Effect, twin: Twin) -> Reply {
        let store = &mut self.store;
        let catch_up = |index: Index, log: Rows, rows: Rows| index.rows & !log | rows & log;
        match (effect, store.staged) {
            (Effect::Clear, _) => store.staged = None,
            (Effect::Stage, None) => {
                store.staged = Some((Index { layout: store.layout, rows: 0 }, 0));
                self.noted = Some(store.layout);
            }
            (Effect::Build, Some((index, log))) => {
                store.staged = Some((Index { rows: store.rows & !log, ..index }, log));
            }
            (Effect::CatchUp, Some((index, log))) => {
                store.staged = Some((Index { rows: catch_up(index, log, store.rows), ..index }, 0));
            }
            (Effect::Lock, _) => store.locked = twin != Twin::NeverLocks,
            (Effect::Compare, _) => {
                let is_same = twin == Twin::NeverCompares || self.noted == Some(store.layout);
                return if is_same { Reply::Same } else { Reply::Changed };
            }
            (Effect::Swap, Some((index, log))) => {
                store.staged = Some((store.index, 0));
                store.index = Index { rows: catch_up(index, log, store.rows), ..index };
                store.locked = false;
            }
            (Effect::Unlock, _) => store.locked = false,
            (effect, staged) => panic!("{effect:?} with this staged: {staged:?}"),
        }
        Reply::Done
    }

    fn successors(&self, twin: Twin) -> Vec<Self> {
        let Step::Do(effect) = self.machine.step() else { return Vec::new() };
        let mut all = Vec::new();
        let mut branch = |happen: &dyn Fn(&mut Self)| {
            let mut next = self.clone();
            happen(&mut next);
            all.push(next);
        };
        branch(&|next| {
            let reply = next.perform(effect, twin);
            next.machine.resume(reply);
        });
        // Giving a lock back cannot fail in a way that keeps it.
        if self.left.failures > 0 && effect != Effect::Unlock {
            branch(&|next| {
                next.left.failures -= 1;
                next.machine.resume(Reply::Failed(Failure::Error));
            });
        }
        if self.left.kills > 0 {
            branch(&|next| {
                next.left.kills -= 1;
                (next.machine, next.noted, next.store.locked) = (Reindex::default(), None, false);
            });
        }
        for row in [0b001, 0b010, 0b100] {
            if self.left.writes > 0 && !self.store.locked {
                branch(&|next| {
                    next.left.writes -= 1;
                    next.store.toggle(row);
                });
            }
        }
        if self.left.changes > 0 && !self.store.locked {
            branch(&|next| {
                next.left.changes -= 1;
                next.store.layout += 1;
                next.store.index.layout = next.store.layout;
            });
        }
        all
    }

    fn breach(&self, start: Left) -> Option<&'static str> {
        let store = &self.store;
        if store.index.layout != store.layout {
            return Some("the index is not the one that is declared");
        }
        let Step::Finish(outcome) = self.machine.step() else { return None };
        let is_rebuilt = matches!(outcome, Outcome::Rebuilt | Outcome::Untidy);
        let has_failed = self.left.failures < start.failures;
        let changes = start.changes - self.left.changes;
        [
            (store.locked, "the lock is still held"),
            (is_rebuilt && store.index.rows != store.rows, "the new index lacks rows"),
            (!has_failed && store.staged.is_some(), "the staging is left"),
            (!has_failed && changes < MOST_ATTEMPTS && !is_rebuilt, "it gave up too soon"),
        ]
        .into_iter()
        .find_map(|(is_breached, promise)| is_breached.then_some(promise))
    }
}

impl Store {
    /// Adds or deletes a row. Triggers tell the index, and the log if there is one.
    fn toggle(&mut self, row: Rows) {
        self.rows ^= row;
        self.index.rows = self.index.rows & !row | self.rows & row;
        if let Some((_, log)) = &mut self.staged {
            *log |= row;
        }
    }
}

/// Every outcome that can be reached, or the first promise that is broken.
fn explore(twin: Twin) -> Result<BTreeSet<String>, &'static str> {
    let left = Left { writes: 2, changes: MOST_ATTEMPTS + 1, failures: 2, kills: 2 };
    let index = Index { layout: 0, rows: 0b001 };
    let store = Store { layout: 0, rows: 0b011, index, staged: None, locked: false };
    let mut pending = vec![State { store, machine: Reindex::default(), noted: None, left }];
    let (mut seen, mut outcomes) = (HashSet::new(), BTreeSet::new());
    while let Some(state) = pending.pop() {
        if let Some(promise) = state.breach(left) {
            return Err(promise);
        }
        if let Step::Finish(outcome) = state.machine.step() {
            outcomes.insert(format!("{outcome:?}"));
        }
        pending.extend(state.successors(twin).into_iter().filter(|next| seen.insert(next.clone())));
    }
    Ok(outcomes)
}

#[test]
fn an_index_is_only_ever_swapped_in_for_the_declaration_that_it_was_built_for() {
    let outcomes = Vec::from_iter(explore(Twin::Shipped).unwrap());
    assert_eq!(outcomes, ["Failed(Error)", "Overtaken", "Rebuilt", "Untidy"]);
}

#[test]
fn a_twin_that_does_not_compare_or_does_so_without_the_lock_is_caught() {
    for twin in [Twin::NeverCompares, Twin::NeverLocks] {
        assert_eq!(explore(twin), Err("the index is not the one that is declared"), "{twin:?}");
    }
}
